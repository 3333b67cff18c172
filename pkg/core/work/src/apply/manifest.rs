//! One manifest of a Work, and the decision whether to create, update or repair its object in the member.

use crate::render::{KEY_RECORDS, name_work};
use convoy_api::loose::{items, text};
use convoy_api::{
    ManifestIdentifier, Metadata, ObjectMeta, RawJson, Receipt, TemplateReference, Work, fingerprint, keys,
    split_api_version,
};
use serde_json::{Value, json};

pub(super) const SECRET_LISTS: [&str; 2] = ["secrets", "imagePullSecrets"];

/// The member's object, without its body.
#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub meta: &'a ObjectMeta,
    /// A hash of the whole object except its metadata and status.
    pub content_hash: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Create,
    /// The manifest has changed, or the object is being adopted.
    Update,
    /// The manifest is unchanged since it was applied, but the member's object has drifted from it.
    Repair,
    Nothing,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApplyError {
    #[error("the manifest cannot be read: {0}")]
    Unreadable(String),
    #[error(
        "it already exists in the cluster and is not Convoy's; remove it there, or adopt it with \
         conflictResolution: Overwrite in the policy, which takes a fleet administrator or a Tenant with allowOverwrite"
    )]
    NotOurs,
    #[error("it already exists in the cluster and belongs to Work {0}")]
    OtherWork(String),
    #[error("it is being deleted in the cluster, and will be created again once it is gone")]
    Terminating,
    #[error(
        "it has a time to live and is gone from the cluster, so it may have run to its end and is not created again; \
         to run it again, delete it on the hub and create it anew"
    )]
    Expired,
}

pub struct Manifest<'a> {
    work: &'a ObjectMeta,
    pub reference: TemplateReference,
    /// The object as it should be in the member.
    pub desired: Value,
    hash: String,
    pub(super) ignored: &'a [String],
    /// The receipt of the last apply.
    pub(super) last: Option<Receipt>,
}

/// Whether the Work owns the live object. It does if the object's annotations or labels name that Work, or if they name
/// no Work and the object has the UID in the Work's receipt.
pub fn owns(work: &ObjectMeta, live: &ObjectMeta, receipt: Option<&Receipt>) -> bool {
    // On some objects, Karmada 1.9 names the Work only in labels.
    let mark = |key| live.annotation(key).or_else(|| live.label(key));
    match (mark(keys::WORK_NAMESPACE), mark(keys::WORK_NAME)) {
        (Some(namespace), Some(name)) => namespace == work.namespace() && name == work.name(),
        _ => receipt.is_some_and(|receipt| receipt.uid == live.uid()),
    }
}

impl<'a> Manifest<'a> {
    /// Parses the manifest and adds the ownership label and annotations, which a Work written by hand lacks.
    pub fn new(work: &'a Work, json: &RawJson) -> Result<Self, ApplyError> {
        let mut desired = json.parse().map_err(|error| ApplyError::Unreadable(error.to_string()))?;
        let reference = json.reference();
        if [&reference.api_version, &reference.kind, &reference.name].iter().any(|part| part.is_empty()) {
            return Err(ApplyError::Unreadable("it needs apiVersion, kind and metadata.name".into()));
        }
        name_work(&mut desired, &work.metadata, false);
        Ok(Self {
            work: &work.metadata,
            reference,
            hash: fingerprint(&desired),
            desired,
            ignored: &work.spec.ignore_fields,
            last: None,
        })
    }

    /// Lets an update tell what the hub has changed since the apply that gave this receipt.
    #[must_use]
    pub fn after(self, receipt: Option<&Receipt>) -> Self {
        Self { last: receipt.cloned(), ..self }
    }

    /// Whether the object has run to its end, so that it must not be created again once the member has deleted it.
    pub fn has_finished(&self, work: &Work) -> bool {
        work.spec.workload.manifests.len() == 1 && work.has_finished(template_uid(&self.desired))
    }

