//! The admission webhooks. Each decodes an AdmissionReview, calls `convoy_admission` and encodes the result.

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use convoy_admission::{AdmissionError, Context};
use convoy_api::Author;
use convoy_api::ResourceInterpreterCustomization;
use convoy_features::Gates;
use convoy_runtime::{Client, Resource, metrics};
use http::StatusCode;
use jiff::Timestamp;
use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::aggregated::is_aggregated;

pub const MUTATE_PATH: &str = "/admission/mutate";
/// The API server calls this path in place of [`MUTATE_PATH`] when a fleet administrator writes a namespaced policy.
pub const MUTATE_AS_ADMINISTRATOR_PATH: &str = "/admission/mutate-as-administrator";
pub const VALIDATE_PATH: &str = "/admission/validate";
pub const PROTECT_PATH: &str = "/admission/protect";

static REVIEWS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("convoy_admission_reviews_total", "Admission reviews", &["webhook", "result"]));
static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("controller_runtime_webhook_requests_total", "Admission reviews answered", &["webhook", "code"])
});

#[derive(Deserialize)]
pub(crate) struct Review {
    pub request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    uid: String,
    #[serde(default)]
    pub object: Value,
    pub old_object: Option<Value>,
    #[serde(default)]
    pub options: Value,
    #[serde(default)]
    user_info: Author,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

/// The hub's settings that affect admission.
pub struct Admission {
    pub gates: Gates,
    /// Whether a ClusterTaintPolicy may use the effect `NoExecute`. If `None`, the feature gate `Failover` decides.
    pub allows_no_execute: Option<bool>,
    pub enforces_quota: bool,
}

pub(crate) fn routes(settings: Admission, hub: Client) -> Router {
    let validate = move |settings, review| validate(hub.clone(), settings, review);
    let routes = Router::new()
        .route(MUTATE_PATH, post(|settings, review| async { mutate(settings, review, false) }))
        .route(MUTATE_AS_ADMINISTRATOR_PATH, post(|settings, review| async { mutate(settings, review, true) }))
        .route(VALIDATE_PATH, post(validate));
    routes.route(PROTECT_PATH, post(protect)).with_state(Arc::new(settings))
}

fn context(settings: &Admission) -> Context {
    Context::new(&settings.gates, uuid::Uuid::new_v4().to_string(), Timestamp::now())
        .allowing_no_execute(settings.allows_no_execute)
}

fn mutate(
    State(settings): State<Arc<Admission>>,
    Json(Review { request }): Json<Review>,
    is_fleet_administrator: bool,
) -> Json<Value> {
    let context = context(&settings).requested_by(Author { is_fleet_administrator, ..request.user_info.clone() });
    let mut defaulted = request.object.clone();
    convoy_admission::default(&mut defaulted, request.old_object.as_ref(), &context);
    patched(MUTATE_PATH, &request, &defaulted)
}

/// Allows the request, with `object` in place of its own.
pub(crate) fn patched(webhook: &str, request: &Request, object: &Value) -> Json<Value> {
    let patch = json_patch::diff(&request.object, object);
    let encoded = base64::engine::general_purpose::STANDARD.encode(json!(patch).to_string());
    answer(webhook, request, Ok(json!({"patchType": "JSONPatch", "patch": encoded})))
}

async fn validate(
    hub: Client,
    State(settings): State<Arc<Admission>>,
    Json(Review { request }): Json<Review>,
) -> Result<Json<Value>, (StatusCode, String)> {
    let context = context(&settings);
    let customizations = Resource::of::<ResourceInterpreterCustomization>();
    if request.object["kind"] == "ResourceBinding" && settings.enforces_quota {
        let refusal = crate::quota::refusal_of(&hub, &request.object, request.old_object.as_ref()).await;
        if let Some(cause) = refusal.map_err(unavailable)? {
            return Ok(answer(VALIDATE_PATH, &request, Err(AdmissionError::OverQuota(cause))));
        }
    }
    if request.object["kind"] != customizations.kind {
        return Ok(judge(&request, &context));
    }
    // List the customizations from the API server, since a replica that is not the leader has no cache.
    let stored: List<_> = hub.get_path(&customizations.collection("")).await.map_err(unavailable)?;
    let context = context.with_customizations(stored.items);
    // Compiling a script may block until a running script ends, so keep it off the async threads.
    tokio::task::spawn_blocking(move || judge(&request, &context)).await.map_err(unavailable)
}

fn judge(request: &Request, context: &Context) -> Json<Value> {
    let verdict = convoy_admission::validate(&request.object, request.old_object.as_ref(), context);
    let warnings = |()| json!({"warnings": convoy_admission::warnings(&request.object, context)});
    answer(VALIDATE_PATH, request, verdict.map(warnings))
}

pub(crate) fn unavailable(error: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the object against the stored ones: {error}"))
}

async fn protect(Json(Review { request }): Json<Review>) -> Json<Value> {
    let labels = request.old_object.as_ref().and_then(|old| Deserialize::deserialize(&old["metadata"]["labels"]).ok());
    answer(PROTECT_PATH, &request, convoy_admission::check_deletion(&labels.unwrap_or_default()).map(|()| json!({})))
}

fn answer(webhook: &str, request: &Request, verdict: Result<Value, AdmissionError>) -> Json<Value> {
    let allowed = verdict.is_ok();
    REVIEWS.with_label_values(&[webhook, if allowed { "allowed" } else { "denied" }]).inc();
    // A denial is also sent with HTTP status 200.
    REQUESTS.with_label_values(&[webhook, "200"]).inc();
    // Clients expect the aggregated kinds to behave like built-in kinds, which the API server rejects as Invalid rather
    // than Forbidden.
    let (code, reason) = match verdict {
        _ if is_aggregated(&request.object) => (422, "Invalid"),
        Err(AdmissionError::OverQuota(_)) => (403, convoy_quota::EXCEEDED),
        _ => (403, "Forbidden"),
    };
    let mut response = verdict
        .unwrap_or_else(|refusal| json!({"status": {"code": code, "reason": reason, "message": refusal.to_string()}}));
    response["uid"] = request.uid.as_str().into();
    response["allowed"] = allowed.into();
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
