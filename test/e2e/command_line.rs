//! Bad input to the two programs.

use convoy_test::*;

const LOOPBACK: [&str; 4] =
    ["hub", "--bind-address=127.0.0.1", "--health-probe-bind-address=0", "--metrics-bind-address=0"];

#[test]
fn wrong_hub_flags_are_named_with_the_choices() {
    for (flag, parts) in [
        ("--feature-gates=Failovr=true", &["Failovr", "SafeRemoval", "AllAlpha"][..]),
        ("--controllers=*,-bindings", &["bindings", "bindingStatus"]),
        ("--cluster-failure-threshold=soon", &["--cluster-failure-threshold", "1m30s"]),
        ("--leader-elect-renew-deadline=20s", &["--leader-elect-lease-duration"]),
        ("--skipped-propagating-namespaces=(", &["regular expression"]),
        ("--kubeconfig=/absent/config", &["/absent/config"]),
    ] {
        run(convoy().args(LOOPBACK).arg(flag)).fails_with(parts);
    }
}

#[test]
fn karmadas_argument_lists_start_and_say_what_has_no_effect() {
    let line = "hub --check --kube-api-qps 40 --enable-pprof --logtostderr=true --log_dir /var/log -v=4 --etcd-servers=a \
        --concurrent-work-syncs=5 --concurrent-work-syncs=9 --feature-gates=ContextualLogging=false --secure-port=443";
    let checked = run(convoy().args(line.split(' ')));
    assert_eq!(checked.stderr.matches("has no effect").count(), 7, "{}", checked.stderr);
    assert_mentions(&checked.stderr, &["--log-dir has no effect", "--enable-pprof has no effect"]);
    checked.ok();
    // Each gets as far as its kubeconfig.
    for line in [
        "agent --cluster-name=a --karmada-kubeconfig=absent --resync-period=0",
        "estimator --cluster-name=a --master=b",
    ] {
        run(convoy().args(line.split(' ')).arg("--kubeconfig=absent")).fails_with(&["absent"]);
    }
}

#[test]
fn the_hub_changes_nothing_on_the_wrong_cluster_or_with_its_port_taken() {
    let fed = Federation::shared();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hub = |port: u16| {
        run(convoy()
            .args(LOOPBACK)
            .arg(format!("--secure-port={port}"))
            .arg("--kubeconfig")
            .arg(&fed.members[2].kubeconfig))
    };
    hub(taken.local_addr().unwrap().port()).fails_with(&["--secure-port", "in use"]);
    hub(free_port()).fails_with(&["a cluster with nodes"]);
    assert_eq!(fed.members[2].get(&objects::namespace("karmada-system")), Value::Null);
}

#[test]
fn a_local_federation_that_cannot_start_leaves_no_trace() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("federation");
    let up = || {
        let mut command = convoyctl();
        command.args(["local", "up", "--dir"]).arg(&dir);
        command
    };
    run(up().env("CONVOY_KUBE_BIN", scratch.path())).fails_with(&["etcd", "CONVOY_KUBE_BIN"]);
    run(up().args(["--", "--feature-gates=Nonsense=true"])).fails_with(&["Nonsense"]);
    assert!(!dir.exists());
}

#[test]
fn the_sample_runs_in_three_clusters_and_survives_down_and_up() {
    let fed = Federation::start(&["--sample"]);
    let local = |verb: &str| run(convoyctl().args(["local", verb, "--dir"]).arg(&fed.dir));
    let running = || {
        let deployments = fed.members.each_ref().map(|member| {
            member
                .kubectl(&[
                    "get",
                    "deployments",
                    "-A",
                    "-o",
                    "jsonpath={.items[?(@.status.readyReplicas)].metadata.uid}",
                ])
                .ok()
        });
        assert!(deployments.iter().all(|uid| !uid.is_empty()), "{deployments:?}");
        deployments
    };
    let before = running();
    assert_mentions(&local("status").ok(), &["convoy-hub", "member3"]);
    local("down").ok();
    assert_ne!(local("status").code, Some(0));
    local("up").ok();
    assert_eq!(running(), before);
}
