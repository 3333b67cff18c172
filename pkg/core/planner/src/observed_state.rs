//! Turns a binding and its Works into the inputs of safe removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    ACCEPTED, APPLIED, Cluster, DISPATCHING, DataMovePhase, GracefulEvictionTask, Health, Metadata, MovePhase,
    PurgeMode, READY, ResourceBinding, Work, fingerprint, has_hold_label, keys, stops_first,
};
use convoy_features::Gate;
use convoy_interpreter::PodCounts;
use convoy_safe_removal::{
    Acceptance, Deployed, Eviction, MemberState, Order, Purge, RemovalInputs, Report, Sharing, Side,
};
use convoy_scheduler::Fleet;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Planner, Template};

/// The template, its Works and the clusters, as they were at one moment.
#[derive(Clone, Copy)]
pub struct ObservedState<'a> {
    pub template: &'a Template,
    pub works: &'a [Arc<Work>],
    pub fleet: &'a Fleet,
    /// The last attempt to schedule the binding found no cluster.
    pub is_refused: bool,
    pub now: Timestamp,
}

/// Returns the prefix that a Work's `confirm` must have for its status to count as fresh. The prefix changes with every
/// change to the binding, so each change asks the members for a new report.
pub fn confirmation(binding: &ResourceBinding) -> String {
    let mut question =
        vec![json!(binding.metadata.uid()), json!(binding.metadata.generation()), json!(binding.spec.clusters)];
    // A move is given up only on a report that was read after its time ran out.
    question.extend(is_overdue(binding).then_some(json!("overdue")));
    fingerprint(&question.into())
}

pub(crate) fn is_overdue(binding: &ResourceBinding) -> bool {
    binding.move_record().is_some_and(|record| record.phase == MovePhase::Overdue)
        || binding.data_move().is_some_and(|record| record.phase == DataMovePhase::Overdue)
}

/// Whether the Work's status was reported for the binding's present [`confirmation`], even if it says that applying
/// failed.
pub(crate) fn has_answered(binding: &ResourceBinding, work: &Work) -> bool {
    is_asked(binding, work) && [DISPATCHING, APPLIED].iter().any(|kind| work.current_condition(kind).is_some())
}

fn is_asked(binding: &ResourceBinding, work: &Work) -> bool {
    !work.spec.confirm.is_empty() && work.spec.confirm.starts_with(&confirmation(binding))
}

/// The status that the member reported for the Work's object, or null.
pub(crate) fn reflected(work: &Work) -> Value {
    work.reported().and_then(|reported| reported.status.as_ref()?.parse().ok()).unwrap_or_default()
}

/// Since when a Work has run more than its binding asks for.
pub(crate) fn held_since(work: &Work) -> Option<Timestamp> {
    work.hold_mark().map(|mark| mark.since).or(work.metadata.deletion_timestamp.as_ref().map(|time| time.0))
}

pub(crate) fn purge_of(task: &GracefulEvictionTask) -> Purge {
    match task.purge_mode.unwrap_or_default() {
        PurgeMode::Directly | PurgeMode::Immediately => Purge::Directly,
        PurgeMode::Gracefully | PurgeMode::Graciously if task.suppress_deletion != Some(true) => Purge::Gracefully,
        _ => Purge::Never,
    }
}

pub(crate) fn order_of(template: &Template, binding: &ResourceBinding) -> Order {
    let is_purged = binding.spec.graceful_eviction_tasks.iter().any(|task| purge_of(task) == Purge::Directly);
    let is_carried =
        [keys::DATA_MOVE, keys::ORDINAL_RANGES].iter().any(|key| binding.metadata.annotation(key).is_some());
    if is_carried || stops_first(&template.object).unwrap_or(is_purged) { Order::StopFirst } else { Order::StartFirst }
}

/// Whether the binding's annotation `key`, which `convoyctl release` writes, covers the Work's present hold.
pub(crate) fn is_covered_by(key: &str, binding: &ResourceBinding, held_since: Option<Timestamp>) -> bool {
    let up_to = binding.metadata.annotation(key).and_then(|time| time.parse::<Timestamp>().ok());
    up_to.zip(held_since).is_some_and(|(up_to, since)| since <= up_to)
}

impl<'a> ObservedState<'a> {
    pub(crate) fn work_in(&self, cluster: &str) -> Option<&'a Work> {
        self.copies().find(|work| work.cluster() == cluster)
    }

    /// Returns the Works that stand for a copy in their member. A Work that only asks for a dry run does not.
    pub(crate) fn copies(&self) -> impl Iterator<Item = &'a Work> + use<'a> {
        self.works.iter().map(Arc::as_ref).filter(|work| !work.is_only_dry_run())
    }

    /// No copy is held in a cluster that is leaving the federation, or has left it.
    pub(crate) fn lasting(&self, name: &str) -> Option<&'a Cluster> {
        self.fleet.get(name).map(Arc::as_ref).filter(|cluster| !cluster.is_leaving())
    }
}

