//! Leaves the fields that a policy's `ignoreFields` names as the member has them.

use convoy_api::loose::items;
use serde_json::{Value, json};

pub(crate) fn keep(merged: &mut Value, live: &Value, pointer: &str) {
    let steps: Vec<_> = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    keep_below(merged, live, &steps);
}

fn keep_below(merged: &mut Value, live: &Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else { return merged.clone_from(live) };
    match merged {
        Value::Array(ours) => {
            for (index, item) in
                ours.iter_mut().enumerate().filter(|(index, _)| step == "*" || *step == index.to_string())
            {
                // An injected sidecar shifts the indexes, so items that have a name are paired by it.
                let theirs = match item.get("name") {
                    Some(name) => items(live).iter().find(|other| other["name"] == *name),
                    None => live.get(index),
                };
                if let Some(theirs) = theirs {
                    keep_below(item, theirs, rest);
                }
            }
        }
        Value::Object(fields) => match (fields.get_mut(step), live.get(step)) {
            (Some(ours), Some(theirs)) => keep_below(ours, theirs, rest),
            (Some(_), None) if rest.is_empty() => drop(fields.remove(step)),
            (None, Some(theirs)) => {
                let mut part = json!({});
                keep_below(&mut part, theirs, rest);
                if part != json!({}) {
                    fields.insert(step.clone(), part);
                }
            }
            _ => {}
        },
        _ => {}
    }
}
