//! What a reconcile returns: when to reconcile the key again, or why it failed.

use std::time::Duration;

use jiff::Timestamp;

use crate::{Error, Priority};

/// What the queue does with a key after a successful reconcile. A change to a watched object always enqueues it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Action {
    pub(super) requeue: Option<(Duration, Priority)>,
}

impl Action {
    /// Reconcile the key again only when something changes.
    pub fn await_change() -> Self {
        Self::default()
    }

    /// Reconcile the key again after this delay, even if nothing changes.
    pub fn requeue(priority: Priority, delay: Duration) -> Self {
        Self { requeue: Some((delay, priority)) }
    }

    /// Reconcile the key again at a deadline, such as the end of a grace period. With no deadline, await a change.
    pub fn requeue_at(deadline: Option<Timestamp>) -> Self {
        let delay = |deadline| Duration::try_from(Timestamp::now().duration_until(deadline)).unwrap_or_default();
        Self { requeue: deadline.map(|deadline| (delay(deadline), Priority::Fresh)) }
    }

    /// Combines the actions of two steps of one reconcile. The earlier requeue is enough, because the next reconcile
    /// runs both steps again.
    pub fn or_sooner(self, other: Self) -> Self {
        Self { requeue: self.requeue.into_iter().chain(other.requeue).min_by_key(|(delay, _)| *delay) }
    }
}

impl From<()> for Action {
    fn from((): ()) -> Self {
        Self::await_change()
    }
}

/// Why a reconcile failed, sorted by who can fix it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReconcileError {
    /// A request to an API server failed. The key is retried with backoff.
    #[error(transparent)]
    Api(#[from] Error),
    /// Something other than a request failed, and may work later, such as an interpreter webhook. The key is retried
    /// with backoff.
    #[error("{0}")]
    Transient(String),
    /// An object's spec is at fault. A retry would fail in the same way, so the key waits for an edit.
    #[error("{0}")]
    Terminal(String),
}

impl ReconcileError {
    pub fn transient(cause: impl std::fmt::Display) -> Self {
        Self::Transient(cause.to_string())
    }

    pub fn terminal(cause: impl std::fmt::Display) -> Self {
        Self::Terminal(cause.to_string())
    }

    /// Whether a write was planned from a cache that was behind. That is routine, and no user needs to hear of it.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_stale())
    }

    /// The same for every key that fails in one outage, although a server's messages may name the object.
    pub(crate) fn cause(&self) -> String {
        match self {
            Self::Api(Error::Api(status)) if matches!(status.code, 401 | 429 | 500..) => status.code.to_string(),
            _ => self.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earlier_of_two_requeues_stands() {
        let [soon, late] = [1, 9].map(|seconds| Action::requeue(Priority::Resync, Duration::from_secs(seconds)));
        assert_eq!([late.or_sooner(soon), soon.or_sooner(late), Action::await_change().or_sooner(soon)], [soon; 3]);
        assert_eq!(Action::requeue_at(Some(Timestamp::UNIX_EPOCH)), Action::requeue(Priority::Fresh, Duration::ZERO));
        assert_eq!(Action::requeue_at(None), Action::await_change());
    }

    #[test]
    fn an_outage_is_one_cause_and_each_refusal_is_its_own() {
        let cause = |code: u16, object: &str| {
            let body = format!(r#"{{"message": "cannot write {object}"}}"#);
            ReconcileError::from(Error::from_response(code.try_into().unwrap(), body.as_bytes())).cause()
        };
        assert_eq!(cause(503, "web"), cause(503, "db"));
        assert_ne!(cause(422, "web"), cause(422, "db"));
    }
}
