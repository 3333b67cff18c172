//! `os.time`, in UTC whatever the host's time zone.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use mlua::Table;

use super::truncate;
use crate::error::raise;

pub fn time(date: Option<Table>) -> mlua::Result<i64> {
    let Some(date) = date else { return Ok(Timestamp::now().as_second()) };
    let field = |name: &str, default: Option<i64>| match date.get::<Option<f64>>(name)?.map(truncate).or(default) {
        Some(value) => Ok(value),
        None => raise(format!("field '{name}' missing in date table")),
    };
    let day = [field("year", None)?, field("month", None)?, field("day", None)?];
    let time = [field("hour", Some(12))?, field("min", Some(0))?, field("sec", Some(0))?];
    seconds(day, time).map_or_else(|| raise("the date given to os.time is out of range"), Ok)
}

/// The Unix time of a date. A field that is out of range carries over into the next, so that scripts can add to any
/// field.
fn seconds([year, month, day]: [i64; 3], [hour, minute, second]: [i64; 3]) -> Option<i64> {
    let months = Span::new().try_months(month.checked_sub(1)?).ok()?;
    let first = Date::new(year.try_into().ok()?, 1, 1).ok()?.checked_add(months).ok()?;
    let start = Offset::UTC.to_timestamp(first.into()).ok()?.as_second();
    [(day.checked_sub(1)?, 86_400), (hour, 3600), (minute, 60), (second, 1)]
        .into_iter()
        .try_fold(start, |sum, (count, unit)| sum.checked_add(count.checked_mul(unit)?))
}
