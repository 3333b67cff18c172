//! A cluster leaves while it has last copies, claims, and objects of its own.

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";

#[test]
fn drain_and_unjoin_stop_at_bound_claims_and_force_leaves_them_in_the_member() {
    let fed = Federation::start(&[]);
    let (ns, member) = (&fed.namespace("retired"), &fed.members[2]);
    fed.disks(ns, &[0, 2], 1);
    let (set, books) = (database(ns, "db", 1), volume_claim(ns, "books-db-0"));
    let terms = json!([{"affinityName": "home", "clusterNames": ["member3"]}, {"affinityName": "away", "clusterNames": ["member1"]}]);
    fed.hub.create(&[&policy(ns, "db", &[&set], &json!({"clusterAffinities": terms})), &set]);
    let uid = fed.until_bound(2, &books);
    until_eq("the replica", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    let notes = config_map("karmada-cluster", "notes");
    member.create(&[&notes]);

    assert_mentions(&fed.ctl(&["drain", "member3", "--dry-run"]).ok(), &["cannot move", "books-db-0"]);
    let (nothing, without) = (fed.dir.join("nothing.json"), "--without-cluster=member3");
    std::fs::write(&nothing, namespace(ns).to_string()).unwrap();
    assert_mentions(&fed.ctl(&["plan", "-f", nothing.to_str().unwrap(), without]).ok(), &["books-db-0 in member3"]);
    let drained = fed.ctl(&["drain", "member3"]);
    assert_eq!(drained.code, Some(1));
    assert_mentions(&drained.stdout, &["cannot move", "books-db-0", "convoy.dev/data=leave"]);
    let flag = &format!("--cluster-kubeconfig={}", member.kubeconfig.display());
    for flags in [&["--dry-run"][..], &[]] {
        fed.ctl(&[&["unjoin", "member3", flag], flags].concat()).fails_with(&["books-db-0", "--force"]);
    }
    assert_eq!(fed.copies(&set, READY), json!({"member3": 1}));

    let forced = fed.ctl(&["unjoin", "member3", flag, "--force"]);
    assert_mentions(&forced.stderr, &["karmada-cluster stays", "ConfigMap notes"]);
    assert_mentions(&forced.ok(), &[ns, "PersistentVolumeClaim", "books-db-0", "is unjoined"]);
    fed.until_copies(&set, READY, &json!({"member1": 1}));
    assert_eq!((fed.alive(2, &books), fed.alive(2, &notes).is_string()), (uid, true));
    fed.ctl(&["leftovers", "member3"]).fails_with(&["--cluster-kubeconfig"]);
    assert_mentions(&fed.ctl(&["leftovers", "member3", flag]).ok(), &["Namespace", "books-db-0"]);
}

#[test]
fn deleting_a_cluster_moves_what_can_move_and_waits_for_the_last_copies() {
    let fed = Federation::start(&[]);
    let ns = &fed.namespace("deleted");
    let (pinned, movable, prices) =
        (deployment(ns, "pinned", 1), deployment(ns, "movable", 1), config_map(ns, "prices"));
    let terms = json!([{"affinityName": "home", "clusterNames": ["member3"]}, {"affinityName": "away", "clusterNames": ["member1"]}]);
    let rules = [
        policy(ns, "pinned", &[&pinned], &on(&["member3"])),
        policy(ns, "movable", &[&movable], &json!({"clusterAffinities": terms})),
        policy(ns, "prices", &[&prices], &json!({})),
    ];
    fed.hub.create(&[&rules[0], &rules[1], &rules[2], &pinned, &movable, &prices]);
    for workload in [&pinned, &movable] {
        until_eq("the replica", 1, || fed.hub.get(workload)["status"]["readyReplicas"].take());
    }
    let before = (fed.uids(&pinned), fed.uids(&prices));

    fed.hub.delete(&cluster("member3"));
    fed.until_copies(&movable, READY, &json!({"member1": 1}));
    until("the Cluster to name what it waits for", || {
        let message = condition(&fed.hub.get(&cluster("member3")), "Removable")["message"].to_string();
        message.contains(&format!("last copy of Deployment {ns}/pinned")) && !message.contains("movable")
    });
    fed.settle(ns);
    assert_eq!((fed.uids(&pinned), fed.uids(&prices)), before);

    fed.hub.edit(&rules[0], &placed(&on(&["member2"])));
    fed.hub.until_gone(&cluster("member3"));
    assert_eq!(fed.copies(&pinned, READY), json!({"member2": 1}));
    fed.members[2].until_gone(&namespace(ns));
}
