//! Trouble with whole members and with the hub itself, as the console and `why` show it. member3 is a pull member.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

use super::browser::*;
use crate::why::{first_lines, history, run_as_printed, suggested_command};

/// Returns the command that `why` suggests.
#[track_caller]
fn until_why_names(fed: &Federation, ns: &str, name: &str, cause: &str) -> String {
    let ask = || fed.ctl(&["why", "deployment", name, "-n", ns]);
    until_eq(cause, String::new(), || {
        let outcome = ask();
        let is_named = outcome.code == Some(1) && first_lines(&outcome.stdout).contains(cause);
        if is_named { String::new() } else { outcome.stdout + &outcome.stderr }
    });
    suggested_command(&ask().stdout).unwrap()
}

fn obstacles_in_clusters_are_named(fed: &Federation, ns: &str) {
    let send = |name: &str, member: &str| {
        let web = deployment(ns, name, 1);
        fed.hub.create(&[&policy(ns, name, &[&web], &on(&[member])), &web]);
    };
    fed.ctl(&["cordon", "member1"]).ok();
    fed.ctl(&["pause", "member3"]).ok();
    fed.ctl(&["taint", "clusters", "member2", "gpu=only:NoSchedule"]).ok();
    send("tainted", "member2");
    run_as_printed(&until_why_names(fed, ns, "tainted", "member2 has the taint gpu:NoSchedule")).ok();
    fed.ctl(&["taint", "clusters", "member2", "gpu-"]).ok();
    for (name, member, cause) in [("cordoned", "member1", "member1 is cordoned"), ("paused", "member3", "are paused")] {
        send(name, member);
        run_as_printed(&until_why_names(fed, ns, name, cause)).ok();
    }
    until_eq("all to be well", "Nothing needs attention.\n", || fed.ctl(&["why", "-A"]).stdout);

    let pair = deployment(ns, "pair", 1);
    fed.hub.create(&[&policy(ns, "pair", &[&pair], &on(&["member1", "member3"])), &pair]);
    until_eq("both copies", 2, || fed.ready_in_all(&pair));
    for name in ["paused", "cordoned"] {
        fed.hub.delete(&deployment(ns, name, 1));
        fed.until_in(&deployment(ns, name, 1), &[]);
    }
    fed.ctl(&["drain", "member1"]).ok();
    assert_eq!(history(fed, "deploy/pair", ns).last().unwrap(), "Move | left member1 (1) | member1 was drained");
    fed.ctl(&["uncordon", "member1"]).ok();
}

#[test]
fn members_in_trouble_are_listed_and_a_hub_that_is_down_is_named() {
    let fed = &*Federation::start(&["--pull-members=1"]);
    let (ns, browser) = (&fed.namespace("fleet"), Browser::start(fed));
    obstacles_in_clusters_are_named(fed, ns);

    fed.disks(ns, &[2], 1);
    let db = database(ns, "db", 1);
    fed.hub.create(&[&policy(ns, "db", &[&db], &on(&["member3"])), &db]);
    fed.until_bound(2, &volume_claim(ns, "books-db-0"));
    fed.hub.edit(&db, &json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}));
    fed.until_copies(&db, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", &json!({"member3": "Retain"}));
    fed.hub.delete(&db);
    let huge = json!({"containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": "64"}}}]});
    fed.members[2].create(&[&object("v1", "Pod", ns, "huge", &json!({"spec": huge}))]);
    fed.ctl(&["pause", "member2", "--reason", "an upgrade"]).ok();
    fed.members[0].kubectl(&["delete", "nodes", "--all"]).ok();
    for number in 0..10 {
        fed.hub.create(&[&with(&cluster(&format!("spare{number}")), &json!({"spec": {"syncMode": "Pull"}}))]);
    }

    let (_process, link) = console(&fed.hub.kubeconfig, &[]);
    let base = link.split('#').next().unwrap();
    browser.open(&link);
    browser.open(&format!("{base}#/workloads?filter=tainted"));
    browser.until_shown(&["! 13", "✓ 1/1"]);
    let columns = browser.evaluate("[...document.querySelectorAll('thead th')].map((it) => it.textContent)");
    assert_eq!(columns, json!(["Workload", "member2"]));
    browser.press("7");
    browser.until_shown(&["books-db-0", "member3"]);
    browser.open(&format!("{base}#/fleet?troubled=true"));
    let concerns = ["paused: an upgrade", "it has no ready nodes", "its pods request more cpu than its nodes have"];
    browser.until_shown(&[&concerns[..], &["1–13 of 13", "Pull"]].concat());
    assert_mentions(&fed.ctl(&["why", "-A"]).stdout, &concerns);
    assert!(!browser.shown().contains("figures are old"));
    fed.stop("member2-apiserver", Signal::KILL);
    browser.until_shown(&["Its figures are old"]);
    browser.photograph("troubled-fleet");
    super::pages::assert_readable_on_a_phone(&browser, "troubled-fleet");
    run_as_printed(&until_why_names(fed, ns, "tainted", "in member2, the cluster is not Ready")).ok();

    fed.stop("convoy-hub", Signal::KILL);
    until_why_names(fed, ns, "pair", "no hub process is running");
    assert!(fed.ctl(&["why", "-n", ns]).stdout.starts_with("HubDown"));
    for line in [&["pause", "member3"][..], &["pause"], &["resume"]] {
        fed.ctl(line).ok();
    }
    let stored = fed.hub.call(http::Method::GET, "/apis/cluster.karmada.io/direct/clusters/member3", &Value::Null);
    assert_eq!(stored.unwrap()["metadata"]["annotations"][convoy_api::keys::PAUSED], "true");
}
