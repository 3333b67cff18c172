//! What would change in one member, as a unified diff that never shows a Secret's values.

use convoy_api::{TemplateId, Work};
use serde_json::{Map, Value};
use similar::TextDiff;

/// Where `kubectl apply` keeps a copy of the whole manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What the member gets, less Convoy's own marks.
pub(crate) fn manifest_of(work: &Work) -> Value {
    let mut manifest = work.spec.workload.manifests.first().and_then(|raw| raw.parse().ok()).unwrap_or_default();
    convoy_render::remove_bookkeeping(&mut manifest);
    manifest
}

/// `None` if the two are the same. An absent side is an object that is created or removed.
pub(crate) fn between(cluster: &str, id: &TemplateId, before: Option<&Work>, after: Option<&Work>) -> Option<String> {
    let [mut before, mut after] = [before, after].map(|work| {
        let mut manifest = manifest_of(work?);
        convoy_render::metadata_map(&mut manifest, "annotations").remove(LAST_APPLIED);
        convoy_render::remove_bookkeeping(&mut manifest);
        Some(manifest)
    });
    if before == after {
        return None;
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
    Some(TextDiff::from_lines(&old, &new).unified_diff().header(&title(&before), &title(&after)).to_string())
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
