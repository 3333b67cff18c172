//! Tenants. These run with pull members too: member1 is a push member, and member2 and member3 have agents.

use std::collections::BTreeSet;

use http::Method;

use crate::docs::blocks;
use crate::proxy::proxy;
use crate::pull::FLAGS;
use convoy_test::objects::*;
use convoy_test::*;

/// Creates the Tenant, and returns one of its users. As with single sign-on, only a group of theirs is bound.
fn team(fed: &Federation, name: &str, clusters: &[&str]) -> Api {
    let tenant = tenant(name, clusters);
    fed.hub.create(&[&tenant]);
    until_eq("the Tenant", "AccessGranted", || condition(&fed.hub.get(&tenant), "Ready")["reason"].take());
    let user = fed.hub.as_user(&format!("{name}-user"), &["unbound", name]);
    until("the permissions", || user.kubectl(&["get", "pods,op", "-n", name]).code == Some(0));
    user
}

fn tolerant() -> Value {
    json!({"clusterTolerations": [{"operator": "Exists"}]})
}

#[test]
fn the_documented_steps_take_a_team_to_a_running_workload() {
    let fed = Federation::shared_with(&FLAGS);
    for block in blocks(include_str!("../../docs/tenancy.md"), "sh").iter().take(2) {
        run(shell(block).env("KUBECONFIG", &fed.hub.kubeconfig).env("HOME", &fed.dir)).ok();
    }
    fed.until_copies(&deployment("till", "web", 2), "/status/readyReplicas", &json!({"member1": 2, "member2": 2}));
}

#[test]
fn a_team_has_all_that_it_needs_from_its_tenant() {
    let (fed, ns) = (Federation::shared_with(&FLAGS), "blue");
    let (user, web) = (team(&fed, ns, &["member1", "member2"]), deployment(ns, "web", 1));
    let careful = rollout_policy(ns, "careful", &web, &json!({"approval": true}), &json!({}));
    user.create(&[&careful, &policy_with(ns, "web", &[&web], &tolerant(), &json!({"onDrift": "Report"})), &web]);
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 1, "member2": 1}));
    fed.until_in(&namespace(ns), &["member1", "member2"]);

    until("a healthy diagnosis", || user.ctl(&["why", "deploy/web", "-n", ns]).code == Some(0));
    let why = user.ctl(&["why", "deploy/web", "-n", ns]).ok();
    assert!(why.contains("member2") && !why.contains("member3"), "{why}");
    let file = fed.dir.join("blue.json");
    std::fs::write(&file, with(&web, &image("registry.example/shop/web:2")).to_string()).unwrap();
    let plan = user.ctl(&["plan", "-f", file.to_str().unwrap(), "--explain"]).ok();
    assert!(plan.contains("+      - image: registry.example/shop/web:2") && !plan.contains("member3"), "{plan}");

    user.edit(&web, &image("registry.example/shop/web:2"));
    fed.until_phase(&web, "AwaitingApproval", 2);
    user.ctl(&["rollout", "approve", "deploy/web", "-n", ns]).ok();
    user.ctl(&["rollout", "status", "deploy/web", "-n", ns, "--timeout=2m"]).ok();
    fed.members[1].edit(&web, &image("edited"));
    until("the drift", || user.ctl(&["diff", "-n", ns]).stdout.contains("image: edited"));

    for member in ["member1", "member2"] {
        let may = |resource: &str| {
            let path = format!("{}/api/v1/namespaces/{ns}/{resource}", proxy(member));
            user.call(Method::GET, &path, &Value::Null).err().and_then(|error| error.code())
        };
        // The member authorises a request for a log before it looks for the pod.
        until_eq(member, [None, None, Some(404), Some(403)], || {
            ["pods", "events", "pods/absent/log", "secrets"].map(may)
        });
    }
    let pods = user.ctl(&["get", "pods", "-n", ns, "-s", "members"]);
    assert_mentions(&pods.stdout, &["member1", "member2"]);
    assert_eq!(pods.stderr, "");
    user.ctl(&["logs", "-C", "member2", "-n", ns, "absent"]).fails_with(&["not found"]);

    let (_process, link) = console(&user.kubeconfig, &["-n", ns]);
    let (address, token) = link.split_once("/#token=").unwrap();
    let page = fed.hub.at(address).with_token(token);
    until_eq("the fleet in the console", json!(["member1", "member2", null]), || {
        let view = page.call(Method::GET, "/api/view?list=fleet", &Value::Null).unwrap();
        (0..3).map(|row| view["rows"][row]["name"].clone()).collect::<Value>()
    });
    page.call(Method::GET, &format!("/api/why?group=apps&kind=Deployment&namespace={ns}&name=web"), &Value::Null)
        .unwrap();

    fed.hub.delete(&tenant(ns, &[]));
    until("the permissions to end", || user.kubectl(&["get", "pods", "-n", ns]).code != Some(0));
    fed.until_in(
        &object("rbac.authorization.k8s.io/v1", "RoleBinding", ns, "convoy-tenant-blue-view", &json!({})),
        &[],
    );
    // Its limit is gone, and so is its author's right to send anything to the cluster that has opened.
    until_eq("the refusal", "Forbidden", || condition(&fed.binding(&web), "Authorized")["reason"].take());
    fed.until_in(&web, &["member1", "member2"]);
}

