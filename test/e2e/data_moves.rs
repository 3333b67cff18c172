//! Workloads that move with their claims or their ordinals. The real rsync copies real directories.

use std::path::Path;

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";
const FILL: &str = r#"cd "$1"
mkdir -p 'a b/empty' && head -c 3000000 /dev/urandom >'a b/rows' && ln 'a b/rows' twin && ln -s /etc/passwd link
truncate -s 20M sparse && echo end >>sparse && mkfifo pipe && echo old >gone && echo x >"$(printf 'new\nline')"
chmod 2750 'a b' && chmod 600 sparse && touch -d '2020-02-02 02:02:02.5' twin
[ "$(id -u)" != 0 ] || chown -hR 70:71 ./*"#;
const DESCRIBE: &str = r#"cd "$1"
find . -mindepth 1 -printf '%p %y %m %U:%G %n %l %T@\n' | sort && find . -type f -exec sha256sum {} + | sort"#;

fn in_folder(script: &str, folder: &Path) -> String {
    run(shell(script).arg(folder)).ok()
}

fn one_of(members: &[&str]) -> Value {
    with(&on(members), &json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]}))
}

/// Starts a database of one replica in `from`, with files in its claim. Returns it and its policy.
fn database_in(fed: &Federation, ns: &str, [from, to]: [usize; 2]) -> [Value; 2] {
    fed.disks(ns, &[from, to], 3);
    fed.serve_exec(&[from, to]);
    let set = with(&database(ns, "db", 1), &copying_data());
    let rule = policy(ns, "db", &[&set], &one_of(&[MEMBERS[from]]));
    fed.hub.create(&[&rule, &set]);
    in_folder(FILL, &fed.files(from, ns, "books-db-0"));
    until_eq("the replica", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    [set, rule]
}

#[track_caller]
fn until_held(fed: &Federation, workload: &Value, reason: &str, words: &str) {
    until_eq("the hold", json!([reason, words]), || {
        let held = fed.binding(workload)["status"]["heldCopies"][0].clone();
        let message = text(&held["message"]);
        json!([held["reason"], if message.contains(words) { words } else { message }])
    });
}

#[track_caller]
fn until_moved(fed: &Federation, workload: &Value, ready: &Value) {
    fed.until_copies(workload, READY, ready);
    fed.until_held(workload, &json!({}));
    let is_helper = |pod: &Value| pod["metadata"]["labels"]["convoy.dev/copy-helper"].is_string();
    let pods =
        || fed.members.iter().flat_map(|member| member.list("v1", "Pod", text(&workload["metadata"]["namespace"])));
    until("the helpers to go", || !pods().any(|pod| is_helper(&pod)));
}

/// Makes each copy wait at its end, until the file that is returned has been created. A copy that ends removes it again.
fn gate(fed: &Federation, member: usize, ns: &str) -> std::path::PathBuf {
    let gate = fed.dir.join(format!("{ns}.gate"));
    let script = format!(
        "touch {0}.reached; until rm {0} 2>/dev/null || [ ! -d {1} ]; do sleep 0.2; done",
        gate.display(),
        fed.dir.display()
    );
    fed.replace_program(member, ns, "sync", &script);
    gate
}

fn until_reached(gate: &Path) {
    until("a copy to end", || std::fs::remove_file(gate.with_extension("gate.reached")).is_ok());
}

pub fn a_move_carries_every_file_although_the_hub_is_killed(fed: &Federation, hub_flags: &[&str]) {
    let ns = &fed.namespace("retired");
    let [set, rule] = &database_in(fed, ns, [1, 2]);
    let (old, gate) = (fed.files(1, ns, "books-db-0"), gate(fed, 2, ns));
    fed.hub.edit(rule, &placed(&one_of(&["member2", "member3"])));
    until_eq("the claim's size", 1 << 30, || {
        fed.hub.get(&work_of(set, "member2"))["status"]["manifestStatuses"][0]["claims"]["capacity"].clone()
    });
    fed.settle(ns);
    let plan = fed.ctl(&["drain", "member2", "--dry-run"]).ok();
    assert_mentions(&plan, &["can move, with up to 1.0 GiB in its bound claim books-db-0"]);
    fed.ctl(&["move", "sts/db", "-n", ns, "--from=member2", "--to=member1"])
        .fails_with(&["its policy refuses member1"]);
    fed.ctl(&["move", "sts/db", "-n", ns, "--from=member2", "--to=member3"]).ok();

    until_reached(&gate);
    until_held(fed, set, "CopyingData", "it serves while its data is copied to member3: 22.9 MiB of 22.9 MiB at");
    assert_mentions(&fed.ctl(&["why", "sts/db", "-n", ns]).stdout, &["22.9 MiB of 22.9 MiB", "/s, 0s left"]);
    assert_eq!(fed.copies(set, READY), json!({"member2": 1}));
    // The first change keeps the file's size and time, so that only its checksum tells.
    in_folder(
        r#"cd "$1"; touch -r twin /tmp/$$; echo new | dd of=twin conv=notrunc; touch -r /tmp/$$ twin; rm /tmp/$$ gone; echo >late"#,
        &old,
    );
    let expected = in_folder(DESCRIBE, &old);
    std::fs::write(&gate, "").unwrap();

    until_reached(&gate);
    assert_eq!(fed.copies(set, READY), json!({}));
    let [member, hub] = [&fed.members[1], &fed.hub].map(|api| api.kubeconfig.to_str().unwrap());
    fed.ctl(&["unregister", "member2", "--dry-run", "--cluster-kubeconfig", member, "--karmada-config", hub])
        .fails_with(&[&format!("the move of StatefulSet {ns}/db")]);
    fed.stop("convoy-hub", Signal::KILL);
    fed.replace_program(2, ns, "sync", "");
    std::fs::write(&gate, "").unwrap();
    fed.up(hub_flags);
    until_moved(fed, set, &json!({"member3": 1}));
    let new = fed.files(2, ns, "books-db-0");
    assert_eq!([in_folder(DESCRIBE, &old), in_folder(DESCRIBE, &new)], [expected.clone(), expected]);
    assert!(in_folder(r#"du -k "$1/sparse" | cut -f 1"#, &new).trim().parse::<u32>().unwrap() < 1000);
    fed.until_leftovers(ns, &["member2/books-db-0"]);
    assert!(total(&fed.metrics(), "convoy_data_copy_bytes_total") < 1_000_000, "the copy did not resume");
    fed.hub.delete(set);
}

#[test]
fn a_copy_waits_its_turn_and_one_whose_template_is_deleted_leaves_nothing_behind() {
    let fed = &*Federation::exclusive();
    fed.up(&["--max-data-copies=1"]);
    let [first, second] = &["doomed", "patient"].map(|purpose| fed.namespace(purpose));
    let ([doomed, its_rule], [patient, rule]) = (&database_in(fed, first, [0, 1]), &database_in(fed, second, [0, 1]));
    let gate = gate(fed, 1, first);
    fed.hub.edit(its_rule, &placed(&one_of(&["member2"])));
    until_reached(&gate);
    fed.hub.edit(rule, &placed(&one_of(&["member2"])));
    until_held(fed, patient, "CopyingData", "other copies go first");
    assert_eq!(fed.copies(patient, READY), json!({"member1": 1}));
    let (browser, (_process, link)) = (crate::console::browser::Browser::start(fed), console(&fed.hub.kubeconfig, &[]));
    browser.open(&link);
    browser.press("3");
    browser.until_shown(&["22.9 MiB of 22.9 MiB at", "0s left", "other copies go first"]);

    fed.hub.delete(doomed);
    until_moved(fed, patient, &json!({"member2": 1}));
    std::fs::write(&gate, "").unwrap();
    until_moved(fed, doomed, &json!({}));
    fed.members[1].until_gone(&volume_claim(first, "books-db-0"));
}

#[test]
fn a_failed_copy_ends_with_the_old_copy_serving_and_is_tried_again() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("failed-copy");
    let [set, rule] = &database_in(fed, ns, [0, 1]);
    let (old, claim) = (fed.files(0, ns, "books-db-0"), volume_claim(ns, "books-db-0"));
    let (expected, first) = (in_folder(DESCRIBE, &old), fed.uids(set));
    fed.replace_program(1, ns, "rsync", r#"ulimit -f 100; exec rsync "$@""#);
    fed.hub.edit(rule, &placed(&one_of(&["member2"])));
    until_held(fed, set, "CannotCopy", "File too large");
    assert_mentions(&fed.ctl(&["release", "sts/db", "-n", ns, "--force"]).ok(), &["does nothing"]);
    assert_eq!(fed.uids(set), first);

    fed.replace_program(
        1,
        ns,
        "sync",
        "touch -r twin ../time; echo bad | dd of=twin conv=notrunc; touch -r ../time twin",
    );
    fed.replace_program(1, ns, "rsync", "");
    until_held(fed, set, "CopyFailed", "the checksums of claim books-db-0 in member2 do not agree");
    fed.until_copies(set, READY, &json!({"member1": 1}));
    fed.hub.until_event(set, &["MoveFailed", "It returns to member1"]);
    assert_eq!((fed.alive(1, &claim), in_folder(DESCRIBE, &old)), (Value::Null, expected.clone()));
    fed.until_leftovers(ns, &[]);

    fed.replace_program(1, ns, "sync", "");
    assert_mentions(&fed.ctl(&["release", "sts/db", "-n", ns]).ok(), &["tries its move again"]);
    until_moved(fed, set, &json!({"member2": 1}));
    assert_eq!(in_folder(DESCRIBE, &fed.files(1, ns, "books-db-0")), expected);

    // The way back leads to the claim that it has left.
    in_folder(r#"echo >"$1/newer""#, &fed.files(1, ns, "books-db-0"));
    fed.hub.edit(rule, &placed(&one_of(&["member1"])));
    until_held(fed, set, "CannotCopy", "claim books-db-0 in member1 has data already");
    assert_eq!(in_folder(DESCRIBE, &old), expected);
    fed.members[0].edit(&claim, &json!({"metadata": {"annotations": {"convoy.dev/overwrite": "true"}}}));
    until_moved(fed, set, &json!({"member1": 1}));
    assert!(old.join("newer").exists());
    fed.until_leftovers(ns, &["member2/books-db-0"]);
}

#[test]
fn a_workload_that_does_not_become_healthy_returns_to_its_old_claims() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("unhealthy-copy");
    let [set, rule] = &database_in(fed, ns, [0, 2]);
    let uid = fed.alive(0, &volume_claim(ns, "books-db-0"));
    fed.hub.create(&[&stall(set, "member3")]);
    fed.hub.edit(rule, &placed(&one_of(&["member3"])));
    until_held(fed, set, "CopyFailed", "it did not become healthy in member3 in time");
    fed.until_copies(set, READY, &json!({"member1": 1}));
    assert_eq!(fed.alive(0, &volume_claim(ns, "books-db-0")), uid);
    fed.until_leftovers(ns, &["member3/books-db-0"]);
}

#[test]
fn a_named_claim_moves_with_its_overrides_under_the_restricted_level() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("named-copy");
    fed.disks(ns, &[0], 1);
    fed.members[1].create(&[&volume(ns, &format!("{ns}-fast"))]);
    fed.serve_exec(&[0, 1]);
    let books = volume_claim(ns, "books");
    let ledger = with(&with(&deployment(ns, "ledger", 1), &mounting("books")), &copying_data());
    let class = json!({"plaintext": [{"path": "/spec/storageClassName", "operator": "replace", "value": format!("{ns}-fast")}]});
    let rule = policy_with(ns, "ledger", &[&ledger], &on(&["member1"]), &json!({"propagateDeps": true}));
    fed.hub.create(&[
        &override_policy(ns, "fast", &books, &json!({"clusterNames": ["member2"]}), &class),
        &books,
        &rule,
        &ledger,
    ]);
    let old = fed.files(0, ns, "books");
    in_folder(FILL, &old);
    until_eq("the workload", 1, || fed.hub.get(&ledger)["status"]["readyReplicas"].take());

    fed.hub.label(&namespace(ns), "pod-security.kubernetes.io/enforce", Some("restricted"));
    let level = "/metadata/labels/pod-security.kubernetes.io~1enforce";
    fed.until_copies(&namespace(ns), level, &MEMBERS.iter().map(|name| (*name, "restricted")).collect());
    let gate = gate(fed, 1, ns);
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until_held(fed, &ledger, "CannotCopy", "Set runAsUser in the workload");
    let mut pod = ledger["spec"]["template"]["spec"].clone();
    pod["securityContext"] =
        json!({"runAsUser": 70, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    pod["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    fed.hub.edit(&ledger, &pods(&pod));
    until_reached(&gate);
    let users =
        fed.members[1].list("v1", "Pod", ns).into_iter().map(|pod| pod["spec"]["securityContext"]["runAsUser"].clone());
    assert_eq!(users.collect::<Vec<_>>(), [70]);

    // A move that is called off leaves the claim empty, since it is the user's and not Convoy's to delete.
    let new = fed.files(1, ns, "books");
    fed.replace_program(1, ns, "sync", "");
    fed.hub.edit(&rule, &placed(&on(&["member1"])));
    until("the claim to be emptied", || new.read_dir().unwrap().next().is_none());
    std::fs::write(&gate, "").unwrap();
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until_moved(fed, &ledger, &json!({"member2": 1}));
    assert_eq!(in_folder(DESCRIBE, &new), in_folder(DESCRIBE, &old));
    fed.until_leftovers(ns, &["member1/books"]);
}

#[test]
fn a_raw_block_volume_is_held_and_nothing_starts_on_a_partial_copy() {
    let fed = &*Federation::shared();
    let (ns, block) = (&fed.namespace("raw-block"), json!({"spec": {"volumeMode": "Block"}}));
    fed.members[0].create(&[&with(&volume(ns, ns), &block)]);
    let mut set = with(&database(ns, "db", 1), &copying_data());
    set["spec"]["volumeClaimTemplates"][0]["spec"]["volumeMode"] = "Block".into();
    let (rule, claim) = (policy(ns, "db", &[&set], &on(&["member1"])), volume_claim(ns, "books-db-0"));
    fed.hub.create(&[&rule, &set]);
    fed.until_bound(0, &claim);
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until_held(fed, &set, "CannotCopy", "claim books-db-0 in member1 is a raw block volume");
    assert_eq!(fed.ctl(&["why", "sts/db", "-n", ns]).code, Some(1));

    fed.members[1].create(&[&with(&claim, &json!({"metadata": {"labels": {"convoy.dev/partial-copy": "forgotten"}}}))]);
    fed.hub.edit(&set, &leaving_data());
    until("the refusal", || fed.binding(&set)["status"].to_string().contains("holds an unfinished copy"));
    assert_eq!(fed.members[1].get(&set), Value::Null);
}

#[test]
fn each_cluster_has_its_own_ordinals_which_move_only_with_its_whole_share() {
    let fed = &*Federation::shared();
    let (ns, unique) = (
        &fed.namespace("ordinals"),
        |value: Value| json!({"metadata": {"annotations": {"convoy.dev/ordinals": value}}}),
    );
    fed.disks(ns, &[0, 1, 2], 4);
    fed.serve_exec(&[1, 2]);
    let set = with(&with(&database(ns, "db", 2), &copying_data()), &unique("unique".into()));
    let rule = policy(ns, "db", &[&set], &weighted(&[("member1", 1), ("member2", 1)]));
    fed.hub.create(&[&rule, &set]);
    let until_pods = |expected: [&[&str]; 3]| {
        let names = |member: &Api| {
            member.list("v1", "Pod", ns).iter().map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect::<Vec<_>>()
        };
        until_eq("the pods", json!(expected), || json!(fed.members.each_ref().map(names)));
    };
    until_pods([&["db-0"], &["db-1000"], &[]]);
    fed.hub.edit(&set, &json!({"spec": {"replicas": 4}}));
    until_pods([&["db-0", "db-1"], &["db-1000", "db-1001"], &[]]);
    for claim in ["books-db-1000", "books-db-1001"] {
        std::fs::write(fed.files(1, ns, claim).join("name"), claim).unwrap();
    }

    fed.hub.edit(&rule, &placed(&weighted(&[("member1", 1)])));
    until_held(fed, &set, "CannotCopy", "a StatefulSet has one range of ordinals");
    fed.ctl(&["move", "sts/db", "-n", ns, "--from=member2", "--to=member3"]).fails_with(&["its policy"]);
    fed.hub.edit(&rule, &placed(&weighted(&[("member1", 1), ("member3", 1)])));
    until_moved(fed, &set, &json!({"member1": 2, "member3": 2}));
    until_pods([&["db-0", "db-1"], &[], &["db-1000", "db-1001"]]);
    for claim in ["books-db-1000", "books-db-1001"] {
        assert_eq!(std::fs::read_to_string(fed.files(2, ns, claim).join("name")).unwrap(), claim);
    }

    fed.hub.edit(&set, &unique(Value::Null));
    until("the condition", || {
        text(&condition(&fed.binding(&set), "OrdinalsApplied")["message"]).contains("keep their ordinals")
    });
    fed.hub.edit(&set, &with(&leaving_data(), &unique("unique".into())));
    fed.hub.edit(&rule, &placed(&weighted(&[("member2", 1), ("member3", 1)])));
    until_pods([&[], &["db-0", "db-1"], &["db-1000", "db-1001"]]);
}

#[test]
fn unique_ordinals_are_refused_where_they_would_orphan_claims() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("late-ordinals");
    let set = database(ns, "db", 2);
    fed.hub.create(&[&policy(ns, "db", &[&set], &weighted(&[("member1", 1), ("member2", 1)])), &set]);
    fed.until_in(&set, &["member1", "member2"]);
    fed.hub.edit(&set, &json!({"metadata": {"annotations": {"convoy.dev/ordinals": "unique"}}}));
    until_eq("the condition", "Refused", || condition(&fed.binding(&set), "OrdinalsApplied")["reason"].take());
    assert_mentions(&fed.ctl(&["why", "sts/db", "-n", ns]).stdout, &["would orphan their claims"]);
    assert_eq!(fed.copies(&set, "/spec/ordinals/start"), json!({"member1": null, "member2": null}));
    fed.hub.edit(&set, &leaving_data());
    fed.until_copies(&set, "/spec/ordinals/start", &json!({"member1": null, "member2": 1000}));
}
