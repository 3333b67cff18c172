//! The pod counts that can be derived from a member's status.

use convoy_api::split_api_version;
use serde_json::Value;

use crate::native::fields::number;

/// A count is `None` where the kind's status does not give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    /// The ready pods, of any revision.
    pub ready: Option<i32>,
    /// A lower bound on the available pods of the current revision.
    pub current: i32,
    /// An upper bound on the running pods.
    pub running: Option<i32>,
    /// Whether pods of an older revision remain. They can make a Deployment look healthy while the new pods fail.
    pub is_rolling: bool,
}

impl PodCounts {
    /// `status` is what [`crate::Interpreter::reflect_status`] gave.
    pub fn of(api_version: &str, kind: &str, status: &Value) -> Self {
        let count = |field: &str| i32::try_from(number(&status[field]).max(0)).unwrap_or(i32::MAX);
        let given = |field: &str| status[field].is_i64().then(|| count(field));
        match (split_api_version(api_version).0, kind) {
            ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
                let is_observed = number(&status["observedGeneration"]) >= number(&status["generation"]);
                let old = if kind == "Deployment" { (count("replicas") - count("updatedReplicas")).max(0) } else { 0 };
                Self {
                    ready: Some(count("readyReplicas")),
                    current: if is_observed { (count("availableReplicas") - old).max(0) } else { 0 },
                    running: Some(if is_observed { count("replicas") } else { i32::MAX }),
                    is_rolling: old > 0,
                }
            }
            ("batch", "Job") => Self { running: Some(count("active")), ..Self::default() },
            _ => Self { ready: given("readyReplicas"), running: given("replicas"), ..Self::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn old_pods_and_unobserved_generations_prove_nothing() {
        let mut status = json!({
            "generation": 2, "observedGeneration": 2,
            "replicas": 4, "updatedReplicas": 2, "readyReplicas": 3, "availableReplicas": 3,
        });
        let rolling = PodCounts { ready: Some(3), current: 1, running: Some(4), is_rolling: true };
        assert_eq!(PodCounts::of("apps/v1", "Deployment", &status), rolling);
        status["generation"] = 3.into();
        let unobserved = PodCounts { current: 0, running: Some(i32::MAX), ..rolling };
        assert_eq!(PodCounts::of("apps/v1", "Deployment", &status), unobserved);
        assert_eq!(PodCounts::of("example.test/v1", "Deployment", &json!({})), PodCounts::default());
    }
}
