//! Turns the steps that safe removal decides on into Works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Cluster, DryRun, HeldCopy, Metadata, OnDrift, RemovalCause, ResourceBinding, Work, keys};
use convoy_features::Gate;
use convoy_policy::Claim;
use convoy_safe_removal::{Action, Decision, Order, RemovalInputs, Step, decide, decide_unguarded, pin, runs_pods};
use convoy_selector::is_within;
use convoy_work::render::belongs_to_binding;
use jiff::Timestamp;

use crate::finished;
use crate::kept_data::{is_placed_claim, is_users_scaling, resting_places, scaling_mark};
use crate::observed_state::{held_since, is_overdue};
use crate::revision::revision_mark;
use crate::revision_pins::{FailedVersion, Ingredients};
use crate::rollout::question;
use crate::{ObservedState, Planner, WorkInputs, WorkPlan, abandoned_works, confirmation, with_removal_cause};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    NextStep,
    /// Plan the Works as they will be once every move is over.
    Final,
}

/// What to write to one cluster's Work.
struct Write<'a> {
    step: &'a Step,
    confirm: Option<&'a str>,
    /// If the Work shrinks, that is because the user scaled the template down.
    is_users_scaling: bool,
    /// The object holds data, and no workload in this cluster uses it.
    is_leftover: bool,
}

/// Renders the template with its own replica count.
const AS_IT_IS: Write<'_> = Write {
    step: &Step { action: Action::Leave, mark: None, wait: None, dry_run: None },
    confirm: None,
    is_users_scaling: false,
    is_leftover: false,
};

/// A [`WorkPlan`] that is being built.
pub(crate) struct Draft<'a, F> {
    planner: &'a Planner,
    observed: &'a ObservedState<'a>,
    work_inputs: &'a WorkInputs<'a>,
    mode: Mode,
    is_guarded: bool,
    existing: BTreeMap<&'a str, &'a Arc<Work>>,
    failed: Option<FailedVersion<'a>>,
    new_id: F,
    plan: WorkPlan,
}

impl<'a, F: Fn() -> String> Draft<'a, F> {
    pub fn new(
        planner: &'a Planner,
        observed: &'a ObservedState<'a>,
        work_inputs: &'a WorkInputs<'a>,
        mode: Mode,
        new_id: F,
    ) -> Self {
        let existing = observed.works.iter().map(|work| (work.cluster(), work)).collect();
        let is_guarded = planner.gates.is_on(Gate::SafeRemoval);
        let failed = work_inputs.pins.failed_version(observed.works);
        Self { planner, observed, work_inputs, mode, is_guarded, existing, failed, new_id, plan: WorkPlan::default() }
    }

    pub fn finish(mut self) -> WorkPlan {
        let (observed, work_inputs) = (self.observed, self.work_inputs);
        let bound = work_inputs.binding.map(|binding| self.follow(binding)).unwrap_or_default();
        if work_inputs.goes_everywhere {
            for cluster in observed.fleet.clusters().filter(|cluster| !bound.contains(cluster.metadata.name())) {
                self.copy_namespace(cluster);
            }
        }
        self.leave_out_absent();
        self.plan.removals.extend(abandoned_works(observed.works, observed.fleet, false));
        self.plan
    }

    /// Takes back what was planned for the clusters whose revision of a release lacks the object.
    fn leave_out_absent(&mut self) {
        let (absent, plan) = (&self.work_inputs.pins.absent, &mut self.plan);
        if absent.is_empty() {
            return;
        }
        let planned = plan.writes.len();
        plan.writes.retain(|work| !absent.contains_key(work.cluster()));
        plan.continues &= planned == 0 || !plan.writes.is_empty();
        plan.revivals.retain(|work| !absent.contains_key(work.cluster()));
        plan.held.retain(|copy| !absent.contains_key(&copy.cluster_name));
        plan.failures.retain(|cluster, _| !absent.contains_key(cluster));
        let is_removed = |work: &Work| absent.get(work.cluster()) == Some(&true) && !work.metadata.is_terminating();
        plan.removals.retain(|work| !is_removed(work));
        plan.removals.extend(
            self.observed.works.iter().filter(|it| is_removed(it)).map(|it| with_removal_cause(it, None, None)),
        );
    }

