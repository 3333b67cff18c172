//! `convoyctl cordon`, `uncordon` and `taint`.

use convoy_test::objects::*;
use convoy_test::*;

fn taints(fed: &Federation) -> Vec<String> {
    let taints = fed.hub.get(&cluster("member3"))["spec"]["taints"].take();
    let taints = taints.as_array().into_iter().flatten();
    let mut taints: Vec<_> = taints.map(|it| format!("{}={}", text(&it["key"]), text(&it["value"]))).collect();
    taints.sort();
    taints
}

#[test]
fn a_cordon_keeps_new_objects_away_until_it_is_lifted() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("cordon");
    assert_eq!(fed.ctl(&["cordon", "member3", "--dry-run"]).ok(), "member3 cluster cordoned\n");
    assert_eq!(taints(&fed), [""; 0]);
    assert_eq!(fed.ctl(&["cordon", "member3"]).ok(), "member3 cluster cordoned\n");
    assert_eq!(fed.ctl(&["cordon", "member3"]).ok(), "member3 cluster already cordoned\n");
    fed.settle(ns);

    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "all", &[&prices], &json!({})), &prices]);
    fed.until_in(&prices, &MEMBERS[..2]);
    let why = fed.ctl(&["why", "cm/prices", "-n", ns]).stdout;
    assert_eq!(fed.ctl(&["uncordon", "member3"]).ok(), "member3 cluster uncordoned\n");
    assert_mentions(&why, &["untolerated taint {cluster.karmada.io/unschedulable:NoSchedule}"]);
    fed.until_in(&prices, &MEMBERS);
    fed.ctl(&["cordon", "member9"]).fails_with(&["member9"]);
}

#[test]
fn taints_added_at_the_same_time_all_stay() {
    let fed = Federation::exclusive();
    let shared: &Federation = &fed;
    let taint = |words: &[&str]| shared.ctl(&[&["taint", "clusters", "member3"], words].concat());
    std::thread::scope(|scope| {
        for edit in ["a=1:NoSchedule", "b=1:NoSchedule", "c=1:NoSchedule", "d=1:NoSchedule"] {
            scope.spawn(move || assert_eq!(taint(&[edit]).ok(), "cluster/member3 tainted\n"));
        }
    });
    assert_eq!(taints(&fed), ["a=1", "b=1", "c=1", "d=1"]);

    taint(&["e:NoSchedule", "a=2:NoSchedule"]).fails_with(&["--overwrite is false"]);
    taint(&["not a key:NoSchedule", "--dry-run"]).fails_with(&["spec.taints"]);
    assert_eq!(taint(&["a=2:NoSchedule", "--overwrite"]).ok(), "cluster/member3 modified\n");
    assert_eq!(taints(&fed), ["a=2", "b=1", "c=1", "d=1"]);
    assert_eq!(taint(&["a:NoSchedule-", "b-", "c-", "d=1:NoSchedule-"]).ok(), "cluster/member3 untainted\n");
    assert_eq!(taints(&fed), [""; 0]);
}
