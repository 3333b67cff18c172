//! The checks that an API server makes before any webhook. A misspelt field must not pass for an absent one.

use std::sync::LazyLock;

use convoy_api::TemplateId;
use serde_json::Value;

use crate::Role;

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(convoy_api::crds::admitted);

/// A name that the hub would refuse is most often a slip, and would only fail to match.
pub(crate) fn name_fault(id: &TemplateId) -> Option<String> {
    let is_label = |text: &str, longest: usize| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
        has_plain_ends && text.len() <= longest && text.chars().all(|c| is_plain(c) || c == '-')
    };
    let label_fault = |field: &str, text: &str, longest| {
        let rule = format!("use at most {longest} lower-case letters, digits and inner hyphens");
        (!is_label(text, longest)).then(|| format!("metadata.{field}: is not valid; {rule}"))
    };
    let in_name = match Role::of(id) {
        Role::Cluster => label_fault("name", &id.name, 48),
        // Some of these groups, such as RBAC's, allow nearly any name.
        _ if id.group.ends_with(".k8s.io") || id.group == "policy" => None,
        _ if id.name.len() <= 253 && id.name.split('.').all(|part| is_label(part, 253)) => None,
        _ => Some(
            "metadata.name: is not valid; use at most 253 lower-case letters, digits, inner hyphens and dots".into(),
        ),
    };
    in_name.or_else(|| label_fault("namespace", &id.namespace, 63).filter(|_| !id.namespace.is_empty()))
}

/// The first fault in the version or the spec of one of Convoy's own kinds.
pub(crate) fn fault(id: &TemplateId, object: &Value) -> Option<String> {
    let mut specs = CRDS.iter().map(|crd| &crd["spec"]);
    let crd = specs.find(|crd| crd["group"] == id.group && crd["names"]["kind"] == id.kind)?;
    let version = convoy_api::split_api_version(object["apiVersion"].as_str()?).1;
    let Some(served) = crd["versions"].as_array()?.iter().find(|served| served["name"] == version) else {
        return Some(format!(
            "apiVersion: unknown version; write {}/{}",
            id.group,
            crd["versions"][0]["name"].as_str()?
        ));
    };
    let is_known = |key: &&String| ["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str());
    if let Some(stray) = object.as_object()?.keys().find(|key| !is_known(key)) {
        return Some(format!("{stray}: unknown field; check its spelling and indentation"));
    }
    let fault = fault_in(&object["spec"], &served["schema"]["openAPIV3Schema"]["properties"]["spec"])?;
    Some(format!("spec{fault}"))
}

/// The first field of a stored object that its CRD in Convoy would drop or refuse.
pub fn unsupported_field(object: &Value, crd: &Value) -> Option<String> {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let fault = ["spec", "webhooks"]
        .iter()
        .find_map(|part| Some(format!("{part}{}", fault_in(&object[part], &schema[part])?)))?;
    fault.split(';').next().map(str::to_owned)
}

/// Wrong types and missing fields are left to decoding.
fn fault_in(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::Object(fields) => {
            let known = schema["properties"].as_object()?;
            fields.iter().find_map(|(key, field)| match known.get(key) {
                Some(schema) => fault_in(field, schema).map(|fault| format!(".{key}{fault}")),
                None => Some(format!(".{key}: unknown field; check its spelling and indentation")),
            })
        }
        Value::Array(items) if items.is_empty() && schema["minItems"].as_u64() > Some(0) => {
            Some(": is empty; give at least one entry".to_owned())
        }
        Value::Array(items) => {
            let mut faults = items.iter().map(|item| fault_in(item, &schema["items"])).enumerate();
            faults.find_map(|(index, fault)| Some(format!("[{index}]{}", fault?)))
        }
        Value::String(_) => {
            let allowed = schema["enum"].as_array().filter(|allowed| !allowed.contains(value))?;
            let names: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
            Some(format!(": unsupported value {value}; write {}", names.join(" or ")))
        }
        Value::Number(number) => {
            let least = schema["minimum"].as_f64().filter(|least| number.as_f64() < Some(*least))?;
            Some(format!(": is too small; write {least} or more"))
        }
        _ => None,
    }
}
