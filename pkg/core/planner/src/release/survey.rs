//! Finds how far a cluster is through the waves of a release's revision, and which object holds it up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use convoy_api::loose::{items, text};
use convoy_api::{
    APPLIED, Cluster, ClusterProgress, DISPATCHING, Metadata, ReleaseStep, ResourceBinding, TemplateId, Tier, Work,
};
use convoy_rollout::ClusterObservation;
use convoy_scheduler::is_in_affinity;

use super::placed::{Memory, Placed};
use super::state::Wanted;
use super::{Copies, ReleaseInputs, ReleaseState, ReleasedObject, Sighting};
use crate::observations::last_break;
use crate::observed_state::reflected;
use crate::rollout::question;
use crate::schedule::passed_over;
use crate::{ObservedState, Planner, ScheduleResult, has_run_to_end};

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

pub(super) struct Surveyor<'a> {
    planner: &'a Planner,
    state: &'a ReleaseState,
    inputs: &'a ReleaseInputs<'a>,
    /// Each object that a revision in use has.
    objects: Vec<(&'a TemplateId, Placed)>,
    /// By number.
    revisions: BTreeMap<i64, Contents<'a>>,
}

/// What is the same for every cluster at one revision. A `usize` is a place in [`Surveyor::objects`].
struct Contents<'a> {
    /// In the order of their steps, each with whether the revision changes it.
    objects: Vec<(&'a ReleasedObject, usize, bool)>,
    /// The objects whose copies the revision may call to be removed.
    removable: Vec<usize>,
}

/// An object that a cluster is to have, with its Work if that is at the object's version.
#[derive(Clone, Copy)]
struct Expected<'a> {
    object: &'a ReleasedObject,
    placed: &'a Placed,
    work: Option<&'a Work>,
    /// The revision changes it, or it runs pods, which another object's change may harm.
    is_judged: bool,
    /// The object will go to the cluster once that serves the kind, whose CRD the revision brings.
    awaits_its_kind: bool,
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

impl Drop for Surveyor<'_> {
    fn drop(&mut self) {
        let memories = self.objects.drain(..).map(|(id, placed)| (id.clone(), placed.memory));
        self.inputs.changes.surveyed.replace(memories.collect());
    }
}

impl<'a> Surveyor<'a> {
    pub fn new(planner: &'a Planner, state: &'a ReleaseState, inputs: &'a ReleaseInputs<'a>) -> Self {
        let mut surveyor = Self { planner, state, inputs, objects: Vec::new(), revisions: BTreeMap::new() };
        let (mut memories, mut positions) = (inputs.changes.surveyed.take(), HashMap::new());
        for object in state.snapshots.values().flat_map(|snapshot| &snapshot.objects) {
            positions.entry(&object.id).or_insert_with(|| {
                let placed = surveyor.place(object, memories.remove(&object.id))?;
                surveyor.objects.push((&object.id, placed));
                Some(surveyor.objects.len() - 1)
            });
        }
        for (number, snapshot) in &state.snapshots {
            let is_rollback = *number == state.status.good_revision;
            let is_changed =
                |it: &ReleasedObject| if is_rollback { state.is_changed(&it.id) } else { !state.is_proven(it) };
            let known = snapshot.objects.iter().filter_map(|it| Some((&**it, positions[&it.id]?, is_changed(it))));
            let mut objects: Vec<_> = known.collect();
            objects.sort_by_key(|(object, ..)| object.step);
            let lasting: HashSet<_> = objects.iter().filter(|it| !it.0.runs_once()).map(|it| it.1).collect();
            let removable = (0..surveyor.objects.len()).filter(|place| !lasting.contains(place)).collect();
            surveyor.revisions.insert(*number, Contents { objects, removable });
        }
        surveyor
    }

    /// `None` for an object that has left the release.
    fn place(&self, object: &ReleasedObject, earlier: Option<Memory>) -> Option<Placed> {
        let sighting = self.inputs.changes.seen.get(&object.id);
        let mut copies = (!matches!(sighting, Some(Sighting::Left))).then(|| (self.inputs.copies_of)(&object.id))?;
        copies.binding.take_if(|_| matches!(sighting, Some(Sighting::Deleted)));
        let mut placed = Placed::new(copies, earlier);
        let Copies { binding, works, .. } = &placed.copies;
        placed.elsewhere = match binding {
            None => Some(self.state.shares_of_deleted(&object.id, works).into_keys().map(str::to_owned).collect()),
            // Bound claims may keep a copy where the binding no longer wants it, and away from where it does.
            Some(binding) if works.iter().any(|work| work.hold_mark().is_some()) => {
                let (template, fleet, now) = (&object.template(), self.inputs.fleet, self.inputs.now);
                let observed = ObservedState { template, works, fleet, is_refused: false, now };
                Some(self.planner.present_targets(binding, &observed).into_keys().map(str::to_owned).collect())
            }
            Some(_) => None,
        };
        Some(placed)
    }

    pub fn clusters(&self) -> BTreeSet<&str> {
        let mut lists: Vec<_> = self.objects.iter().map(|(_, placed)| placed.clusters()).collect();
        lists.dedup();
        lists.into_iter().flatten().map(String::as_str).collect()
    }

