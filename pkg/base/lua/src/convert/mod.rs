//! JSON to Lua and back. What Lua cannot hold is remembered on the way in, and restored on the way out.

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

/// Every whole number below this has a float of its own.
const EXACT_INTEGERS: f64 = 9_007_199_254_740_992.0;

/// What the arguments held and their Lua form does not.
#[derive(Default)]
pub struct Origins<'a> {
    /// By address, the source of each table that was empty, or held a null or a number that Lua changes.
    tables: HashMap<usize, &'a Value>,
    /// Keeps those tables alive, so that no other takes their address.
    anchor: Option<Table>,
    /// By the bits of their float, the large integers. These are found again wherever the script copies them.
    integers: HashMap<u64, &'a Number>,
}

fn address(table: &Table) -> usize {
    table.to_pointer().addr()
}
