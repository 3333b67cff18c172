//! Makes a template's status say that a staged rollout is not done, or has failed, in the terms that kubectl reads.

use convoy_api::{RolloutPhase, RolloutStatus};
use serde_json::{Value, json};

use super::deployment::DEADLINE_EXCEEDED;
use super::fields::number;
use super::rollout::generation;

/// Edits `status` so that kubectl waits for an unfinished staged rollout, or reports a failed one. A change to an
/// override or a dependency does not increment the template's generation, so without this the members' old statuses
/// would look current.
pub fn reflect_rollout_in_status(template: &Value, status: &mut Value, rollout: &RolloutStatus) {
    let latest = generation(template);
    if rollout.phase == RolloutPhase::Complete && !rollout.has_failed_changes() || !status.is_object() {
        return;
    }
    let is_deployment = template["apiVersion"] == "apps/v1" && template["kind"] == "Deployment";
    if is_deployment && rollout.has_failed_changes() && rollout.template_generation == latest {
        let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] != "Progressing");
        conditions.push(json!({
            "type": "Progressing", "status": "False", "reason": DEADLINE_EXCEEDED, "message": rollout.message,
            "lastTransitionTime": rollout.since, "lastUpdateTime": rollout.since,
        }));
        status["conditions"] = conditions.into();
        status["observedGeneration"] = latest.into();
    } else if number(&status["observedGeneration"]) >= latest
        && let Value::Object(fields) = status
    {
        // The API server omits an `observedGeneration` of zero, so omit it here too.
        fields.remove("observedGeneration");
        if latest > 1 {
            fields.insert("observedGeneration".to_owned(), (latest - 1).into());
        }
    }
}
