//! The taints that a cluster's conditions call for: those of readiness, and those of ClusterTaintPolicies.
//!
//! Both sets are computed together and written once. Two separate writers could keep adding and removing the same
//! taint.

use std::sync::Arc;

use convoy_api::{Cluster, ClusterTaintPolicy, ConditionTest, Metadata, READY, Taint, keys, whole_seconds};
use convoy_runtime::{Error, Key, Priority, Regarding, Resource};
use convoy_selector::matches_cluster;
use jiff::Timestamp;
use serde_json::json;

use crate::Members;

const READINESS_KEYS: [&str; 2] = [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE];

impl Members {
    pub(crate) async fn sync_taints(&self, cluster: &Cluster) -> Result<(), Error> {
        let now = Timestamp::now();
        let mut taints = cluster.spec.taints.clone();
        if self.settings.manages_lifecycle {
            let evicts_at = self.evicts_at(cluster);
            if let Some(wait) = evicts_at.and_then(|time| now.duration_until(time).try_into().ok()) {
                self.queue.add_after(Key::of(&cluster.metadata), Priority::Fresh, wait);
            }
            follow_readiness(&mut taints, cluster, evicts_at.is_some_and(|time| time <= now), now);
        }
        follow_policies(&mut taints, cluster, self.taint_policies.iter().flat_map(|store| store.all()).collect(), now);
        if taints.len() == cluster.spec.taints.len() && taints.iter().all(|taint| cluster.spec.taints.contains(taint)) {
            return Ok(());
        }
        let patch = json!({"spec": {"taints": (!taints.is_empty()).then_some(&taints)}});
        let written = self.context.hub.clusters.patch(&cluster.metadata, patch).await;
        let recorder = &self.context.recorder;
        let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
        let listed =
            taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect::<Vec<_>>().join(", ");
        match &written {
            Ok(_) => recorder.normal(&regarding, "TaintClusterSucceed", format!("The taints are now [{listed}]")),
            Err(error) if !error.is_stale() => recorder.warning(&regarding, "TaintClusterFailed", error.to_string()),
            Err(_) => {}
        }
        written.map(drop)
    }

    /// When a cluster that is not Ready gets its `NoExecute` taint. That is never before one probe period after this
    /// process started, because the stored outage may have ended while no hub was running.
    fn evicts_at(&self, cluster: &Cluster) -> Option<Timestamp> {
        let since = cluster.condition(READY).filter(|ready| !ready.is_true())?.last_transition_time;
        let probed = self.started.checked_add(self.settings.probe_period).ok()?;
        Some(since.checked_add(self.settings.eviction_timeout?).ok()?.max(probed))
    }
}

/// A taint that the cluster has already keeps its value and its time.
fn add(taints: &mut Vec<Taint>, cluster: &Cluster, wanted: Taint, now: Timestamp) {
    let is_same = |other: &&Taint| (&other.key, &other.effect) == (&wanted.key, &wanted.effect);
    if !taints.iter().any(|other| is_same(&other)) {
        let stored = cluster.spec.taints.iter().find(is_same).cloned();
        taints.push(stored.unwrap_or(Taint { time_added: Some(whole_seconds(now)), ..wanted }));
    }
}

fn follow_readiness(taints: &mut Vec<Taint>, cluster: &Cluster, evicts: bool, now: Timestamp) {
    let ready = cluster.condition(READY);
    let wanted = match ready.map(|condition| condition.status.as_str()) {
        Some("True") => None,
        Some("Unknown") => Some(keys::TAINT_UNREACHABLE),
        _ => Some(keys::TAINT_NOT_READY),
    };
    let recovered = ready.filter(|ready| ready.is_true()).map(|ready| ready.last_transition_time);
    taints.retain(|taint| match taint.effect.as_str() {
        _ if !READINESS_KEYS.contains(&taint.key.as_str()) => true,
        "NoSchedule" => Some(taint.key.as_str()) == wanted,
        // A taint that was added after the cluster recovered was added by a user, and stays.
        _ => taint.time_added.zip(recovered).is_none_or(|(added, recovered)| added > recovered),
    });
    let Some(key) = wanted else { return };
    // An existing `NoExecute` taint with either key is enough. Adding another would restart the workloads'
    // `tolerationSeconds`.
    let is_evicting = taints.iter().any(|it| it.effect == "NoExecute" && READINESS_KEYS.contains(&it.key.as_str()));
    let taint = |effect: &str| Taint { key: key.to_owned(), effect: effect.to_owned(), ..Taint::default() };
    add(taints, cluster, taint("NoSchedule"), now);
    if evicts && !is_evicting {
        add(taints, cluster, taint("NoExecute"), now);
    }
}

