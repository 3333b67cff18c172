//! The manifest that one cluster gets.

use std::sync::Arc;

use convoy_api::{Cluster, Metadata, OverridePolicy, ResourceBinding, TemplateReference};
use convoy_interpreter::{Interpreter, prune};
use convoy_policy::overrides::Applied;
use serde_json::Value;

use crate::render::shares::{divide_budget, divide_completions, set_ordinals};

/// The annotations in which kubectl, kapp, Rancher and Banzai's operators keep the object as they applied it. They would
/// show a member the values that an override has replaced.
pub const COPIES_OF_THE_MANIFEST: [&str; 4] = [
    convoy_api::keys::LAST_APPLIED,
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Interpreter(#[from] convoy_interpreter::Error),
    #[error(transparent)]
    Override(#[from] convoy_policy::overrides::Error),
    #[error(transparent)]
    Unconverted(#[from] convoy_policy::members_only::Unconverted),
    #[error("as JSON the object has {0} bytes, and a Work holds {limit}; split it", limit = crate::render::work::MAX_MANIFEST_BYTES)]
    TooLarge(usize),
    #[error("its range of ordinals has room for {0} replicas before another cluster's begins; give the cluster fewer")]
    RangeFull(i64),
}

/// The inputs from which the Works of one template are rendered.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub template: &'a Value,
    pub reference: &'a TemplateReference,
    /// `None` for a Namespace that is copied with no policy.
    pub binding: Option<&'a ResourceBinding>,
    pub overrides: &'a [Arc<OverridePolicy>],
    pub interpreter: &'a Interpreter,
}

impl Source<'_> {
    /// Renders the manifest for one cluster, without the bookkeeping labels and annotations. If `replicas` is `None`,
    /// the template's replica count is kept.
    pub fn manifest(&self, cluster: &Cluster, replicas: Option<i32>) -> Result<(Value, Applied), Error> {
        convoy_policy::members_only::check_whole(self.template)?;
        let mut manifest = self.template.clone();
        if let Some(binding) = self.binding {
            if let Some(replicas) = replicas {
                self.interpreter.revise_replicas(&mut manifest, replicas)?;
            }
            divide_completions(&mut manifest, binding, cluster.metadata.name());
            divide_budget(&mut manifest, binding, cluster.metadata.name());
        }
        let share = || replicas.or_else(|| Some(self.interpreter.replicas(self.template).ok()??.count));
        let applied = convoy_policy::overrides::apply(&mut manifest, self.overrides, cluster, &share)?;
        if (applied.cluster_scoped.is_some() || applied.namespaced.is_some())
            && let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations")
        {
            annotations.retain(|key, _| !COPIES_OF_THE_MANIFEST.contains(&key.as_str()));
        }
        if let Some(binding) = self.binding {
            set_ordinals(&mut manifest, binding, cluster.metadata.name())?;
        }
        let chosen = self.ports_chosen_by_overrides(&manifest);
        prune(&mut manifest);
        for (parent, field, value) in chosen {
            if let Some(Value::Object(fields)) = manifest.pointer_mut(&parent) {
                fields.insert(field.to_owned(), value);
            }
        }
        Ok((manifest, applied))
    }

    /// Finds the Service fields that overrides set, so that they can be restored after pruning. Pruning drops the
    /// values that no field manager set, but a value from an override is the user's choice too.
    fn ports_chosen_by_overrides(&self, manifest: &Value) -> Vec<(String, &'static str, Value)> {
        if (self.reference.api_version.as_str(), self.reference.kind.as_str()) != ("v1", "Service") {
            return Vec::new();
        }
        let (before, after) = (&self.template["spec"], &manifest["spec"]);
        let on_the_hub =
            |port: &Value| before["ports"].as_array().into_iter().flatten().any(|old| old["nodePort"] == *port);
        let ports = after["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]).enumerate();
        let ports =
            ports.filter(|(_, port)| !on_the_hub(port)).map(|(n, port)| (format!("/spec/ports/{n}"), "nodePort", port));
        let others = ["healthCheckNodePort", "ipFamilies"].into_iter().filter(|field| before[field] != after[field]);
        let chosen = ports.chain(others.map(|field| ("/spec".to_owned(), field, &after[field])));
        chosen
            .filter(|(.., value)| !value.is_null())
            .map(|(parent, field, value)| (parent, field, value.clone()))
            .collect()
    }
}