impl Planner {
    /// Leaves out the clusters in `followed`, where the object stays for the sake of others.
    pub(crate) fn removal_inputs<'a>(
        &self,
        binding: &'a ResourceBinding,
        observed: &ObservedState<'a>,
        followed: &BTreeSet<&str>,
    ) -> RemovalInputs<'a> {
        let (spec, is_counted) = (&binding.spec, binding.spec.is_counted());
        let mut members = BTreeMap::<&str, MemberState<'a>>::new();
        for target in &spec.clusters {
            members.entry(&target.name).or_default().share = Some(if is_counted { target.replicas } else { 1 });
        }
        let works = || observed.copies().filter(|work| convoy_work::render::belongs_to_binding(work));
        let expected = Evidence::expected(works());
        for work in works() {
            let member = members.entry(work.cluster()).or_default();
            let replicas = if is_counted { self.replicas_in(work).unwrap_or(spec.replicas) } else { 1 };
            let is_reachable = observed.lasting(work.cluster()).is_some_and(Cluster::is_ready);
            let report = self.report_on(binding, work, replicas, expected).filter(|_| is_reachable);
            let (is_going, mark) = (work.metadata.is_terminating(), work.hold_mark());
            member.deployed = Some(Deployed { replicas, is_going, mark, report });
            member.has_hold_label = work.reported().is_some_and(|reported| reported.held);
            member.is_released = is_covered_by(keys::RELEASED_UP_TO, binding, held_since(work));
            // A cluster that answers can say for itself when the pods have ended.
            member.is_vouched_for =
                member.is_released && !is_reachable || is_covered_by(keys::STOPPED_UP_TO, binding, held_since(work));
            if self.gates.is_on(Gate::SafeRemoval) && member.share != Some(replicas) && !is_going {
                crate::bound_volumes::note_anchor(member, binding, work, observed);
            }
        }
        let fallback = self.fallback(binding, observed);
        for (cluster, share) in &fallback {
            members.entry(cluster).or_default().fallback = Some(*share);
        }
        for task in &spec.graceful_eviction_tasks {
            let member = members.entry(&task.from_cluster).or_default();
            member.is_released |= task.suppress_deletion == Some(false);
            member.is_vouched_for |= task.suppress_deletion == Some(false);
            member.eviction = Some(Eviction {
                purge: purge_of(task),
                replicas: task.replicas.unwrap_or(0),
                has_timed_out: self.evictions.end_of_grace(task).is_some_and(|end| end <= observed.now),
                cause_has_cleared: self.cause_has_cleared(binding, task, observed),
            });
        }

        members.retain(|name, member| member.share.is_some() || !followed.contains(name));
        let data_move = note_data_move(&mut members, binding, observed);
        let before = spec.graceful_eviction_tasks.first().map_or(&[][..], |task| &task.clusters_before_failover);
        for (name, member) in &mut members {
            member.cluster = name;
            member.is_newcomer = !before.iter().any(|earlier| earlier == name);
            let Some(cluster) = observed.lasting(name) else {
                if let Some(copy) = &mut member.deployed {
                    copy.is_going = true;
                }
                continue;
            };
            let is_settling =
                member.eviction.is_some() && crate::evict::settles_at(cluster).is_some_and(|t| t > observed.now);
            member.is_reachable = cluster.is_ready() && !is_settling;
            member.can_start = cluster.is_ready() && !cluster.is_paused() && !spec.suspends_dispatching_in(name);
            member.acceptance = acceptance(cluster, observed);
            member.has_hold_label |= has_hold_label(&cluster.metadata) || has_hold_label(&observed.template.meta);
        }
        let sharing = match &spec.placement {
            None if spec.clusters.is_empty() => Sharing::Follows,
            _ if is_counted && spec.is_divided() => Sharing::Divided,
            _ => Sharing::Whole,
        };
        RemovalInputs {
            members: members.into_values().collect(),
            sharing,
            replicas: if is_counted { spec.replicas } else { 1 },
            order: order_of(observed.template, binding),
            is_stranded: observed.is_refused && !spec.graceful_eviction_tasks.is_empty(),
            has_returned: !fallback.is_empty()
                && binding.move_record().is_some_and(|it| it.phase == MovePhase::Returned),
            data_move,
            now: observed.now,
        }
    }

    /// Returns `None` unless the member has applied the present version of the Work, which gives it these `replicas`.
    pub(crate) fn report_on(
        &self,
        binding: &ResourceBinding,
        work: &Work,
        replicas: i32,
        expected: Evidence,
    ) -> Option<Report> {
        let reported = work.reported().filter(|_| work.is_applied())?;
        let (kind, is_counted, status) = (&binding.spec.resource, binding.spec.is_counted(), reflected(work));
        let pods = PodCounts::of(&kind.api_version, &kind.kind, &status);
        // The agent of Karmada 1.9 gives no health for kinds such as ConfigMap.
        let has_none = reported.receipt.is_none() && !self.interpreter.has_status_rule(&kind.api_version, &kind.kind);
        let is_well = reported.health == Health::Healthy || reported.health == Health::Unknown && has_none;
        // A kind with no rule of its own reads as healthy until its controller has said anything.
        let is_healthy = is_well && Evidence::of(&status) >= expected;
        // A copy that has drifted may be healthy with fewer replicas than it was given.
        let runs_all = is_healthy && !pods.is_rolling && !(is_counted && work.has_drifted());
        Some(Report {
            is_fresh: is_asked(binding, work),
            is_healthy,
            ready: pods.ready.filter(|_| is_counted),
            proven: if runs_all { replicas } else { pods.current.min(replicas) },
            running: pods.running.filter(|_| is_counted),
        })
    }

    /// Works that Karmada wrote, and those of a workload that had no replicas to count, lack the annotation.
    pub(crate) fn replicas_in(&self, work: &Work) -> Option<i32> {
        let in_manifest = || self.interpreter.replicas(&work.manifest()?).ok()?;
        let noted = work.metadata.annotation(keys::REPLICAS).and_then(|count| count.parse().ok());
        noted.or_else(|| Some(in_manifest()?.count))
    }
}