/// If policies disagree about a taint, the newest policy wins. Within one policy, removal wins over addition.
fn follow_policies(
    taints: &mut Vec<Taint>,
    cluster: &Cluster,
    mut policies: Vec<Arc<ClusterTaintPolicy>>,
    now: Timestamp,
) {
    let holds = |test: &ConditionTest| {
        let is_listed = cluster.condition(&test.condition_type).map(|found| test.status_values.contains(&found.status));
        matches!((test.operator.as_str(), is_listed), ("In", Some(true)) | ("NotIn", Some(false)))
    };
    let all_hold = |tests: &[ConditionTest]| !tests.is_empty() && tests.iter().all(holds);
    policies.retain(|policy| policy.spec.target_clusters.as_ref().is_none_or(|it| matches_cluster(it, cluster)));
    policies.sort_by_key(|policy| (policy.metadata.creation_timestamp.clone(), policy.metadata.name().to_owned()));
    for (spec, taint) in policies.iter().flat_map(|policy| policy.spec.taints.iter().map(|taint| (&policy.spec, taint)))
    {
        if all_hold(&spec.remove_on_conditions) {
            taints.retain(|other| (&other.key, &other.effect) != (&taint.key, &taint.effect));
        } else if all_hold(&spec.add_on_conditions) {
            let (key, value, effect) = (taint.key.clone(), taint.value.clone(), taint.effect.clone());
            add(taints, cluster, Taint { key, value, effect, time_added: None }, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use convoy_api::{ClusterStatus, Condition};
    use serde_json::{Value, from_value};

    use super::*;

    fn second(n: i64) -> Timestamp {
        Timestamp::from_second(n).unwrap()
    }

    /// The taints once the cluster has had this status since second `now`. A later reconcile must change nothing.
    fn after(cluster: &mut Cluster, status: &str, evicts: bool, policies: &[Value], now: i64) -> Vec<String> {
        let ready = Condition { status: status.into(), ..Condition::new(READY, true, "", "", second(now)) };
        cluster.status = Some(ClusterStatus { conditions: vec![ready], ..ClusterStatus::default() });
        let named =
            policies.iter().enumerate().map(|(n, spec)| json!({"metadata": {"name": n.to_string()}, "spec": spec}));
        let policies: Vec<_> = named.map(|policy| Arc::new(from_value(policy).unwrap())).collect();
        let look = |cluster: &Cluster, now| {
            let mut taints = cluster.spec.taints.clone();
            follow_readiness(&mut taints, cluster, evicts, second(now));
            follow_policies(&mut taints, cluster, policies.clone(), second(now));
            taints
        };
        cluster.spec.taints = look(cluster, now);
        assert_eq!(look(cluster, now + 1), cluster.spec.taints);
        let describe = |taint: &Taint| format!("{}:{}", taint.key.rsplit('/').next().unwrap(), taint.effect);
        cluster.spec.taints.iter().map(describe).collect()
    }

    #[test]
    fn readiness_taints_follow_an_outage_and_leave_the_users_alone() {
        let cluster = &mut Cluster::default();
        assert_eq!(after(cluster, "False", false, &[], 10), ["not-ready:NoSchedule"]);
        assert_eq!(after(cluster, "False", true, &[], 20), ["not-ready:NoSchedule", "not-ready:NoExecute"]);
        assert_eq!(after(cluster, "Unknown", true, &[], 30), ["not-ready:NoExecute", "unreachable:NoSchedule"]);
        assert_eq!(after(cluster, "True", false, &[], 40), [""; 0]);
        let (key, effect) = (keys::TAINT_NOT_READY.into(), "NoExecute".into());
        cluster.spec.taints.push(Taint { key, effect, time_added: Some(second(50)), ..Taint::default() });
        assert_eq!(after(cluster, "True", false, &[], 40), ["not-ready:NoExecute"]);
    }

    #[test]
    fn the_newest_policy_wins_and_an_absent_condition_matches_nothing() {
        let test = |kind, operator| json!([{"conditionType": kind, "operator": operator, "statusValues": ["False"]}]);
        let taints = json!([{"key": "sick", "effect": "NoSchedule"}]);
        let adding = json!({"taints": taints, "addOnConditions": test("Ready", "NotIn")});
        let removing = json!({"taints": taints, "removeOnConditions": test("Ready", "NotIn")});
        let absent = json!({"taints": taints, "addOnConditions": test("Dns", "NotIn")});
        let elsewhere = json!({"taints": taints, "addOnConditions": test("Ready", "NotIn"), "targetClusters": {"clusterNames": ["x"]}});
        let cluster = &mut Cluster::default();
        assert_eq!(after(cluster, "True", false, &[absent, elsewhere], 0), [""; 0]);
        assert_eq!(after(cluster, "True", false, &[removing.clone(), adding.clone()], 0), ["sick:NoSchedule"]);
        assert_eq!(after(cluster, "True", false, &[], 0), ["sick:NoSchedule"]);
        assert_eq!(after(cluster, "True", false, &[adding, removing], 0), [""; 0]);
    }
}
