//! Decides which run of a CronFederatedHPA rule is due. The stored `nextExecutionTime` is the cursor, so a restart
//! forgets nothing.

use convoy_api::{CronFederatedHpaRule, Execution, RuleHistory, whole_seconds};
use convoy_cron::{Schedule, time_zone};
use jiff::{SignedDuration, Timestamp};

/// How late a run may still be carried out. Any later, it could undo a change that a person has made since.
const GRACE: SignedDuration = SignedDuration::from_mins(5);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    Run(Timestamp),
    Missed(Timestamp),
}

/// Moves the cursor past `now`, and returns the run that has become due, if any. If several have, only the last is
/// returned.
pub fn advance(rule: &CronFederatedHpaRule, history: &mut RuleHistory, now: Timestamp) -> Result<Option<Due>, String> {
    let cursor = history.next_execution_time.take();
    trim(rule, history);
    if rule.suspend {
        return Ok(None);
    }
    let schedule = Schedule::new(&rule.schedule, time_zone(rule.time_zone.as_deref())?)?;
    // Start after the last recorded run, so that a run is not repeated if the clock was set back or a new leader's
    // clock is behind.
    let last_runs = [&history.successful_executions, &history.failed_executions].map(|runs| runs.first());
    history.next_execution_time =
        schedule.after(last_runs.iter().flatten().map(|run| run.schedule_time).fold(now, Timestamp::max));

    let from = |time: Timestamp| schedule.after(time.checked_sub(SECOND).ok()?);
    // A cursor that is not a run of the schedule was stored before the schedule was edited, and is ignored.
    let Some(cursor) = cursor.filter(|cursor| *cursor <= now && from(*cursor) == Some(*cursor)) else {
        return Ok(None);
    };
    let earliest = now.checked_sub(GRACE).map_or(cursor, |limit| limit.max(cursor));
    let runs = std::iter::successors(from(earliest), |run| schedule.after(*run));
    Ok(Some(runs.take_while(|run| *run <= now).last().map_or(Due::Missed(cursor), Due::Run)))
}

/// Adds a run that was due at `scheduled` to the history.
pub fn record(
    rule: &CronFederatedHpaRule,
    history: &mut RuleHistory,
    scheduled: Timestamp,
    outcome: Result<Execution, String>,
    now: Timestamp,
) {
    let (runs, run) = match outcome {
        Ok(applied) => (&mut history.successful_executions, applied),
        Err(message) => (&mut history.failed_executions, Execution { message, ..Execution::default() }),
    };
    runs.insert(0, Execution { schedule_time: scheduled, execution_time: whole_seconds(now), ..run });
    trim(rule, history);
}

fn trim(rule: &CronFederatedHpaRule, history: &mut RuleHistory) {
    history.successful_executions.truncate(rule.successful_history_limit.try_into().unwrap_or(0));
    history.failed_executions.truncate(rule.failed_history_limit.try_into().unwrap_or(0));
}
