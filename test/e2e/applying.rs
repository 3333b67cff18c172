//! What is written to a member, and what is left alone there.

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

fn applied_message(fed: &Federation, template: &Value, cluster: usize) -> String {
    text(&fed.binding(template)["status"]["aggregatedStatus"][cluster]["appliedMessage"]).to_owned()
}

#[test]
fn an_object_that_a_member_already_had_is_neither_changed_nor_deleted() {
    let fed = Federation::shared();
    let ns = &fed.namespace("ownership");
    let prices = config_map(ns, "prices");
    let local = with(&prices, &json!({"data": {"currency": "CHF"}}));
    let labelled = with(&local, &json!({"metadata": {"labels": {"karmada.io/managed": "true"}}}));
    let theirs = [fed.members[0].try_create(&local).unwrap(), fed.members[1].try_create(&labelled).unwrap()];
    fed.hub.create(&[&policy(ns, "all", &[&prices], &json!({})), &prices]);
    fed.until_in(&prices, &MEMBERS);
    for member in 0..2 {
        until("the conflict to be reported", || {
            applied_message(&fed, &prices, member).contains("already exists in the cluster")
        });
    }
    assert_eq!(condition(&fed.binding(&prices), "FullyApplied")["status"], "False");

    fed.hub.delete(&prices);
    fed.hub.until_gone(&binding_of(&prices));
    assert_eq!(
        fed.members.each_ref().map(|member| member.get(&prices)),
        [theirs[0].clone(), theirs[1].clone(), Value::Null]
    );
}

#[test]
fn overwrite_adopts_a_running_deployment_without_restarting_its_pods() {
    let fed = Federation::shared();
    let ns = &fed.namespace("adopt");
    let (web, member) = (deployment(ns, "web", 2), &fed.members[0]);
    let pod_uids = || member.list("v1", "Pod", ns).iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    member.create(&[&web]);
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 2}));
    let before = (fed.uids(&web), pod_uids());

    fed.hub.create(&[
        &policy_with(ns, "adopt", &[&web], &on(&["member1"]), &json!({"conflictResolution": "Overwrite"})),
        &web,
    ]);
    fed.hub.kubectl(&["rollout", "status", "deployment/web", "-n", ns, "--timeout=2m"]).ok();
    assert_eq!(member.get(&web)["metadata"]["labels"]["karmada.io/managed"], "true");
    assert_eq!((fed.uids(&web), pod_uids()), before);
}

#[test]
fn a_members_own_keys_and_fields_survive_while_dropped_and_drifted_ones_do_not() {
    let fed = Federation::shared();
    let ns = &fed.namespace("merge");
    let trust =
        with(&config_map(ns, "trust"), &json!({"metadata": {"labels": {"season": "winter"}}, "data": {"old": "x"}}));
    let member = &fed.members[0];
    fed.hub.create(&[&policy(ns, "one", &[&trust], &on(&["member1"])), &trust]);
    fed.until_in(&trust, &["member1"]);
    member.label(&trust, "local", Some("mine"));
    let injected = object("v1", "ConfigMap", ns, "trust", &json!({"data": {"bundle": "local"}}));
    let apply = [("content-type", "application/apply-patch+yaml")];
    member.send(Method::PATCH, &(member.path(&trust) + "?fieldManager=injector"), &injected, &apply).unwrap();

    fed.hub.edit(&trust, &json!({"metadata": {"labels": {"season": null}}, "data": {"old": null}}));
    let expected = json!({"member1": {"currency": "EUR", "bundle": "local"}});
    fed.until_copies(&trust, "/data", &expected);
    let labels = member.get(&trust)["metadata"]["labels"].clone();
    assert_eq!((&labels["local"], &labels["season"]), (&json!("mine"), &Value::Null));

    member.edit(&trust, &json!({"data": {"currency": "drifted", "stray": "x"}}));
    fed.until_copies(&trust, "/data", &expected);
    member.edit(&trust, &json!({"metadata": {"labels": {"karmada.io/managed": null}, "annotations": null}}));
    until_eq("the marks to return", "true", || member.get(&trust)["metadata"]["labels"]["karmada.io/managed"].clone());
}