    pub fn workloads(&self) -> impl Iterator<Item = &ResourceBinding> {
        self.objects.iter().filter_map(|(_, it)| it.copies.binding.as_deref()).filter(|binding| has_pods(binding))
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
        let Some(contents) = self.revisions.get(&progress.revision) else {
            return standstill(ClusterObservation::Unsent(format!("revision {} is no longer kept", progress.revision)));
        };
        let expected: Vec<_> = contents.objects.iter().filter_map(|it| self.expect(*it, progress, cluster)).collect();
        let obstacle = expected
            .chunk_by(|a, b| a.object.step.wave == b.object.step.wave)
            .find_map(|wave| self.obstacle(wave, cluster));
        let next = step.zip(obstacle.as_ref()).map(|(step, (reached, ..))| step.max(*reached));
        let is_behind = |it: &&Expected<'_>| it.work.is_none() && next.is_none_or(|step| it.object.step <= step);
        let mut behind: Vec<_> = expected.iter().filter(is_behind).map(|it| &it.object.id).collect();
        let surplus = if step.is_none() { self.surplus(contents, name) } else { Vec::new() };
        behind.extend(&surplus);

        let witnesses = expected.iter().filter(|it| it.work.is_some() && it.placed.copies.binding.is_some());
        let subject =
            obstacle.as_ref().map(|(_, it, _)| *it).or_else(|| witnesses.min_by_key(|it| !it.is_judged).copied());
        let work = subject.filter(|it| it.placed.copies.binding.is_some()).and_then(|it| it.work);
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

    fn surplus(&self, contents: &Contents<'_>, cluster: &str) -> Vec<&TemplateId> {
        let is_surplus = |id: &TemplateId, placed: &Placed| {
            let uid = placed.copies.binding.as_ref().map(|binding| binding.spec.resource.uid.as_str());
            let copy = placed.copy_in(cluster);
            copy.is_some() && matches!(self.state.wanted(id, cluster, copy, uid), Wanted::Removed)
        };
        let removable = contents.removable.iter().map(|place| &self.objects[*place]);
        removable.filter(|(id, placed)| is_surplus(id, placed)).map(|(id, _)| *id).collect()
    }

    /// `None` if the cluster does not wait for the object.
    fn expect<'b>(
        &'b self,
        (object, place, is_changed): (&'b ReleasedObject, usize, bool),
        progress: &ClusterProgress,
        cluster: &Cluster,
    ) -> Option<Expected<'b>> {
        let (placed, name) = (&self.objects[place].1, progress.name.as_str());
        let (copies, clusters) = (&placed.copies, placed.clusters());
        let is_rollback = progress.revision == self.state.status.good_revision;
        let is_news = is_changed && !is_rollback;
        let has_nowhere_to_go = clusters.is_empty() && refusal(copies).is_some() && is_news;
        // A claim that exists elsewhere is sent only after its workload.
        let follows_workload = object.id.kind == convoy_storage::CLAIM.1 && placed.copy_in(name).is_none();
        let has_had_its_run = !is_news && object.runs_once();
        let is_placed = clusters.contains(name) && (copies.binding.is_some() || is_changed);
        let awaits_its_kind = !is_placed && is_news && self.awaits_its_kind(copies, progress.revision, cluster);
        let is_judged = is_changed || has_pods(&object.binding);
        let is_awaited = (is_placed || has_nowhere_to_go || awaits_its_kind) && !follows_workload && !has_had_its_run;
        is_awaited.then(|| Expected { object, placed, work: placed.sent(object, name), is_judged, awaits_its_kind })
    }

    /// The scheduler passes over a cluster that lacks the kind, so the binding alone would let the wave end without the object.
    fn awaits_its_kind(&self, copies: &Copies, revision: i64, cluster: &Cluster) -> bool {
        let Some(binding) = copies.binding.as_deref().filter(|it| it.spec.placement.is_some()) else { return false };
        let (kind, name) = (&binding.spec.resource, cluster.metadata.name());
        let group = convoy_api::split_api_version(&kind.api_version).0;
        let is_of_group = |id: &TemplateId| id.name.split_once('.').is_some_and(|(_, its)| its == group);
        let mut coming = self.revisions[&revision].objects.iter().filter(|(it, place, _)| {
            it.step.tier == Tier::Definitions && is_of_group(&it.id) && self.objects[*place].1.clusters().contains(name)
        });
        let is_passed_over = passed_over(binding).any(|it| it == name)
            || is_in_affinity(&binding.spec, cluster) && !cluster.serves(&kind.api_version, &kind.kind);
        is_passed_over && coming.any(|(it, ..)| it.template().object["spec"]["names"]["kind"] == *kind.kind)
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
            _ => it.placed.ailment(self.planner, it.object, cluster.metadata.name())?,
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
        let failure = it
            .placed
            .copies
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.failures.get(name))
            .or(refusal(&it.placed.copies));
        let is_gone = it
            .placed
            .copies
            .binding
            .as_ref()
            .is_none_or(|binding| it.object.runs_once() && binding.spec.resource.uid != it.object.uid);
        return Some(match failure {
            Some(why) => unhealthy(id, why, cluster, None),
            None if it.awaits_its_kind => unhealthy(id, "the cluster does not serve its kind yet", cluster, None),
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
