//! Unified diffs of objects, which never show a Secret's values.

use convoy_api::TemplateId;
use serde_json::{Map, Value};
use similar::TextDiff;

/// The longest diff, in bytes, that is stored in a Work's status. The status and the manifest together must fit in
/// etcd's limit on the size of an object.
const LONGEST_DRIFT: usize = 16_384;
const KEPT_METADATA: [&str; 4] = ["name", "namespace", "labels", "annotations"];

/// `titles` name the two sides. A side that is `None` does not exist.
pub fn diff(id: &TemplateId, titles: [&str; 2], [mut before, mut after]: [Option<Value>; 2]) -> String {
    for object in before.iter_mut().chain(&mut after) {
        if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !crate::render::COPIES_OF_THE_MANIFEST.contains(&key.as_str()));
        }
    }
    if id.group.is_empty() && id.kind == "Secret" {
        for field in ["data", "stringData"] {
            let [old, new] = [&before, &after].map(|side| side.as_ref().map(|secret| secret[field].clone()));
            hide(before.as_mut().and_then(|secret| secret.get_mut(field)), new.as_ref(), "(hidden, before)");
            hide(after.as_mut().and_then(|secret| secret.get_mut(field)), old.as_ref(), "(hidden, after)");
        }
    }
    let title =
        |side: &Option<Value>, title| if side.is_some() { format!("{title}: {id}") } else { "/dev/null".to_owned() };
    let [old, new] = [&before, &after].map(|side| side.as_ref().map(convoy_manifest::to_yaml).unwrap_or_default());
    TextDiff::from_lines(&old, &new)
        .unified_diff()
        .header(&title(&before, titles[0]), &title(&after, titles[1]))
        .to_string()
}

/// Returns the diff from the object as a repair would leave it to the live object in the member. The diff is empty if
/// they differ only in fields that users do not write.
pub fn drift(cluster: &str, repaired: &Value, live: Option<&Value>) -> String {
    let as_written = |object: &Value| {
        let mut object = object.clone();
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        crate::render::remove_bookkeeping(&mut object);
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| KEPT_METADATA.contains(&key.as_str()));
        }
        object
    };
    let mut text =
        diff(&TemplateId::of(repaired), ["hub", cluster], [Some(as_written(repaired)), live.map(as_written)]);
    if text.len() > LONGEST_DRIFT {
        text.truncate(text.floor_char_boundary(LONGEST_DRIFT));
        text.push_str("\n(the rest is left out)\n");
    }
    text
}

/// Masks a Secret's values. A value that differs from the `other` side's is replaced by the text `changed`, so that the
/// diff still shows which key changed.
fn hide(values: Option<&mut Value>, other: Option<&Value>, changed: &str) {
    let Some(values) = values else { return };
    let mask = |(key, value): (&String, &Value)| {
        let differs = other.and_then(|other| other.get(key)).is_some_and(|other| other != value);
        (key.clone(), Value::from(if differs { changed } else { "(hidden)" }))
    };
    *values = values.as_object().map_or(changed.into(), |map| map.iter().map(mask).collect::<Map<_, _>>().into());
}
