//! Cluster API discovery: member1 is the management cluster, and member2, which has left, a workload cluster.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn a_provisioned_cluster_joins_and_leaves() {
    let fed = &*Federation::start(&[]);
    fed.ctl(&["unjoin", "member2", &format!("--cluster-kubeconfig={}", fed.members[1].kubeconfig.display())]).ok();
    let management = &fed.members[0];
    let mut crd = custom_kind("cluster.x-k8s.io", "Cluster");
    crd["spec"]["versions"][0]["name"] = "v1beta1".into();
    let workload = |ns: &str, name: &str, phase: &str| {
        object("cluster.x-k8s.io/v1beta1", "Cluster", ns, name, &json!({"status": {"phase": phase}}))
    };
    let login = |ns: &str, name: &str, text: &str| {
        object("v1", "Secret", ns, &format!("{name}-kubeconfig"), &json!({"stringData": {"value": text}}))
    };
    let kubeconfig = std::fs::read_to_string(&fed.members[1].kubeconfig).unwrap();
    let plugin = format!(
        "{}  user: {{exec: {{apiVersion: client.authentication.k8s.io/v1, command: 'false'}}}}\n",
        kubeconfig.rsplit_once("  user: ").unwrap().0
    );
    let (edge, namesake, sly) = (
        workload("default", "edge", "Provisioning"),
        workload("kube-public", "edge", "Provisioned"),
        workload("default", "sly", "Provisioned"),
    );
    management.create(&[&crd, &edge, &login("default", "edge", &kubeconfig), &sly, &login("default", "sly", &plugin)]);
    let flag = format!("--cluster-api-kubeconfig={}", management.kubeconfig.display());
    fed.up(&[&flag]);

    let fails = |workload: &Value, why: &str| {
        until(why, || management.events(workload).iter().any(|event| event.contains(why)));
    };
    fails(&sly, "names a plugin");
    assert_eq!(fed.hub.get(&cluster("edge")), Value::Null);
    management.edit(&edge, &json!({"status": {"phase": "Provisioned"}}));
    until_eq("the join", "ClusterReady", || fed.readiness("edge"));
    assert!(fed.hub.get(&cluster("edge"))["spec"]["resourceModels"].is_array());

    management.create(&[&login("kube-public", "edge", &kubeconfig), &namesake]);
    fails(&namesake, "has been registered");
    management.delete(&namesake);
    management.delete(&sly);
    fed.settle("default");
    assert!(fed.hub.get(&cluster("edge"))["metadata"]["deletionTimestamp"].is_null());

    // `clusterctl move` marks the object before it deletes it, and may move it back.
    let has_outlived =
        || fed.hub.get(&cluster("edge"))["metadata"]["annotations"]["convoy.dev/outlived-provisioner"].is_string();
    management.edit(&edge, &json!({"metadata": {"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}}));
    until("the move to be noted", has_outlived);
    management.delete(&edge);
    management.create(&[&workload("default", "edge", "Provisioned")]);
    until("the return to be noted", || !has_outlived());

    // With no hub to see a mark, only the cluster's own answers tell a move from a deletion.
    let prices = config_map("default", "edge-prices");
    fed.hub.create(&[&policy("default", "edge", &[&prices], &on(&["edge"])), &prices]);
    fed.until_in(&prices, &["member2"]);
    fed.stop("convoy-hub", Signal::TERM);
    management.delete(&edge);
    fed.up(&[&flag]);
    fed.settle("default");
    assert!(fed.hub.get(&cluster("edge"))["metadata"]["deletionTimestamp"].is_null());
    fed.signal("member2-apiserver", Signal::STOP);
    fed.hub.until_gone(&cluster("edge"));
    fed.signal("member2-apiserver", Signal::CONT);
    assert!(fed.alive(1, &prices).is_string());
}
