//! One revision of a release. It is stored on the hub as JSON, so every later release of Convoy must be able to read it.
//!
//! Nothing here has `Debug`, as an object may be a Secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{
    GroupVersionKind, Metadata, ObjectMeta, OverridePolicy, ReleaseStep, ResourceBinding, TemplateId, Tier, Work,
    fingerprint, keys,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config_restarts::Restart;
use crate::{Part, Planner, Template};

/// Each list is sorted by id.
#[derive(Default, Serialize, Deserialize)]
pub struct ReleaseSnapshot {
    pub(super) objects: Vec<Arc<ReleasedObject>>,
    pub(super) found: Vec<Found>,
    pub(super) departed: Vec<Departed>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReleasedObject {
    pub(super) id: TemplateId,
    pub(super) uid: String,
    pub(super) part: Part,
    pub(super) step: ReleaseStep,
    /// Its author has chosen its wave.
    pub(super) has_wave: bool,
    /// The objects that its pods use.
    pub(super) uses: Vec<TemplateId>,
    /// What its Works are made with once the template and its binding are gone.
    pub(super) binding: ResourceBinding,
}

/// An object that ran before the release had it. No earlier revision has it, and yet a rollback must not remove it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Found {
    pub id: TemplateId,
    /// What it ran as, while that is known and may be needed.
    pub version: Option<Arc<ReleasedObject>>,
}

/// Where an object ran when it was deleted on the hub, with the replicas of each cluster.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Departed {
    pub id: TemplateId,
    /// The first revision that lacks it.
    pub revision: i64,
    pub shares: BTreeMap<String, Option<i32>>,
}

fn find<'a, T>(sorted: &'a [T], id: &TemplateId, id_of: impl Fn(&T) -> &TemplateId) -> Option<&'a T> {
    sorted.binary_search_by(|item| id_of(item).cmp(id)).ok().map(|position| &sorted[position])
}

impl ReleaseSnapshot {
    pub(super) fn object(&self, id: &TemplateId) -> Option<&ReleasedObject> {
        find(&self.objects, id, |it| &it.id).map(Arc::as_ref)
    }

    pub(super) fn found(&self, id: &TemplateId) -> Option<&Found> {
        find(&self.found, id, |it| &it.id)
    }

    pub(super) fn departed(&self, id: &TemplateId) -> Option<&Departed> {
        find(&self.departed, id, |it| &it.id)
    }

    /// The objects that only one of the two has, or that they have in different versions.
    pub(super) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a TemplateId> {
        let changed = self.objects.iter().filter(|it| other.object(&it.id).is_none_or(|old| !old.is_alike(it)));
        changed.chain(other.objects.iter().filter(|it| self.object(&it.id).is_none())).map(|it| &it.id)
    }
}

/// `None` if the object does not name its wave.
pub fn wave_of(meta: &ObjectMeta) -> Result<Option<i32>, String> {
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| format!("the annotation {} is {text:?}; set it to an integer", keys::WAVE))
    };
    meta.annotation(keys::WAVE).map(parse).transpose()
}

/// A claim goes with the workloads, because it may be bound, and sent, only once its pods exist. A webhook goes after the pods
/// that serve it, or it could refuse them.
fn tier_of(id: &TemplateId) -> Tier {
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Namespace") => Tier::Namespaces,
        ("apiextensions.k8s.io", _) => Tier::Definitions,
        ("", "Pod" | "PersistentVolumeClaim" | "ReplicationController") => Tier::Workloads,
        ("" | "policy" | "rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io", _)
        | ("networking.k8s.io", "NetworkPolicy" | "IngressClass") => Tier::Configuration,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Tier::Webhooks,
        _ => Tier::Workloads,
    }
}

impl Planner {
    /// The template as a revision would have it.
    pub fn released_object(
        &self,
        template: &Template,
        binding: &ResourceBinding,
        overrides: &[Arc<OverridePolicy>],
        works: &[Arc<Work>],
    ) -> Result<ReleasedObject, String> {
        let (id, uid) = (TemplateId::from(&template.reference), template.reference.uid.clone());
        let mut part = self.part(template, overrides).map_err(|error| error.to_string())?;
        part.restart = Restart::as_sent(works);
        if convoy_interpreter::runs_once(&part.object.api_version, &id.kind) {
            // Creating a Job again is how it is run again.
            part.digest = fingerprint(&json!([part.digest, uid]));
        }
        let needs = self.interpreter.dependencies(&template.object).map_err(|error| error.to_string())?;
        let uses = needs.iter().map(|it| TemplateId::new(&it.api_version, &it.kind, &id.namespace, &it.name)).collect();
        let wave = wave_of(&template.meta)?;
        let step = ReleaseStep { wave: wave.unwrap_or(0), tier: tier_of(&id) };
        let metadata = ObjectMeta { managed_fields: None, owner_references: None, ..binding.metadata.clone() };
        let binding = ResourceBinding { metadata, spec: binding.spec.clone(), status: None };
        Ok(ReleasedObject { id, uid, part, step, has_wave: wave.is_some(), uses, binding })
    }
}

impl ReleasedObject {
    pub(super) fn is_alike(&self, other: &Self) -> bool {
        self.part.digest == other.part.digest && self.part.restart.token == other.part.restart.token
    }

    pub(super) fn runs_once(&self) -> bool {
        convoy_interpreter::runs_once(&self.part.object.api_version, &self.id.kind)
    }

    pub(super) fn kind(&self) -> GroupVersionKind {
        GroupVersionKind::new(&self.part.object.api_version, &self.id.kind)
    }

    pub(super) fn template(&self) -> Template {
        let object = self.part.template.parse().unwrap_or_default();
        Template::new(&self.kind(), &ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default(), "", object)
    }
}