    /// Whether `live` was made from the same template as this manifest, and not from an earlier one of the same name.
    pub fn has_template_of(&self, live: &Value) -> bool {
        template_uid(live) == template_uid(&self.desired)
    }

    /// Whether `live` must be orphaned and created again, because that was done to its template. It is the only way to
    /// change a StatefulSet's claim templates, and the new StatefulSet adopts the pods.
    pub fn succeeds_orphan(&self, live: &Value) -> bool {
        (self.reference.api_version.as_str(), self.reference.kind.as_str()) == ("apps/v1", "StatefulSet")
            && !template_uid(live).is_empty()
            && !self.has_template_of(live)
            && live["spec"]["selector"] == self.desired["spec"]["selector"]
    }

    /// The Secrets that the manifest of a ServiceAccount names.
    pub fn secrets(&self) -> Vec<String> {
        let lists = SECRET_LISTS.iter().filter(|_| self.reference.kind == "ServiceAccount");
        lists.flat_map(|list| items(&self.desired[list])).map(|entry| text(&entry["name"]).to_owned()).collect()
    }

    /// Decides what to do with the member's object. `work_exists` says whether another Work of this cluster, given by
    /// name, still exists.
    pub fn step(
        &self,
        live: Option<Live<'_>>,
        receipt: Option<&Receipt>,
        work_exists: impl Fn(&str) -> bool,
    ) -> Result<Step, ApplyError> {
        let Some(live) = live else {
            let may_have_finished = receipt.is_some() && convoy_interpreter::expires(&self.desired);
            return if may_have_finished { Err(ApplyError::Expired) } else { Ok(Step::Create) };
        };
        if !owns(self.work, live.meta, receipt) {
            let of_this_cluster = live.meta.annotation(keys::WORK_NAMESPACE) == Some(self.work.namespace());
            if let Some(other) =
                live.meta.annotation(keys::WORK_NAME).filter(|name| of_this_cluster && work_exists(name))
            {
                return Err(ApplyError::OtherWork(other.to_owned()));
            }
            let is_own_leftover = live.meta.annotation(keys::LEFT_BY) == Some(self.work.name());
            if !is_own_leftover && self.desired["metadata"]["annotations"][keys::CONFLICT_RESOLUTION] != "overwrite" {
                return Err(ApplyError::NotOurs);
            }
        }
        match receipt {
            _ if live.meta.is_terminating() => Err(ApplyError::Terminating),
            Some(last)
                if self.was_applied(receipt)
                    && last.uid == live.meta.uid()
                    && last.content_hash == self.content_hash(live) =>
            {
                Ok(Step::Nothing)
            }
            _ if self.was_applied(receipt) => Ok(Step::Repair),
            _ => Ok(Step::Update),
        }
    }

    /// Whether exactly this manifest was applied. If so, any difference from it was made in the member.
    pub fn was_applied(&self, receipt: Option<&Receipt>) -> bool {
        receipt.is_some_and(|receipt| receipt.manifest_hash == self.hash)
    }

    /// Records an object as the member stored it, so that changes made by the member's admission do not count as drift.
    ///
    /// The receipt holds a content hash, not the generation or resource version. Those also change when the status
    /// changes or the member's controllers add annotations, and neither is drift.
    pub fn receipt(&self, live: Live<'_>) -> Receipt {
        Receipt {
            manifest_hash: self.hash.clone(),
            uid: live.meta.uid().to_owned(),
            content_hash: self.content_hash(live),
            replicas: self.desired["spec"]["replicas"].as_i64(),
            secrets: self.secrets(),
        }
    }

    fn content_hash(&self, live: Live<'_>) -> String {
        let ours =
            KEY_RECORDS.iter().zip([live.meta.labels(), live.meta.annotations()]).flat_map(|((map, _), stored)| {
                let set_by_us = self.desired["metadata"][map].as_object().into_iter().flat_map(serde_json::Map::keys);
                set_by_us.map(|key| stored.get(key))
            });
        fingerprint(&json!([live.content_hash, ours.collect::<Vec<_>>()]))
    }
}

