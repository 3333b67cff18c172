//! Why a job goes on waiting.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_scheduler::{Estimate, Explanation, Failure, Limit, Reason, Standing, Withheld};

/// The `Scheduled` condition of a waiting job.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
    /// What the message says apart from its numbers. A job is told again only when this changes, or each job that finishes
    /// would cost a write for all that wait.
    pub(crate) cause: String,
    /// The clusters that the job may use, each with what it has for the job.
    pub(crate) clusters: BTreeMap<Arc<str>, Estimate>,
}

impl Refusal {
    pub(crate) fn of(Failure { reason, message }: Failure, explanation: Explanation) -> Self {
        let clusters = explanation.clusters.into_iter().filter_map(|verdict| match verdict.standing {
            Standing::Candidate { free, .. } => Some((verdict.cluster, free?)),
            Standing::Refused(_) => None,
        });
        let mut refusal =
            Self { reason: reason.as_str(), cause: message.clone(), message, clusters: clusters.collect() };
        if reason != Reason::NoClusterFit {
            refusal.cause = refusal.shortage();
            refusal.message = format!("{}. {}", refusal.message.trim_end_matches('.'), refusal.cause);
        }
        refusal
    }

    pub(crate) fn over_quota(message: String) -> Self {
        Self {
            reason: convoy_quota::EXCEEDED,
            message,
            cause: convoy_quota::EXCEEDED.into(),
            clusters: BTreeMap::new(),
        }
    }

    /// For a job that has preempted others.
    pub(crate) fn awaiting_victims(self) -> Self {
        let cause = "It waits for the jobs that it has preempted to stop.".to_owned();
        Self { message: self.message.replace(&self.cause, &cause), cause, ..self }
    }

    fn shortage(&self) -> String {
        let mut counts = Vec::<(&Limit, usize)>::new();
        for limit in self.clusters.values().map(|it| &it.limit).filter(|it| !matches!(it, Limit::Withheld(_))) {
            match counts.iter_mut().find(|(other, _)| *other == limit) {
                Some((_, count)) => *count += 1,
                None => counts.push((limit, 1)),
            }
        }
        let commonest =
            counts.into_iter().max_by_key(|(_, count)| *count).map(|(limit, _)| format!(", limited by {limit}"));
        let notes = [
            (Withheld::Reserved, " Room is kept for a job that is ahead of it."),
            (Withheld::Unavailable, " A cluster that it may use is not Ready, or is paused."),
            (Withheld::Recalled, " It has been placed before, which rules out some clusters."),
        ];
        let notes: String = notes.into_iter().filter(|(why, _)| self.has(*why)).map(|(_, note)| note).collect();
        format!("It waits in the job queue{}.{notes}", commonest.unwrap_or_default())
    }

    pub(crate) fn has(&self, why: Withheld) -> bool {
        self.clusters.values().any(|estimate| estimate.limit == Limit::Withheld(why))
    }

    pub(crate) fn is_for_quota(&self) -> bool {
        self.reason == convoy_quota::EXCEEDED
    }

    pub(crate) fn has_no_cluster(&self) -> bool {
        self.reason == Reason::NoClusterFit.as_str()
    }

    /// Whether a job with these requests would take, in that cluster, what this job is short of.
    pub(crate) fn competes_with(&self, cluster: &str, requests: &convoy_api::ResourceList) -> bool {
        self.clusters.get(cluster).is_some_and(|estimate| match &estimate.limit {
            Limit::Resource(scarce) => requests.contains_key(scarce.name()),
            _ => true,
        })
    }
}
