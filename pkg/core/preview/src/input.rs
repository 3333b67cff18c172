//! A user's files, named, defaulted and checked as the hub would on `kubectl apply`.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use convoy_admission::Context;
use convoy_api::{ApiEnablement, EnabledResource, GroupVersionKind, Metadata, TemplateId, fingerprint, keys};
use convoy_manifest::Document;
use convoy_planner::Planner;
use jiff::Timestamp;
use serde_json::Value;

use crate::scopes::Scopes;
use crate::{HubSnapshot, Role, schema};

#[derive(Debug, thiserror::Error)]
#[error("{place}: {object}: {problem}")]
pub struct InputError {
    place: String,
    object: String,
    problem: String,
}

pub struct InputObject {
    pub id: TemplateId,
    pub object: Value,
    /// A CRD among the files defines its kind, so the hub need not serve that yet.
    pub is_of_new_kind: bool,
    source: String,
}

impl InputObject {
    pub fn kind(&self) -> GroupVersionKind {
        GroupVersionKind::new(self.object["apiVersion"].as_str().unwrap_or_default(), &self.id.kind)
    }

    /// `problem` starts with the field.
    pub fn error(&self, problem: impl Display) -> InputError {
        let object = self.id.to_string().trim_end_matches([' ', '/']).to_owned();
        InputError { place: self.source.clone(), object, problem: problem.to_string() }
    }

    fn admit(&mut self, planner: &Planner, now: Timestamp) -> Result<Vec<String>, InputError> {
        // A script may yet be replaced by one among the files, and its failure is no fault in a field.
        if !planner.interpreter.is_external(&self.kind().api_version, &self.id.kind) {
            planner.interpreter.replicas(&self.object).map_err(|error| {
                let message = error.to_string();
                self.error(message.strip_prefix(&format!("{}: ", self.id)).unwrap_or(&message))
            })?;
        }
        if let Some(fault) = schema::fault(&self.id, &self.object) {
            return Err(self.error(fault));
        }
        // An exported policy keeps its id, by which exported templates name their holder.
        let known_id = self.object["metadata"]["labels"][keys::of_policy(&self.id.namespace).id].as_str();
        let id = known_id.map_or_else(|| fingerprint(&self.id.to_string().into()), str::to_owned);
        let context = Context::new(&planner.gates, id, now);
        convoy_admission::default(&mut self.object, None, &context);
        convoy_admission::validate(&self.object, None, &context).map_err(|refusal| self.error(refusal))?;
        Ok(convoy_admission::warnings(&self.object, &context))
    }
}

pub struct Input {
    pub objects: Vec<InputObject>,
    /// What was assumed, and admission's warnings.
    pub notes: BTreeSet<String>,
}

/// Whether the files describe a federation of their own, so that no hub is needed.
pub fn has_clusters(documents: &[Document]) -> bool {
    documents.iter().any(|document| Role::of(&TemplateId::of(&document.object)) == Role::Cluster)
}

impl Input {
    /// `namespace` is for objects that name none. `is_namespaced` is what a hub, if there is one, says of a kind.
    ///
    /// An object may be given twice only if both are the same.
    pub fn read(
        documents: Vec<Document>,
        namespace: &str,
        is_namespaced: impl Fn(&TemplateId) -> Option<bool>,
        planner: &Planner,
        now: Timestamp,
    ) -> Result<Self, InputError> {
        let scopes = Scopes::of(documents.iter().map(|document| &document.object));
        let (mut objects, mut notes) = (Vec::<InputObject>::new(), BTreeSet::new());
        let mut positions = HashMap::new();
        for (index, Document { source, mut object }) in documents.into_iter().enumerate() {
            if let (None, Some(prefix)) = (object["metadata"].get("name"), object["metadata"]["generateName"].as_str())
            {
                let name = format!("{prefix}{index:05}");
                notes.insert(format!("{name} stands for the name that the hub will generate"));
                object["metadata"]["name"] = name.into();
            }
            let id = TemplateId::of(&object);
            let mut entry = InputObject { is_of_new_kind: scopes.defines(&id).is_some(), id, object, source };
            let known = is_namespaced(&entry.id).or_else(|| scopes.is_namespaced(&entry.id));
            if known.is_none() && entry.id.namespace.is_empty() {
                notes.insert(format!("{} is taken to be namespaced, as its CRD is not among the files", entry.id.kind));
            }
            settle_name(&mut entry, known.unwrap_or(true).then_some(namespace))?;
            let position = *positions.entry(entry.id.clone()).or_insert(objects.len());
            match objects.get(position) {
                None => objects.push(entry),
                Some(first) if first.object == entry.object => {}
                Some(first) => {
                    let other = &first.source;
                    return Err(entry.error(format!("metadata.name: {other} defines it differently; keep only one")));
                }
            }
        }
        for entry in &mut objects {
            let warnings = entry.admit(planner, now)?;
            notes.extend(warnings.iter().map(|warning| format!("{}: {warning}", entry.id)));
        }
        Ok(Self { objects, notes })
    }

