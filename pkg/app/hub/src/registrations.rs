//! The objects by which the hub's API server finds Convoy: a Service, the APIServices and the webhooks.

use base64::Engine;
use convoy_api::{binding_v1alpha1, crds, keys};
use convoy_apiserver::{
    CONVERT_PATH, MEMBERS_ONLY_PATH, MUTATE_AS_ADMINISTRATOR_PATH, MUTATE_PATH, PROTECT_PATH, VALIDATE_PATH,
};
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::{Value, json};

use crate::install::{ensure, establish};
use crate::{Error, doing, members_only};

/// The API server expects the name of this Service in the serving certificate.
const NAME: &str = keys::HUB_NAME;

const IS_FLEET_ADMINISTRATOR: &str =
    "authorizer.group('policy.karmada.io').resource('clusterpropagationpolicies').check('create').allowed()";
/// A finalizer can keep a deleted policy in effect, so an edit of it must still record its author.
const LIVE_OR_EDITED: &str = "!has(object.metadata.deletionTimestamp) || oldObject == null || object.?spec != oldObject.?spec \
                              || object.metadata.?annotations != oldObject.metadata.?annotations";

pub(crate) struct Registration {
    pub host: String,
    pub port: u16,
    /// Convoy's own user name.
    pub user: String,
}

/// The CRDs of these kinds name the conversion webhook, so they are installed together with its registration.
pub(crate) fn is_binding(crd: &Value) -> bool {
    keys::BINDING_KEYS.iter().any(|keys| crd["spec"]["names"]["kind"] == keys.kind)
}

