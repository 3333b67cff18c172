//! Links between bindings and their dependencies. A parent's binding lists its dependencies in an annotation, and each
//! dependency's binding lists its parents in `requiredBy`.

use std::sync::Arc;

use convoy_api::{
    BindingSnapshot, ConflictResolution, DependentObjectReference, Labels, Metadata, ResourceBinding, TemplateId, keys,
    names,
};

/// Reads the dependencies from a parent binding's annotation. Entries in other namespaces are ignored, so that an
/// edited annotation cannot propagate objects from outside the parent's namespace.
pub fn dependencies_of(parent: &ResourceBinding) -> Vec<DependentObjectReference> {
    let namespace = parent.metadata.namespace();
    if !parent.spec.propagate_deps || namespace.is_empty() {
        return Vec::new();
    }
    let listed = parent.metadata.annotation(keys::DEPENDENCIES);
    let mut dependencies: Vec<DependentObjectReference> =
        listed.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    dependencies.retain(|dependency| ["", namespace].contains(&dependency.namespace.as_str()));
    for dependency in &mut dependencies {
        namespace.clone_into(&mut dependency.namespace);
    }
    dependencies
}

pub fn record_dependencies(parent: &mut ResourceBinding, dependencies: &[DependentObjectReference]) {
    let text = if dependencies.is_empty() { None } else { serde_json::to_string(dependencies).ok() };
    parent.metadata.set_annotation(keys::DEPENDENCIES, text.as_deref());
    parent.metadata.set_finalizer(keys::DEPENDENCIES_FINALIZER, text.is_some());
}

pub fn requires(parent: &ResourceBinding, id: &TemplateId, labels: &Labels) -> bool {
    dependencies_of(parent).iter().any(|dependency| {
        let named = TemplateId::new(&dependency.api_version, &dependency.kind, &dependency.namespace, &dependency.name);
        let selected =
            || dependency.label_selector.as_ref().is_some_and(|s| convoy_selector::matches_labels(s, labels));
        named == *id || named == TemplateId { name: String::new(), ..id.clone() } && selected()
    })
}

/// Makes a dependency's binding follow exactly these parents. Returns a message for each setting on which the parents
/// disagree.
pub fn attach(binding: &mut ResourceBinding, parents: &[Arc<ResourceBinding>]) -> Vec<&'static str> {
    let parents: Vec<_> = parents.iter().filter(|parent| !parent.metadata.is_terminating()).collect();
    let (meta, spec) = (&mut binding.metadata, &mut binding.spec);
    if let Some(labels) = &mut meta.labels {
        labels.retain(|key, _| !key.starts_with(keys::DEPENDED_BY_PREFIX));
    }
    spec.required_by.clear();
    for (parent, clusters) in parents.iter().map(|parent| (&parent.metadata, &parent.spec.clusters)) {
        let id = parent.label(keys::BINDING_ID).unwrap_or(parent.uid());
        meta.set_label(&names::depended_by(parent.namespace(), parent.name()), Some(id));
        let (namespace, name) = (parent.namespace().to_owned(), parent.name().to_owned());
        spec.required_by.push(BindingSnapshot { namespace, name, clusters: clusters.clone() });
    }
    spec.required_by.sort_by(|a, b| a.name.cmp(&b.name));
    // A binding with its own placement gets these settings from its policy. When no parent is left, the settings are
    // kept, because they decide how the last Works are deleted.
    if spec.placement.is_some() || parents.is_empty() {
        return Vec::new();
    }
    let overwriting = parents.iter().filter(|p| p.spec.conflict_resolution == ConflictResolution::Overwrite).count();
    let preserving = parents.iter().filter(|p| p.spec.preserve_resources_on_deletion == Some(true)).count();
    spec.conflict_resolution = if overwriting > 0 { ConflictResolution::Overwrite } else { ConflictResolution::Abort };
    spec.preserve_resources_on_deletion = Some(preserving > 0);
    let is_repaired = parents.iter().any(|parent| parent.spec.on_drift == convoy_api::OnDrift::Repair);
    spec.on_drift = if is_repaired { convoy_api::OnDrift::Repair } else { convoy_api::OnDrift::Report };
    // Tools written for Karmada match these words.
    let votes = [
        ("ConflictResolution conflicted (Overwrite vs Abort)", overwriting),
        ("PreserveResourcesOnDeletion conflicted (true vs false)", preserving),
    ];
    votes.into_iter().filter(|(_, count)| (1..parents.len()).contains(count)).map(|(setting, _)| setting).collect()
}
