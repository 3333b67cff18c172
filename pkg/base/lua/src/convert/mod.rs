//! Converts JSON to Lua and back. Details that Lua cannot represent, such as nulls and large integers, are recorded
//! when arguments are converted, and restored in the results.

mod decode;
mod encode;
mod references;

use std::collections::HashMap;

use mlua::Table;
use serde_json::{Number, Value};

pub use decode::Decoder;
pub use encode::Encoder;

// Estimates of the memory that JSON values take. An object's first entry allocates room for eleven.
const VALUE_BYTES: usize = 64;
const LIST_BYTES: usize = 128;
const OBJECT_BYTES: usize = 640;

/// 2^53. Every integer below this is represented exactly by a float.
const EXACT_INTEGERS: f64 = 9_007_199_254_740_992.0;

/// The details of the JSON arguments that were lost in converting them to Lua.
#[derive(Default)]
pub struct Origins<'a> {
    /// The original JSON of each table that was empty, or held a null or a number that Lua changes, by the table's
    /// address.
    tables: HashMap<usize, &'a Value>,
    /// Keeps those tables alive, so that no new table is allocated at the same address.
    anchor: Option<Table>,
    /// The integers that are too large for a float, by the bits of the nearest float. Since the key is the value, they
    /// are restored wherever the script copies them.
    integers: HashMap<u64, &'a Number>,
}

fn address(table: &Table) -> usize {
    table.to_pointer().addr()
}
