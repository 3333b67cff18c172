//! The inputs on which one script ran out of time or memory. The script is not run on such an input again until a
//! backoff has passed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Short, because a sound script can run out of time on a machine that is briefly overloaded.
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_mins(10);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF).without_max_times();
const MAX_INPUTS: usize = 1024;

struct Overrun {
    problem: String,
    backoff: ExponentialBackoff,
    until: Instant,
}

/// By the hash of the input.
#[derive(Default)]
pub struct Overruns(HashMap<u64, Overrun>);

impl Overruns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What went wrong with this input, for as long as its backoff lasts.
    pub fn recall(&self, input: u64, now: Instant) -> Option<&str> {
        self.0.get(&input).filter(|overrun| now < overrun.until).map(|overrun| overrun.problem.as_str())
    }

    pub fn record(&mut self, input: u64, problem: String, now: Instant) {
        let mut backoff = self.0.remove(&input).map_or_else(|| BACKOFF.build(), |last| last.backoff);
        let until = now + backoff.next().unwrap_or(MAX_BACKOFF);
        if self.0.len() >= MAX_INPUTS
            && let Some(stalest) = self.0.iter().min_by_key(|(_, overrun)| overrun.until).map(|(input, _)| *input)
        {
            self.forget(stalest);
        }
        self.0.insert(input, Overrun { problem, backoff, until });
    }

    pub fn forget(&mut self, input: u64) {
        self.0.remove(&input);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_holds_for_that_input_alone() {
        let (mut overruns, mut now) = (Overruns::default(), Instant::now());
        for seconds in [10, 20, 40, 80, 160, 320, 600, 600] {
            overruns.record(1, "too slow".to_owned(), now);
            assert_eq!(overruns.recall(1, now + Duration::from_secs(seconds - 1)), Some("too slow"));
            assert_eq!(overruns.recall(2, now), None);
            now += Duration::from_secs(seconds);
            assert_eq!(overruns.recall(1, now), None);
        }
    }

    #[test]
    fn the_oldest_inputs_make_room_for_new_ones() {
        let (mut overruns, start) = (Overruns::default(), Instant::now());
        for input in 0..1100 {
            overruns.record(input, String::new(), start + Duration::from_millis(input));
        }
        assert_eq!(overruns.0.len(), MAX_INPUTS);
        assert_eq!((overruns.recall(0, start), overruns.recall(1099, start)), (None, Some("")));
    }
}
