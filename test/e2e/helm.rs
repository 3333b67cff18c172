//! Real Helm against the hub, with the chart in `shop`.

use http::{Method, Response};
use http_body_util::Full;

use convoy_test::objects::*;
use convoy_test::*;

const TWO: [&str; 2] = ["member1", "member2"];
const IMAGE_FIELD: &str = "/spec/template/spec/containers/0/image";

/// Stands for the pods behind the chart's APIService.
fn aggregated_api() -> Https {
    Https::start("localhost", "http/1.1", async |_, request| {
        let discovery =
            json!({"kind": "APIResourceList", "apiVersion": "v1", "resources": [], "groupVersion": "served"});
        let code = if request.uri().path().ends_with("/v1") { 200 } else { 404 };
        let response = Response::builder().status(code).header("content-type", "application/json");
        response.body(Full::new(bytes::Bytes::from(discovery.to_string()))).unwrap()
    })
}

#[test]
fn a_chart_is_installed_upgraded_and_rolled_back_under_both_of_helms_waits() {
    let fed = Federation::shared();
    let crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "shelves.shop.example.test", &json!({}));
    fed.hub.create(&[&policy("", "shelves", &[&crd], &on(&TWO))]);
    let api = aggregated_api();
    for wait in ["watcher", "legacy"] {
        let ns = &fed.namespace(&format!("helm-{wait}"));
        let helm = |arguments: &str| {
            let mut command = shell(&format!("helm {arguments} --namespace {ns}"));
            run(command.env("KUBECONFIG", &fed.hub.kubeconfig))
        };
        let selectors = json!({"resourceSelectors": [{"apiVersion": "*", "kind": "*"}]});
        let everything = policy_with(ns, "shop", &[], &on(&TWO), &selectors);
        let labelled = json!({"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"shop": ns}}});
        let extensions = policy("", ns, &[&labelled], &on(&TWO));
        fed.hub.create(&[&everything, &extensions]);
        let chart = format!("shop e2e/shop --set apiPort={} --wait={wait}", api.port);
        let web = deployment(ns, "web", 3);
        let in_both = |value: Value| json!({"member1": value, "member2": value});

        helm(&format!("install {chart} --wait-for-jobs --timeout 2m")).ok();
        let job = object("batch/v1", "Job", ns, "warm-shop-1", &json!({}));
        assert_eq!(fed.copies(&job, "/status/succeeded"), in_both(json!(1)));
        assert_eq!(fed.copies(&web, "/status/availableReplicas"), in_both(json!(3)));
        assert_eq!(fed.hub.get(&web)["status"]["readyReplicas"], 3);
        let migration = object("batch/v1", "Job", ns, "migrate", &json!({}));
        assert_eq!(fed.copies(&migration, "/status/succeeded"), in_both(json!(1)));
        let shelf = object("shop.example.test/v1", "Shelf", ns, "front", &json!({}));
        until("the shelves", || fed.members[..2].iter().all(|member| !member.get(&shelf).is_null()));
        assert_eq!(fed.members[0].list("apps/v1", "ReplicaSet", ns).len(), 1, "the hub's stand-in goes nowhere");
        assert!(fed.members[0].list("v1", "Secret", ns).is_empty(), "Helm's records stay on the hub");
        helm("test shop").ok();

        helm(&format!("upgrade {chart} --set image=shop:2 --set checked={{configmaps}} --timeout 2m")).ok();
        assert_eq!(fed.copies(&web, IMAGE_FIELD), in_both(json!("shop:2")));
        assert_eq!(fed.copies(&web, "/status/updatedReplicas"), in_both(json!(3)));
        let webhooks = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", ns, &json!({}));
        fed.until_copies(&webhooks, "/webhooks/0/name", &in_both(json!("configmaps.shop.example.test")));
        assert_eq!(fed.copies(&webhooks, "/webhooks/1"), in_both(Value::Null));
        let checked = with(&config_map(ns, "checked"), &json!({"metadata": {"labels": {"checked-by": ns}}}));
        let is_admitted = |server: &Api| {
            server.call(Method::POST, &format!("/api/v1/namespaces/{ns}/configmaps?dryRun=All"), &checked).is_ok()
        };
        until_eq("the webhook", (true, false), || (is_admitted(&fed.hub), is_admitted(&fed.members[0])));
        let is_served = |server: &Api| {
            let discovery = server.call(Method::GET, &format!("/apis/{ns}.example.test/v1"), &Value::Null);
            discovery.is_ok_and(|found| found["groupVersion"] == "served")
        };
        until_eq("the API", (false, true), || (is_served(&fed.hub), is_served(&fed.members[0])));
        let diff =
            format!("helm get manifest shop -n {ns} | kubectl diff -n {ns} --server-side --force-conflicts -f -");
        if wait == "watcher" {
            assert_eq!(run(shell(&diff).env("KUBECONFIG", &fed.hub.kubeconfig)).ok(), "");
        }

        let broken =
            json!({"imageOverrider": [{"component": "Repository", "operator": "replace", "value": "fake/shop"}]});
        let only_there = override_policy(ns, "broken", &web, &json!({"clusterNames": ["member2"]}), &broken);
        fed.hub.create(&[&only_there]);
        let failed = helm(&format!("upgrade {chart} --set image=shop:3 --no-hooks --timeout 6s"));
        failed.fails_with(&["UPGRADE FAILED"]);
        fed.hub.delete(&only_there);
        helm(&format!("rollback shop 2 --wait={wait} --timeout 2m")).ok();
        assert_eq!(fed.copies(&web, IMAGE_FIELD), in_both(json!("shop:2")));
        helm(&format!("uninstall shop --wait={wait}")).ok();
        fed.until_in(&web, &[]);
        until("the stand-in to go", || fed.hub.list("apps/v1", "ReplicaSet", ns).is_empty());
        // It would keep the hub watching every kind during later tests.
        fed.hub.delete(&everything);
        fed.hub.delete(&extensions);
    }
}
