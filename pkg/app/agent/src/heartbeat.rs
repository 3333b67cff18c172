//! Renews the Lease that tells the hub that the agent is alive.

use std::time::Duration;

use convoy_api::{Cluster, Metadata, ObjectMeta, TemplateReference, keys};
use convoy_runtime::{Client, Key, Resource};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::json;

const LONGEST_RETRY: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub lease_duration: Duration,
    pub period: Duration,
}

impl Heartbeat {
    pub(crate) async fn keep(self, hub: &Client, cluster: &ObjectMeta) {
        let mut was_heard = true;
        loop {
            let beat = self.beat(hub, cluster).await;
            match &beat {
                Err(error) if was_heard => {
                    tracing::warn!(%error, "cut off from the hub: drift is still repaired, and nothing is removed");
                }
                Ok(()) if !was_heard => tracing::info!("the hub answers again"),
                _ => {}
            }
            was_heard = beat.is_ok();
            tokio::time::sleep(if was_heard { self.period } else { self.period.min(LONGEST_RETRY) }).await;
        }
    }

    /// Renews the Lease with a server-side apply, because RBAC lets the agent create only the Lease of its own name.
    /// The request bypasses the concurrency limit, so that waiting status writes do not delay it.
    async fn beat(self, hub: &Client, cluster: &ObjectMeta) -> Result<(), convoy_runtime::Error> {
        let leases = Resource::of::<Lease>();
        let key = Key::new(keys::CLUSTER_NAMESPACE, cluster.name());
        let mut owner = TemplateReference::new(&Resource::of::<Cluster>().gvk(), cluster).as_controller();
        // Some API servers let a client set `blockOwnerDeletion` only if it may edit the owner, which the agent may
        // not.
        owner.block_owner_deletion = None;
        let seconds = self.lease_duration.as_secs().clamp(1, i32::MAX.unsigned_abs().into());
        let lease = json!({
            "metadata": {"ownerReferences": [owner]},
            "spec": {"holderIdentity": key.name, "leaseDurationSeconds": seconds, "renewTime": MicroTime(Timestamp::now())},
        });
        let request = Client::apply_request(&leases, &key, &lease)?;
        Client::successful(hub.send_now(request, TIMEOUT).await?).map(drop)
    }
}
