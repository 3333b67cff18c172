//! Builds the Work that carries a rendered manifest.

use convoy_api::{
    Cluster, ConflictResolution, Labels, Metadata, ObjectMeta, RawJson, ResourceBinding, TemplateReference, Work,
    WorkSpec, Workload, keys, names,
};
use convoy_policy::overrides::Applied;
use serde::Deserialize;
use serde_json::Value;

use crate::render::{Error, Source, metadata_map, name_work};

/// etcd accepts objects of up to 1.5 MiB by default, and a Work's status needs some of that. The largest possible
/// Secret still fits.
pub(crate) const MAX_MANIFEST_BYTES: usize = 1_500_000;

/// The API server stores a Work as Go writes JSON, in which each of these characters is an escape of six bytes.
fn stored_size(json: &str) -> usize {
    json.len() + json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).map(|found| 6 - found.len()).sum::<usize>()
}

pub fn belongs_to_binding(work: &Work) -> bool {
    keys::BINDING_KEYS.iter().any(|keys| work.metadata.annotation(keys.name).is_some())
}

/// The template that a Work was rendered from. `None` for a Work that someone else wrote.
pub fn template_of(work: &Work) -> Option<TemplateReference> {
    let copies_namespace = || work.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Namespace");
    let is_rendered = belongs_to_binding(work) || copies_namespace() || work.metadata.annotation(keys::HUB).is_some();
    if is_rendered { work.spec.workload.manifests.first().map(RawJson::reference) } else { None }
}

/// The template that a manifest was rendered from, with the uid that it had then.
pub fn origin_of(manifest: &RawJson) -> Option<TemplateReference> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Annotated,
    }
    #[derive(Deserialize)]
    struct Annotated {
        annotations: Labels,
    }
    let uid = serde_json::from_str::<Head>(&manifest.text()).ok()?.metadata.annotations.remove(keys::TEMPLATE_UID)?;
    Some(TemplateReference { uid, ..manifest.reference() })
}