#[test]
fn narrowing_a_tenant_moves_its_workloads_safely_and_a_second_claim_widens_nothing() {
    let (fed, ns) = (Federation::shared_with(&FLAGS), "green");
    let (user, web) = (team(&fed, ns, &["member1", "member2"]), deployment(ns, "web", 2));
    let stalled = stall(&web, "member2");
    user.create(&[&stalled, &policy(ns, "web", &[&web], &weighted(&[("member1", 1)])), &web]);
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 2}));
    user.edit(&policy(ns, "web", &[&web], &json!({})), &json!({"spec": {"placement": {"clusterAffinity": null, "replicaScheduling": {"replicaDivisionPreference": "Aggregated", "weightPreference": null}}}}));

    fed.hub.edit(&tenant(ns, &[]), &json!({"spec": {"clusters": {"clusterNames": ["member2"]}}}));
    fed.until_held(&web, &json!({"member1": "ReplacementNotReady"}));
    assert!(fed.alive(0, &namespace(ns)).is_string() && fed.alive(0, &web).is_string());
    let shown = || {
        let view = format!("/apis/cluster.karmada.io/v1alpha1/namespaces/{ns}/namespaceviews/clusters");
        let view = user.call(Method::GET, &view, &Value::Null).unwrap();
        view["items"].as_array().unwrap().iter().map(|cluster| cluster["metadata"]["name"].clone()).collect::<Value>()
    };
    until_eq("the view to keep the cluster in use", json!(["member1", "member2"]), shown);
    user.delete(&stalled);
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member2": 2}));
    fed.until_in(&namespace(ns), &["member2"]);
    until_eq("the view to lose it", json!(["member2"]), shown);

    let rival = with(&tenant("rival", &MEMBERS), &json!({"spec": {"namespaces": [ns], "allowOverwrite": true}}));
    fed.hub.create(&[&rival]);
    for claiming in [&rival, &tenant(ns, &[])] {
        until_eq("the conflict", "NamespaceConflict", || condition(&fed.hub.get(claiming), "Ready")["reason"].take());
    }
    let prices = config_map(ns, "prices");
    user.create(&[&policy(ns, "prices", &[&prices], &tolerant()), &prices]);
    until_eq("the delivery", "True", || condition(&fed.binding(&prices), "FullyApplied")["status"].take());
    fed.until_in(&prices, &["member2"]);
    assert_eq!(fed.binding(&prices)["spec"]["tenancy"]["allowOverwrite"], Value::Null);
    fed.hub.as_user("rival-user", &["rival"]).kubectl(&["get", "pods", "-n", ns]).fails_with(&["Forbidden"]);
}

#[test]
fn a_label_puts_a_namespace_under_a_tenant_and_the_hubs_own_cannot_be_claimed() {
    let fed = Federation::shared_with(&FLAGS);
    let ns = &fed.namespace("labelled");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "prices", &[&prices], &tolerant()), &prices]);
    fed.until_in(&prices, &MEMBERS);
    let spec = json!({"namespaces": null, "namespaceSelector": {"matchLabels": {"team": ns}}});
    fed.hub.create(&[&with(&tenant(ns, &["member3"]), &json!({"spec": spec}))]);
    fed.hub.label(&namespace(ns), "team", Some(ns));
    fed.until_in(&prices, &["member3"]);
    fed.until_in(&namespace(ns), &["member3"]);

    let wrong =
        json!({"spec": {"namespaces": ["karmada-cluster"], "subjects": [{"kind": "ServiceAccount", "name": "ci"}]}});
    let refusal = fed.hub.try_create(&with(&tenant("wrong", &[]), &wrong)).unwrap_err().to_string();
    assert_mentions(&refusal, &["spec.namespaces[0]", "belongs to the hub", "spec.subjects[0].namespace"]);
}