impl Registration {
    pub async fn publish(&self, client: &Client, authority_pem: &str) -> Result<(), Error> {
        let metadata = json!({"name": NAME, "namespace": keys::SYSTEM_NAMESPACE});
        let service = json!({"metadata": metadata, "spec": {"type": "ExternalName", "externalName": self.host}});
        ensure(client, &Resource::of::<Service>(), service).await?;

        let bundle = base64::engine::general_purpose::STANDARD.encode(authority_pem);
        for crd in crds::admitted().into_iter().filter(is_binding) {
            self.install_converted(client, crd, &bundle).await?;
        }
        let configuration = |webhooks: Vec<Value>| json!({"metadata": {"name": NAME}, "webhooks": webhooks});
        let mut mutating = self.webhooks_by_kind(MUTATE_PATH, &bundle);
        mutating.extend(members_only::webhooks(|name, rule| self.webhook(name, MEMBERS_ONLY_PATH, rule, &bundle)));
        ensure(client, &Resource::of::<MutatingWebhookConfiguration>(), configuration(mutating)).await?;
        let mut validating = self.webhooks_by_kind(VALIDATE_PATH, &bundle);
        let deletes = json!({"operations": ["DELETE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]});
        let mut protection = self.webhook("resourcedeletionprotection", PROTECT_PATH, &deletes, &bundle);
        protection["objectSelector"] = json!({"matchLabels": {keys::DELETION_PROTECTED: "Always"}});
        validating.push(protection);
        ensure(client, &Resource::of::<ValidatingWebhookConfiguration>(), configuration(validating)).await?;

        let services = Resource::of::<APIService>();
        for (group, version, priority) in convoy_metrics_adapter::SERVED {
            let service = self.api_service(group, version, priority, &bundle);
            if client.has_anothers(&services, &Key::in_json(&service)).await.map_err(doing("read the APIServices"))? {
                tracing::info!("another server answers for {group}/{version} on the hub, and is left to it");
            } else {
                ensure(client, &services, service).await?;
            }
        }
        for group in ["search.karmada.io", "cluster.karmada.io"] {
            // Above the 100 of a CRD's version, so that kubectl prefers this one.
            ensure(client, &services, self.api_service(group, "v1alpha1", 200, &bundle)).await?;
        }
        Ok(())
    }

    async fn install_converted(&self, client: &Client, mut crd: Value, bundle: &str) -> Result<(), Error> {
        let (definitions, key) = (Resource::of::<CustomResourceDefinition>(), Key::in_json(&crd));
        let server = json!({"service": self.service(CONVERT_PATH), "caBundle": bundle});
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": server});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        crd["spec"]["versions"] = json!([crd["spec"]["versions"][0], binding_v1alpha1::version()]);
        // Server-side apply would keep a URL that another installer set beside this Service, and the API server refuses
        // a webhook that has both.
        if client.has_anothers(&definitions, &key).await.map_err(doing("read the CRDs"))? {
            let mut patch = json!({"metadata": {"annotations": {keys::INSTALLED_HASH: ""}}, "spec": crd["spec"]});
            patch["spec"]["conversion"]["webhook"]["clientConfig"]["url"] = Value::Null;
            client.patch(&definitions, &key, "", &patch).await.map_err(doing(format!("replace CRD {key}")))?;
        }
        establish(client, &definitions, crd).await
    }

    fn service(&self, path: &str) -> Value {
        json!({"namespace": keys::SYSTEM_NAMESPACE, "name": NAME, "port": self.port, "path": path})
    }

    fn api_service(&self, group: &str, version: &str, priority: i32, bundle: &str) -> Value {
        let spec = json!({
            "group": group,
            "version": version,
            "groupPriorityMinimum": 2000,
            "versionPriority": priority,
            "service": {"namespace": keys::SYSTEM_NAMESPACE, "name": NAME, "port": self.port},
            "caBundle": bundle,
            // Karmada's installers set it.
            "insecureSkipTLSVerify": false,
        });
        json!({"metadata": {"name": format!("{version}.{group}")}, "spec": spec})
    }

    /// Registers one webhook for each kind, because tools recognise a refusal by the webhook's name.
    fn webhooks_by_kind(&self, path: &str, bundle: &str) -> Vec<Value> {
        let for_kind = |crd: Value| {
            let (group, names) = (&crd["spec"]["group"], &crd["spec"]["names"]);
            // A binding in the old version is converted first.
            let version = if is_binding(&crd) { "v1alpha2" } else { "*" };
            let rule = json!({"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": [version], "resources": [names["plural"]]});
            let name = match names["singular"].as_str().unwrap_or_default() {
                "resourceinterpreterwebhookconfiguration" => "config",
                singular => singular,
            };
            let mut webhook = self.webhook(name, path, &rule, bundle);
            // Deletion must be able to finish while Convoy is down, and Convoy's own writes must be cheap.
            let is_authored =
                convoy_admission::AUTHORED_KINDS.iter().any(|kind| names["kind"] == *kind) && path == MUTATE_PATH;
            let expression = if is_authored { LIVE_OR_EDITED } else { "!has(object.metadata.deletionTimestamp)" };
            let mut conditions = vec![json!({"name": "not-terminating", "expression": expression})];
            let is_rollout = convoy_api::loose::text(&names["kind"]).ends_with("StagedRollout");
            if group == "work.karmada.io" || group == "cluster.karmada.io" || is_rollout {
                // The Clusters that Convoy creates for agents and for Cluster API must get their defaults like any
                // other.
                let or_new = if group == "cluster.karmada.io" { " || request.operation == 'CREATE'" } else { "" };
                let expression = format!("request.userInfo.username != {}{or_new}", json!(self.user));
                conditions.push(json!({"name": "not-convoy", "expression": expression}));
            }
            if group == "cluster.karmada.io" {
                // Only the spec is checked, and a cluster must be able to be paused while Convoy is down.
                let expression = "oldObject == null || object.?spec != oldObject.?spec";
                conditions.push(json!({"name": "spec-changed", "expression": expression}));
            }
            webhook["matchConditions"] = conditions.clone().into();
            if !is_authored {
                return vec![webhook];
            }
            // The API server itself says whether the user is a fleet administrator, by the path that it calls. That costs
            // no request, where a SubjectAccessReview would add one to every write of a policy.
            let mut of_administrators =
                self.webhook(&format!("administrator.{name}"), MUTATE_AS_ADMINISTRATOR_PATH, &rule, bundle);
            for (webhook, negation) in [(&mut webhook, "!"), (&mut of_administrators, "")] {
                let condition =
                    json!({"name": "fleet-administrator", "expression": format!("{negation}{IS_FLEET_ADMINISTRATOR}")});
                webhook["matchConditions"] = conditions.iter().cloned().chain([condition]).collect();
            }
            vec![webhook, of_administrators]
        };
        crds::admitted().into_iter().flat_map(for_kind).collect()
    }

    fn webhook(&self, name: &str, path: &str, rule: &Value, bundle: &str) -> Value {
        json!({
            "name": format!("{name}.{}", if convoy_api::loose::text(&rule["apiGroups"][0]).ends_with(".convoy.dev") { "convoy.dev" } else { "karmada.io" }),
            "rules": [rule],
            "clientConfig": {"service": self.service(path), "caBundle": bundle},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "timeoutSeconds": 10,
        })
    }
}
