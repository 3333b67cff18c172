//! The times at which a cluster may start a revision.

use convoy_api::{RolloutWindow, WindowKind};
use convoy_cron::Schedule;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cluster::after;

/// Windows can exclude each other for ever, so the search gives up after this many of them.
const MOST_STEPS: usize = 400;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    Now,
    At(Timestamp),
    /// There is none before this time, and the search has not looked further.
    NotBefore(Timestamp),
}

/// The hub's own time zone is never used, because its replicas may differ in it.
pub fn time_zone_of(window: &RolloutWindow) -> Result<TimeZone, String> {
    match window.time_zone.as_str() {
        "" => Ok(TimeZone::UTC),
        "Local" => Err("name a time zone, such as Europe/Zurich".to_owned()),
        name => convoy_cron::time_zone(Some(name)),
    }
}

/// A window that cannot be read keeps everything closed, since it may be a freeze.
pub(crate) fn next_opening(of_policy: &[RolloutWindow], of_stage: &[RolloutWindow], now: Timestamp) -> Opening {
    let is_allow = |window: &&RolloutWindow| window.kind == WindowKind::Allow;
    let allowing = if of_stage.iter().any(|window| is_allow(&window)) { of_stage } else { of_policy };
    let read = |window: &RolloutWindow| {
        Some((Schedule::new(&window.schedule, time_zone_of(window).ok()?).ok()?, window.duration_seconds))
    };
    let allows: Option<Vec<_>> = allowing.iter().filter(is_allow).map(read).collect();
    let denies: Option<Vec<_>> = of_policy.iter().chain(of_stage).filter(|it| !is_allow(it)).map(read).collect();
    let Some((allows, denies)) = allows.zip(denies) else { return Opening::NotBefore(Timestamp::MAX) };
    let mut time = now;
    for _ in 0..MOST_STEPS {
        let end = |(schedule, seconds): &(Schedule, i32)| {
            Some(after(schedule.up_to(time)?, *seconds)).filter(|end| *end > time)
        };
        time = match denies.iter().filter_map(end).max() {
            Some(end) => end,
            None if allows.is_empty() || allows.iter().any(|window| end(window).is_some()) => {
                return if time == now { Opening::Now } else { Opening::At(time) };
            }
            None => match allows.iter().filter_map(|(schedule, _)| schedule.after(time)).min() {
                Some(start) => start,
                None => return Opening::NotBefore(Timestamp::MAX),
            },
        };
    }
    Opening::NotBefore(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(kind: WindowKind, schedule: &str, hours: i32, time_zone: &str) -> RolloutWindow {
        RolloutWindow { kind, schedule: schedule.into(), duration_seconds: hours * 3600, time_zone: time_zone.into() }
    }

    #[test]
    fn a_freeze_wins_over_every_allow_window_and_a_stage_has_its_own_hours() {
        let time = |text: &str| format!("2026-{text}:00:00Z").parse::<Timestamp>().unwrap();
        let policy = [
            window(WindowKind::Allow, "0 9 * * 1-5", 8, "Europe/Zurich"),
            window(WindowKind::Deny, "0 0 24 12 *", 96, ""),
        ];
        let nightly = [window(WindowKind::Allow, "0 22 * * *", 4, "")];
        for (stage, now, expected) in [
            (&[][..], "03-27T08", Opening::Now),
            // The clocks go forward on that Sunday.
            (&[], "03-27T16", Opening::At(time("03-30T07"))),
            (&[], "12-24T10", Opening::At(time("12-28T08"))),
            (&nightly, "03-28T01", Opening::Now),
            (&nightly, "03-27T10", Opening::At(time("03-27T22"))),
            (&nightly, "12-24T23", Opening::At(time("12-28T00"))),
        ] {
            assert_eq!(next_opening(&policy, stage, time(now)), expected, "{now}");
        }
        assert_eq!(next_opening(&[], &[], time("01-01T00")), Opening::Now);
        let always = [window(WindowKind::Deny, "* * * * *", 1, "")];
        assert_eq!(next_opening(&always, &[], time("01-01T00")), Opening::NotBefore(time("01-17T16")));
    }
}
