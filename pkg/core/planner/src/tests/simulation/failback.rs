//! Histories of a workload that prefers east, and fails back to it.

use convoy_api::{Metadata, READY, ResourceBinding, keys};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::judge::Breach;
use super::{History, assert_safe, seeds};
use crate::tests::hub::{CLUSTERS, position};

const HISTORIES: u64 = 500;
const RECOVERY: i64 = 120;

#[derive(Default)]
pub(super) struct Homing {
    /// When a pass last saw each cluster with a taint.
    tainted: [Timestamp; 3],
    returns: u32,
}

fn returned_at(binding: &ResourceBinding) -> Value {
    binding
        .metadata
        .annotation(keys::FAILBACK)
        .map_or(Value::Null, |text| text.parse::<Value>().unwrap()["returnedAt"].take())
}

impl History {
    fn with_failback(seed: u64, seconds: i64) -> Self {
        let mut history = Self::new("", seed);
        history.hub.policy["spec"]["failover"]["failback"] = json!({"healthySeconds": seconds});
        history.homing = Some(Homing::default());
        history.keep_preference();
        history
    }

    pub(super) fn keep_preference(&mut self) {
        if self.homing.is_some() {
            let terms = json!([{"affinityName": "home", "clusterNames": ["east"]}, {"affinityName": "away", "exclude": ["east"]}]);
            let placement = &mut self.hub.policy["spec"]["placement"];
            (placement["clusterAffinity"], placement["clusterAffinities"]) = (Value::Null, terms);
        }
    }

    pub(super) fn wait_sometimes(&mut self) -> Result<(), Breach> {
        match self.homing.is_some().then(|| self.random.u8(..12)) {
            Some(0..2) => self.hub.taint("east", "maintenance", "NoExecute", self.random.bool()),
            Some(2..4) => self.hub.wait(self.random.i64(1..2 * RECOVERY)),
            Some(4..6) => self.calm()?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn judge_return(&mut self, before: Option<&ResourceBinding>) -> Result<(), Breach> {
        let (Some(homing), Some(before), Some(after)) = (&mut self.homing, before, &self.hub.binding) else {
            return Ok(());
        };
        let (fleet, now) = (&self.hub.fleet, self.hub.now);
        for name in CLUSTERS.iter().filter(|name| !fleet.get(name).unwrap().spec.taints.is_empty()) {
            homing.tainted[position(name)] = now;
        }
        let is_away = |binding: &ResourceBinding| binding.metadata.annotation(keys::AFFINITY_IN_USE) == Some("away");
        if returned_at(after).is_null()
            || returned_at(after) == returned_at(before)
            || !is_away(before)
            || is_away(after)
        {
            return Ok(());
        }
        homing.returns += 1;
        let ready = fleet.get("east").unwrap().condition(READY).unwrap();
        let fit_for = now.duration_since(homing.tainted[position("east")].max(ready.last_transition_time));
        if ready.is_true() && fit_for >= SignedDuration::from_secs(RECOVERY) {
            Ok(())
        } else {
            Err(Breach::ReturnedEarly)
        }
    }

    pub(super) fn finish_returns(&mut self) -> Result<(), Breach> {
        if self.homing.is_none() {
            return Ok(());
        }
        self.hub.template["spec"]["replicas"] = self.spec().replicas.max(1).into();
        for _ in 0..2 {
            self.calm()?;
            self.hub.wait(64 * RECOVERY);
        }
        self.calm()?;
        if self.share("east") == self.spec().replicas { Ok(()) } else { Err(Breach::NeverReturned) }
    }
}

#[test]
fn every_history_ends_at_home_and_none_returns_early_or_loses_a_workload() {
    let ends = seeds(HISTORIES).map(|seed| assert_safe(seed, History::with_failback(seed, RECOVERY)).homing.unwrap());
    let repeated = ends.filter(|homing| homing.returns > 1).count();
    assert!(repeated > 5, "too few histories return more than once: {repeated}");
}

#[test]
fn a_shorter_or_an_endless_wait_is_noticed() {
    for (seconds, breach) in [(1, Breach::ReturnedEarly), (1_000_000, Breach::NeverReturned)] {
        assert!((0..100).any(|seed| History::with_failback(seed, seconds).run() == Err(breach)), "{breach:?}");
    }
}
