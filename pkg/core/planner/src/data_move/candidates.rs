//! Which held copies can move with their claims or ordinals, and to where.

use convoy_api::{CarriedClaims, Cluster, Metadata, ResourceBinding, copies_data, keys};
use convoy_safe_removal::{MemberState, RemovalInputs};
use convoy_storage::ClaimSources;

use crate::ObservedState;

pub const WHOLE_SHARES_ONLY: &str = "a StatefulSet has one range of ordinals, and a claim is not merged with another, so \
    only a cluster's whole share can move, to a cluster that has none. Place it so, with its policy or `convoyctl move`";

pub(super) struct Candidate<'a> {
    pub to: &'a str,
    pub replicas: i32,
    pub claims: Option<CarriedClaims>,
}

pub(super) fn may_apply(binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
    copies_data(&observed.template.object) || binding.metadata.annotation(keys::ORDINAL_RANGES).is_some()
}

/// Returns `None` if the member has nothing to hand over in this way, and otherwise the move or what prevents it. `only`
/// is the destination of a move that has begun.
pub(super) fn examine<'a>(
    source: &MemberState<'a>,
    only: Option<&str>,
    removal: &RemovalInputs<'a>,
    binding: &ResourceBinding,
    observed: &ObservedState<'_>,
) -> Option<Result<Candidate<'a>, String>> {
    let has_claims = source.anchor.as_ref()?.claims.count > 0;
    let is_free = source.is_released || source.is_purged_directly();
    if is_free || !removal.has_surplus(source) || has_claims && !copies_data(&observed.template.object) {
        return None;
    }
    let replicas = if removal.is_divided() { source.replicas().min(removal.replicas) } else { removal.replicas };
    let takers = removal.members.iter().filter(|member| {
        member.deployed.is_none()
            && member.share >= Some(replicas.max(1))
            && only.is_none_or(|name| name == member.cluster)
            && observed.lasting(member.cluster).is_some()
    });
    let Some(taker) = takers.min_by_key(|member| member.share).filter(|_| source.share.is_none()) else {
        return Some(Err(WHOLE_SHARES_ONLY.to_owned()));
    };
    let claims = has_claims.then(|| claims_to_carry(source, taker.cluster, binding, observed)).transpose();
    Some(claims.map(|claims| Candidate { to: taker.cluster, replicas, claims }))
}

pub(super) fn claims_to_carry(
    source: &MemberState<'_>,
    to: &str,
    binding: &ResourceBinding,
    observed: &ObservedState<'_>,
) -> Result<CarriedClaims, String> {
    let kind = &binding.spec.resource;
    if convoy_interpreter::runs_once(&kind.api_version, &kind.kind) {
        return Err("it runs only once, so it stays with its claims until it has finished".to_owned());
    }
    let is_outdated = |name: &&str| observed.lasting(name).is_some_and(Cluster::has_unguarded_agent);
    if let Some(cluster) = [source.cluster, to].into_iter().find(is_outdated) {
        return Err(format!("the agent of {cluster} cannot take part in a copy; upgrade it"));
    }
    let manifest = observed.work_in(source.cluster).and_then(convoy_api::Work::manifest).unwrap_or_default();
    let carried = source.anchor.as_ref().and_then(|anchor| ClaimSources::of(&manifest).carried(&anchor.claims));
    carried.ok_or_else(|| {
        "its operator has made claims that its manifest does not name, and would not take up copies of them. Move its data \
         with that operator's own means"
            .to_owned()
    })
}
