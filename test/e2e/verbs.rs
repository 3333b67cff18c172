//! The verbs of karmadactl that read clusters, or hand over to kubectl.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use convoy_test::*;
use rustix::process::Signal;

/// With the flags before the verb, as Karmada's own tests give them. `line` is split at spaces.
fn command(fed: &Federation, namespace: &str, line: &str) -> Command {
    let mut command = convoyctl();
    command.env("KUBECACHEDIR", fed.dir.join("verbs.cache")).arg("--kubeconfig").arg(&fed.hub.kubeconfig);
    command.args(["--karmada-context=karmada-apiserver", &format!("--namespace={namespace}")]).args(line.split(' '));
    command
}

pub fn ctl(fed: &Federation, namespace: &str, line: &str) -> Outcome {
    run(&mut command(fed, namespace, line))
}

/// Each line with single spaces, and without the cell that holds an age.
pub fn rows(table: &str) -> Vec<String> {
    let is_age = |cell: &&str| *cell == "AGE" || cell.starts_with(char::is_numeric) && cell.ends_with(['s', 'm']);
    table
        .lines()
        .map(|line| line.split_whitespace().filter(|cell| !is_age(cell)).collect::<Vec<_>>().join(" "))
        .collect()
}

fn prices(namespace: &str, name: &str, rank: &str) -> Value {
    objects::with(&objects::config_map(namespace, name), &json!({"metadata": {"labels": {"rank": rank}}}))
}

#[test]
fn get_shows_where_each_object_is_and_whose_it_is() {
    let fed = Federation::shared();
    let ns = fed.namespace("get");
    let sent = prices(&ns, "sent", "10");
    fed.hub.create(&[&sent, &objects::policy(&ns, "sent", &[&sent], &objects::on(&["member1", "member2"]))]);
    fed.members[1].create(&[&prices(&ns, "own", "9")]);
    fed.until_in(&sent, &["member1", "member2"]);
    let get = |line: &str| ctl(&fed, &ns, &format!("get {line}"));

    assert_eq!(rows(&get("cm sent").ok()), ["NAME CLUSTER DATA ADOPTION", "sent Karmada 1 -"]);
    assert_eq!(
        rows(&get("cm -s all -l rank -L rank --sort-by=.metadata.labels.rank").ok()),
        [
            "NAME CLUSTER DATA ADOPTION RANK",
            "own member2 1 N 9",
            "sent Karmada 1 - 10",
            "sent member1 1 Y 10",
            "sent member2 1 Y 10"
        ]
    );
    assert_eq!(
        rows(&get(&format!("cm/own ns/{ns} -s members -C member2 --no-headers=true")).ok()),
        ["configmap/own member2 1 N".to_owned(), format!("namespace/{ns} member2 Active Y"),]
    );
    assert_eq!(get("cm own -s all -o json").ok().parse::<Value>().unwrap()["data"], sent["data"]);
    let lists = convoy_manifest::parse_values("output", &get("cm -s members -l rank -o yaml").ok()).unwrap();
    assert_eq!(lists.iter().map(|list| list["items"].as_array().unwrap().len()).collect::<Vec<_>>(), [1, 2, 0]);
    assert_eq!(get("cm sent own -s members -o jsonpath={.items[*].metadata.name};").ok(), "sent;sent own;");

    get("cm absent -s all").fails_with(&["configmaps \"absent\" not found"]);
    assert_eq!(get("cm absent -s all --ignore-not-found").ok(), "");
    get("cm sent -s members -n nowhere").fails_with(&["namespaces \"nowhere\" not found"]);
    get("nonsense").fails_with(&["the server doesn't have a resource type \"nonsense\""]);
    get("cm -s members -C member9").fails_with(&["\"member9\" not found"]);
    assert_mentions(&get("all -C member1").stderr, &["--clusters has no effect", "No resources found in"]);
}

