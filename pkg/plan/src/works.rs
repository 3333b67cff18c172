//! Step four: which Works to write, and which to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Metadata, OverridePolicy, PurgeMode, ResourceBinding, Work, keys, names};
use convoy_gates::Gate;
use convoy_placement::{Fleet, is_handled};
use convoy_policy::Claim;
use convoy_render::{Source, belongs_to_binding};

use crate::{Planner, Template};

/// What the Works of one template depend on, besides the template.
pub struct Surroundings<'a> {
    pub binding: Option<&'a ResourceBinding>,
    pub existing: &'a [Arc<Work>],
    pub fleet: &'a Fleet,
    pub overrides: &'a [Arc<OverridePolicy>],
    /// Where a workload that depends on the template still has a Work.
    pub parents_run_in: &'a BTreeSet<String>,
    /// The template is a Namespace that goes to every member.
    pub goes_everywhere: bool,
}

#[derive(Debug, Default)]
pub struct WorkPlan {
    /// One with no uid is new.
    pub writes: Vec<Work>,
    pub removals: Vec<Arc<Work>>,
    /// By cluster: why its Work cannot be rendered, and stays as it is.
    pub failures: BTreeMap<String, String>,
    /// One of those that is the interpreter's. An override fails until it is edited, but this may pass by itself.
    pub fault: Option<String>,
}

/// The clusters that a binding sends its template to, with the replicas of each where those are to be set.
pub fn targets(binding: &ResourceBinding) -> BTreeMap<&str, Option<i32>> {
    let spec = &binding.spec;
    let required =
        spec.required_by.iter().flat_map(|parent| &parent.clusters).map(|target| (target.name.as_str(), None));
    let is_counted = spec.is_workload() && spec.components.is_empty();
    required
        .chain(spec.clusters.iter().map(|target| (target.name.as_str(), is_counted.then_some(target.replicas))))
        .collect()
}

fn cluster_of(work: &Work) -> &str {
    names::cluster_of(work.metadata.namespace()).unwrap_or_default()
}

impl Planner {
    /// With no `template`, as while it is terminating or blocked, Works are removed but none is written.
    pub fn works(
        &self,
        template: Option<&Template>,
        around: &Surroundings<'_>,
        new_id: impl Fn() -> String,
    ) -> WorkPlan {
        let binding = around.binding.filter(|binding| !binding.metadata.is_terminating());
        let bound = binding.map(|binding| self.wanted_by(binding, around)).unwrap_or_default();
        let existing: BTreeMap<_, _> = around.existing.iter().map(|work| (cluster_of(work), work)).collect();

        let mut plan = WorkPlan::default();
        for (name, work) in existing.iter().filter(|(_, work)| !work.metadata.is_terminating()) {
            let is_dropped = around.binding.is_some() && belongs_to_binding(work) && !bound.contains_key(name);
            let is_spared = around.goes_everywhere || binding.is_some_and(|binding| awaits_eviction(binding, name));
            if is_dropped && !is_spared
                || around.fleet.get(name).is_some_and(|cluster| cluster.metadata.is_terminating())
            {
                plan.removals.push((*work).clone());
            }
        }
        let Some(template) = template else { return plan };

        let everywhere = around
            .goes_everywhere
            .then(|| around.fleet.clusters())
            .into_iter()
            .flatten()
            .filter(|cluster| !bound.contains_key(cluster.metadata.name()));
        let wanted = bound.iter().filter_map(|(name, replicas)| Some((around.fleet.get(name)?, binding, *replicas)));
        for (cluster, binding, replicas) in wanted.chain(everywhere.map(|cluster| (cluster, None, None))) {
            let name = cluster.metadata.name();
            let work = existing.get(name).map(|work| &***work);
            let is_left_alone =
                work.is_some_and(|work| work.metadata.is_terminating() || binding.is_some_and(is_released));
            if is_left_alone || cluster.metadata.is_terminating() {
                continue;
            }
            let (reference, overrides, interpreter) = (&template.reference, around.overrides, &*self.interpreter);
            let source = Source { template: &template.object, reference, binding, overrides, interpreter };
            match source.work(cluster, replicas, work, &new_id) {
                Ok(new) if work.is_some_and(|old| old.metadata == new.metadata && old.spec == new.spec) => {}
                Ok(new) => plan.writes.push(new),
                Err(error) => {
                    if matches!(error, convoy_render::Error::Interpreter(_)) {
                        plan.fault.get_or_insert_with(|| error.to_string());
                    }
                    plan.failures.insert(name.to_owned(), error.to_string());
                }
            }
        }
        plan
    }

    /// The binding's targets, and the clusters where a Work that exists must stay although it is not one.
    fn wanted_by<'a>(&self, binding: &'a ResourceBinding, around: &Surroundings<'a>) -> BTreeMap<&'a str, Option<i32>> {
        let (mut wanted, spec) = (targets(binding), &binding.spec);
        // It was scaled to zero, and may since have been scaled up with no cluster to take it.
        let rests_at_zero = self.gates.is_on(Gate::SafeRemoval)
            && spec.is_workload()
            && spec.clusters.is_empty()
            && spec.graceful_eviction_tasks.is_empty()
            && (spec.replicas == 0 || is_handled(binding, &self.scheduler_name));
        for name in around.existing.iter().filter(|work| belongs_to_binding(work)).map(|work| cluster_of(work)) {
            if rests_at_zero || around.parents_run_in.contains(name) {
                wanted.entry(name).or_insert(rests_at_zero.then_some(0));
            }
        }
        wanted
    }
}

/// Its policy has let go. The copies stay as they are, until another policy takes over.
fn is_released(binding: &ResourceBinding) -> bool {
    binding.metadata.annotation(keys::TEMPLATE_HASH).is_some()
        && Claim::on(&binding.metadata).is_none()
        && binding.spec.required_by.is_empty()
}

fn awaits_eviction(binding: &ResourceBinding, cluster: &str) -> bool {
    let mut tasks = binding.spec.graceful_eviction_tasks.iter().filter(|task| task.from_cluster == cluster);
    tasks.any(|task| !matches!(task.purge_mode, Some(PurgeMode::Directly | PurgeMode::Immediately)))
}
