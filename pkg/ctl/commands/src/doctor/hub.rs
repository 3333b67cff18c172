//! Checks of the hub itself.

use convoy_api::SUPPORTED_KUBERNETES;
use convoy_api::keys;
use convoy_runtime::{Client, Error, Resource};
use http::Method;
use serde_json::{Value, json};

use crate::doctor::{HUB_DOWN, Problems, condition, text};

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1";
const RESTART: &str = "start or restart `convoy hub`, which installs it";

pub(crate) async fn clusters(hub: &Client) -> Result<Vec<Value>, Error> {
    hub.list(&Resource::clusters().collection(""), "").await
}

fn minor(version: &str) -> Option<u32> {
    version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
}

pub(crate) async fn versions(hub: &Client, own: &Value, problems: &mut Problems) -> Result<(), Error> {
    let fix = format!("run Kubernetes 1.{} to 1.{}", SUPPORTED_KUBERNETES.start(), SUPPORTED_KUBERNETES.end());
    let version = text(&own["gitVersion"]);
    match minor(version) {
        Some(minor) if minor < *SUPPORTED_KUBERNETES.start() => {
            problems.fault(format!("the hub's {version} is too old"), &fix);
        }
        Some(minor) if SUPPORTED_KUBERNETES.contains(&minor) => {}
        _ => problems.warning(format!("the hub runs {version}, which is not tested"), &fix),
    }
    for cluster in clusters(hub).await? {
        let name = text(&cluster["metadata"]["name"]);
        let version = text(&cluster["status"]["kubernetesVersion"]);
        if minor(version).is_some_and(|minor| !SUPPORTED_KUBERNETES.contains(&minor)) {
            problems.warning(format!("{name} runs {version}, which is not tested"), &fix);
        }
    }
    Ok(())
}

pub(crate) async fn api_services(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    let services = hub.list("/apis/apiregistration.k8s.io/v1/apiservices", "").await?;
    for name in ["v1alpha1.cluster.karmada.io", "v1alpha1.search.karmada.io"] {
        if !services.iter().any(|it| it["metadata"]["name"] == name && it["spec"]["service"].is_object()) {
            problems.fault(format!("APIService {name} is missing"), RESTART);
        }
    }
    for service in services.iter().filter(|service| condition(service, "Available")["status"] != "True") {
        let name = text(&service["metadata"]["name"]);
        let why = text(&condition(service, "Available")["message"]);
        let fix = if service["spec"]["service"]["name"] == keys::HUB_NAME {
            format!("{HUB_DOWN}; the hub's API server must reach its --advertise-host")
        } else {
            format!("repair its server, or run `kubectl delete apiservice {name}`")
        };
        problems.fault(format!("{name} is down, so no namespace can finish deleting: {why}"), fix);
    }
    Ok(())
}

pub(crate) async fn webhooks(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    for kind in ["mutating", "validating"] {
        if hub
            .find::<Value>(&format!("{REGISTRATIONS}/{kind}webhookconfigurations/{}", keys::HUB_NAME))
            .await?
            .is_none()
        {
            problems.fault(format!("the {kind} webhook configuration convoy-hub is missing"), RESTART);
        }
    }
    let spec = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "doctor"}], "placement": {}});
    let metadata = json!({"generateName": "doctor-"});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterPropagationPolicy", "metadata": metadata, "spec": spec});
    let path = "/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies?dryRun=All";
    match Client::successful(hub.send(Client::request(Method::POST, path, &policy)?).await?) {
        Err(error) if error.to_string().contains("webhook") => {
            problems.fault(
                format!("a policy is not admitted: {error}"),
                format!("{HUB_DOWN}; delete a webhook that is left over"),
            );
            Ok(())
        }
        answer => answer.map(drop),
    }
}

pub(crate) async fn controllers(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    let system =
        hub.find::<Value>(&format!("/api/v1/namespaces/{}", keys::SYSTEM_NAMESPACE)).await?.unwrap_or_default();
    let marks = &system["metadata"]["annotations"];
    if let Some(why) = marks[keys::BRAKE].as_str() {
        problems.fault(format!("the brake stops all removals: {why}"), "if they are meant, run `convoyctl resume`");
    }
    if !marks[keys::PAUSED].is_null() {
        let details = convoy_api::pause_details(|key| marks[key].as_str());
        problems.warning(format!("writes to all members are paused{details}"), "run `convoyctl resume`");
    }
    // Wait for the Lease to be renewed. Its timestamp proves nothing, as this machine's clock may differ from the
    // leader's.
    let path = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dconvoy-hub";
    let lease = async || hub.get_path::<Value>(path).await.map(|mut leases| leases["items"].take());
    let first = lease().await?;
    let Some(seconds) = first[0]["spec"]["leaseDurationSeconds"].as_u64() else {
        problems.warning("no replica has ever led", format!("unless it has --leader-elect=false, {HUB_DOWN}"));
        return Ok(());
    };
    for _ in 0..2 * seconds.min(60) {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        if lease().await? != first {
            return Ok(());
        }
    }
    problems.fault("no replica renews the Lease convoy-hub, so nothing is delivered", HUB_DOWN);
    Ok(())
}
