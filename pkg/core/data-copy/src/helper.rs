//! The short-lived pods that mount claims for a copy. They only wait, and the hub runs commands in them.

use convoy_api::loose::{items, text};
use convoy_api::{LabelSelector, Labels, TemplateId, fingerprint, keys};
use serde::Deserialize;
use serde_json::{Value, json};

pub const CONTAINER: &str = "copy";
/// Commands start here, where each claim is mounted under its position in the helper.
const VOLUMES: &str = "/volumes";
/// A helper that the hub could not reach to delete ends by itself. A copy that takes longer resumes in a new one.
const LIFETIME_SECONDS: u32 = 7 * 24 * 3600;
const NEVER_STARTS: [&str; 6] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "RunContainerError", "StartError"];

pub struct Helper<'a> {
    pub workload: &'a TemplateId,
    pub manifest: &'a Value,
    pub image: &'a str,
    pub group: &'a str,
    pub claims: Vec<&'a str>,
    pub is_source: bool,
    /// The node on which the claims are mounted already.
    pub node: Option<&'a str>,
}

/// The value of [`keys::COPY_HELPER`] on a workload's helpers.
pub fn label_value(workload: &TemplateId) -> String {
    fingerprint(&json!([workload.group, workload.kind, workload.name]))
}

/// Finds the first pod template at any depth, since every kind keeps it somewhere else.
fn pod_template(value: &Value) -> Option<&Value> {
    match value {
        _ if value["spec"]["containers"].is_array() => Some(value),
        Value::Object(fields) => fields.values().find_map(pod_template),
        Value::Array(values) => values.iter().find_map(pod_template),
        _ => None,
    }
}

/// Whether a pod has the labels of the workload's pod template.
pub fn is_of_workload(pod: &Value, manifest: &Value) -> bool {
    let wanted = pod_template(manifest).and_then(|template| template["metadata"]["labels"].as_object());
    let selected = manifest["spec"]["selector"]["matchLabels"].as_object().or(wanted);
    selected.into_iter().flatten().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
}

