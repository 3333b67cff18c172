//! Interpreter webhooks: which operations a webhook handles, the request that it is sent, and what its response must
//! hold.

use std::sync::Arc;

use base64::Engine;
use convoy_api::{InterpreterOperation, InterpreterWebhook, WebhookRule, split_api_version};
use json_patch::PatchOperation;
use serde_json::{Value, json};

use crate::answer::Response;
use crate::native::fields::text;
use crate::question::Request;

const API_VERSION: &str = "config.karmada.io/v1alpha1";
const KIND: &str = "ResourceInterpreterContext";
/// A webhook's error message is cut to this length, because it is copied into conditions.
const MAX_MESSAGE_CHARS: usize = 500;
/// The limit on a patched object. It is twice the size of the largest object that the API server stores.
const MAX_PATCHED_BYTES: usize = 3 << 20;
const MAX_RELOCATIONS: usize = 100;
const MAX_PATH_DEPTH: usize = 100;

/// Carries a request to a webhook, and waits for the response.
pub trait WebhookTransport: Send + Sync {
    /// Both bodies are JSON. An error must not quote either body, since the object may be a Secret.
    fn post(&self, webhook: &InterpreterWebhook, request: Vec<u8>) -> Result<Vec<u8>, String>;
}

pub struct Hook {
    /// The names of the configuration and of the webhook, as `configuration/webhook`.
    pub name: String,
    pub webhook: InterpreterWebhook,
    pub transport: Option<Arc<dyn WebhookTransport>>,
}

fn lists(values: &[String], wanted: &str) -> bool {
    values.iter().any(|value| value == "*" || value == wanted)
}

pub fn covers(rule: &WebhookRule, api_version: &str, kind: &str) -> bool {
    let (group, version) = split_api_version(api_version);
    lists(&rule.kinds, kind) && lists(&rule.api_groups, group) && lists(&rule.api_versions, version)
}

impl Hook {
    pub fn answers(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> bool {
        let mut rules = self.webhook.rules.iter();
        rules.any(|rule| covers(rule, api_version, kind) && lists(&rule.operations, operation.name()))
    }

    pub fn ask(&self, question: &Request<'_>) -> Result<Response, String> {
        let transport = self.transport.as_ref().ok_or("webhooks are called only by a running hub or agent")?;
        let uid = uuid::Uuid::new_v4().to_string();
        let body = transport.post(&self.webhook, request(question, &uid).to_string().into_bytes())?;
        read(question, response(&body, &uid)?)
    }
}

fn request(question: &Request<'_>, uid: &str) -> Value {
    let (api_version, kind) = question.kind();
    let metadata = &question.object["metadata"];
    let (group, version) = split_api_version(api_version);
    let mut request = json!({
        "uid": uid,
        "kind": {"group": group, "version": version, "kind": kind},
        "name": text(&metadata["name"]),
        "operation": question.operation.name(),
        "object": question.object,
        "replicas": 0,
    });
    let argument_field = match question.operation {
        InterpreterOperation::Retain => "observedObject",
        InterpreterOperation::ReviseReplica => "replicas",
        _ => "aggregatedStatus",
    };
    for (field, value) in [("namespace", metadata.get("namespace")), (argument_field, question.argument)] {
        if let Some(value) = value.filter(|value| !value.is_null()) {
            request[field] = value.clone();
        }
    }
    json!({"apiVersion": API_VERSION, "kind": KIND, "request": request})
}

/// The `response` field of a body, if it answers the request with this uid and reports success.
fn response(body: &[u8], uid: &str) -> Result<Value, String> {
    let mut context: Value =
        serde_json::from_slice(body).map_err(|error| format!("the answer is not JSON: {error}"))?;
    // Servers built on Karmada's library leave out apiVersion and kind, so those are not checked.
    let response = context.get_mut("response").filter(|response| response.is_object()).map(Value::take);
    let response = response.ok_or("the answer has no response")?;
    if response["uid"] != uid {
        return Err("response.uid is not that of the request".to_owned());
    }
    match (&response["successful"], &response["status"]) {
        (Value::Bool(true), _) => Ok(response),
        (_, status @ Value::Object(_)) => {
            let message: String = text(&status["message"]).chars().take(MAX_MESSAGE_CHARS).collect();
            Err(format!("refused with code {}: {message}", status["code"].as_i64().unwrap_or_default()))
        }
        _ => Err("response.successful is not true, and there is no response.status to say why".to_owned()),
    }
}

fn read(question: &Request<'_>, mut response: Value) -> Result<Response, String> {
    let mut required = |field: &str| match response[field].take() {
        Value::Null => Err(format!("response.{field} is missing")),
        value => Ok(value),
    };
    let values = match question.operation {
        InterpreterOperation::InterpretReplica => vec![required("replicas")?, response["replicaRequirements"].take()],
        InterpreterOperation::InterpretComponent => vec![response["components"].take()],
        InterpreterOperation::InterpretDependency => vec![required("dependencies").unwrap_or_else(|_| json!([]))],
        InterpreterOperation::InterpretStatus => vec![required("rawStatus")?],
        InterpreterOperation::InterpretHealth => vec![required("healthy")?],
        InterpreterOperation::ReviseReplica | InterpreterOperation::Retain | InterpreterOperation::AggregateStatus => {
            vec![patched(question.object, &response)?]
        }
    };
    Ok(values.into())
}

fn patched(object: &Value, response: &Value) -> Result<Value, String> {
    let mut object = object.clone();
    let encoded = match (&response["patch"], &response["patchType"]) {
        (Value::Null, Value::Null) => return Ok(object),
        (Value::String(encoded), patch_type) if patch_type == "JSONPatch" => encoded,
        _ => return Err("the response needs both a patch and patchType JSONPatch, or neither".to_owned()),
    };
    let bytes = base64::engine::general_purpose::STANDARD.decode(encoded);
    let patch = bytes.ok().and_then(|bytes| serde_json::from_slice::<json_patch::Patch>(&bytes).ok());
    let patch = patch.ok_or("response.patch is not a JSON patch in base64")?;
    // Each `copy` step can double the object's size and each `move` step can deepen it, so the object is checked
    // against the limits after each of them.
    let relocates = |step: &PatchOperation| matches!(step, PatchOperation::Copy(_) | PatchOperation::Move(_));
    if patch.iter().filter(|step| relocates(step)).count() > MAX_RELOCATIONS {
        return Err(format!("response.patch has more than {MAX_RELOCATIONS} copy and move steps"));
    }
    if patch.iter().any(|step| step.path().count() > MAX_PATH_DEPTH) {
        return Err(format!("response.patch has a path deeper than {MAX_PATH_DEPTH} levels"));
    }
    for (step, position) in patch.chunks(1).zip(1..) {
        json_patch::patch(&mut object, step)
            .map_err(|error| format!("step {position} of response.patch fails at {}: {}", error.path, error.kind))?;
        if step.iter().any(relocates) {
            let text = object.to_string();
            if text.len() > MAX_PATCHED_BYTES || serde_json::from_str::<Value>(&text).is_err() {
                return Err(format!("step {position} of response.patch makes the object too large or too deep"));
            }
        }
    }
    Ok(object)
}
