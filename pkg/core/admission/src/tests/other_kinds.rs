use convoy_api::keys;
use serde_json::{Value, json};

use super::{admit, assert_refused, object};

fn cluster(mut spec: Value) -> Value {
    spec["syncMode"] = "Push".into();
    object("cluster", "Cluster", spec)
}

fn grade(grade: u8, name: &str, min: &str, max: &str) -> Value {
    json!({"grade": grade, "ranges": [{"name": name, "min": min, "max": max}]})
}

#[test]
fn a_cluster_gets_zones_taint_times_and_grades() {
    let written = cluster(json!({"zone": "a", "taints": [{"key": "down", "effect": "NoExecute"}]}));
    let mut stored = admit(written.clone(), None).unwrap();
    let spec = &stored["spec"];
    assert_eq!((&spec["zone"], &spec["zones"]), (&Value::Null, &json!(["a"])));
    assert_eq!(spec["taints"][0]["timeAdded"], "2030-01-01T00:00:00Z");
    assert_eq!(
        spec["resourceModels"][8]["ranges"][1],
        json!({"name": "memory", "min": "1Ti", "max": i64::MAX.to_string()})
    );

    stored["spec"]["taints"][0]["timeAdded"] = "2020-01-01T00:00:00Z".into();
    assert_eq!(admit(written, Some(&stored)).unwrap()["spec"]["taints"], stored["spec"]["taints"]);
}

#[test]
fn grades_are_sorted_and_must_meet() {
    let with = |upper: Value| cluster(json!({"resourceModels": [upper, grade(1, "cpu", "1", "2")]}));
    let models = admit(with(grade(2, "cpu", "2000m", "4")), None).unwrap()["spec"]["resourceModels"].take();
    assert_eq!(models, json!([grade(1, "cpu", "0", "2"), grade(2, "cpu", "2000m", &i64::MAX.to_string())]));
    assert_refused(with(grade(2, "cpu", "3", "4")), None, "resourceModels[1].ranges[0].min: Invalid value: \"3\"");
    assert_refused(with(grade(2, "memory", "2", "4")), None, "the same resources");
    assert_refused(with(grade(1, "cpu", "0", "1")), None, "resourceModels[1].grade");
    assert_refused(with(grade(0, "cpu", "0", "0")), None, "must be greater than min");
}

#[test]
fn a_binding_keeps_a_given_id_and_needs_readable_dependencies() {
    let resource = json!({"apiVersion": "v1", "kind": "Pod", "name": "web"});
    let mut binding = object("work", "ResourceBinding", json!({"resource": resource}));
    assert_eq!(admit(binding.clone(), None).unwrap()["metadata"]["labels"][keys::BINDING_ID], "first");
    binding["metadata"]["labels"][keys::BINDING_ID] = "given".into();
    assert_eq!(admit(binding.clone(), None).as_ref(), Ok(&binding));

    binding["metadata"]["annotations"][keys::DEPENDENCIES] = "[{".into();
    assert_refused(binding.clone(), None, "annotation value must be a valid JSON");
    binding["spec"]["gracefulEvictionTasks"] = json!([{"fromCluster": "a", "producer": "b", "reason": "two words"}]);
    assert_refused(binding, None, "gracefulEvictionTasks[0].reason");
}

#[test]
fn a_works_manifests_are_pruned_and_marked() {
    let work = |manifest: Value| object("work", "Work", json!({"workload": {"manifests": [manifest]}}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"uid": "1"}, "status": {}});
    let stored = admit(work(pod), None).unwrap();
    let manifest = &stored["spec"]["workload"]["manifests"][0];
    assert!(manifest["status"].is_null() && manifest["metadata"]["uid"].is_null());
    assert_eq!(manifest["metadata"]["labels"][keys::WORK_ID], "first");
    assert_eq!(manifest["metadata"]["annotations"][keys::MANAGED_LABELS], keys::WORK_ID);
    assert_eq!(admit(stored.clone(), Some(&stored)), Ok(stored));

    let message = admit(work(json!({"data": "hunter2"})), None).unwrap_err();
    assert!(message.starts_with("spec.workload.manifests[0].kind: Required") && !message.contains("hunter2"));
}

#[test]
fn a_registry_needs_usable_selectors_and_addresses() {
    let registry = |selector: Value, back_end: Value| {
        let spec =
            json!({"targetCluster": {}, "resourceSelectors": [selector], "backendStore": {"openSearch": back_end}});
        object("search", "ResourceRegistry", spec)
    };
    let pods = || json!({"apiVersion": "v1", "kind": "Pod"});
    let no_login = json!({"addresses": ["http://search:9200/prefix"], "secretRef": {"namespace": "", "name": ""}});
    assert!(admit(registry(pods(), no_login), None).is_ok());
    for (field, value) in [("apiVersion", "a/b/c"), ("apiVersion", ".."), ("kind", ""), ("namespace", "Shop")] {
        let mut selector = pods();
        selector[field] = value.into();
        assert_refused(registry(selector, Value::Null), None, &format!("spec.resourceSelectors[0].{field}"));
    }
    assert_refused(registry(pods(), json!({"addresses": []})), None, "addresses: Required");
    assert_refused(registry(pods(), json!({"addresses": ["search:9200"]})), None, "http or https URL");
    let message = admit(registry(pods(), json!({"addresses": ["https://me:hunter2@search"]})), None).unwrap_err();
    assert!(message.contains("addresses[0]") && !message.contains("hunter2"), "{message}");
}
