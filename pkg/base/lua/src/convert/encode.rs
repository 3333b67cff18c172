//! Lua to JSON, within the limits on size, nesting and time.

use std::fmt::Write;

use mlua::{LuaString, Table};
use serde_json::{Map, Number, Value};

use super::references::{EmptyPaths, Step};
use super::{LIST_BYTES, OBJECT_BYTES, Origins, VALUE_BYTES, address};
use crate::library::{type_name, whole};
use crate::meter::Meter;
use crate::{Error, ErrorKind};

/// How many steps of a path an error shows: enough to find the value, while leaving space in the message for the
/// problem.
const MAX_STEPS_SHOWN: usize = 12;
const MAX_KEY_SHOWN: usize = 32;

pub struct Encoder<'a> {
    meter: &'a Meter,
    origins: &'a Origins<'a>,
    references: &'a [&'a Value],
    /// The paths at which the references are empty. Built on first use, since most calls never need it.
    empty_paths: Option<EmptyPaths<'a>>,
    /// The word that errors use for the values, such as "result". Errors number the values from 1.
    subject: &'a str,
    count: usize,
    path: Vec<Step>,
    bytes_left: usize,
}

impl<'a> Encoder<'a> {
    pub fn new(meter: &'a Meter, origins: &'a Origins<'a>, references: &'a [&'a Value], subject: &'a str) -> Self {
        let bytes_left = meter.result_bytes();
        Self { meter, origins, references, empty_paths: None, subject, count: 0, path: Vec::new(), bytes_left }
    }

    /// Converts one value. All the values that an encoder converts count against the same size limit.
    pub fn encode(&mut self, value: mlua::Value) -> mlua::Result<Value> {
        self.count += 1;
        let encoded = self.value(value, None)?;
        Ok(encoded.filter(|value| !value.as_array().is_some_and(Vec::is_empty)).unwrap_or_else(|| Map::new().into()))
    }

    /// Returns `None` for an empty table that is to be removed. `was` is the JSON value that the script's argument had
    /// at this position.
    fn value(&mut self, value: mlua::Value, was: Option<&Value>) -> mlua::Result<Option<Value>> {
        self.charge(VALUE_BYTES)?;
        Ok(Some(match value {
            mlua::Value::Nil => Value::Null,
            mlua::Value::Boolean(flag) => Value::Bool(flag),
            #[expect(clippy::cast_precision_loss, reason = "mlua made this integer from a float")]
            mlua::Value::Integer(integer) => self.number(integer as f64, was)?,
            mlua::Value::Number(float) => self.number(float, was)?,
            mlua::Value::String(text) => Value::String(self.text(&text)?),
            mlua::Value::Table(table) => return self.table(&table),
            other => return Err(self.invalid(&format!("is a {}, which JSON cannot hold", type_name(&other)))),
        }))
    }

    fn number(&self, float: f64, was: Option<&Value>) -> mlua::Result<Value> {
        let bits = float.to_bits();
        let untouched = was.and_then(Value::as_number).filter(|was| was.as_f64().map(f64::to_bits) == Some(bits));
        let number = untouched.or_else(|| self.origins.integers.get(&bits).copied()).cloned();
        let number = number.or_else(|| whole(float).map(Number::from)).or_else(|| Number::from_f64(float));
        number.map(Value::Number).ok_or_else(|| self.invalid("is NaN or infinite, which JSON cannot hold"))
    }

    fn text(&mut self, text: &LuaString) -> mlua::Result<String> {
        let bytes = text.as_bytes();
        let replaced = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
        self.charge(bytes.len() + replaced * (char::REPLACEMENT_CHARACTER.len_utf8() - 1))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn table(&mut self, table: &Table) -> mlua::Result<Option<Value>> {
        let nesting = self.meter.limits.nesting;
        if self.path.len() >= nesting {
            return Err(self.error(ErrorKind::Nesting, &format!("contains itself, or more than {nesting} levels")));
        }
        // Check the time here, because finding that a table is empty can mean scanning all the capacity that it once
        // had.
        self.meter.check_time().map_err(Error::into_lua)?;
        self.charge(LIST_BYTES)?;
        let origin = self.origins.tables.get(&address(table)).copied();
        let first_key = table.pairs::<mlua::Value, mlua::Value>().next().transpose()?.map(|(key, _)| key);
        match (first_key, origin) {
            (Some(mlua::Value::String(_)), _) => self.object(table, origin).map(Some),
            (Some(_), _) => self.list(table, origin).map(Some),
            (None, Some(Value::Array(items))) if items.iter().all(Value::is_null) => self.list(table, origin).map(Some),
            (None, Some(Value::Object(fields))) if fields.is_empty() => Ok(Some(Map::new().into())),
            (None, Some(Value::Object(fields))) if fields.values().any(Value::is_null) => {
                self.object(table, origin).map(Some)
            }
            (None, _) => {
                Ok(self.empty_paths.get_or_insert_with(|| EmptyPaths::of(self.references, nesting)).resolve(&self.path))
            }
        }
    }

    fn object(&mut self, table: &Table, origin: Option<&Value>) -> mlua::Result<Value> {
        self.charge(OBJECT_BYTES - LIST_BYTES)?;
        let mut fields = Map::new();
        for pair in table.pairs::<mlua::Value, mlua::Value>() {
            let (mlua::Value::String(key), value) = pair? else { return Err(self.mixed_keys()) };
            self.charge(VALUE_BYTES)?;
            let key = self.text(&key)?;
            let was = origin.and_then(|origin| origin.get(&key));
            self.path.push(Step::Field(key));
            let value = self.value(value, was)?;
            if let (Some(Step::Field(key)), Some(value)) = (self.path.pop(), value) {
                fields.insert(key, value);
            }
        }
        for (key, _) in origin.and_then(Value::as_object).into_iter().flatten().filter(|(_, was)| was.is_null()) {
            if !fields.contains_key(key) {
                self.charge(2 * VALUE_BYTES + key.len())?;
                fields.insert(key.clone(), Value::Null);
            }
        }
        Ok(Value::Object(fields))
    }

    fn list(&mut self, table: &Table, origin: Option<&Value>) -> mlua::Result<Value> {
        let length = self.list_length(table)?;
        let origin = origin.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        // Match items to the original list by position only if the length is unchanged. Once items are added or
        // removed, a position no longer identifies an item.
        let aligned = origin.iter().filter(|was| !was.is_null()).count() == length;
        let origin = if aligned { origin } else { &[] };
        let mut origin = origin.iter().peekable();
        let mut items = Vec::with_capacity(length);
        for index in 1.. {
            while origin.next_if(|was| was.is_null()).is_some() {
                self.charge(VALUE_BYTES)?;
                items.push(Value::Null);
            }
            if index > length {
                break;
            }
            self.path.push(Step::Item(index));
            items.extend(self.value(table.raw_get(index)?, origin.next())?);
            self.path.pop();
        }
        Ok(Value::Array(items))
    }

    /// Requires the keys to be exactly 1 to n.
    fn list_length(&self, table: &Table) -> mlua::Result<usize> {
        let (mut length, mut highest) = (0, 0);
        table.for_each(|key: mlua::Value, _: mlua::Value| {
            let index = key.as_usize().filter(|index| *index > 0).ok_or_else(|| self.mixed_keys())?;
            length += 1;
            highest = highest.max(index);
            if length * VALUE_BYTES > self.bytes_left { Err(self.too_large()) } else { Ok(()) }
        })?;
        if highest == length { Ok(length) } else { Err(self.invalid("is a list with gaps; number its items from 1")) }
    }

    fn charge(&mut self, bytes: usize) -> mlua::Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| self.too_large())?;
        Ok(())
    }

    fn too_large(&self) -> mlua::Error {
        let (subject, count, limit) = (self.subject, self.count, self.meter.limits.result_bytes);
        let message = format!("{subject} {count} is too large: over {limit} bytes more than the script was given");
        Error::new(ErrorKind::Size, message).into_lua()
    }

    fn mixed_keys(&self) -> mlua::Error {
        self.invalid("has keys that JSON cannot hold; use only strings, or only 1 to n")
    }

    fn invalid(&self, problem: &str) -> mlua::Error {
        self.error(ErrorKind::Result, problem)
    }

    fn error(&self, kind: ErrorKind, problem: &str) -> mlua::Error {
        let mut place = String::new();
        for step in self.path.iter().take(MAX_STEPS_SHOWN) {
            let _ = match step {
                Step::Field(key) => write!(place, ".{key:.MAX_KEY_SHOWN$}"),
                Step::Item(index) => write!(place, "[{index}]"),
            };
        }
        let at = if place.is_empty() { "" } else { " at " };
        Error::new(kind, format!("{} {}{at}{place} {problem}", self.subject, self.count)).into_lua()
    }
}
