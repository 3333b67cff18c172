//! Keeps an outage from filling the log. When an API server is down, every key and every watch fails for the same
//! cause, and one warning says all that there is to say.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A cause that lasts is logged again after this time, so that the log shows that it has not passed.
const REPEAT_AFTER: Duration = Duration::from_mins(5);

/// The causes that have been logged as warnings lately.
#[derive(Default)]
pub struct RecentWarnings(Mutex<HashMap<String, Instant>>);

impl RecentWarnings {
    /// Whether to log this cause as a warning now. If not, the caller logs it at debug level.
    pub fn is_due(&self, cause: String, now: Instant) -> bool {
        let mut logged = self.0.lock();
        if logged.get(&cause).is_some_and(|time| now - *time < REPEAT_AFTER) {
            return false;
        }
        // Expired causes are dropped only when the map would otherwise grow, so that many causes cost no scan each.
        if logged.len() == logged.capacity() {
            logged.retain(|_, time| now - *time < REPEAT_AFTER);
        }
        logged.insert(cause, now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_logged_once_until_it_has_lasted_a_while() {
        let (warnings, now) = (RecentWarnings::default(), Instant::now());
        let attempts = [("refused", now), ("refused", now), ("timed out", now), ("refused", now + REPEAT_AFTER)];
        assert_eq!(attempts.map(|(cause, time)| warnings.is_due(cause.into(), time)), [true, false, true, true]);
    }
}
