use std::sync::Arc;

use convoy_api::{Cluster, GroupVersionKind, Metadata, OverridePolicy, ResourceBinding, TemplateReference, Work, keys};
use convoy_interpreter::Interpreter;
use serde_json::{Value, from_value, json};

use super::*;

fn render(template: &Value, mut spec: Value, overriders: &Value, cluster: &str, existing: Option<&Work>) -> Work {
    let kind = GroupVersionKind::new(template["apiVersion"].as_str().unwrap(), template["kind"].as_str().unwrap());
    let reference = TemplateReference::new(&kind, &from_value(template["metadata"].clone()).unwrap());
    spec["resource"] = json!(reference);
    let metadata = json!({"name": "b", "namespace": "shop", "labels": {keys::BINDING_ID: "binding-id"}});
    let binding: ResourceBinding = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    let rules = [Arc::new(OverridePolicy::new("o", from_value(json!({"overriders": overriders})).unwrap()))];
    let replicas = binding.spec.clusters.iter().find(|target| target.name == cluster).map(|target| target.replicas);
    let interpreter = &Interpreter::default();
    let source = Source { template, reference: &reference, binding: Some(&binding), overrides: &rules, interpreter };
    source
        .work(&Cluster::new(cluster, convoy_api::ClusterSpec::default()), replicas, existing, || "work-id".into())
        .unwrap()
}

fn manifest(work: &Work) -> Value {
    work.spec.workload.manifests[0].parse().unwrap()
}

#[test]
fn a_manifest_names_its_origin_and_can_be_unmarked_again() {
    let metadata =
        json!({"name": "prices", "namespace": "shop", "uid": "u1", "resourceVersion": "5", "labels": {"team": "till"}});
    let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let work = render(&template, json!({"conflictResolution": "Overwrite"}), &json!({}), "east", None);
    let mut object = manifest(&work);
    let annotations = &object["metadata"]["annotations"];
    assert_eq!(annotations[keys::WORK_NAME], work.metadata.name());
    assert_eq!(annotations[keys::WORK_NAMESPACE], "karmada-es-east");
    assert_eq!(annotations[keys::CONFLICT_RESOLUTION], "overwrite");
    assert_eq!(annotations[keys::MANAGED_LABELS], [keys::MANAGED, keys::BINDING_ID, "team", keys::WORK_ID].join(","));
    assert_eq!(render(&template, json!({"conflictResolution": "Overwrite"}), &json!({}), "east", Some(&work)), work);

    remove_bookkeeping(&mut object);
    assert_eq!(object["metadata"], json!({"name": "prices", "namespace": "shop", "labels": {"team": "till"}}));
}

#[test]
fn a_divided_job_shares_out_its_completions() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "shop"}, "spec": {"parallelism": 3, "completions": 9}});
    let clusters = json!([{"name": "east", "replicas": 2}, {"name": "west", "replicas": 1}]);
    let spec = json!({"replicas": 3, "clusters": clusters, "placement": {"replicaScheduling": {}}});
    let specs =
        ["east", "west"].map(|cluster| manifest(&render(&job, spec.clone(), &json!({}), cluster, None))["spec"].take());
    assert_eq!(specs, [json!({"parallelism": 2, "completions": 6}), json!({"parallelism": 1, "completions": 3})]);
}

#[test]
fn a_node_port_is_sent_if_an_override_chose_it_and_not_if_the_hub_did() {
    let managers = json!([{"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:spec": {"f:type": {}}}}]);
    let ports =
        json!([{"port": 80, "protocol": "TCP", "nodePort": 30001}, {"port": 81, "protocol": "TCP", "nodePort": 30002}]);
    let metadata = json!({"name": "door", "namespace": "shop", "managedFields": managers});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"type": "NodePort", "ports": ports}});
    let pin = json!({"plaintext": [{"operator": "replace", "path": "/spec/ports/1/nodePort", "value": 31000}]});
    let sent = manifest(&render(&service, json!({}), &pin, "east", None));
    assert_eq!(
        (&sent["spec"]["ports"][0]["nodePort"], &sent["spec"]["ports"][1]["nodePort"]),
        (&Value::Null, &json!(31000))
    );
}

/// What a Work gets whose manifest an earlier release rendered with `was` at `pointer`.
fn after_upgrade(before: &Value, now: &Value, overriders: [&Value; 2], (pointer, was): (&str, &str)) -> Value {
    let share = |replicas: i32| json!({"clusters": [{"name": "east", "replicas": replicas}]});
    let mut old = render(before, share(2), overriders[0], "east", None);
    let mut sent = manifest(&old);
    *sent.pointer_mut(pointer).unwrap() = was.into();
    old.spec.workload.manifests = vec![(&sent).into()];
    let new = render(now, share(5), overriders[1], "east", Some(&old));
    let reference = convoy_api::RawJson::from(now).reference();
    let rules = [Arc::new(OverridePolicy::new("o", from_value(json!({"overriders": overriders[1]})).unwrap()))];
    let (interpreter, binding) = (&Interpreter::default(), Some(&ResourceBinding::default()));
    let source = Source { template: now, reference: &reference, binding, overrides: &rules, interpreter };
    let cluster = Cluster::new("east", convoy_api::ClusterSpec::default());
    let kept = source.as_rendered_earlier([&old, &new], &cluster, [Some(2), Some(5)]);
    kept.map_or_else(|| manifest(&new), |kept| kept.parse().unwrap())
}

#[test]
fn a_fix_waits_for_an_edit_while_replicas_still_follow() {
    let web = |generation: i32| {
        let pod = json!({"containers": [{"image": "a.io/web"}], "initContainers": [{"image": "a.io/init"}]});
        let metadata = json!({"name": "web", "namespace": "shop", "uid": "u", "generation": generation});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": pod}}})
    };
    let [b, c] = ["b.io", "c.io"]
        .map(|to| json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": to}]}));
    let init = ("/spec/template/spec/initContainers/0/image", "a.io/init");
    // Karmada 1.9 records no generation.
    assert_eq!(after_upgrade(&web(0), &web(1), [&b; 2], init).pointer(init.0).unwrap(), "a.io/init");
    for (generation, overriders, expected) in [(1, &b, "a.io/init"), (2, &b, "b.io/init"), (1, &c, "c.io/init")] {
        let sent = after_upgrade(&web(1), &web(generation), [&b, overriders], init);
        assert_eq!((sent.pointer(init.0).unwrap(), &sent["spec"]["replicas"]), (&json!(expected), &json!(5)));
    }
}

#[test]
fn with_no_generation_only_an_overridden_value_is_kept() {
    let metadata = json!({"name": "conf", "namespace": "shop", "uid": "u"});
    let conf = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"doc": "b: 1.10\na: 1\n", "plain": "new"}});
    let edit = json!({"fieldOverrider": [{"fieldPath": "/data/doc", "yaml": [{"subPath": "/a", "operator": "replace", "value": 2}]}]});
    assert_eq!(
        after_upgrade(&conf, &conf, [&edit; 2], ("/data/doc", "a: 2\nb: 1.1\n"))["data"]["doc"],
        "a: 2\nb: 1.1\n"
    );
    assert_eq!(
        after_upgrade(&conf, &conf, [&edit; 2], ("/data/plain", "old"))["data"],
        json!({"doc": "b: 1.10\na: 2\n", "plain": "new"})
    );
}
