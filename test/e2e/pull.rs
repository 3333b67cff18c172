//! Pull members. A federation is slow to start, so one test takes it through every step.

mod firewall;
mod isolation;
mod provisioning;
mod registration;

use std::process::Stdio;

use http::Method;
use rustix::process::Signal;

use crate::proxy::{self, proxy};
use convoy_test::objects::*;
use convoy_test::*;

const HUB_FLAGS: [&str; 2] = ["--enable-scheduler-estimator", "--cluster-monitor-grace-period=15s"];

#[test]
fn pull_members_are_served_isolated_and_taken_out() {
    let fed = &*Federation::start(&[&["--pull-members=2", "--"], &HUB_FLAGS[..]].concat());
    let stock = Stock::new(fed, "pulled");
    std::thread::scope(|scope| {
        scope.spawn(|| workloads_arrive_by_accurate_estimate_and_status_returns(fed));
        scope.spawn(|| proxy::every_verb_passes_and_a_watch_streams(fed, 2));
        scope.spawn(|| proxy::only_the_callers_rights_count(fed, 1));
        scope.spawn(|| crate::services::the_sample_is_shared_until_it_is_deleted(fed, 2, 1));
        scope.spawn(|| {
            crate::autoscaling::the_sample_grows(fed, &fed.namespace("scaled")).map(|it| fed.hub.delete(&it))
        });
        scope.spawn(|| crate::rollouts::a_soak_ends_on_a_fresh_report_and_drift_is_left(fed));
        scope.spawn(|| isolation::an_agent_reaches_only_its_own(fed, &stock));
    });
    a_pause_and_a_hold_bind_the_agent(fed, &stock);
    cut_off_it_repairs_drift_and_removes_nothing(fed, &stock);
    registration::a_member_leaves_registers_renews_and_leaves(fed, &stock);
    provisioning::a_provisioned_cluster_joins_and_leaves(fed);
    let _firewalled = firewall::a_member_that_accepts_no_connection_is_served(fed, &stock);
    a_second_replica_reaches_the_tunnel(fed);
}

#[test]
fn pull_members_keep_data_and_look_before_they_stop_or_start_anything() {
    let fed = &*Federation::start(&["--pull-members=3"]);
    std::thread::scope(|scope| {
        scope.spawn(|| crate::data::a_shared_claim_is_followed_from_first_use_to_deletion(fed, 1, 2));
        scope.spawn(|| crate::data::only_the_user_sets_off_the_retention_policy(fed, 2, 1));
        scope.spawn(|| crate::cascades::a_namespace_stays_for_claims_and_for_what_others_made(fed));
        scope.spawn(|| crate::stop_first::nothing_stops_for_a_destination_that_refuses(fed, 1, 2));
        scope.spawn(|| crate::stop_first::a_missing_copy_starts_again(fed, 2));
    });
}

fn workloads_arrive_by_accurate_estimate_and_status_returns(fed: &Federation) {
    let stored = fed.hub.get(&cluster("member3"));
    assert_eq!(
        [&stored["spec"]["syncMode"], &stored["status"]["nodeSummary"]["readyNum"]],
        [&json!("Pull"), &json!(2)]
    );
    assert!(stored["spec"]["resourceModels"].is_array());
    let secrets = fed.hub.list("v1", "Secret", "karmada-cluster");
    assert!(secrets.iter().all(|secret| text(&secret["metadata"]["name"]).starts_with("member1")), "{secrets:?}");

    // Karmada's agents need these marks in the Work, also where no template is behind it.
    let quota = json!({"spec": {"overall": {"pods": "99"}, "staticAssignments": [{"clusterName": "member3", "hard": {"pods": "99"}}]}});
    let quota = object(POLICY, "FederatedResourceQuota", &fed.namespace("assigned"), "marked", &quota);
    fed.hub.create(&[&quota]);
    until("a marked manifest", || {
        let works = fed.hub.list("work.karmada.io/v1alpha1", "Work", "karmada-es-member3");
        let mut manifests = works.iter().map(|work| &work["spec"]["workload"]["manifests"][0]["metadata"]);
        manifests.any(|it| it["name"] == "marked" && it["labels"]["karmada.io/managed"] == "true")
    });
    fed.hub.delete(&quota);
    // Of 16 cores on two nodes, only two pods of 5 fit, where the totals would allow three.
    let ns = &fed.namespace("estimated");
    let heavy =
        pods(&json!({"containers": [{"name": "web", "image": IMAGE, "resources": {"requests": {"cpu": "5"}}}]}));
    let web = with(&deployment(ns, "web", 3), &heavy);
    let by_room =
        json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"}});
    fed.hub.edit(&cluster("member3"), &json!({"spec": {"resourceModels": null}}));
    fed.hub.create(&[&policy(ns, "web", &[&web], &with(&on(&["member3"]), &by_room)), &web]);
    until_eq("no fit", "False", || condition(&fed.binding(&web), "Scheduled")["status"].take());
    assert!(total(&fed.metrics(), "convoy_estimator_calls_total{result=\"success\"") > 0);
    fed.hub.edit(&web, &json!({"spec": {"replicas": 2}}));
    until_eq("the status", 2, || fed.hub.get(&web)["status"]["readyReplicas"].take());

    let taken = config_map(ns, "taken");
    fed.members[2].create(&[&taken]);
    fed.hub.create(&[&policy(ns, "taken", &[&taken], &on(&["member3"])), &taken]);
    until("the failure on the template", || {
        fed.hub.events(&taken).iter().any(|it| it.starts_with("SyncFailed: Cluster member3"))
    });
    fed.hub.delete(&web);
    fed.until_in(&web, &[]);
}

