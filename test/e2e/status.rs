//! Status on the hub, as kubectl reads it.

use convoy_test::objects::*;
use convoy_test::*;

const TWO: [&str; 2] = ["member1", "member2"];

#[test]
fn a_custom_object_is_judged_by_its_status_and_waits_for_a_first_one() {
    let fed = Federation::shared();
    let ns = &fed.namespace("judged");
    let mut crd = custom_kind("judged.example.test", "Store");
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    fed.hub.create(&[&crd, &policy("", "stores", &[&crd], &on(&["member1"]))]);
    let [store, silent] =
        ["store", "silent"].map(|name| object("judged.example.test/v1", "Store", ns, name, &json!({})));
    fed.hub.create(&[&store, &silent, &policy(ns, "one", &[&store, &silent], &on(&["member1"]))]);
    let until_why = |name: &str, said: &str| until(said, || fed.ctl(&["why", "-n", ns, name]).stdout.contains(said));
    until_why("store/store", "no controller has given it a status yet");
    let member = &fed.members[0];
    for (phase, said) in [("Provisioning", "status.phase is Provisioning"), ("Running", "applied and healthy")] {
        member
            .call(http::Method::PATCH, &(member.path(&store) + "/status"), &json!({"status": {"phase": phase}}))
            .unwrap();
        until_why("store/store", said);
    }
    until_eq("the end of the wait", "Healthy", || {
        fed.binding(&silent)["status"]["aggregatedStatus"][0]["health"].take()
    });
    until_why("store/silent", "taken to be healthy, as it has no status");
}

#[test]
fn rollout_status_waits_for_every_cluster() {
    let fed = Federation::shared();
    let ns = &fed.namespace("rollout");
    for (kind, replicas) in [("Deployment", Some(1)), ("StatefulSet", Some(1)), ("DaemonSet", None)] {
        let name = kind.to_lowercase();
        let app = workload(kind, ns, &name, replicas);
        let target = format!("{name}/{name}");
        let rollout = |flag: &str| fed.hub.kubectl(&["rollout", "status", &target, "-n", ns, flag]).ok();
        fed.hub.create(&[&policy(ns, &name, &[&app], &on(&TWO)), &app]);
        rollout("--timeout=2m");
        let ready = if replicas.is_some() { ("/status/readyReplicas", 1) } else { ("/status/numberReady", 2) };
        assert_eq!(fed.copies(&app, ready.0), json!({"member1": ready.1, "member2": ready.1}), "{kind}");

        let never_starts = json!({"imageOverrider": [{"component": "Registry", "operator": "remove"}, {"component": "Repository", "operator": "replace", "value": "fake/web"}]});
        fed.hub.create(&[&override_policy(ns, &name, &app, &json!({"clusterNames": ["member2"]}), &never_starts)]);
        fed.hub.edit(&app, &image("web:2"));
        let pointer = "/spec/template/spec/containers/0/image";
        fed.until_copies(&app, pointer, &json!({"member1": "web:2", "member2": "fake/web:2"}));
        fed.members[0].kubectl(&["rollout", "status", &target, "-n", ns, "--timeout=2m"]).ok();
        fed.settle(ns);
        assert_mentions(&rollout("--watch=false"), &["Waiting"]);
        // A DaemonSet would put pods on the nodes that later tests add.
        fed.hub.delete(&app);
        fed.until_in(&app, &[]);
    }
}

#[test]
fn kubectl_wait_sees_available_complete_and_failed() {
    let fed = Federation::shared();
    let ns = &fed.namespace("wait");
    let job = |name, spec: Value, pod: Value| {
        let body = with(
            &json!({"spec": with(&spec, &json!({"template": pod_template(name)}))}),
            &pods(&with(&pod, &json!({"restartPolicy": "Never"}))),
        );
        object("batch/v1", "Job", ns, name, &body)
    };
    let web = deployment(ns, "web", 2);
    let done = job("done", json!({"parallelism": 2, "completions": 6}), json!({}));
    let doomed =
        job("doomed", json!({"activeDeadlineSeconds": 2}), json!({"nodeSelector": {"example.test/rack": "unbuilt"}}));
    fed.hub.create(&[
        &policy(ns, "all", &[&web, &done, &doomed], &weighted(&[("member1", 1), ("member2", 1)])),
        &web,
        &done,
        &doomed,
    ]);
    for (target, state) in [("deployment/web", "Available"), ("job/done", "Complete"), ("job/doomed", "Failed")] {
        fed.hub.kubectl(&["wait", target, "-n", ns, &format!("--for=condition={state}"), "--timeout=2m"]).ok();
    }
    assert_eq!(fed.copies(&done, "/status/succeeded"), json!({"member1": 3, "member2": 3}));
    assert_eq!(fed.hub.get(&done)["status"]["succeeded"], 6);
}

