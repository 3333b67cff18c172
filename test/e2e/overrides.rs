//! Override policies, on a running hub.

use convoy_test::objects::*;
use convoy_test::*;

const APPLIED: &str = "policy.karmada.io/applied-overrides";

#[test]
fn overrides_follow_the_policy_the_template_and_the_clusters_labels() {
    let fed = Federation::shared();
    let ns = &fed.namespace("override");
    let pinned = format!("/shop/web:1@sha256:{}", "5e".repeat(32));
    let web = with(&deployment(ns, "web", 0), &image(&format!("registry.example{pinned}")));
    let mirror = |registry: &str| {
        let overriders = json!({
            "imageOverrider": [{"component": "Registry", "operator": "replace", "value": registry}],
            "labelsOverrider": [{"operator": "add", "value": {"example.test/mirrored": "yes"}}],
        });
        let mirrored = json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchExpressions": [{"key": "direct", "operator": "DoesNotExist"}]}});
        override_policy(ns, "mirror", &mirrored, &json!({"labelSelector": {"matchLabels": {ns: "near"}}}), &overriders)
    };
    let until_registries = |first: &str, second: &str| {
        let expected = json!({"member1": format!("{first}{pinned}"), "member2": format!("{second}{pinned}")});
        fed.until_copies(&web, "/spec/template/spec/containers/0/image", &expected);
    };
    let record = || fed.hub.get(&work_of(&web, "member1"))["metadata"]["annotations"][APPLIED].clone();
    fed.hub.create(&[&mirror("one.test"), &policy(ns, "web", &[&web], &on(&["member1", "member2"])), &web]);
    until_registries("registry.example", "registry.example");

    fed.hub.label(&cluster("member1"), ns, Some("near"));
    until_registries("one.test", "registry.example");
    assert_mentions(text(&record()), &["\"policyName\":\"mirror\""]);
    assert_eq!(fed.copies(&web, "/metadata/labels/example.test~1mirrored"), json!({"member1": "yes", "member2": null}));
    fed.hub.edit(&mirror(""), &mirror("two.test"));
    until_registries("two.test", "registry.example");
    fed.hub.label(&web, "direct", Some("yes"));
    until_registries("registry.example", "registry.example");
    assert_eq!(record(), Value::Null);
    fed.hub.label(&cluster("member1"), ns, None);
}

#[test]
fn a_failing_override_is_a_condition_and_leaves_that_cluster_as_it_was() {
    let fed = Federation::shared();
    let ns = &fed.namespace("bad-override");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "two", &[&prices], &on(&["member1", "member2"])), &prices]);
    fed.until_in(&prices, &["member1", "member2"]);
    let broken = json!({"plaintext": [{"operator": "replace", "path": "/data/absent", "value": "x"}]});
    fed.hub.create(&[&override_policy(ns, "broken", &prices, &json!({"clusterNames": ["member1"]}), &broken)]);
    let message = || text(&fed.binding(&prices)["status"]["aggregatedStatus"][0]["appliedMessage"]).to_owned();
    until("the failure on the binding", || message().contains("broken") && message().contains("/data/absent"));

    fed.hub.edit(&prices, &json!({"data": {"currency": "NOK"}}));
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "EUR", "member2": "NOK"}));
    fed.hub.edit(&prices, &json!({"data": {"absent": "here"}}));
    fed.until_copies(&prices, "/data/absent", &json!({"member1": "x", "member2": "here"}));
}

#[test]
fn a_cluster_override_reaches_a_copied_namespace() {
    let fed = Federation::shared();
    let ns = &fed.namespace("wide-override");
    let label = json!({"labelsOverrider": [{"operator": "add", "value": {"site": "north"}}]});
    let rule = override_policy("", ns, &namespace(ns), &json!({"clusterNames": ["member3"]}), &label);
    fed.hub.create(&[&rule]);
    fed.until_copies(
        &namespace(ns),
        "/metadata/labels/site",
        &json!({"member1": null, "member2": null, "member3": "north"}),
    );
    fed.hub.delete(&rule);
    fed.until_copies(
        &namespace(ns),
        "/metadata/labels/site",
        &json!({"member1": null, "member2": null, "member3": null}),
    );
}