#[test]
fn a_service_gets_the_members_own_addresses_and_only_node_ports_that_the_user_set() {
    let fed = Federation::shared();
    let ns = &fed.namespace("service");
    let service =
        |name, ports: Value| object("v1", "Service", ns, name, &json!({"spec": {"type": "NodePort", "ports": ports}}));
    let door = service("door", json!([{"name": "any", "port": 80}, {"name": "set", "port": 81, "nodePort": 30_005}]));
    let on_the_hub = fed.hub.try_create(&door).unwrap()["spec"].clone();
    fed.members[0]
        .create(&[&service("earlier", json!([{"port": 80, "nodePort": on_the_hub["ports"][0]["nodePort"]}]))]);
    fed.hub.create(&[&policy(ns, "door", &[&door], &on(&["member1"]))]);
    fed.until_copies(&door, "/spec/ports/1/nodePort", &json!({"member1": 30_005}));
    let allocated = fed.copies(&door, "/spec");

    fed.hub.label(&door, "edited", Some("yes"));
    fed.until_copies(&door, "/metadata/labels/edited", &json!({"member1": "yes"}));
    assert_eq!(fed.copies(&door, "/spec"), allocated);
}

#[test]
fn kinds_whose_members_fill_in_fields_still_take_edits() {
    let fed = Federation::shared();
    let ns = &fed.namespace("retain");
    let storage = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ns});
    let volume = with(
        &storage,
        &json!({"capacity": {"storage": "1Gi"}, "csi": {"driver": "disk.example.test", "volumeHandle": ns}}),
    );
    let claim = with(&storage, &json!({"resources": {"requests": {"storage": "1Gi"}}}));
    let job = with(&json!({"spec": {"template": pod_template("job")}}), &pods(&json!({"restartPolicy": "Never"})));
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": "default"}}});
    until("the default account", || {
        !fed.members[0].get(&object("v1", "ServiceAccount", ns, "default", &json!({}))).is_null()
    });
    fed.hub.create(&[&object("v1", "ServiceAccount", ns, "default", &json!({}))]);
    let objects = [
        object("v1", "PersistentVolumeClaim", ns, "archive", &json!({"spec": claim})),
        object("v1", "Pod", ns, "solo", &pod_template("solo")),
        object("batch/v1", "Job", ns, "count", &job),
        object("v1", "Secret", ns, "token", &token),
        object("v1", "ServiceAccount", ns, "robot", &json!({})),
        object("v1", "PersistentVolume", "", ns, &json!({"spec": volume})),
    ];
    let all: Vec<_> = objects.iter().collect();
    fed.hub.create(&[&policy("", ns, &all, &on(&["member1"]))]);
    fed.hub.create(&all);
    for (index, phase) in [(0, "Bound"), (1, "Running"), (5, "Bound")] {
        until_eq("the phase on the hub", phase, || fed.hub.get(&objects[index])["status"]["phase"].clone());
    }
    until("a token", || !fed.members[0].get(&objects[3])["data"]["token"].is_null());
    let token = fed.copies(&objects[3], "/data/token");

    for object in &objects {
        fed.hub.label(object, "edited", Some("yes"));
        fed.until_copies(object, "/metadata/labels/edited", &json!({"member1": "yes"}));
    }
    assert_eq!(fed.copies(&objects[0], "/spec/volumeName"), json!({"member1": ns}));
    assert_eq!(fed.copies(&objects[3], "/data/token"), token);
}

#[test]
fn an_object_that_a_member_refuses_gets_a_condition_and_stalls_nothing() {
    let fed = Federation::shared();
    let ns = &fed.namespace("refused");
    let (bad, good) = (config_map(ns, "bad"), config_map(ns, "good"));
    let breakage = json!({"plaintext": [{"operator": "add", "path": "/data/no spaces", "value": "x"}]});
    let rule = override_policy(ns, "break", &bad, &json!({"clusterNames": ["member1"]}), &breakage);
    fed.hub.create(&[&rule, &policy(ns, "both", &[&bad, &good], &on(&["member1", "member2"])), &bad, &good]);
    fed.until_in(&good, &["member1", "member2"]);
    until("the refusal on the binding", || applied_message(&fed, &bad, 0).contains("no spaces"));
    assert_eq!(condition(&fed.hub.get(&work_of(&bad, "member1")), "Applied")["reason"], "AppliedFailed");
    until("an event", || fed.hub.events(&bad).iter().any(|event| event.starts_with("SyncFailed: Cluster member1")));
    fed.until_in(&bad, &["member2"]);

    fed.hub.delete(&rule);
    until_eq("recovery", "True", || condition(&fed.binding(&bad), "FullyApplied")["status"].clone());
}

