//! Turns the steps that safe removal decides on into Works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Cluster, DryRun, HeldCopy, Metadata, OnDrift, RemovalCause, ResourceBinding, Work, keys};
use convoy_features::Gate;
use convoy_policy::Claim;
use convoy_safe_removal::{Action, Decision, Order, RemovalInputs, Step, decide, decide_unguarded, pin, runs_pods};
use convoy_work::render::belongs_to_binding;
use jiff::Timestamp;

use crate::kept_data::{is_placed_claim, is_users_scaling, resting_places, scaling_mark};
use crate::observed_state::{held_since, is_overdue};
use crate::revision_pins::Ingredients;
use crate::rollout::question;
use crate::{ObservedState, Planner, WorkInputs, WorkPlan, abandoned_works, confirmation, with_removal_cause};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    NextStep,
    /// As if every move were over.
    Final,
}

/// What to write to one cluster's Work.
struct Write<'a> {
    step: &'a Step,
    confirm: Option<&'a str>,
    /// If the Work shrinks, that is because the user scaled the template down.
    is_users_scaling: bool,
    /// It is stored data that no workload uses there.
    is_leftover: bool,
}

/// Renders the template with its own replica count.
const AS_IT_IS: Write<'_> = Write {
    step: &Step { action: Action::Leave, mark: None, wait: None, dry_run: None },
    confirm: None,
    is_users_scaling: false,
    is_leftover: false,
};

/// One plan in the making.
pub(crate) struct Draft<'a, F> {
    planner: &'a Planner,
    at: &'a ObservedState<'a>,
    around: &'a WorkInputs<'a>,
    mode: Mode,
    is_guarded: bool,
    existing: BTreeMap<&'a str, &'a Arc<Work>>,
    new_id: F,
    plan: WorkPlan,
}

impl<'a, F: Fn() -> String> Draft<'a, F> {
    pub fn new(
        planner: &'a Planner,
        at: &'a ObservedState<'a>,
        around: &'a WorkInputs<'a>,
        mode: Mode,
        new_id: F,
    ) -> Self {
        let existing = at.works.iter().map(|work| (work.cluster(), work)).collect();
        let is_guarded = planner.gates.is_on(Gate::SafeRemoval);
        Self { planner, at, around, mode, is_guarded, existing, new_id, plan: WorkPlan::default() }
    }

    pub fn finish(mut self) -> WorkPlan {
        let (at, around) = (self.at, self.around);
        let bound = around.binding.map(|binding| self.follow(binding)).unwrap_or_default();
        if around.goes_everywhere {
            for cluster in at.fleet.clusters().filter(|cluster| !bound.contains(cluster.metadata.name())) {
                self.write(cluster, None, &AS_IT_IS);
            }
        }
        self.plan.removals.extend(abandoned_works(at.works, at.fleet, false));
        self.plan
    }

