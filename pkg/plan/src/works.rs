//! Step five: which Works to write, and which to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Cluster, HeldCopy, Metadata, OverridePolicy, ResourceBinding, Work, keys};
use convoy_gates::Gate;
use convoy_placement::Fleet;
use convoy_policy::Claim;
use convoy_removal::{Action, Decision, Situation, Step, decide, decide_unguarded};
use convoy_render::belongs_to_binding;
use jiff::Timestamp;

use crate::pins::Ingredients;
use crate::rollout::question;
use crate::sites::held_since;
use crate::{Pins, Planner, Whereabouts, confirmation};

/// What the Works of one template depend on, besides its whereabouts.
pub struct Surroundings<'a> {
    pub binding: Option<&'a ResourceBinding>,
    pub overrides: &'a [Arc<OverridePolicy>],
    /// Where a workload that depends on the template, or that it accompanies, still has a Work.
    pub needed_in: &'a BTreeSet<String>,
    /// The template is a Namespace that goes to every member.
    pub goes_everywhere: bool,
    /// Its policy waits for something, so no edit may reach a member.
    pub is_blocked: bool,
    pub pins: &'a Pins,
}

#[derive(Debug, Default)]
pub struct WorkPlan {
    /// One with no uid is new.
    pub writes: Vec<Work>,
    pub removals: Vec<Arc<Work>>,
    /// Deleted Works whose objects were kept and are wanted again. They go without touching the member.
    pub revivals: Vec<Arc<Work>>,
    /// By cluster: why its Work cannot be rendered, and stays as it is.
    pub failures: BTreeMap<String, String>,
    /// One of those that is the interpreter's. An override fails until it is edited, but this may pass by itself.
    pub fault: Option<String>,
    pub held: Vec<HeldCopy>,
    /// The writes allow further steps, with no news from any member.
    pub continues: bool,
}

/// The clusters that a binding sends its template to, with the replicas of each where those are to be set.
pub fn targets(binding: &ResourceBinding) -> BTreeMap<&str, Option<i32>> {
    let spec = &binding.spec;
    let required =
        spec.required_by.iter().flat_map(|parent| &parent.clusters).map(|target| (target.name.as_str(), None));
    required
        .chain(spec.clusters.iter().map(|target| (target.name.as_str(), spec.is_counted().then_some(target.replicas))))
        .collect()
}

/// Whether `binding` is to stay wherever `workload` has a Work, as a Service does with the Deployment that the same
/// policy sends. It is healthy elsewhere at once, and the pods that are held would be cut off without it.
pub fn accompanies(binding: &ResourceBinding, workload: &ResourceBinding) -> bool {
    !binding.spec.is_workload()
        && workload.spec.is_workload()
        && binding.metadata.namespace == workload.metadata.namespace
        && Claim::on(&binding.metadata).is_some_and(|claim| Claim::on(&workload.metadata) == Some(claim))
}

/// What to remove when there is no template to follow: the Works in clusters that are leaving the federation, and,
/// if the binding is going too, its own.
pub fn leftovers(works: &[Arc<Work>], fleet: &Fleet, binding_goes: bool) -> Vec<Arc<Work>> {
    let is_leaving = |work: &Work| fleet.get(work.cluster()).is_some_and(|cluster| cluster.metadata.is_terminating());
    let live = works.iter().filter(|work| !work.metadata.is_terminating());
    live.filter(|work| binding_goes && belongs_to_binding(work) || is_leaving(work)).cloned().collect()
}

/// One plan in the making.
struct Draft<'a, F> {
    planner: &'a Planner,
    at: &'a Whereabouts<'a>,
    around: &'a Surroundings<'a>,
    existing: BTreeMap<&'a str, &'a Arc<Work>>,
    new_id: F,
    plan: WorkPlan,
}

impl Planner {
    /// The next steps towards the binding's clusters.
    pub fn works(&self, at: &Whereabouts<'_>, around: &Surroundings<'_>, new_id: impl Fn() -> String) -> WorkPlan {
        let is_guarded = self.gates.is_on(Gate::SafeRemoval);
        self.draft(at, around, new_id, if is_guarded { decide } else { decide_unguarded })
    }

    /// The Works as they will be once every move is over.
    pub fn final_works(
        &self,
        at: &Whereabouts<'_>,
        around: &Surroundings<'_>,
        new_id: impl Fn() -> String,
    ) -> WorkPlan {
        let rests = self.gates.is_on(Gate::SafeRemoval);
        self.draft(at, around, new_id, |situation| {
            let has_targets = situation.sites.iter().any(|site| site.share.is_some());
            let steps =
                decide(situation).steps.into_iter().zip(&situation.sites).map(|(step, site)| match site.share {
                    Some(share) => Action::Run(share).into(),
                    None if rests && !has_targets => step,
                    None => Action::Remove.into(),
                });
            Decision { steps: steps.collect(), is_move: false }
        })
    }

