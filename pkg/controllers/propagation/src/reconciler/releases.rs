//! A template's part in its release: it tells the release what it is, and gets the version that each cluster is to have.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId, keys};
use convoy_planner::{ObservedState, PinnedRevisions, ReleaseState, Sighting, Template, is_released};
use convoy_runtime::{Error, Key, Priority};
use futures::future::try_join_all;
use jiff::Timestamp;

use super::environment::HubEnvironment;
use super::{BindingReconciler, new_id};
use crate::cache::matching;

impl BindingReconciler {
    /// Tells `release` what the object is, and every other release that knows it that it has left.
    pub(super) fn tell_releases(&self, id: &TemplateId, seen: Option<(&TemplateId, Sighting)>) {
        let mut others = self.cache.releases.concerned_with(id);
        others.retain(|other| seen.as_ref().is_none_or(|(release, _)| *release != other));
        for (release, sighting) in others.iter().map(|other| (other, Sighting::Left)).chain(seen) {
            if self.cache.releases.note(release, id, sighting) {
                self.queues.enqueue_subject(release.clone(), Priority::Fresh);
            }
        }
    }

    /// The release that decides when the copies of a deleted object go.
    pub(super) fn keeper_of(&self, id: &TemplateId) -> Option<TemplateId> {
        self.cache.releases.listing(id).into_iter().find(|release| self.cache.rollouts.has_policy(release))
    }

    /// Whether the template is deleted, or nothing sends it anywhere any more, as with a dependency that was dropped.
    fn is_gone(&self, id: &TemplateId, binding: Option<&ResourceBinding>) -> bool {
        let Some(kind) = self.cache.templates.loaded_for(id, None) else {
            return binding.is_none()
                && self.cache.templates.discovery.catalog().any_version(&id.group, &id.kind).is_none();
        };
        let key = Key::new(&id.namespace, &id.name);
        let Some(template) = kind.store.get(&key) else {
            return binding.is_none() && kind.store.unreadable(&key).is_none();
        };
        binding.is_none_or(|binding| binding.spec.placement.is_none() && !binding.is_managed())
            && self.cache.indexes.parents_of(id, template.meta.labels()).iter().all(|it| it.metadata.is_terminating())
            && self.cache.candidates(id, &template.meta, &self.cache.indexes.policies_for(id)).is_empty()
    }

    /// Returns false, and writes nothing, unless the object is gone and a release still has it.
    pub(super) async fn follow_deletion_in_release(
        &self,
        id: &TemplateId,
        binding: Option<&ResourceBinding>,
    ) -> Result<bool, Error> {
        let concerned = self.cache.releases.concerned_with(id);
        if concerned.is_empty() || !self.is_gone(id, binding) {
            return Ok(false);
        }
        let keeper = self.keeper_of(id);
        self.tell_releases(id, keeper.as_ref().or(concerned.first()).map(|release| (release, Sighting::Deleted)));
        let Some(state) = keeper.and_then(|release| self.cache.releases.state(&release)) else { return Ok(false) };
        let of_users = state.users_of(id).flat_map(|user| self.cache.indexes.works.get(user));
        let needed_in: BTreeSet<_> = of_users.map(|work| work.cluster().to_owned()).collect();
        let (works, fleet) = (self.cache.indexes.works.get(id), self.cache.fleet());
        let kind = works.first().and_then(|work| convoy_work::render::template_of(work)).unwrap_or_default().gvk();
        let plan = || self.cache.planner.works_of_deleted(&state, id, &works, &needed_in, &fleet, new_id);
        let plan = self.blocking_pool.run(&kind, plan).await;
        let revive = |work: &'_ Arc<convoy_api::Work>| {
            let meta = work.metadata.clone();
            async move { self.cache.hub.works.remove_finalizers(&meta, &[keys::WORK_FINALIZER]).await }
        };
        try_join_all(plan.writes.iter().map(|work| self.write_work(id, work))).await?;
        try_join_all(plan.revivals.iter().map(revive)).await?;
        self.remove_works(&plan.removals).await?;
        plan.failures.into_values().next().map_or(Ok(true), |why| Err(Error::Blocked(why)))
    }
}

