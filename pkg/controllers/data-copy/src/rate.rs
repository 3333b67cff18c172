//! Limits the bytes that all copies send together.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A copy may be this far ahead, so that it does not sleep after every frame.
const BURST: Duration = Duration::from_millis(50);

pub(crate) struct RateLimit {
    bytes_per_second: u64,
    /// When the bytes that were sent so far will have been paid for.
    paid_until: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, paid_until: Instant::now().into() }
    }

    pub async fn take(&self, bytes: u64) {
        let Some(nanos) = bytes.saturating_mul(1_000_000_000).checked_div(self.bytes_per_second) else { return };
        let now = Instant::now();
        let due = {
            let mut paid_until = self.paid_until.lock();
            *paid_until = now.max(*paid_until) + Duration::from_nanos(nanos);
            *paid_until
        };
        if due > now + BURST {
            tokio::time::sleep_until(due - BURST / 2).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn all_copies_share_the_rate_and_save_none_up() {
        for (rate, expected) in [(1000, 9_950..=10_000), (0, 0..=0)] {
            let limit = RateLimit::new(rate);
            tokio::time::sleep(Duration::from_hours(1)).await;
            let copy = async || {
                for _ in 0..500 {
                    limit.take(10).await;
                }
            };
            let started = Instant::now();
            tokio::join!(copy(), copy());
            assert!(expected.contains(&started.elapsed().as_millis()), "{:?}", started.elapsed());
        }
    }
}
