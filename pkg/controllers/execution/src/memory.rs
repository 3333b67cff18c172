//! What is known of a Work ahead of its status, which is written later.

use std::time::{Duration, Instant};

use convoy_api::{Metadata, Receipt, Work};
use convoy_runtime::Key;
use convoy_work::apply::Outcome;

use crate::Member;

/// So many repairs in a row are made at once.
const PROMPT_REPAIRS: u32 = 5;
const MAX_REPAIR_BACKOFF: Duration = Duration::from_secs(30);
/// A run of repairs ends after this long without one.
const BACKOFF_RESET: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub(crate) struct ApplyState {
    pub work_uid: String,
    pub generation: i64,
    /// One for each manifest of that generation.
    pub outcomes: Vec<Outcome>,
    pub repairs: Repairs,
    /// The answer to the Work's dry run.
    pub acceptance: Option<Result<(), String>>,
    /// No claim that the Work once left waits to be taken back.
    pub has_its_claims: bool,
}

impl ApplyState {
    pub fn receipt(&self, work: &Work, ordinal: usize) -> Option<Receipt> {
        if let Some(outcome) = self.outcomes.get(ordinal) {
            return outcome.receipt.clone();
        }
        let mut stored = work.status.iter().flat_map(|status| &status.manifest_statuses);
        stored.find(|status| usize::try_from(status.identifier.ordinal) == Ok(ordinal))?.receipt.clone()
    }
}

impl Member {
    /// Empty for a Work that this process has not applied.
    pub(crate) fn apply_state(&self, work: &Work) -> ApplyState {
        let memory = self.memory.get(&Key::of(&work.metadata)).map(|memory| memory.clone());
        // A Work's generation goes back when the hub is restored from a snapshot.
        let is_of_work =
            |it: &ApplyState| it.work_uid == work.metadata.uid() && it.generation <= work.metadata.generation();
        memory.filter(is_of_work).unwrap_or_default()
    }
}

/// Slows the repair of an object that something in the member keeps changing back, so that the two do not spin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repairs {
    in_a_row: u32,
    last: Option<Instant>,
}

impl Repairs {
    /// Counts a repair, or says how long it must wait.
    pub fn admit(&mut self, now: Instant) -> Result<(), Duration> {
        let since = self.last.map_or(BACKOFF_RESET, |last| now - last);
        if since >= BACKOFF_RESET {
            self.in_a_row = 0;
        }
        let pause = self
            .in_a_row
            .checked_sub(PROMPT_REPAIRS)
            .map_or(Duration::ZERO, |excess| Duration::from_secs(2_u64.saturating_pow(excess)).min(MAX_REPAIR_BACKOFF));
        if let Some(rest) = pause.checked_sub(since).filter(|rest| !rest.is_zero()) {
            return Err(rest);
        }
        *self = Self { in_a_row: self.in_a_row.saturating_add(1), last: Some(now) };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_over_an_object_slows_down_and_calm_resets_it() {
        let (mut repairs, mut now) = (Repairs::default(), Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..12 {
            let pause = repairs.admit(now).err().unwrap_or_default();
            now += pause;
            assert!(pause.is_zero() || repairs.admit(now).is_ok());
            pauses.push(pause.as_secs());
        }
        assert_eq!(pauses, [0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 30, 30]);
        assert!(repairs.admit(now + BACKOFF_RESET).is_ok() && repairs.admit(now + BACKOFF_RESET).is_ok());
    }
}