impl HubEnvironment<'_> {
    /// An object belongs to the release whose policy selects it, or else to that of a workload that depends on it.
    pub(super) fn choose_release(&self, binding: Option<&ResourceBinding>) -> Option<TemplateId> {
        let (cache, id) = (&self.reconciler.cache, self.id);
        let is_unsent =
            |it: &ResourceBinding| is_released(it) || it.spec.placement.is_none() && it.spec.required_by.is_empty();
        if !self.reconciler.config.binding
            || self.reconciler.goes_everywhere(&self.kind, &self.document)
            || binding.is_some_and(is_unsent)
        {
            return None;
        }
        let mut policies = matching(&cache.rollouts.policies_by_pattern, id, true);
        policies.retain(|policy| !self.checks.ignores(&policy.metadata));
        if let Some(policy) = convoy_rollout::choose(&policies, &self.subject()) {
            return policy.release();
        }
        let parents = binding.iter().flat_map(|it| &it.spec.required_by);
        let parents = parents.filter_map(|it| cache.hub.bindings.get(&Key::new(&id.namespace, &it.name)));
        let releases =
            parents.filter_map(|parent| parent.release()).filter(|release| cache.rollouts.has_policy(release));
        let own = self.binding.as_deref().and_then(ResourceBinding::release);
        let of_unreadable =
            own.clone().filter(|it| cache.rollouts.has_policy(it) && cache.rollouts.policy_of(it).is_none());
        of_unreadable.or_else(|| releases.min_by_key(|release| (Some(release) != own.as_ref(), release.clone())))
    }

    /// `None` if no release has a say over the template.
    pub(super) async fn pins_of_release(&self, template: &Template) -> Option<PinnedRevisions> {
        let (reconciler, cache, id) = (self.reconciler, &self.reconciler.cache, self.id);
        let orphaned = || cache.releases.listing(id).into_iter().find(|release| !cache.rollouts.has_policy(release));
        let Some((release, binding)) = self.release.clone().or_else(orphaned).zip(self.stored_binding.as_deref())
        else {
            reconciler.tell_releases(id, None);
            return None;
        };
        let state = cache
            .releases
            .state(&release)
            .unwrap_or_else(|| ReleaseState::before_first_revision(Timestamp::now()).into());
        let (works, fleet, overrides) = (cache.indexes.works.get(id), cache.fleet(), self.selected_overrides());
        let observed =
            ObservedState { template, works: &works, fleet: &fleet, is_refused: false, now: Timestamp::now() };
        let read = || {
            let object = Arc::new(cache.planner.released_object(template, binding, &overrides, &works)?);
            let ran_before = !state.lists(id) && works.iter().any(|work| !work.metadata.is_terminating());
            Ok((ran_before.then(|| cache.planner.runs_as(&object, binding, &observed)), object))
        };
        let (is_as_it_runs, object) = match reconciler.blocking_pool.run(&self.kind.name, read).await {
            Ok(read) => read,
            Err::<_, String>(why) => {
                reconciler.tell_releases(id, Some((&release, Sighting::Faulty(why))));
                return Some(ReleaseState::frozen(binding, &works));
            }
        };
        // With its policy gone, a release only keeps back what has failed and is still unedited.
        if self.release.is_none() && !state.has_given_up(&object) {
            reconciler.tell_releases(id, None);
            return None;
        }
        reconciler.tell_releases(id, Some((&release, Sighting::Present(object.clone()))));
        if let Some(is_as_it_runs) = is_as_it_runs {
            cache.releases.changes(&release).lock().note_found(&object, is_as_it_runs);
        }
        Some(state.pins(&object, binding, &works))
    }
}
