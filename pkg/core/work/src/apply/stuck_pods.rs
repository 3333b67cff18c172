//! Finds the pods that keep a StatefulSet from leaving a revision that failed.
//!
//! With ordered pods, the StatefulSet controller does nothing while one is not ready, even if the template has been
//! corrected since. Kubernetes documents that such a pod must be deleted by hand.

use convoy_api::loose::{items, text};
use convoy_api::{Metadata, Work, keys};
use serde_json::Value;

/// Whether `set` is a StatefulSet in a staged rollout whose controller may be waiting for a pod of another revision.
pub fn may_have_stuck_pods(work: &Work, set: &Value) -> bool {
    let (spec, status) = (&set["spec"], &set["status"]);
    work.metadata.annotation(keys::REVISION).is_some()
        && (text(&set["apiVersion"]), text(&set["kind"])) == ("apps/v1", "StatefulSet")
        && spec["podManagementPolicy"] != "Parallel"
        && spec["updateStrategy"]["type"] != "OnDelete"
        && status["observedGeneration"] == set["metadata"]["generation"]
        && status["readyReplicas"].as_i64().unwrap_or(0) < status["replicas"].as_i64().unwrap_or(0)
        && status["updatedReplicas"] != status["replicas"]
}

/// A pod of the current revision counts only after a rollback. Otherwise it may be unready for a moment, and deleting it
/// would update it out of its turn.
pub fn is_stuck(work: &Work, set: &Value, pod: &Value) -> bool {
    let (meta, status) = (&pod["metadata"], &set["status"]);
    let revision = &meta["labels"]["controller-revision-hash"];
    let failed = work.metadata.annotation(keys::FAILED_REVISION);
    let is_rolled_back = failed.is_some() && failed != work.metadata.annotation(keys::REVISION);
    let is_partitioned = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() > Some(0);
    items(&meta["ownerReferences"]).iter().any(|owner| owner["uid"] == set["metadata"]["uid"])
        && meta["deletionTimestamp"].is_null()
        && !items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        && *revision != status["updateRevision"]
        && (*revision != status["currentRevision"] || is_rolled_back && !is_partitioned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_unready_pod_of_an_abandoned_revision_is_stuck() {
        let set = json!({"metadata": {"uid": "set"}, "status": {"currentRevision": "old", "updateRevision": "new"}});
        let pod = |owner: &str, revision: &str, ready: &str| {
            let metadata =
                json!({"ownerReferences": [{"uid": owner}], "labels": {"controller-revision-hash": revision}});
            json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": ready}]}})
        };
        let pods = [
            pod("set", "failed", "False"),
            pod("set", "old", "False"),
            pod("set", "new", "False"),
            pod("set", "failed", "True"),
            pod("other", "failed", "False"),
        ];
        let mut work = Work::default();
        work.metadata.set_annotation(keys::REVISION, Some("sent"));
        for (failed, is_old_stuck) in [(None, false), (Some("sent"), false), (Some("withdrawn"), true)] {
            work.metadata.set_annotation(keys::FAILED_REVISION, failed);
            assert_eq!(
                pods.each_ref().map(|pod| is_stuck(&work, &set, pod)),
                [true, is_old_stuck, false, false, false]
            );
        }
    }
}
