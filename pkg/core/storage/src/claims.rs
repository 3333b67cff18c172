//! Which claims a workload has, and what becomes of them when it shrinks or goes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use convoy_api::loose::{items, text};
use convoy_api::{BoundClaims, CarriedClaims, Quantity, RemovalCause, ScalingMark, split_api_version};
use serde_json::Value;

/// A Work's status and a binding's messages must stay small, however many replicas there are.
const MOST_NAMED: usize = 10;

/// What a workload's manifest says about its claims.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct ClaimSources {
    /// The claims that its pods mount by name, each with the name of its volume.
    named: BTreeMap<String, String>,
    /// For each claim template, the start of its claims' names. The pod's ordinal follows.
    prefixes: Vec<String>,
    first_ordinal: i64,
    pub replicas: i32,
    deletes_when_deleted: bool,
    deletes_when_scaled: bool,
    /// An operator may make claims for a custom resource that its manifest does not mention.
    pub is_custom: bool,
    pub is_namespaced: bool,
}

/// What Convoy does with one claim before it deletes a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimFate {
    /// Convoy protects it from the garbage collector, and marks it as a leftover.
    Keep,
    /// The user's `whenScaled: Delete` calls for its deletion, but no StatefulSet will be there to see to it.
    Delete,
    /// It is not the workload's, or Kubernetes deletes it as the user's retention policy says.
    Ignore,
}

/// Finds `persistentVolumeClaim.claimName` at any depth, since every kind keeps its pod templates somewhere else.
fn collect_named(value: &Value, named: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(fields) => {
            let name = value["persistentVolumeClaim"]["claimName"].as_str();
            named.extend(name.filter(|name| !name.is_empty()).map(|name| (name.into(), text(&value["name"]).into())));
            for field in fields.values() {
                collect_named(field, named);
            }
        }
        Value::Array(values) => values.iter().for_each(|item| collect_named(item, named)),
        _ => {}
    }
}

/// Whether the claim is a pod's generic ephemeral volume, which by definition ends with the pod.
pub fn is_ephemeral(claim: &Value) -> bool {
    let name = text(&claim["metadata"]["name"]);
    items(&claim["metadata"]["ownerReferences"]).iter().any(|owner| {
        let volume = name.strip_prefix(text(&owner["name"])).and_then(|rest| rest.strip_prefix('-'));
        owner["kind"] == "Pod" && owner["controller"] == true && volume.is_some()
    })
}

impl ClaimSources {
    pub fn of(manifest: &Value) -> Self {
        let (spec, name) = (&manifest["spec"], text(&manifest["metadata"]["name"]));
        let templates: Vec<_> =
            items(&spec["volumeClaimTemplates"]).iter().map(|claim| text(&claim["metadata"]["name"])).collect();
        let is_namespaced = !text(&manifest["metadata"]["namespace"]).is_empty();
        let mut named = BTreeMap::new();
        if is_namespaced {
            collect_named(spec, &mut named);
        }
        // A claim template replaces the pod's volume of the same name.
        named.retain(|_, volume| !templates.contains(&volume.as_str()));
        let (group, policy) =
            (split_api_version(text(&manifest["apiVersion"])).0, &spec["persistentVolumeClaimRetentionPolicy"]);
        Self {
            named,
            prefixes: templates.iter().map(|template| format!("{template}-{name}-")).collect(),
            first_ordinal: spec["ordinals"]["start"].as_i64().unwrap_or(0),
            replicas: spec["replicas"].as_i64().map_or(1, |count| count.try_into().unwrap_or(0)),
            deletes_when_deleted: policy["whenDeleted"] == "Delete",
            deletes_when_scaled: policy["whenScaled"] == "Delete",
            is_custom: group.contains('.') && !group.ends_with(".k8s.io"),
            is_namespaced,
        }
    }

    pub fn has_templates(&self) -> bool {
        !self.prefixes.is_empty()
    }

    pub fn may_have_claims(&self) -> bool {
        self.is_custom || self.names_claims()
    }

    /// Whether Kubernetes would delete claims if the workload were deleted or shrunk with no precaution.
    pub fn has_deleting_policy(&self) -> bool {
        self.has_templates() && (self.deletes_when_deleted || self.deletes_when_scaled)
    }

    /// Whether scaling down deletes the claims, so that a copy at zero replicas has no data to return to.
    pub fn deletes_when_scaled(&self) -> bool {
        self.deletes_when_scaled && self.named.is_empty()
    }

    pub fn mounts(&self, claim: &str) -> bool {
        self.named.contains_key(claim)
    }

    /// Which replica a claim was made for, counted from zero. `None` if it is not from a claim template.
    pub fn index_of(&self, claim: &str) -> Option<i32> {
        let ordinal = |prefix: &String| {
            let digits = claim.strip_prefix(prefix.as_str())?;
            digits.parse::<i64>().ok().filter(|ordinal| *ordinal >= 0 && ordinal.to_string() == digits)
        };
        let index = self.prefixes.iter().find_map(ordinal)?.saturating_sub(self.first_ordinal);
        // A claim below the first ordinal belongs to no replica, like one above the last.
        Some(if index < 0 { i32::MAX - 1 } else { index.try_into().unwrap_or(i32::MAX - 1) })
    }

