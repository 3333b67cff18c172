//! What would change in one member.

use convoy_api::{TemplateId, Work};
use convoy_interpreter::Interpreter;
use convoy_work::apply::Manifest;
use serde_json::Value;

use crate::Change;

/// Returns the manifest that the member gets, without Convoy's own labels and annotations.
pub(crate) fn manifest_of(work: &Work) -> Value {
    let mut manifest = work.manifest().unwrap_or_default();
    convoy_work::render::remove_bookkeeping(&mut manifest);
    manifest
}

/// The manifests of the Works before and after, with only what a user wrote.
pub(crate) fn as_written(works: [Option<&Work>; 2]) -> [Option<Value>; 2] {
    works.map(|work| {
        let mut manifest = manifest_of(work?);
        convoy_work::render::metadata_map(&mut manifest, "annotations").remove(convoy_api::keys::LAST_APPLIED);
        convoy_work::render::remove_bookkeeping(&mut manifest);
        Some(manifest)
    })
}

/// Returns the member's object before and after, assuming that it is exactly what the first Work made.
pub(crate) fn in_member([before, after]: [Option<&Work>; 2], interpreter: &Interpreter) -> [Option<Value>; 2] {
    let live = before.and_then(convoy_api::Work::manifest);
    let written = after.and_then(|work| {
        let manifest = Manifest::new(work, work.spec.workload.manifests.first()?).ok()?;
        match &live {
            live if work.is_suspended() => live.clone(),
            Some(live) => Some(manifest.merged_with(live, interpreter).unwrap_or(manifest.desired)),
            None => Some(manifest.desired),
        }
    });
    [live, written]
}

/// `None` if nothing changes.
pub(crate) fn between(cluster: &str, id: &TemplateId, [before, after]: [Option<Value>; 2]) -> Option<Change> {
    if before == after {
        return None;
    }
    let content =
        |side: &Option<Value>| side.as_ref()?.as_object().cloned().map(|mut it| (it.remove("metadata"), it).1);
    let is_only_metadata = content(&before) == content(&after);
    Some(Change {
        cluster: cluster.to_owned(),
        diff: convoy_work::apply::diff(id, [cluster; 2], [before, after]),
        is_only_metadata,
    })
}
