//! `string.find`, `string.match` and the step of `string.gmatch`, on our own matcher.

use std::ops::Range;

use mlua::{IntoLua, Lua, MultiValue, Value};

use super::text::argument;
use super::truncate;
use crate::Error;
use crate::error::raise;
use crate::meter::Meter;
use crate::pattern::{Capture, Matcher};

struct Found {
    range: Range<usize>,
    captures: Vec<Capture>,
}

pub fn find(
    lua: &Lua,
    meter: &Meter,
    (subject, pattern, init, plain): (Value, Value, Option<f64>, bool),
) -> mlua::Result<MultiValue> {
    let subject = argument(lua, &subject, 1, "find")?.as_bytes();
    let pattern = argument(lua, &pattern, 2, "find")?.as_bytes();
    let from = offset(init, subject.len());
    let found = if plain || !pattern.iter().any(|byte| b"^$*+?.([%-".contains(byte)) {
        let start = memchr::memmem::find(&subject[from..], &pattern).map(|start| from + start);
        start.map(|start| Found { range: start..start + pattern.len(), captures: Vec::new() })
    } else {
        search(meter, &subject, &pattern, from, pattern.starts_with(b"^"))?
    };
    let Some(Found { range, captures }) = found else { return Ok(no_match()) };
    let bounds = [(range.start + 1).into_lua(lua), range.end.into_lua(lua)];
    bounds.into_iter().chain(captures.into_iter().map(|capture| captured(lua, &subject, capture))).collect()
}

pub fn first_match(
    lua: &Lua,
    meter: &Meter,
    (subject, pattern, init): (Value, Value, Option<f64>),
) -> mlua::Result<MultiValue> {
    let subject = argument(lua, &subject, 1, "match")?.as_bytes();
    let pattern = argument(lua, &pattern, 2, "match")?.as_bytes();
    let found = search(meter, &subject, &pattern, offset(init, subject.len()), pattern.starts_with(b"^"))?;
    found.map_or_else(|| Ok(no_match()), |found| captures_or_whole(lua, &subject, found))
}

/// One step of `string.gmatch`. Returns the offset to continue from, followed by the captures, or nothing if there are
/// no more matches.
pub fn next_match(
    lua: &Lua,
    meter: &Meter,
    (subject, pattern, from): (Value, Value, usize),
) -> mlua::Result<MultiValue> {
    let subject = argument(lua, &subject, 1, "gmatch")?.as_bytes();
    let pattern = argument(lua, &pattern, 2, "gmatch")?.as_bytes();
    let Some(found) = search(meter, &subject, &pattern, from, false)? else { return Ok(MultiValue::new()) };
    let after = found.range.end + usize::from(found.range.is_empty());
    let mut values = captures_or_whole(lua, &subject, found)?;
    values.push_front(after.into_lua(lua)?);
    Ok(values)
}

/// If `anchored`, `pattern` must still start with its `^`, which is skipped here.
fn search(meter: &Meter, subject: &[u8], pattern: &[u8], from: usize, anchored: bool) -> mlua::Result<Option<Found>> {
    let check_time = || meter.check_time();
    let mut matcher = Matcher::new(subject, &pattern[usize::from(anchored)..], &check_time);
    let range = matcher.search(from, anchored).map_err(Error::into_lua)?;
    Ok(range.map(|range| Found { range, captures: matcher.captures }))
}

/// Converts Lua's `init` argument to a byte offset. `init` counts from 1, or back from the end if it is negative.
fn offset(init: Option<f64>, length: usize) -> usize {
    let init = init.map_or(1, truncate);
    let distance = usize::try_from(init.unsigned_abs()).unwrap_or(usize::MAX);
    if init < 0 { length.saturating_sub(distance) } else { distance.saturating_sub(1).min(length) }
}

fn no_match() -> MultiValue {
    MultiValue::from_vec(vec![Value::Nil])
}

fn captures_or_whole(lua: &Lua, subject: &[u8], Found { range, mut captures }: Found) -> mlua::Result<MultiValue> {
    if captures.is_empty() {
        captures.push(Capture::Text(range));
    }
    captures.into_iter().map(|capture| captured(lua, subject, capture)).collect()
}

fn captured(lua: &Lua, subject: &[u8], capture: Capture) -> mlua::Result<Value> {
    match capture {
        Capture::Text(range) => lua.create_string(&subject[range]).map(Value::String),
        Capture::Position(offset) => (offset + 1).into_lua(lua),
        Capture::Open(_) => raise("unfinished capture"),
    }
}
