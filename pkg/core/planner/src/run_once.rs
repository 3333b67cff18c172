//! Corrects the scheduler's result for work that runs once and is under way, so that all of it runs exactly once.
//!
//! This applies to a divided Job, whose completions cannot be changed in a member, and to any such workload once one of its
//! copies has finished. A cluster without a copy then gets only what a copy that leaves has left undone.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{BindingSpec, Metadata, ResourceBinding, RunRecord, TargetCluster, Work, keys};
use convoy_scheduler::apportion;
use convoy_work::render::{belongs_to_binding, origin_of};
use serde_json::Value;

use crate::ObservedState;
use crate::finished::{has_run_to_end, may_stay};
use crate::observed_state::reflected;

fn count(value: &Value) -> Option<i32> {
    value.as_i64()?.try_into().ok()
}

fn find<'a>(targets: &'a [TargetCluster], name: &str) -> Option<&'a TargetCluster> {
    targets.iter().find(|target| target.name == name)
}

/// The copies that exist, including those that are being deleted.
struct Copies<'a> {
    works: BTreeMap<&'a str, &'a Work>,
    finished: BTreeSet<&'a str>,
}

impl Copies<'_> {
    fn is_live(&self, cluster: &str) -> bool {
        self.works.get(cluster).is_some_and(|work| !work.metadata.is_terminating())
    }

    /// Drops the shares that no copy has taken up, and adds those of copies that the record lacks.
    fn update(&self, record: &mut RunRecord) {
        let gone = record.leaving.iter().filter(|(cluster, _)| !self.works.contains_key(cluster.as_str()));
        record.done = gone.fold(record.done, |done, (_, count)| done.saturating_add(*count));
        let in_manifest = |work: &Work| count(&work.manifest()?["spec"]["completions"]);
        let shares = self.works.iter().map(|(cluster, work)| {
            let unrecorded = || if record.counts_completions { in_manifest(work).unwrap_or(0) } else { 1 };
            ((*cluster).to_owned(), record.shares.get(*cluster).copied().unwrap_or_else(unrecorded))
        });
        record.shares = shares.collect();
    }

    fn note_leaving(&self, record: &mut RunRecord, staying: &[TargetCluster]) {
        let leaving =
            record.shares.iter().filter(|(cluster, _)| find(staying, cluster).is_none()).map(|(cluster, share)| {
                let succeeded = || count(&reflected(self.works.get(cluster.as_str())?)["succeeded"]);
                let done = match () {
                    () if self.finished.contains(cluster.as_str()) => *share,
                    () if record.counts_completions => succeeded().unwrap_or(0).min(*share),
                    () => 0,
                };
                (cluster.clone(), done)
            });
        record.leaving = leaving.collect();
    }
}

/// Returns `None` while the scheduler's result can stand as it is.
fn first_record(
    spec: &BindingSpec,
    before: &[TargetCluster],
    copies: &Copies<'_>,
    template: &crate::Template,
) -> Option<RunRecord> {
    let is_divided_job = spec.resource.api_version == "batch/v1"
        && spec.is_divided()
        && !convoy_interpreter::is_indexed_job(&template.object);
    let completions = count(&template.object["spec"]["completions"]).filter(|_| is_divided_job);
    if completions.is_none() && copies.finished.is_empty() {
        return None;
    }
    let uid = template.reference.uid.clone();
    let mut record = RunRecord { uid, counts_completions: completions.is_some(), ..RunRecord::default() };
    copies.update(&mut record);
    let sent = record.shares.values().fold(0, |sum: i32, share| sum.saturating_add(*share));
    let unsent = before.iter().filter(|target| !copies.works.contains_key(target.name.as_str())).count();
    // If all of it was sent with no record, nothing says what earlier copies did, so nothing more is run.
    record.total = match completions {
        Some(completions) if unsent > 0 || copies.works.is_empty() => completions,
        _ => sent.saturating_add(unsent.try_into().unwrap_or(0)),
    };
    Some(record)
}

