//! When a workload returns to a cluster that has recovered.

use serde_json::{Value, json};

use super::hub::Hub;

fn spread(gates: &str, failback: &Value) -> Hub {
    let mut hub = Hub::new(gates);
    hub.set(4, &["east", "west"], true);
    hub.policy["spec"]["failover"] = json!({"failback": failback});
    hub.settle();
    hub
}

fn fail_and_recover(hub: &mut Hub) {
    for is_tainted in [true, false] {
        hub.taint("east", "outage", "NoExecute", is_tainted);
        hub.settle();
        assert_eq!(hub.running(), json!({"west": 4}));
    }
}

#[track_caller]
fn returns_after(hub: &mut Hub, seconds: i64) {
    for (wait, running) in [(seconds - 1, json!({"west": 4})), (1, json!({"east": 2, "west": 2}))] {
        hub.wait(wait);
        hub.settle();
        assert_eq!(hub.running(), running);
    }
}

#[test]
fn each_relapse_doubles_the_wait_until_a_return_holds() {
    let mut hub = spread("", &json!({"healthySeconds": 100}));
    for wait in [100, 200, 400] {
        fail_and_recover(&mut hub);
        returns_after(&mut hub, wait);
    }
    hub.wait(3_601);
    fail_and_recover(&mut hub);
    returns_after(&mut hub, 100);
    assert_eq!((hub.pass(), hub.planner.next_failback(hub.binding.as_ref().unwrap(), &hub.fleet, hub.now)), (0, None));
}

#[test]
fn a_blip_starts_the_wait_again_even_if_no_hub_saw_it() {
    let mut hub = spread("", &json!({"healthySeconds": 100}));
    fail_and_recover(&mut hub);
    hub.wait(90);
    for is_down in [true, false] {
        hub.member("east").is_down = is_down;
        hub.probe("east");
    }
    returns_after(&mut hub, 100);
}

#[test]
fn the_backup_shrinks_only_as_the_preferred_cluster_becomes_ready() {
    let mut hub = spread("", &json!({"healthySeconds": 100}));
    fail_and_recover(&mut hub);
    hub.member("east").is_broken = true;
    hub.wait(100);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 2, "west": 4}), json!({"west": "ReplacementNotReady"})));
}

#[test]
fn it_can_be_asked_for_after_the_failover_and_never_happens_unasked_or_unguarded() {
    let [mut unasked, mut unguarded] =
        [spread("", &Value::Null), spread("SafeRemoval=false", &json!({"healthySeconds": 1}))];
    for hub in [&mut unasked, &mut unguarded] {
        fail_and_recover(hub);
        hub.wait(100_000);
        hub.settle();
        assert_eq!(hub.running(), json!({"west": 4}));
    }
    unasked.policy["spec"]["failover"]["failback"] = json!({"healthySeconds": 100});
    unasked.settle();
    returns_after(&mut unasked, 100);
}
