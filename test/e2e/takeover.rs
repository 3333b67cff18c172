//! Taking a hub over from Karmada, and giving it back.

mod karmada;

use std::sync::atomic::{AtomicBool, Ordering};

use convoy_api::{keys, names};
use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

use self::karmada::*;

fn refused_start(fed: &Federation) -> Outcome {
    let ports = [format!("--secure-port={}", free_port()), "--bind-address=127.0.0.1".into()];
    run(convoy().arg("hub").args(crate::charts::NO_PORTS).args(ports).arg("--kubeconfig").arg(&fed.hub.kubeconfig))
}

fn refuses_while_karmada_leads(fed: &Federation) {
    let (lease, is_done) = (
        object("coordination.k8s.io/v1", "Lease", keys::SYSTEM_NAMESPACE, "karmada-scheduler", &json!({})),
        AtomicBool::new(false),
    );
    let renew = || {
        let now = format!("{:.6}", jiff::Timestamp::now());
        fed.hub.edit(
            &lease,
            &json!({"spec": {"holderIdentity": "scheduler-0", "leaseDurationSeconds": 60, "renewTime": now}}),
        );
    };
    fed.hub.create(&[&lease]);
    renew();
    let refused = std::thread::scope(|scope| {
        scope.spawn(|| until("the hub's answer", || (renew(), is_done.load(Ordering::Relaxed)).1));
        (refused_start(fed), is_done.store(true, Ordering::Relaxed)).0
    });
    refused.fails_with(&["scheduler-0 holds the Lease karmada-system/karmada-scheduler", "Stop them"]);
    // As if it had been killed: the next start waits for the Lease to end.
    fed.hub.edit(&lease, &json!({"spec": {"leaseDurationSeconds": 1}}));
}

#[test]
fn a_hub_is_taken_over_with_no_write_to_its_objects_and_given_back() {
    let fed = &*Federation::start(&[]);
    fed.hub.create(&[&namespace(NS)]);
    fed.until_in(&namespace(NS), &MEMBERS);
    remove_convoy(fed);
    let (web, old, dormant) = (deployment(NS, "web", 2), config_map(NS, "old"), config_map(NS, "dormant"));
    propagate(fed, &web, 0, false, &json!({}));
    propagate(fed, &old, 1, true, &json!({}));
    let unusual = propagate_the_unusual(fed);
    stored_policy(&fed.hub, "lazy", &dormant, &json!({}), &json!({"activationPreference": "Lazy", "future": "x"}));
    fed.hub.create(&[&with(&dormant, &claim("lazy"))]);
    let silent = json!({"metadata": {"labels": {keys::INSTRUCTION: "suppressed"}}, "spec": {"workload": {"manifests": [config_map(NS, "silent")]}}});
    let silent = object("work.karmada.io/v1alpha1", "Work", "karmada-es-member1", "silent", &silent);
    fed.hub.create(&[&silent]);
    let in_member = fed.members[1].get(&namespace(NS));
    let work = json!({keys::WORK_NAMESPACE: "karmada-es-member2", keys::WORK_NAME: names::work("Namespace", "", NS)});
    fed.members[1].edit(&in_member, &json!({"metadata": {"labels": work, "annotations": null}}));
    let copying =
        object("work.karmada.io/v1alpha1", "Work", "karmada-es-member2", text(&work[keys::WORK_NAME]), &json!({}));
    fed.hub.call(Method::PATCH, &(fed.hub.path(&copying) + "/status"), &json!({"status": null})).unwrap();
    add_karmadas_webhook(&fed.hub);
    let identities = || -> Vec<_> {
        unusual.iter().chain([&web]).map(|it| [fed.uids(it), fed.copies(it, "/metadata/generation")]).collect()
    };
    let (karmadas, identified) = (replaceable(&fed.hub), identities());
    let before = [fed.uids(&web), fed.copies(&old, "/metadata/resourceVersion")];

    refused_start(fed).fails_with(&["run `convoyctl takeover` first"]);
    refuses_while_karmada_leads(fed);
    let command = ["/bin/karmada-scheduler", "--kube-api-qps", "9"];
    let scheduler = pods(&json!({"containers": [{"name": "scheduler", "image": IMAGE, "command": command}]}));
    fed.members[0].create(&[&with(&deployment("default", "karmada-scheduler", 0), &scheduler)]);
    let host = format!("--host-kubeconfig={}", fed.members[0].kubeconfig.display());
    let report = fed.ctl(&["takeover", "--dry-run", &host, "-n", "default", "--", "--made-up", "--v=2"]);
    assert_mentions(
        &(report.stdout + &report.stderr),
        &[
            "PropagationPolicy shop/lazy: spec.future",
            "Not supported: --made-up",
            "No effect: --kube-api-qps",
            "`convoy hub`: --v=2",
        ],
    );
    assert_eq!(report.code, Some(1));
    fed.ctl(&["takeover"]).fails_with(&["nothing was changed"]);
    fed.hub.edit(&policy(NS, "lazy", &[], &json!({})), &json!({"spec": {"future": null}}));
    fed.hub.edit(&dormant, &json!({"metadata": {"labels": {"claimed.karmada.io/again": "yes"}}}));
    let report = fed.ctl(&["takeover", "--dry-run"]).ok();
    assert_mentions(
        &report.split_whitespace().collect::<Vec<_>>().join(" "),
        &["member1 2 0 0 member2 2 1 0 member3 4 0 0"],
    );
    fed.ctl(&["takeover"]).ok();
    assert_eq!(replaceable(&fed.hub), karmadas);

    // A start that stops half-way, after which all can be run again.
    let stray = namespace("karmada-es-stray");
    fed.hub.create(&[&stray]);
    refused_start(fed).fails_with(&["Cluster stray has an execution namespace"]);
    fed.hub.delete(&stray);
    fed.ctl(&["takeover"]).ok();
    fed.up(&[]);
    fed.settle(NS);
    for template in unusual.iter().chain([&web, &old]) {
        until_eq("its status", "True", || condition(&fed.binding(template), "FullyApplied")["status"].take());
    }
    until_eq("a copy marked by labels alone", "True", || condition(&fed.hub.get(&copying), "Applied")["status"].take());
    until_eq("the silent Work", "False", || condition(&fed.hub.get(&silent), "Dispatching")["status"].take());
    assert_eq!([fed.uids(&web), fed.copies(&old, "/metadata/resourceVersion")], before);
    assert_eq!(identities(), identified);
    assert!(!fed.metrics().lines().any(|line| line.starts_with("update_resource_to") && line.contains("Deployment")));
    assert_eq!([fed.uids(&dormant), fed.uids(&config_map(NS, "silent"))], [json!({}), json!({})]);
    assert_eq!(fed.binding(&web)["metadata"]["labels"][keys::BINDING_ID], "web-deployment");

    fed.hub.edit(&old, &json!({"data": {"currency": "CHF"}}));
    fed.until_copies(&old, "/data/currency", &json!({"member2": "CHF"}));
    assert_eq!(fed.members[1].get(&old)["metadata"]["labels"][keys::WORK_NAMESPACE], "karmada-es-member2");
    gives_back(fed, &web, &karmadas);
}

