//! Finds how far a cluster is through the waves of a release's revision, and which object holds it up.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::loose::{items, text};
use convoy_api::{
    APPLIED, Cluster, ClusterProgress, DISPATCHING, Metadata, ReleaseStep, ResourceBinding, TemplateId, Tier, Work,
};
use convoy_rollout::ClusterObservation;

use super::state::{Wanted, copy_in};
use super::{Copies, ReleaseInputs, ReleaseState, ReleasedObject, Sighting};
use crate::observations::last_break;
use crate::observed_state::reflected;
use crate::rollout::question;
use crate::{ObservedState, Planner, ScheduleResult, has_run_to_end, targets};

pub(super) struct Survey<'a> {
    pub observation: ClusterObservation,
    /// How far the cluster may go now.
    pub step: Option<ReleaseStep>,
    /// The object that holds the cluster up. If none does, the one whose fresh report shows that the member is there.
    pub subject: Option<&'a ReleasedObject>,
    pub is_held_up: bool,
    /// The subject's Work has the question that the rollout has asked.
    pub is_asked: bool,
    /// The objects whose Works lack what that step allows.
    pub behind: Vec<&'a TemplateId>,
}

struct Placed {
    copies: Copies,
    clusters: BTreeSet<String>,
}

pub(super) struct Surveyor<'a> {
    planner: &'a Planner,
    state: &'a ReleaseState,
    inputs: &'a ReleaseInputs<'a>,
    objects: BTreeMap<&'a TemplateId, Placed>,
}

/// An object that a cluster is to have, with its Work if that is at the object's version.
#[derive(Clone, Copy)]
struct Expected<'a> {
    object: &'a ReleasedObject,
    copies: &'a Copies,
    work: Option<&'a Work>,
    /// The revision changes it, or it runs pods, which another object's change may harm.
    is_judged: bool,
}

fn has_pods(binding: &ResourceBinding) -> bool {
    binding.spec.is_workload() || convoy_safe_removal::runs_pods(&binding.spec)
}

fn refusal(copies: &Copies) -> Option<&String> {
    match copies.outcome.as_ref()?.schedule_result.as_ref()? {
        ScheduleResult::Unschedulable { message, .. } => Some(message),
        ScheduleResult::Scheduled { .. } => None,
    }
}

impl<'a> Surveyor<'a> {
    pub fn new(planner: &'a Planner, state: &'a ReleaseState, inputs: &'a ReleaseInputs<'a>) -> Self {
        let mut surveyor = Self { planner, state, inputs, objects: BTreeMap::new() };
        for object in state.snapshots.values().flat_map(|snapshot| &snapshot.objects) {
            let sighting = inputs.changes.seen.get(&object.id);
            if !surveyor.objects.contains_key(&object.id) && !matches!(sighting, Some(Sighting::Left)) {
                let mut copies = (inputs.copies_of)(&object.id);
                copies.binding.take_if(|_| matches!(sighting, Some(Sighting::Deleted)));
                let clusters = surveyor.clusters_of(object, &copies);
                surveyor.objects.insert(&object.id, Placed { copies, clusters });
            }
        }
        surveyor
    }

    fn clusters_of(&self, object: &ReleasedObject, copies: &Copies) -> BTreeSet<String> {
        let Some(binding) = &copies.binding else {
            return self.state.shares_of_deleted(&object.id, &copies.works).into_keys().map(str::to_owned).collect();
        };
        let mut wanted = targets(binding);
        let template;
        // Bound claims may keep a copy where the binding no longer wants it, and away from where it does.
        if copies.works.iter().any(|work| work.hold_mark().is_some()) {
            template = object.template();
            let (works, fleet, now) = (&copies.works, self.inputs.fleet, self.inputs.now);
            let observed = ObservedState { template: &template, works, fleet, is_refused: false, now };
            wanted = self.planner.present_targets(binding, &observed);
        }
        wanted.into_keys().map(str::to_owned).collect()
    }

    pub fn clusters(&self) -> BTreeSet<&str> {
        self.objects.values().flat_map(|placed| &placed.clusters).map(String::as_str).collect()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &ResourceBinding> {
        self.objects.values().filter_map(|placed| placed.copies.binding.as_deref()).filter(|binding| has_pods(binding))
    }

    fn reach(&self, name: &str) -> Result<&'a Cluster, ClusterObservation> {
        match self.inputs.fleet.get(name).filter(|cluster| cluster.is_ready()) {
            None => Err(ClusterObservation::OutOfReach("the cluster is not Ready".into())),
            Some(cluster) if cluster.is_paused() => {
                Err(ClusterObservation::OutOfReach("writes to the cluster are paused".into()))
            }
            Some(cluster) => Ok(cluster),
        }
    }

