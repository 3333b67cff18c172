//! The health of one of Kubernetes' own kinds that has no rule of its own.

use serde_json::Value;

use super::fields::condition;
use super::rollout::generation;

/// An object with no `Ready` condition is healthy. Otherwise the condition must be True. If the condition, or else the
/// status, has an `observedGeneration`, that must also have reached the object's generation.
pub fn is_ready(observed: &Value) -> bool {
    let status = &observed["status"];
    let ready = condition(status, convoy_api::READY);
    let seen = ready["observedGeneration"].as_i64().or(status["observedGeneration"].as_i64());
    ready.is_null() || (ready["status"] == "True" && seen.is_none_or(|seen| seen >= generation(observed)))
}
