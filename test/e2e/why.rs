//! `convoyctl why` and `history`, and the errors of the command line, against a hub.

mod breakages;

use convoy_test::objects::*;
use convoy_test::*;

pub fn first_lines(printed: &str) -> String {
    printed.lines().take(3).collect::<Vec<_>>().join("\n")
}

pub fn suggested_command(printed: &str) -> Option<String> {
    Some(printed.split("\n\n").next()?.splitn(4, '\n').nth(3)?.to_owned())
}

/// In a shell that has no kubeconfig, and whose editor changes nothing.
pub fn run_as_printed(command: &str) -> Outcome {
    run(shell(command).env("KUBE_EDITOR", "true"))
}

/// Each entry's event, change and cause.
pub fn history(fed: &Federation, object: &str, ns: &str) -> Vec<String> {
    let entries: Vec<Value> =
        serde_json::from_str(&fed.ctl(&["history", object, "-n", ns, "-o", "json"]).ok()).unwrap();
    entries.iter().map(|it| ["event", "change", "cause"].map(|field| text(&it[field])).join(" | ")).collect()
}

#[test]
fn history_has_each_placement_move_and_repair_with_its_cause() {
    let fed = &*Federation::shared_with(&crate::pull::FLAGS);
    let ns = &fed.namespace("history");
    let (web, two) = (deployment(ns, "web", 2), on(&["member2", "member3"]));
    let rule = policy(ns, "web", &[&web], &on(&["member1"]));
    fed.hub.create(&[&rule, &web]);
    let until_ready =
        |member: &str, count: i32| fed.until_copies(&web, "/status/readyReplicas", &json!({member: count}));
    until_ready("member1", 2);
    assert!(fed.binding(&web)["metadata"]["annotations"][convoy_api::keys::HISTORY].is_null());
    fed.hub.edit(&web, &json!({"spec": {"replicas": 3}}));
    until_ready("member1", 3);
    let one_of = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]});
    fed.hub.edit(&rule, &placed(&with(&two, &one_of)));
    until("the move", || {
        fed.copies(&web, "/status/readyReplicas").as_object().unwrap().keys().any(|it| it != "member1")
    });
    let first = text(&fed.binding(&web)["spec"]["clusters"][0]["name"]).to_owned();
    let (second, member) = if first == "member2" { ("member3", 2) } else { ("member2", 1) };
    until_ready(&first, 3);
    fed.ctl(&["move", "deploy/web", "-n", ns, "--from", &first, "--to", second]).ok();
    until_ready(second, 3);
    let mut expected = vec![
        "Placement | entered member1 (2) | it was selected for propagation".to_owned(),
        "Scaling | member1 from 2 to 3 | it was scaled from 2 to 3".to_owned(),
        format!(
            "Move | left member1 (3), entered {first} (3) | the placement of PropagationPolicy {ns}/web was changed"
        ),
        format!("Move | left {first} (3), entered {second} (3) | `convoyctl move` asked for it"),
    ];
    fed.members[member].edit(&web, &json!({"spec": {"replicas": 1}}));
    expected.push(format!("Repair | put back in {second} | kubectl-e2e had changed /spec/replicas"));
    until_eq("the history", expected.clone(), || history(fed, "deploy/web", ns));
    fed.members[member].delete(&web);
    expected.push(format!("Repair | put back in {second} | it was deleted there"));
    expected.sort();
    until_eq("the history", expected, || {
        Vec::from_iter(std::collections::BTreeSet::from_iter(history(fed, "deploy/web", ns)))
    });
    fed.ctl(&["history", "deploy/api", "-n", ns]).fails_with(&["api was not found"]);
}

#[test]
fn an_error_names_the_server_and_the_kubeconfig_and_says_what_to_do() {
    let fed = Federation::shared();
    let good: Value = fed.hub.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
    let foreign: Value =
        fed.members[0].kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
    let (server, authority) = ("/clusters/0/cluster/server", "/clusters/0/cluster/certificate-authority-data");
    for (field, value, advice) in [
        ("/users/0/user", json!({"token": "expired"}), "It rejects your credentials"),
        (server, json!(format!("https://127.0.0.1:{}", free_port())), "It cannot be reached: Connection refused"),
        (authority, foreign.pointer(authority).unwrap().clone(), "The secure connection fails"),
    ] {
        let (mut config, file) = (good.clone(), tempfile::NamedTempFile::new().unwrap());
        *config.pointer_mut(field).unwrap() = value;
        std::fs::write(&file, config.to_string()).unwrap();
        let path = file.path().to_str().unwrap();
        for line in ["why deploy/web", "why -A", "get deploy", "diff", "queue", "pause --dry-run", "doctor", "logs web"]
        {
            let outcome = run(convoyctl().args(["--kubeconfig", path]).args(line.split(' ')));
            let said = format!("{}{}", outcome.stdout, outcome.stderr);
            assert!(!said.contains("http2") && !said.contains("expired"), "{line}: {said}");
            outcome.fails_with(&[text(config.pointer(server).unwrap()), path, advice]);
        }
    }
}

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
    until_says(1, &["no policy selects it. The nearest is", &format!("{ns}/front"), "tier=front (it is absent)"]);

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