/// Each line is run by a user of the Tenant `red`, against the namespace `gold`, or against member3, which only `gold` has.
const AGAINST_ANOTHER: &[&str] = &[
    "move deploy/vault -n gold --from=member1 --to=member2",
    "queue -n gold",
    "history deploy/vault -n gold",
    "why -n gold",
    "why -A",
    "annotate deploy/vault -n gold a=b",
    "api-resources -s members -C member3",
    "api-versions -s members -C member3",
    "apply -f FILE",
    "attach -C member1 -n gold vault",
    "cordon member3",
    "create configmap more -n gold",
    "delete deploy/vault -n gold",
    "describe deploy/vault -n gold",
    "describe deploy/vault -n gold -s members -C member1",
    "diff -n gold",
    "diff -A",
    "doctor",
    "drain member3",
    "drain member1 --dry-run",
    "edit deploy/vault -n gold",
    "exec -C member1 -n gold vault -- true",
    "explain pods -s members -C member3",
    "get deploy,secrets,rb,pp,op,events -n gold",
    "get works,clusters,tenants,cpp,cop -A",
    "get pods -n gold -s members",
    "get pods -n gold -s members -C member1",
    "get pods -n gold -s members -C member2",
    "get pods -n red -s members -C member3",
    "get pods -A -s members -C member1",
    "join another --cluster-kubeconfig=MEMBER",
    "label deploy/vault -n gold a=b",
    "leftovers",
    "logs -C member1 -n gold deploy/vault",
    "logs -C member3 -n red any",
    "patch deploy/vault -n gold -p {}",
    "pause",
    "pause member3",
    "plan -f FILE",
    "plan --without-cluster member3",
    "port-forward -C member1 -n gold vault 0:80",
    "promote deployment vault -n gold -C member1",
    "release deploy/vault -n gold",
    "resume",
    "revoke member3",
    "rollout approve deploy/vault -n gold",
    "rollout history deploy/vault -n gold",
    "rollout pause deploy/vault -n gold",
    "rollout resume deploy/vault -n gold",
    "rollout status deploy/vault -n gold",
    "rollout undo deploy/vault -n gold",
    "rotate member1",
    "taint clusters member3 a=b:NoSchedule",
    "takeover --undo",
    "token create",
    "token list",
    "top node -C member1",
    "top pod -n gold -C member1",
    "uncordon member3",
    "unjoin member1",
    "unregister member3",
    "why deploy/vault -n gold",
];
/// These verbs do not use the hub's credentials, or need the host's too, apart from `console`, which is tried below.
const ELSEWHERE: [&str; 12] = [
    "addons",
    "completion",
    "console",
    "deinit",
    "help",
    "init",
    "interpret",
    "local",
    "options",
    "register",
    "rotate-key",
    "version",
];
/// This word is in everything of the Tenant `gold` that no command line names.
const PRIVATE: &str = "bullion";