    /// A Namespace leaves a cluster outside its Tenant only after all of its objects have.
    fn copy_namespace(&mut self, cluster: &Cluster) {
        let name = cluster.metadata.name();
        if is_within(self.work_inputs.limits.tenancy.as_ref(), cluster) {
            self.write(cluster, None, &AS_IT_IS);
        } else if let Some(work) = self.existing.get(name)
            && !work.metadata.is_terminating()
            && !cluster.is_leaving()
            && !self.work_inputs.needed_in.contains(name)
        {
            self.plan.removals.push(with_removal_cause(work, None, None));
        }
    }

    /// Whether the cluster's Tenant keeps new manifests and new replicas out of it. A stop-first move that fails may still
    /// return to where it came from, or the workload would run nowhere.
    fn is_outside_tenant(&self, cluster: &Cluster) -> bool {
        let is_origin = || {
            self.work_inputs.binding.is_some_and(|it| it.origins().iter().any(|name| name == cluster.metadata.name()))
        };
        !is_within(self.work_inputs.limits.tenancy.as_ref(), cluster) && !is_origin()
    }

    /// Plans the binding's Works, and gives the clusters where it has one.
    fn follow(&mut self, binding: &'a ResourceBinding) -> BTreeSet<&'a str> {
        let observed = self.observed;
        if binding.spec.recall().is_some() {
            return self.recall(binding);
        }
        let (mut followed, mut resting) = (self.needed_by_others(binding), BTreeSet::new());
        if self.is_guarded {
            resting = &resting_places(binding, observed) - &followed;
            followed.extend(&resting);
        }
        for target in &binding.spec.clusters {
            followed.remove(target.name.as_str());
        }
        let mut removal = self.planner.removal_inputs(binding, observed, &followed);
        if self.work_inputs.goes_everywhere {
            removal.members.retain(|member| member.share.is_some());
        }
        self.check_destinations(binding, &mut removal);
        self.take_steps(binding, &removal);
        Planner::explain_data_move(binding, &removal, observed, &mut self.plan.held);

        for cluster in followed.iter().filter_map(|name| observed.fleet.get(name)) {
            let is_leftover = resting.contains(cluster.metadata.name());
            self.write(cluster, Some(binding), &Write { is_leftover, ..AS_IT_IS });
        }
        removal.members.iter().map(|member| member.cluster).chain(followed).collect()
    }

    /// A job that returns to the queue is removed although nothing replaces it.
    fn recall(&mut self, binding: &ResourceBinding) -> BTreeSet<&'a str> {
        let works = self.observed.works.iter().filter(|work| belongs_to_binding(work));
        for work in works.clone() {
            self.plan.removals.extend((!work.metadata.is_terminating()).then(|| crate::queueing::recalled(work)));
            self.plan.held.extend(held_copy(binding, work, AS_IT_IS.step, self.observed.now));
        }
        works.map(|work| work.cluster()).collect()
    }