/// Marks the two sides of the binding's move with data, and returns its phase and its replicas.
fn note_data_move<'a>(
    members: &mut BTreeMap<&'a str, MemberState<'a>>,
    binding: &ResourceBinding,
    observed: &ObservedState<'a>,
) -> Option<(DataMovePhase, i32)> {
    let record = binding.data_move();
    for (name, side) in record.iter().flat_map(|it| [(&it.from, Side::Source), (&it.to, Side::Destination)]) {
        if let Some(cluster) = observed.lasting(name) {
            members.entry(cluster.metadata.name()).or_default().side = Some(side);
        }
    }
    // Whoever asked for a copy loses no data by a release, and no copy is made from a volume that may be in use.
    let is_copying = record.as_ref().is_some_and(|it| it.claims.is_some() && it.phase != DataMovePhase::Abandoned);
    for member in members.values_mut() {
        let has_claims = member.anchor.as_ref().is_some_and(|anchor| anchor.claims.count > 0);
        if is_copying || has_claims && convoy_api::copies_data(&observed.template.object) {
            (member.is_released, member.is_vouched_for) = (false, false);
        }
    }
    record.map(|record| (record.phase, record.replicas))
}

/// An agent that cannot make a dry run is not asked for one. If its cluster refuses the workload, the move can still
/// return.
fn acceptance(cluster: &Cluster, observed: &ObservedState<'_>) -> Acceptance {
    let asking =
        observed.works.iter().find(|work| work.spec.dry_run.is_some() && work.cluster() == cluster.metadata.name());
    match asking.and_then(|work| work.current_condition(ACCEPTED)) {
        _ if cluster.has_unguarded_agent() => Acceptance::Accepted,
        Some(answer) if answer.is_true() => Acceptance::Accepted,
        Some(answer) => Acceptance::Refused(answer.message.clone()),
        None => Acceptance::Unknown,
    }
}

/// How much a copy's controller has said. A copy that says less than another has not been seen by its controller yet.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    #[default]
    Nothing,
    Status,
    ReadyCondition,
}

impl Evidence {
    fn of(status: &Value) -> Self {
        match status["conditions"].as_array() {
            Some(conditions) if conditions.iter().any(|condition| condition["type"] == READY) => Self::ReadyCondition,
            _ if status.is_object() => Self::Status,
            _ => Self::Nothing,
        }
    }

    pub fn expected<'a>(works: impl Iterator<Item = &'a Work>) -> Self {
        // Only a custom kind's report has a generation. What a native kind reports may differ with its overrides.
        let is_custom = |work: &Work| work.reported().is_some_and(|reported| reported.generation > 0);
        let shown = works.map(|work| (Self::of(&reflected(work)), is_custom(work)));
        let telling = shown.filter(|(evidence, is_custom)| *is_custom || *evidence == Self::ReadyCondition);
        telling.map(|(evidence, _)| evidence).max().unwrap_or_default()
    }
}
