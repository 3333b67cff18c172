//! Decides which planned Works need the permission of a restricted author, and what that author must be allowed to write.
//!
//! A restricted author is anyone who wrote a policy and is not a fleet administrator. The hub writes to members with full
//! permissions, so without this check a policy would let its author do there what the hub would refuse them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Author, ConflictResolution, Metadata, Quantity, ResourceBinding, Tenancy, Work, keys};
use serde_json::Value;

use crate::{ObservedState, Planner};

/// A manifest that may be sent only if each of its authors could have written it on the hub.
#[derive(PartialEq)]
pub struct Proposal {
    pub authors: BTreeSet<Author>,
    pub object: Value,
    /// The object before overrides, if a restricted author's override has changed it.
    pub original: Option<Value>,
}

/// Why a cluster does not get the manifest that was planned for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

/// Where the Works of one template may not go, or may not change.
#[derive(Default)]
pub struct Limits {
    pub tenancy: Option<Tenancy>,
    /// By cluster.
    pub refused: BTreeMap<String, Refusal>,
}

/// Records the Tenant's limits in the binding, and takes back an overwrite that its author may not ask for.
pub(crate) fn confine(binding: &mut ResourceBinding, tenancy: Option<Tenancy>) {
    let is_restricted = binding.spec.placement.is_some() && binding.metadata.annotation(keys::AUTHOR).is_some();
    if is_restricted && !tenancy.as_ref().is_some_and(|tenancy| tenancy.allow_overwrite) {
        binding.spec.conflict_resolution = ConflictResolution::Abort;
    }
    binding.spec.tenancy = tenancy;
}

