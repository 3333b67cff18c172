//! The `Ready` condition of a member, from a series of probes.

use std::time::{Duration, Instant};

use convoy_api::{Condition, READY};
use http::StatusCode;
use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    Answered(StatusCode),
    /// The member did not answer. The cause is only logged, because it varies too much for a condition's message.
    Silent(String),
    CannotConnect(String),
}

impl Probe {
    pub fn passed(&self) -> bool {
        *self == Self::Answered(StatusCode::OK)
    }

    pub fn condition(&self, now: Timestamp) -> Condition {
        let (reason, message) = match self {
            Self::Answered(StatusCode::OK) => {
                ("ClusterReady", "cluster is healthy and ready to accept workloads".into())
            }
            Self::Answered(StatusCode::UNAUTHORIZED) => (
                "ClusterUnauthorized",
                "cluster rejects the token of spec.secretRef; run `convoyctl rotate` with --cluster-kubeconfig".into(),
            ),
            Self::Answered(StatusCode::FORBIDDEN) => {
                ("ClusterForbidden", "cluster forbids the health check; restore the rights that join granted".into())
            }
            Self::Answered(code) => {
                ("ClusterNotReady", format!("cluster is reachable but its health check answered {code}"))
            }
            Self::Silent(_) => ("ClusterNotReachable", "cluster is not reachable".into()),
            Self::CannotConnect(cause) => {
                ("StatusCollectionFailed", format!("failed to create a ClusterClient: {cause}"))
            }
        };
        Condition::new(READY, self.passed(), reason, message, now)
    }
}

/// Changes a member's readiness only after the probes have disagreed with it for a threshold time, so that it does not
/// flap.
pub(crate) struct Damper {
    success_threshold: Duration,
    failure_threshold: Duration,
    ready: Option<bool>,
    contradicted_since: Option<Instant>,
}

impl Damper {
    pub fn new(success_threshold: Duration, failure_threshold: Duration) -> Self {
        Self { success_threshold, failure_threshold, ready: None, contradicted_since: None }
    }

    /// Whether the member counts as ready after a probe. The first probe is believed at once.
    pub fn observe(&mut self, passed: bool, started: Instant, now: Instant) -> bool {
        let threshold = if passed { self.success_threshold } else { self.failure_threshold };
        if self.ready == Some(!passed) && now - *self.contradicted_since.get_or_insert(started) < threshold {
            return !passed;
        }
        self.ready = Some(passed);
        self.contradicted_since = None;
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unbroken_run_changes_readiness() {
        let (mut damper, start) = (Damper::new(Duration::from_secs(20), Duration::from_secs(30)), Instant::now());
        let probes = "+--+----+-+++";
        let verdicts = probes.chars().zip(0..).map(|(probe, step)| {
            let now = start + Duration::from_secs(10) * step;
            if damper.observe(probe == '+', now, now) { '+' } else { '-' }
        });
        assert_eq!(verdicts.collect::<String>(), "+++++++-----+");
    }

    #[test]
    fn each_kind_of_failure_has_its_own_reason() {
        let answered = [401, 403, 500].map(|code| Probe::Answered(StatusCode::from_u16(code).unwrap()));
        let probes = answered.into_iter().chain([Probe::Silent(String::new()), Probe::CannotConnect(String::new())]);
        let conditions: Vec<_> = probes.map(|probe| probe.condition(Timestamp::UNIX_EPOCH)).collect();
        assert!(conditions.iter().all(|condition| !condition.is_true()));
        assert_eq!(
            conditions.iter().map(|condition| &condition.reason).collect::<std::collections::HashSet<_>>().len(),
            5
        );
    }
}
