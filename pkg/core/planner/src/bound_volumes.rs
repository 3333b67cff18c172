//! Reads from a Work whether bound claims, or a range of ordinals, keep its replicas in their cluster.

use convoy_api::{Cluster, Metadata, ResourceBinding, Work, copies_data, keys};
use convoy_safe_removal::{Anchor, MemberState, may_leave_claims};
use convoy_storage::ClaimSources;

use crate::ObservedState;
use crate::observed_state::has_answered;

/// Call this only for a member whose share differs from what it runs, because reading the manifest is costly.
pub(crate) fn note_anchor(
    member: &mut MemberState<'_>,
    binding: &ResourceBinding,
    work: &Work,
    observed: &ObservedState<'_>,
) {
    note_claims(member, binding, work, observed);
    if member.replicas() == 0 {
        return;
    }
    let has_range = binding.metadata.annotation(keys::ORDINAL_RANGES).is_some();
    if has_range {
        member.anchor.get_or_insert_default();
    }
    // Such a share moves whole, so the replicas whose claims are not bound yet stay with the others.
    if let Some(anchor) = member.anchor.as_mut().filter(|_| has_range || copies_data(&observed.template.object)) {
        anchor.all_stay = true;
    }
}

fn note_claims(member: &mut MemberState<'_>, binding: &ResourceBinding, work: &Work, observed: &ObservedState<'_>) {
    // The Work's manifest has the overrides, which may add a volume or rename a claim.
    let Some(manifest) = work.manifest() else { return };
    let (sources, cluster) = (ClaimSources::of(&manifest), observed.lasting(work.cluster()));
    let kind = &binding.spec.resource;
    if !sources.may_have_claims() || convoy_storage::holds_data(&kind.api_version, &kind.kind) {
        return;
    }
    member.would_lose_claims = sources.has_deleting_policy() && cluster.is_some_and(Cluster::has_unguarded_agent);
    let is_resting = member.replicas() == 0;
    if may_leave_claims(&observed.template.object) || is_resting && sources.deletes_when_scaled() {
        return;
    }
    let presumed = || Some(Anchor { claims: sources.presumed(), ..Anchor::default() }).filter(|it| it.claims.count > 0);
    member.anchor = match work.reported().map(|reported| &reported.claims) {
        Some(Some(claims)) if claims.count > 0 => Some(Anchor { claims: claims.clone(), ..Anchor::default() }),
        // An agent that does not report claims may have them all bound.
        Some(None) if presumed().is_some() => presumed(),
        _ if is_resting || has_answered(binding, work) => None,
        // A claim can become bound with no change to the workload's status, so an old report proves nothing.
        _ if cluster.is_some_and(Cluster::is_ready) => Some(Anchor { is_unconfirmed: true, ..Anchor::default() }),
        _ => presumed(),
    };
}