pub fn override_authors(work: &Work) -> BTreeSet<Author> {
    work.metadata
        .annotation(keys::OVERRIDE_AUTHORS)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// The restricted authors of the policies that send the object to this cluster: its own policy, and those of the
/// workloads that need it there. There are none if a fleet administrator's policy sends it there too.
fn senders(binding: &ResourceBinding, parents: &[Arc<ResourceBinding>], cluster: &str) -> BTreeSet<Author> {
    let placed = parents.iter().map(Arc::as_ref).chain([binding]).filter(|it| it.spec.placement.is_some());
    let mut sending: Vec<_> =
        placed.filter(|it| it.spec.clusters.iter().any(|target| target.name == cluster)).collect();
    if sending.is_empty() {
        sending.push(binding);
    }
    sending.iter().map(|it| Author::restricted(&it.metadata)).collect::<Option<_>>().unwrap_or_default()
}

impl Planner {
    /// Returns none if no restricted author has a part in the Work, or if only its replicas and its bookkeeping change.
    /// So scaling never waits for a check.
    pub(crate) fn proposals(
        &self,
        work: &Work,
        binding: &ResourceBinding,
        parents: &[Arc<ResourceBinding>],
        observed: &ObservedState<'_>,
    ) -> Vec<Proposal> {
        let overriders = override_authors(work);
        let senders = &senders(binding, parents, work.cluster()) - &overriders;
        if senders.is_empty() && overriders.is_empty() {
            return Vec::new();
        }
        let manifest = self.as_on_the_hub(work, binding);
        let stored = observed.works.iter().find(|old| old.cluster() == work.cluster());
        if stored.is_some_and(|old| self.as_on_the_hub(old, binding) == manifest) {
            return Vec::new();
        }
        let mut template = observed.template.object.clone();
        convoy_interpreter::prune(&mut template);
        convoy_work::render::remove_bookkeeping(&mut template);
        let is_overridden = [keys::APPLIED_OVERRIDES, keys::APPLIED_CLUSTER_OVERRIDES]
            .iter()
            .any(|key| work.metadata.annotation(key).is_some());
        // Senders answer for the object without the overrides of others. The author of an override answers for the whole
        // result, because an override can change what an earlier one added.
        let sent = if is_overridden { template.clone() } else { manifest.clone() };
        let mut proposals = vec![
            Proposal { authors: senders, object: sent, original: None },
            Proposal { authors: overriders, object: manifest, original: Some(template) },
        ];
        proposals.retain(|proposal| !proposal.authors.is_empty());
        proposals
    }

    /// The Work's manifest without Convoy's bookkeeping, and with the template's replicas in place of the cluster's share.
    fn as_on_the_hub(&self, work: &Work, binding: &ResourceBinding) -> Value {
        let mut manifest = work.manifest().unwrap_or_default();
        convoy_work::render::remove_bookkeeping(&mut manifest);
        let share = work.metadata.annotation(keys::REPLICAS).and_then(|count| count.parse().ok());
        if share.is_some()
            && self.interpreter.replicas(&manifest).ok().flatten().map(|replicas| replicas.count) == share
        {
            // If this fails, the share stays, and is checked as it is.
            _ = self.interpreter.revise_replicas(&mut manifest, binding.spec.replicas);
        }
        manifest
    }
}

/// Returns the path of a value that an override set, and that the hub's mutating admission would not have let stand.
/// `admitted` is the object as the hub would store `proposed`.
pub fn undone_by_admission(original: &Value, proposed: &Value, admitted: &Value) -> Option<String> {
    let below = |key: &dyn std::fmt::Display, path: String| format!("/{key}{path}");
    match proposed {
        _ if proposed == original || proposed == admitted => None,
        // The API server moves a Secret's `stringData` into its `data`.
        Value::Object(fields) => fields.iter().filter(|(key, _)| *key != "stringData").find_map(|(key, field)| {
            undone_by_admission(&original[key], field, &admitted[key]).map(|path| below(key, path))
        }),
        // Admission may insert items, as it does a sidecar, so an item need not keep its position.
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let stands_as = |other: &Value| undone_by_admission(&original[index], item, other);
            let is_elsewhere = || admitted.as_array().into_iter().flatten().any(|other| stands_as(other).is_none());
            stands_as(&admitted[index]).filter(|_| !is_elsewhere()).map(|path| below(&index, path))
        }),
        _ => {
            // The API server leaves out zero values, fills in empty ones, and rewrites quantities.
            let is_empty = proposed.is_null() || *proposed == "";
            let is_dropped_zero = admitted.is_null() && (*proposed == false || *proposed == 0);
            let quantity = |value: &Value| serde_json::from_value::<Quantity>(value.clone()).ok();
            let is_same_amount = quantity(proposed).is_some() && quantity(proposed) == quantity(admitted);
            (!is_empty && !is_dropped_zero && !is_same_amount).then(String::new)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_value_that_admission_really_changes_counts_as_undone() {
        let original = json!({"root": false, "pods": [{"name": "web", "cpu": "1"}]});
        let undone = |proposed: Value, admitted: Value| undone_by_admission(&original, &proposed, &admitted);
        assert_eq!(undone(json!({"root": true}), json!({"root": false})).as_deref(), Some("/root"));
        assert_eq!(undone(json!({"hostPID": true}), json!({})).as_deref(), Some("/hostPID"));
        assert_eq!(undone(json!({"hostPID": false}), json!({"defaulted": 1})), None);
        let more = json!({"pods": [{"name": "web", "cpu": "2000m"}]});
        assert_eq!(undone(more.clone(), json!({"pods": [{"name": "sidecar"}, {"name": "web", "cpu": "2"}]})), None);
        assert_eq!(undone(more, original.clone()).as_deref(), Some("/pods/0/cpu"));
    }

    #[test]
    fn a_dependency_is_checked_only_where_no_administrator_sends_it() {
        let placed = |author: Option<&str>, cluster: &str| {
            let annotations: Value =
                author.iter().map(|name| (keys::AUTHOR, json!({"username": name}).to_string())).collect();
            let resource = json!({"apiVersion": "v1", "kind": "Secret", "name": "login"});
            let spec = json!({"resource": resource, "placement": {}, "clusters": [{"name": cluster}]});
            serde_json::from_value::<ResourceBinding>(json!({"metadata": {"annotations": annotations}, "spec": spec}))
                .unwrap()
        };
        let parents = [placed(Some("ada"), "east").into(), placed(Some("ada"), "west").into()];
        let checked = |cluster| senders(&placed(None, "east"), &parents, cluster).len();
        assert_eq!([checked("east"), checked("west")], [0, 1]);
    }
}
