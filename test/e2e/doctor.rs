//! `convoyctl doctor`.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn each_fault_is_found_with_its_fix() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("doctor");
    until("a clean bill", || fed.ctl(&["doctor"]).code == Some(0));
    let report = fed.ctl(&["doctor"]).ok();
    assert_mentions(&report, &["ok    members", "ok    controllers", "ok    webhooks", "ok    certificates"]);

    let mut stuck = policy(ns, "stuck", &[&config_map(ns, "absent")], &json!({}));
    stuck["metadata"]["finalizers"] = json!(["example.test/hold"]);
    fed.hub.create(&[&stuck]);
    fed.hub.delete(&stuck);
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "karmada-controller-manager:karmada-member1",
        &json!({}),
    );
    let rules = fed.members[0].get(&role)["rules"].take();
    let mut reading = rules.clone();
    reading[0]["verbs"] = json!(["get", "list", "watch"]);
    fed.members[0].edit(&role, &json!({"rules": reading}));
    fed.stop("member2-apiserver", Signal::KILL);
    let found = fed.ctl(&["doctor", "--stuck-after=0s"]);
    fed.members[0].edit(&role, &json!({"rules": rules}));
    fed.hub.edit(&stuck, &json!({"metadata": {"finalizers": null}}));
    assert_eq!(found.code, Some(1));
    let expected = ["in member1, system:serviceaccount:", "FAIL  members       member2", "that owns example.test/hold"];
    assert_mentions(&found.stdout, &expected);

    fed.stop("convoy-hub", Signal::TERM);
    until("the APIService to be down", || {
        fed.hub.kubectl(&["get", "apiservice", "v1alpha1.cluster.karmada.io"]).ok().contains("False")
    });
    let findings: Value = fed.ctl(&["doctor", "-o", "json"]).stdout.parse().unwrap();
    for check in ["apiservices", "webhooks", "controllers"] {
        let finding = findings.as_array().unwrap().iter().find(|it| it["check"] == check).unwrap();
        assert!(finding["level"] == "fault" && text(&finding["fix"]).contains("convoy hub"), "{finding}");
    }
}
