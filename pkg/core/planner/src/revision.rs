//! A revision: a template, its overrides and its dependencies, as they were at one time.
//!
//! Nothing here has `Debug`, as a template may be a Secret.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    DependentObjectReference, Labels, Metadata, OverridePolicy, RawJson, TemplateId, Work, WorkloadReference,
    fingerprint, keys,
};
use convoy_interpreter::Error;
use convoy_selector::Subject;
use convoy_work::render::{KEY_RECORDS, metadata_map};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config_restarts::Restart;
use crate::{Planner, Template};

/// A snapshot is stored on the hub as JSON, so every later release must be able to read it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub workload: Part,
    /// The objects among `needs` that existed when the snapshot was taken.
    pub dependencies: Vec<Part>,
    pub needs: Vec<DependentObjectReference>,
    /// The versions that the hub's objects had, and that were left out because they had failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) withheld: Vec<crate::failed_revisions::Version>,
}

/// Everything that one object's manifests are rendered from, apart from its replicas and its cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub object: WorkloadReference,
    /// Equal for two parts that differ only in what is never staged.
    pub digest: String,
    pub(crate) template: RawJson,
    pub(crate) overrides: Vec<Arc<OverridePolicy>>,
    #[serde(default, skip_serializing_if = "Restart::is_none")]
    pub(crate) restart: Restart,
}

/// Policy claims, holds and similar marks are never staged. They take effect in every cluster at once.
fn is_directive(key: &str) -> bool {
    key.contains(".karmada.io/") || key.starts_with("convoy.dev/")
}

impl Template {
    pub fn subject(&self) -> Subject<'_> {
        let it = &self.reference;
        Subject {
            api_version: &it.api_version,
            kind: &it.kind,
            namespace: &it.namespace,
            name: &it.name,
            labels: self.meta.labels(),
        }
    }
}

impl Planner {
    /// `overrides` are those that may select the template.
    pub fn part(&self, template: &Template, overrides: &[Arc<OverridePolicy>]) -> Result<Part, Error> {
        let overrides = relevant(overrides, &template.subject());
        let mut object = template.object.clone();
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        let stored = RawJson::from(&object);
        if self.interpreter.replicas(&object)?.is_some() {
            self.interpreter.revise_replicas(&mut object, 1)?;
        }
        let staged = |map: &Labels| -> Value {
            let by_user = map.iter().filter(|(key, _)| !is_directive(key) && *key != keys::LAST_APPLIED);
            by_user.map(|(key, value)| (key, value.as_str())).collect()
        };
        object["metadata"] = json!([staged(template.meta.labels()), staged(template.meta.annotations())]);
        let rules: Vec<_> = overrides.iter().map(|policy| json!([policy.metadata.name, policy.spec])).collect();
        let it = template.reference.clone();
        Ok(Part {
            object: WorkloadReference {
                api_version: it.api_version,
                kind: it.kind,
                namespace: it.namespace,
                name: it.name,
            },
            digest: fingerprint(&json!([object, rules])),
            template: stored,
            overrides,
            restart: Restart::default(),
        })
    }

    /// Returns the part's template, with the replicas and Convoy's annotations of the `live` template. Bookkeeping that
    /// means nothing to a member stays as it is in `work`, so that a cluster which waits for its stage is not written
    /// to.
    pub(crate) fn as_it_was(&self, part: &Part, live: &Template, work: Option<&Work>) -> Result<Value, Error> {
        let mut object = part.template.parse().unwrap_or_default();
        if let Some(replicas) = self.interpreter.replicas(&live.object)? {
            self.interpreter.revise_replicas(&mut object, replicas.count)?;
        }
        for ((map, _), now) in KEY_RECORDS.iter().zip([live.meta.labels(), live.meta.annotations()]) {
            let entries = metadata_map(&mut object, map);
            entries.retain(|key, _| !is_directive(key));
            entries.extend(
                now.iter().filter(|(key, _)| is_directive(key)).map(|(key, value)| (key.clone(), json!(value))),
            );
        }
        let sent = work.filter(|work| part.is_in(work)).and_then(convoy_api::Work::manifest);
        if let Some(marks) = sent.as_ref().map(|manifest| &manifest["metadata"]["annotations"]) {
            object["metadata"]["generation"] =
                json!(marks[keys::TEMPLATE_GENERATION].as_str().and_then(|it| it.parse::<i64>().ok()));
            let annotations = metadata_map(&mut object, "annotations");
            annotations.remove(keys::LAST_APPLIED);
            annotations.extend(marks.get(keys::LAST_APPLIED).map(|text| (keys::LAST_APPLIED.to_owned(), text.clone())));
        }
        Ok(object)
    }
}

