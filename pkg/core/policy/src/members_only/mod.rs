//! Keeps the objects that extend an API server from acting on the hub, while a policy claims them.
//!
//! The hub is a real API server, and the pods behind a chart's webhook or APIService run only in the members. So the hub's
//! copy is switched off in a way that can be undone, and the members get the object [`as_written`].

mod conditions;
mod conversion;
mod servers;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use convoy_api::loose::text;
use convoy_api::{Metadata, ObjectMeta, keys};
use serde_json::Value;

pub use self::conditions::{has_match_conditions, match_conditions_patch};
pub use self::conversion::{Unconverted, check_whole, convert};
pub use self::servers::{keep_convoys_server, set_server_aside, take_server_back};
use crate::Claim;

/// The record of the objects that acted on the hub before Convoy could switch any off.
pub fn record_of_guards<'a>(objects: impl Iterator<Item = &'a Value>) -> String {
    let acting = objects.filter(|object| {
        let is_convoys = object["metadata"]["annotations"][keys::INSTALLED_HASH].is_string();
        !is_convoys && !is_switched_off(object) && (has_match_conditions(object) || servers::names_one(object))
    });
    let names = acting.map(|object| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])));
    names.collect::<Value>().to_string()
}

/// Whether the object is to act in the members only. `meta` has the claim that it is to have, and `system` is the system
/// Namespace. If that has lost its record, nothing more is switched off.
pub fn is_for_members_only(object: &Value, meta: &ObjectMeta, system: &ObjectMeta) -> bool {
    let record = system.annotation(keys::HUB_GUARDS).and_then(|it| serde_json::from_str::<BTreeSet<String>>(it).ok());
    let is_guard = match (meta.label(keys::ENFORCE_ON_HUB), record) {
        _ if meta.annotation(keys::INSTALLED_HASH).is_some() => true,
        (Some(value), _) => value != "false",
        (None, Some(guards)) => guards.contains(&format!("{}/{}", text(&object["kind"]), meta.name())),
        (None, None) => !is_switched_off(object),
    };
    !is_guard && Claim::on(meta).is_some()
}

fn is_switched_off(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::IN_MEMBERS].is_string() || conditions::is_switched_off(object)
}

/// Undoes what switched the hub's copy off, so that the object and its `meta` are as their author wrote them.
pub fn as_written(object: &mut Value, meta: &mut ObjectMeta) {
    if has_match_conditions(object) {
        conditions::switch(object, false);
    } else if meta.annotation(keys::IN_MEMBERS).is_some() {
        take_server_back(object, None);
        for key in [keys::IN_MEMBERS, keys::INSTALLED_HASH] {
            meta.set_annotation(key, None);
            set_annotation(object, key, None);
        }
    }
}

fn set_annotation(object: &mut Value, key: &str, value: Option<String>) {
    match value {
        Some(value) => object["metadata"]["annotations"][key] = value.into(),
        None => _ = object.pointer_mut("/metadata/annotations").and_then(|all| all.as_object_mut()?.remove(key)),
    }
}

/// An annotation that holds a JSON object, or null.
fn parsed_annotation(object: &Value, key: &str) -> Value {
    text(&object["metadata"]["annotations"][key]).parse().ok().filter(Value::is_object).unwrap_or_default()
}