fn withheld(fed: &Federation, template: &Value, member: &str) -> Value {
    condition(&fed.hub.get(&work_of(template, member)), "Removable")["reason"].take()
}

fn a_pause_and_a_hold_bind_the_agent(fed: &Federation, stock: &Stock<'_>) {
    let item = stock.item("restrained");
    fed.hub.create(&[&item]);
    fed.until_in(&item, &MEMBERS);
    fed.ctl(&["pause"]).ok();
    fed.hub.label(&cluster("member3"), "convoy.dev/hold", Some("true"));
    fed.hub.delete(&item);
    until_eq("the pause", "Paused", || withheld(fed, &item, "member2"));
    fed.ctl(&["resume"]).ok();
    fed.until_in(&item, &["member3"]);
    fed.hub.label(&cluster("member3"), "convoy.dev/hold", None);
    fed.until_in(&item, &[]);
}

fn cut_off_it_repairs_drift_and_removes_nothing(fed: &Federation, stock: &Stock<'_>) {
    let (member, before) = (&fed.members[2], stock.contents(&fed.members[2]));
    let (edited, deleted) = (stock.item("untouched"), stock.item("0-0"));
    member.path(&edited);
    fed.stop("hub-apiserver", Signal::KILL);
    let log = || std::fs::read_to_string(fed.dir.join("logs/convoy-agent-member3.log")).unwrap();
    until("the agent to miss the hub", || log().contains("the watch failed"));
    member.edit(&edited, &json!({"data": {"state": "drifted"}}));
    member.delete(&deleted);
    until_eq("the repair", before, || stock.contents(member));

    fed.up(&HUB_FLAGS);
    stock.churn();
    stock.until_exact();
}

/// The APIService leads to the replica that registered last, and the tunnel stays with the first.
fn a_second_replica_reaches_the_tunnel(fed: &Federation) {
    let (metrics, tunnels) = (free_port(), "convoy_tunnels 1");
    let mut command = convoy();
    command.args(["hub", "--bind-address=127.0.0.1", "--health-probe-bind-address=0", "--kubeconfig"]);
    command.arg(fed.dir.join("pki/hub/convoy.kubeconfig")).arg(format!("--secure-port={}", free_port()));
    let _second = Background(
        command.arg(format!("--metrics-bind-address=127.0.0.1:{metrics}")).stderr(Stdio::null()).spawn().unwrap(),
    );
    let ask = || fed.hub.send(Method::GET, &(proxy("member3") + "/api/v1/nodes"), &Value::Null, &[]);
    // Only a request that passes from one replica to the other is answered with 101.
    let passed_on = || total(&fed.http_get(metrics, "/metrics"), "rest_client_requests_total{code=\"101\"");
    until("the second replica to pass a request on", || ask().is_ok() && passed_on() > 0);
    assert_mentions(&ask().unwrap(), &["member3-node1"]);
    assert!(fed.metrics().contains(tunnels) && !fed.http_get(metrics, "/metrics").contains(tunnels));

    fed.stop("convoy-hub", Signal::KILL);
    until("the agent to dial the second replica", || {
        ask().is_ok() && fed.http_get(metrics, "/metrics").contains(tunnels)
    });
}