    /// Plans the binding's Works, and gives the clusters where it has one.
    fn follow(&mut self, binding: &'a ResourceBinding) -> BTreeSet<&'a str> {
        let at = self.at;
        let (mut followed, mut resting) = (self.needed_by_others(binding), BTreeSet::new());
        if self.is_guarded {
            resting = &resting_places(binding, at) - &followed;
            followed.extend(&resting);
        }
        for target in &binding.spec.clusters {
            followed.remove(target.name.as_str());
        }
        let mut situation = self.planner.removal_inputs(binding, at, &followed);
        if self.around.goes_everywhere {
            situation.sites.retain(|site| site.share.is_some());
        }
        self.check_destinations(binding, &mut situation);
        self.take_steps(binding, &situation);

        for cluster in followed.iter().filter_map(|name| at.fleet.get(name)) {
            let is_leftover = resting.contains(cluster.metadata.name());
            self.write(cluster, Some(binding), &Write { is_leftover, ..AS_IT_IS });
        }
        situation.sites.iter().map(|site| site.cluster).chain(followed).collect()
    }

    /// The clusters where the object is to be for the sake of workloads, whatever its own placement says.
    fn needed_by_others(&self, binding: &'a ResourceBinding) -> BTreeSet<&'a str> {
        let (at, needed_in) = (self.at, self.around.needed_in);
        // A Cluster that is being deleted may still hold workloads, and any other object there may serve them.
        let may_serve_held = |name: &str| {
            !runs_pods(&binding.spec) && at.lasting(name).is_some_and(|cluster| cluster.metadata.is_terminating())
        };
        let live = at.copies().filter(|work| belongs_to_binding(work) && !work.metadata.is_terminating());
        let kept = live.map(Work::cluster).filter(|name| needed_in.contains(*name) || may_serve_held(name));
        let awaits_workload = self.is_guarded && self.mode == Mode::NextStep && is_placed_claim(at);
        let parents = binding.spec.required_by.iter();
        let required = parents.flat_map(|parent| &parent.clusters).map(|target| target.name.as_str());
        let required =
            required.filter(|name| !awaits_workload || needed_in.contains(*name) || self.existing.contains_key(name));
        kept.chain(required).collect()
    }

    /// In a stop-first move, the old copy is stopped before the new one starts. Check first that the new cluster's
    /// manifest renders; otherwise a bad override would leave the workload running nowhere.
    fn check_destinations(&self, binding: &ResourceBinding, situation: &mut RemovalInputs<'_>) {
        if situation.order != Order::StopFirst {
            return;
        }
        for site in situation.sites.iter_mut().filter(|site| site.share > site.deployed.map(|copy| copy.replicas)) {
            let replicas = site.share.filter(|_| binding.spec.is_counted());
            let from = self.ingredients(Some(binding), site.cluster);
            let renders = |cluster| self.planner.render(from, cluster, replicas, None, String::new).is_ok();
            site.can_start &= !self.around.is_blocked && self.at.fleet.get(site.cluster).is_some_and(|it| renders(it));
        }
    }

    fn decide(&self, situation: &RemovalInputs<'_>) -> Decision {
        match self.mode {
            Mode::NextStep if self.is_guarded => decide(situation),
            Mode::NextStep => decide_unguarded(situation),
            Mode::Final => {
                let rests = self.is_guarded && situation.sites.iter().all(|site| site.share.is_none());
                let steps = decide(situation).steps.into_iter().zip(&situation.sites);
                let steps = steps.map(|(step, site)| match site.share {
                    Some(share) => Action::Run(share).into(),
                    None if rests => step,
                    None => Action::Remove.into(),
                });
                Decision { steps: steps.collect(), is_move: false }
            }
        }
    }

    fn take_steps(&mut self, binding: &ResourceBinding, situation: &RemovalInputs<'_>) {
        let (at, Decision { steps, is_move }) = (self.at, self.decide(situation));
        let confirms = is_move || is_overdue(binding) || self.planner.has_failed_somewhere(binding, at);
        let confirm = confirms.then(|| confirmation(binding));
        let pinned = pin(situation);
        let present = pinned.as_ref().map_or(situation, |pinned| &pinned.situation);

        let mut wanted = BTreeSet::new();
        for (site, step) in present.sites.iter().zip(&steps) {
            let Some(cluster) = at.lasting(site.cluster) else {
                self.plan.held.extend(at.work_in(site.cluster).and_then(|work| held_copy(binding, work, step, at.now)));
                continue;
            };
            let copy = self.existing.get(site.cluster).copied().filter(|work| !work.is_only_dry_run());
            let is_by_user = |replicas| copy.is_some_and(|work| is_users_scaling(present, site, work, replicas));
            let write = Write { step, confirm: confirm.as_deref(), ..AS_IT_IS };
            match (step.action, copy) {
                (Action::Remove, Some(work)) if !work.metadata.is_terminating() => {
                    let cause = is_by_user(0).then_some(RemovalCause::ScaledDown);
                    self.plan.removals.push(with_removal_cause(work, cause, None));
                }
                (Action::Leave, Some(work)) if site.share.is_some() && work.metadata.is_terminating() => {
                    self.revive(work);
                }
                (Action::Leave, None) if step.dry_run.is_some() => self.write(cluster, Some(binding), &write),
                (Action::Run(replicas) | Action::Freeze(replicas), _) => {
                    self.write(cluster, Some(binding), &Write { is_users_scaling: is_by_user(replicas), ..write });
                }
                _ => {}
            }
            if step.dry_run.is_some() || matches!(step.action, Action::Run(_)) {
                wanted.insert(site.cluster);
            }
            self.plan.held.extend(copy.and_then(|work| held_copy(binding, work, step, at.now)));
        }
        let answered = at.works.iter().filter(|work| work.is_only_dry_run() && !wanted.contains(work.cluster()));
        self.plan.removals.extend(answered.cloned());
    }

    fn ingredients<'b>(&'b self, binding: Option<&'b ResourceBinding>, cluster: &str) -> Ingredients<'b> {
        let (template, overrides) = (self.at.template, self.around.overrides);
        Ingredients { template, binding, overrides, earlier: None, digest: None }.pinned(self.around.pins, cluster)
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
        let for_rollout =
            binding.zip(self.around.pins.asked_in(name)).map(|(it, asked)| confirmation(it) + &question(asked));
        let asked = for_rollout.as_deref().or(write.confirm);
        if let Some(asked) = asked.filter(|asked| !new.spec.confirm.starts_with(asked)) {
            asked.clone_into(&mut new.spec.confirm);
        }
        if old.is_none_or(|old| old.metadata != new.metadata || old.spec != new.spec) {
            self.plan.writes.push(new);
        }
    }

    /// `None` if there is nothing new to send. A failure is noted in the plan.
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
        let is_frozen =
            matches!(step.action, Action::Freeze(_)) || self.around.is_blocked || binding.is_some_and(is_released);
        let leftover = write.is_leftover.then(|| self.at.template.as_leftover());
        let from = self.ingredients(binding, name);
        let from = Ingredients { template: leftover.as_ref().unwrap_or(from.template), ..from };
        let source = self.planner.source(from);
        let made = match old.filter(|old| !old.is_only_dry_run()) {
            Some(old) if is_frozen && !write.is_leftover => {
                source.frozen(old, replicas.filter(|_| replicas < self.planner.replicas_in(old)))
            }
            None if self.around.is_blocked => return None,
            Some(old) if self.around.pins.must_stay(name) => {
                let of_template = || Some(self.planner.interpreter.replicas(&self.at.template.object).ok()??.count);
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
        let (template, total) = (self.at.template, self.around.binding.map_or(0, |binding| binding.spec.replicas));
        let mark = self.is_guarded.then(|| scaling_mark(template, total, old, new, write.is_users_scaling));
        new.set_scaling_mark(mark.flatten());
        if write.is_leftover {
            // Once it is deleted from the member, it must not come back as an empty claim.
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

/// Its policy has let go. The copies stay as they are, until another policy takes over.
fn is_released(binding: &ResourceBinding) -> bool {
    binding.metadata.annotation(keys::TEMPLATE_HASH).is_some()
        && Claim::on(&binding.metadata).is_none()
        && !binding.is_managed()
        && binding.spec.required_by.is_empty()
}
