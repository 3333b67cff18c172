//! ResourceInterpreterCustomization and ResourceInterpreterWebhookConfiguration, which configure how Convoy interprets
//! a kind.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GroupVersionKind, ObjectMeta};

/// One question about an object that a script or a webhook can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InterpreterOperation {
    InterpretReplica,
    InterpretComponent,
    ReviseReplica,
    Retain,
    InterpretStatus,
    AggregateStatus,
    InterpretHealth,
    InterpretDependency,
}

impl InterpreterOperation {
    pub const ALL: [Self; 8] = [
        Self::InterpretReplica,
        Self::InterpretComponent,
        Self::ReviseReplica,
        Self::Retain,
        Self::InterpretStatus,
        Self::AggregateStatus,
        Self::InterpretHealth,
        Self::InterpretDependency,
    ];

    /// The operation's name, as written in a webhook's rules.
    pub fn name(self) -> &'static str {
        self.spellings()[0]
    }

    /// The field of `spec.customizations` that holds its script.
    pub fn field(self) -> &'static str {
        self.spellings()[1]
    }

    /// The Lua function that its script defines.
    pub fn function(self) -> &'static str {
        self.spellings()[2]
    }

    fn spellings(self) -> [&'static str; 3] {
        match self {
            Self::InterpretReplica => ["InterpretReplica", "replicaResource", "GetReplicas"],
            Self::InterpretComponent => ["InterpretComponent", "componentResource", "GetComponents"],
            Self::ReviseReplica => ["ReviseReplica", "replicaRevision", "ReviseReplica"],
            Self::Retain => ["Retain", "retention", "Retain"],
            Self::InterpretStatus => ["InterpretStatus", "statusReflection", "ReflectStatus"],
            Self::AggregateStatus => ["AggregateStatus", "statusAggregation", "AggregateStatus"],
            Self::InterpretHealth => ["InterpretHealth", "healthInterpretation", "InterpretHealth"],
            Self::InterpretDependency => ["InterpretDependency", "dependencyInterpretation", "GetDependencies"],
        }
    }
}

impl fmt::Display for InterpreterOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A kind, and the scripts that interpret it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "ResourceInterpreterCustomization", shortname = "ric")]
#[kube(doc = "Tells in Lua how to count, divide, retain, summarize and judge the objects of one kind.")]
#[kube(printcolumn = r#"{"name":"TARGET-API-VERSION","type":"string","jsonPath":".spec.target.apiVersion"}"#)]
#[kube(printcolumn = r#"{"name":"TARGET-KIND","type":"string","jsonPath":".spec.target.kind"}"#)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
pub struct CustomizationSpec {
    pub target: GroupVersionKind,
    pub customizations: CustomizationScripts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomizationScripts {
    /// GetReplicas(object) returns how many replicas it wants, and what each needs.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replica_resource: Option<LuaScript>,
    /// GetComponents(object) returns the name, replicas and needs of each of its pod templates.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub component_resource: Option<LuaScript>,
    /// ReviseReplica(object, replicas) returns the object with one cluster's share.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replica_revision: Option<LuaScript>,
    /// Retain(desired, observed) returns the object to write, with what the member chose kept.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub retention: Option<LuaScript>,
    /// ReflectStatus(observed) returns the status to report to the hub.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub status_reflection: Option<LuaScript>,
    /// AggregateStatus(object, items) returns the object with a status for all clusters.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub status_aggregation: Option<LuaScript>,
    /// InterpretHealth(observed) returns true or false.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub health_interpretation: Option<LuaScript>,
    /// GetDependencies(object) returns the objects that must go with it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dependency_interpretation: Option<LuaScript>,
}

impl CustomizationScripts {
    /// An empty script counts as none.
    pub fn get(&self, operation: InterpreterOperation) -> Option<&str> {
        let script = match operation {
            InterpreterOperation::InterpretReplica => &self.replica_resource,
            InterpreterOperation::InterpretComponent => &self.component_resource,
            InterpreterOperation::ReviseReplica => &self.replica_revision,
            InterpreterOperation::Retain => &self.retention,
            InterpreterOperation::InterpretStatus => &self.status_reflection,
            InterpreterOperation::AggregateStatus => &self.status_aggregation,
            InterpreterOperation::InterpretHealth => &self.health_interpretation,
            InterpreterOperation::InterpretDependency => &self.dependency_interpretation,
        };
        script.as_ref().map(|script| script.lua_script.as_str()).filter(|source| !source.is_empty())
    }

    pub fn defined(&self) -> impl Iterator<Item = (InterpreterOperation, &str)> {
        InterpreterOperation::ALL.into_iter().filter_map(|operation| Some((operation, self.get(operation)?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LuaScript {
    /// Lua 5.1 that defines the operation's function as a global.
    pub lua_script: String,
}

/// Names HTTPS servers that interpret kinds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceInterpreterWebhookConfiguration {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Of those that match a question, only the first by name is asked.
    pub webhooks: Vec<InterpreterWebhook>,
}

/// Implemented by hand, because the kind has no `spec` and the `CustomResource` derive needs one.
impl k8s_openapi::Resource for ResourceInterpreterWebhookConfiguration {
    const API_VERSION: &'static str = "config.karmada.io/v1alpha1";
    const GROUP: &'static str = "config.karmada.io";
    const KIND: &'static str = "ResourceInterpreterWebhookConfiguration";
    const VERSION: &'static str = "v1alpha1";
    const URL_PATH_SEGMENT: &'static str = "resourceinterpreterwebhookconfigurations";
    type Scope = k8s_openapi::ClusterResourceScope;
}

impl k8s_openapi::Metadata for ResourceInterpreterWebhookConfiguration {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterpreterWebhook {
    /// A domain name, such as widgets.example.com.
    pub name: String,
    pub client_config: WebhookClientConfig,
    /// The webhook is asked what any one rule matches.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub rules: Vec<WebhookRule>,
    /// From 1 to 30; 10 if absent.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub timeout_seconds: Option<i32>,
    /// Must include v1alpha1.
    pub interpreter_context_versions: Vec<String>,
}

/// Has either a URL or a service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookClientConfig {
    /// HTTPS, with no user, query or fragment.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub service: Option<WebhookService>,
    /// The PEM certificates to trust, in base64. The system's are trusted if absent.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("format" = "byte"))]
    pub ca_bundle: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookService {
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub path: Option<String>,
    /// 443 if absent.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub port: Option<i32>,
}

/// Each list holds exact values, or only `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookRule {
    pub operations: Vec<String>,
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub kinds: Vec<String>,
}
