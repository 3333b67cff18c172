//! Says, from a release's stored status, which version of an object each cluster is to have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    ClusterProgress, GroupVersionKind, Metadata, ReleaseStep, ResourceBinding, Revision, RolloutStatus, TemplateId,
    Work,
};
use convoy_work::render::origin_of;
use jiff::Timestamp;

use super::{ReleaseSnapshot, ReleasedObject};
use crate::{PinnedRevisions, has_run_to_end, targets};

/// Stands for the snapshot of revision 0, which is not stored.
const NOTHING: &str = "none";

/// One stored release, with those of its revisions in use that could be read.
pub struct ReleaseState {
    pub status: RolloutStatus,
    pub(super) snapshots: BTreeMap<i64, Arc<ReleaseSnapshot>>,
    clusters: BTreeMap<String, ClusterProgress>,
}

#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Version(&'a ReleasedObject),
    /// A copy stays as it is, and none is created.
    AsItIs,
    Removed,
}

/// Whether removing the copy could destroy data, which no rollback could bring back.
fn may_hold_data(work: &Work) -> bool {
    let kind = work.spec.workload.manifests.first().map(convoy_api::RawJson::reference).unwrap_or_default();
    convoy_storage::holds_data(&kind.api_version, &kind.kind)
        || convoy_storage::is_container(&kind.api_version, &kind.kind)
}

fn has_bound_claims(work: &Work) -> bool {
    work.reported().and_then(|it| it.claims.as_ref()).is_some_and(|claims| claims.count > 0)
}

/// Whether the copy has run to its end, for whichever template it was made from.
fn has_finished(work: &Work) -> bool {
    work.spec.workload.manifests.first().and_then(origin_of).is_some_and(|origin| has_run_to_end(work, &origin))
}

pub(super) fn copy_in<'a>(works: &'a [Arc<Work>], cluster: &str) -> Option<&'a Work> {
    let work = works.iter().find(|work| work.cluster() == cluster).map(Arc::as_ref);
    work.filter(|work| is_copy(work))
}

pub(super) fn is_copy(work: &Work) -> bool {
    !work.metadata.is_terminating() && !work.is_only_dry_run()
}

impl ReleaseState {
    /// `read` is called only for the snapshots that the `earlier` state lacks.
    pub fn new(
        status: RolloutStatus,
        earlier: Option<&Self>,
        read: impl Fn(&Revision) -> Option<ReleaseSnapshot>,
    ) -> Self {
        let snapshot = |revision: &Revision| {
            let known = earlier
                .filter(|it| it.status.numbered(revision.number).is_some_and(|old| old.snapshot == revision.snapshot));
            match known.and_then(|it| it.snapshots.get(&revision.number)) {
                Some(known) => Some(known.clone()),
                None if revision.snapshot == NOTHING => Some(Arc::default()),
                None => read(revision).map(Arc::new),
            }
        };
        let snapshots = status.in_use().filter_map(|it| Some((it.number, snapshot(it)?))).collect();
        let clusters = status.clusters().map(|cluster| (cluster.name.clone(), cluster.clone())).collect();
        Self { status, snapshots, clusters }
    }

    /// The state of a release that has no record yet.
    pub fn before_first_revision(now: Timestamp) -> Self {
        Self::new(convoy_rollout::before_first_release(NOTHING, now), None, |_| None)
    }

    pub(super) fn latest(&self) -> Option<&ReleaseSnapshot> {
        self.snapshots.get(&self.status.revision).map(Arc::as_ref)
    }

    pub(super) fn good(&self) -> Option<&ReleaseSnapshot> {
        self.snapshots.get(&self.status.good_revision).map(Arc::as_ref)
    }

    /// How many objects the latest revision has.
    pub fn size(&self) -> usize {
        self.latest().map_or(0, |latest| latest.objects.len())
    }

    /// Whether a revision in use has the object.
    pub fn lists(&self, id: &TemplateId) -> bool {
        self.snapshots.values().any(|snapshot| snapshot.object(id).is_some())
    }

    pub fn listed(&self) -> BTreeSet<&TemplateId> {
        self.snapshots.values().flat_map(|snapshot| &snapshot.objects).map(|object| &object.id).collect()
    }

