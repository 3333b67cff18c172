//! The metrics APIs, FederatedHPA, CronFederatedHPA, and HPAs in members.

use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const AUTOSCALING: &str = "autoscaling.karmada.io/v1alpha1";

fn load(amounts: &str) -> Value {
    json!({"metadata": {"annotations": {"convoy.dev/load": amounts}}})
}

#[track_caller]
fn until_running(fed: &Federation, workload: &Value, replicas: i32) {
    until_eq("the count, and the ready pods", [json!(replicas), json!(replicas)], || {
        let stored = fed.hub.get(workload);
        [stored["spec"]["replicas"].clone(), stored["status"]["readyReplicas"].clone()]
    });
}

fn read(fed: &Federation, path: &str) -> Value {
    fed.hub.call(Method::GET, &format!("/apis/{path}"), &Value::Null).unwrap_or_else(|error| json!(error.code()))
}

/// The sample, with no timed rules, once it has grown to 6 replicas. For push and pull members alike.
pub fn the_sample_grows(fed: &Federation, ns: &str) -> [Value; 2] {
    let [till, _, autoscaler, timed] = fed.sample(ns, "autoscaling");
    fed.hub.delete(&timed);
    until_running(fed, &till, 2);
    fed.hub.edit(&till, &load("cpu=150m"));
    until_running(fed, &till, 6);
    [till, autoscaler]
}

#[test]
fn load_scales_up_and_down_but_not_down_while_a_member_is_silent() {
    let fed = &*Federation::exclusive();
    let ns = &fed.namespace("scaled");
    let [till, autoscaler] = &the_sample_grows(fed, ns);
    fed.until_copies(till, "/spec/replicas", &json!({"member1": 3, "member2": 3}));
    fed.hub.until_event(autoscaler, &["SuccessfulRescale: New size: 6; reason: cpu resource above target"]);
    assert_eq!(fed.hub.kubectl(&["top", "pod", "-n", ns, "--no-headers"]).ok().matches(" 50m ").count(), 6);
    assert_mentions(&fed.hub.kubectl(&["top", "node"]).ok(), &["member1-node1", "member3-node2"]);

    fed.signal("member2-apiserver", Signal::STOP);
    fed.hub.edit(till, &load("cpu=1m"));
    // Half of the pods at the target and half idle would call for three, were the silent ones believed.
    let lenient = json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "50m"}}}]);
    let edit = json!({"spec": {"metrics": lenient, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}});
    let partial = fed.hub.kubectl(&["get", "--raw", &format!("/apis/metrics.k8s.io/v1beta1/namespaces/{ns}/pods")]);
    assert_mentions(&partial.stderr, &["cluster member2 is left out"]);
    assert_eq!(partial.ok().matches(r#"query-from-cluster":"member1""#).count(), 3);
    fed.hub.edit(autoscaler, &edit);
    until_eq("a round with the low load", json!(["0", "MissingData"]), || {
        let stored = fed.hub.get(autoscaler);
        let current = &stored["status"]["currentMetrics"][0]["resource"]["current"];
        json!([
            current["averageValue"].as_str().filter(|_| current["averageUtilization"].is_null()),
            condition(&stored, "ScalingLimited")["reason"]
        ])
    });
    assert_eq!(fed.hub.get(till)["spec"]["replicas"], 6);
    fed.signal("member2-apiserver", Signal::CONT);
    until_running(fed, till, 2);
    fed.hub.delete(autoscaler);
}

#[test]
fn custom_and_external_metrics_are_served_and_scale_a_duplicated_workload() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("custom");
    let (web, door) =
        (with(&deployment(ns, "web", 1), &load("requests=20")), with(&config_map(ns, "door"), &load("visits=30")));
    fed.hub.edit(&namespace(ns), &load("queue=80"));
    fed.hub.create(&[&web, &door, &policy(ns, "both", &[&web, &door], &on(&["member1", "member3"]))]);
    let visits = |version| {
        read(fed, &format!("custom.metrics.k8s.io/{version}/namespaces/{ns}/configmaps/door/visits"))["items"][0]
            .clone()
    };
    until_eq("the sum", "60", || visits("v1beta2")["value"].clone());
    assert_eq!([&visits("v1beta2")["metric"]["name"], &visits("v1beta1")["metricName"]], ["visits"; 2]);
    let external = |name| read(fed, &format!("external.metrics.k8s.io/v1beta1/namespaces/{ns}/{name}"));
    until_eq("the series", "80", || external("queue")["items"][0]["value"].clone());
    assert_eq!(external("absent"), 404);
    assert_eq!(read(fed, "metrics.k8s.io/v1beta1/nodes?labelSelector=a+in"), 400);
    fed.hub.kubectl(&["top", "pod", "-n", ns, "--as=stranger"]).fails_with(&["forbidden"]);

    let source = |name: &str, each: i32| json!({"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": each}});
    let of_door = with(
        &source("visits", 10),
        &json!({"describedObject": {"apiVersion": "v1", "kind": "ConfigMap", "name": "door"}}),
    );
    let metrics = [
        json!({"type": "Pods", "pods": source("requests", 10)}),
        json!({"type": "Object", "object": of_door}),
        json!({"type": "External", "external": source("queue", 10)}),
    ];
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 9, "metrics": metrics[..1]});
    let autoscaler = object(AUTOSCALING, "FederatedHPA", ns, "web", &json!({"spec": spec}));
    fed.hub.create(&[&autoscaler]);
    for (count, replicas) in [(1, 2), (2, 3), (3, 4)] {
        fed.hub.edit(&autoscaler, &json!({"spec": {"metrics": metrics[..count]}}));
        fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": replicas, "member3": replicas}));
    }
    let rival = with(&autoscaler, &json!({"metadata": {"name": "rival"}}));
    fed.hub.create(&[&rival]);
    until_eq("the rival", "AmbiguousSelector", || condition(&fed.hub.get(&rival), "ScalingActive")["reason"].take());
    fed.hub.delete(&rival);
    // A member would resolve this name to a metric of another namespace.
    let elsewhere = json!({"type": "External", "external": source("../kube-system/queue", 10)});
    let refusal = fed.hub.try_edit(&autoscaler, &json!({"spec": {"metrics": [elsewhere]}})).unwrap_err().to_string();
    assert_mentions(&refusal, &["spec.metrics[0].external.metric.name", "nor contain '/'"]);
    fed.hub.delete(&autoscaler);
}

