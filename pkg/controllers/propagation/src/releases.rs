//! Reconciles one release, and is the only writer of its record, its snapshots and its policy's status.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    Condition, Conditions, Metadata, READY, RolloutPhase, RolloutPolicy, RolloutPolicyStatus, RolloutSpec,
    RolloutStatus, StagedRollout, TemplateId, TemplateReference,
};
use convoy_planner::{AdvancedRelease, Changes, Copies, ReleaseInputs, ReleaseState};
use convoy_runtime::{Action, Delete, Error, Key, Priority, Regarding};
use jiff::{SignedDuration, Timestamp};

use crate::cache::{Cache, Kind, binding_keys, subject_of};
use crate::checks::MetricChecks;
use crate::events::Events;
use crate::outcomes::Outcomes;
use crate::queues::Queues;

/// A kind that cannot be read must not hold a release back for ever.
const TIME_TO_READ: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct ReleaseReconciler {
    pub is_enabled: bool,
    pub cache: Arc<Cache>,
    pub queues: Queues,
    pub events: Events,
    pub outcomes: Arc<Outcomes>,
    pub metric_checks: Arc<MetricChecks>,
}

impl ReleaseReconciler {
    /// To be called once the rollouts are loaded, and before any template is reconciled.
    pub fn start(&self) {
        let recorded = self.cache.rollouts.records.all().into_iter().map(|record| subject_of(&record));
        let declared = self.cache.rollouts.policies.all().into_iter().filter_map(|policy| policy.release());
        for release in recorded.filter(TemplateId::is_release).chain(declared) {
            self.refresh(&release, Priority::Resync);
            self.queues.releases.add(release, Priority::Resync);
        }
        self.cache.templates.want(&self.cache.releases.kinds());
    }

    fn refresh(&self, release: &TemplateId, priority: Priority) {
        for id in self.cache.releases.refresh(release, &self.cache.rollouts) {
            self.queues.templates.add(id, priority);
        }
    }

    pub async fn reconcile(self: Arc<Self>, release: TemplateId) -> Result<Action, Error> {
        let rollouts = &self.cache.rollouts;
        if !self.is_enabled || binding_keys(&release).any(|key| rollouts.records.unreadable(&key).is_some()) {
            return Ok(Action::await_change());
        }
        self.refresh(&release, Priority::Fresh);
        let result = match rollouts.policy_of(&release) {
            Some(policy) => Box::pin(self.advance(&release, &policy)).await.inspect_err(|error| {
                if !error.is_stale() {
                    self.events.recorder.warning(
                        &Regarding(self.reference(&policy)),
                        "RolloutNotRecorded",
                        error.to_string(),
                    );
                }
            }),
            None if rollouts.has_policy(&release) => Ok(Action::await_change()),
            None => self.retire(&release).await.map(Action::from),
        };
        rollouts.prune_snapshots(&release).await?;
        result
    }

    fn reference(&self, policy: &RolloutPolicy) -> TemplateReference {
        let kind = self.cache.rollouts.policies.resource(policy.metadata.namespace()).gvk();
        TemplateReference { resource_version: String::new(), ..TemplateReference::new(&kind, &policy.metadata) }
    }

    /// The record outlasts its policy for as long as it keeps a change that failed from going out. So nothing owns it.
    async fn retire(&self, release: &TemplateId) -> Result<(), Error> {
        let (rollouts, releases) = (&self.cache.rollouts, &self.cache.releases);
        self.metric_checks.forget(release);
        if let Some(policy) = rollouts.policies.get(&Key::new(&release.namespace, &release.name)) {
            self.set_policy_status(&policy, RolloutPolicyStatus::default()).await?;
        }
        let is_needed =
            releases.state(release).is_some_and(|state| releases.changes(release).lock().has_failed_object(&state));
        match rollouts.of(release) {
            Some(_) if is_needed => {}
            Some(record) => rollouts.records.delete(Delete::SameObject(&record.metadata)).await?,
            None => releases.forget(release),
        }
        Ok(())
    }

