//! Decides which policy claims a template.

use std::cmp::Reverse;
use std::sync::Arc;

use convoy_api::{
    GroupVersionKind, Metadata, ObjectMeta, OverridePolicy, Preemption, PropagationPolicy, ResourceSelector,
    TemplateId, keys,
};
use convoy_selector::{Rank, Subject};

/// A policy's claim, which is stored in labels and annotations on a template and its binding. `namespace` is empty for
/// a ClusterPropagationPolicy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub id: String,
}

impl Claim {
    pub fn by(policy: &PropagationPolicy) -> Self {
        let meta = &policy.metadata;
        // A policy stored while no webhook ran has no permanent id.
        let id = meta.label(keys::of_policy(meta.namespace()).id).unwrap_or(meta.uid());
        Self { namespace: meta.namespace().to_owned(), name: meta.name().to_owned(), id: id.to_owned() }
    }

    pub fn on(meta: &ObjectMeta) -> Option<Self> {
        keys::POLICY_KEYS.iter().find_map(|keys| {
            let text = |key: Option<&str>| key.and_then(|key| meta.annotation(key)).unwrap_or_default().to_owned();
            Some(Self {
                id: meta.label(keys.id)?.to_owned(),
                namespace: text(keys.namespace),
                name: text(Some(keys.name)),
            })
        })
    }

    /// Writes this claim's labels and annotations on the object, and removes those of any other claim. With `None`,
    /// removes them all.
    pub fn mark(claim: Option<&Self>, meta: &mut ObjectMeta) {
        for keys in &keys::POLICY_KEYS {
            let claim = claim.filter(|claim| keys::of_policy(&claim.namespace) == keys);
            // Karmada 1.9 also puts the policy's namespace and name in labels. Keep those until the claim changes.
            if meta.label(keys.id) != claim.map(|claim| claim.id.as_str()) {
                for key in keys.namespace.into_iter().chain([keys.name]) {
                    meta.set_label(key, None);
                }
            }
            meta.set_label(keys.id, claim.map(|claim| claim.id.as_str()));
            meta.set_annotation(keys.name, claim.map(|claim| claim.name.as_str()));
            if let Some(key) = keys.namespace {
                meta.set_annotation(key, claim.map(|claim| claim.namespace.as_str()));
            }
        }
    }
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", keys::of_policy(&self.namespace).kind, self.namespace, self.name)
    }
}

/// How a policy selects a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub rank: Rank,
    /// The version that the selector names, in which the template is propagated.
    pub kind: GroupVersionKind,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub policy: Arc<PropagationPolicy>,
    pub selection: Selection,
}

/// Returns the policy's most specific match for the template, if there is one. A wildcard reads the template at
/// `preferred_version`. `usable` says whether a selector can take the template at an API version.
pub fn selection(
    policy: &PropagationPolicy,
    id: &TemplateId,
    meta: &ObjectMeta,
    preferred_version: &str,
    usable: impl Fn(&ResourceSelector, &GroupVersionKind) -> bool,
) -> Option<Selection> {
    if !["", &id.namespace].contains(&policy.metadata.namespace()) {
        return None;
    }
    let selections = policy.spec.resource_selectors.iter().filter_map(|selector| {
        let api_version = if selector.is_wildcard() { preferred_version } else { &selector.api_version };
        if api_version.is_empty() || convoy_api::split_api_version(api_version).0 != id.group {
            return None;
        }
        let labels = meta.labels();
        let subject = Subject { api_version, kind: &id.kind, namespace: &id.namespace, name: &id.name, labels };
        let (rank, kind) = (convoy_selector::rank(selector, &subject)?, GroupVersionKind::new(api_version, &id.kind));
        let is_taken = !selector.is_wildcard() || crate::wildcard::takes(&kind, meta, selector.is_narrowed());
        (is_taken && usable(selector, &kind)).then_some(Selection { rank, kind })
    });
    selections.min_by_key(|selection| Reverse(selection.rank))
}

/// Chooses the policy that claims a template. The policy that holds the claim keeps it for as long as it selects the
/// template, unless it is preempted. Otherwise the best candidate wins.
pub fn choose_policy<'a>(
    candidates: &'a [Candidate],
    held_by: Option<&Claim>,
    preemption: bool,
) -> Option<&'a Candidate> {
    let live = || candidates.iter().filter(|candidate| !candidate.policy.metadata.is_terminating());
    let order = |candidate: &&'a Candidate| {
        let (meta, spec) = (&candidate.policy.metadata, &candidate.policy.spec);
        (meta.namespace().is_empty(), Reverse(spec.priority), Reverse(candidate.selection.rank), meta.name())
    };
    let Some(holder) = live().find(|candidate| held_by == Some(&Claim::by(&candidate.policy))) else {
        return live().min_by_key(order);
    };
    let standing = |policy: &PropagationPolicy| (!policy.metadata.namespace().is_empty(), policy.spec.priority);
    let preemptors = live().filter(|candidate| {
        preemption
            && candidate.policy.spec.preemption == Preemption::Always
            && candidate.selection.rank == Rank::Name
            && standing(&candidate.policy) > standing(&holder.policy)
    });
    preemptors.min_by_key(order).or(Some(holder))
}

/// Returns the first of a policy's `dependentOverrides` that does not exist. `find` looks up an override policy by
/// namespace and name.
pub fn missing_override(
    policy: &PropagationPolicy,
    find: impl Fn(&str, &str) -> Option<Arc<OverridePolicy>>,
) -> Option<&str> {
    let mut names = policy.spec.dependent_overrides.iter().map(String::as_str);
    names.find(|name| find(policy.metadata.namespace(), name).is_none())
}
