//! What a Cluster has on the hub: a finalizer, an execution namespace and readiness taints.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, Conditions, Metadata, READY, Taint, keys, names};
use convoy_runtime::{Delete, Error, Key, Priority, Regarding, Resource};
use jiff::Timestamp;
use serde_json::json;

use crate::Members;

const REMOVAL_RECHECK: Duration = Duration::from_millis(500);

impl Members {
    pub(crate) async fn keep_house(&self, cluster: Arc<Cluster>) -> Result<(), Error> {
        let (hub, recorder) = (&self.shared.hub, &self.shared.recorder);
        let space = Key::new("", &names::execution_namespace(cluster.metadata.name()));
        if cluster.metadata.is_terminating() {
            return self.remove(&cluster, &space).await;
        }
        let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
        let (mut meta, taints) = (cluster.metadata.clone(), taints_for(&cluster, Timestamp::now()));
        meta.set_finalizer(keys::CLUSTER_FINALIZER, true);
        if meta != cluster.metadata || taints != cluster.spec.taints {
            let patch = json!({"metadata": {"finalizers": meta.finalizers}, "spec": {"taints": (!taints.is_empty()).then_some(&taints)}});
            hub.clusters.patch(&meta, patch).await?;
            let listed: Vec<_> = taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect();
            recorder.changed(&regarding, "TaintClusterSucceed", format!("The taints are now [{}]", listed.join(", ")));
        }
        if hub.namespaces.get(&space).is_none() {
            let namespace = json!({"metadata": {"name": space.name, "labels": {keys::SYSTEM: "true"}}});
            if let Err(error) = hub.namespaces.create(&space, &namespace).await {
                if !error.is_stale() {
                    recorder.failed(&regarding, "CreateExecutionSpaceFailed", error.to_string());
                }
                return Err(error);
            }
            recorder.routine(&regarding, "CreateExecutionSpaceSucceed", format!("Created namespace {space}"));
        }
        Ok(())
    }

    async fn remove(&self, cluster: &Cluster, space: &Key) -> Result<(), Error> {
        let (hub, name) = (&self.shared.hub, cluster.metadata.name().to_owned());
        if !cluster.metadata.has_finalizer(keys::CLUSTER_FINALIZER) {
            return Ok(());
        }
        if !cluster.is_ready() {
            // Nothing can clean the member, so its objects stay there.
            let works = hub.works_by_cluster.get(&name);
            for work in works.iter().filter(|work| work.metadata.is_terminating()) {
                hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await?;
            }
        }
        match hub.namespaces.get(space) {
            Some(namespace) if !namespace.meta.is_terminating() => {
                hub.namespaces.delete(Delete::SameObject(&namespace.meta)).await?;
            }
            None if !hub.bindings_by_cluster.contains(&name) => {
                hub.clusters.remove_finalizers(&cluster.metadata, &[keys::CLUSTER_FINALIZER]).await?;
                let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
                self.shared.recorder.routine(
                    &regarding,
                    "RemoveExecutionSpaceSucceed",
                    format!("Removed namespace {space}"),
                );
                return Ok(());
            }
            _ => {}
        }
        self.queue.add_after(Key::new("", &name), Priority::Fresh, REMOVAL_RECHECK);
        Ok(())
    }
}

/// The cluster's taints, with the readiness taint that its `Ready` condition calls for.
fn taints_for(cluster: &Cluster, now: Timestamp) -> Vec<Taint> {
    let ready = cluster.status.as_ref().and_then(|status| status.conditions.find(READY));
    let wanted = match ready.map(|condition| condition.status.as_str()) {
        Some("True") => None,
        Some("Unknown") => Some(keys::TAINT_UNREACHABLE),
        _ => Some(keys::TAINT_NOT_READY),
    };
    let is_ours = |taint: &Taint| {
        taint.effect == "NoSchedule" && [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE].contains(&taint.key.as_str())
    };
    let mut taints = cluster.spec.taints.clone();
    taints.retain(|taint| !is_ours(taint) || Some(taint.key.as_str()) == wanted);
    if let Some(key) = wanted.filter(|_| !taints.iter().any(is_ours)) {
        let time_added = Some(convoy_api::whole_seconds(now));
        taints.push(Taint { key: key.to_owned(), value: String::new(), effect: "NoSchedule".into(), time_added });
    }
    taints
}

#[cfg(test)]
mod tests {
    use convoy_api::{ClusterStatus, Condition};

    use super::*;

    #[test]
    fn readiness_taints_replace_each_other_and_leave_the_users_alone() {
        let by_user = Taint { key: keys::TAINT_NOT_READY.into(), effect: "NoExecute".into(), ..Taint::default() };
        let mut cluster = Cluster::default();
        cluster.spec.taints.push(by_user.clone());
        for (status, added) in
            [("False", Some(keys::TAINT_NOT_READY)), ("Unknown", Some(keys::TAINT_UNREACHABLE)), ("True", None)]
        {
            let ready = Condition { kind: READY.into(), status: status.into(), ..Condition::default() };
            cluster.status = Some(ClusterStatus { conditions: vec![ready], ..ClusterStatus::default() });
            cluster.spec.taints = taints_for(&cluster, Timestamp::UNIX_EPOCH);
            assert_eq!(cluster.spec.taints[0], by_user);
            assert_eq!(
                cluster.spec.taints[1..].iter().map(|taint| taint.key.as_str()).collect::<Vec<_>>(),
                Vec::from_iter(added)
            );
            assert_eq!(taints_for(&cluster, Timestamp::MAX), cluster.spec.taints);
        }
    }
}