    async fn advance(&self, release: &TemplateId, policy: &RolloutPolicy) -> Result<Action, Error> {
        let (rollouts, new_name) = (&self.cache.rollouts, uuid::Uuid::new_v4().to_string());
        let record = if let Some(record) = rollouts.of(release) {
            record
        } else {
            let key = binding_keys(release).find(|key| rollouts.records.get(key).is_none());
            let key =
                key.ok_or_else(|| Error::blocked("other rollouts have both names that its own could have; rename it"))?;
            let spec = RolloutSpec { resource: self.reference(policy), ..RolloutSpec::default() };
            let record = StagedRollout { metadata: convoy_api::named(&key.namespace, &key.name), spec, status: None };
            rollouts.records.create(&key, &record).await?
        };
        let state = self.cache.releases.state(release);
        // A write whose answer was lost may have arrived since the refresh. Its event enqueues the release again.
        if state.as_ref().map(|state| &state.status) != record.status.as_ref() {
            return Ok(Action::await_change());
        }
        let state = state.unwrap_or_else(|| ReleaseState::before_first_revision(Timestamp::now()).into());
        let AdvancedRelease { status, cut, due, recheck_at } =
            self.plan(release, policy, &record.spec, &state, &new_name);
        if let Some(snapshot) = &cut {
            rollouts.snapshots.write(release, &new_name, snapshot).await?;
        }
        if record.status.as_ref() != Some(&status) {
            rollouts.records.set_status(&record.metadata, &status).await?;
            self.events.record_rollout_event(&self.reference(policy), record.status.as_ref(), &status);
            self.refresh(release, Priority::Fresh);
        }
        for id in due {
            self.queues.templates.add(id, Priority::Fresh);
        }
        if status.phase.has_ended() {
            self.metric_checks.forget(release);
        }
        self.set_policy_status(policy, policy_status(policy, &status)).await?;
        Ok(Action::requeue_at(recheck_at))
    }

    fn plan(
        &self,
        release: &TemplateId,
        policy: &RolloutPolicy,
        spec: &RolloutSpec,
        state: &ReleaseState,
        new_name: &str,
    ) -> AdvancedRelease {
        let (cache, changes) = (&self.cache, self.cache.releases.changes(release));
        let mut changes = changes.lock();
        changes.prune(state);
        let copies_of = |id: &TemplateId| {
            let binding = cache.binding_of(id).filter(|binding| !binding.metadata.is_terminating());
            let outcome = binding.as_ref().and_then(|binding| self.outcomes.current(id, binding));
            Copies { binding, works: cache.indexes.works.get(id), outcome }
        };
        let inputs = ReleaseInputs {
            policy,
            spec,
            changes: &changes,
            is_caught_up: &|| self.is_caught_up(policy, state, &changes),
            copies_of: &copies_of,
            measure: &|query| self.metric_checks.measure(release, &release.namespace, query),
            fleet: &cache.fleet(),
            new_name,
            now: Timestamp::now(),
        };
        cache.planner.advance_release(state, &inputs)
    }

    /// On a busy hub, an edit or a new dependency can wait in the queue for longer than the release waits for it.
    fn is_caught_up(&self, policy: &RolloutPolicy, state: &ReleaseState, changes: &Changes) -> bool {
        let selectors = policy.spec.resource_selectors.iter();
        let selected = selectors
            .flat_map(|it| self.cache.templates.covered_by(&it.pattern(&policy.metadata), it.label_selector.as_ref()));
        let known = state.listed().into_iter().chain(changes.used()).cloned();
        let ids: BTreeSet<_> = selected.map(|(id, _)| id).chain(known).collect();
        // An object that has just been named may not be in the cache yet.
        let is_being_read = |kind: &Arc<Kind>| {
            (!kind.store.is_loaded() || kind.store.is_searching())
                && ids.iter().any(|id| kind.is(id) && kind.store.get(&Key::new(&id.namespace, &id.name)).is_none())
        };
        let awaits_cache = Timestamp::now() < changes.last_change + TIME_TO_READ
            && self.cache.templates.all().iter().any(is_being_read);
        !awaits_cache && !ids.iter().any(|id| self.queues.templates.has(id))
    }

    async fn set_policy_status(&self, policy: &RolloutPolicy, status: RolloutPolicyStatus) -> Result<(), Error> {
        if policy.status.clone().unwrap_or_default() != status {
            self.cache.rollouts.policies.set_status(&policy.metadata, &status).await?;
        }
        Ok(())
    }
}

fn policy_status(policy: &RolloutPolicy, release: &RolloutStatus) -> RolloutPolicyStatus {
    let RolloutStatus { phase, revision, good_revision, pending, .. } = release;
    let (reason, message) =
        if pending.is_empty() { (format!("{phase:?}"), &release.message) } else { ("Pending".into(), pending) };
    let is_ready = pending.is_empty() && (*phase == RolloutPhase::Complete || *revision == 0);
    let mut conditions = policy.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
    conditions.set(Condition::new(READY, is_ready, &reason, message, Timestamp::now()));
    RolloutPolicyStatus {
        observed_generation: policy.metadata.generation(),
        phase: Some(*phase),
        message: message.clone(),
        revision: *revision,
        good_revision: *good_revision,
        conditions,
    }
}
