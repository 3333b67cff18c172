//! What would change in one member, as a unified diff that never shows a Secret's values.

use convoy_api::{TemplateId, Work};
use convoy_apply::Manifest;
use convoy_interpreter::Interpreter;
use serde_json::{Map, Value};
use similar::TextDiff;

use crate::Change;

/// Where `kubectl apply` keeps a copy of the whole manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What the member gets, less Convoy's own marks.
pub(crate) fn manifest_of(work: &Work) -> Value {
    let mut manifest = work.spec.workload.manifests.first().and_then(|raw| raw.parse().ok()).unwrap_or_default();
    convoy_render::remove_bookkeeping(&mut manifest);
    manifest
}

/// The manifests of the Works before and after, with only what a user wrote.
pub(crate) fn as_written(works: [Option<&Work>; 2]) -> [Option<Value>; 2] {
    works.map(|work| {
        let mut manifest = manifest_of(work?);
        convoy_render::metadata_map(&mut manifest, "annotations").remove(LAST_APPLIED);
        convoy_render::remove_bookkeeping(&mut manifest);
        Some(manifest)
    })
}

/// The member's object before and after, if it is what the first Work made it.
pub(crate) fn in_member([before, after]: [Option<&Work>; 2], interpreter: &Interpreter) -> [Option<Value>; 2] {
    let live = before.and_then(|work| work.spec.workload.manifests.first()?.parse().ok());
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
pub(crate) fn between(cluster: &str, id: &TemplateId, [mut before, mut after]: [Option<Value>; 2]) -> Option<Change> {
    if before == after {
        return None;
    }
    let content =
        |side: &Option<Value>| side.as_ref()?.as_object().cloned().map(|mut it| (it.remove("metadata"), it).1);
    let is_only_metadata = content(&before) == content(&after);
    for object in before.iter_mut().chain(&mut after) {
        object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).map(|it| it.remove(LAST_APPLIED));
    }
    if id.group.is_empty() && id.kind == "Secret" {
        for field in ["data", "stringData"] {
            let [old, new] = [&before, &after].map(|side| side.as_ref().map(|secret| secret[field].clone()));
            hide(before.as_mut().and_then(|secret| secret.get_mut(field)), new.as_ref(), "(hidden, before)");
            hide(after.as_mut().and_then(|secret| secret.get_mut(field)), old.as_ref(), "(hidden, after)");
        }
    }
    let title = |side: &Option<Value>| if side.is_some() { format!("{cluster}: {id}") } else { "/dev/null".to_owned() };
    let [old, new] = [&before, &after].map(|side| side.as_ref().map(convoy_manifests::to_yaml).unwrap_or_default());
    let diff = TextDiff::from_lines(&old, &new).unified_diff().header(&title(&before), &title(&after)).to_string();
    Some(Change { cluster: cluster.to_owned(), diff, is_only_metadata })
}

/// A value that differs from the `other` side's reads as `changed`, so that the diff still shows its key.
fn hide(values: Option<&mut Value>, other: Option<&Value>, changed: &str) {
    let Some(values) = values else { return };
    let mask = |(key, value): (&String, &Value)| {
        let differs = other.and_then(|other| other.get(key)).is_some_and(|other| other != value);
        (key.clone(), Value::from(if differs { changed } else { "(hidden)" }))
    };
    *values = values.as_object().map_or(changed.into(), |map| map.iter().map(mask).collect::<Map<_, _>>().into());
}
