//! Formats numbers as gopher-lua, Karmada's Lua implementation, does. Also replaces the library functions that would
//! otherwise format them as C Lua does.

use mlua::{Function, Lua, LuaString, MultiValue, Table, Value};

use super::{bad_argument, truncate, type_name};
use crate::Error;
use crate::error::raise;
use crate::meter::Meter;

/// Karmada's limit on a string argument. A limit is needed because the format is copied outside Lua's heap, where the
/// memory cap does not apply.
const MAX_FORMAT_BYTES: usize = 1_000_000;
const TWO_TO_THE_63: f64 = 9_223_372_036_854_775_808.0;

pub fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && (-TWO_TO_THE_63..TWO_TO_THE_63).contains(&number)).then(|| truncate(number))
}

/// Formats a whole number with all its digits, and any other number as Go does: with the fewest digits that identify
/// it.
pub fn number(number: f64) -> String {
    if let Some(whole) = whole(number) {
        return whole.to_string();
    }
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if number.is_nan() => "NaN".to_owned(),
        None => if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
    }
}

/// A string as it is, or a number as text.
fn coerce(lua: &Lua, value: &Value) -> mlua::Result<Option<LuaString>> {
    match value {
        Value::String(text) => Ok(Some(text.clone())),
        Value::Integer(integer) => lua.create_string(integer.to_string()).map(Some),
        Value::Number(float) => lua.create_string(number(*float)).map(Some),
        _ => Ok(None),
    }
}

pub fn argument(lua: &Lua, value: &Value, position: usize, function: &str) -> mlua::Result<LuaString> {
    coerce(lua, value)?.map_or_else(|| bad_argument(position, function, "string", value), Ok)
}

/// `string.format`. As in gopher-lua, `%s` and `%v` take any value.
pub fn format(
    lua: &Lua,
    meter: &Meter,
    c_format: &Function,
    (format, mut values): (Value, MultiValue),
) -> mlua::Result<LuaString> {
    let format = argument(lua, &format, 1, "format")?.as_bytes();
    if format.len() > MAX_FORMAT_BYTES {
        return raise(format!("bad argument #1 to 'format' (longer than {MAX_FORMAT_BYTES} bytes)"));
    }
    let mut format = format.to_vec();
    let mut bytes = format.iter_mut();
    let mut unused = values.iter_mut();
    while bytes.any(|byte| *byte == b'%') {
        let Some(verb) = bytes.find(|byte| !b"-+ #.0123456789".contains(byte)) else { break };
        if *verb == b'v' {
            *verb = b's';
        }
        if *verb == b'%' {
            continue;
        }
        let Some(value) = unused.next() else { break };
        meter.check_time().map_err(Error::into_lua)?;
        if matches!(verb, b's' | b'q') {
            *value = Value::String(coerce(lua, value)?.map_or_else(|| lua.create_string(value.to_string()?), Ok)?);
        } else if let Some(number) = lua.coerce_number(value.clone())? {
            // Convert the value here, where the time limit is checked for each one, because parsing a long string as a
            // number is slow.
            *value = Value::Number(number);
        }
    }
    c_format.call((lua.create_string(format)?, values)).map_err(|error| {
        // Lua names a function after the variable that it was called through. Here there is none, so the message has
        // `'?'` in place of the name.
        let mut error = Error::from_lua(&error);
        error.message = error.message.replace("'?'", "'format'");
        error.into_lua()
    })
}

/// `table.concat`. The joining is left to Lua, so that it counts against the memory cap.
pub fn concat(
    lua: &Lua,
    meter: &Meter,
    c_concat: &Function,
    (list, separator, from, to): (Value, Value, Option<f64>, Option<f64>),
) -> mlua::Result<LuaString> {
    let Value::Table(list) = list else { return bad_argument(1, "concat", "table", &list) };
    let separator = if separator.is_nil() { None } else { Some(argument(lua, &separator, 2, "concat")?) };
    let length = i64::try_from(list.raw_len()).unwrap_or(i64::MAX);
    let texts: Table = lua.create_table()?;
    // As in gopher-lua, the range is clamped to the bounds of the list.
    for index in from.map_or(1, truncate).max(1)..=to.map_or(length, truncate).min(length) {
        meter.check_time().map_err(Error::into_lua)?;
        let item = list.raw_get(index)?;
        let Some(text) = coerce(lua, &item)? else {
            return raise(format!("invalid value ({}) at index {index} in table for 'concat'", type_name(&item)));
        };
        texts.raw_push(text)?;
    }
    c_concat.call((texts, separator))
}