    /// The claims that the workload has if all are bound. It stands in for a report that the member cannot give.
    pub fn presumed(&self) -> BoundClaims {
        let (replicas, listed) = (self.replicas.max(1), i32::try_from(MOST_NAMED).unwrap_or(i32::MAX));
        let ordinals = (0..replicas.min(listed)).map(|index| self.first_ordinal.saturating_add(index.into()));
        let templated = ordinals.flat_map(|ordinal| self.prefixes.iter().map(move |start| format!("{start}{ordinal}")));
        let count = |all: usize| i32::try_from(all).unwrap_or(i32::MAX);
        BoundClaims {
            names: self.named.keys().cloned().chain(templated).take(MOST_NAMED).collect(),
            count: count(self.prefixes.len()).saturating_mul(replicas).saturating_add(count(self.named.len())),
            ..BoundClaims::default()
        }
    }

    /// Sums up the workload's bound claims for its Work's status. `claims` are all of its namespace, and `is_operated`
    /// says whether a claim is owned by the workload, or mounted by a pod that the workload owns.
    pub fn bound(&self, claims: &[Value], is_operated: impl Fn(&Value) -> bool) -> BoundClaims {
        let (mut names, mut replicas, mut is_shared, mut capacity) = (BTreeSet::new(), 0, false, 0_i64);
        for claim in claims.iter().filter(|claim| crate::is_bound(claim) && !is_ephemeral(claim)) {
            let (meta, name) = (&claim["metadata"], text(&claim["metadata"]["name"]));
            let is_left = meta["labels"][convoy_api::keys::LEFTOVER].is_string();
            match self.index_of(name) {
                _ if meta["deletionTimestamp"].is_string() => continue,
                Some(index) if index >= self.replicas && (is_left || index == i32::MAX - 1) => continue,
                Some(index) => replicas = replicas.max(index + 1),
                None if self.mounts(name) || is_operated(claim) => is_shared = true,
                None => continue,
            }
            names.insert(name.to_owned());
            let size = text(&claim["status"]["capacity"]["storage"]).parse().map_or(0, Quantity::units);
            capacity = capacity.saturating_add(size);
        }
        BoundClaims {
            count: names.len().try_into().unwrap_or(i32::MAX),
            replicas: (!names.is_empty() && !is_shared).then_some(replicas),
            names: names.into_iter().take(MOST_NAMED).collect(),
            capacity,
        }
    }

    /// Whether the manifest names claims, one by one or through a template.
    pub fn names_claims(&self) -> bool {
        self.has_templates() || !self.named.is_empty()
    }

    /// The claims that a move carries. `None` if some of the `bound` ones are an operator's, which the manifest does not
    /// name, and which the operator in another cluster would not take up.
    pub fn carried(&self, bound: &BoundClaims) -> Option<CarriedClaims> {
        let count = usize::try_from(bound.count).unwrap_or(0);
        let is_all_named = bound.names.iter().all(|name| self.mounts(name) || self.index_of(name).is_some())
            && (self.has_templates() || count <= self.named.len());
        // With a shared claim among them, the report does not say up to which replica there are claims.
        let ordinals = bound.replicas.unwrap_or(bound.count).max(self.replicas);
        let (named, prefixes) = (self.named.clone(), self.prefixes.clone());
        is_all_named.then_some(CarriedClaims { named, prefixes, first_ordinal: self.first_ordinal, ordinals })
    }

    /// The replicas whose claims must be protected before the member's object shrinks to `remaining`.
    pub fn moved_replicas(&self, remaining: i32, mark: Option<ScalingMark>, is_repair: bool) -> Option<Range<i32>> {
        let first = if is_repair { remaining } else { mark?.keep_from?.max(remaining) };
        Some(first..self.replicas).filter(|moved| !moved.is_empty())
    }

    /// Whether a leftover claim is in use again, now that this workload is applied by the Work of that name.
    pub fn takes_back(&self, claim: &Value, work_name: &str) -> bool {
        claim["metadata"]["annotations"][convoy_api::keys::LEFT_BY] == work_name
            && self.index_of(text(&claim["metadata"]["name"])).is_none_or(|index| index < self.replicas)
    }

    /// What becomes of a claim when the workload is deleted from the member. `is_owned` says whether the garbage
    /// collector would delete the claim with the workload.
    pub fn fate(&self, claim: &Value, is_owned: bool, cause: Option<RemovalCause>) -> ClaimFate {
        let index = self.index_of(text(&claim["metadata"]["name"]));
        let is_by_policy = match index {
            Some(_) => self.deletes_when_deleted,
            // A StatefulSet owns its claims only under `whenDeleted: Delete`, also one that an operator made.
            None => items(&claim["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "StatefulSet"),
        };
        let is_running = index.is_some_and(|index| index < self.replicas);
        let is_left = claim["metadata"]["labels"][convoy_api::keys::LEFTOVER].is_string();
        match cause {
            _ if claim["metadata"]["deletionTimestamp"].is_string() || is_ephemeral(claim) => ClaimFate::Ignore,
            _ if index.is_none() && !is_owned => ClaimFate::Ignore,
            Some(RemovalCause::TemplateDeleted) if is_by_policy && is_owned => ClaimFate::Ignore,
            Some(RemovalCause::ScaledDown) if self.deletes_when_scaled && is_running && !is_left => ClaimFate::Delete,
            _ => ClaimFate::Keep,
        }
    }
}