fn timed(ns: &str, name: &str, target: &Value, rules: &Value) -> Value {
    let target =
        json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]});
    object(AUTOSCALING, "CronFederatedHPA", ns, name, &json!({"spec": {"scaleTargetRef": target, "rules": rules}}))
}

#[test]
fn timed_rules_scale_on_the_minute() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("timed");
    let ([_, _, autoscaler, sample], web) = (fed.sample(ns, "autoscaling"), deployment(ns, "web", 1));
    let every_minute =
        |fields: Value| with(&json!({"name": "up", "schedule": "* * * * *", "timeZone": "Asia/Kolkata"}), &fields);
    let rules = json!([
        every_minute(json!({"targetReplicas": 3})),
        every_minute(json!({"name": "off", "targetReplicas": 9, "suspend": true}))
    ]);
    let (scaler, astray) = (timed(ns, "web", &web, &rules), timed(ns, "astray", &deployment(ns, "absent", 1), &rules));
    fed.hub.create(&[&web, &scaler, &astray]);
    fed.hub.edit(&sample, &json!({"spec": {"rules": [every_minute(json!({"targetMaxReplicas": 7}))]}}));

    let history = |scaler: &Value| fed.hub.get(scaler)["status"]["executionHistories"].take();
    until_eq("the run", 3, || history(&scaler)[0]["successfulExecutions"][0]["appliedReplicas"].clone());
    let run = &history(&scaler)[0]["successfulExecutions"][0];
    assert!(
        text(&run["scheduleTime"]).ends_with(":00Z") && text(&run["executionTime"]) >= text(&run["scheduleTime"]),
        "{run}"
    );
    assert_eq!(
        (&fed.hub.get(&web)["spec"]["replicas"], &history(&scaler)[1]),
        (&json!(3), &json!({"ruleName": "off"}))
    );
    until_eq("the bounds", 7, || fed.hub.get(&autoscaler)["spec"]["maxReplicas"].take());
    until("the failure", || {
        text(&history(&astray)[0]["failedExecutions"][0]["message"]).contains("\"absent\" not found")
    });
    for it in &[&scaler, &astray, &sample, &autoscaler] {
        fed.hub.delete(it);
    }
}

#[test]
fn a_run_that_falls_into_a_restart_is_made_up_once() {
    let fed = &*Federation::exclusive();
    let ns = &fed.namespace("made-up");
    let web = deployment(ns, "web", 1);
    let due = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(1);
    let schedule = due.strftime("%M %H * * *").to_string();
    let scaler =
        timed(ns, "web", &web, &json!([{"name": "up", "schedule": schedule, "timeZone": "UTC", "targetReplicas": 3}]));
    fed.hub.create(&[&web, &scaler]);
    let history = || fed.hub.get(&scaler)["status"]["executionHistories"][0].clone();
    until("the next run", || history()["nextExecutionTime"].is_string());

    // As the hub would have left it, had it stopped two minutes ago.
    fed.stop("convoy-hub", Signal::KILL);
    let cursor = json!({"ruleName": "up", "nextExecutionTime": due.strftime("%FT%R:00Z").to_string()});
    fed.hub
        .call(Method::PATCH, &(fed.hub.path(&scaler) + "/status"), &json!({"status": {"executionHistories": [cursor]}}))
        .unwrap();
    fed.up(&[]);
    until_eq("the run", cursor["nextExecutionTime"].clone(), || {
        history()["successfulExecutions"][0]["scheduleTime"].clone()
    });
    assert_eq!(fed.hub.get(&web)["spec"]["replicas"], 3);
    let recorded = history();
    fed.hub.edit(&web, &json!({"spec": {"replicas": 1}}));
    fed.hub.label(&scaler, "looked-at", Some("again"));
    fed.settle(ns);
    assert_eq!((history(), &fed.hub.get(&web)["spec"]["replicas"]), (recorded, &json!(1)));
}

#[test]
fn hpas_in_members_keep_their_counts_and_the_template_follows() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("native");
    let (web, retained) = (deployment(ns, "web", 2), "resourcetemplate.karmada.io/retain-replicas");
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "minReplicas": 2, "maxReplicas": 5});
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", ns, "web", &json!({"spec": spec}));
    fed.hub.create(&[&hpa, &policy(ns, "both", &[&web, &hpa], &weighted(&[("member1", 1), ("member2", 1)]))]);
    fed.until_in(&hpa, &["member1", "member2"]);
    fed.hub.create(&[&web]);
    until_eq("the label", "true", || fed.hub.get(&web)["metadata"]["labels"][retained].take());
    until_running(fed, &web, 4);
    fed.hub.delete(&hpa);
    until_eq("the label to go", Value::Null, || fed.hub.get(&web)["metadata"]["labels"][retained].take());
}
