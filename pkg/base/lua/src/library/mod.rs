//! The library functions that are written in Rust. prelude.lua puts them in their places.

mod clock;
mod matching;
mod random;
mod text;

use std::sync::Arc;

use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, Table, Value};

pub use random::Random;
pub use text::whole;

use crate::error::raise;
use crate::meter::Meter;

pub fn functions(lua: &Lua, meter: &Arc<Meter>, random: &Random) -> mlua::Result<Table> {
    let c_format: Function = lua.globals().get::<Table>("string")?.get("format")?;
    let c_concat: Function = lua.globals().get::<Table>("table")?.get("concat")?;
    let (drawn, seeded) = (random.clone(), random.clone());
    lua.create_table_from([
        ("find", metered(lua, meter, matching::find)?),
        ("match", metered(lua, meter, matching::first_match)?),
        ("next_match", metered(lua, meter, matching::next_match)?),
        ("concat", metered(lua, meter, move |lua, meter, arguments| text::concat(lua, meter, &c_concat, arguments))?),
        ("format", metered(lua, meter, move |lua, meter, arguments| text::format(lua, meter, &c_format, arguments))?),
        ("number_text", lua.create_function(|_, number| Ok(text::number(number)))?),
        ("random", lua.create_function(move |_, bounds| drawn.draw(bounds))?),
        (
            "randomseed",
            lua.create_function(move |_, seed| {
                seeded.seed(seed);
                Ok(())
            })?,
        ),
        ("time", lua.create_function(|_, date| clock::time(date))?),
        ("disabled", lua.create_function(disabled)?),
    ])
}

fn metered<A: FromLuaMulti, R: IntoLuaMulti>(
    lua: &Lua,
    meter: &Arc<Meter>,
    function: impl Fn(&Lua, &Meter, A) -> mlua::Result<R> + Send + 'static,
) -> mlua::Result<Function> {
    let meter = Arc::clone(meter);
    lua.create_function(move |lua, arguments| function(lua, &meter, arguments))
}

fn disabled(lua: &Lua, name: String) -> mlua::Result<Function> {
    lua.create_function(move |_, ()| raise::<()>(format!("{name} is not available to scripts")))
}

/// The name of a value's type, as Lua's `type` function gives it.
pub fn type_name(value: &Value) -> &'static str {
    if value.is_integer() { "number" } else { value.type_name() }
}

fn bad_argument<T>(position: usize, function: &str, expected: &str, got: &Value) -> mlua::Result<T> {
    raise(format!("bad argument #{position} to '{function}' ({expected} expected, got {})", type_name(got)))
}

/// Truncates as Lua does, but saturates where C's cast is undefined.
#[expect(clippy::cast_possible_truncation, reason = "that is the purpose")]
fn truncate(number: f64) -> i64 {
    number as i64
}