impl Helper<'_> {
    pub fn name(&self) -> String {
        format!("convoy-copy-{}-{}", label_value(self.workload), self.group)
    }

    fn workload_pod(&self) -> &Value {
        pod_template(self.manifest).unwrap_or(&Value::Null)
    }

    /// A setting of the workload's first container, or else of its pod.
    fn security(&self, field: &str) -> &Value {
        let spec = &self.workload_pod()["spec"];
        let own = &spec["containers"][0]["securityContext"][field];
        if own.is_null() { &spec["securityContext"][field] } else { own }
    }

    /// A pod that can keep any owner. The Pod Security level `baseline` allows it.
    pub fn as_root(&self) -> Value {
        let needed: &[&str] =
            if self.is_source { &["DAC_OVERRIDE"] } else { &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD"] };
        self.pod(&json!({"runAsUser": 0, "runAsGroup": 0}), needed)
    }

    /// A pod that the level `restricted` allows, and that can copy the workload's own files. `None` if the manifest does not
    /// say as whom the workload runs.
    pub fn as_workload_user(&self) -> Option<Value> {
        let user = self.security("runAsUser").as_i64().filter(|user| *user > 0)?;
        let groups = items(self.security("supplementalGroups")).iter().chain([self.security("fsGroup")]);
        let mut identity = json!({
            "runAsNonRoot": true, "runAsUser": user, "runAsGroup": self.security("runAsGroup"),
            "supplementalGroups": groups.filter(|group| group.is_i64()).collect::<Vec<_>>(),
        });
        // A kubelet changes the group of every file for `fsGroup`, and the source is never written.
        if !self.is_source {
            identity["fsGroup"] = self.security("fsGroup").clone();
            identity["fsGroupChangePolicy"] = "OnRootMismatch".into();
        }
        Some(self.pod(&identity, &[]))
    }

    fn labels(&self) -> Value {
        let part = if self.group == "shared" { "shared" } else { "replica" };
        json!({keys::COPY_HELPER: label_value(self.workload), "app.kubernetes.io/component": part})
    }

    fn pod(&self, identity: &Value, capabilities: &[&str]) -> Value {
        let (workload, read_only) = (&self.workload_pod()["spec"], self.is_source);
        let volumes = self.claims.iter().enumerate().map(|(position, claim)| {
            json!({"name": format!("claim-{position}"), "persistentVolumeClaim": {"claimName": claim, "readOnly": read_only}})
        });
        let mounts = (0..self.claims.len()).map(|position| {
            json!({"name": format!("claim-{position}"), "mountPath": format!("{VOLUMES}/{position}"), "readOnly": read_only})
        });
        let container = json!({
            "name": CONTAINER, "image": self.image, "workingDir": VOLUMES, "volumeMounts": mounts.collect::<Vec<_>>(),
            "command": ["sh", "-c", format!("trap exit TERM; sleep {LIFETIME_SECONDS} & wait")],
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": capabilities},
            },
        });
        let mut spec = json!({
            "containers": [container], "volumes": volumes.collect::<Vec<_>>(), "securityContext": identity,
            "restartPolicy": "Never", "terminationGracePeriodSeconds": 5, "automountServiceAccountToken": false,
            "enableServiceLinks": false, "imagePullSecrets": workload["imagePullSecrets"],
        });
        spec["securityContext"]["seccompProfile"] = json!({"type": "RuntimeDefault"});
        spec["securityContext"]["seLinuxOptions"] = self.security("seLinuxOptions").clone();
        if self.is_source {
            // The nodes of a cluster that is being retired may have been cordoned.
            let cordon = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"});
            spec["tolerations"] = items(&workload["tolerations"]).iter().cloned().chain([cordon]).collect();
            spec["affinity"] = self.node.map(on_node).unwrap_or_default();
        } else {
            self.place_as_workload(&mut spec);
        }
        json!({"metadata": {"name": self.name(), "labels": self.labels()}, "spec": spec})
    }

    /// A new volume may be made wherever its first pod runs, so the helpers are placed and spread as the replicas will be.
    fn place_as_workload(&self, spec: &mut Value) {
        let workload = self.workload_pod();
        for field in ["nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"] {
            spec[field] = workload["spec"][field].clone();
            let own = Labels::deserialize(&workload["metadata"]["labels"]).unwrap_or_default();
            select_helpers(&mut spec[field], &own, &self.labels());
        }
    }
}

fn on_node(node: &str) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}

/// Makes each term that selects the workload's own pods select the helpers. These cannot carry the workload's labels,
/// because its Services would then send them requests.
fn select_helpers(value: &mut Value, own: &Labels, helpers: &Value) {
    let selector =
        LabelSelector::deserialize(&value["labelSelector"]).ok().filter(|_| value["labelSelector"].is_object());
    match value {
        Value::Object(term) if selector.is_some_and(|it| convoy_selector::matches_labels(&it, own)) => {
            term.insert("labelSelector".to_owned(), json!({"matchLabels": helpers}));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| select_helpers(field, own, helpers)),
        Value::Array(values) => values.iter_mut().for_each(|item| select_helpers(item, own, helpers)),
        _ => {}
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Runs,
    Waits(String),
    NeverStarts(String),
}

pub fn readiness(pod: &Value) -> Readiness {
    let (status, state) = (&pod["status"], &pod["status"]["containerStatuses"][0]["state"]);
    let details = [&state["waiting"], &state["terminated"], status].into_iter().find(|it| it["reason"].is_string());
    let said = details.map(|it| format!("{} {}", text(&it["reason"]), text(&it["message"])).trim_end().to_owned());
    if status["phase"] == "Running" {
        Readiness::Runs
    } else if details.is_some_and(|it| NEVER_STARTS.contains(&text(&it["reason"]))) {
        let image = text(&pod["spec"]["containers"][0]["image"]);
        let fix = "set the hub's --data-copy-image to an image with rsync that the cluster can pull";
        Readiness::NeverStarts(format!("image {image} does not start ({}); {fix}", said.unwrap_or_default()))
    } else if status["phase"] == "Pending" {
        let unmet =
            items(&status["conditions"]).iter().find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
        Readiness::Waits(unmet.map(|it| text(&it["message"]).to_owned()).or(said).unwrap_or("Pending".to_owned()))
    } else {
        Readiness::NeverStarts(format!("it has ended ({})", said.unwrap_or_default()))
    }
}
