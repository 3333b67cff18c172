//! The parts of a binding that come from its template and its policy.

use convoy_api::{
    BindingSpec, BindingSuspension, Metadata, ObjectMeta, OwnerReference, PropagationSpec, ResourceBinding, TemplateId,
    TemplateReference, keys, names,
};

pub fn new_binding(template: &TemplateId, permanent_id: &str) -> ResourceBinding {
    let keys = keys::of_binding(&template.namespace);
    let mut metadata = convoy_api::named(&template.namespace, &names::binding(&template.kind, &template.name));
    metadata.set_label(keys.id, Some(permanent_id));
    ResourceBinding { metadata, ..ResourceBinding::default() }
}

pub fn controller_of(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// Points the binding at the template. The template's resource version is copied only after an edit; otherwise every
/// status update of the template would rewrite the binding.
pub fn follow_template(
    binding: &mut ResourceBinding,
    template: &TemplateReference,
    edit_mark: &str,
    has_generation: bool,
) {
    let meta = &mut binding.metadata;
    let known = &binding.spec.resource;
    meta.set_finalizer(keys::of_binding(&template.namespace).finalizer, true);
    if meta.annotation(keys::TEMPLATE_HASH) == Some(edit_mark)
        && (&known.uid, &known.api_version) == (&template.uid, &template.api_version)
    {
        return;
    }
    // Karmada's bindings have no hash. Where a kind has a generation, each Work says for itself whether it is behind.
    let is_adopted_unedited = meta.annotation(keys::TEMPLATE_HASH).is_none()
        && known.uid == template.uid
        && !known.uid.is_empty()
        && (has_generation || known.resource_version == template.resource_version);
    if !is_adopted_unedited {
        meta.set_annotation(keys::RENDERING, Some(keys::CURRENT_RENDERING));
    }
    meta.set_annotation(keys::TEMPLATE_HASH, Some(edit_mark));
    let owners = meta.owner_references.get_or_insert_default();
    owners.retain(|owner| owner.controller != Some(true));
    owners.push(template.as_controller());
    binding.spec.resource = template.clone();
}

pub fn copy_policy(binding: &mut BindingSpec, policy: &PropagationSpec) {
    binding.placement = Some(policy.placement.clone());
    binding.propagate_deps = policy.propagate_deps;
    binding.scheduler_name.clone_from(&policy.scheduler_name);
    binding.failover.clone_from(&policy.failover);
    binding.conflict_resolution = policy.conflict_resolution;
    binding.on_drift = policy.on_drift;
    binding.ignore_fields.clone_from(&policy.ignore_fields);
    binding.preserve_resources_on_deletion = policy.preserve_resources_on_deletion;
    let wanted = policy.suspension.clone().unwrap_or_default();
    let suspension = BindingSuspension {
        dispatching: wanted.dispatching,
        dispatching_on_clusters: wanted.dispatching_on_clusters,
        scheduling: binding.suspension.as_ref().and_then(|suspension| suspension.scheduling),
    };
    binding.suspension = (suspension != BindingSuspension::default()).then_some(suspension);
}
