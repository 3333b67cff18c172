//! `propagateDeps`: what a workload needs goes where it goes.

use convoy_test::objects::*;
use convoy_test::*;

fn with_dependencies(ns: &str, workload: &Value, placement: &Value) -> Value {
    policy_with(ns, text(&workload["metadata"]["name"]), &[workload], placement, &json!({"propagateDeps": true}))
}

fn mounting(ns: &str, name: &str) -> Value {
    with(&deployment(ns, name, 1), &pods(&json!({"volumes": [{"name": "prices", "configMap": {"name": "prices"}}]})))
}

#[test]
fn a_shared_dependency_is_wherever_any_parent_is() {
    let fed = Federation::shared();
    let ns = &fed.namespace("shared");
    let (prices, web, till) = (config_map(ns, "prices"), mounting(ns, "web"), mounting(ns, "till"));
    let tills = with_dependencies(ns, &till, &on(&["member1", "member2"]));
    fed.hub.create(&[&prices, &with_dependencies(ns, &web, &on(&["member1"])), &tills, &web, &till]);
    fed.until_in(&prices, &["member1", "member2"]);
    until_eq("both parents", Some(2), || fed.binding(&prices)["spec"]["requiredBy"].as_array().map(Vec::len));
    assert_eq!(
        (&fed.binding(&prices)["spec"]["placement"], &fed.hub.get(&prices)["metadata"]["labels"]),
        (&Value::Null, &Value::Null)
    );
    let first_copy = fed.uids(&prices)["member1"].clone();

    let overwriting = json!({"spec": {"conflictResolution": "Overwrite"}});
    fed.hub.edit(&tills, &overwriting);
    fed.hub.until_event(
        &binding_of(&prices),
        &["DependencyPolicyConflict", "ConflictResolution conflicted (Overwrite vs Abort)"],
    );

    fed.hub.edit(&prices, &json!({"data": {"currency": "NOK"}}));
    fed.hub.edit(&tills, &placed(&on(&["member3"])));
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK", "member3": "NOK"}));
    fed.hub.edit(&tills, &json!({"spec": {"propagateDeps": false}}));
    fed.until_in(&prices, &["member1"]);
    assert_eq!(fed.uids(&prices)["member1"], first_copy);

    fed.hub.create(&[&policy(ns, "own", &[&prices], &on(&["member2"]))]);
    fed.until_in(&prices, &["member1", "member2"]);
    fed.hub.delete(&web);
    fed.until_in(&prices, &["member2"]);
}

#[test]
fn a_dependency_follows_when_it_is_created_late_or_again() {
    let fed = Federation::shared();
    let ns = &fed.namespace("late");
    let web = mounting(ns, "web");
    fed.hub.create(&[&with_dependencies(ns, &web, &on(&["member1"])), &web]);
    fed.until_in(&web, &["member1"]);
    for edition in ["1", "2", "3"] {
        let prices = with(&config_map(ns, "prices"), &json!({"data": {"edition": edition}}));
        fed.hub.create(&[&prices]);
        fed.until_copies(&prices, "/data/edition", &json!({"member1": edition}));
        fed.hub.delete(&prices);
    }
    fed.until_in(&config_map(ns, "prices"), &[]);
}

#[test]
fn scaling_to_zero_keeps_everything_that_the_pods_need() {
    let fed = Federation::shared();
    let ns = &fed.namespace("zero");
    let storage = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let needs = [
        object("v1", "PersistentVolumeClaim", ns, "archive", &storage),
        object("v1", "Secret", ns, "pull", &json!({})),
        object("v1", "ServiceAccount", ns, "robot", &json!({})),
    ];
    let pod = json!({
        "containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": "10m"}}}],
        "volumes": [{"name": "archive", "persistentVolumeClaim": {"claimName": "archive"}}],
        "imagePullSecrets": [{"name": "pull"}],
        "serviceAccountName": "robot",
    });
    let web = with(&deployment(ns, "web", 1), &pods(&pod));
    fed.hub.create(&needs.each_ref());
    fed.hub.create(&[&with_dependencies(ns, &web, &weighted(&[("member2", 1)])), &web]);
    for need in &needs {
        fed.until_in(need, &["member2"]);
    }
    let before = needs.each_ref().map(|need| fed.uids(need));

    fed.hub.edit(&web, &json!({"spec": {"replicas": 0}}));
    fed.until_copies(&web, "/spec/replicas", &json!({"member2": 0}));
    fed.settle(ns);
    assert_eq!(needs.each_ref().map(|need| fed.uids(need)), before);
    fed.hub.delete(&web);
    for need in &needs {
        fed.until_in(need, &[]);
    }
}

#[test]
fn dependencies_by_selector_follow_their_labels() {
    let fed = Federation::shared();
    let ns = &fed.namespace("selected");
    crate::services::install_mcs_api(&fed);
    let import = crate::services::import(ns, "door");
    let slice =
        object("discovery.k8s.io/v1", "EndpointSlice", ns, "door-1", &json!({"addressType": "IPv4", "endpoints": []}));
    fed.hub.create(&[&policy(ns, "import", &[&import], &on(&["member1"])), &import, &slice]);

    fed.hub.label(&slice, "kubernetes.io/service-name", Some("derived-door"));
    fed.until_in(&slice, &["member1"]);
    fed.hub.label(&slice, "kubernetes.io/service-name", Some("other"));
    fed.until_in(&slice, &[]);
}
