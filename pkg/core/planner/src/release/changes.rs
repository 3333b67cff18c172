//! What the objects of a release are on the hub now, as their reconciles have seen them.
//!
//! It is kept only in memory. An object that has not been seen since the hub started counts as unchanged, so a revision never
//! loses an object just because the hub has yet to look at it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use convoy_api::{ResourceBinding, TemplateId};
use jiff::Timestamp;

use super::placed::Memory;
use super::{ReleaseSnapshot, ReleaseState, ReleasedObject};
use crate::{ObservedState, Planner, targets};

#[derive(Clone)]
pub enum Sighting {
    Present(Arc<ReleasedObject>),
    /// The template is gone, or it was only a dependency and no workload needs it any more.
    Deleted,
    /// The object exists, and no longer belongs to the release. Its copies are not the release's to remove.
    Left,
    /// Why the object cannot be put into a revision.
    Faulty(String),
}

impl Sighting {
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Present(one), Self::Present(other)) => one.part.digest == other.part.digest,
            (Self::Faulty(one), Self::Faulty(other)) => one == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Whether it calls for a revision after `latest`.
    fn differs_from(&self, id: &TemplateId, latest: Option<&ReleaseSnapshot>) -> bool {
        let recorded = latest.and_then(|latest| latest.object(id));
        match self {
            Self::Present(object) => recorded.is_none_or(|it| it.part.digest != object.part.digest),
            Self::Deleted => recorded.is_some(),
            Self::Left => false,
            Self::Faulty(_) => true,
        }
    }
}

#[derive(Default)]
pub struct Changes {
    pub(super) seen: BTreeMap<TemplateId, Sighting>,
    /// The objects that had Works before any revision had them, each with its version if the Works agreed with one.
    pub(super) found: BTreeMap<TemplateId, Option<Arc<ReleasedObject>>>,
    pub last_change: Timestamp,
    /// What the last survey has left for the next.
    pub(super) surveyed: RefCell<HashMap<TemplateId, Memory>>,
}

impl Changes {
    /// Returns whether that is news to the release.
    pub fn note(&mut self, id: &TemplateId, sighting: Sighting, state: Option<&ReleaseState>, now: Timestamp) -> bool {
        let is_news = match self.seen.get(id) {
            Some(earlier) => !earlier.is_same(&sighting),
            None => sighting.differs_from(id, state.and_then(ReleaseState::latest)),
        };
        if is_news {
            self.last_change = now;
        }
        let has_left = matches!(sighting, Sighting::Left);
        self.seen.insert(id.clone(), sighting).is_none() && has_left || is_news
    }

    /// The objects that the pods of the changed workloads name.
    pub fn used(&self) -> impl Iterator<Item = &TemplateId> {
        self.seen
            .values()
            .filter_map(|seen| if let Sighting::Present(object) = seen { Some(&object.uses) } else { None })
            .flatten()
    }

    /// Notes that the object ran before the release had it, and whether it ran as `object`.
    pub fn note_found(&mut self, object: &Arc<ReleasedObject>, is_as_it_runs: bool) {
        let version = self.found.entry(object.id.clone()).or_default();
        if is_as_it_runs {
            *version = Some(object.clone());
        }
    }

    pub(super) fn since<'a>(
        &'a self,
        latest: Option<&'a ReleaseSnapshot>,
    ) -> impl Iterator<Item = (&'a TemplateId, &'a Sighting)> {
        self.seen.iter().filter(move |(id, sighting)| sighting.differs_from(id, latest))
    }

    /// Drops what no revision can need any more.
    pub fn prune(&mut self, state: &ReleaseState) {
        self.seen.retain(|id, it| matches!(it, Sighting::Present(_) | Sighting::Faulty(_)) || state.lists(id));
        self.found.retain(|id, _| self.seen.contains_key(id) && !state.lists(id));
    }

    /// Whether the object on the hub is still as the latest revision has it.
    pub fn is_unedited(&self, id: &TemplateId, state: &ReleaseState) -> bool {
        self.seen.get(id).is_none_or(|it| matches!(it, Sighting::Present(_)) && !it.differs_from(id, state.latest()))
    }

    /// Whether some object on the hub still has a change that was given up.
    pub fn has_failed_object(&self, state: &ReleaseState) -> bool {
        let mut objects = state.latest().into_iter().flat_map(|latest| &latest.objects);
        state.status.phase.is_given_up()
            && objects.any(|it| state.is_changed(&it.id) && self.is_unedited(&it.id, state))
    }
}

impl Planner {
    /// Whether every cluster of the binding has the object as it now is.
    pub fn runs_as(&self, object: &ReleasedObject, binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
        targets(binding).into_keys().all(|cluster| observed.work_in(cluster).is_some())
            && !self.members_differ(&object.part, binding, observed)
    }
}
