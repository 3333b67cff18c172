//! `convoyctl why`, against a hub.

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn why_names_each_obstacle_in_turn_until_the_object_is_healthy() {
    let fed = Federation::shared();
    let ns = &fed.namespace("why");
    let until_says = |code, parts: &[&str]| {
        until_eq("the diagnosis", String::new(), || {
            let outcome = fed.ctl(&["why", "deploy/web", "-n", ns]);
            let says_it = outcome.code == Some(code) && parts.iter().all(|part| outcome.stdout.contains(part));
            if says_it { String::new() } else { outcome.stdout + &outcome.stderr }
        });
    };
    let web = with(&deployment(ns, "web", 2), &image("fake/web"));
    let by_label =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": {"matchLabels": {"tier": "front"}}});
    let front = policy(ns, "front", &[&by_label], &on(&["member9"]));
    for n in 0..6 {
        fed.hub.create(&[&policy(ns, &format!("decoy-{n}"), &[&deployment(ns, &format!("other-{n}"), 1)], &json!({}))]);
    }
    fed.hub.create(&[&web, &front]);
    until_says(1, &["no policy selects it", &format!("{ns}/front"), "tier=front (it is absent)"]);

    fed.hub.label(&web, "tier", Some("front"));
    until_says(1, &["0/3 clusters are available", "member3", "affinity constraint"]);

    fed.members[0].create(&[&web]);
    fed.hub.edit(&front, &placed(&on(&["member1"])));
    until_says(1, &["scheduled to member1 (2)", "already exists in the cluster"]);

    fed.hub.edit(&front, &json!({"spec": {"conflictResolution": "Overwrite"}}));
    until_says(1, &["0 of 2 pods are ready"]);

    fed.hub.edit(&web, &image(IMAGE));
    until_says(0, &["is delivered and healthy", "2 of 2 pods are ready"]);
    for kind in ["Deployment", "deployments", "deployments.apps", "deployment.v1.apps"] {
        let found: Value = fed.ctl(&["why", kind, "web", "-n", ns, "-o", "json"]).ok().parse().unwrap();
        let first = &found["clusters"][0];
        assert_eq!(json!([found["healthy"], first["replicas"], first["limitedBy"]]), json!([true, 2, "pods"]));
    }

    assert_mentions(&fed.ctl(&["why", &format!("ns/{ns}")]).ok(), &["every member", "member3"]);
    fed.ctl(&["why", "deploy/api", "-n", ns]).fails_with(&["Deployment", "api was not found"]);
    fed.ctl(&["why", "deploymnet/web"]).fails_with(&["no resource type \"deploymnet\""]);
}

/// A search of every namespace would take seconds on a large hub. This user has no right to make one.
#[test]
fn why_asks_for_works_only_where_they_can_be() {
    let fed = Federation::shared();
    let ns = &fed.namespace("why-narrow");
    let web = deployment(ns, "web", 1);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &on(&["member2"]))]);
    let groups = ["apps", "apiextensions.k8s.io", "cluster.karmada.io", "config.karmada.io", "policy.karmada.io"];
    let reading =
        |groups: &[&str], kinds: &[&str]| json!({"apiGroups": groups, "resources": kinds, "verbs": ["get", "list"]});
    let rules = [reading(&groups, &["*"]), reading(&["*"], &["resourcebindings", "clusterresourcebindings"])];
    let (login, user) = (fed.hub.login(ns, "reader"), &format!("system:serviceaccount:{ns}:reader"));
    fed.hub.grant(user, "", ns, &rules);
    for space in MEMBERS.map(convoy_api::names::execution_namespace) {
        fed.hub.grant(user, &space, ns, &[reading(&["*"], &["works"])]);
    }
    until_eq("the diagnosis", String::new(), || {
        let outcome = run(convoyctl().args(["why", "deploy/web", "-n", ns, "--kubeconfig"]).arg(login.path()));
        if outcome.stdout.contains("1 of 1 pods are ready") { String::new() } else { outcome.stdout + &outcome.stderr }
    });
}
