//! What `convoyctl release` would stop.

use std::collections::BTreeMap;

use convoy_api::{AggregatedStatusItem, Health, HeldCopy, ResourceBinding, keys};
use convoy_interpreter::PodCounts;
use jiff::Timestamp;

/// The copy has been told to stop already, and a release vouches that its pods have ended.
const STOPPING: &str = "Stopping";
/// The copy is missing, and a release lets it start again.
const MAY_RUN_ELSEWHERE: &str = "MayRunElsewhere";

/// A release tries the move again, with its data.
const COPY_FAILED: &str = "CopyFailed";
/// A release does not take a workload from data that is to be copied.
const COPYING: [&str; 3] = ["CopyingData", "CopyRetrying", "CannotCopy"];

fn stops_nothing(held: &HeldCopy) -> bool {
    held.reason == COPY_FAILED || COPYING.contains(&held.reason.as_str())
}

pub struct Release {
    pub copies: Vec<ReleasedCopy>,
    /// Something serves now, and nothing would serve afterwards.
    pub stops_all_that_serves: bool,
}

pub struct ReleasedCopy {
    pub held: HeldCopy,
    /// What the release does to it, in a few words.
    pub effect: String,
}

impl Release {
    pub fn of(binding: &ResourceBinding) -> Self {
        let (spec, status) = (&binding.spec, binding.status.clone().unwrap_or_default());
        let share_in = |cluster: &str| spec.clusters.iter().find(|it| it.name == cluster).map(|it| it.replicas);
        let serves = |report: &&AggregatedStatusItem| {
            let reflected = report.status.as_ref().and_then(|status| status.parse().ok()).unwrap_or_default();
            match PodCounts::of(&spec.resource.api_version, &spec.resource.kind, &reflected).ready {
                Some(ready) => ready > 0 && report.health != Health::Unknown,
                None => report.health == Health::Healthy,
            }
        };
        let fate = |report: &AggregatedStatusItem| {
            let held = status.held_copies.iter().find(|held| held.cluster_name == report.cluster_name);
            held.filter(|held| share_in(&held.cluster_name).is_none() && !stops_nothing(held))
                .map(|held| held.reason.as_str())
        };
        let serving: Vec<_> = status.aggregated_status.iter().filter(serves).map(fate).collect();
        let stops_all_that_serves =
            serving.iter().all(Option::is_some) && serving.iter().any(|it| *it != Some(STOPPING));

        let copies = status.held_copies.iter().map(|held| {
            let effect = match (held.reason.as_str(), held.replicas, share_in(&held.cluster_name)) {
                (STOPPING, ..) => "stops waiting for its pods".to_owned(),
                (MAY_RUN_ELSEWHERE, ..) => "starts it again".to_owned(),
                (COPY_FAILED, ..) => "tries its move again".to_owned(),
                _ if stops_nothing(held) => "does nothing while it has convoy.dev/data=copy".to_owned(),
                (_, Some(replicas), Some(share)) => format!("stops {} of {replicas} replicas", replicas - share),
                _ => "stops the whole copy".to_owned(),
            };
            ReleasedCopy { held: held.clone(), effect }
        });
        Self { copies: copies.collect(), stops_all_that_serves }
    }

    /// The annotations to put on the binding.
    pub fn annotations(&self) -> BTreeMap<&'static str, Timestamp> {
        let held = || self.copies.iter().map(|copy| &copy.held);
        let latest =
            |key, applies: fn(&&HeldCopy) -> bool| Some((key, held().filter(applies).map(|it| it.since).max()?));
        let marks = [
            latest(keys::RELEASED_UP_TO, |held| !stops_nothing(held)),
            latest(keys::STOPPED_UP_TO, |held| held.reason == STOPPING),
            latest(keys::RETRIED_UP_TO, |held| held.reason == COPY_FAILED),
        ];
        marks.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn needs_force(reason: &str, targets: &[&str], ready: [(i32, &str); 2]) -> bool {
        let reports = ["east", "west"].into_iter().zip(ready).map(|(name, (ready, health))| {
            json!({"clusterName": name, "health": health, "status": {"readyReplicas": ready}})
        });
        let held = json!([{"clusterName": "east", "since": Timestamp::UNIX_EPOCH, "reason": reason, "message": ""}]);
        let binding = json!({
            "metadata": {},
            "spec": {
                "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
                "clusters": targets.iter().map(|name| json!({"name": name, "replicas": 1})).collect::<Vec<_>>(),
            },
            "status": {"heldCopies": held, "aggregatedStatus": reports.collect::<Vec<_>>()},
        });
        Release::of(&serde_json::from_value(binding).unwrap()).stops_all_that_serves
    }

    #[test]
    fn force_is_needed_only_where_nothing_would_serve_afterwards() {
        let (serving, partly, idle) = ((2, "Healthy"), (1, "Unhealthy"), (0, "Unhealthy"));
        assert!(needs_force("BoundClaims", &["west"], [serving, idle]));
        assert!(needs_force("ReplacementNotReady", &["west"], [partly, idle]));
        assert!(!needs_force("ReplacementNotReady", &["west"], [serving, partly]));
        assert!(!needs_force("ReplacementNotReady", &["east", "west"], [serving, idle]));
        assert!(!needs_force("ReplacementNotReady", &["west"], [idle, idle]));
        assert!(!needs_force("ClusterUnreachable", &["west"], [(2, "Unknown"), idle]));
        assert!(!needs_force("Stopping", &["west"], [serving, idle]));
    }
}
