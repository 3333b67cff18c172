//! The result of applying each Work, held in memory because the Work's status is written later.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_api::{Metadata, Receipt, Repair, Work};
use convoy_runtime::Key;
use convoy_work::apply::Outcome;

use crate::Member;

/// This many consecutive repairs are made without delay. Later repairs wait for `REPAIR_BACKOFF`.
const PROMPT_REPAIRS: usize = 5;
const MAX_REPAIR_BACKOFF: Duration = Duration::from_secs(30);
const REPAIR_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(MAX_REPAIR_BACKOFF)
    .without_max_times();
/// The backoff starts over when no repair has been needed for this long.
const BACKOFF_RESET: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub(crate) struct ApplyState {
    pub work_uid: String,
    pub generation: i64,
    /// An outcome for each manifest of that generation.
    pub outcomes: Vec<Outcome>,
    pub repairs: Repairs,
    /// The answer to the Work's dry run.
    pub acceptance: Option<Result<(), String>>,
    /// True once there is no leftover claim that the Work still has to take back.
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

/// Slows the repair of an object that something in the member keeps changing back. Otherwise Convoy and that writer
/// would overwrite each other in a tight loop.
#[derive(Clone, Default)]
pub(crate) struct Repairs {
    /// Who keeps changing which field, once repairs are being slowed.
    pub contested: Option<String>,
    /// The latest repairs by this process.
    made: Vec<Repair>,
    in_a_row: usize,
    last: Option<Instant>,
}

impl Repairs {
    /// Counts a repair that may be made now, or returns how long the repair must wait.
    pub fn admit(&mut self, now: Instant) -> Result<(), Duration> {
        let since = self.last.map_or(BACKOFF_RESET, |last| now - last);
        if since >= BACKOFF_RESET {
            self.in_a_row = 0;
        }
        let delay = match self.in_a_row.checked_sub(PROMPT_REPAIRS) {
            Some(excess) => REPAIR_BACKOFF.build().nth(excess).unwrap_or(MAX_REPAIR_BACKOFF),
            None => Duration::ZERO,
        };
        if let Some(rest) = delay.checked_sub(since).filter(|rest| !rest.is_zero()) {
            return Err(rest);
        }
        (self.in_a_row, self.last) = (self.in_a_row.saturating_add(1), Some(now));
        Ok(())
    }

    /// A fight is reported once, by its condition, so that it costs no write to the hub for each round.
    pub fn note(&mut self, cause: String) {
        if self.contested.is_none() {
            self.made = self.after(&[Repair { time: convoy_api::whole_seconds(jiff::Timestamp::now()), cause }]);
        }
    }

    /// The latest of these repairs and of the `others`.
    pub fn after(&self, others: &[Repair]) -> Vec<Repair> {
        let all: BTreeSet<_> = others.iter().chain(&self.made).collect();
        all.iter().skip(all.len().saturating_sub(PROMPT_REPAIRS)).map(|repair| (*repair).clone()).collect()
    }

    /// Forgets a fight that is over. Returns when to look again at one that is not.
    pub fn settle(&mut self, now: Instant) -> Option<Duration> {
        let rest = self.last.and_then(|last| BACKOFF_RESET.checked_sub(now - last)).filter(|rest| !rest.is_zero());
        self.contested.take_if(|_| rest.is_none());
        rest.filter(|_| self.contested.is_some())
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
        repairs.contested = Some("a controller".into());
        assert_eq!([repairs.settle(now), repairs.settle(now + BACKOFF_RESET)], [Some(BACKOFF_RESET), None]);
        assert_eq!(repairs.contested, None);
        assert!(repairs.admit(now + BACKOFF_RESET).is_ok() && repairs.admit(now + BACKOFF_RESET).is_ok());
    }
}