fn gives_back(fed: &Federation, web: &Value, karmadas: &[Value; 4]) {
    let rule = policy(NS, "web", &[], &json!({}));
    let expiring =
        || crate::credentials::tokens(fed, "member1").map(|token| convoy_api::TokenClaims::of(&token).is_some());
    fed.ctl(&["rotate", "member1"]).ok();
    assert_eq!(expiring(), [true; 2]);
    fed.ctl(&["takeover", "--undo"]).fails_with(&["Convoy still runs"]);
    fed.hub.create(&[&stall(web, "member3")]);
    fed.hub.edit(&rule, &placed(&on(&["member3"])));
    fed.until_in(web, &["member1", "member3"]);
    fed.stop("convoy-hub", Signal::TERM);
    let refused = fed.ctl(&["takeover", "--undo"]);
    assert_mentions(&refused.stdout, &["Karmada would remove Deployment shop/web in member1"]);
    refused.fails_with(&["--force"]);
    // An undo that stops half-way, for want of the right to delete.
    let rules = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "update", "patch"]}]});
    fed.hub.create(&[&object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "no-delete", &rules)]);
    fed.hub
        .kubectl(&[
            "create",
            "clusterrolebinding",
            "no-delete",
            "--clusterrole=no-delete",
            &format!("--serviceaccount={NS}:half"),
        ])
        .ok();
    let half = fed.hub.login(NS, "half");
    run(convoyctl().args(["takeover", "--undo", "--force", "--kubeconfig"]).arg(half.path()))
        .fails_with(&["cannot delete"]);
    refused_start(fed).fails_with(&["--undo"]);
    fed.ctl(&["takeover", "--undo", "--force"]).ok();
    assert_eq!(replaceable(&fed.hub), *karmadas);
    assert_eq!(expiring(), [false; 2]);
    assert_eq!(fed.hub.get(&named(WEBHOOKS, "MutatingWebhookConfiguration", "convoy-hub")), Value::Null);
    assert_mentions(&fed.ctl(&["takeover", "--undo"]).ok(), &["no take-over"]);

    fed.ctl(&["takeover", "--force"]).ok();
    fed.up(&[]);
    assert_eq!(fed.hub.list("cluster.karmada.io/v1alpha1", "Cluster", "").len(), 3);
}

#[test]
fn a_binding_is_read_and_written_in_the_old_version() {
    let fed = Federation::shared();
    let ns = &fed.namespace("old-version");
    let web = deployment(ns, "web", 3);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &on(&["member1"]))]);
    fed.until_in(&web, &["member1"]);
    let old = with(&binding_of(&web), &json!({"apiVersion": "work.karmada.io/v1alpha1"}));
    assert_eq!(fed.hub.get(&old)["spec"]["resource"]["replicas"], 3);
    let before = fed.binding(&web)["spec"].take();
    fed.hub.label(&old, "seen", Some("yes"));
    assert_eq!(fed.binding(&web)["spec"], before);
}