    /// Adds the objects to the snapshot, replacing those of the same names. Returns the notes for the user.
    pub fn lay_over(mut self, snapshot: &mut HubSnapshot) -> Result<BTreeSet<String>, InputError> {
        // Bindings go first, as a template with no uid takes that of its binding, and ties depend on it.
        self.objects.sort_by_key(|entry| Role::of(&entry.id) != Role::Binding);
        for mut entry in self.objects {
            let (id, mut object) = (&entry.id, entry.object.take());
            match Role::of(id) {
                Role::Binding => forget_decision(&mut object),
                Role::Policy => keep_claims(&mut object, id, snapshot),
                Role::Template if object["metadata"]["uid"].is_null() => {
                    let uid = snapshot.bindings.get(id).map(|binding| binding.spec.resource.uid.as_str());
                    object["metadata"]["uid"] = uid.filter(|uid| !uid.is_empty()).into();
                }
                _ => {}
            }
            snapshot.insert(object).map_err(|error| entry.error(error))?;
            snapshot.templates.entry(entry.id).and_modify(|stored| stored.is_asked_for = true);
        }
        self.notes.extend(assume_apis(snapshot));
        Ok(self.notes)
    }
}

/// `namespace` is `None` for a cluster-scoped kind, whose namespace the API server drops.
fn settle_name(entry: &mut InputObject, namespace: Option<&str>) -> Result<(), InputError> {
    if entry.id.name.is_empty() {
        return Err(entry.error("metadata.name: is missing or is not a string; set it, in quotes if it is a number"));
    }
    if !matches!(entry.object["metadata"]["namespace"], Value::Null | Value::String(_)) {
        return Err(entry.error("metadata.namespace: is not a string; put it in quotes"));
    }
    match (namespace, &mut entry.object["metadata"]) {
        (None, Value::Object(meta)) => drop(meta.remove("namespace")),
        (Some(namespace), meta) if entry.id.namespace.is_empty() => meta["namespace"] = namespace.into(),
        _ => {}
    }
    entry.id = TemplateId::of(&entry.object);
    schema::name_fault(&entry.id).map_or(Ok(()), |fault| Err(entry.error(fault)))
}

/// Without its record of the last decision, a binding is scheduled again from its clusters.
fn forget_decision(binding: &mut Value) {
    if let Some(Value::Object(annotations)) = binding.pointer_mut("/metadata/annotations") {
        annotations.remove(keys::APPLIED_PLACEMENT);
    }
}

/// An edited policy keeps its id, so that it still claims the templates that it claimed before.
fn keep_claims(policy: &mut Value, id: &TemplateId, snapshot: &HubSnapshot) {
    if let Some(stored) = snapshot.policies.get(&(id.namespace.clone(), id.name.clone())) {
        let claim = convoy_policy::Claim::by(stored);
        convoy_work::render::metadata_map(policy, "labels")
            .insert(keys::of_policy(&id.namespace).id.into(), claim.id.into());
    }
}

/// A Cluster that was written by hand is assumed to serve every kind. A Cluster that a hub has probed has conditions,
/// and its list of kinds is used as it is.
fn assume_apis(snapshot: &mut HubSnapshot) -> Option<String> {
    let enablement = |kind: &GroupVersionKind| ApiEnablement {
        group_version: kind.api_version.clone(),
        resources: vec![EnabledResource { name: String::new(), kind: kind.kind.clone() }],
    };
    let mut assumed = Vec::new();
    for (name, cluster) in &mut snapshot.clusters {
        let is_unprobed =
            |status: &convoy_api::ClusterStatus| status.api_enablements.is_empty() && status.conditions.is_empty();
        if cluster.metadata.uid().is_empty() && cluster.status.as_ref().is_none_or(is_unprobed) {
            let status = Arc::make_mut(cluster).status.get_or_insert_default();
            status.api_enablements = snapshot.served.iter().map(enablement).collect();
            assumed.push(name.as_str());
        }
    }
    (!assumed.is_empty()).then(|| format!("taken to serve every API, as they list none: {}", assumed.join(", ")))
}
