//! The releases in the cache: their decoded revisions, and what has changed on the hub since.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use convoy_api::{GroupVersionKind, RolloutPolicy, RolloutStatus, TemplateId};
use convoy_planner::{Changes, ReleaseState, Sighting};
use convoy_runtime::Key;
use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

use super::rollouts::Rollouts;

/// Every map is keyed by a release's id unless it says otherwise.
#[derive(Default)]
pub(crate) struct Releases {
    states: DashMap<TemplateId, (Arc<ReleaseState>, Arc<BTreeSet<GroupVersionKind>>)>,
    changes: DashMap<TemplateId, Arc<Mutex<Changes>>>,
    /// By object: the releases that have it in a revision in use.
    listing: RwLock<HashMap<TemplateId, BTreeSet<TemplateId>>>,
    /// By object: the release to which it was last seen to belong.
    owners: DashMap<TemplateId, TemplateId>,
}

impl Releases {
    pub fn state(&self, release: &TemplateId) -> Option<Arc<ReleaseState>> {
        self.states.get(release).map(|entry| entry.0.clone())
    }

    pub fn changes(&self, release: &TemplateId) -> Arc<Mutex<Changes>> {
        self.changes.entry(release.clone()).or_default().clone()
    }

    pub fn forget(&self, release: &TemplateId) {
        self.changes.remove(release);
    }

    pub fn listing(&self, object: &TemplateId) -> Vec<TemplateId> {
        self.listing.read().get(object).into_iter().flatten().cloned().collect()
    }

    /// The releases that must hear of a change to the object.
    pub fn concerned_with(&self, object: &TemplateId) -> BTreeSet<TemplateId> {
        self.listing(object).into_iter().chain(self.owners.get(object).map(|owner| owner.clone())).collect()
    }

    pub fn under_way(&self) -> Vec<TemplateId> {
        self.states.iter().filter(|entry| !entry.0.status.phase.has_ended()).map(|entry| entry.key().clone()).collect()
    }

    /// A deleted object is noticed, and restored, only while its kind is watched.
    pub fn kinds(&self) -> Vec<GroupVersionKind> {
        self.states.iter().flat_map(|entry| BTreeSet::clone(&entry.1)).collect()
    }

    /// Returns whether that is news to the release.
    pub fn note(&self, release: &TemplateId, object: &TemplateId, sighting: Sighting) -> bool {
        match sighting {
            Sighting::Present(_) | Sighting::Faulty(_) => _ = self.owners.insert(object.clone(), release.clone()),
            Sighting::Deleted | Sighting::Left => _ = self.owners.remove_if(object, |_, owner| owner == release),
        }
        let state = self.state(release);
        self.changes(release).lock().note(object, sighting, state.as_deref(), Timestamp::now())
    }

    /// The status of the release that is changing the object, for the object's own status to reflect.
    pub fn status_for(&self, object: &TemplateId, template_generation: i64) -> Option<RolloutStatus> {
        let release = self.owners.get(object)?.clone();
        let state = self.state(&release).filter(|state| state.is_changed(object))?;
        let RolloutStatus { phase, message, since, .. } = &state.status;
        let status = RolloutStatus {
            phase: *phase,
            message: message.clone(),
            since: *since,
            template_generation,
            ..Default::default()
        };
        self.changes(&release).lock().is_unedited(object, &state).then_some(status)
    }

    /// Decodes the release's record as the cache has it, and returns the objects that this affects. Once the queues run, only
    /// the release's own reconcile may call it.
    pub fn refresh(&self, release: &TemplateId, rollouts: &Rollouts) -> BTreeSet<TemplateId> {
        let (status, old) = (rollouts.of(release).and_then(|record| record.status.clone()), self.state(release));
        let read = |revision: &_| rollouts.snapshots.read(release, revision);
        let new = status.map(|status| Arc::new(ReleaseState::new(status, old.as_deref(), read)));
        let nothing = ReleaseState::before_first_revision(Timestamp::now());
        let (before, after) = (old.as_deref().unwrap_or(&nothing), new.as_deref().unwrap_or(&nothing));
        let kinds = self.states.get(release).map(|entry| entry.1.clone()).filter(|_| after.has_same_snapshots(before));
        // The lock keeps a reconcile from seeing an object as listed by one state, and then reading the other.
        let mut listing = self.listing.write();
        if kinds.is_none() {
            let (was_listed, listed) = (before.listed(), after.listed());
            for object in listed.difference(&was_listed) {
                listing.entry((*object).clone()).or_default().insert(release.clone());
            }
            for object in was_listed.difference(&listed) {
                if listing.get_mut(object).is_some_and(|releases| releases.remove(release) && releases.is_empty()) {
                    listing.remove(object);
                }
            }
        }
        match &new {
            Some(new) => {
                _ = self.states.insert(release.clone(), (new.clone(), kinds.unwrap_or_else(|| new.kinds().into())));
            }
            None => _ = self.states.remove(release),
        }
        drop(listing);
        after.affected_since(before)
    }
}

impl Rollouts {
    /// `None` if the policy is gone, or no longer has the unit Release.
    pub fn policy_of(&self, release: &TemplateId) -> Option<Arc<RolloutPolicy>> {
        self.policies.get(&Key::new(&release.namespace, &release.name)).filter(|policy| policy.release().is_some())
    }

    /// A policy that cannot be read still keeps its objects from going everywhere.
    pub fn has_policy(&self, release: &TemplateId) -> bool {
        self.policy_of(release).is_some()
            || self.policies.unreadable(&Key::new(&release.namespace, &release.name)).is_some()
    }
}