#[test]
fn a_watch_follows_a_name_into_clusters_that_lack_it_at_first() {
    let fed = Federation::shared();
    let ns = fed.namespace("watch");
    let object = objects::config_map(&ns, "prices");
    fed.members[0].create(&[&object]);
    let mut watch = command(&fed, &ns, "get cm prices -s members -w --output-watch-events");
    let mut watch = Background(watch.stdout(Stdio::piped()).spawn().unwrap());
    let (lines, seen) = (BufReader::new(watch.0.stdout.take().unwrap()).lines(), Arc::new(Mutex::new(Vec::new())));
    let sink = seen.clone();
    std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| sink.lock().unwrap().extend(rows(&line))));
    let mut expected = vec!["EVENT NAME CLUSTER DATA ADOPTION"];
    let mut then = |row| {
        expected.push(row);
        until_eq("the rows", expected.clone(), || seen.lock().unwrap().clone());
    };
    then("ADDED prices member1 1 N");
    fed.members[2].create(&[&object]);
    then("ADDED prices member3 1 N");
    fed.members[0].delete(&object);
    then("DELETED prices member1 1 N");
}

#[test]
fn a_member_that_hangs_or_refuses_leaves_a_partial_result() {
    let fed = Federation::exclusive();
    let ns = fed.namespace("partial");
    let rbac = |kind: &str, body: &Value| objects::object("rbac.authorization.k8s.io/v1", kind, "", &ns, body);
    let role = |group: &str, resources: &[&str]| {
        rbac(
            "ClusterRole",
            &json!({"rules": [{"apiGroups": [group], "resources": resources, "verbs": ["get", "list"]}]}),
        )
    };
    let binding = rbac(
        "ClusterRoleBinding",
        &json!({"roleRef": {"kind": "ClusterRole", "name": ns}, "subjects": [{"kind": "User", "name": ns}]}),
    );
    fed.hub.create(&[&role("cluster.karmada.io", &["clusters", "clusters/proxy"]), &binding]);
    fed.members[0].create(&[&role("", &["configmaps"]), &binding]);
    for member in &fed.members {
        member.create(&[&objects::config_map(&ns, "prices")]);
    }
    let (mut kubeconfig, file) = (
        convoy_manifest::from_yaml(&std::fs::read_to_string(&fed.hub.kubeconfig).unwrap()).unwrap(),
        fed.dir.join(&ns),
    );
    kubeconfig["users"][0]["user"]["as"] = ns.as_str().into();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let as_guest = || run(command(&fed, &ns, "get cm prices -s members --no-headers --kubeconfig").arg(&file));
    until_eq("the guest's rights", ["prices member1 1 N"], || rows(&as_guest().stdout));
    let outcome = as_guest();
    assert_mentions(&outcome.stderr, &["warning", "cluster member2", "cluster member3", "forbidden"]);
    outcome.ok();
    fed.hub.delete(&binding);

    fed.signal("member3-apiserver", Signal::STOP);
    // On a busy machine the others may miss so short a deadline too.
    until("a result without member3", || {
        let outcome = ctl(&fed, &ns, "get cm prices -s members --no-headers --request-timeout=2s");
        let is_warned = outcome.stderr.contains("warning: the result is partial: cluster member3: no answer");
        is_warned && outcome.code == Some(0) && rows(&outcome.stdout) == ["prices member1 1 N", "prices member2 1 N"]
    });
    ctl(&fed, &ns, "get cm -s members -C member3 --request-timeout=1s").fails_with(&["member3", "no answer"]);
}

#[test]
fn top_joins_the_members() {
    let fed = Federation::shared();
    let ns = fed.namespace("top");
    let metadata = json!({"annotations": {"convoy.dev/load": "cpu=4,memory=16Gi"}});
    let spec = json!({"nodeName": "member2-node1", "containers": [{"name": "web", "image": objects::IMAGE}]});
    let pod = objects::object("v1", "Pod", &ns, "web", &json!({"metadata": metadata, "spec": spec}));
    until("the pod's service account", || fed.members[1].try_create(&pod).is_ok());

    let table = "NAME   CLUSTER   CPU(cores)   MEMORY(bytes)\nweb    member2   4000m        16384Mi\n";
    until_eq("the pod's usage", table, || ctl(&fed, &ns, "top pod").stdout);
    ctl(&fed, &ns, "top pod absent -C member2").fails_with(&["pods \"absent\" not found"]);
    // Other tests have pods on this node too.
    let node = fed.ctl(&["top", "node", "member2-node1", "--clusters=member2", "--no-headers"]).ok();
    let columns: Vec<_> = node.split_whitespace().collect();
    assert!(matches!(columns[..], ["member2-node1", "member2", cpu, _, _, "50%"] if cpu.starts_with('4')), "{node}");
}

