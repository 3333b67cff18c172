//! Step three: the binding's clusters.

use convoy_api::{BindingSpec, Metadata, ResourceBinding, SchedulingType, keys, whole_seconds};
use convoy_gates::Gate;
use convoy_placement::{
    Fleet, LastDecision, Reason, Request, Trigger, applied_placement, apportion, is_handled, trigger,
};
use jiff::Timestamp;

use crate::Planner;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Placed { affinity: String, at: Timestamp },
    Refused { reason: &'static str, message: String },
}

impl Planner {
    /// Schedules the binding again if something calls for it. `None` if it is not this scheduler's.
    ///
    /// `earlier` is the verdict of the last pass, which the binding's status may not show yet.
    pub fn schedule(
        &self,
        binding: &mut ResourceBinding,
        earlier: Option<&Verdict>,
        fleet: &Fleet,
        now: Timestamp,
    ) -> Option<Verdict> {
        if !is_handled(binding, &self.scheduler_name) {
            leave_departing(binding, fleet);
            return None;
        }
        let (meta, status) = (&binding.metadata, binding.status.clone().unwrap_or_default());
        let affinity =
            meta.annotation(keys::AFFINITY_IN_USE).unwrap_or(&status.scheduler_observing_affinity_name).to_owned();
        let time = match earlier {
            Some(Verdict::Placed { at, .. }) => Some(*at),
            _ => status.last_scheduled_time,
        };
        let last = LastDecision {
            applied_placement: meta.annotation(keys::APPLIED_PLACEMENT),
            affinity_in_use: &affinity,
            time,
        };
        let Some(cause) = trigger(&binding.spec, &last, fleet) else {
            return Some(Verdict::Placed { affinity, at: time.unwrap_or(whole_seconds(now)) });
        };
        let request = Request::new(&binding.spec, fleet, &self.scheduling);
        let request = Request { affinity_in_use: &affinity, fresh: cause == Trigger::Explicit, ..request };
        match convoy_placement::schedule(&request).outcome {
            Ok(mut result) => {
                let mut before = binding.spec.clusters.clone();
                before.sort_by(|a, b| a.name.cmp(&b.name));
                let is_news = cause != Trigger::Always || before != result.clusters;
                if is_news {
                    binding.spec.clusters = std::mem::take(&mut result.clusters);
                    record_placement(binding);
                }
                binding.metadata.set_annotation(
                    keys::AFFINITY_IN_USE,
                    Some(result.affinity_name.as_str()).filter(|name| !name.is_empty()),
                );
                // A request dated in the future is served once, not until that time has come.
                let decided = || whole_seconds(now).max(binding.spec.reschedule_triggered_at.unwrap_or(Timestamp::MIN));
                Some(Verdict::Placed {
                    affinity: result.affinity_name,
                    at: time.filter(|_| !is_news).unwrap_or_else(decided),
                })
            }
            Err(failure) => {
                binding
                    .spec
                    .clusters
                    .retain(|target| fleet.get(&target.name).is_some_and(|found| !found.metadata.is_terminating()));
                if self.gates.is_on(Gate::SafeRemoval) {
                    follow_replicas_in_place(&mut binding.spec);
                } else if failure.reason == Reason::NoClusterFit {
                    binding.spec.clusters.clear();
                    record_placement(binding);
                }
                Some(Verdict::Refused { reason: failure.reason.as_str(), message: failure.message })
            }
        }
    }
}

fn record_placement(binding: &mut ResourceBinding) {
    binding.metadata.set_annotation(keys::APPLIED_PLACEMENT, Some(&applied_placement(&binding.spec)));
}

/// With nowhere to go, the running copies stay. Full copies still follow the count, and shares still shrink.
fn follow_replicas_in_place(spec: &mut BindingSpec) {
    let scheduling = spec.placement.as_ref().and_then(|placement| placement.replica_scheduling.as_ref());
    if !spec.is_workload() || !spec.components.is_empty() {
        return;
    }
    if scheduling.is_none_or(|scheduling| scheduling.replica_scheduling_type == SchedulingType::Duplicated) {
        spec.clusters.iter_mut().for_each(|target| target.replicas = spec.replicas);
        return;
    }
    let weights: Vec<_> =
        spec.clusters.iter().map(|target| (target.name.as_str(), i64::from(target.replicas))).collect();
    if weights.iter().map(|(_, held)| held).sum::<i64>() > spec.replicas.into() {
        let shares = apportion(spec.replicas, &weights, &spec.resource.uid);
        spec.clusters.iter_mut().zip(shares).for_each(|(target, share)| target.replicas = share);
    }
}

/// A cluster that is being deleted waits until no binding names it, whoever scheduled that binding.
pub fn leave_departing(binding: &mut ResourceBinding, fleet: &Fleet) {
    binding.spec.clusters.retain(|target| fleet.get(&target.name).is_none_or(|found| !found.metadata.is_terminating()));
}

/// The binding with its result taken back, if admission suspended its scheduling as it was created.
pub fn unscheduled_if_suspended(created: &ResourceBinding) -> Option<ResourceBinding> {
    created.spec.suspension.as_ref()?.scheduling.filter(|suspended| *suspended && !created.spec.clusters.is_empty())?;
    let mut binding = created.clone();
    binding.spec.clusters.clear();
    binding.metadata.set_annotation(keys::APPLIED_PLACEMENT, None);
    binding.metadata.set_annotation(keys::AFFINITY_IN_USE, None);
    Some(binding)
}
