//! Keeps a workload that must not run twice from starting beside a copy that the hub has forgotten.
//!
//! A hub that is restored from an older backup has Works for where a workload ran then, and none for where it has
//! moved since. The old cluster's executor finds its object missing, and asks before it creates it again. The hub
//! looks in the clusters that have no Work. If it finds a copy, that copy gets a Work, and the way back is an
//! ordinary move: stop first, and not at all while its claims are bound.

use std::sync::Arc;

use convoy_api::{Cluster, HeldCopy, HoldMark, Metadata, ResourceBinding, Work, keys};
use convoy_features::Gate;
use convoy_safe_removal::{Order, Wait};
use convoy_scheduler::is_in_affinity;
use serde_json::Value;

use crate::observed_state::{is_covered_by, order_of};
use crate::revision_pins::Ingredients;
use crate::{ObservedState, Planner, WorkInputs, WorkPlan};

/// What the hub saw in the clusters that [`Planner::clusters_to_search`] named.
#[derive(Default)]
pub struct Search {
    /// Each cluster that has a copy with Convoy's marks, and that copy.
    pub found: Vec<(String, Value)>,
    pub unanswered: Vec<String>,
}

pub enum Recovery {
    /// These writes come before anything else is planned.
    First(WorkPlan),
    /// Planning goes on as usual, while these restarts wait.
    Waiting(Vec<HeldCopy>),
}

fn pending<'a>(observed: &ObservedState<'a>) -> impl Iterator<Item = &'a Arc<Work>> + use<'a> {
    observed.works.iter().filter(|work| work.pending_restart().is_some())
}

fn has_found_copy(observed: &ObservedState<'_>) -> bool {
    observed.copies().any(|work| work.hold_mark().is_some_and(|mark| mark.found) && work.pending_restart().is_none())
}

impl Planner {
    fn must_not_run_twice(&self, binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
        self.gates.is_on(Gate::SafeRemoval) && order_of(observed.template, binding) == Order::StopFirst
    }

    /// Whether another cluster may have taken over the missing replicas. A duplicated workload never hands single
    /// replicas over.
    fn may_have_moved(&self, binding: &ResourceBinding, work: &Work, observed: &ObservedState<'_>) -> bool {
        let is_missing = work.pending_restart().is_some_and(|pending| pending.replicas == 0);
        self.must_not_run_twice(binding, observed) && (is_missing || binding.spec.is_divided())
    }

    /// Returns the clusters in which a forgotten copy may run. `was_claimed` says that the template had a policy's
    /// marks and no binding, as a template from an export has.
    pub fn clusters_to_search<'a>(
        &self,
        binding: &ResourceBinding,
        observed: &ObservedState<'a>,
        was_claimed: bool,
    ) -> Vec<&'a Arc<Cluster>> {
        let is_asked =
            pending(observed).any(|work| self.may_have_moved(binding, work, observed)) && !has_found_copy(observed);
        // A template that is applied again after a restore looks new. Jobs are too many to look for each new one.
        let is_first = observed.works.is_empty()
            && !binding.spec.clusters.is_empty()
            && self.must_not_run_twice(binding, observed)
            && (was_claimed || binding.spec.resource.kind != "Job");
        if !is_asked && !is_first {
            return Vec::new();
        }
        let may_have_copy = |cluster: &&Arc<Cluster>| {
            let name = cluster.metadata.name();
            let is_target = binding.spec.clusters.iter().any(|target| target.name == name);
            let is_likely =
                || !is_target && cluster.is_ready() && (was_claimed || is_in_affinity(&binding.spec, cluster));
            observed.work_in(name).is_none() && !cluster.is_leaving() && (is_asked || is_likely())
        };
        observed.fleet.clusters().filter(may_have_copy).collect()
    }

    /// Adopts the copies that were found, or else allows the restarts that members have asked for.
    pub fn recover(
        &self,
        observed: &ObservedState<'_>,
        work_inputs: &WorkInputs<'_>,
        search: &Search,
        new_id: impl Fn() -> String,
    ) -> Recovery {
        let (mut plan, mut held) = (WorkPlan { continues: true, ..WorkPlan::default() }, Vec::new());
        let Some(binding) = work_inputs.binding else { return Recovery::Waiting(held) };
        let (template, overrides) = (observed.template, work_inputs.overrides);
        let from = Ingredients::live(template, Some(binding), overrides);
        for (name, copy) in &search.found {
            let Some(cluster) = observed.fleet.get(name) else { continue };
            if let Some(refusal) = work_inputs.limits.refused.get(name) {
                plan.failures.insert(name.clone(), refusal.message.clone());
                continue;
            }
            // The copy keeps the ordinals that it runs with.
            let mut ranged = binding.clone();
            let own = (name.clone(), crate::ordinals::first_ordinal(copy));
            ranged.set_ordinal_ranges(
                binding.ordinal_ranges().map(|all| all.into_iter().chain([own]).collect()).as_ref(),
            );
            let from = Ingredients { binding: Some(&ranged), ..from };
            let replicas = self.interpreter.replicas(copy).ok().flatten().map(|replicas| replicas.count);
            let (replicas, dry_run) = (
                replicas.filter(|_| binding.spec.is_counted()),
                observed.works.iter().find(|work| work.cluster() == name),
            );
            match self.render(from.pinned(work_inputs.pins, name), cluster, replicas, dry_run.map(Arc::as_ref), &new_id)
            {
                Ok(mut work) => {
                    work.set_hold_mark(Some(HoldMark { found: true, ..HoldMark::new(observed.now) }));
                    plan.writes.push(work);
                }
                Err(error) => _ = plan.failures.insert(name.clone(), error.to_string()),
            }
        }
        if !search.found.is_empty() {
            return Recovery::First(WorkPlan { continues: !plan.writes.is_empty(), ..plan });
        }
        for (work, restart) in pending(observed).filter_map(|work| Some((work, work.pending_restart()?))) {
            let may_have_moved = self.may_have_moved(binding, work, observed);
            let is_released = is_covered_by(keys::RELEASED_UP_TO, binding, Some(restart.since));
            if may_have_moved && has_found_copy(observed) {
                // The Work must say what the cluster really runs, so that the rest counts as a move to it.
                match self.source(from).frozen(work, Some(restart.replicas)) {
                    Ok(shrunk) if restart.replicas > 0 && shrunk.spec != work.spec => plan.writes.push(shrunk),
                    _ if restart.replicas > 0 => {}
                    _ => plan.removals.push(work.clone()),
                }
            } else if may_have_moved && !search.unanswered.is_empty() && !is_released {
                let wait = Wait::MayRunElsewhere(search.unanswered.clone());
                let (reason, message) = (wait.reason().to_owned(), wait.to_string());
                let cluster_name = work.cluster().to_owned();
                held.push(HeldCopy { cluster_name, replicas: None, since: restart.since, reason, message });
            } else {
                let mut allowed = Work { status: None, ..Work::clone(work) };
                allowed.spec.allowed_restart.clone_from(&restart.token);
                plan.writes.push(allowed);
            }
        }
        if plan.writes.is_empty() && plan.removals.is_empty() { Recovery::Waiting(held) } else { Recovery::First(plan) }
    }
}
