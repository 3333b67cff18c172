//! The objects that decisions are made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    Cluster, FederatedResourceQuota, GroupVersionKind, ObjectMeta, OverridePolicy, PropagationPolicy, ResourceBinding,
    RolloutPolicy, StagedRollout, TemplateId, Work, fingerprint,
};
use convoy_interpreter::Configuration;
use convoy_planner::{Planner, PriorityClass, Template};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The part that objects of a kind play.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Cluster,
    Policy,
    Override,
    Binding,
    Work,
    Rollout,
    Tenant,
    Template,
}

impl Role {
    pub fn of(id: &TemplateId) -> Self {
        match (id.group.as_str(), id.kind.as_str()) {
            ("cluster.karmada.io", "Cluster") => Self::Cluster,
            ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => Self::Policy,
            ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => Self::Override,
            ("work.karmada.io", "ResourceBinding" | "ClusterResourceBinding") => Self::Binding,
            ("work.karmada.io", "Work") => Self::Work,
            ("rollout.convoy.dev", "StagedRollout" | "ClusterStagedRollout") => Self::Rollout,
            ("tenancy.convoy.dev", "Tenant") => Self::Tenant,
            _ => Self::Template,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}; correct that field")]
pub struct Unreadable {
    field: String,
    problem: String,
}

pub(crate) struct Stored {
    pub template: Template,
    pub content_hash: String,
    /// The user named the template, so it is reported even if nothing sends it anywhere.
    pub is_asked_for: bool,
}

/// Policies are filed by namespace and name, and bindings and Works under their template.
#[derive(Default)]
pub struct HubSnapshot {
    pub(crate) clusters: BTreeMap<String, Arc<Cluster>>,
    pub(crate) policies: BTreeMap<(String, String), Arc<PropagationPolicy>>,
    pub(crate) overrides: BTreeMap<(String, String), Arc<OverridePolicy>>,
    pub(crate) bindings: BTreeMap<TemplateId, Arc<ResourceBinding>>,
    pub(crate) works: BTreeMap<TemplateId, Vec<Arc<Work>>>,
    pub(crate) templates: BTreeMap<TemplateId, Stored>,
    /// By what they are of.
    rollouts: BTreeMap<TemplateId, Arc<StagedRollout>>,
    pub(crate) rollout_policies: BTreeMap<TemplateId, Arc<RolloutPolicy>>,
    /// `None` if the hub's Tenants could not be read.
    tenants: Option<BTreeMap<String, convoy_api::Tenant>>,
    namespace_labels: BTreeMap<String, convoy_api::Labels>,
    pub(crate) served: BTreeSet<GroupVersionKind>,
    pub(crate) priority_classes: BTreeMap<String, PriorityClass>,
    /// By namespace, then by name.
    pub(crate) quotas: BTreeMap<String, BTreeMap<String, FederatedResourceQuota>>,
    /// What each customization and CRD tells the interpreter.
    lessons: BTreeMap<TemplateId, Configuration>,
    /// By template and cluster: what the member has, or why it could not be read.
    pub member_views: BTreeMap<(TemplateId, String), Result<crate::MemberView, String>>,
    /// No hub process answers.
    pub is_hub_down: bool,
    /// `None` for a snapshot that is made from files.
    pub ask_hub: Option<crate::AskHub>,
}

impl HubSnapshot {
    pub fn of(bindings: impl IntoIterator<Item = Arc<ResourceBinding>>, rollouts: Vec<Arc<StagedRollout>>) -> Self {
        let rollouts = rollouts.into_iter().map(|it| (TemplateId::from(&it.spec.resource), it)).collect();
        let mut snapshot = Self { rollouts, ..Self::default() };
        for binding in bindings {
            snapshot.insert_binding(binding);
        }
        snapshot
    }

    fn insert_binding(&mut self, binding: Arc<ResourceBinding>) {
        let namespace = binding.metadata.namespace.clone().unwrap_or_default();
        self.bindings.insert(TemplateId { namespace, ..(&binding.spec.resource).into() }, binding);
    }

    /// Adds an object of any kind, in place of an earlier one of its name.
    pub fn insert(&mut self, object: Value) -> Result<(), Unreadable> {
        let id = TemplateId::of(&object);
        match Role::of(&id) {
            Role::Cluster => drop(self.clusters.insert(id.name, decode(&object, "")?)),
            Role::Policy => drop(self.policies.insert((id.namespace, id.name), decode(&object, "")?)),
            Role::Override => drop(self.overrides.insert((id.namespace, id.name), decode(&object, "")?)),
            Role::Binding => self.insert_binding(decode(&object, "")?),
            Role::Work => {
                let work: Arc<Work> = decode(&object, "")?;
                if let Some(template) = convoy_work::render::template_of(&work) {
                    let works = self.works.entry(TemplateId::from(&template)).or_default();
                    works.retain(|other| other.metadata.namespace != work.metadata.namespace);
                    works.push(work);
                }
            }
            Role::Rollout => {
                let rollout: Arc<StagedRollout> = decode(&object, "")?;
                self.rollouts.insert(TemplateId::from(&rollout.spec.resource), rollout);
            }
            Role::Tenant => drop(self.tenants.get_or_insert_default().insert(id.name, decode(&object, "")?)),
            Role::Template => self.insert_template(id, object)?,
        }
        Ok(())
    }

    fn insert_template(&mut self, id: TemplateId, object: Value) -> Result<(), Unreadable> {
        self.learn(&object)?;
        let meta: ObjectMeta = decode(&object["metadata"], "metadata.")?;
        let kind = GroupVersionKind::new(object["apiVersion"].as_str().unwrap_or_default(), &id.kind);
        let fields = object.as_object().into_iter().flatten();
        let content = fields.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
        let content_hash = fingerprint(&content.map(|(key, value)| (key, value.clone())).collect());
        let template = Template::new(&kind, &meta, &content_hash, object);
        self.templates.insert(id, Stored { template, content_hash, is_asked_for: false });
        self.served.insert(kind);
        Ok(())
    }

    /// Reads an object that affects how others are placed: a customization, a CRD, a PriorityClass, a quota, a rollout policy or a Namespace. It does
    /// not become a template, and objects of other kinds are ignored.
    pub fn learn(&mut self, object: &Value) -> Result<(), Unreadable> {
        let id = TemplateId::of(object);
        if id.is_release() {
            self.rollout_policies.insert(id, decode(object, "")?);
            return Ok(());
        }
        if id.group == "scheduling.k8s.io" && id.kind == "PriorityClass" {
            let value: Option<i32> = decode(&object["value"], "value")?;
            self.priority_classes.insert(
                id.name,
                PriorityClass::of(object).unwrap_or(PriorityClass { value: value.unwrap_or(0), preempts: false }),
            );
        } else if is_namespace(&id) {
            let labels: Option<_> = decode(&object["metadata"]["labels"], "metadata.labels.")?;
            let mut labels: convoy_api::Labels = labels.unwrap_or_default();
            labels.insert("kubernetes.io/metadata.name".to_owned(), id.name.clone());
            self.namespace_labels.insert(id.name, labels);
        } else if id.group == "policy.karmada.io" && id.kind == "FederatedResourceQuota" {
            self.quotas.entry(id.namespace).or_default().insert(id.name, decode(object, "")?);
        } else if ["CustomResourceDefinition", "ResourceInterpreterCustomization"].contains(&id.kind.as_str()) {
            let lesson = Configuration::from_objects([object]).map_err(|error| match error {
                convoy_interpreter::Error::Malformed { field, problem, .. } => Unreadable { field, problem },
                other => Unreadable { field: "spec".to_owned(), problem: other.to_string() },
            })?;
            self.lessons.insert(id, lesson);
        }
        Ok(())
    }

    /// Makes the planner read kinds as this snapshot's customizations and CRDs say.
    pub fn configure_interpreter(&self, planner: &Planner) {
        planner.interpreter.configure(Configuration {
            customizations: self.lessons.values().flat_map(|lesson| lesson.customizations.clone()).collect(),
            scales: self.lessons.values().flat_map(|lesson| lesson.scales.clone()).collect(),
            ..Configuration::default()
        });
    }

    /// Records that the hub serves a kind, as it does that of each template.
    pub fn serve(&mut self, kind: GroupVersionKind) {
        self.served.insert(kind);
    }

    /// What the Tenant of the template's namespace allows. If no Tenant is known, the stored binding says.
    pub fn tenancy_of(&self, id: &TemplateId) -> Option<convoy_api::Tenancy> {
        let Some(tenants) = &self.tenants else { return self.bindings.get(id)?.spec.tenancy.clone() };
        let namespace = convoy_policy::tenancy::governing_namespace(id);
        let labels = self.namespace_labels.get(namespace).cloned().unwrap_or_default();
        convoy_policy::tenancy::tenancy_of(tenants.values(), namespace, Some(&labels))
    }

    pub fn selects_namespaces_by_label(&self) -> bool {
        self.tenants.iter().flatten().any(|(_, tenant)| tenant.spec.namespace_selector.is_some())
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<PropagationPolicy>> {
        self.policies.values()
    }

    pub fn overrides(&self) -> impl Iterator<Item = &Arc<OverridePolicy>> {
        self.overrides.values()
    }

    pub fn bindings(&self) -> &BTreeMap<TemplateId, Arc<ResourceBinding>> {
        &self.bindings
    }

    pub fn has_template(&self, id: &TemplateId) -> bool {
        self.templates.contains_key(id)
    }

    pub(crate) fn find_override(&self, namespace: &str, name: &str) -> Option<Arc<OverridePolicy>> {
        self.overrides.get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    /// The rollout of the object, or of its release.
    pub fn own_rollout(&self, id: &TemplateId) -> Option<&StagedRollout> {
        let release = self.bindings.get(id).and_then(|binding| binding.release());
        self.rollouts.get(release.as_ref().unwrap_or(id)).map(Arc::as_ref)
    }

    /// The object's own rollout, that of its release, and those of the workloads whose latest revision has it.
    pub(crate) fn rollouts_with(&self, id: &TemplateId) -> impl Iterator<Item = &StagedRollout> {
        let release = self.bindings.get(id).and_then(|binding| binding.release());
        let namespace = release.as_ref().unwrap_or(id).namespace.clone();
        let near =
            self.rollouts.values().map(Arc::as_ref).filter(move |rollout| rollout.spec.resource.namespace == namespace);
        near.filter(move |rollout| {
            let latest = rollout.status.as_ref().and_then(|status| status.numbered(status.revision));
            let needed = latest.into_iter().flat_map(|revision| &revision.dependencies).map(TemplateId::from);
            needed
                .chain([TemplateId::from(&rollout.spec.resource)])
                .any(|other| other == *release.as_ref().unwrap_or(id))
        })
    }

    /// The clusters that may have a Work of the object: those that were read, and those that its binding names.
    pub fn places_of(&self, id: &TemplateId) -> BTreeSet<&str> {
        let binding = self.bindings.get(id);
        let reports = binding.and_then(|it| it.status.as_ref()).into_iter().flat_map(|it| &it.aggregated_status);
        let targets = binding.into_iter().flat_map(|it| convoy_planner::targets(it).into_keys());
        self.clusters.keys().chain(reports.map(|it| &it.cluster_name)).map(String::as_str).chain(targets).collect()
    }

    pub fn works_of(&self, id: &TemplateId) -> &[Arc<Work>] {
        self.works.get(id).map_or(&[], Vec::as_slice)
    }
}

pub(crate) fn is_namespace(id: &TemplateId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

fn decode<T: DeserializeOwned>(value: &Value, prefix: &str) -> Result<T, Unreadable> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Unreadable { field: format!("{prefix}{}", error.path()), problem: error.inner().to_string() })
}