#[test]
fn a_work_written_by_hand_is_applied_and_cleaned_up() {
    let fed = Federation::shared();
    let ns = &fed.namespace("by-hand");
    let manifests =
        [config_map(ns, "one"), config_map(ns, "two"), object("example.test/v1", "Unserved", ns, "three", &json!({}))];
    let work = object(
        "work.karmada.io/v1alpha1",
        "Work",
        "karmada-es-member2",
        ns,
        &json!({"spec": {"workload": {"manifests": manifests}}}),
    );
    fed.hub.create(&[&work]);
    until("the status", || text(&condition(&fed.hub.get(&work), "Applied")["message"]).contains("(2/3)"));
    fed.until_in(&manifests[1], &["member2"]);
    fed.hub.delete(&work);
    fed.hub.until_gone(&work);
    assert_eq!([fed.uids(&manifests[0]), fed.uids(&manifests[1])], [json!({}), json!({})]);
}

#[test]
fn preserved_objects_stay_unmarked_even_when_their_namespace_is_deleted() {
    let fed = Federation::shared();
    let ns = &fed.namespace("preserve");
    let prices = with(&config_map(ns, "prices"), &json!({"metadata": {"labels": {"team": "till"}}}));
    fed.hub.create(&[
        &policy_with(ns, "keep", &[&prices], &on(&["member1"]), &json!({"preserveResourcesOnDeletion": true})),
        &prices,
    ]);
    fed.until_in(&prices, &["member1"]);
    let before = fed.uids(&prices);

    fed.hub.delete(&namespace(ns));
    fed.hub.until_gone(&work_of(&namespace(ns), "member1"));
    fed.until_in(&namespace(ns), &["member1"]);
    assert_eq!(fed.members[0].get(&namespace(ns))["status"]["phase"], "Active");
    assert_eq!(fed.uids(&prices), before);
    let left = fed.members[0].get(&prices)["metadata"].clone();
    assert_eq!((&left["labels"], &left["annotations"]), (&json!({"team": "till"}), &Value::Null));
}

#[test]
fn suspended_dispatching_holds_back_writes_but_not_deletion() {
    let fed = Federation::shared();
    let ns = &fed.namespace("suspend");
    let prices = config_map(ns, "prices");
    let rule = policy(ns, "two", &[&prices], &on(&["member1", "member2"]));
    let suspend = |suspension: Value, member| {
        fed.hub.edit(&rule, &json!({"spec": {"suspension": suspension}}));
        until_eq("the suspension", "SuspendDispatching", || {
            condition(&fed.hub.get(&work_of(&prices, member)), "Dispatching")["reason"].clone()
        });
    };
    fed.hub.create(&[&rule, &prices]);
    fed.until_in(&prices, &["member1", "member2"]);
    suspend(json!({"dispatchingOnClusters": {"clusterNames": ["member1"]}}), "member1");
    fed.hub.edit(&prices, &json!({"data": {"currency": "NOK"}}));
    until_eq("the report", "Dispatching is suspended", || applied_message(&fed, &prices, 0));
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "EUR", "member2": "NOK"}));

    fed.hub.edit(&rule, &json!({"spec": {"suspension": null}}));
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK", "member2": "NOK"}));
    suspend(json!({"dispatching": true}), "member2");
    fed.members[1].delete(&prices);
    fed.settle(ns);
    fed.until_in(&prices, &["member1"]);
    fed.hub.delete(&prices);
    fed.until_in(&prices, &[]);
}

#[test]
fn an_object_that_is_taken_out_of_a_work_leaves_the_member() {
    let fed = Federation::shared();
    let ns = &fed.namespace("taken-out");
    let [dropped, kept] = ["dropped", "kept"].map(|name| config_map(ns, name));
    let holding = |manifests: &[&Value]| json!({"spec": {"workload": {"manifests": manifests}}});
    let work = object("work.karmada.io/v1alpha1", "Work", "karmada-es-member1", ns, &holding(&[&dropped, &kept]));
    fed.hub.create(&[&work]);
    until("both to be reported", || fed.hub.get(&work)["status"]["manifestStatuses"][1].is_object());
    let before = fed.uids(&kept);
    // A manifest that fails may be the same object mistyped, so nothing goes until it is corrected.
    fed.hub.edit(&work, &holding(&[&kept, &with(&dropped, &json!({"kind": "ConfigMop"}))]));
    until_eq("the failure", "False", || condition(&fed.hub.get(&work), "Applied")["status"].take());
    fed.until_in(&dropped, &["member1"]);
    fed.hub.edit(&work, &holding(&[&kept]));
    fed.until_in(&dropped, &[]);
    assert_eq!(fed.uids(&kept), before);
    fed.hub.delete(&work);
}