    /// Returns the clusters in which workloads need the object, whatever its own placement says.
    fn needed_by_others(&self, binding: &'a ResourceBinding) -> BTreeSet<&'a str> {
        let (observed, needed_in) = (self.observed, self.work_inputs.needed_in);
        // A Cluster that is being deleted may still hold workloads, and any other object there may serve them.
        let may_serve_held = |name: &str| {
            !runs_pods(&binding.spec) && observed.lasting(name).is_some_and(|cluster| cluster.metadata.is_terminating())
        };
        let live = observed.copies().filter(|work| belongs_to_binding(work) && !work.metadata.is_terminating());
        let kept = live.map(Work::cluster).filter(|name| needed_in.contains(*name) || may_serve_held(name));
        let awaits_workload = self.is_guarded && self.mode == Mode::NextStep && is_placed_claim(observed);
        let parents = binding.spec.required_by.iter();
        let required = parents.flat_map(|parent| &parent.clusters).map(|target| target.name.as_str());
        let required =
            required.filter(|name| !awaits_workload || needed_in.contains(*name) || self.existing.contains_key(name));
        kept.chain(required).collect()
    }

    /// In a stop-first move, the old copy is stopped before the new one starts. Check first that the new cluster's
    /// manifest renders; otherwise a bad override would leave the workload running nowhere.
    fn check_destinations(&self, binding: &ResourceBinding, removal: &mut RemovalInputs<'_>) {
        if removal.order != Order::StopFirst {
            return;
        }
        for member in
            removal.members.iter_mut().filter(|member| member.share > member.deployed.map(|copy| copy.replicas))
        {
            let replicas = member.share.filter(|_| binding.spec.is_counted());
            let from = self.ingredients(Some(binding), member.cluster);
            member.can_start &= !self.work_inputs.limits.refused.contains_key(member.cluster);
            member.can_start &= !self.work_inputs.pins.absent.contains_key(member.cluster);
            member.can_start &= member.deployed.is_some() || !self.has_nothing_to_send();
            let renders = |cluster| self.planner.render(from, cluster, replicas, None, String::new).is_ok();
            member.can_start &=
                !self.work_inputs.is_blocked && self.observed.fleet.get(member.cluster).is_some_and(|it| renders(it));
        }
    }

    fn has_nothing_to_send(&self) -> bool {
        self.failed.is_some_and(|failed| failed.has_no_fallback)
    }

    fn decide(&self, binding: &ResourceBinding, removal: &RemovalInputs<'_>) -> Decision {
        if let Some(decision) = finished::steps(binding, self.observed, removal) {
            return decision;
        }
        match self.mode {
            Mode::NextStep if self.is_guarded => finished::await_leavers(binding, removal, decide(removal)),
            Mode::NextStep => decide_unguarded(removal),
            Mode::Final => {
                let rests = self.is_guarded && removal.members.iter().all(|member| member.share.is_none());
                let steps = decide(removal).steps.into_iter().zip(&removal.members);
                let steps = steps.map(|(step, member)| match member.share {
                    Some(share) => Action::Run(share).into(),
                    None if rests => step,
                    None => Action::Remove.into(),
                });
                Decision { steps: steps.collect(), is_move: false }
            }
        }
    }

    fn take_steps(&mut self, binding: &ResourceBinding, removal: &RemovalInputs<'_>) {
        let (observed, Decision { steps, is_move }) = (self.observed, self.decide(binding, removal));
        let confirms = is_move || is_overdue(binding) || self.planner.has_failed_somewhere(binding, observed);
        let confirm = confirms.then(|| confirmation(binding));
        let pinned = pin(removal);
        let present = pinned.as_ref().map_or(removal, |pinned| &pinned.removal);

        let mut wanted = BTreeSet::new();
        for (member, step) in present.members.iter().zip(&steps) {
            let Some(cluster) = observed.lasting(member.cluster) else {
                self.plan.held.extend(
                    observed.work_in(member.cluster).and_then(|work| held_copy(binding, work, step, observed.now)),
                );
                continue;
            };
            let copy = self.existing.get(member.cluster).copied().filter(|work| !work.is_only_dry_run());
            let is_by_user = |replicas| copy.is_some_and(|work| is_users_scaling(present, member, work, replicas));
            let write = Write { step, confirm: confirm.as_deref(), ..AS_IT_IS };
            match (step.action, copy) {
                (Action::Remove, Some(work)) if !work.metadata.is_terminating() => {
                    let cause = is_by_user(0).then_some(RemovalCause::ScaledDown);
                    self.plan.removals.push(with_removal_cause(work, cause, None));
                }
                (Action::Leave, Some(work)) if member.share.is_some() && work.metadata.is_terminating() => {
                    self.revive(work);
                }
                (Action::Leave, None) if step.dry_run.is_some() => self.write(cluster, Some(binding), &write),
                (Action::Run(replicas) | Action::Freeze(replicas), _) => {
                    self.write(cluster, Some(binding), &Write { is_users_scaling: is_by_user(replicas), ..write });
                }
                _ => {}
            }
            if step.dry_run.is_some() || matches!(step.action, Action::Run(_)) {
                wanted.insert(member.cluster);
            }
            self.plan.held.extend(copy.and_then(|work| held_copy(binding, work, step, observed.now)));
        }
        let answered = observed.works.iter().filter(|work| work.is_only_dry_run() && !wanted.contains(work.cluster()));
        self.plan.removals.extend(answered.cloned());
    }

    fn ingredients<'b>(&'b self, binding: Option<&'b ResourceBinding>, cluster: &str) -> Ingredients<'b> {
        let (template, overrides) = (self.observed.template, self.work_inputs.overrides);
        Ingredients::live(template, binding, overrides).pinned(self.work_inputs.pins, cluster)
    }

    fn revive(&mut self, work: &Arc<Work>) {
        self.plan.revivals.extend(work.withheld_removal().map(|_| work.clone()));
    }

    fn write(&mut self, cluster: &Cluster, binding: Option<&ResourceBinding>, write: &Write<'_>) {
        let (name, step) = (cluster.metadata.name(), write.step);
        let old = match self.existing.get(name).copied() {
            _ if cluster.is_leaving() => return,
            Some(deleted) if deleted.metadata.is_terminating() => return self.revive(deleted),
            old => old.map(Arc::as_ref),
        };
        // A Work that cannot be rendered keeps its manifest, and still takes part in a move.
        let Some(mut new) = self.render(cluster, binding, write, old).or_else(|| old.cloned()) else { return };
        if step.action == Action::Leave && step.dry_run.is_some() {
            // With no finalizer, deleting the Work cannot remove anything from the member.
            new.metadata.set_finalizer(keys::WORK_FINALIZER, false);
            (new.spec.dry_run, new.spec.suspend_dispatching) = (Some(DryRun::default()), Some(true));
        } else {
            if !new.is_only_dry_run() {
                new.spec.dry_run = step.dry_run.map(|replicas| DryRun { replicas: Some(replicas) });
            }
            new.set_hold_mark(step.mark);
            self.plan.continues |= step.mark.is_some() && step.mark != old.and_then(Work::hold_mark);
        }
        self.protect_data(&mut new, old, cluster, write);
        let failed = self.failed.map(|failed| revision_mark(&new, failed.digest));
        new.metadata.set_annotation(keys::FAILED_REVISION, failed.as_deref());
        let for_rollout =
            binding.zip(self.work_inputs.pins.asked_in(name)).map(|(it, asked)| confirmation(it) + &question(asked));
        let asked = for_rollout.as_deref().or(write.confirm);
        if let Some(asked) = asked.filter(|asked| !new.spec.confirm.starts_with(asked)) {
            asked.clone_into(&mut new.spec.confirm);
        }
        if old.is_none_or(|old| old.metadata != new.metadata || old.spec != new.spec) {
            self.plan.writes.push(new);
        }
    }

    /// Returns `None` if there is nothing new to send. A failure to render is recorded in the plan.
    fn render(
        &mut self,
        cluster: &Cluster,
        binding: Option<&ResourceBinding>,
        write: &Write<'_>,
        old: Option<&Work>,
    ) -> Option<Work> {
        let (name, step) = (cluster.metadata.name(), write.step);
        let replicas = match step.action {
            Action::Run(count) | Action::Freeze(count) => Some(count),
            Action::Remove | Action::Leave => step.dry_run,
        };
        let replicas = replicas.filter(|_| binding.is_some_and(|it| it.spec.is_counted()));
        let (refusal, is_outside) = (self.work_inputs.limits.refused.get(name), self.is_outside_tenant(cluster));
        if let Some(refusal) = refusal {
            self.plan.failures.insert(name.to_owned(), refusal.message.clone());
        } else if is_outside && matches!(step.action, Action::Run(_)) {
            self.plan.failures.insert(name.to_owned(), "the namespace's Tenant does not allow this cluster".to_owned());
        }
        let is_blocked = self.work_inputs.is_blocked || refusal.is_some() || is_outside;
        let is_frozen = matches!(step.action, Action::Freeze(_)) || is_blocked || binding.is_some_and(is_released);
        let leftover = write.is_leftover.then(|| self.observed.template.as_leftover());
        let from = self.ingredients(binding, name);
        let from = Ingredients { template: leftover.as_ref().unwrap_or(from.template), ..from };
        let source = self.planner.source(from);
        let made = match old.filter(|old| !old.is_only_dry_run()) {
            Some(old) if is_frozen && (!write.is_leftover || refusal.is_some()) => {
                source.frozen(old, replicas.filter(|_| replicas < self.planner.replicas_in(old)))
            }
            None if is_blocked => return None,
            None if self.has_nothing_to_send() => {
                let why = "this version of the object failed in a rollout, and no earlier one is kept; edit the object";
                self.plan.failures.insert(name.to_owned(), why.to_owned());
                return None;
            }
            Some(old) if self.work_inputs.pins.must_stay(name) || self.has_nothing_to_send() => {
                let of_template =
                    || Some(self.planner.interpreter.replicas(&self.observed.template.object).ok()??.count);
                source.frozen(
                    old,
                    replicas.or_else(of_template).filter(|count| Some(*count) != self.planner.replicas_in(old)),
                )
            }
            _ => self.planner.render(from, cluster, replicas, old, &self.new_id),
        };
        let made = made.inspect_err(|error| {
            if matches!(error, convoy_work::render::Error::Interpreter(_)) {
                self.plan.fault.get_or_insert_with(|| error.to_string());
            }
            self.plan.failures.insert(name.to_owned(), error.to_string());
        });
        made.ok()
    }

    fn protect_data(&self, new: &mut Work, old: Option<&Work>, cluster: &Cluster, write: &Write<'_>) {
        // The hub may have died between storing a cause and deleting the Work.
        new.metadata.set_annotation(keys::REMOVAL_CAUSE, None);
        new.metadata.set_annotation(keys::FOREGROUND, None);
        let (template, total) =
            (self.observed.template, self.work_inputs.binding.map_or(0, |binding| binding.spec.replicas));
        let mark = self.is_guarded.then(|| scaling_mark(template, total, old, new, write.is_users_scaling));
        new.set_scaling_mark(mark.flatten());
        if write.is_leftover {
            // Once the claim is deleted from the member, its Work must not create it again as an empty claim.
            new.spec.on_drift = OnDrift::Report;
        }
        let (api_version, kind) = (&template.reference.api_version, &template.reference.kind);
        let cascades = convoy_storage::holds_data(api_version, kind) || convoy_storage::is_container(api_version, kind);
        if self.is_guarded && cascades && cluster.has_unguarded_agent() {
            new.spec.preserve_resources_on_deletion = Some(true);
        }
    }
}

fn held_copy(binding: &ResourceBinding, work: &Work, step: &Step, now: Timestamp) -> Option<HeldCopy> {
    let (reason, message) = match (work.withheld_removal(), &step.wait) {
        (Some(withheld), _) => (withheld.reason.clone(), withheld.message.clone()),
        (None, Some(wait)) => (wait.reason().to_owned(), wait.to_string()),
        (None, None) => return None,
    };
    let replicas = match step.action {
        Action::Run(count) | Action::Freeze(count) => binding.spec.is_counted().then_some(count),
        Action::Remove | Action::Leave => None,
    };
    let since = step.mark.map(|mark| mark.since).or(held_since(work)).unwrap_or(now);
    Some(HeldCopy { cluster_name: work.cluster().to_owned(), replicas, since, reason, message })
}

/// No policy claims the template any more. Its copies stay as they are until another policy claims it.
pub fn is_released(binding: &ResourceBinding) -> bool {
    binding.metadata.annotation(keys::TEMPLATE_HASH).is_some()
        && Claim::on(&binding.metadata).is_none()
        && !binding.is_managed()
        && binding.spec.required_by.is_empty()
}
