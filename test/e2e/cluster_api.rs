//! `cluster.karmada.io/v1alpha1` behaves like a built-in kind.

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

const VERSION: &str = "cluster.karmada.io/v1alpha1";
const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";

#[test]
fn members_report_their_version_apis_nodes_and_resources() {
    let fed = Federation::shared();
    let status = || fed.hub.get(&cluster("member3"))["status"].clone();
    until_eq("the nodes", json!({"totalNum": 2, "readyNum": 2}), || status()["nodeSummary"].clone());
    let status = status();
    assert_eq!(
        status["kubernetesVersion"],
        fed.members[2].call(Method::GET, "/version", &Value::Null).unwrap()["gitVersion"]
    );
    let allocatable = &status["resourceSummary"]["allocatable"];
    assert_eq!([&allocatable["cpu"], &allocatable["memory"], &allocatable["pods"]], ["16", "64Gi", "220"]);
    let apps =
        status["apiEnablements"].as_array().unwrap().iter().find(|api| api["groupVersion"] == "apps/v1").unwrap();
    assert!(apps["resources"].as_array().unwrap().contains(&json!({"name": "deployments", "kind": "Deployment"})));
    assert_mentions(
        &fed.hub.kubectl(&["get", "clusters", "-o", "wide"]).ok(),
        &["READY", "API-ENDPOINT", "member3", "Push", "True"],
    );
    assert_mentions(&fed.hub.kubectl(&["explain", "cluster.spec.syncMode"]).ok(), &["v1alpha1", "dials"]);
    let file = fed.dir.join("misspelt-cluster.json");
    std::fs::write(&file, with(&cluster("misspelt"), &json!({"spec": {"syncMode": "Pull", "zome": "a"}})).to_string())
        .unwrap();
    fed.hub
        .kubectl(&["create", "--dry-run=server", "-f", file.to_str().unwrap()])
        .fails_with(&["strict decoding", "zome"]);
}