#[test]
fn kubectl_is_aimed_at_the_hub_or_at_one_member() {
    let fed = Federation::shared();
    let ns = fed.namespace("handover");
    let (object, ctl) = (objects::config_map(&ns, "prices"), |line: &str| ctl(&fed, &ns, line));
    fed.members[1].create(&[&object]);
    ctl("create configmap prices --from-literal=currency=$(CHF);").ok();
    assert_eq!(fed.hub.get(&object)["data"]["currency"], "$(CHF);");
    assert_mentions(&ctl("describe cm prices").ok(), &["CHF"]);
    assert_mentions(&ctl("describe cm prices -s members -C member2").ok(), &["EUR"]);

    ctl("logs absent -C member1").fails_with(&["pods \"absent\" not found"]);
    ctl("logs web -C member9").fails_with(&["clusters.cluster.karmada.io \"member9\" not found"]);
    ctl("exec web -- true").fails_with(&["--cluster"]);
    ctl("delete cm prices --cluster member2").fails_with(&["hub only"]);
    run(command(&fed, &ns, "delete cm prices").env("PATH", "").env_remove("CONVOY_KUBE_BIN"))
        .fails_with(&["kubectl", "install"]);
    ctl("delete cm prices").ok();
    assert_eq!((fed.hub.get(&object).is_null(), fed.members[1].get(&object).is_null()), (true, false));
}

#[test]
fn apply_sends_each_object_to_the_named_clusters() {
    let fed = Federation::shared();
    let (ns, folder) = (fed.namespace("apply"), tempfile::tempdir().unwrap());
    let text = "\u{feff}# Prices\n---\n---\napiVersion: v1\nkind: List\nitems:\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {first: 'yes'}}}\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}\n";
    std::fs::write(folder.path().join("list.yaml"), text.replace('\n', "\r\n")).unwrap();
    let apply = |line: &str| run(command(&fed, &ns, &format!("apply -f list.yaml {line}")).current_dir(&folder));
    let policies = || fed.hub.list(objects::POLICY, "PropagationPolicy", &ns).len();

    apply("-C member1,member9").fails_with(&["\"member9\" not found"]);
    assert_eq!(apply("--all-clusters --dry-run=client").ok().lines().count(), 4);
    assert_eq!(policies(), 0);
    assert_mentions(
        &apply("-C member1,member3 -l first").ok(),
        &["configmap/a created", "propagationpolicy.policy.karmada.io/a-"],
    );
    assert_eq!(policies(), 1);
    fed.until_in(&objects::config_map(&ns, "a"), &["member1", "member3"]);
    apply("--all-clusters").ok();
    for name in ["a", "b"] {
        fed.until_in(&objects::config_map(&ns, name), &MEMBERS);
    }
}

#[test]
fn it_reads_right_as_a_plugin_of_kubectl() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(convoyctl().get_program(), folder.path().join("kubectl-convoy")).unwrap();
    let plugin = |line: &str| run(shell(&format!("PATH=$PATH:$PWD; kubectl convoy {line}")).current_dir(&folder));
    assert_mentions(&plugin("top pod --help").ok(), &["Usage: kubectl convoy top pod"]);
    assert_mentions(&plugin("options").ok(), &["--karmada-context"]);
    plugin("get pods --nonsense").fails_with(&["unknown flag: --nonsense", "kubectl convoy get"]);
    plugin("local status --dir absent").fails_with(&["`kubectl convoy local up`"]);
    std::os::unix::fs::symlink(convoyctl().get_program(), folder.path().join("karmadactl")).unwrap();
    assert_mentions(
        &run(shell("./karmadactl version").current_dir(&folder)).ok(),
        &["karmadactl version: version.Info{GitVersion:"],
    );
    let complete = "completion bash >script; . ./script; COMP_WORDS=(convoyctl pro); COMP_CWORD=1; _convoyctl convoyctl pro convoyctl";
    assert_eq!(plugin(&format!("{complete}; echo $COMPREPLY")).ok(), "promote\n");
}
