//! Replicas, dependencies, pruning and retention.

use serde_json::{Value, json};

use super::object;
use crate::{Interpreter, prune};

fn retained(kind: (&str, &str), desired: Value, observed: Value) -> Value {
    let mut desired = object(kind.0, kind.1, desired);
    Interpreter::default().retain(&mut desired, &object(kind.0, kind.1, observed)).unwrap();
    desired["spec"].take()
}

fn pruned(mut object: Value) -> Value {
    prune(&mut object);
    let once = object.clone();
    prune(&mut object);
    assert_eq!(object, once);
    once
}

#[test]
fn replicas_default_to_one_and_a_job_runs_no_more_than_it_completes() {
    let count = |api_version, kind, spec| {
        Interpreter::default().replicas(&object(api_version, kind, spec)).map(|found| found.map(|found| found.count))
    };
    assert_eq!(count("apps/v1", "Deployment", json!({})).unwrap(), Some(1));
    assert_eq!(count("batch/v1", "Job", json!({"parallelism": 5, "completions": 3})).unwrap(), Some(3));
    assert_eq!(count("apps/v1", "DaemonSet", json!({})).unwrap(), None);
    let message = count("apps/v1", "Deployment", json!({"replicas": -1})).unwrap_err().to_string();
    assert!(message.starts_with("Deployment shop/web: spec.replicas: must be a whole number"), "{message}");
}

#[test]
fn only_pods_that_ask_for_something_have_requirements() {
    let needs = |spec| Interpreter::default().replicas(&object("v1", "Pod", spec)).unwrap().unwrap().requirements;
    assert_eq!(needs(json!({"containers": [{"name": "web"}], "priorityClassName": "high"})), None);
    let containers = json!([{"name": "web", "resources": {"limits": {"cpu": "1"}}}]);
    assert_eq!(
        json!(needs(json!({"containers": containers, "nodeSelector": {"disk": "ssd"}, "priorityClassName": "high"}))),
        json!({
            "nodeClaim": {"nodeSelector": {"disk": "ssd"}}, "resourceRequest": {"cpu": "1"},
            "namespace": "shop", "priorityClassName": "high",
        })
    );
}

#[test]
fn dependencies_are_distinct_sorted_and_skip_templated_claims() {
    let pod = json!({
        "serviceAccountName": "default",
        "initContainers": [{"envFrom": [{"secretRef": {"name": "key"}}, {"configMapRef": {"name": "prices"}}]}],
        "volumes": [
            {"projected": {"sources": [{"secret": {"name": "key"}}]}},
            {"persistentVolumeClaim": {"claimName": "data"}},
            {"persistentVolumeClaim": {"claimName": "shared"}},
        ],
    });
    let spec = json!({"template": {"spec": pod}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let found = Interpreter::default().dependencies(&object("apps/v1", "StatefulSet", spec)).unwrap();
    let names: Vec<_> =
        found.iter().map(|found| format!("{} {}/{}", found.kind, found.namespace, found.name)).collect();
    assert_eq!(names, ["ConfigMap shop/prices", "PersistentVolumeClaim shop/shared", "Secret shop/key"]);
}

#[test]
fn only_node_ports_that_someone_set_are_sent() {
    let ports = json!([{"port": 80, "nodePort": 30080}, {"port": 81, "nodePort": 31234}]);
    let mut service = object("v1", "Service", json!({"clusterIP": "10.0.0.1", "ipFamilies": ["IPv4"], "ports": ports}));
    assert_eq!(pruned(service.clone())["spec"], json!({"ipFamilies": ["IPv4"], "ports": ports}));

    let fields = json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {"f:nodePort": {}}}}});
    service["metadata"]["managedFields"] = json!([{"fieldsV1": fields}]);
    let manifest = pruned(service);
    assert_eq!(manifest["spec"], json!({"ports": [{"port": 80, "nodePort": 30080}, {"port": 81}]}));
    assert_eq!(manifest["metadata"], json!({"namespace": "shop", "name": "web"}));
}