    fn draft(
        &self,
        at: &Whereabouts<'_>,
        around: &Surroundings<'_>,
        new_id: impl Fn() -> String,
        decide: impl Fn(&Situation<'_>) -> Decision,
    ) -> WorkPlan {
        let existing = at.works.iter().map(|work| (work.cluster(), work)).collect();
        let mut draft = Draft { planner: self, at, around, existing, new_id, plan: WorkPlan::default() };
        let bound = around.binding.map(|binding| draft.follow(binding, decide)).unwrap_or_default();
        for cluster in around.goes_everywhere.then(|| at.fleet.clusters()).into_iter().flatten() {
            if !bound.contains(cluster.metadata.name()) {
                draft.write(cluster, None, &Action::Leave.into(), None);
            }
        }
        draft.plan.removals.extend(leftovers(at.works, at.fleet, false));
        draft.plan
    }
}

impl<'a, F: Fn() -> String> Draft<'a, F> {
    /// Plans the binding's Works, and gives the clusters where it has one.
    fn follow(
        &mut self,
        binding: &'a ResourceBinding,
        decide: impl Fn(&Situation<'_>) -> Decision,
    ) -> BTreeSet<&'a str> {
        let (at, spec) = (self.at, &binding.spec);
        let kept = at.works.iter().filter(|work| belongs_to_binding(work) && !work.metadata.is_terminating());
        let kept = kept.map(|work| work.cluster()).filter(|name| self.around.needed_in.contains(*name));
        let required = spec.required_by.iter().flat_map(|parent| &parent.clusters).map(|target| target.name.as_str());
        let mut followed: BTreeSet<_> = kept.chain(required).collect();
        spec.clusters.iter().for_each(|target| _ = followed.remove(target.name.as_str()));

        let mut situation = self.planner.situation(binding, at, &followed);
        if self.around.goes_everywhere {
            situation.sites.retain(|site| site.share.is_some());
        }
        self.check_destinations(binding, &mut situation);
        let Decision { steps, is_move } = decide(&situation);
        let confirms = is_move || self.planner.has_failed_somewhere(binding, at);
        let confirm = confirms.then(|| confirmation(binding));

        for (site, step) in situation.sites.iter().zip(&steps) {
            let work = self.existing.get(site.cluster).copied();
            let lasting = at.fleet.get(site.cluster).filter(|cluster| !cluster.metadata.is_terminating());
            match (step.action, work, lasting) {
                (Action::Remove, Some(work), Some(_)) if !work.metadata.is_terminating() => {
                    self.plan.removals.push(work.clone());
                }
                (Action::Leave, Some(work), Some(_)) if site.share.is_some() => self.revive(work),
                (Action::Run(_) | Action::Freeze(_), _, Some(cluster)) => {
                    self.write(cluster, Some(binding), step, confirm.as_deref());
                }
                _ => {}
            }
            self.plan.held.extend(work.and_then(|work| held_copy(binding, work, step, at.now)));
        }
        for cluster in followed.iter().filter_map(|name| at.fleet.get(name)) {
            self.write(cluster, Some(binding), &Action::Leave.into(), None);
        }
        situation.sites.iter().map(|site| site.cluster).chain(followed).collect()
    }

    /// What stops first must not stop for a copy whose manifest cannot be made.
    fn check_destinations(&self, binding: &ResourceBinding, situation: &mut Situation<'_>) {
        if situation.order != convoy_removal::Order::StopFirst {
            return;
        }
        for site in situation.sites.iter_mut().filter(|site| site.share > site.deployed.map(|copy| copy.replicas)) {
            let replicas = site.share.filter(|_| binding.spec.is_counted());
            let from = self.ingredients(Some(binding), site.cluster);
            let renders = |cluster| self.planner.render(from, cluster, replicas, None, String::new).is_ok();
            site.can_start &= !self.around.is_blocked && self.at.fleet.get(site.cluster).is_some_and(|it| renders(it));
        }
    }

    fn ingredients<'b>(&'b self, binding: Option<&'b ResourceBinding>, cluster: &str) -> Ingredients<'b> {
        let (template, overrides) = (self.at.template, self.around.overrides);
        Ingredients { template, binding, overrides, earlier: None, digest: None }.pinned(self.around.pins, cluster)
    }

    fn revive(&mut self, work: &Arc<Work>) {
        self.plan.revivals.extend(work.withheld_removal().map(|_| work.clone()));
    }

    /// An action with no count renders the template with its own.
    fn write(&mut self, cluster: &Cluster, binding: Option<&ResourceBinding>, step: &Step, confirm: Option<&str>) {
        let name = cluster.metadata.name();
        let old = match self.existing.get(name).copied() {
            _ if cluster.metadata.is_terminating() => return,
            Some(deleted) if deleted.metadata.is_terminating() => return self.revive(deleted),
            old => old.map(Arc::as_ref),
        };
        let replicas = match step.action {
            Action::Run(count) | Action::Freeze(count) => binding.filter(|it| it.spec.is_counted()).map(|_| count),
            Action::Remove | Action::Leave => None,
        };
        let is_frozen =
            matches!(step.action, Action::Freeze(_)) || self.around.is_blocked || binding.is_some_and(is_released);
        let from = self.ingredients(binding, name);
        let source = self.planner.source(from);
        let made = match old {
            Some(old) if is_frozen => source.frozen(old, replicas.filter(|_| replicas < self.planner.replicas_in(old))),
            None if self.around.is_blocked => return,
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
            if matches!(error, convoy_render::Error::Interpreter(_)) {
                self.plan.fault.get_or_insert_with(|| error.to_string());
            }
            self.plan.failures.insert(name.to_owned(), error.to_string());
        });
        // A Work that cannot be rendered keeps its manifest, and still takes part in a move.
        let Some(mut new) = made.ok().or_else(|| old.cloned()) else { return };
        new.set_hold_mark(step.mark);
        let for_rollout =
            binding.zip(self.around.pins.asked_in(name)).map(|(it, asked)| confirmation(it) + &question(asked));
        if let Some(asked) = for_rollout.as_deref().or(confirm).filter(|asked| !new.spec.confirm.starts_with(asked)) {
            asked.clone_into(&mut new.spec.confirm);
        }
        if old.is_none_or(|old| old.metadata != new.metadata || old.spec != new.spec) {
            self.plan.continues |= step.mark.is_some() && step.mark != old.and_then(Work::hold_mark);
            self.plan.writes.push(new);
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
