//! Lazy activation: decides whether a policy's current spec applies to a template yet. A Lazy policy takes effect only
//! when the template is next edited.
//!
//! The answer comes from stored objects alone, so it is the same after a restart.

use convoy_api::{Labels, Metadata, ObjectMeta, PropagationPolicy, ResourceBinding, fingerprint, keys};
use serde_json::json;

use crate::Claim;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Active,
    /// The binding stays as it is. The template hash that it records is used to detect the next edit.
    Unchanged,
    /// The template has no claimed binding, so the hash that detects the next edit is recorded on the template.
    Dormant,
}

/// A hash of the template that changes with each edit by a user, but not when Convoy or Karmada writes its own labels
/// and annotations.
pub fn user_hash(meta: &ObjectMeta, content_hash: &str) -> String {
    let by_user = |map: &Labels| -> Labels {
        let is_ours =
            |key: &str| key.contains(".karmada.io") && key != keys::SKIP_AUTO_PROPAGATION || key == keys::DORMANT_HASH;
        map.iter().filter(|(key, _)| !is_ours(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    fingerprint(&json!([content_hash, by_user(meta.labels()), by_user(meta.annotations())]))
}

/// The value that a binding records in order to detect the next edit of its template.
///
/// This is normally the template's hash. But more people can read bindings than Secrets, and a hash would let them test
/// guesses at a Secret's data. A Secret has no status, so its resource version is used instead.
pub fn edit_mark(template: &ObjectMeta, kind: &str, user_hash: &str) -> String {
    if kind == "Secret" { version_mark(template) } else { user_hash.to_owned() }
}

/// Whether the template has been edited since the binding was last updated from it.
pub fn is_edited(template: &ObjectMeta, content_hash: &str, binding: &ResourceBinding) -> bool {
    let mark = binding.metadata.annotation(keys::TEMPLATE_HASH);
    mark.is_none_or(|mark| mark != user_hash(template, content_hash) && mark != version_mark(template))
}

fn version_mark(template: &ObjectMeta) -> String {
    format!("version-{}", template.version())
}

pub fn activation(
    policy: &PropagationPolicy,
    template: &ObjectMeta,
    user_hash: &str,
    binding: Option<&ResourceBinding>,
) -> Activation {
    let edited_since = |mark: &str| mark != user_hash && mark != version_mark(template);
    if policy.spec.activation_preference.is_none() {
        return Activation::Active;
    }
    if let Some(binding) = binding.filter(|binding| Claim::on(&binding.metadata).is_some()) {
        // Moving the claim changes a Secret's resource version, which is no edit. The claim's write therefore puts the
        // hash on the Secret itself, where only the Secret's readers see it.
        let edited = binding.metadata.annotation(keys::TEMPLATE_HASH).is_some_and(edited_since)
            && template.annotation(keys::DORMANT_HASH) != Some(user_hash);
        return if edited { Activation::Active } else { Activation::Unchanged };
    }
    // Compare resource versions, because timestamps have whole seconds and so cannot order two objects that were
    // created by one `kubectl apply`.
    let is_newer = || template.version() > spec_version(policy);
    let edited = template.annotation(keys::DORMANT_HASH).map_or_else(is_newer, edited_since);
    if edited { Activation::Active } else { Activation::Dormant }
}

/// The resource version at which the policy got its current spec, before status writes increased it.
pub(crate) fn spec_version(policy: &PropagationPolicy) -> u64 {
    let current = policy.status.as_ref().filter(|status| status.observed_generation == policy.metadata.generation());
    let recorded = current.and_then(|status| status.spec_resource_version.parse().ok());
    recorded.unwrap_or(policy.metadata.version())
}
