//! Real Helm against the hub, with the chart in `shop`.

use convoy_test::objects::*;
use convoy_test::*;

const TWO: [&str; 2] = ["member1", "member2"];
const IMAGE_FIELD: &str = "/spec/template/spec/containers/0/image";

#[test]
fn a_chart_is_installed_upgraded_and_rolled_back_under_both_of_helms_waits() {
    let fed = Federation::shared();
    let crd =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "shelves.shop.example.test", &json!({}));
    fed.hub.create(&[&policy("", "shelves", &[&crd], &on(&TWO))]);
    for wait in ["watcher", "legacy"] {
        let ns = &fed.namespace(&format!("helm-{wait}"));
        let helm = |arguments: &str| {
            let mut command = shell(&format!("helm {arguments} --namespace {ns}"));
            run(command.env("KUBECONFIG", &fed.hub.kubeconfig))
        };
        let selectors = json!({"resourceSelectors": [{"apiVersion": "*", "kind": "*"}]});
        let everything = policy_with(ns, "shop", &[], &on(&TWO), &selectors);
        fed.hub.create(&[&everything]);
        let web = deployment(ns, "web", 3);
        let in_both = |value: Value| json!({"member1": value, "member2": value});

        helm(&format!("install shop e2e/shop --wait={wait} --timeout 2m")).ok();
        assert_eq!(fed.copies(&web, "/status/availableReplicas"), in_both(json!(3)));
        assert_eq!(fed.hub.get(&web)["status"]["readyReplicas"], 3);
        let migration = object("batch/v1", "Job", ns, "migrate", &json!({}));
        assert_eq!(fed.copies(&migration, "/status/succeeded"), in_both(json!(1)));
        let shelf = object("shop.example.test/v1", "Shelf", ns, "front", &json!({}));
        until("the shelves", || fed.members[..2].iter().all(|member| !member.get(&shelf).is_null()));
        assert_eq!(fed.members[0].list("apps/v1", "ReplicaSet", ns).len(), 1, "the hub's stand-in goes nowhere");
        assert!(fed.members[0].list("v1", "Secret", ns).is_empty(), "Helm's records stay on the hub");
        helm("test shop").ok();

        helm(&format!("upgrade shop e2e/shop --set image=shop:2 --wait={wait} --timeout 2m")).ok();
        assert_eq!(fed.copies(&web, IMAGE_FIELD), in_both(json!("shop:2")));
        assert_eq!(fed.copies(&web, "/status/updatedReplicas"), in_both(json!(3)));

        let broken =
            json!({"imageOverrider": [{"component": "Repository", "operator": "replace", "value": "fake/shop"}]});
        let only_there = override_policy(ns, "broken", &web, &json!({"clusterNames": ["member2"]}), &broken);
        fed.hub.create(&[&only_there]);
        let failed = helm(&format!("upgrade shop e2e/shop --set image=shop:3 --no-hooks --wait={wait} --timeout 6s"));
        failed.fails_with(&["UPGRADE FAILED"]);
        fed.hub.delete(&only_there);
        helm(&format!("rollback shop 2 --wait={wait} --timeout 2m")).ok();
        assert_eq!(fed.copies(&web, IMAGE_FIELD), in_both(json!("shop:2")));
        helm(&format!("uninstall shop --wait={wait}")).ok();
        fed.until_in(&web, &[]);
        until("the stand-in to go", || fed.hub.list("apps/v1", "ReplicaSet", ns).is_empty());
        // It would keep the hub watching every kind during later tests.
        fed.hub.delete(&everything);
    }
}
