//! Takes a hub over from Karmada in place, and gives it back.
//!
//! [`prepare`] only saves copies. A starting hub then replaces the originals, through [`Arrival`], and [`undo`]
//! restores them. Each step can be repeated, and a record says how far they have come.
//!
//! The APIService for Clusters is overwritten, never deleted, and neither is their CRD: the garbage collector would
//! take what Clusters own, and deleting the CRD would delete the Clusters.

mod arrival;
mod leases;
mod record;
mod undo;

use convoy_api::loose::text;
use convoy_runtime::{Client, Key, Resource};
use serde_json::Value;

pub use self::arrival::Arrival;
pub use self::leases::{KARMADAS_LEASES, holders};
pub use self::record::{is_karmadas, prepare};
pub use self::undo::{extra_copies, is_ready_to_undo, undo};

/// The name of the hub's Lease, Service and webhook configurations.
const CONVOY: &str = convoy_api::keys::HUB_NAME;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Karmada's controllers still run: {}. Stop them, such as by scaling their Deployments in the host cluster to 0",
        .0.join("; ")
    )]
    KarmadaRuns(Vec<String>),
    #[error("Convoy still runs: {}. Stop every replica of `convoy hub` first", .0.join("; "))]
    ConvoyRuns(Vec<String>),
    #[error("this hub is Karmada's; to take it over, run `convoyctl takeover` first")]
    Unprepared,
    #[error("the take-over is being undone; run `convoyctl takeover --undo` again to finish that")]
    Undoing,
    #[error(
        "Cluster {0} has an execution namespace, but is not in the etcd of the hub's API server. If Karmada's aggregated \
         API server has another etcd or prefix, run `convoyctl takeover --undo`; otherwise delete that namespace"
    )]
    ClusterElsewhere(String),
    #[error("cannot {doing} on the hub: {cause}")]
    Hub { doing: String, cause: convoy_runtime::Error },
}

fn doing(what: impl Into<String>) -> impl FnOnce(convoy_runtime::Error) -> Error {
    move |cause| Error::Hub { doing: what.into(), cause }
}

/// Returns JSON null if the object does not exist.
async fn read(hub: &Client, resource: &Resource, key: &Key) -> Result<Value, Error> {
    Ok(hub.find(&resource.path(key)).await.map_err(doing(format!("read {} {key}", resource.kind)))?.unwrap_or_default())
}

async fn list(hub: &Client, resource: &Resource, namespace: &str, labels: &str) -> Result<Vec<Value>, Error> {
    hub.list(&resource.collection(namespace), labels).await.map_err(doing(format!("list {}", resource.plural)))
}

async fn patch(hub: &Client, resource: &Resource, key: &Key, part: &str, patch: &Value) -> Result<(), Error> {
    hub.patch(resource, key, part, patch).await.map(drop).map_err(doing(format!("edit {} {key}", resource.kind)))
}

async fn delete(hub: &Client, resource: &Resource, key: &Key) -> Result<(), Error> {
    let delete = async {
        let Some(live) = hub.get(resource, key).await? else { return Ok(()) };
        hub.delete(resource, convoy_runtime::Delete::SameObject(&live.meta)).await.map(drop)
    };
    delete.await.map_err(doing(format!("delete {} {key}", resource.kind)))
}
