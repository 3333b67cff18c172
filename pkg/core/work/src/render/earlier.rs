//! Keeps the manifest that an earlier release, or Karmada, rendered until its template or its overrides are edited.
//!
//! A fix may render the same inputs differently. If that took effect at once, an upgrade would restart pods.

use convoy_api::{Cluster, Metadata, RawJson, Work, keys};
use serde_json::Value;

use crate::render::Source;

/// The manifest without its metadata, which restarts nothing and is always kept up to date.
fn body(mut manifest: Value) -> Value {
    manifest.as_object_mut().map(|fields| fields.remove("metadata"));
    manifest
}

/// The overriders that shaped the Work. `None` if its record names only the policies, and so would not show an edit.
fn overriders(work: &Work) -> Option<Vec<convoy_api::Overriders>> {
    let records = [keys::APPLIED_CLUSTER_OVERRIDES, keys::APPLIED_OVERRIDES].map(|key| work.metadata.annotation(key));
    let mut all = Vec::new();
    for record in records.into_iter().flatten() {
        for mut rule in serde_json::from_str::<Vec<Value>>(record).ok()? {
            all.push(serde_json::from_value(rule.get_mut("overriders")?.take()).ok()?);
        }
    }
    Some(all)
}

impl Source<'_> {
    /// Returns the manifest for `new` that has `old`'s content, or `None` if `new` stands as it is. The caller must have
    /// no sign that the template has been edited since `old` was written. `replicas` are those of `old` and `new`.
    pub fn as_rendered_earlier(
        &self,
        [old, new]: [&Work; 2],
        cluster: &Cluster,
        replicas: [Option<i32>; 2],
    ) -> Option<RawJson> {
        if old.spec.workload == new.spec.workload {
            return None;
        }
        let (sent, mut fresh) = (old.manifest()?, new.manifest()?);
        let is_same = |key| sent["metadata"]["annotations"][key] == fresh["metadata"]["annotations"][key];
        let rules = overriders(new)?;
        // Karmada 1.9 records no generation, and some kinds have none.
        let has_generation = sent["metadata"]["annotations"][keys::TEMPLATE_GENERATION].is_string();
        let is_edited = has_generation && !is_same(keys::TEMPLATE_GENERATION);
        if !is_same(keys::TEMPLATE_UID) || is_edited || overriders(old)? != rules {
            return None;
        }
        let metadata = fresh["metadata"].take();
        let (mut kept, fresh) = (body(sent), body(fresh));
        let unscaled = match replicas {
            [before, now] if before == now => fresh.clone(),
            [before, _] => body(self.manifest(cluster, before).ok()?.0),
        };
        let differences = json_patch::diff(&unscaled, &kept);
        // With no generation, a Work that missed an edit looks the same as one that was rendered otherwise. So only a
        // value that an override has changed is kept.
        let is_overridden = |path: &str| !rules.is_empty() && self.template.pointer(path) != unscaled.pointer(path);
        if differences.is_empty() || !has_generation && !differences.iter().all(|it| is_overridden(it.path().as_str()))
        {
            return None;
        }
        json_patch::patch(&mut kept, &json_patch::diff(&unscaled, &fresh)).ok()?;
        kept["metadata"] = metadata;
        Some(RawJson::from(&kept))
    }
}