#[test]
fn the_hubs_tokens_and_job_selectors_stay_on_the_hub() {
    let token =
        json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "data": {}});
    assert!(pruned(token)["data"].is_null());

    let labels = json!({"controller-uid": "1", "app": "web"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let mut job = object("batch/v1", "Job", spec);
    assert_eq!(pruned(job.clone())["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    job["spec"]["manualSelector"] = true.into();
    assert_eq!(pruned(job.clone())["spec"], job["spec"]);
}

#[test]
fn a_service_keeps_the_allocations_that_its_new_type_allows() {
    let ports = json!([{"name": "a", "port": 80, "nodePort": 30080}, {"name": "b", "port": 81, "nodePort": 30081}]);
    let member = json!({"type": "LoadBalancer", "clusterIP": "10.0.0.1", "healthCheckNodePort": 30000, "ports": ports});
    let as_type = |kind: &str| {
        let ports = json!([{"name": "a", "port": 8080}, {"name": "b", "port": 81, "nodePort": 30999}]);
        retained(("v1", "Service"), json!({"type": kind, "ports": ports}), member.clone())
    };
    assert_eq!([0, 1].map(|index| as_type("NodePort")["ports"][index]["nodePort"].clone()), [30080, 30999]);
    assert!(as_type("NodePort")["healthCheckNodePort"].is_null());
    assert!(as_type("ClusterIP")["ports"][0]["nodePort"].is_null());
    assert_eq!(as_type("ClusterIP")["clusterIP"], "10.0.0.1");
    assert!(as_type("ExternalName")["clusterIP"].is_null());
}

#[test]
fn a_pod_keeps_what_admission_added_and_takes_a_new_image() {
    let web = json!({"name": "web", "image": "web:1", "resources": {"limits": {"cpu": "1"}}, "volumeMounts": [{"name": "t"}]});
    let mut member = json!({
        "nodeName": "n1", "priority": 10, "hostname": "old", "tolerations": [{"key": "not-ready"}],
        "containers": [{"name": "proxy", "image": "proxy:1"}, web],
    });
    let desired = json!({"priority": 0, "hostname": "new", "containers": [{"name": "web", "image": "web:2"}]});
    let sent = retained(("v1", "Pod"), desired, member.clone());
    member["containers"][1]["image"] = "web:2".into();
    member["hostname"] = "new".into();
    assert_eq!(sent, member);
}

#[test]
fn a_bound_claim_keeps_its_volume_and_defaulted_class() {
    let member = json!({"volumeName": "disk", "storageClassName": "standard"});
    assert_eq!(retained(("v1", "PersistentVolumeClaim"), json!({}), member.clone()), member);
}

#[test]
fn replicas_are_retained_only_on_request_and_even_at_zero() {
    for (api_version, kind, label, expected) in [
        ("apps/v1", "Deployment", "true", 0),
        ("apps/v1", "Deployment", "false", 3),
        ("apps/v1", "StatefulSet", "true", 0),
        ("argoproj.io/v1alpha1", "Rollout", "true", 0),
    ] {
        let observed = object(api_version, kind, json!({"replicas": 0}));
        let mut desired = object(api_version, kind, json!({"replicas": 3}));
        desired["metadata"]["labels"][convoy_api::keys::RETAIN_REPLICAS] = label.into();
        Interpreter::default().retain(&mut desired, &observed).unwrap();
        assert_eq!(desired["spec"]["replicas"], expected);
    }
}

#[test]
fn a_misshapen_object_is_left_as_it_is() {
    let member = json!({"clusterIP": "10.0.0.1", "nodeName": "n1", "volumeName": "disk", "completions": 1});
    for kind in [("v1", "Service"), ("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("batch/v1", "Job")] {
        assert_eq!(retained(kind, json!("text"), member.clone()), "text");
        assert_eq!(pruned(object(kind.0, kind.1, json!([1])))["spec"], json!([1]));
    }
    assert!(Interpreter::default().revise_replicas(&mut object("apps/v1", "Deployment", json!(1)), 1).is_err());
}

#[test]
fn a_job_that_kueue_has_admitted_keeps_its_flavor_and_one_that_waits_takes_edits() {
    let job = |suspend: bool, pool: &str| {
        let pod = json!({"spec": {"containers": [], "nodeSelector": {"pool": pool}}});
        let mut job = object("batch/v1", "Job", json!({"suspend": suspend, "template": pod}));
        job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "team"});
        job
    };
    let partial = |mut job: Value, parallelism: i32| {
        job["metadata"]["annotations"] = json!({"kueue.x-k8s.io/job-min-parallelism": "2"});
        job["spec"]["parallelism"] = parallelism.into();
        job
    };
    for (mut desired, observed, expected) in [
        (partial(job(true, "any"), 9), partial(job(false, "spot"), 4), partial(job(false, "spot"), 4)),
        (job(true, "any"), job(false, "spot"), job(false, "spot")),
        (job(false, "edited"), job(true, "any"), job(true, "edited")),
    ] {
        Interpreter::default().retain(&mut desired, &observed).unwrap();
        assert_eq!(desired, expected);
    }
}

#[test]
fn a_service_keeps_the_selector_key_of_argo_rollouts_and_no_other() {
    let member = json!({"selector": {"app": "web", "tier": "old", "rollouts-pod-template-hash": "5d"}});
    let sent = retained(("v1", "Service"), json!({"selector": {"app": "web"}}), member);
    assert_eq!(sent["selector"], json!({"app": "web", "rollouts-pod-template-hash": "5d"}));
}

#[test]
fn a_pod_is_sent_without_the_priority_that_the_hub_computed() {
    let spec = json!({"priority": 0, "preemptionPolicy": "Never", "priorityClassName": "low"});
    assert_eq!(pruned(object("v1", "Pod", spec))["spec"], json!({"priorityClassName": "low"}));
}

#[test]
fn a_pods_device_claims_are_dependencies() {
    let claims =
        json!([{"name": "a", "resourceClaimName": "shared"}, {"name": "b", "resourceClaimTemplateName": "gpu"}]);
    let found = Interpreter::default().dependencies(&object("v1", "Pod", json!({"resourceClaims": claims}))).unwrap();
    let names: Vec<_> = found.iter().map(|it| format!("{} {} {}", it.api_version, it.kind, it.name)).collect();
    assert_eq!(names, ["resource.k8s.io/v1 ResourceClaim shared", "resource.k8s.io/v1 ResourceClaimTemplate gpu"]);
}

#[test]
fn on_delete_workloads_are_healthy_exactly_while_their_pods_are() {
    let kinds = [("StatefulSet", "availableReplicas"), ("DaemonSet", "numberAvailable")];
    for (version, (kind, available)) in
        ["apps/v1", "apps.kruise.io/v1beta1"].into_iter().flat_map(|it| kinds.map(|kind| (it, kind)))
    {
        for (strategy, count, expected) in [("OnDelete", 2, true), ("OnDelete", 1, false), ("RollingUpdate", 2, false)]
        {
            let mut observed = object(version, kind, json!({"replicas": 2, "updateStrategy": {"type": strategy}}));
            observed["status"] = json!({"observedGeneration": 2, "desiredNumberScheduled": 2, available: count});
            assert_eq!(Interpreter::default().health(&observed).unwrap() == convoy_api::Health::Healthy, expected);
        }
    }
}

#[test]
fn work_has_finished_only_in_a_state_that_its_controller_never_leaves() {
    let condition = |kind: &str| json!({"conditions": [{"type": kind, "status": "True"}]});
    for (api_version, kind, ended, running) in [
        ("batch/v1", "Job", condition("Failed"), condition("FailureTarget")),
        ("kubeflow.org/v1", "TFJob", condition("Succeeded"), condition("Restarting")),
        ("argoproj.io/v1alpha1", "Workflow", json!({"phase": "Error"}), json!({"phase": "Running"})),
        (
            "batch.volcano.sh/v1alpha1",
            "Job",
            json!({"state": {"phase": "Completed"}}),
            json!({"state": {"phase": "Aborted"}}),
        ),
        ("ray.io/v1", "RayJob", json!({"jobDeploymentStatus": "Complete"}), json!({"jobDeploymentStatus": "Retrying"})),
    ] {
        assert_eq!(
            [ended, running].map(|status| crate::has_finished(api_version, kind, &status)),
            [true, false],
            "{kind}"
        );
    }
}
