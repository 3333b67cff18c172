use convoy_api::{CronFederatedHpaRule, Execution, RuleHistory};
use convoy_cron::{Schedule, time_zone};
use jiff::Timestamp;
use serde_json::json;

use crate::*;

fn time(text: &str) -> Timestamp {
    format!("2027-{text}Z").parse().unwrap()
}

fn rule(schedule: &str) -> CronFederatedHpaRule {
    serde_json::from_value(json!({"name": "up", "schedule": schedule, "timeZone": "Europe/Zurich"})).unwrap()
}

fn next_three(expression: &str, from: &str) -> Vec<String> {
    let schedule = Schedule::new(expression, time_zone(Some("Europe/Zurich")).unwrap()).unwrap();
    let runs = std::iter::successors(schedule.after(time(from)), |run| schedule.after(*run));
    runs.take(3).map(|run| run.strftime("%m-%d %H:%M").to_string()).collect()
}

#[test]
fn daylight_saving_neither_skips_nor_repeats_a_fixed_time() {
    assert_eq!(next_three("30 2 * * *", "03-27T00:00:00"), ["03-27 01:30", "03-28 01:00", "03-29 00:30"]);
    assert_eq!(next_three("30 2 * * *", "10-30T00:00:00"), ["10-30 00:30", "10-31 00:30", "11-01 01:30"]);
    assert_eq!(next_three("0 * * * *", "10-30T23:30:00"), ["10-31 00:00", "10-31 01:00", "10-31 02:00"]);
    assert_eq!(next_three("@15minutes", "01-01T00:00:00.5"), ["01-01 00:15", "01-01 00:30", "01-01 00:45"]);
    assert!(next_three("0 0 30 2 *", "01-01T00:00:00").is_empty());
}

#[test]
fn a_malformed_schedule_or_zone_is_explained() {
    for expression in ["", "* * *", "61 * * * *", "*/0 * * * *", "@often", "é é é é é", &"1,".repeat(999)] {
        let error = Schedule::new(expression, jiff::tz::TimeZone::UTC).err().expect(expression);
        assert!(error.starts_with("invalid cron format"), "{error}");
    }
    assert!(time_zone(Some("../../etc/passwd")).is_err());
}

#[test]
fn a_run_is_made_up_once_and_only_for_five_minutes() {
    let cursor = time("01-04T08:00:00");
    let due = |schedule, now| {
        let mut history = RuleHistory { next_execution_time: Some(cursor), ..RuleHistory::default() };
        let first = advance(&rule(schedule), &mut history, time(now)).unwrap();
        assert_eq!(advance(&rule(schedule), &mut history, time(now)), Ok(None));
        first
    };
    assert_eq!(due("0 9 * * *", "01-04T07:59:59.9"), None);
    assert_eq!(due("0 9 * * *", "01-04T08:00:00"), Some(Due::Run(cursor)));
    assert_eq!(due("0 9 * * *", "01-04T08:04:59"), Some(Due::Run(cursor)));
    assert_eq!(due("0 9 * * *", "01-04T08:05:02"), Some(Due::Missed(cursor)));
    assert_eq!(due("* * * * *", "01-09T10:03:30"), Some(Due::Run(time("01-09T10:03:00"))));
    assert_eq!(due("0 10 * * *", "01-04T08:00:01"), None, "the schedule was edited");
}

#[test]
fn history_is_bounded_and_a_clock_set_back_repeats_nothing() {
    let (mut rule, mut history) = (rule("* * * * *"), RuleHistory::default());
    for minute in 0..5 {
        let now = time(&format!("01-04T08:0{minute}:00"));
        record(&rule, &mut history, now, Ok(Execution::default()), now);
    }
    assert_eq!(history.successful_executions.len(), 3);
    advance(&rule, &mut history, time("01-04T08:03:50")).unwrap();
    assert_eq!(history.next_execution_time, Some(time("01-04T08:05:00")));
    rule.suspend = true;
    assert_eq!(advance(&rule, &mut history, time("01-04T08:05:00")), Ok(None));
    assert_eq!(history.next_execution_time, None);
}
