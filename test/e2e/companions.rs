//! The objects that serve a workload: its Service and its disruption budget.

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn a_service_follows_its_workload_to_the_spare_cluster() {
    let fed = Federation::shared();
    let ns = &fed.namespace("follows");
    let web = deployment(ns, "web", 1);
    let door =
        object("v1", "Service", ns, "web", &json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}));
    let term = |member| json!({"affinityName": member, "clusterNames": [member]});
    let placement = json!({"clusterAffinities": [term("member1"), term("member2")]});
    let rule = policy(ns, "web", &[&web, &door], &placement);
    fed.hub.create(&[&rule, &web, &door]);
    fed.until_in(&door, &["member1"]);
    fed.until_in(&web, &["member1"]);
    // This is what a failover stores.
    let task = json!({"fromCluster": "member1", "producer": "test", "reason": "Moved", "purgeMode": "Directly"});
    fed.hub.edit(&binding_of(&web), &json!({"spec": {"clusters": null, "gracefulEvictionTasks": [task]}}));
    fed.until_in(&web, &["member2"]);
    fed.until_in(&door, &["member1", "member2"]);
    assert_mentions(&fed.ctl(&["why", "service/web", "-n", ns]).stdout, &["follows its policy's workloads to member2"]);
    fed.hub.delete(&web);
    fed.until_in(&door, &["member1"]);
}

#[test]
fn a_budget_in_absolute_numbers_is_divided_with_its_workload() {
    let fed = Federation::shared();
    let ns = &fed.namespace("budget");
    let web = deployment(ns, "web", 3);
    let budget = |name: &str, least: Value| {
        let spec = json!({"spec": {"minAvailable": least, "selector": {"matchLabels": {"app": "web"}}}});
        object("policy/v1", "PodDisruptionBudget", ns, name, &spec)
    };
    let (absolute, relative) = (budget("absolute", json!(3)), budget("relative", json!("50%")));
    let rule = policy(ns, "web", &[&web], &weighted(&[("member1", 2), ("member2", 1)]));
    let budgets = policy(ns, "budgets", &[&absolute, &relative], &on(&["member1", "member2"]));
    fed.hub.create(&[&rule, &budgets, &absolute, &relative, &web]);
    fed.until_copies(&absolute, "/spec/minAvailable", &json!({"member1": 2, "member2": 1}));
    fed.until_copies(&relative, "/spec/minAvailable", &json!({"member1": "50%", "member2": "50%"}));
    fed.hub.edit(&rule, &placed(&weighted(&[("member1", 1), ("member2", 2)])));
    fed.until_copies(&absolute, "/spec/minAvailable", &json!({"member1": 1, "member2": 2}));
    fed.hub.edit(&rule, &placed(&json!({"replicaScheduling": null})));
    fed.until_copies(&absolute, "/spec/minAvailable", &json!({"member1": 3, "member2": 3}));
}
