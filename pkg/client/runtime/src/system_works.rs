//! Keeps the Works that a controller writes for its own purposes.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Metadata, SyncMode, SystemWork, Work, keys, names};
use futures::future::join_all;

use crate::{Delete, Error, HubCache, Key};

impl HubCache {
    /// Writes what is `wanted`, then deletes the rest of `own`. Gives whether anything was written. One failure holds
    /// up no other Work.
    ///
    /// Call it again when one of them is gone, or a cluster's namespace has come.
    pub async fn ensure_works(&self, wanted: &[SystemWork], own: &[Arc<Work>]) -> Result<bool, Error> {
        let key_of = |work: &SystemWork| Key::new(&names::execution_namespace(&work.cluster), &work.name());
        let wanted: Vec<_> = wanted.iter().map(|work| (key_of(work), work)).collect();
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
        let is_lasting = self.clusters.get(&Key::new("", &wanted.cluster)).is_some_and(|it| !it.is_leaving())
            && self.namespaces.get(&Key::new("", &key.namespace)).is_some_and(|it| !it.meta.is_terminating());
        let stored = self.works.get(key);
        let mut work = wanted.over(stored.as_deref(), || uuid::Uuid::new_v4().to_string());
        // Karmada's agents apply a manifest as it is, and later know the object only by these marks.
        let cluster = self.clusters.get(&Key::new("", &wanted.cluster));
        if let Some(cluster) =
            cluster.filter(|it| !wanted.is_hub_only && (it.spec.sync_mode == SyncMode::Pull || it.needs_work_labels()))
        {
            let mut manifest = wanted.manifest.parse()?;
            convoy_work::render::name_work(&mut manifest, &work.metadata, cluster.needs_work_labels());
            work.spec.workload.manifests = vec![(&manifest).into()];
        }
        if let Some(stored) = stored.as_ref().filter(|old| !wanted.is_hub_only && differs_only_in_marks(old, &work)) {
            work.spec.workload.clone_from(&stored.spec.workload);
        }
        match stored {
            _ if !is_lasting => Ok(false),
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

    /// Calls `handler` with each cluster that can now take Works, or no longer.
    pub fn on_membership(&self, handler: impl Fn(&str) + Clone + Send + Sync + 'static) {
        let of_cluster = handler.clone();
        self.clusters.on_change(move |change| {
            if change.differs(|old, new| old.metadata.is_terminating() == new.metadata.is_terminating()) {
                of_cluster(&change.key.name);
            }
        });
        self.namespaces.on_change(move |change| {
            names::cluster_of(&change.key.name).filter(|_| change.old.is_none()).into_iter().for_each(&handler);
        });
    }
}

/// Karmada's manifests have more marks than Convoy's, which is no reason to write to a member.
fn differs_only_in_marks(stored: &Work, wanted: &Work) -> bool {
    let manifest = |work: &Work| work.spec.workload.manifests.first()?.parse().ok();
    let pair = (stored.spec.workload != wanted.spec.workload).then(|| manifest(stored).zip(manifest(wanted)));
    pair.flatten().is_some_and(|(mut old, mut new)| {
        let is_karmadas = old["metadata"]["labels"][keys::WORK_ID].is_string();
        [&mut old, &mut new].into_iter().for_each(convoy_work::render::remove_bookkeeping);
        is_karmadas && old == new
    })
}
