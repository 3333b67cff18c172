//! Keeps the Works that a controller writes for its own purposes.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Metadata, SyncMode, SystemWork, Work, keys, names};
use futures::future::join_all;
use serde_json::Value;

use crate::{Delete, Error, HubCache, Key};

impl HubCache {
    /// Writes the `wanted` Works, then deletes the Works in `own` that are not wanted. Returns whether anything was
    /// written. A failure with one Work does not hold up the others. A Work is never wanted in a cluster outside the
    /// Tenant of its object's namespace.
    ///
    /// Call this again when one of the Works has been deleted, or a cluster's execution namespace has been created.
    pub async fn ensure_works(&self, wanted: &[SystemWork], own: &[Arc<Work>]) -> Result<bool, Error> {
        let key_of = |work: &SystemWork| Key::new(&names::execution_namespace(&work.cluster), &work.name());
        let is_allowed = |work: &&SystemWork| self.may_reach(&work.manifest.reference().namespace, &work.cluster);
        let wanted: Vec<_> = wanted.iter().filter(is_allowed).map(|work| (key_of(work), work)).collect();
        let owned: BTreeSet<_> = own.iter().map(|work| Key::of(&work.metadata)).collect();
        let mut results =
            join_all(wanted.iter().map(|(key, work)| self.ensure_work(key, work, owned.contains(key)))).await;

        let kept: BTreeSet<_> = wanted.iter().map(|(key, _)| key).collect();
        let surplus =
            own.iter().map(|work| &work.metadata).filter(|it| !it.is_terminating() && !kept.contains(&Key::of(it)));
        let deleted = join_all(surplus.map(|meta| self.works.delete(Delete::SameObject(meta)))).await;
        results.extend(deleted.into_iter().map(|result| result.map(|()| true)));
        results.into_iter().try_fold(false, |wrote, result| Ok(wrote | result?))
    }

    async fn ensure_work(&self, key: &Key, wanted: &SystemWork, is_own: bool) -> Result<bool, Error> {
        let takes_works = self.clusters.get(&Key::new("", &wanted.cluster)).is_some_and(|it| !it.is_leaving())
            && self.namespaces.get(&Key::new("", &key.namespace)).is_some_and(|it| !it.meta.is_terminating());
        let stored = self.works.get(key);
        let mut work = wanted.over(stored.as_deref(), || uuid::Uuid::new_v4().to_string());
        // Karmada's agents apply a manifest as it is, and later recognise the object only by the labels and annotations
        // that name its Work.
        let cluster = self.clusters.get(&Key::new("", &wanted.cluster));
        if let Some(cluster) =
            cluster.filter(|it| !wanted.is_hub_only && (it.spec.sync_mode == SyncMode::Pull || it.needs_work_labels()))
        {
            let mut manifest = wanted.manifest.parse()?;
            convoy_work::render::name_work(&mut manifest, &work.metadata, cluster.needs_work_labels());
            work.spec.workload.manifests = vec![(&manifest).into()];
        }
        if let Some(stored) =
            stored.as_ref().filter(|old| !wanted.is_hub_only && differs_only_in_bookkeeping(old, &work))
        {
            work.spec.workload.clone_from(&stored.spec.workload);
        }
        match stored {
            _ if !takes_works => Ok(false),
            Some(_) if !is_own => {
                Err(Error::Blocked(format!("Work {key} belongs to another object; rename one of the two")))
            }
            Some(old) if old.metadata.is_terminating() || old.metadata == work.metadata && old.spec == work.spec => {
                Ok(false)
            }
            Some(_) => self.works.replace(key, &work).await.map(|_| true),
            None => self.works.create(key, &work).await.map(|_| true),
        }
    }

    /// Calls `handler` with the name of each cluster that can now take Works, or no longer can, be it for one Tenant only.
    pub fn on_membership(&self, handler: impl Fn(&str) + Clone + Send + Sync + 'static) {
        let of_cluster = handler.clone();
        let tenants = self.tenants.clone();
        self.clusters.on_change(move |change| {
            let is_edited =
                || change.differs(|old, new| old.metadata.labels == new.metadata.labels && old.spec == new.spec);
            if change.differs(|old, new| old.metadata.is_terminating() == new.metadata.is_terminating())
                || is_edited() && !tenants.store.all().is_empty()
            {
                of_cluster(&change.key.name);
            }
        });
        let (of_any, clusters) = (handler.clone(), self.clusters.clone());
        self.tenants.on_change(move |_| {
            for cluster in clusters.all() {
                of_any(cluster.metadata.name());
            }
        });
        self.namespaces.on_change(move |change| {
            if change.old.is_none()
                && let Some(cluster) = names::cluster_of(&change.key.name)
            {
                handler(cluster);
            }
        });
    }
}

/// Whether the stored manifest is Karmada's, and differs only in bookkeeping labels and annotations. Karmada adds more
/// of those than Convoy does, which is no reason to write to a member.
fn differs_only_in_bookkeeping(stored: &Work, wanted: &Work) -> bool {
    let manifest = |work: &Work| work.manifest();
    if stored.spec.workload == wanted.spec.workload {
        return false;
    }
    let Some((mut old, mut new)): Option<(Value, Value)> = manifest(stored).zip(manifest(wanted)) else { return false };
    let is_karmadas = old["metadata"]["labels"][keys::WORK_ID].is_string();
    convoy_work::render::remove_bookkeeping(&mut old);
    convoy_work::render::remove_bookkeeping(&mut new);
    is_karmadas && old == new
}