#[test]
fn the_other_native_kinds_sum_or_merge_their_status() {
    let fed = Federation::shared();
    let ns = &fed.namespace("native");
    let selector = json!({"matchLabels": {"app": "set"}});
    let backend = json!({"service": {"name": "door", "port": {"number": 80}}});
    let scaled = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "set"}, "minReplicas": 2, "maxReplicas": 2});
    let task = with(&json!({"spec": {"template": pod_template("task")}}), &pods(&json!({"restartPolicy": "Never"})));
    let objects = [
        workload("ReplicaSet", ns, "set", Some(2)),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            ns,
            "budget",
            &json!({"spec": {"minAvailable": 1, "selector": selector}}),
        ),
        object("autoscaling/v2", "HorizontalPodAutoscaler", ns, "scaler", &json!({"spec": scaled})),
        object("v1", "Service", ns, "door", &json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})),
        object("networking.k8s.io/v1", "Ingress", ns, "front", &json!({"spec": {"defaultBackend": backend}})),
        object(
            "batch/v1",
            "CronJob",
            ns,
            "yearly",
            &json!({"spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": task}}),
        ),
    ];
    let all: Vec<_> = objects.iter().collect();
    fed.hub.create(&[&policy(ns, "all", &all, &on(&TWO))]);
    fed.hub.create(&all);
    for (member, n) in fed.members.iter().zip(1..=2) {
        let address = json!({"loadBalancer": {"ingress": [{"hostname": format!("lb{n}.example.test")}]}});
        let ran = json!({"lastScheduleTime": format!("2020-01-0{n}T00:00:00Z")});
        for (object, status) in objects[3..].iter().zip([&address, &address, &ran]) {
            fed.until_in(object, &TWO);
            member.call(http::Method::PATCH, &(member.path(object) + "/status"), &json!({"status": status})).unwrap();
        }
    }
    let expected = [
        ("/readyReplicas", json!(2)),
        ("/currentHealthy", json!(4)),
        ("/currentReplicas", json!(4)),
        ("/loadBalancer/ingress/1/hostname", json!("lb2.example.test")),
        ("/loadBalancer/ingress/1/hostname", json!("lb2.example.test")),
        ("/lastScheduleTime", json!("2020-01-02T00:00:00Z")),
    ];
    for (object, (pointer, value)) in objects.iter().zip(expected) {
        until_eq(pointer, value, || json!(fed.hub.get(object)["status"].pointer(pointer)));
    }
}

#[test]
fn a_policy_counts_its_objects_and_says_what_is_wrong() {
    let fed = Federation::shared();
    let ns = &fed.namespace("counts");
    let apps =
        [deployment(ns, "fine", 1), with(&deployment(ns, "stuck", 1), &image("fake/web")), deployment(ns, "taken", 1)];
    let every = policy(ns, "every", &[&json!({"apiVersion": "apps/v1", "kind": "Deployment"})], &on(&["member1"]));
    let idle =
        policy(ns, "idle", &[&json!({"apiVersion": "apps/v1", "kind": "Deploymnet"})], &on(&["member1", "atlantis"]));
    fed.hub.create(&[&policy(ns, "named", &[&apps[2]], &on(&["member1"])), &every, &idle]);
    fed.settle(ns);
    fed.hub.create(&apps.each_ref());
    until_eq("the columns", ["every", "3", "2", "2", "1"].map(String::from), || {
        let row = fed.hub.kubectl(&["get", "pp", "every", "-n", ns, "--no-headers"]).ok();
        row.split_whitespace().take(5).map(String::from).collect::<Vec<_>>()
    });
    assert_mentions(text(&condition(&fed.hub.get(&idle), "Selecting")["message"]), &["selects nothing", "Deploymnet"]);
    assert_mentions(text(&condition(&fed.hub.get(&idle), "ClustersKnown")["message"]), &["atlantis"]);

    fed.hub.delete(&apps[1]);
    until_eq("one less", 2, || fed.hub.get(&every)["status"]["matched"].clone());
}

#[test]
fn with_all_events_each_step_has_karmadas() {
    let fed = Federation::exclusive();
    fed.up(&["--events=all"]);
    let ns = &fed.namespace("eventful");
    let web = deployment(ns, "web", 1);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &on(&["member1"]))]);
    for step in ["ApplyPolicy", "GetReplicas", "ScheduleBinding", "SyncWork", "Sync", "AggregateStatus"] {
        fed.hub.until_event(&web, &[&format!("{step}Succeed:")]);
    }
}

#[test]
fn kubectl_sees_a_rollout_end_when_an_override_has_lowered_the_count() {
    let fed = Federation::shared();
    let ns = &fed.namespace("fewer");
    let web = deployment(ns, "web", 3);
    fed.hub.create(&[
        &patching(&web, "fewer", "/spec/replicas", &json!(1)),
        &policy(ns, "one", &[&web], &on(&["member1"])),
        &web,
    ]);
    fed.hub.kubectl(&["rollout", "status", "deploy/web", "-n", ns, "--timeout=2m"]).ok();
    assert_eq!(fed.copies(&web, "/status/readyReplicas"), json!({"member1": 1}));
}

#[test]
fn a_custom_object_has_its_only_members_status_unless_a_controller_on_the_hub_writes_one() {
    let fed = Federation::shared();
    let ns = &fed.namespace("mirrored");
    let (widget, member) = (crate::scripts::widget(&fed, ns), &fed.members[0]);
    let rule = policy(ns, "one", &[&widget], &on(&["member1"]));
    let on_the_hub = || fed.hub.get(&widget)["status"].take();
    fed.hub.create(&[&widget]);
    fed.hub.edit(&widget, &json!({"spec": {"size": 9}}));
    fed.hub.create(&[&rule]);
    fed.until_in(&widget, &["member1"]);
    // The member's first generation is the hub's second.
    crate::scripts::report(member, &widget, &json!({"phase": "Counting", "observedGeneration": 1}));
    until_eq("the status", json!({"phase": "Counting", "observedGeneration": 2}), on_the_hub);

    fed.hub.edit(&rule, &placed(&on(&["member1", "member2"])));
    until_eq("one member's status to go", Value::Null, on_the_hub);
    crate::scripts::report(&fed.hub, &widget, &json!({"phase": "Own"}));
    fed.hub.edit(&rule, &placed(&on(&["member1"])));
    fed.until_in(&widget, &["member1"]);
    crate::scripts::report(member, &widget, &json!({"phase": "Done"}));
    until_eq("the report", "Done", || fed.binding(&widget)["status"]["aggregatedStatus"][0]["status"]["phase"].take());
    fed.settle(ns);
    assert_eq!(on_the_hub(), json!({"phase": "Own"}));
}