    pub fn before_its_turn(&self, name: &str) -> ClusterObservation {
        self.reach(name).err().unwrap_or(ClusterObservation::Unreported)
    }

    pub fn survey(&self, progress: &ClusterProgress) -> Survey<'_> {
        let (name, step) = (progress.name.as_str(), progress.step);
        let standstill = |observation| Survey {
            observation,
            step,
            subject: None,
            is_held_up: true,
            is_asked: true,
            behind: Vec::new(),
        };
        let cluster = match self.reach(name) {
            Ok(cluster) => cluster,
            Err(observation) => return standstill(observation),
        };
        let Some(snapshot) = self.state.snapshots.get(&progress.revision) else {
            return standstill(ClusterObservation::Unsent(format!("revision {} is no longer kept", progress.revision)));
        };
        let mut expected: Vec<_> = snapshot.objects.iter().filter_map(|it| self.expect(it, progress)).collect();
        expected.sort_by_key(|it| it.object.step);
        let obstacle = expected
            .chunk_by(|a, b| a.object.step.wave == b.object.step.wave)
            .find_map(|wave| self.obstacle(wave, cluster));
        let next = step.zip(obstacle.as_ref()).map(|(step, (reached, ..))| step.max(*reached));
        let is_behind = |it: &&Expected<'_>| it.work.is_none() && next.is_none_or(|step| it.object.step <= step);
        let mut behind: Vec<_> = expected.iter().filter(is_behind).map(|it| &it.object.id).collect();
        let surplus = if step.is_none() { self.surplus(name) } else { Vec::new() };
        behind.extend(&surplus);