#[test]
fn a_policy_waits_for_its_dependent_overrides() {
    let fed = Federation::shared();
    let ns = &fed.namespace("dependent");
    let prices = config_map(ns, "prices");
    let rule = policy_with(ns, "careful", &[&prices], &on(&["member1"]), &json!({"dependentOverrides": ["local"]}));
    let is_waiting =
        || text(&condition(&fed.hub.get(&rule), "Propagating")["message"]).contains("override policy local");
    fed.hub.create(&[&rule, &prices]);
    until("the policy to say what it waits for", is_waiting);
    assert_eq!(fed.binding(&prices), Value::Null);

    let local = override_policy(
        ns,
        "local",
        &prices,
        &json!({}),
        &json!({"plaintext": [{"operator": "add", "path": "/data/currency", "value": "NOK"}]}),
    );
    fed.hub.create(&[&local]);
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK"}));
    fed.hub.delete(&local);
    until("the policy to wait again", is_waiting);
    fed.settle(ns);
    assert_eq!(fed.copies(&prices, "/data/currency"), json!({"member1": "NOK"}));
}

#[test]
fn a_manifest_that_an_earlier_release_rendered_stays_until_the_template_is_edited() {
    let fed = Federation::shared();
    let ns = &fed.namespace("earlier");
    let (unmirrored, init) = ("registry.example/shop/setup:1", "/spec/template/spec/initContainers/0/image");
    let web =
        with(&deployment(ns, "web", 2), &pods(&json!({"initContainers": [{"name": "setup", "image": unmirrored}]})));
    let mirror =
        json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "mirror.example"}]});
    let rule = policy(ns, "web", &[&web], &weighted(&[("member1", 1), ("member2", 1)]));
    fed.hub.create(&[&override_policy(ns, "mirror", &web, &json!({}), &mirror), &rule, &web]);
    let mirrored = "mirror.example/shop/setup:1";
    fed.until_copies(&web, init, &json!({"member1": mirrored, "member2": mirrored}));

    // This puts the binding and one Work as an earlier release left them. The hub may restore the Work until it has seen
    // the binding's change.
    fed.hub.edit(&binding_of(&web), &json!({"metadata": {"annotations": {convoy_api::keys::RENDERING: null}}}));
    fed.settle(ns);
    let mut workload = fed.hub.get(&work_of(&web, "member1"))["spec"]["workload"].take();
    *workload["manifests"][0].pointer_mut(init).unwrap() = unmirrored.into();
    fed.hub.edit(&work_of(&web, "member1"), &json!({"spec": {"workload": workload}}));

    fed.hub.edit(&rule, &placed(&weighted(&[("member1", 1)])));
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 2}));
    assert_eq!(fed.copies(&web, init), json!({"member1": unmirrored}));
    fed.hub.edit(&web, &image("registry.example/shop/web:2"));
    fed.until_copies(&web, init, &json!({"member1": mirrored}));
}

#[test]
fn variables_follow_the_cluster_and_a_missing_one_stops_only_that_cluster() {
    let fed = Federation::shared();
    let ns = &fed.namespace("variables");
    let web = deployment(ns, "web", 3);
    let expanding = |site: &str| {
        let overriders = json!({
            "labelsOverrider": [{"operator": "add", "value": {"site": site}}],
            "plaintext": [{"path": "/spec/revisionHistoryLimit", "operator": "add", "value": "${replicas * 10}"}],
        });
        let mut policy = override_policy(ns, "site", &web, &json!({}), &overriders);
        policy["spec"]["overrideRules"][0]["expand"] = true.into();
        policy
    };
    let refusal = fed.hub.try_create(&expanding("${cluster.nmae}")).unwrap_err().to_string();
    assert_mentions(&refusal, &["spec.overrideRules[0].overriders.labelsOverrider[0]", "has no field nmae"]);

    let annotate =
        |member: &str, tier: &str| fed.hub.edit(&cluster(member), &json!({"metadata": {"annotations": {ns: tier}}}));
    annotate("member1", "gold");
    let site = expanding(&format!("${{cluster.name}}-${{cluster.annotations['{ns}']}}"));
    fed.hub.create(&[&site, &policy(ns, "web", &[&web], &weighted(&[("member1", 2), ("member2", 1)])), &web]);
    fed.until_copies(&web, "/metadata/labels/site", &json!({"member1": "member1-gold"}));
    until("the cause", || fed.binding(&web)["status"].to_string().contains("the cluster has no"));
    annotate("member2", "tin");
    annotate("member1", "iron");
    fed.until_copies(&web, "/metadata/labels/site", &json!({"member1": "member1-iron", "member2": "member2-tin"}));
    assert_eq!(fed.copies(&web, "/spec/revisionHistoryLimit"), json!({"member1": 20, "member2": 10}));
}
