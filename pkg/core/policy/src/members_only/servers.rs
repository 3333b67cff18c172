//! Sets aside the server that an APIService or a CRD's conversion webhook names, in an annotation.
//!
//! These run in admission. The object that arrives there is the author's edit merged into the hub's copy, so what is left
//! of the hub's own values must be told apart from what the author wrote.

use convoy_api::loose::text;
use convoy_api::{is_hubs_manager, keys};
use serde_json::{Value, json};

use super::{parsed_annotation, set_annotation};

/// An APIService's spec and a webhook's `clientConfig` name their server by the same fields.
const FIELDS: [&str; 4] = ["service", "url", "caBundle", "insecureSkipTLSVerify"];
const CLIENT_CONFIG: &str = "/spec/conversion/webhook/clientConfig";

fn place(object: &Value) -> &'static str {
    if object["kind"] == "APIService" { "/spec" } else { CLIENT_CONFIG }
}

fn server_of(object: &Value) -> Value {
    let fields =
        FIELDS.into_iter().filter_map(|field| Some((field, object.pointer(place(object))?.get(field)?.clone())));
    fields.collect()
}

fn is_named(server: &Value) -> bool {
    server["service"].is_object() || server["url"].is_string()
}

fn is_convoys(service: &Value) -> bool {
    service["namespace"] == keys::SYSTEM_NAMESPACE && service["name"] == keys::HUB_NAME
}

pub(super) fn names_one(object: &Value) -> bool {
    is_named(&server_of(object))
}

fn put_server(object: &mut Value, server: &Value) {
    if let Some(Value::Object(fields)) = object.pointer_mut(place(object)) {
        fields.retain(|field, _| !FIELDS.contains(&field.as_str()));
        fields.extend(server.as_object().cloned().unwrap_or_default());
    }
}

/// Whether someone other than Convoy has set this field of the server.
fn is_authors(object: &Value, pointer: &str) -> bool {
    let path = format!("/fieldsV1{}", format!("{}{pointer}", place(object)).replace('/', "/f:"));
    let mut managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    managers.any(|entry| !is_hubs_manager(text(&entry["manager"])) && entry.pointer(&path).is_some())
}

/// The server that the author means, or null if they name none.
fn written_server(object: &Value, old: Option<&Value>) -> Value {
    let (mut server, mut earlier) = (server_of(object), parsed_annotation(object, keys::IN_MEMBERS));
    let hubs = [old, Some(object)].into_iter().flatten().map(server_of).find(|it| is_convoys(&it["service"]));
    if let (Some(hubs), Value::Object(fields)) = (hubs, &mut server) {
        // A patch leaves the hub's value in each field that it does not name. The author's own is then the earlier one.
        let restore = |pointer: String, value: &mut Value| {
            if hubs.pointer(&pointer) != Some(value) {
                return true;
            }
            let authors = earlier.pointer(&pointer).or(Some(&*value).filter(|_| pointer == "/service/port")).cloned();
            authors.filter(|_| is_authors(object, &pointer)).map(|authors| *value = authors).is_some()
        };
        fields.retain(|field, value| match value {
            _ if field == "service" && *value == hubs["service"] => false,
            Value::Object(service) => {
                service.retain(|field, value| restore(format!("/service/{field}"), value));
                true
            }
            _ => restore(format!("/{field}"), value),
        });
    }
    if is_named(&server) {
        return server;
    }
    // An edit that names no server, such as a patch of the labels or of the `caBundle`, changes the one that was set aside.
    if let (Value::Object(earlier), Value::Object(edits)) = (&mut earlier, server) {
        earlier.extend(edits);
    }
    earlier
}

/// Returns false if the edit has left a CRD with no conversion webhook, and then removes what is left of the hub's.
fn still_has_webhook(object: &mut Value) -> bool {
    let has_one = object["kind"] == "APIService" || object["spec"]["conversion"]["strategy"] == "Webhook";
    if !has_one && object["metadata"]["annotations"][keys::IN_MEMBERS].is_string() {
        object["spec"]["conversion"] = json!({"strategy": "None"});
        set_annotation(object, keys::IN_MEMBERS, None);
    }
    has_one
}

/// `instead` is the server that the hub is to use. An APIService with none is a local one, which is always available.
pub fn set_server_aside(object: &mut Value, old: Option<&Value>, instead: &Value) {
    let written = written_server(object, old);
    if still_has_webhook(object) && is_named(&written) {
        set_annotation(object, keys::IN_MEMBERS, Some(written.to_string()));
        put_server(object, instead);
    }
}

pub fn take_server_back(object: &mut Value, old: Option<&Value>) {
    let written = written_server(object, old);
    if still_has_webhook(object) && is_named(&written) {
        set_annotation(object, keys::IN_MEMBERS, None);
        put_server(object, &written);
    }
}

/// For an edit of one of Convoy's own APIServices, as by the chart of a metrics server. Convoy goes on serving the API on the
/// hub, unless the label says that the other server is to.
pub fn keep_convoys_server(object: &mut Value, old: &Value) {
    if object["metadata"]["labels"][keys::ENFORCE_ON_HUB].as_str().is_none_or(|value| value == "false") {
        set_server_aside(object, Some(old), &server_of(old));
    } else if is_named(&written_server(object, Some(old))) {
        take_server_back(object, Some(old));
        set_annotation(object, keys::INSTALLED_HASH, None);
    }
}