#[test]
fn a_tenant_gets_nothing_of_another_from_any_verb_the_console_the_proxy_or_search() {
    let fed = Federation::shared_with(&FLAGS);
    let (red, gold) = (team(&fed, "red", &["member1", "member2"]), team(&fed, "gold", &MEMBERS));
    let vault = with(&deployment("gold", "vault", 1), &image(PRIVATE));
    let (login, staged) =
        (secret("gold", PRIVATE, PRIVATE), rollout_policy("gold", PRIVATE, &vault, &json!({}), &json!({})));
    gold.create(&[&staged, &policy("gold", PRIVATE, &[&vault, &login], &json!({})), &vault, &login]);
    let in_gold = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret", "namespace": "gold"}]});
    let labelling = json!({"labelsOverrider": [{"operator": "add", "value": {"metal": PRIVATE}}]});
    let fleet_wide = with(&override_policy("", PRIVATE, &login, &json!({}), &labelling), &json!({"spec": in_gold}));
    fed.hub.create(&[&fleet_wide]);
    fed.until_phase(&vault, "Complete", 1);
    fed.until_in(&vault, &MEMBERS);
    let in_own_namespace =
        |member| red.call(Method::GET, &(proxy(member) + "/api/v1/namespaces/red/pods"), &Value::Null).is_ok();
    until("the access to its own members", || ["member1", "member2"].into_iter().all(in_own_namespace));
    let state = || {
        (
            fed.uids(&vault),
            fed.hub.get(&vault)["metadata"]["generation"].take(),
            fed.hub.get(&rollout_of(&vault))["spec"].take(),
        )
    };
    let before = state();

    let help = fed.ctl(&["--help"]).ok();
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let verbs: BTreeSet<_> =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(verbs, AGAINST_ANOTHER.iter().filter_map(|line| line.split(' ').next()).chain(ELSEWHERE).collect());
    let file = fed.dir.join("gold.json");
    std::fs::write(&file, deployment("gold", "vault", 5).to_string()).unwrap();
    for line in AGAINST_ANOTHER {
        let line =
            line.replace("FILE", file.to_str().unwrap()).replace("MEMBER", fed.members[2].kubeconfig.to_str().unwrap());
        let outcome = red.ctl(&line.split(' ').collect::<Vec<_>>());
        let said = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(
            outcome.code != Some(0) && said.to_lowercase().contains("forbidden") && !said.contains(PRIVATE),
            "{line}: {outcome:#?}"
        );
    }

    let views = "/apis/cluster.karmada.io/v1alpha1/namespaces";
    let search = "/apis/search.karmada.io/v1alpha1";
    for path in [
        proxy("member1") + "/api/v1/namespaces/gold/secrets",
        proxy("member2") + "/api/v1/namespaces/gold/pods",
        proxy("member2") + "/api/v1/namespaces",
        proxy("member3") + "/version",
        proxy("*") + "/api/v1/namespaces/gold/pods",
        format!("{search}/search/cache/apis/apps/v1/deployments"),
        format!("{search}/proxying/karmada/proxy/apis/apps/v1/namespaces/gold/deployments"),
        format!("{search}/resourceregistries"),
        "/apis/metrics.k8s.io/v1beta1/namespaces/gold/pods".to_owned(),
        format!("{views}/gold/namespaceviews/clusters"),
    ] {
        assert_eq!(
            red.call(Method::GET, &path, &Value::Null).err().and_then(|error| error.code()),
            Some(403),
            "{path}"
        );
    }
    let work = format!("works?cluster=member1&name={}", text(&work_of(&login, "member1")["metadata"]["name"]));
    for view in [&*work, "clusters", "tenants", "clusterpropagationpolicies", "clusteroverridepolicies"] {
        let view_as = |user: &Api, ns| {
            user.send(Method::GET, &format!("{views}/{ns}/namespaceviews/{view}"), &Value::Null, &[]).unwrap()
        };
        let shown = view_as(&red, "red");
        assert!([PRIVATE, "gold", "member3", "secretRef"].iter().all(|word| !shown.contains(word)), "{view}: {shown}");
        assert_eq!(
            view_as(&gold, "gold").contains(PRIVATE),
            view == work || view == "clusteroverridepolicies",
            "{view}"
        );
    }

    for flags in [&["-n", "gold"][..], &["-n", "red"], &[]] {
        let (_process, link) = console(&red.kubeconfig, flags);
        let (address, token) = link.split_once("/#token=").unwrap();
        let page = fed.hub.at(address).with_token(token);
        for list in ["fleet", "workloads", "moves", "rollouts"] {
            until("the list to load or be refused", || {
                let view = page.send(Method::GET, &format!("/api/view?list={list}"), &Value::Null, &[]).unwrap();
                assert!([PRIVATE, "vault", "member3"].iter().all(|word| !view.contains(word)), "{view}");
                view.contains(if flags.contains(&"red") { r#""isLoaded":true"# } else { "forbidden" })
            });
        }
        let why = page.call(Method::GET, "/api/why?group=apps&kind=Deployment&namespace=gold&name=vault", &Value::Null);
        let id = json!({"group": "apps", "kind": "Deployment", "namespace": "gold", "name": "vault"});
        let approval = page.call(Method::POST, "/api/approve", &json!({"id": id, "stage": "rest", "revision": 1}));
        // The console of another namespace refuses by itself. The others ask the hub, which does.
        let refusal = if flags.contains(&"red") { 404 } else { 502 };
        assert_eq!([why, approval].map(|answer| answer.unwrap_err().code()), [Some(refusal); 2]);
    }
    assert_eq!(state(), before);
    fed.hub.delete(&fleet_wide);
}
