//! `convoyctl init`, `addons` and `deinit`, in a host whose nodes are simulated.

use convoy_test::objects::*;
use convoy_test::*;

use crate::charts::keep_certificates;

const NS: &str = "initialized";

#[test]
fn a_hub_is_installed_given_addons_and_removed() {
    let fed = Federation::shared();
    let (host, scratch) = (&fed.members[2], tempfile::tempdir().unwrap());
    let ctl = |line: &str| {
        run(convoyctl()
            .current_dir(&scratch)
            .args(line.split(' '))
            .args(["-n", NS, "--kubeconfig"])
            .arg(&host.kubeconfig))
    };
    let hub = object("apps/v1", "Deployment", NS, "karmada-hub", &json!({}));
    let flags = || host.get(&hub)["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
    ctl("init --ca-cert-file /dev/null").fails_with(&["--ca-key-file"]);
    ctl("init --etcd-storage-mode disk").fails_with(&["hostPath, PVC or emptyDir"]);
    ctl("addons list").fails_with(&["has installed no hub"]);
    assert_eq!(host.get(&namespace(NS)), Value::Null);

    let config = "\u{feff}# Saved on Windows\r\nkind: KarmadaInitConfig\r\nspec:\r\n  karmadaDataPath: out\r\n  typo: 1\r\n---\r\n";
    std::fs::write(scratch.path().join("init.yaml"), config).unwrap();
    // A node port that nothing on this machine listens on.
    let port = (30_000..32_768).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let init = &format!(
        "init -p {port} --config init.yaml --crds x.tar.gz --karmada-scheduler-image a:b --karmada-apiserver-advertise-address 127.0.0.1 \
        --karmada-scheduler-extra-args --plugins=*,-SpreadConstraint,--kubeconfig=x"
    );
    ctl(&format!("{init} --image fake/convoy:1 --wait-component-ready-timeout 1"))
        .fails_with(&["certificates is not ready"]);
    let keeper = keep_certificates(host, NS, "karmada", &[]);
    until("the Secrets", || host.list("v1", "Secret", NS).len() == 7);
    drop(keeper);
    let installed = ctl(init);
    let unused =
        ["--crds has no", "--karmada-scheduler-image has no", "spec.typo has no", "--kubeconfig in --karmada-sch"];
    assert_mentions(&installed.stderr, &unused);
    assert_mentions(&installed.stderr, &["the hub does not answer this machine"]);
    installed.ok();
    assert_mentions(&flags(), &["--plugins=*,-SpreadConstraint"]);
    assert_eq!(
        Api::new(scratch.path().join("out/karmada-apiserver.config")).address(),
        format!("https://127.0.0.1:{port}")
    );
    let etcd = host.get(&object("apps/v1", "StatefulSet", NS, "karmada-etcd", &json!({})));
    assert!(etcd["spec"]["template"]["spec"]["nodeSelector"]["kubernetes.io/hostname"].is_string());

    ctl("addons disable karmada-search").fails_with(&["nothing was changed"]);
    ctl("addons disable karmada-search --force").ok();
    let enabled = ctl("addons enable karmada-scheduler-estimator -C east");
    assert_mentions(&enabled.stderr, &["--cluster has no effect"]);
    ctl(init).ok();
    assert_mentions(&flags(), &["--disable-search", "--enable-scheduler-estimator"]);
    assert_eq!(ctl("addons list").ok().matches("disabled").count(), 1);

    assert_mentions(&ctl("deinit --dry-run").ok(), &["Deployment initialized/karmada-hub deleted (dry run)"]);
    ctl("deinit").fails_with(&["nothing was changed"]);
    assert!(!host.get(&hub).is_null());
    ctl("deinit -f").ok();
    assert!(host.get(&hub).is_null() && host.list("v1", "Secret", NS).len() == 1);
    ctl("deinit -f --purge-namespace").ok();
    host.until_gone(&namespace(NS));
}
