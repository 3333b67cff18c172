//! The rollout of the hub in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{Revision, RolloutPolicy, RolloutSpec, RolloutStatus, TemplateId, Work};
use convoy_rollout::{RolloutAction, RolloutActionError};
use serde_json::{Value, from_value, json};

use super::hub::Hub;
use super::member::manifest_of;
use crate::{PinnedRevisions, ReleaseState, ReleasedObject, RolloutState, Snapshot, Staging};

#[derive(Default)]
pub struct Rollout {
    pub policy: Option<RolloutPolicy>,
    pub spec: RolloutSpec,
    pub status: Option<RolloutStatus>,
    pub snapshots: BTreeMap<String, Snapshot>,
    /// The release that the template belongs to, in place of a rollout of its own.
    pub release: Option<Arc<ReleaseState>>,
    names: u32,
}

pub fn image_of(work: &Work) -> String {
    manifest_of(work)["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default().to_owned()
}

pub fn stage(name: &str, clusters: &[&str]) -> Value {
    json!({"name": name, "targetCluster": {"clusterNames": clusters}})
}

impl Rollout {
    fn read(&self, revision: &Revision) -> Option<Snapshot> {
        self.snapshots.get(&revision.snapshot).cloned()
    }

    fn rollout_state(&self) -> Option<RolloutState> {
        let status = self.status.clone()?;
        Some(RolloutState {
            snapshots: status.in_use().filter_map(|it| Some((it.number, self.read(it)?))).collect(),
            status,
        })
    }
}

impl Hub {
    /// The deadline is a minute.
    pub fn stage_by(&mut self, stages: &Value, on_failure: &str) {
        let spec =
            json!({"resourceSelectors": [], "stages": stages, "progressDeadlineSeconds": 60, "onFailure": on_failure});
        self.rollout.policy = Some(from_value(json!({"metadata": {"name": "careful"}, "spec": spec})).unwrap());
    }

    /// One that starts with `bad` never becomes ready.
    pub fn set_image(&mut self, image: &str) {
        self.template["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    }

    pub fn images(&self) -> Value {
        let live = self.works.iter().filter(|work| work.metadata.deletion_timestamp.is_none());
        live.map(|work| (work.cluster(), image_of(work))).collect()
    }

    pub fn progress(&self) -> &RolloutStatus {
        self.rollout.status.as_ref().unwrap()
    }

    pub fn request_rollout_action(&mut self, request_rollout_action: &RolloutAction) -> Result<(), RolloutActionError> {
        convoy_rollout::spec_requesting(&self.rollout.spec, self.progress(), request_rollout_action)
            .map(|(spec, _)| self.rollout.spec = spec)
    }

    fn live(&self) -> Snapshot {
        let workload = self.planner.part(self.observed_state().template, &[]).unwrap();
        Snapshot::new(workload, Vec::new(), Vec::new())
    }

    /// Returns whether the status was written. A hub that `dies` stores only the snapshot.
    pub fn stage(&mut self, dies: bool) -> bool {
        let Some(policy) = &self.rollout.policy else { return false };
        let (live, new_name) = (self.live(), self.rollout.names.to_string());
        let staging = Staging {
            policy: Some(policy),
            spec: &self.rollout.spec,
            binding: self.binding.as_ref().unwrap(),
            live: &live,
            works_of: &|_| Vec::new(),
            sharers_of: &|_| Vec::new(),
            read: &|revision| self.rollout.read(revision),
            measure: &|_| None,
            new_name: &new_name,
        };
        let status =
            self.planner.stage(self.rollout.rollout_state(), &staging, &self.observed_state()).rollout_state.status;
        let rollout = &mut self.rollout;
        rollout.names += 1;
        rollout.snapshots.insert(new_name, live);
        if dies {
            return false;
        }
        rollout.snapshots.retain(|name, _| status.revisions.iter().any(|revision| revision.snapshot == *name));
        rollout.status.replace(status.clone()) != Some(status)
    }

    pub fn released(&self) -> ReleasedObject {
        self.planner
            .released_object(self.observed_state().template, self.binding.as_ref().unwrap(), &[], &self.works)
            .unwrap()
    }

    pub fn pins(&self) -> PinnedRevisions {
        if let Some(release) = &self.rollout.release {
            return release.pins(&self.released(), self.binding.as_ref().unwrap(), &self.works);
        }
        let Some(rollout_state) = self.rollout.rollout_state() else { return PinnedRevisions::default() };
        let mut pins = PinnedRevisions::of(&self.live().workload);
        pins.add(&TemplateId::of(&self.template), &rollout_state, self.binding.as_ref().unwrap());
        pins
    }
}
