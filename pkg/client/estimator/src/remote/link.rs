//! The state of one cluster's estimator: its connection, or the backoff after a failure. Time is an argument.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::OnceCell;

use super::connection::{Connection, Failure};
use super::directory::Address;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF).without_max_times();

/// Filled by the first of the calls that share it.
pub(super) type Slot = Arc<OnceCell<Connection>>;

#[derive(Default)]
pub(super) struct Link {
    addresses: Vec<Address>,
    slot: Slot,
    /// While the estimator is down: the delays still to come, and when the current delay ends.
    backoff: Option<(ExponentialBackoff, Instant)>,
    complaint: String,
}

impl Link {
    /// The connection for a call, or `None` during a backoff. When a backoff ends, a single call tries the estimator.
    pub fn begin(&mut self, addresses: &[Address], now: Instant, timeout: Duration) -> Option<Slot> {
        if self.addresses != addresses {
            *self = Self { addresses: addresses.to_vec(), ..Self::default() };
        }
        match &mut self.backoff {
            Some((_, end)) if now < *end => return None,
            Some((_, end)) => *end = now + timeout,
            None => {}
        }
        if self.slot.get().is_some_and(Connection::is_closed) {
            self.slot = Slot::default();
        }
        Some(self.slot.clone())
    }

    /// Records how a call ended. Returns its failure if that differs from the previous call's.
    pub fn end(&mut self, slot: &Slot, failure: Option<&Failure>, now: Instant) -> Option<&str> {
        // Calls that fail together count once.
        if !Arc::ptr_eq(slot, &self.slot) {
            return None;
        }
        if let Some(Failure::Down(_)) = failure {
            let mut delays = self.backoff.take().map_or_else(|| BACKOFF.build(), |(delays, _)| delays);
            let end = now + delays.next().unwrap_or(MAX_BACKOFF);
            self.backoff = Some((delays, end));
            self.slot = Slot::default();
        } else {
            self.backoff = None;
        }
        let complaint = failure.map(ToString::to_string).unwrap_or_default();
        let is_news = !complaint.is_empty() && complaint != self.complaint;
        self.complaint = complaint;
        is_news.then_some(&self.complaint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);

    fn at(port: u16) -> [Address; 1] {
        [Address { host: "localhost".into(), port }]
    }

    fn down() -> Failure {
        Failure::Down("connection refused".into())
    }

    #[test]
    fn pauses_double_up_to_a_limit_and_end_with_an_answer() {
        let (mut link, mut now) = (Link::default(), Instant::now());
        for millis in [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
            let slot = link.begin(&at(1), now, TIMEOUT).unwrap();
            assert_eq!(link.end(&slot, Some(&down()), now).is_some(), millis == 500, "only the first is news");
            assert!(link.begin(&at(1), now + Duration::from_millis(millis - 1), TIMEOUT).is_none());
            now += Duration::from_millis(millis);
        }
        let trial = link.begin(&at(1), now, TIMEOUT).unwrap();
        assert!(link.begin(&at(1), now, TIMEOUT).is_none(), "one call tries alone");
        link.end(&trial, None, now);
        assert!(link.begin(&at(1), now, TIMEOUT).is_some_and(|slot| Arc::ptr_eq(&slot, &trial)));
    }

    #[test]
    fn calls_that_fail_together_count_once() {
        let (mut link, now) = (Link::default(), Instant::now());
        for slot in [(); 3].map(|()| link.begin(&at(1), now, TIMEOUT).unwrap()) {
            link.end(&slot, Some(&down()), now);
        }
        assert!(link.begin(&at(1), now + FIRST_BACKOFF, TIMEOUT).is_some());
    }

    #[test]
    fn a_refusal_starts_no_pause_and_a_new_address_ends_one() {
        let (mut link, now) = (Link::default(), Instant::now());
        let slot = link.begin(&at(1), now, TIMEOUT).unwrap();
        link.end(&slot, Some(&Failure::Refused("no such method".into())), now);
        let slot = link.begin(&at(1), now, TIMEOUT).unwrap();
        link.end(&slot, Some(&down()), now);
        assert!(link.begin(&at(1), now, TIMEOUT).is_none() && link.begin(&at(2), now, TIMEOUT).is_some());
    }
}
