//! The result of a preview. It serializes as `convoyctl plan -o json` prints it, and has no `Debug`, as manifests may
//! be Secrets.

use std::collections::BTreeMap;

use convoy_api::{DependentObjectReference, TemplateId};
use convoy_policy::Claim;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::ClusterReason;

const HIDDEN: &str = "(hidden)";

#[derive(Default, Serialize)]
pub struct Preview {
    /// Sorted by namespace, kind and name.
    pub workloads: Vec<Workload>,
    /// The releases whose objects would change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<PlannedRelease>,
    /// What was left out.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The objects that the workloads depend on, before or after the change, whether or not the snapshot has them.
    #[serde(skip)]
    pub dependencies: Vec<DependentObjectReference>,
    /// Some room in the explanations comes from a cluster's totals, and was not counted node by node.
    #[serde(skip)]
    pub has_general_estimates: bool,
}

#[derive(Serialize)]
pub struct PlannedRelease {
    pub policy: TemplateId,
    /// Empty if the user may not read the policy.
    pub stages: Vec<String>,
    /// By wave.
    pub objects: Vec<ReleasedChange>,
}

#[derive(Serialize)]
pub struct ReleasedChange {
    pub wave: i32,
    pub object: TemplateId,
}

impl Preview {
    /// Replaces each value of a Secret, and drops the annotations that hold a copy of them.
    pub fn hide_secrets(&mut self) {
        let secrets = self.workloads.iter_mut().filter(|it| it.api_version == "v1" && it.kind == "Secret");
        for manifest in secrets.flat_map(|secret| &mut secret.clusters).map(|placed| &mut placed.manifest) {
            for field in ["data", "stringData"] {
                match manifest.get_mut(field) {
                    Some(Value::Object(values)) => {
                        for value in values.values_mut() {
                            *value = HIDDEN.into();
                        }
                    }
                    Some(malformed) => *malformed = HIDDEN.into(),
                    None => {}
                }
            }
            if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations") {
                annotations.retain(|key, _| !convoy_work::render::COPIES_OF_THE_MANIFEST.contains(&key.as_str()));
            }
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(serialize_with = "name_only")]
    pub policy: Option<Claim>,
    pub clusters: Vec<Placed>,
    pub error: Option<String>,
    /// The workloads that it follows as a dependency.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanation: Vec<ClusterReason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The clusters that it had, with their replicas if it counts any.
    #[serde(skip)]
    pub previous: BTreeMap<String, Option<i32>>,
    /// No policy selects the object and no workload needs it. `error` says so too.
    #[serde(skip)]
    pub is_unselected: bool,
}

impl Workload {
    pub fn id(&self) -> TemplateId {
        TemplateId::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

#[derive(Serialize)]
pub struct Placed {
    pub name: String,
    /// `None` for an object whose replicas are not set.
    pub replicas: Option<i32>,
    /// Null if it cannot be rendered for this cluster.
    pub manifest: Value,
}

#[derive(Serialize)]
pub struct Change {
    pub cluster: String,
    /// In unified form, with a Secret's values hidden.
    pub diff: String,
    #[serde(skip)]
    pub is_only_metadata: bool,
}

#[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
fn name_only<S: Serializer>(policy: &Option<Claim>, serializer: S) -> Result<S::Ok, S::Error> {
    policy.as_ref().map(|claim| &claim.name).serialize(serializer)
}