/// Returns the overrides in a stable order, and without the metadata that changes by itself.
fn relevant(overrides: &[Arc<OverridePolicy>], subject: &Subject<'_>) -> Vec<Arc<OverridePolicy>> {
    let selects = |policy: &OverridePolicy| convoy_policy::overrides::selects(policy, subject);
    // Namespaced policies are matched against the labels that the cluster-scoped ones leave.
    let relabels = overrides.iter().any(|it| it.metadata.namespace().is_empty() && selects(it) && changes_labels(it));
    let may_select = |policy: &OverridePolicy| {
        let mut selectors = policy.spec.resource_selectors.iter();
        relabels
            && policy.metadata.namespace() == subject.namespace
            && selectors.any(|it| (it.kind == subject.kind || it.is_wildcard()) && it.name.is_empty())
    };
    let mut found: Vec<_> = overrides.iter().filter(|policy| selects(policy) || may_select(policy)).collect();
    found.sort_by_key(|policy| (policy.metadata.namespace(), policy.metadata.name()));
    let bare = |it: &Arc<OverridePolicy>| {
        let mut metadata = convoy_api::named(it.metadata.namespace(), it.metadata.name());
        // Without its author, an override in an earlier revision would be sent unchecked.
        metadata.set_annotation(keys::AUTHOR, it.metadata.annotation(keys::AUTHOR));
        OverridePolicy { metadata, spec: it.spec.clone() }
    };
    found.into_iter().map(|policy| bare(policy).into()).collect()
}

pub(crate) fn rules_of(policy: &Arc<OverridePolicy>) -> (&str, &convoy_api::OverrideSpec) {
    (policy.metadata.name(), &policy.spec)
}

fn changes_labels(policy: &OverridePolicy) -> bool {
    let mut all = policy.spec.override_rules.iter().map(|rule| &rule.overriders).chain([&policy.spec.overriders]);
    all.any(|it| {
        !it.labels_overrider.is_empty() || it.plaintext.iter().any(|patch| patch.path.starts_with("/metadata/labels"))
    })
}

/// The value of the annotation that says which revision a Work has. The digest of a Secret would let anyone who sees the
/// Work's annotations test guesses at the Secret's data, so it is salted with the template's uid, which they do not show.
pub(crate) fn revision_mark(work: &Work, digest: &str) -> String {
    let secret = work.spec.workload.manifests.first().filter(|manifest| manifest.reference().kind == "Secret");
    match secret.and_then(convoy_work::render::origin_of) {
        Some(origin) => fingerprint(&json!([digest, origin.uid])),
        None => digest.to_owned(),
    }
}

impl Part {
    pub fn id(&self) -> TemplateId {
        TemplateId::from(&self.object)
    }

    pub(crate) fn is_in(&self, work: &Work) -> bool {
        work.metadata.annotation(keys::REVISION) == Some(&revision_mark(work, &self.digest))
    }

    pub(crate) fn images(&self) -> Vec<String> {
        let template = self.template.parse().unwrap_or_default();
        let containers = template["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
        containers.filter_map(|container| Some(container["image"].as_str()?.to_owned())).collect()
    }
}

impl Snapshot {
    pub fn new(workload: Part, dependencies: Vec<Part>, needs: Vec<DependentObjectReference>) -> Self {
        Self { workload, dependencies, needs, withheld: Vec::new() }
    }

    pub fn part(&self, id: &TemplateId) -> Option<&Part> {
        self.parts().find(|part| part.id() == *id)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        std::iter::once(&self.workload).chain(&self.dependencies)
    }

    /// Whether this snapshot has every part of the other, unchanged.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let digests: BTreeSet<_> = self.parts().map(|part| (&part.object, &part.digest)).collect();
        other.parts().all(|part| digests.contains(&(&part.object, &part.digest)))
    }

    /// Names objects and images, and never other contents: more people read a rollout than a Secret.
    pub(crate) fn change_from(&self, earlier: Option<&Self>) -> String {
        const MOST_NAMED: usize = 5;
        let (own, before) = (&self.workload, earlier.map(|it| &it.workload));
        let mut images = own.images();
        images.retain(|image| before.is_none_or(|before| !before.images().contains(image)));
        let mut changes: Vec<_> = images.iter().map(|image| format!("image {image}")).collect();
        if before.is_some_and(|before| !before.overrides.iter().map(rules_of).eq(own.overrides.iter().map(rules_of))) {
            changes.push("overrides".to_owned());
        } else if changes.is_empty() && before.is_none_or(|before| before.digest != own.digest) {
            changes.push("template".to_owned());
        }
        for old in earlier.iter().flat_map(|it| &it.dependencies) {
            if self.part(&old.id()).is_none_or(|new| new.digest != old.digest) {
                changes.push(format!("{} {}", old.object.kind, old.object.name));
            }
        }
        changes.truncate(MOST_NAMED);
        changes.join(", ")
    }
}