        let witnesses = expected.iter().filter(|it| it.work.is_some() && it.copies.binding.is_some());
        let subject =
            obstacle.as_ref().map(|(_, it, _)| *it).or_else(|| witnesses.min_by_key(|it| !it.is_judged).copied());
        let work = subject.filter(|it| it.copies.binding.is_some()).and_then(|it| it.work);
        let is_asked =
            work.is_none_or(|work| progress.asked.is_some_and(|asked| work.spec.confirm.ends_with(&question(asked))));
        let is_fresh = is_asked && work.is_none_or(|work| work.current_condition(DISPATCHING).is_some());
        let is_held_up = obstacle.is_some();
        let observation = match (obstacle.map(|(.., observation)| observation), surplus.first()) {
            (Some(ClusterObservation::Unhealthy { why, not_before, .. }), _) => {
                ClusterObservation::Unhealthy { why, not_before, is_fresh }
            }
            (Some(observation), _) => observation,
            (None, Some(id)) => ClusterObservation::Unsent(format!("{id} is being removed")),
            // The objects that the revision deletes go next, and the soak starts after that.
            (None, None) if step.is_some() => ClusterObservation::Unsent(String::new()),
            (None, None) => ClusterObservation::Healthy { is_fresh },
        };
        Survey { observation, step: next, subject: subject.map(|it| it.object), is_held_up, is_asked, behind }
    }

    fn surplus(&self, cluster: &str) -> Vec<&TemplateId> {
        let is_surplus = |id: &TemplateId, Copies { binding, works, .. }: &Copies| {
            let uid = binding.as_ref().map(|binding| binding.spec.resource.uid.as_str());
            copy_in(works, cluster)
                .is_some_and(|work| matches!(self.state.wanted(id, cluster, Some(work), uid), Wanted::Removed))
        };
        self.objects.iter().filter(|(id, placed)| is_surplus(id, &placed.copies)).map(|(id, _)| *id).collect()
    }

    /// `None` if the cluster does not wait for the object.
    fn expect<'b>(&'b self, object: &'b ReleasedObject, progress: &ClusterProgress) -> Option<Expected<'b>> {
        let Placed { copies, clusters } = self.objects.get(&object.id)?;
        let is_rollback = progress.revision == self.state.status.good_revision;
        let is_changed = if is_rollback { self.state.is_changed(&object.id) } else { !self.state.is_proven(object) };
        let copy = copy_in(&copies.works, &progress.name);
        let has_nowhere_to_go = clusters.is_empty() && refusal(copies).is_some() && is_changed && !is_rollback;
        // A claim that exists elsewhere is sent only after its workload.
        let follows_workload = copy.is_none() && object.id.kind == convoy_storage::CLAIM.1;
        let has_had_its_run = object.runs_once() && (is_rollback || !is_changed);
        let is_placed = clusters.contains(&progress.name) && (copies.binding.is_some() || is_changed);
        let is_judged = is_changed || has_pods(&object.binding);
        let work = copy.filter(|work| object.part.is_sent_in(work));
        ((is_placed || has_nowhere_to_go) && !follows_workload && !has_had_its_run).then_some(Expected {
            object,
            copies,
            work,
            is_judged,
        })
    }

    /// Within a wave, a tier goes once the one before is applied. Only the whole wave has to be healthy, because a Service or
    /// a claim may need its pods for that.
    fn obstacle<'b>(
        &self,
        wave: &[Expected<'b>],
        cluster: &Cluster,
    ) -> Option<(ReleaseStep, Expected<'b>, ClusterObservation)> {
        let end = wave.last()?.object.step;
        let undelivered = |it: &Expected<'b>| {
            let is_needed_next = it.object.step.tier == Tier::Definitions;
            let problem =
                delivery_problem(it, cluster).or_else(|| self.health_problem(it, cluster).filter(|_| is_needed_next));
            Some((it.object.step, *it, problem?))
        };
        let unhealthy = |it: &Expected<'b>| Some((end, *it, self.health_problem(it, cluster)?));
        let has_failed =
            |(.., observation): &(_, _, ClusterObservation)| matches!(observation, ClusterObservation::Failed(_));
        let failed = wave.iter().filter(|it| it.object.runs_once()).filter_map(unhealthy).find(has_failed);
        failed.or_else(|| wave.iter().find_map(undelivered)).or_else(|| wave.iter().find_map(unhealthy))
    }

    fn health_problem(&self, it: &Expected<'_>, cluster: &Cluster) -> Option<ClusterObservation> {
        let (id, work) = (&it.object.id, it.work.filter(|work| it.is_judged && work.is_applied())?);
        let binding = it.copies.binding.as_deref().unwrap_or(&it.object.binding);
        let has_ended = has_run_to_end(work, &it.object.binding.spec.resource);
        let why = match (id.group.as_str(), id.kind.as_str()) {
            ("batch", "Job") if has_ended => {
                let status = reflected(work);
                let failure =
                    items(&status["conditions"]).iter().find(|it| it["type"] == "Failed" && it["status"] == "True")?;
                format!("it has failed with {}; create it again to retry", text(&failure["reason"]))
            }
            ("batch", "Job") => "it has not completed".to_owned(),
            convoy_storage::CLAIM => return None,
            _ => self.planner.ailment(binding, work, &it.copies.works)?,
        };
        Some(if has_ended {
            ClusterObservation::Failed(format!("{id}: {why}"))
        } else {
            unhealthy(id, &why, cluster, Some(work))
        })
    }
}

fn unhealthy(id: &TemplateId, why: &str, cluster: &Cluster, work: Option<&Work>) -> ClusterObservation {
    let not_before = work.and_then(|work| last_break(cluster, work));
    ClusterObservation::Unhealthy { why: format!("{id}: {why}"), not_before, is_fresh: false }
}

/// A Work that is only late runs up no deadline, since the hub itself may be the cause.
fn delivery_problem(it: &Expected<'_>, cluster: &Cluster) -> Option<ClusterObservation> {
    let (id, name) = (&it.object.id, cluster.metadata.name());
    let Some(work) = it.work else {
        let failure = it.copies.outcome.as_ref().and_then(|outcome| outcome.failures.get(name)).or(refusal(it.copies));
        let is_gone = it
            .copies
            .binding
            .as_ref()
            .is_none_or(|binding| it.object.runs_once() && binding.spec.resource.uid != it.object.uid);
        return Some(match failure {
            Some(why) => unhealthy(id, why, cluster, None),
            None if is_gone => ClusterObservation::Unsent(format!("{id} has been deleted on the hub since")),
            None => ClusterObservation::Unsent(format!("{id} is being sent")),
        });
    };
    if !it.is_judged {
        return None;
    }
    match [DISPATCHING, APPLIED].map(|kind| work.current_condition(kind)) {
        [Some(paused), _] if !paused.is_true() => {
            Some(ClusterObservation::OutOfReach(format!("{id}: {}", paused.message)))
        }
        [None, _] | [_, None] => Some(ClusterObservation::Unreported),
        [_, Some(failed)] if !failed.is_true() => Some(unhealthy(id, &failed.message, cluster, Some(work))),
        _ => None,
    }
}
