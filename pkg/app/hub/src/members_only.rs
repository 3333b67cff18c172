//! What the hub sets up so that a chart's webhooks and APIServices act in the members only.

use convoy_api::{Metadata, keys};
use convoy_runtime::{Client, Error, Key, Resource};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

const ADMISSION: &str = "admissionregistration.k8s.io";
/// The version, resource and kind of everything that can be switched off. A server lacks some of these versions.
const KINDS: [(&str, &str, &str); 8] = [
    (ADMISSION, "v1/validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
    (ADMISSION, "v1/mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
    (ADMISSION, "v1/validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
    (ADMISSION, "v1/mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
    (ADMISSION, "v1beta1/mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
    (ADMISSION, "v1alpha1/mutatingadmissionpolicies", "MutatingAdmissionPolicy"),
    ("apiregistration.k8s.io", "v1/apiservices", "APIService"),
    ("apiextensions.k8s.io", "v1/customresourcedefinitions", "CustomResourceDefinition"),
];

/// Notes, once, what acts on the hub already. It may guard the hub, so an upgrade must not switch it off.
pub(crate) async fn record_guards(client: &Client) -> Result<(), Error> {
    let (namespaces, key) = (Resource::of::<Namespace>(), Key::new("", keys::SYSTEM_NAMESPACE));
    if client.get(&namespaces, &key).await?.is_some_and(|system| system.meta.annotation(keys::HUB_GUARDS).is_some()) {
        return Ok(());
    }
    let mut objects = Vec::new();
    for (group, resource, kind) in KINDS {
        let listed = match client.list(&format!("/apis/{group}/{resource}"), "").await {
            Err(error) if error.is_not_found() => continue,
            listed => listed?,
        };
        // The items of a list of a built-in kind do not name their kind.
        objects.extend(listed.into_iter().map(|mut object| {
            (object["apiVersion"], object["kind"]) = (format!("{group}/v1").into(), kind.into());
            object
        }));
    }
    let record = convoy_policy::members_only::record_of_guards(objects.iter());
    client
        .patch(&namespaces, &key, "", &json!({"metadata": {"annotations": {keys::HUB_GUARDS: record}}}))
        .await
        .map(drop)
}

/// Passes each CRD that the hub converts for through admission again, which gives it the hub's present address and
/// authority. The API server stores nothing if those are unchanged.
pub(crate) async fn refresh_stand_ins(client: &Client) -> Result<(), Error> {
    let definitions = Resource::of::<CustomResourceDefinition>();
    for crd in client.list_metadata(&definitions.collection(""), keys::CLUSTER_POLICY_ID).await? {
        if crd["metadata"]["annotations"][keys::IN_MEMBERS].is_string() {
            client.patch(&definitions, &Key::in_json(&crd), "", &json!({})).await?;
        }
    }
    Ok(())
}

/// `webhook` makes a webhook from its name and its rule.
pub(crate) fn webhooks(webhook: impl Fn(&str, &Value) -> Value) -> [Value; 3] {
    let has =
        |object: &str, key: &str| format!("{object} != null && {object}.metadata.?annotations[?'{key}'].hasValue()");
    let (is_convoys, is_shared) = (has("oldObject", keys::INSTALLED_HASH), has("oldObject", keys::IN_MEMBERS));
    let rule = |operations: [&str; 2], group: &str, resource: &str| json!({"operations": operations, "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]});
    let conditions = |expression: String| json!([{"name": "applies", "expression": expression}]);
    let for_claimed = |group: &str, resource: &str, names_server: &str| {
        let mut claimed = webhook(&format!("claimed.{resource}"), &rule(["CREATE", "UPDATE"], group, resource));
        claimed["objectSelector"] =
            json!({"matchExpressions": [{"key": keys::CLUSTER_POLICY_ID, "operator": "Exists"}]});
        claimed["matchConditions"] = conditions(format!(
            "!has(object.metadata.deletionTimestamp) && !({is_convoys}) && (object.spec.{names_server}.hasValue() || {is_shared})"
        ));
        claimed
    };
    let mut own = webhook("own.apiservices", &rule(["UPDATE", "DELETE"], "apiregistration.k8s.io", "apiservices"));
    own["matchConditions"] = conditions(format!("{is_convoys} && (object != null || {is_shared})"));
    // Convoy must be able to register, and to be uninstalled, while no replica answers.
    own["failurePolicy"] = "Ignore".into();
    [
        for_claimed("apiregistration.k8s.io", "apiservices", "?service"),
        for_claimed("apiextensions.k8s.io", "customresourcedefinitions", "?conversion.?webhook"),
        own,
    ]
}
