//! Applies override policies to the manifest for one cluster.
//!
//! ClusterOverridePolicies run first, then the OverridePolicies of the manifest's namespace, which are matched
//! against the result. No policy can change which object the manifest is. Errors never quote the manifest.

mod error;
mod image;
mod overriders;
mod patch;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Author, Cluster, ClusterAffinity, Labels, Metadata, OverridePolicy, Overriders};
use convoy_expression::Variables;
use convoy_selector::{Rank, Subject, best_rank, matches_cluster};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use error::{Error, Fault};
pub use variables::{faulty_expressions, uses_variables};

/// The fields that say which object a manifest is.
pub const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

/// An object's annotations may have 256 KiB in all, and a Work has two such records.
const LONGEST_RECORD: usize = 100_000;

/// The rules that were applied, as the JSON texts of a Work's two annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    pub cluster_scoped: Option<String>,
    pub namespaced: Option<String>,
    /// The restricted authors of the policies that those rules are from.
    pub authors: BTreeSet<Author>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AppliedRule<'a> {
    policy_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    overriders: Option<&'a Overriders>,
}

struct Rule<'a> {
    /// The rule's path in its policy.
    field: String,
    target: Option<&'a ClusterAffinity>,
    expands: bool,
    overriders: &'a Overriders,
}

/// Applies the policies that select the manifest. `policies` may be in any order. A policy with no namespace is a
/// ClusterOverridePolicy.
///
/// `replicas` gives the cluster's share, and is called only for a rule with `expand`. After an error the manifest is
/// partly changed, and must not be used.
pub fn apply(
    manifest: &mut Value,
    policies: &[Arc<OverridePolicy>],
    cluster: &Cluster,
    replicas: &dyn Fn() -> Option<i32>,
) -> Result<Applied, Error> {
    let of_scope = |cluster_scoped: bool| {
        policies.iter().map(Arc::as_ref).filter(move |policy| policy.metadata.namespace().is_empty() == cluster_scoped)
    };
    let mut authors = BTreeSet::new();
    let cluster_scoped = apply_scope(manifest, of_scope(true), cluster, replicas, &mut authors)?;
    let namespaced = apply_scope(manifest, of_scope(false), cluster, replicas, &mut authors)?;
    Ok(Applied { cluster_scoped, namespaced, authors })
}

/// Whether a policy selects an object, whichever clusters its rules target.
pub fn selects(policy: &OverridePolicy, subject: &Subject<'_>) -> bool {
    rank(policy, subject).is_some()
}

fn rank(policy: &OverridePolicy, subject: &Subject<'_>) -> Option<Rank> {
    match &policy.spec.resource_selectors[..] {
        _ if !["", subject.namespace].contains(&policy.metadata.namespace()) => None,
        [] => Some(Rank::Kind),
        selectors => best_rank(selectors, subject),
    }
}

fn apply_scope<'a>(
    manifest: &mut Value,
    policies: impl Iterator<Item = &'a OverridePolicy>,
    cluster: &Cluster,
    replicas: &dyn Fn() -> Option<i32>,
    authors: &mut BTreeSet<Author>,
) -> Result<Option<String>, Error> {
    let mut applied = Vec::new();
    for policy in selecting(manifest, policies) {
        for rule in rules(policy).iter().filter(|rule| rule.target.is_none_or(|to| matches_cluster(to, cluster))) {
            let result = if rule.expands {
                variables::expanded(rule.overriders, &Variables::new(cluster, replicas()))
                    .and_then(|expanded| overriders::apply(manifest, &expanded))
            } else {
                overriders::apply(manifest, rule.overriders)
            };
            result.map_err(|(field, fault)| Error::new(policy, format!("{}.overriders.{field}", rule.field), fault))?;
            applied.push(AppliedRule { policy_name: policy.metadata.name(), overriders: Some(rule.overriders) });
            authors.extend(Author::restricted(&policy.metadata));
        }
    }
    applied.sort_by_key(|rule| rule.policy_name);
    if applied.is_empty() {
        return Ok(None);
    }
    let as_json = |rules: &[AppliedRule<'_>]| serde_json::to_string(rules).expect("overriders serialize");
    let in_full = as_json(&applied);
    // Tools treat annotations as harmless, and log them. So the record of a Secret's overrides names only the policies.
    let is_secret = manifest["apiVersion"] == "v1" && manifest["kind"] == "Secret";
    if !is_secret && in_full.len() <= LONGEST_RECORD {
        return Ok(Some(in_full));
    }
    for rule in &mut applied {
        rule.overriders = None;
    }
    Ok(Some(as_json(&applied)))
}

/// Returns the policies that select the manifest, in the order in which they apply. The most specific policy comes
/// last, so that its values win.
fn selecting<'a>(manifest: &Value, policies: impl Iterator<Item = &'a OverridePolicy>) -> Vec<&'a OverridePolicy> {
    let [api_version, kind, namespace, name] =
        IDENTITY.map(|pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
    let labels = Labels::deserialize(&manifest["metadata"]["labels"]).unwrap_or_default();
    let subject = Subject { api_version, kind, namespace, name, labels: &labels };
    let mut ranked: Vec<_> = policies.filter_map(|policy| Some((rank(policy, &subject)?, policy))).collect();
    ranked.sort_by_key(|(rank, policy)| (*rank, policy.metadata.name()));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

fn rules(policy: &OverridePolicy) -> Vec<Rule<'_>> {
    let spec = &policy.spec;
    if spec.override_rules.is_empty() && spec.overriders != Overriders::default() {
        return vec![Rule {
            field: "spec".to_owned(),
            target: spec.target_cluster.as_ref(),
            expands: false,
            overriders: &spec.overriders,
        }];
    }
    let rules = spec.override_rules.iter().enumerate().map(|(index, rule)| Rule {
        field: format!("spec.overrideRules[{index}]"),
        target: rule.target_cluster.as_ref(),
        expands: rule.expand,
        overriders: &rule.overriders,
    });
    rules.collect()
}
