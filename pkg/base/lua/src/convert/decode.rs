//! JSON to Lua.

use mlua::{Lua, Table};
use serde_json::Value;

use super::{EXACT_INTEGERS, LIST_BYTES, OBJECT_BYTES, Origins, VALUE_BYTES, address};
use crate::{Error, ErrorKind, Limits};

pub struct Decoder<'a> {
    lua: &'a Lua,
    limits: Limits,
    origins: Origins<'a>,
    bytes: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(lua: &'a Lua, limits: Limits) -> Self {
        Self { lua, limits, origins: Origins::default(), bytes: 0 }
    }

    pub fn decode(&mut self, value: &'a Value) -> mlua::Result<mlua::Value> {
        let decoded = self.value(value, 0)?;
        self.check_memory()?;
        Ok(decoded)
    }

    /// Returns the origins of the decoded values, and an estimate of their size in bytes.
    pub fn finish(self) -> (Origins<'a>, usize) {
        (self.origins, self.bytes)
    }

    fn value(&mut self, value: &'a Value, depth: usize) -> mlua::Result<mlua::Value> {
        self.bytes += VALUE_BYTES;
        Ok(match value {
            Value::Null => mlua::Nil,
            Value::Bool(flag) => mlua::Value::Boolean(*flag),
            Value::Number(number) => {
                let float = number.as_f64().unwrap_or_default();
                if !number.is_f64() && float.abs() >= EXACT_INTEGERS {
                    self.origins.integers.entry(float.to_bits()).or_insert(number);
                }
                mlua::Value::Number(float)
            }
            Value::String(text) => {
                self.bytes += text.len();
                mlua::Value::String(self.lua.create_string(text)?)
            }
            Value::Array(items) => {
                self.enter(depth, LIST_BYTES)?;
                let table = self.lua.create_table_with_capacity(items.len(), 0)?;
                // As in Karmada, null items are skipped, so that the Lua list has no holes.
                for (index, item) in items.iter().filter(|item| !item.is_null()).enumerate() {
                    table.raw_seti(index + 1, self.value(item, depth + 1)?)?;
                }
                self.remember(table, value, items.is_empty() || items.iter().any(is_lossy))?
            }
            Value::Object(fields) => {
                self.enter(depth, OBJECT_BYTES)?;
                let table = self.lua.create_table_with_capacity(0, fields.len())?;
                for (key, field) in fields {
                    self.bytes += VALUE_BYTES + key.len();
                    if let Value::String(text) = field {
                        // Most fields are strings. Setting them directly avoids creating an mlua handle for each.
                        self.bytes += VALUE_BYTES + text.len();
                        table.raw_set(key.as_str(), text.as_str())?;
                    } else {
                        table.raw_set(key.as_str(), self.value(field, depth + 1)?)?;
                    }
                }
                self.remember(table, value, fields.is_empty() || fields.values().any(is_lossy))?
            }
        })
    }

    fn enter(&mut self, depth: usize, bytes: usize) -> mlua::Result<()> {
        if depth >= self.limits.nesting {
            let message = format!("an argument is nested more than {} levels deep", self.limits.nesting);
            return Err(Error::new(ErrorKind::Nesting, message).into_lua());
        }
        self.bytes += bytes;
        self.check_memory()
    }

    fn check_memory(&self) -> mlua::Result<()> {
        if self.lua.used_memory() <= self.limits.memory_bytes {
            return Ok(());
        }
        let message = format!("the arguments do not fit in the script's {} bytes of memory", self.limits.memory_bytes);
        Err(Error::new(ErrorKind::Memory, message).into_lua())
    }

    fn remember(&mut self, table: Table, source: &'a Value, lossy: bool) -> mlua::Result<mlua::Value> {
        if lossy {
            let anchor = match &self.origins.anchor {
                Some(anchor) => anchor,
                None => self.origins.anchor.insert(self.lua.create_table()?),
            };
            self.origins.tables.insert(address(&table), source);
            anchor.raw_seti(self.origins.tables.len(), &table)?;
        }
        Ok(mlua::Value::Table(table))
    }
}

/// Whether converting the value to Lua and back might change it. For example, `1.0` would come back as `1`.
fn is_lossy(value: &Value) -> bool {
    value.is_null() || value.is_f64() || value.as_f64().is_some_and(|float| float.abs() >= EXACT_INTEGERS)
}
