//! FederatedResourceQuota.

use convoy_test::objects::*;
use convoy_test::*;

const DENIED: &str = r#"admission webhook "resourcebinding.karmada.io" denied the request"#;

fn requesting(cpu: &str) -> Value {
    pods(&json!({"containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}}]}))
}

#[test]
fn growth_waits_for_room_and_shrinking_never_does() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("quota");
    let [quota, report, _] = &fed.sample(ns, "quota");
    let assigned = object("v1", "ResourceQuota", ns, "team", &json!({}));
    fed.until_copies(&assigned, "/spec/hard", &json!({"member1": {"pods": "10"}, "member2": {"pods": "10"}}));
    let in_member = |name| json!({"clusterName": name, "hard": {"pods": "10"}, "used": {"pods": "1"}});
    let status = json!({"overall": {"cpu": "3", "pods": "20"}, "overallUsed": {"cpu": "2"}, "aggregatedStatus": [in_member("member1"), in_member("member2")]});
    until_eq("the status", status, || fed.hub.get(quota)["status"].take());

    let scale = |replicas: i32| drop(fed.hub.edit(report, &json!({"spec": {"replicas": replicas}})));
    let limit = |cpu: i32| drop(fed.hub.edit(quota, &json!({"spec": {"overall": {"cpu": cpu}}})));
    let until_each_has =
        |count: i32| fed.until_copies(report, "/spec/replicas", &json!({"member1": count, "member2": count}));
    scale(6);
    fed.hub.until_event(
        report,
        &[DENIED, &format!("FederatedResourceQuota({ns}/team) exceeded for resource cpu: requested sum 6, limit 3.")],
    );
    until_eq("the condition", "QuotaExceeded", || condition(&fed.binding(report), "Scheduled")["reason"].take());
    assert_mentions(&fed.ctl(&["why", "-n", ns, "deployment/report"]).stdout, &["limit 3", "once the quota is raised"]);
    until_each_has(1);
    let manifest = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&manifest, with(report, &json!({"spec": {"replicas": 8}})).to_string()).unwrap();
    let gate = "--feature-gates=FederatedQuotaEnforcement=true";
    let planned = fed.ctl(&["plan", gate, "-f", manifest.path().to_str().unwrap()]);
    assert_eq!(planned.code, Some(1), "{planned:#?}");
    assert_mentions(&planned.stdout, &["requested sum 8, limit 3"]);
    let by_hand =
        fed.hub.try_edit(&binding_of(report), &json!({"spec": {"clusters": [{"name": "member1", "replicas": 6}]}}));
    assert_mentions(&by_hand.unwrap_err().to_string(), &[DENIED, "requested sum 6"]);
    limit(6);
    until_each_has(3);

    limit(1);
    until_eq("the new limit", "1", || fed.hub.get(quota)["status"]["overall"]["cpu"].take());
    scale(4);
    until_each_has(2);
    fed.hub.edit(report, &requesting("2"));
    fed.hub.until_event(report, &["ApplyPolicyFailed", DENIED, "requested sum 8"]);
    let requests = "/spec/template/spec/containers/0/resources/requests/cpu";
    fed.settle(ns);
    assert_eq!(fed.copies(report, requests), json!({"member1": "1", "member2": "1"}));

    fed.hub.edit(quota, &json!({"spec": {"staticAssignments": [{"clusterName": "member2", "hard": {"pods": 5}}]}}));
    fed.until_copies(&assigned, "/spec/hard/pods", &json!({"member2": "5"}));
    fed.hub.delete(quota);
    fed.until_in(&assigned, &[]);
    fed.until_copies(report, requests, &json!({"member1": "2", "member2": "2"}));
    fed.hub.delete(report);
}

#[test]
fn a_hundred_workloads_at_once_never_exceed_the_quota() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("crowd");
    let quota = object(POLICY, "FederatedResourceQuota", ns, "team", &json!({"spec": {"overall": {"cpu": "100m"}}}));
    let all = policy(ns, "all", &[&json!({"apiVersion": "apps/v1", "kind": "Deployment"})], &on(&["member3"]));
    fed.hub.create(&[&quota, &all]);
    until_eq("the quota", "100m", || fed.hub.get(&quota)["status"]["overall"]["cpu"].take());
    std::thread::scope(|scope| {
        for client in 0..10 {
            scope.spawn(move || {
                (0..10).for_each(|n| {
                    fed.hub.create(&[&with(&deployment(ns, &format!("w{client}{n}"), 1), &requesting("10m"))]);
                });
            });
        }
    });
    // A binding that has clusters keeps them here, so an excess at any time would show in every later list.
    let placed = |total: usize| {
        let mut names = Vec::new();
        until_eq("the verdicts", (10, total - 10), || {
            let bindings = fed.hub.list("work.karmada.io/v1alpha2", "ResourceBinding", ns);
            names = bindings
                .iter()
                .filter(|it| it["spec"]["clusters"].is_array())
                .map(|it| text(&it["spec"]["resource"]["name"]).to_owned())
                .collect();
            assert!(names.len() <= 10, "{names:?}");
            (names.len(), bindings.iter().filter(|it| condition(it, "Scheduled")["reason"] == "QuotaExceeded").count())
        });
        names
    };
    for name in &placed(100)[..3] {
        fed.hub.delete(&deployment(ns, name, 1));
    }
    placed(97);
    until_eq("the usage", json!({"cpu": "100m"}), || fed.hub.get(&quota)["status"]["overallUsed"].take());
    fed.hub.delete(&all);
    fed.hub.kubectl(&["delete", "--raw", &format!("/apis/apps/v1/namespaces/{ns}/deployments")]).ok();
    until("the bindings to go", || fed.hub.list("work.karmada.io/v1alpha2", "ResourceBinding", ns).is_empty());
}

#[test]
fn a_quota_counts_what_overrides_add() {
    let fed = Federation::shared();
    let ns = &fed.namespace("overridden");
    let needs =
        pods(&json!({"containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": "100m"}}}]}));
    let web = with(&deployment(ns, "web", 1), &needs);
    let quota = object(POLICY, "FederatedResourceQuota", ns, "team", &json!({"spec": {"overall": {"cpu": "300m"}}}));
    let used = || fed.hub.get(&quota)["status"]["overallUsed"]["cpu"].take();
    let doubling = patching(&web, "replicas", "/spec/replicas", &json!(2));
    fed.hub.create(&[&quota, &doubling, &policy(ns, "web", &[&web], &on(&["member1"])), &web]);
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 2}));
    until_eq("the usage", "200m", used);

    let cpu = "/spec/template/spec/containers/0/resources/requests/cpu";
    fed.hub.create(&[&patching(&web, "requests", cpu, &json!("250m"))]);
    until_eq("the refusal", "QuotaExceeded", || condition(&fed.binding(&web), "Scheduled")["reason"].take());
    fed.settle(ns);
    assert_eq!((fed.copies(&web, cpu), used()), (json!({"member1": "100m"}), json!("200m")));
    fed.hub.delete(&doubling);
    fed.until_copies(&web, cpu, &json!({"member1": "250m"}));
    until_eq("the usage", "250m", used);
}