impl Source<'_> {
    /// Renders the Work for one cluster. Labels, annotations and finalizers that others have put on the `existing` Work
    /// are kept.
    pub fn work(
        &self,
        cluster: &Cluster,
        replicas: Option<i32>,
        existing: Option<&Work>,
        new_id: impl FnOnce() -> String,
    ) -> Result<Work, Error> {
        let (mut manifest, applied) = self.manifest(cluster, replicas)?;
        let in_labels = cluster.needs_work_labels();
        let template = self.reference;
        let cluster = cluster.metadata.name();
        let name = || names::work_of(&template.into(), self.binding.map(|binding| binding.metadata.name()));
        let mut metadata = existing.map_or_else(
            || convoy_api::named(&names::execution_namespace(cluster), &name()),
            |work| work.metadata.clone(),
        );
        if metadata.label(keys::WORK_ID).is_none() {
            metadata.set_label(keys::WORK_ID, Some(&new_id()));
        }
        metadata.set_finalizer(keys::WORK_FINALIZER, true);
        metadata.set_annotation(keys::APPLIED_OVERRIDES, applied.namespaced.as_deref());
        metadata.set_annotation(keys::APPLIED_CLUSTER_OVERRIDES, applied.cluster_scoped.as_deref());
        metadata.set_annotation(
            keys::CONFLICT_RESOLUTION,
            self.binding.map(|binding| resolution(binding, &manifest, &applied)),
        );
        let authors = (!applied.authors.is_empty()).then(|| serde_json::json!(applied.authors).to_string());
        metadata.set_annotation(keys::OVERRIDE_AUTHORS, authors.as_deref());
        metadata.owner_references = self.binding.is_none().then(|| vec![template.as_controller()]);
        metadata.set_annotation(keys::REPLICAS, replicas.map(|count| count.to_string()).as_deref());
        name_binding(&mut metadata, self.binding, &template.namespace);
        self.stamp(&mut manifest, &metadata);
        name_work(&mut manifest, &metadata, in_labels);
        let manifest = RawJson::from(&manifest);
        let size = stored_size(&manifest.text());
        if size > MAX_MANIFEST_BYTES {
            return Err(Error::TooLarge(size));
        }

        let spec = WorkSpec { workload: Workload { manifests: vec![manifest] }, ..self.switches(cluster, existing) };
        Ok(Work { metadata, spec, status: None })
    }

    /// Returns the existing Work without rendering its manifest from the template again. Only the replica count, if
    /// `replicas` is given, and the Work's settings, such as suspension, are updated.
    pub fn frozen(&self, existing: &Work, replicas: Option<i32>) -> Result<Work, Error> {
        let mut metadata = existing.metadata.clone();
        let mut workload = existing.spec.workload.clone();
        if let (Some(count), Some(json)) = (replicas, workload.manifests.first_mut()) {
            let mut manifest = json.parse().unwrap_or_default();
            self.interpreter.revise_replicas(&mut manifest, count)?;
            *json = RawJson::from(&manifest);
            metadata.set_annotation(keys::REPLICAS, Some(&count.to_string()));
        }
        let spec = WorkSpec { workload, ..self.switches(existing.cluster(), Some(existing)) };
        Ok(Work { metadata, spec, status: None })
    }

    fn switches(&self, cluster: &str, existing: Option<&Work>) -> WorkSpec {
        let spec = self.binding.map(|binding| &binding.spec);
        WorkSpec {
            suspend_dispatching: spec.map(|spec| spec.suspends_dispatching_in(cluster)),
            preserve_resources_on_deletion: spec.map(|spec| spec.preserve_resources_on_deletion == Some(true)),
            on_drift: spec.map(|spec| spec.on_drift).unwrap_or_default(),
            ignore_fields: spec.map(|spec| spec.ignore_fields.clone()).unwrap_or_default(),
            confirm: existing.map(|work| work.spec.confirm.clone()).unwrap_or_default(),
            allowed_restart: existing.map(|work| work.spec.allowed_restart.clone()).unwrap_or_default(),
            ..WorkSpec::default()
        }
    }

    fn stamp(&self, manifest: &mut Value, work: &ObjectMeta) {
        let binding = keys::of_binding(&self.reference.namespace);
        let labels = metadata_map(manifest, "labels");
        labels.extend(
            [keys::WORK_ID, binding.id].into_iter().filter_map(|key| Some((key.into(), work.label(key)?.into()))),
        );

        // Do not copy the hold label. A frozen copy is not rendered again, so it would keep the label after the label
        // was removed from the template.
        labels.remove(keys::HOLD);

        let generation = self.template["metadata"]["generation"].as_i64().filter(|generation| *generation > 0);
        let generation = generation.map(|generation| generation.to_string());
        let from_work = [binding.name, keys::CONFLICT_RESOLUTION].into_iter().chain(binding.namespace);
        let entries = from_work.map(|key| (key, work.annotation(key))).chain([
            (keys::TEMPLATE_UID, Some(self.reference.uid.as_str())),
            (keys::TEMPLATE_GENERATION, generation.as_deref()),
        ]);
        let annotations = metadata_map(manifest, "annotations");
        annotations.remove(keys::DORMANT_HASH);
        annotations.extend(entries.filter_map(|(key, value)| Some((key.into(), value?.into()))));
    }
}

fn name_binding(work: &mut ObjectMeta, binding: Option<&ResourceBinding>, namespace: &str) {
    let keys = keys::of_binding(namespace);
    let binding = binding.map(|binding| &binding.metadata);
    work.set_label(keys.id, binding.and_then(|binding| binding.label(keys.id)));
    work.set_annotation(keys.name, binding.map(Metadata::name));
    if let Some(key) = keys.namespace {
        work.set_annotation(key, binding.map(Metadata::namespace));
    }
}

/// The conflict resolution for a manifest. An annotation on the template takes precedence over the policy. But anyone who
/// can edit the template can set it, so in a team's hands it asks for an overwrite only if their Tenant allows that.
fn resolution(binding: &ResourceBinding, manifest: &Value, applied: &Applied) -> &'static str {
    let may_ask = match &binding.spec.tenancy {
        Some(tenancy) => tenancy.allow_overwrite,
        None => binding.metadata.annotation(keys::AUTHOR).is_none() && applied.authors.is_empty(),
    };
    match (manifest["metadata"]["annotations"][keys::CONFLICT_RESOLUTION].as_str(), binding.spec.conflict_resolution) {
        (Some("abort"), _) => "abort",
        (Some("overwrite"), _) if may_ask => "overwrite",
        (_, ConflictResolution::Overwrite) => "overwrite",
        (_, ConflictResolution::Abort) => "abort",
    }
}
