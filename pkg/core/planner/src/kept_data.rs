//! The hub's part in keeping stored data: which claims keep their Works, and what a Work says about its removal.
//!
//! The member's executor keeps every bound claim unless the Work says that the user asked for its deletion.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, RemovalCause, ResourceBinding, ScalingMark, Work, keys};
use convoy_safe_removal::{MemberState, RemovalInputs, Sharing};
use convoy_storage::{CLAIM, ClaimSources, DEFINITION, holds_data, is_kind, is_stored_data};
use serde_json::json;

use crate::observed_state::reflected;
use crate::{ObservedState, Template};

fn sources_of(work: &Work) -> ClaimSources {
    let manifest = work.manifest();
    ClaimSources::of(&manifest.unwrap_or_default())
}

/// The Work as it must be stored before it is deleted. The cause is left out where it changes nothing in the
/// member, since storing it costs a write.
pub fn with_removal_cause(
    work: &Arc<Work>,
    cause: Option<RemovalCause>,
    binding: Option<&ResourceBinding>,
) -> Arc<Work> {
    let Some(object) = cause.and(convoy_work::render::template_of(work)) else {
        return if work.removal_cause().is_some() { annotated(work, None).into() } else { work.clone() };
    };
    let (is_data, sources) = (holds_data(&object.api_version, &object.kind), sources_of(work));
    let matters = is_data
        || is_kind(&object.api_version, &object.kind, DEFINITION)
        || sources.has_deleting_policy()
        || sources.is_custom;
    let mut marked = annotated(work, cause.filter(|_| matters));
    if let Some(binding) = binding.filter(|_| is_data) {
        // `preserveResourcesOnDeletion` may have been set only to restrain an agent that does not keep data by itself.
        marked.spec.preserve_resources_on_deletion = Some(binding.spec.preserve_resources_on_deletion == Some(true));
    }
    marked.into()
}

fn annotated(work: &Work, cause: Option<RemovalCause>) -> Work {
    let mut work = work.clone();
    work.metadata.set_annotation(keys::REMOVAL_CAUSE, cause.map(RemovalCause::as_str));
    work
}

/// The clusters where a claim or a volume keeps its Work although the binding no longer names them.
///
/// A dependency that no workload needs any more stays where it was last in use, so that deleting it on the hub still
/// deletes it there. So does one whose agent would delete it with its Work.
pub(crate) fn resting_places<'a>(binding: &ResourceBinding, observed: &ObservedState<'a>) -> BTreeSet<&'a str> {
    let (spec, kind) = (&binding.spec, &binding.spec.resource);
    if !holds_data(&kind.api_version, &kind.kind) {
        return BTreeSet::new();
    }
    let is_unused = spec.placement.is_none() && spec.required_by.iter().all(|parent| parent.clusters.is_empty());
    let rests = |work: &&Work| {
        !work.metadata.is_terminating()
            && work.reported().is_some_and(|reported| reported.status.is_some())
            && is_stored_data(&kind.api_version, &kind.kind, &json!({"status": reflected(work)}))
            && (is_unused || observed.lasting(work.cluster()).is_some_and(Cluster::has_unguarded_agent))
    };
    observed.copies().filter(rests).map(Work::cluster).collect()
}

/// Whether the template is a claim that exists in some member already. Such a claim follows a workload to a new
/// cluster only once the workload has a Work there. Otherwise a move that is held would provision an empty volume.
pub(crate) fn is_placed_claim(observed: &ObservedState<'_>) -> bool {
    is_kind(&observed.template.reference.api_version, &observed.template.reference.kind, CLAIM)
        && !observed.works.is_empty()
}

impl Template {
    /// The template with the marks that make its copy show in `convoyctl leftovers`.
    pub(crate) fn as_leftover(&self) -> Self {
        let (mut object, mut meta) = (self.object.clone(), self.meta.clone());
        let reason = "no workload uses it there; deleting it on the hub deletes it";
        meta.set_label(keys::LEFTOVER, Some("true"));
        meta.set_annotation(keys::LEFTOVER_REASON, Some(reason));
        convoy_work::render::metadata_map(&mut object, "labels").insert(keys::LEFTOVER.into(), "true".into());
        convoy_work::render::metadata_map(&mut object, "annotations")
            .insert(keys::LEFTOVER_REASON.into(), reason.into());
        Self { object, meta, reference: self.reference.clone(), user_hash: self.user_hash.clone() }
    }
}

/// Whether the member goes down to `replicas` because the user scaled the template down, and not because of a move.
/// `removal` has the shares that the clusters are to run for now.
pub(crate) fn is_users_scaling(
    removal: &RemovalInputs<'_>,
    member: &MemberState<'_>,
    work: &Work,
    replicas: i32,
) -> bool {
    let decrease = work.scaling_mark().map_or(0, |mark| mark.total.saturating_sub(removal.replicas));
    let stays_a_full_copy = removal.sharing == Sharing::Whole && replicas > 0;
    let is_taken_over = !stays_a_full_copy && removal.members.iter().any(|other| removal.grows(other));
    (1..=decrease).contains(&(member.replicas() - replicas)) && !is_taken_over
}

/// Marks the `new` Work so that its member keeps the claims of the replicas that a move takes away.
pub(crate) fn scaling_mark(
    template: &Template,
    total: i32,
    old: Option<&Work>,
    new: &Work,
    is_by_user: bool,
) -> Option<ScalingMark> {
    if convoy_api::loose::items(&template.object["spec"]["volumeClaimTemplates"]).is_empty() {
        return None;
    }
    let (replicas, before) = (sources_of(new).replicas, old.filter(|old| !old.is_only_dry_run()));
    let keep_from = match before {
        Some(old) if sources_of(old).replicas > replicas && !is_by_user => Some(replicas),
        // The member may not have applied an earlier move yet, so the mark outlasts later changes.
        _ => before.and_then(Work::scaling_mark).and_then(|mark| mark.keep_from).map(|index| index.max(replicas)),
    };
    Some(ScalingMark { total, keep_from })
}
