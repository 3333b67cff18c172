//! Which clusters get an earlier revision of an object, in place of the object as it now is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, OverridePolicy, ResourceBinding, RolloutStatus, TemplateId, Work, keys};
use convoy_work::render::Source;
use jiff::Timestamp;

use crate::config_restarts::{self, Restart};
use crate::{Part, Planner, Snapshot, Template, targets};

/// One stored rollout, with those of its revisions in use that could be read.
#[derive(Clone)]
pub struct RolloutState {
    pub status: RolloutStatus,
    pub snapshots: BTreeMap<i64, Snapshot>,
}

/// The revision that each cluster is to run. The default value is for an object that no rollout affects.
#[derive(Default)]
pub struct PinnedRevisions {
    /// The digest of the object as it now is.
    digest: Option<String>,
    /// `None` where the revision cannot be read, so that the Work's manifest must stay.
    pub(crate) earlier: BTreeMap<String, (Timestamp, Option<Part>)>,
    pub(crate) asked: BTreeMap<String, Timestamp>,
    /// A cluster with no entry keeps the token that its Work has.
    pub(crate) restarts: BTreeMap<String, Restart>,
    /// The clusters whose revision of a release lacks the object, each with whether a copy there is to be removed.
    pub(crate) absent: BTreeMap<String, bool>,
    /// A rollout says that the object as it now is has failed.
    has_failed: bool,
    /// A rollout can say what the clusters are to run, whether or not the object has failed.
    pub(crate) is_recorded: bool,
}

/// The object as it now is has failed in a rollout.
#[derive(Clone, Copy)]
pub(crate) struct FailedVersion<'a> {
    pub digest: &'a str,
    /// No earlier revision is known, so each Work keeps its manifest and no other cluster gets one.
    pub has_no_fallback: bool,
}

impl PinnedRevisions {
    pub fn of(live: &Part) -> Self {
        Self { digest: Some(live.digest.clone()), ..Self::default() }
    }

    /// Adds the rollout of the object itself, or of a workload that depends on it, with that workload's binding.
    /// Where several disagree the oldest revision stands, so that none is overtaken.
    pub fn add(&mut self, id: &TemplateId, rollout_state: &RolloutState, binding: &ResourceBinding) {
        let (status, is_own) = (&rollout_state.status, TemplateId::from(&binding.spec.resource) == *id);
        self.has_failed |= self.digest.as_ref().is_some_and(|digest| rollout_state.has_failed(digest));
        self.is_recorded |= !status.phase.is_given_up() || rollout_state.snapshots.contains_key(&status.good_revision);
        let mut revisions: BTreeMap<_, _> =
            targets(binding).into_keys().map(|name| (name, status.good_revision)).collect();
        // A stop-first move that fails makes a dry run in the clusters that it came from, which neither the binding nor
        // the rollout names any more. They would start on the last good revision, so that is the one to try.
        let origins = binding.origins();
        revisions.extend(origins.iter().map(|origin| (origin.as_str(), status.good_revision)));
        revisions.extend(status.clusters().map(|cluster| (cluster.name.as_str(), cluster.revision)));
        for (cluster, number) in revisions {
            let revision = status.numbered(number);
            let own = rollout_state.snapshots.get(&number).filter(|_| is_own);
            self.restarts.extend(own.map(|snapshot| (cluster.to_owned(), snapshot.workload.restart.clone())));
            let part = match rollout_state.snapshots.get(&number).map(|snapshot| snapshot.part(id)) {
                Some(Some(part)) if Some(&part.digest) != self.digest.as_ref() => Some(part),
                None if is_own || number != status.revision => None,
                _ => continue,
            };
            let created = revision.map_or(Timestamp::MIN, |revision| revision.created);
            if self.earlier.get(cluster).is_none_or(|(other, _)| created < *other) {
                self.earlier.insert(cluster.to_owned(), (created, part.cloned()));
            }
        }
        let asked = status.clusters().filter(|_| is_own && !status.phase.has_ended());
        self.asked.extend(asked.filter_map(|cluster| Some((cluster.name.clone(), cluster.asked?))));
    }

    /// Puts off each restart whose cluster has yet to get the configuration. Returns those clusters.
    pub fn await_configuration(
        &mut self,
        works: &[Arc<Work>],
        works_of: &dyn Fn(&TemplateId) -> Vec<Arc<Work>>,
    ) -> Vec<String> {
        let must_wait = |work: &&Arc<Work>| {
            let restart = self.restarts.get(work.cluster()).filter(|it| it.token != config_restarts::token_of(work));
            restart.is_some_and(|restart| !restart.is_due_in(work.cluster(), works_of))
        };
        let waiting: Vec<_> = works.iter().filter(must_wait).map(|work| work.cluster().to_owned()).collect();
        for cluster in &waiting {
            self.restarts.remove(cluster);
        }
        waiting
    }