    pub fn kinds(&self) -> BTreeSet<GroupVersionKind> {
        self.snapshots.values().flat_map(|snapshot| &snapshot.objects).map(|object| object.kind()).collect()
    }

    pub fn has_same_snapshots(&self, other: &Self) -> bool {
        self.snapshots.len() == other.snapshots.len()
            && self.snapshots.values().zip(other.snapshots.values()).all(|(one, other)| Arc::ptr_eq(one, other))
    }

    /// The object in the good revision, or else as it ran before the release had it.
    pub(super) fn proven(&self, id: &TemplateId) -> Option<&ReleasedObject> {
        self.good()?.object(id).or_else(|| self.latest()?.found(id)?.version.as_deref())
    }

    pub(super) fn is_proven(&self, object: &ReleasedObject) -> bool {
        self.proven(&object.id).is_some_and(|proven| proven.is_alike(object))
    }

    /// Whether the latest revision has another version of the object than the good one.
    pub fn is_changed(&self, id: &TemplateId) -> bool {
        match (self.latest().and_then(|latest| latest.object(id)), self.proven(id)) {
            (Some(new), Some(old)) => !new.is_alike(old),
            (new, old) => new.is_some() || old.is_some(),
        }
    }

    /// The objects that the good revision's version of `id` uses.
    pub fn uses_of(&self, id: &TemplateId) -> &[TemplateId] {
        self.proven(id).map_or(&[], |object| &object.uses)
    }

    pub fn users_of<'a>(&'a self, id: &'a TemplateId) -> impl Iterator<Item = &'a TemplateId> {
        self.good().into_iter().flat_map(|good| &good.objects).filter(|it| it.uses.contains(id)).map(|it| &it.id)
    }

    /// The objects whose Works or status may be out of date because this state has replaced the `old` one. Those that a
    /// cluster's next step sends are found by the release's own reconcile.
    pub fn affected_since(&self, old: &Self) -> BTreeSet<TemplateId> {
        let standing = |it: &Self| (it.status.attempt, it.status.good_revision, it.status.phase.is_given_up());
        if standing(self) == standing(old) && self.has_same_snapshots(old) {
            return BTreeSet::new();
        }
        // A cluster that was stopped halfway may have objects of revisions that are no longer kept.
        let was_halfway = old.status.clusters().any(|cluster| cluster.step.is_some());
        let nothing = ReleaseSnapshot::default();
        let base = self.good().filter(|_| !was_halfway).unwrap_or(&nothing);
        let all = self.snapshots.values().chain(old.snapshots.values());
        all.flat_map(|snapshot| snapshot.differences(base)).cloned().collect()
    }

    fn position(&self, cluster: &str) -> (i64, Option<ReleaseStep>) {
        self.clusters.get(cluster).map_or((self.status.good_revision, None), |it| (it.revision, it.step))
    }

