//! Reads from a member what a deletion there would destroy, and what Convoy has kept.
//!
//! The executor asks before it deletes anything, and so do `convoyctl leftovers --delete` and `unjoin`.
//! The decisions are those of `convoy-storage`. Nothing here writes or watches.

mod contents;
mod owners;

use convoy_api::{Leftover, keys};
use convoy_runtime::{Catalog, Client, Error, Resource};
use convoy_storage::{CLAIM, LEFTOVER_KINDS, leftover_of};
use futures::future::try_join_all;

pub use self::owners::{Lineage, Owners};

/// A member's API server, and the APIs that it serves.
#[derive(Clone, Copy)]
pub struct MemberApi<'a> {
    pub client: &'a Client,
    pub catalog: &'a Catalog,
}

pub fn claims() -> Resource {
    let [api_version, kind, plural] = ["v1", CLAIM.1, "persistentvolumeclaims"].map(String::from);
    Resource { api_version, kind, plural, namespaced: true }
}

impl MemberApi<'_> {
    /// Sorted by namespace, kind and name.
    pub async fn leftovers(self) -> Result<Vec<Leftover>, Error> {
        let resources = LEFTOVER_KINDS.iter().filter_map(|(group, kind)| self.catalog.any_version(group, kind));
        let of_kind = resources.map(async |resource| {
            let objects = self.client.list_metadata(&resource.collection(""), keys::LEFTOVER).await?;
            let found = objects.iter().filter_map(|object| leftover_of(&resource.api_version, &resource.kind, object));
            Ok::<Vec<_>, Error>(found.collect())
        });
        let mut all = try_join_all(of_kind).await?.concat();
        all.sort();
        Ok(all)
    }

    /// The pods of a namespace, each with the claims that it mounts by name. Pods that mount none are left out.
    pub async fn pods_with_claims(self, namespace: &str) -> Result<Vec<(serde_json::Value, Vec<String>)>, Error> {
        let path = format!("/api/v1/namespaces/{}/pods", convoy_runtime::escape(namespace));
        let with_claims = self.client.list(&path, "").await?.into_iter().filter_map(|pod| {
            let volumes = convoy_api::loose::items(&pod["spec"]["volumes"]).iter();
            let names = volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
            let names: Vec<_> = names.map(str::to_owned).collect();
            (!names.is_empty()).then_some((pod, names))
        });
        Ok(with_claims.collect())
    }
}
