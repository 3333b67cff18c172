//! The values of a rule with `expand`.

use convoy_api::{OverridePolicy, Overriders};
use convoy_expression::{Error, Variables, expand, expand_as_text};
use serde_json::Value;

use crate::overrides::Fault;

/// A value of an overrider.
enum Slot<'a> {
    Text(&'a mut String),
    /// A string that may become a value of any type.
    Any(&'a mut Value),
}

pub fn uses_variables(policy: &OverridePolicy) -> bool {
    policy.spec.override_rules.iter().any(|rule| rule.expand)
}

/// The expressions that would fail for every cluster, each with the path of its overrider.
pub fn faulty_expressions(overriders: &Overriders) -> Vec<(String, Error)> {
    let mut copy = overriders.clone();
    let faults = slots(&mut copy).into_iter().filter_map(|(field, slot)| {
        let text = match &slot {
            Slot::Text(text) => text.as_str(),
            Slot::Any(value) => value.as_str()?,
        };
        Some((field, convoy_expression::check(text, true).err()?))
    });
    faults.collect()
}

/// Results go into parsed values, and never into the text of a document, so they cannot change its structure.
pub(super) fn expanded(overriders: &Overriders, variables: &Variables) -> Result<Overriders, (String, Fault)> {
    let mut result = overriders.clone();
    for (field, slot) in slots(&mut result) {
        let done = match slot {
            Slot::Text(text) => expand_as_text(text, variables, str::to_owned).map(|new| *text = new),
            Slot::Any(value) => expand(value.as_str().unwrap_or_default(), variables).map(|new| *value = new),
        };
        done.map_err(|error| (field, Fault::Expression(error.into())))?;
    }
    Ok(result)
}

fn slots(all: &mut Overriders) -> Vec<(String, Slot<'_>)> {
    let mut found = Vec::new();
    for (index, image) in all.image_overrider.iter_mut().enumerate() {
        found.push((format!("imageOverrider[{index}]"), Slot::Text(&mut image.value)));
    }
    for (name, list) in [("commandOverrider", &mut all.command_overrider), ("argsOverrider", &mut all.args_overrider)] {
        for (index, words) in list.iter_mut().enumerate() {
            found.extend(words.value.iter_mut().map(|word| (format!("{name}[{index}]"), Slot::Text(word))));
        }
    }
    let maps =
        [("labelsOverrider", &mut all.labels_overrider), ("annotationsOverrider", &mut all.annotations_overrider)];
    for (name, list) in maps {
        for (index, map) in list.iter_mut().enumerate() {
            found.extend(map.value.values_mut().map(|value| (format!("{name}[{index}]"), Slot::Text(value))));
        }
    }
    for (index, embedded) in all.field_overrider.iter_mut().enumerate() {
        for patch in embedded.json.iter_mut().chain(&mut embedded.yaml) {
            find_strings(&mut patch.value.0, &format!("fieldOverrider[{index}]"), &mut found);
        }
    }
    for (index, patch) in all.plaintext.iter_mut().enumerate() {
        find_strings(&mut patch.value.0, &format!("plaintext[{index}]"), &mut found);
    }
    found
}

fn find_strings<'a>(value: &'a mut Value, field: &str, found: &mut Vec<(String, Slot<'a>)>) {
    match value {
        Value::String(_) => found.push((field.to_owned(), Slot::Any(value))),
        Value::Array(items) => items.iter_mut().for_each(|item| find_strings(item, field, found)),
        Value::Object(fields) => fields.values_mut().for_each(|item| find_strings(item, field, found)),
        _ => {}
    }
}
