//! Keeps the changes of a revision that failed from going out, although the objects on the hub still have them.
//!
//! A rollback leaves the hub's objects as they are. So a later revision that only changes another dependency, such as a
//! rotated Secret, is built without the failed changes. The Works also carry a mark, which outlasts the rollout's record.

use std::sync::Arc;

use convoy_api::{Metadata, RevisionOutcome, RolloutStatus, Work, WorkloadReference, keys};

use crate::revision::revision_mark;
use crate::{ObservedState, Part, RolloutState, Snapshot, Staging};

/// An object, and the digest of one version of it.
pub(crate) type Version = (WorkloadReference, String);

fn version(part: &Part) -> Version {
    (part.object.clone(), part.digest.clone())
}

/// Whether one of an object's Works says that the version with this digest has failed.
pub(crate) fn is_marked(works: &[Arc<Work>], digest: &str) -> bool {
    works.iter().filter(|work| !work.metadata.is_terminating()).any(|work| {
        work.metadata.annotation(keys::FAILED_REVISION).is_some_and(|mark| mark == revision_mark(work, digest))
    })
}

impl RolloutState {
    /// What the latest revision changed, if it was given up. With no good revision to compare with, that is its workload.
    fn given_up(&self) -> Vec<Version> {
        let Some(latest) = self.snapshots.get(&self.status.revision).filter(|_| self.status.phase.is_given_up()) else {
            return Vec::new();
        };
        match self.snapshots.get(&self.status.good_revision) {
            Some(good) => {
                latest.parts().map(version).filter(|it| !good.parts().any(|old| version(old) == *it)).collect()
            }
            None => vec![version(&latest.workload)],
        }
    }

    /// What the latest revision leaves out.
    fn withheld(&self) -> &[Version] {
        let latest = self.snapshots.get(&self.status.revision).filter(|_| self.status.withheld_revision > 0);
        latest.map_or(&[], |latest| &latest.withheld)
    }

    pub(crate) fn has_failed(&self, digest: &str) -> bool {
        self.given_up().iter().chain(self.withheld()).any(|(_, failed)| failed == digest)
    }

    /// The good revision with the `live` versions of the dependencies that had no part in the failure. Returns `None` if
    /// the workload or a failed dependency has been edited, because that edit may be the fix.
    pub(crate) fn without_failed(&self, live: &Snapshot) -> Option<Snapshot> {
        let (latest, good) =
            (self.snapshots.get(&self.status.revision)?, self.snapshots.get(&self.status.good_revision)?);
        let is_first = self.status.withheld_revision == 0;
        let failed = if is_first { self.given_up() } else { self.withheld().to_vec() };
        let is_failed = |part: &Part| failed.contains(&version(part));
        let is_same_workload = is_failed(&live.workload) || live.workload.digest == latest.workload.digest;
        if failed.is_empty() || !is_same_workload || live.parts().filter(|part| is_failed(part)).count() < failed.len()
        {
            return None;
        }
        let newest = |old: &Part| live.part(&old.id()).filter(|part| !is_failed(part)).unwrap_or(old).clone();
        let (workload, dependencies) = (newest(&good.workload), good.dependencies.iter().map(newest).collect());
        let snapshot = Snapshot { workload, dependencies, needs: good.needs.clone(), withheld: failed };
        (!is_first || !good.includes(&snapshot)).then_some(snapshot)
    }
}

impl Staging<'_> {
    /// Whether the Works say that a part of the live snapshot has failed, in a rollout that was not another workload's.
    pub(crate) fn is_marked_as_failed(&self, observed: &ObservedState<'_>) -> bool {
        let is_own = |part: &Part| !(self.sharers_of)(&part.id()).iter().any(|(_, status)| status.has_failed_changes());
        let mut dependencies = self.live.dependencies.iter();
        is_marked(observed.works, &self.live.workload.digest)
            || dependencies.any(|part| is_marked(&(self.works_of)(&part.id()), &part.digest) && is_own(part))
    }

    /// Whether a failure since the last good revision is in the record, or a user has just asked for another try.
    pub(crate) fn knows_of_failure(&self, status: &RolloutStatus) -> bool {
        let mut since_good = status.revisions.iter().filter(|revision| revision.number > status.good_revision);
        status.has_failed_changes()
            || since_good.any(|it| matches!(it.outcome, RevisionOutcome::Failed | RevisionOutcome::Undone))
            || self.spec.request.as_ref().is_some_and(|request| request.attempt + 1 == status.attempt)
    }
}