/// `before` are the binding's clusters as they were given to the scheduler.
pub(crate) fn correct(binding: &mut ResourceBinding, before: &[TargetCluster], observed: &ObservedState<'_>) {
    let template = &observed.template.reference;
    // A release keeps the copies of a Job that was deleted and created again until it reaches their clusters.
    let is_predecessors = |work: &Work| {
        binding.metadata.annotation(keys::RELEASE).is_some()
            && work.spec.workload.manifests.first().and_then(origin_of).is_some_and(|it| it.uid != template.uid)
    };
    let works: BTreeMap<_, _> = observed
        .copies()
        .filter(|work| belongs_to_binding(work) && !is_predecessors(work))
        .map(|work| (work.cluster(), work))
        .collect();
    let finished = works.values().filter(|work| has_run_to_end(work, template)).map(|work| work.cluster()).collect();
    let copies = Copies { works, finished };
    let stored = binding.run_record().filter(|record| record.uid == template.uid);
    let Some(mut record) = stored.or_else(|| first_record(&binding.spec, before, &copies, observed.template)) else {
        return binding.set_run_record(None);
    };
    copies.update(&mut record);

    let (mut staying, mut newcomers): (Vec<_>, Vec<_>) =
        binding.spec.clusters.drain(..).partition(|target| copies.works.contains_key(target.name.as_str()));
    staying.retain(|target| copies.is_live(&target.name));
    for old in before.iter().filter(|old| copies.is_live(&old.name) && may_stay(binding, observed, &old.name)) {
        let is_finished = copies.finished.contains(old.name.as_str());
        let is_chosen = find(&staying, &old.name).is_some();
        if is_finished || record.counts_completions && (is_chosen || newcomers.is_empty()) {
            staying.retain(|target| target.name != old.name);
            staying.push(old.clone());
        }
    }
    copies.note_leaving(&mut record, &staying);
    let unassigned = record.unassigned();
    if record.counts_completions {
        if unassigned > 0 && newcomers.is_empty() && copies.finished.len() == copies.works.len() {
            // Only a new Job can take more completions, so the finished ones make way.
            staying.clear();
            copies.note_leaving(&mut record, &staying);
        }
        let weights: Vec<_> = newcomers.iter().map(|it| (it.name.as_str(), it.replicas.into())).collect();
        let shares = newcomers.iter().zip(apportion(unassigned, &weights, &binding.spec.resource.uid));
        let shares = shares.filter(|(_, share)| *share > 0 || copies.works.is_empty() && record.done == 0);
        record.shares.extend(shares.map(|(target, share)| (target.name.clone(), share)).collect::<Vec<_>>());
    } else {
        newcomers.sort_by_key(|target| find(before, &target.name).is_none());
        record.shares.extend(newcomers.iter().zip(0..unassigned).map(|(target, _)| (target.name.clone(), 1)));
    }
    staying.extend(newcomers.into_iter().filter(|target| record.shares.contains_key(&target.name)));
    staying.sort_by(|a, b| a.name.cmp(&b.name));
    binding.spec.clusters = staying;
    if record.counts_completions && !copies.works.is_empty() {
        share_parallelism(&mut binding.spec, &record, &copies.finished);
    }
    binding.set_run_record(Some(&record));
}

/// Gives the Job's parallelism to the copies that still have work, and stops no pod unless there are too many. While some
/// completions have no cluster the sum is left short, so that the scheduler keeps looking for one.
fn share_parallelism(spec: &mut BindingSpec, record: &RunRecord, finished: &BTreeSet<&str>) {
    let (wanted, sum) = (i64::from(spec.replicas), spec.clusters.iter().map(|it| i64::from(it.replicas)).sum::<i64>());
    let (done, mut running): (Vec<_>, Vec<_>) =
        spec.clusters.iter_mut().partition(|it| finished.contains(it.name.as_str()));
    let is_waiting = running.iter().any(|target| target.replicas == 0);
    if running.is_empty() || !is_waiting && (sum == wanted || sum < wanted && record.unassigned() > 0) {
        return;
    }
    for target in done {
        target.replicas = 0;
    }
    let spare = running.iter().fold(spec.replicas, |spare, target| spare.saturating_sub(target.replicas));
    let weight = |target: &TargetCluster| match target.replicas {
        replicas if spare < 0 => replicas,
        1.. if is_waiting => 0,
        _ => record.shares.get(&target.name).copied().unwrap_or(1),
    };
    let weights: Vec<_> = running.iter().map(|target| (target.name.as_str(), weight(target).into())).collect();
    let shares = apportion(if spare < 0 { spec.replicas } else { spare }, &weights, &spec.resource.uid);
    for (target, share) in running.iter_mut().zip(shares) {
        target.replicas = if spare < 0 { share } else { target.replicas + share };
    }
}
