//! Cron expressions in a time zone.
//!
//! A fixed time that daylight saving skips runs when the clocks jump, and one that it repeats runs once.

use std::cmp::Ordering;

use croner::parser::{CronParser, FixedTimeRule};
use croner::{CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned, civil};

/// The schedule nicknames that Karmada accepts in addition to the usual ones, such as `@daily`.
const NICKNAMES: [(&str, &str); 6] = [
    ("@always", "* * * * *"),
    ("@5minutes", "*/5 * * * *"),
    ("@10minutes", "*/10 * * * *"),
    ("@15minutes", "*/15 * * * *"),
    ("@30minutes", "0,30 * * * *"),
    ("@everysecond", "* * * * * *"),
];
const MAX_BYTES: usize = 256;

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

/// Looks up a time zone. With no name, or with `Local`, returns the time zone of this process.
pub fn time_zone(name: Option<&str>) -> Result<TimeZone, String> {
    let Some(name) = name.filter(|name| !name.is_empty() && *name != "Local") else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| "unknown time zone; use an IANA name, such as Europe/Zurich".to_owned())
}

impl Schedule {
    pub fn new(expression: &str, zone: TimeZone) -> Result<Self, String> {
        let invalid = |cause: &str| format!("invalid cron format: {cause}; write MINUTE HOUR DAY MONTH WEEKDAY");
        if expression.len() > MAX_BYTES {
            return Err(invalid(&format!("it has more than {MAX_BYTES} characters")));
        }
        let nickname = NICKNAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(expression.trim()));
        let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(nickname.map_or(expression, |(_, meaning)| meaning));
        Ok(Self { cron: cron.map_err(|error| invalid(error.to_string().trim_end_matches('.')))?, zone })
    }

    /// The last run that is not after `time`.
    pub fn up_to(&self, time: Timestamp) -> Option<Timestamp> {
        let start = Local(convoy_api::whole_seconds(time).to_zoned(self.zone.clone()));
        self.cron.find_previous_occurrence(&start, true).ok().map(|last| last.0.timestamp())
    }

    /// The first run after `time`, or `None` if the schedule never runs again.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = Local(convoy_api::whole_seconds(time).to_zoned(self.zone.clone()));
        self.cron.find_next_occurrence(&start, false).ok().map(|next| next.0.timestamp())
    }
}

/// Adapts jiff's times to croner. croner has its own adapter, but for a later version of jiff than kube uses.
#[derive(Clone)]
struct Local(Zoned);

impl CronDateTime for Local {
    fn to_civil(&self) -> CivilDateTime {
        let Self(at) = self;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part.unsigned_abs().into());
        let date = CivilDate::from_parts_unchecked(at.year().into(), month, day);
        CivilDateTime::new(date, CivilTime::from_parts_unchecked(hour, minute, second))
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part.try_into().unwrap_or(i8::MAX));
        let resolved =
            civil::DateTime::new(at.year().try_into().unwrap_or(i16::MAX), month, day, hour, minute, second, 0)
                .and_then(|at| {
                    let ambiguous = self.0.time_zone().to_ambiguous_zoned(at);
                    let earlier = Self(ambiguous.clone().earlier()?);
                    Ok(match ambiguous.offset() {
                        AmbiguousOffset::Unambiguous { .. } => Resolution::Single(earlier),
                        AmbiguousOffset::Fold { .. } => Resolution::Ambiguous(earlier, Self(ambiguous.later()?)),
                        AmbiguousOffset::Gap { .. } => Resolution::Gap,
                    })
                });
        resolved.map_err(|_| CronError::InvalidDate)
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