/// Empty for an object of a Work that was written by hand.
pub(super) fn template_uid(object: &Value) -> &str {
    text(&object["metadata"]["annotations"][keys::TEMPLATE_UID])
}

pub(crate) fn identifier(ordinal: usize, reference: TemplateReference) -> ManifestIdentifier {
    let (group, version) = split_api_version(&reference.api_version);
    ManifestIdentifier {
        ordinal: ordinal.try_into().unwrap_or(i64::MAX),
        group: group.to_owned(),
        version: version.to_owned(),
        kind: reference.kind,
        resource: String::new(),
        namespace: reference.namespace,
        name: reference.name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work() -> Work {
        Work { metadata: convoy_api::named("karmada-es-east", "prices-1"), ..Work::default() }
    }

    fn manifest<'a>(work: &'a Work, resolution: &str) -> Manifest<'a> {
        let metadata = json!({"name": "prices", "labels": {"team": "till"}, "annotations": {keys::CONFLICT_RESOLUTION: resolution}});
        Manifest::new(work, &RawJson::from(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})))
            .unwrap()
    }

    fn stored(manifest: &Manifest<'_>) -> ObjectMeta {
        ObjectMeta { uid: Some("u1".into()), ..serde_json::from_value(manifest.desired["metadata"].clone()).unwrap() }
    }

    fn step(
        manifest: &Manifest<'_>,
        meta: &ObjectMeta,
        hash: &str,
        receipt: Option<&Receipt>,
    ) -> Result<Step, ApplyError> {
        manifest.step(Some(Live { meta, content_hash: hash }), receipt, |name| name == "alive")
    }

    #[test]
    fn only_a_change_to_what_was_applied_is_drift() {
        let work = work();
        let manifest = manifest(&work, "abort");
        let mut meta = stored(&manifest);
        let receipt = manifest.receipt(Live { meta: &meta, content_hash: "a" });
        meta.set_label("added-by-member", Some("x"));
        assert_eq!(step(&manifest, &meta, "a", Some(&receipt)), Ok(Step::Nothing));
        assert_eq!(step(&manifest, &meta, "b", Some(&receipt)), Ok(Step::Repair));
        assert_eq!(step(&manifest, &meta, "a", None), Ok(Step::Update));
        meta.set_label("team", Some("other"));
        assert_eq!(step(&manifest, &meta, "a", Some(&receipt)), Ok(Step::Repair));
        meta.annotations = None;
        assert_eq!(step(&manifest, &meta, "a", Some(&receipt)), Ok(Step::Repair));
    }

    #[test]
    fn a_leftover_is_taken_back_only_by_the_work_that_left_it() {
        let (work, mut meta) = (work(), convoy_api::named("shop", "prices"));
        for (left_by, expected) in [("prices-1", Ok(Step::Update)), ("other", Err(ApplyError::NotOurs))] {
            meta.set_annotation(keys::LEFT_BY, Some(left_by));
            assert_eq!(step(&manifest(&work, "abort"), &meta, "a", None), expected);
        }
    }

    #[test]
    fn the_managed_label_alone_gives_no_right_to_an_object() {
        let work = work();
        let (cautious, bold) = (manifest(&work, "abort"), manifest(&work, "overwrite"));
        let mut meta = stored(&cautious);
        for owner in [None, Some("gone")] {
            meta.set_annotation(keys::WORK_NAME, owner);
            assert_eq!(step(&cautious, &meta, "a", None), Err(ApplyError::NotOurs));
            assert_eq!(step(&bold, &meta, "a", None), Ok(Step::Update));
        }
        meta.set_annotation(keys::WORK_NAME, Some("alive"));
        assert_eq!(step(&bold, &meta, "a", None), Err(ApplyError::OtherWork("alive".into())));
    }
}