    /// `uid` is that of the template on the hub, if there is one.
    pub(super) fn wanted(&self, id: &TemplateId, cluster: &str, work: Option<&Work>, uid: Option<&str>) -> Wanted<'_> {
        let (number, step) = self.position(cluster);
        let Some(snapshot) = self.snapshots.get(&number) else { return Wanted::AsItIs };
        let version = match (snapshot.object(id), step) {
            (Some(object), _) if step.is_none_or(|step| object.step <= step) => Some(object),
            (None, None) => match self.latest().and_then(|latest| latest.found(id)) {
                Some(found) => found.version.as_deref(),
                None => return self.wanted_if_absent(id, number, work),
            },
            // The cluster has yet to get this far. A copy that moves there meanwhile starts from the good revision.
            (coming, _) => match work {
                Some(work) => [coming, self.proven(id)].into_iter().flatten().find(|it| it.part.is_sent_in(work)),
                None => self.proven(id),
            },
        };
        match version {
            Some(object) if object.runs_once() => self.wanted_run(object, number, work, uid),
            Some(object) => Wanted::Version(object),
            None => Wanted::AsItIs,
        }
    }

    /// Only what the release has added, or the user has deleted, is removed.
    fn wanted_if_absent(&self, id: &TemplateId, number: i64, work: Option<&Work>) -> Wanted<'_> {
        let is_added_later = self.snapshots.range(number + 1..).any(|(_, later)| later.object(id).is_some());
        let is_deleted = self.snapshots.get(&number).is_some_and(|snapshot| snapshot.departed(id).is_some());
        // What has data goes only once its deletion is in a good revision, and a finished Job must not run again later.
        let is_removed = work.is_some_and(|work| {
            !may_hold_data(work)
                && if is_deleted { !has_bound_claims(work) } else { is_added_later && !has_finished(work) }
        });
        if is_removed { Wanted::Removed } else { Wanted::AsItIs }
    }

    /// A Job cannot be changed into another, so its predecessor makes way. An earlier Job never comes back.
    fn wanted_run<'a>(
        &self,
        object: &'a ReleasedObject,
        number: i64,
        work: Option<&Work>,
        uid: Option<&str>,
    ) -> Wanted<'a> {
        let origin = work.and_then(|work| origin_of(work.spec.workload.manifests.first()?));
        let is_anothers = origin.is_some_and(|origin| origin.uid != object.uid);
        let is_rolled_back = |work: &Work| {
            let mut later = self.snapshots.range(number + 1..).filter_map(|(_, later)| later.object(&object.id));
            is_anothers && !has_finished(work) && later.any(|it| it.part.is_in(work))
        };
        if uid != Some(&object.uid) {
            if work.is_some_and(is_rolled_back) { Wanted::Removed } else { Wanted::AsItIs }
        } else if is_anothers && self.proven(&object.id).is_none_or(|proven| proven.uid != object.uid) {
            Wanted::Removed
        } else {
            Wanted::Version(object)
        }
    }

    /// What each cluster is to get of an object that is `live` on the hub.
    pub fn pins(&self, live: &ReleasedObject, binding: &ResourceBinding, works: &[Arc<Work>]) -> PinnedRevisions {
        let mut pins = PinnedRevisions::of(&live.part);
        pins.is_recorded = true;
        let origins = binding.origins();
        let mut copies: BTreeMap<_, _> = targets(binding).into_keys().map(|cluster| (cluster, None)).collect();
        copies.extend(origins.iter().map(|origin| (origin.as_str(), None)));
        copies.extend(works.iter().map(|work| (work.cluster(), copy_in(std::slice::from_ref(work), work.cluster()))));
        for (cluster, work) in copies {
            let name = cluster.to_owned();
            let progress = self.clusters.get(cluster).filter(|it| it.waits_for.as_ref() == Some(&live.part.object));
            pins.asked.extend(
                progress
                    .and_then(|it| it.asked)
                    .filter(|_| !self.status.phase.has_ended())
                    .map(|it| (name.clone(), it)),
            );
            match self.wanted(&live.id, cluster, work, Some(&live.uid)) {
                Wanted::Version(object) => {
                    pins.restarts.insert(name.clone(), object.part.restart.clone());
                    if object.part.digest != live.part.digest {
                        pins.earlier.insert(name, (Timestamp::MIN, Some(object.part.clone())));
                    }
                }
                Wanted::AsItIs if work.is_some() => _ = pins.earlier.insert(name, (Timestamp::MIN, None)),
                Wanted::AsItIs => _ = pins.absent.insert(name, false),
                Wanted::Removed => _ = pins.absent.insert(name, true),
            }
        }
        pins
    }

    /// Keeps every copy of an object as it is, because the object cannot be compared with any revision.
    pub fn frozen(binding: &ResourceBinding, works: &[Arc<Work>]) -> PinnedRevisions {
        let mut pins = PinnedRevisions::default();
        pins.earlier = works.iter().map(|work| (work.cluster().to_owned(), (Timestamp::MIN, None))).collect();
        let unsent = targets(binding).into_keys().filter(|cluster| copy_in(works, cluster).is_none());
        pins.absent = unsent.map(|cluster| (cluster.to_owned(), false)).collect();
        pins
    }

    /// Whether the latest revision was given up, and has the object as it is on the hub.
    pub fn has_given_up(&self, live: &ReleasedObject) -> bool {
        let recorded = self.latest().and_then(|latest| latest.object(&live.id));
        self.status.phase.is_given_up() && recorded.is_some_and(|it| it.part.digest == live.part.digest)
    }
}