    /// Without a record, the marks on the object's `works` decide.
    pub(crate) fn failed_version(&self, works: &[Arc<Work>]) -> Option<FailedVersion<'_>> {
        let digest = self.digest.as_deref()?;
        let has_failed = self.has_failed || !self.is_recorded && crate::failed_revisions::is_marked(works, digest);
        has_failed.then_some(FailedVersion { digest, has_no_fallback: !self.is_recorded })
    }

    pub(crate) fn must_stay(&self, cluster: &str) -> bool {
        matches!(self.earlier.get(cluster), Some((_, None)))
    }

    pub(crate) fn asked_in(&self, cluster: &str) -> Option<Timestamp> {
        self.asked.get(cluster).copied()
    }
}

/// What one cluster's Work is rendered from.
#[derive(Clone, Copy)]
pub(crate) struct Ingredients<'a> {
    pub template: &'a Template,
    pub binding: Option<&'a ResourceBinding>,
    pub overrides: &'a [Arc<OverridePolicy>],
    /// An earlier revision, which is rendered in place of the template and the overrides.
    pub earlier: Option<&'a Part>,
    pub digest: Option<&'a str>,
    /// The token that restarts the pods. `None` keeps the one that the Work has.
    pub restart: Option<&'a str>,
}

impl<'a> Ingredients<'a> {
    pub fn live(
        template: &'a Template,
        binding: Option<&'a ResourceBinding>,
        overrides: &'a [Arc<OverridePolicy>],
    ) -> Self {
        Self { template, binding, overrides, earlier: None, digest: None, restart: None }
    }

    pub fn of_part(part: &'a Part, template: &'a Template, binding: &'a ResourceBinding) -> Self {
        Self { earlier: Some(part), ..Self::live(template, Some(binding), &[]) }
    }

    pub fn pinned(self, pins: &'a PinnedRevisions, cluster: &str) -> Self {
        let earlier = pins.earlier.get(cluster).and_then(|(_, part)| part.as_ref());
        let restart = pins.restarts.get(cluster).map(|restart| restart.token.as_str());
        Self { earlier, restart, digest: earlier.map(|part| part.digest.as_str()).or(pins.digest.as_deref()), ..self }
    }
}

impl Planner {
    pub(crate) fn source<'a>(&'a self, from: Ingredients<'a>) -> Source<'a> {
        let Ingredients { template, binding, overrides, .. } = from;
        Source {
            template: &template.object,
            reference: &template.reference,
            binding,
            overrides,
            interpreter: &self.interpreter,
        }
    }

    pub(crate) fn render(
        &self,
        from: Ingredients<'_>,
        cluster: &Cluster,
        replicas: Option<i32>,
        old: Option<&Work>,
        new_id: impl FnOnce() -> String,
    ) -> Result<Work, convoy_work::render::Error> {
        let earlier = from.earlier.map(|part| self.as_it_was(part, from.template, old)).transpose()?;
        let template = earlier.as_ref().unwrap_or(&from.template.object);
        let token = from.restart.or(old.map(config_restarts::token_of)).filter(|token| !token.is_empty());
        let stamped = token.map(|token| config_restarts::stamp(template, token));
        let template = stamped.as_ref().unwrap_or(template);
        let with_state = from.binding.and_then(|it| self.with_preserved_state(it, template, cluster.metadata.name()));
        let overrides = from.earlier.map_or(from.overrides, |part| &part.overrides);
        let source = Source { template: with_state.as_ref().unwrap_or(template), overrides, ..self.source(from) };
        let mut work = source.work(cluster, replicas, old, new_id)?;
        let mark = from.digest.map(|digest| crate::revision::revision_mark(&work, digest));
        work.metadata.set_annotation(keys::REVISION, mark.as_deref());
        work.metadata.set_annotation(keys::CONFIG_REVISION, token);
        let is_unedited = |old: &&Work| match old.metadata.annotation(keys::REVISION) {
            _ if old.metadata.annotation(keys::CONFIG_REVISION) != token => false,
            // A cluster that waits for its stage has yet to get the edit.
            Some(_) if from.earlier.is_some() => from.earlier.is_some_and(|part| part.is_in(old)),
            Some(revision) if mark.as_deref().is_some_and(|mark| mark != revision) => false,
            _ => {
                from.binding.is_some_and(|it| it.metadata.annotation(keys::RENDERING) != Some(keys::CURRENT_RENDERING))
            }
        };
        if let Some(old) = old.filter(is_unedited)
            && let Some(kept) = source.as_rendered_earlier(
                [old, &work],
                cluster,
                [replicas.and_then(|_| self.replicas_in(old)), replicas],
            )
        {
            work.spec.workload.manifests = vec![kept];
        }
        Ok(work)
    }
}

impl RolloutState {
    /// Makes the binding list the dependencies of every revision in use. A dependency that the latest revision has
    /// dropped then stays for the clusters that are behind, and for a rollback.
    pub fn keep_dependencies(&self, binding: &mut ResourceBinding, needs: &[convoy_api::DependentObjectReference]) {
        let earlier =
            self.snapshots.values().flat_map(|snapshot| &snapshot.needs).filter(|_| binding.spec.propagate_deps);
        let mut seen = BTreeSet::new();
        let all = needs.iter().chain(earlier).filter(|need| seen.insert(serde_json::json!(need).to_string()));
        convoy_policy::record_dependencies(binding, &all.cloned().collect::<Vec<_>>());
    }
}
