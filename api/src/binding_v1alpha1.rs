//! Bindings at `v1alpha1`, where the replicas and their requests are part of `spec.resource`.
//!
//! The `v1alpha1` schema preserves unknown fields, so reading a binding at that version and writing it back loses
//! nothing.

use serde_json::{Value, json};

pub const API_VERSION: &str = "work.karmada.io/v1alpha1";

/// The entry for the `versions` of a binding's CRD.
pub fn version() -> Value {
    let schema = json!({
        "type": "object",
        "description": "An older form of the binding. Use v1alpha2.",
        "x-kubernetes-preserve-unknown-fields": true,
    });
    json!({"name": "v1alpha1", "served": true, "storage": false, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}})
}

pub fn convert(binding: &mut Value, to: &str) {
    let is_old = binding["apiVersion"] == API_VERSION;
    let wants_old = to == API_VERSION;
    for (old, new) in [
        (["resource", "replicas"].as_slice(), ["replicas"].as_slice()),
        (&["resource", "resourcePerReplicas"], &["replicaRequirements", "resourceRequest"]),
    ] {
        if let Some(spec) = binding.get_mut("spec")
            && is_old != wants_old
        {
            let (from, to) = if is_old { (old, new) } else { (new, old) };
            if let Some(value) = take(spec, from) {
                put(spec, to, value);
            }
        }
    }
    put(binding, &["apiVersion"], to.into());
}

fn take(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (name, parents) = path.split_last()?;
    parents.iter().try_fold(object, |parent, name| parent.get_mut(name))?.as_object_mut()?.remove(*name)
}

/// Sets the value at `path`. Does nothing if a parent is not an object, which the `v1alpha1` schema does not rule out.
fn put(object: &mut Value, path: &[&str], value: Value) {
    match (object.as_object_mut(), path) {
        (Some(fields), [name]) => drop(fields.insert((*name).to_owned(), value)),
        (Some(fields), [name, rest @ ..]) => put(fields.entry(*name).or_insert(json!({})), rest, value),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_trip_loses_nothing() {
        let requirements = json!({"resourceRequest": {"cpu": "1"}, "nodeClaim": {}});
        let spec =
            json!({"resource": {"name": "web"}, "replicas": 3, "replicaRequirements": requirements, "placement": {}});
        let original = json!({"apiVersion": "work.karmada.io/v1alpha2", "spec": spec});
        let mut binding = original.clone();
        convert(&mut binding, API_VERSION);
        assert_eq!(
            binding["spec"]["resource"],
            json!({"name": "web", "replicas": 3, "resourcePerReplicas": {"cpu": "1"}})
        );
        convert(&mut binding, "work.karmada.io/v1alpha2");
        assert_eq!(binding, original);

        let mut malformed = json!({"apiVersion": API_VERSION, "spec": {"resource": {"resourcePerReplicas": 1}, "replicaRequirements": 2}});
        convert(&mut malformed, "work.karmada.io/v1alpha2");
        assert_eq!(malformed["spec"]["replicaRequirements"], 2);
    }
}