#[test]
fn every_verb_works_in_the_public_version() {
    let fed = Federation::exclusive();
    let spare = with(
        &cluster("spare"),
        &json!({"spec": {"syncMode": "Pull", "zone": "a", "taints": [{"key": "k", "effect": "NoExecute"}]}}),
    );
    let file = fed.dir.join("spare.json");
    std::fs::write(&file, spare.to_string()).unwrap();
    let since = fed.hub.call(Method::GET, CLUSTERS, &Value::Null).unwrap()["metadata"]["resourceVersion"].clone();
    fed.hub.kubectl(&["apply", "-f", file.to_str().unwrap()]).ok();
    until("the hub's taint", || fed.hub.get(&spare)["spec"]["taints"][1]["key"] == "cluster.karmada.io/not-ready");
    let mut stored = fed.hub.get(&spare);
    assert_eq!((&stored["apiVersion"], &stored["spec"]["zones"]), (&json!(VERSION), &json!(["a"])));
    assert!(stored["spec"]["taints"][0]["timeAdded"].is_string() && stored["spec"]["resourceModels"][8].is_object());

    (stored["metadata"]["resourceVersion"], stored["spec"]["region"]) = (Value::Null, "north".into());
    assert_eq!(fed.hub.call(Method::PUT, &fed.hub.path(&spare), &stored).unwrap()["spec"]["region"], "north");
    fed.hub.kubectl(&["patch", "cluster", "spare", "-p", r#"{"metadata": {"finalizers": ["example.test/a"]}}"#]).ok();
    assert_eq!(
        fed.hub.get(&spare)["metadata"]["finalizers"],
        json!(["karmada.io/cluster-controller", "example.test/a"])
    );
    fed.hub
        .kubectl(&[
            "patch",
            "cluster",
            "spare",
            "-p",
            r#"{"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.test/a"]}}"#,
        ])
        .ok();
    let status = json!({"spec": {"region": "ignored"}, "status": {"kubernetesVersion": "v0"}});
    let after = fed.hub.call(Method::PATCH, &(fed.hub.path(&spare) + "/status"), &status).unwrap();
    assert_eq!([&after["spec"]["region"], &after["status"]["kubernetesVersion"]], ["north", "v0"]);

    let metadata_only = [("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")];
    assert_mentions(
        &fed.hub.send(Method::GET, CLUSTERS, &Value::Null, &metadata_only).unwrap(),
        &["PartialObjectMetadataList", "spare"],
    );
    let watch = format!(
        "{CLUSTERS}?watch=1&timeoutSeconds=2&fieldSelector=metadata.name%3Dspare&resourceVersion={}",
        text(&since)
    );
    let events = fed.hub.send(Method::GET, &watch, &Value::Null, &[]).unwrap();
    let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events.len() > 3
            && events[0]["type"] == "ADDED"
            && events.iter().all(|event| event["object"]["apiVersion"] == VERSION)
    );

    fed.hub.kubectl(&["delete", "cluster", "spare", "--timeout=2m"]).ok();
    assert_eq!(fed.hub.get(&namespace("karmada-es-spare")), Value::Null);
}

#[test]
fn invalid_clusters_are_refused_with_the_field() {
    let fed = Federation::shared();
    let range = |min: &str, max: &str| json!([{"name": "cpu", "min": min, "max": max}]);
    for (patch, field) in [
        (json!({"metadata": {"name": "a".repeat(49)}}), "metadata.name"),
        (json!({"spec": {"apiEndpoint": "https://user@host"}}), "spec.apiEndpoint"),
        (json!({"spec": {"proxyURL": "ftp://host"}}), "spec.proxyURL"),
        (json!({"spec": {"region": "not a label"}}), "spec.region"),
        (json!({"spec": {"zone": "a", "zones": ["b"]}}), "cannot co-exist"),
        (json!({"spec": {"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}}), "spec.taints[0].effect"),
        (
            json!({"spec": {"resourceModels": [{"grade": 0, "ranges": range("0", "1")}, {"grade": 1, "ranges": range("2", "3")}]}}),
            "spec.resourceModels",
        ),
    ] {
        let bad = with(&with(&cluster("bad"), &json!({"spec": {"syncMode": "Push"}})), &patch);
        let error = fed.hub.call(Method::POST, &format!("{CLUSTERS}?dryRun=All"), &bad).unwrap_err();
        assert_eq!(error.code(), Some(422), "{error}");
        assert_mentions(&error.to_string(), &[field]);
    }
}

#[test]
fn requests_run_as_their_caller() {
    let fed = Federation::shared();
    fed.hub.kubectl(&["get", "clusters", "--as=ada"]).fails_with(&["Forbidden"]);
    fed.hub
        .kubectl(&["create", "clusterrole", "labeller", "--verb=get,patch", "--resource=clusters.cluster.karmada.io"])
        .ok();
    fed.hub.kubectl(&["create", "clusterrolebinding", "labeller", "--clusterrole=labeller", "--group=labellers"]).ok();
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": [{"apiGroups": ["cluster.karmada.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["clusters"]}]},
        "validations": [{"expression": "request.userInfo.username != 'ada'", "message": "the CRD saw ada"}],
    }});
    let version = "admissionregistration.k8s.io/v1";
    let enforced = json!({"spec": {"policyName": "no-ada", "validationActions": ["Deny"]}});
    fed.hub.create(&[
        &object(version, "ValidatingAdmissionPolicy", "", "no-ada", &policy),
        &object(version, "ValidatingAdmissionPolicyBinding", "", "no-ada", &enforced),
    ]);
    let label = ["label", "cluster", "member1", "a=b", "--dry-run=server", "--as=ada", "--as-group=labellers"];
    until("the caller's name to reach the CRD", || fed.hub.kubectl(&label).stderr.contains("the CRD saw ada"));

    let api = object("apiregistration.k8s.io/v1", "APIService", "", "v1alpha1.cluster.karmada.io", &json!({}));
    let direct = format!("--server=https://127.0.0.1:{}", fed.hub.get(&api)["spec"]["service"]["port"]);
    let around_the_proxy =
        ["get", "--raw", CLUSTERS, &direct, "--insecure-skip-tls-verify", "--kubeconfig=/dev/null", "--token=none"];
    fed.hub.kubectl(&around_the_proxy).fails_with(&["ask through the hub's API server"]);
}
