//! The Works of an object that is deleted on the hub, while a revision in use still has it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Author, Metadata, TemplateId, Work, keys};
use convoy_scheduler::Fleet;

use super::state::{Wanted, copy_in};
use super::{ReleaseState, ReleasedObject};
use crate::revision_pins::Ingredients;
use crate::{Planner, WorkPlan, abandoned_works, targets, with_removal_cause};

fn has_restricted_author(object: &ReleasedObject) -> bool {
    let overrides = object.part.overrides.iter().map(|policy| &policy.metadata);
    overrides.chain([&object.binding.metadata]).any(|meta| Author::restricted(meta).is_some())
}

pub(super) fn share_in(work: &Work) -> Option<i32> {
    work.metadata.annotation(keys::REPLICAS)?.parse().ok()
}

impl ReleaseState {
    /// The clusters that have the object, had it when it was deleted, or were to get it from a revision that is under way.
    pub(super) fn shares_of_deleted<'a>(
        &'a self,
        id: &TemplateId,
        works: &'a [Arc<Work>],
    ) -> BTreeMap<&'a str, Option<i32>> {
        let coming =
            self.snapshots.values().filter_map(|snapshot| snapshot.object(id)).filter(|it| !self.is_proven(it));
        let mut shares: BTreeMap<_, _> = coming.flat_map(|object| targets(&object.binding)).collect();
        let departed = self.latest().and_then(|latest| latest.departed(id));
        shares.extend(departed.iter().flat_map(|it| &it.shares).map(|(cluster, share)| (cluster.as_str(), *share)));
        shares.extend(works.iter().map(|work| (work.cluster(), share_in(work))));
        shares
    }
}

impl Planner {
    /// Removes the object as its deletion reaches each cluster, and restores it where that is rolled back. `needed_in` has
    /// the clusters of the workloads that use it.
    ///
    /// A team's permissions cannot be checked against a template that is gone. So of what a team's policies send, only a
    /// good version is written, which has passed that check before.
    pub fn works_of_deleted(
        &self,
        state: &ReleaseState,
        id: &TemplateId,
        works: &[Arc<Work>],
        needed_in: &BTreeSet<String>,
        fleet: &Fleet,
        new_id: impl Fn() -> String,
    ) -> WorkPlan {
        let mut plan = WorkPlan { removals: abandoned_works(works, fleet, false), ..WorkPlan::default() };
        let mut shares: BTreeMap<_, _> = needed_in.iter().map(|cluster| (cluster.as_str(), None)).collect();
        shares.extend(state.shares_of_deleted(id, works));
        for (name, replicas) in shares {
            let Some(cluster) = fleet.get(name).filter(|cluster| !cluster.is_leaving()) else { continue };
            let (stored, copy) = (works.iter().find(|work| work.cluster() == name), copy_in(works, name));
            match (state.wanted(id, name, copy, None), stored) {
                (Wanted::Removed, Some(work)) => plan.removals.push(with_removal_cause(work, None, None)),
                (Wanted::Version(_), Some(work)) if copy.is_none() => {
                    plan.revivals.extend(work.withheld_removal().map(|_| work.clone()));
                }
                (Wanted::Version(object), _)
                    if (state.is_proven(object) || !has_restricted_author(object))
                        && copy.is_none_or(|work| !object.part.is_sent_in(work)) =>
                {
                    let (template, part) = (object.template(), &object.part);
                    let (digest, restart) = (Some(part.digest.as_str()), Some(part.restart.token.as_str()));
                    let from =
                        Ingredients { digest, restart, ..Ingredients::of_part(part, &template, &object.binding) };
                    match self.render(from, cluster, replicas, copy, &new_id) {
                        Ok(work) => plan.writes.push(work),
                        Err(error) => _ = plan.failures.insert(name.to_owned(), error.to_string()),
                    }
                }
                _ => {}
            }
        }
        plan
    }
}
