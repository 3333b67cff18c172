//! One Lua state, which serves one call at a time. Only compiled code outlives a call; see prelude.lua.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock};

use mlua::state::{GcIncParams, GcMode};
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, RegistryKey, StdLib, Table, VmState};
use parking_lot::Mutex;
use serde_json::Value;

use crate::convert::{Decoder, Encoder, Origins};
use crate::error::raise;
use crate::library::{self, Random};
use crate::meter::Meter;
use crate::{Call, Error, ErrorKind, HostFunction, Limits, Module, Script};

/// How often the time limit is checked. The interval is short because one instruction can copy or compare megabytes.
const INSTRUCTIONS_PER_CHECK: u32 = 20;
/// A state that has grown past this, with garbage or with loaded scripts, is closed instead of kept.
const MAX_IDLE_BYTES: usize = 2 << 20;
/// A garbage collection cycle starts when the heap has grown to this percentage of its size after the last one. With
/// Lua's default of 200, the collector would traverse the whole prelude every few calls.
const COLLECTOR_PAUSE: i32 = 500;

static PRELUDE: LazyLock<Result<Script, Error>> =
    LazyLock::new(|| Script::compile_verbatim("sandbox", include_str!("prelude.lua")));

pub enum PreparedModule {
    Host(&'static str, Vec<(&'static str, HostFunction)>),
    Source(&'static str, Result<Script, Error>),
}

impl From<Module> for PreparedModule {
    fn from(module: Module) -> Self {
        match module {
            Module::Host { name, functions } => Self::Host(name, functions),
            Module::Source { name, source } => Self::Source(name, Script::compile_as(name, name, source)),
        }
    }
}

pub struct State {
    run: Function,
    scripts: HashMap<u64, RegistryKey>,
    meter: Arc<Meter>,
    random: Random,
    /// The error recorded by the error handler, which runs before the stack unwinds and so can still find the line
    /// number.
    failure: Arc<Mutex<Option<Error>>>,
    lua: Lua,
}

impl State {
    pub fn new(modules: &[PreparedModule], limits: Limits) -> Result<Self, Error> {
        Self::build(PRELUDE.as_ref().map_err(Clone::clone)?, modules, limits).map_err(|error| Error::from_lua(&error))
    }

    fn build(prelude: &Script, modules: &[PreparedModule], limits: Limits) -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS, LuaOptions::new())?;
        lua.gc_set_mode(GcMode::Incremental(GcIncParams::default().pause(COLLECTOR_PAUSE)));
        let meter = Arc::new(Meter::new(limits));
        let random = Random::default();
        let failure = Arc::new(Mutex::new(None));

        let host = library::functions(&lua, &meter, &random)?;
        host.set("modules", module_table(&lua, modules, &meter)?)?;
        host.set("caught", lua.create_function(caught)?)?;
        let record = Arc::clone(&failure);
        let record = move |lua: &Lua, error: mlua::Value| {
            *record.lock() = Some(describe(&error).located(lua));
            Ok(())
        };
        host.set("record", lua.create_function(record)?)?;
        let run = prelude.load(&lua)?.call(host)?;

        let hooked = Arc::clone(&meter);
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK), move |lua, _| {
            hooked.check_time().map_err(|error| error.located(lua).into_lua())?;
            hooked.collect_if_crowded(lua)?;
            Ok(VmState::Continue)
        })?;
        Ok(Self { run, scripts: HashMap::new(), meter, random, failure, lua })
    }

    pub fn is_small(&self) -> bool {
        self.lua.used_memory() <= MAX_IDLE_BYTES
    }

    pub fn call(&mut self, script: &Script, function: &str, call: Call<'_>) -> Result<Vec<Value>, Error> {
        self.try_call(script, function, call).map_err(|error| Error::from_lua(&error))
    }

    fn try_call(&mut self, script: &Script, function: &str, call: Call<'_>) -> mlua::Result<Vec<Value>> {
        let (lua, meter) = (&self.lua, &self.meter);
        let main: Function = lua.registry_value(match self.scripts.entry(script.id) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(slot) => slot.insert(lua.create_registry_value(script.load(lua)?)?),
        })?;
        let mut decoder = Decoder::new(lua, meter.limits);
        let arguments = lua.create_table_with_capacity(call.arguments.len(), 0)?;
        for (index, argument) in call.arguments.iter().enumerate() {
            arguments.raw_set(index + 1, decoder.decode(argument)?)?;
        }
        let (origins, argument_bytes) = decoder.finish();

        self.random.reset();
        meter.start(argument_bytes);
        // Set the memory limit only while the script runs. While a limit is set, mlua wraps each step of a conversion
        // in a pcall, which is slow.
        lua.set_memory_limit(meter.limits.memory_bytes)?;
        let outcome = self.run.call::<(bool, mlua::Value, usize)>((main, function, arguments, call.arguments.len()));
        lua.set_memory_limit(0)?;
        let failure = self.failure.lock().take();

        match outcome? {
            (true, mlua::Value::Table(results), count) => {
                // Restart the clock, so that a script that finished in time does not fail because of the time taken to
                // convert its results.
                meter.start(argument_bytes);
                let mut encoder = Encoder::new(meter, &origins, call.references, "result");
                (1..=count).map(|index| encoder.encode(results.raw_get(index)?)).collect()
            }
            (true, ..) => {
                let message = format!("the script has no global function {function}; define it");
                Err(Error::new(ErrorKind::MissingFunction, message).into_lua())
            }
            // Lua skips the error handler when memory runs out, so there may be no recorded failure.
            (false, error, _) => Err(failure.unwrap_or_else(|| describe(&error)).into_lua()),
        }
    }
}

fn describe(error: &mlua::Value) -> Error {
    match error {
        mlua::Value::Error(error) => Error::from_lua(error),
        mlua::Value::String(text) => Error::raised(&text.as_bytes()),
        other => Error::runtime(format!("the script raised a {} as its error", library::type_name(other))),
    }
}

/// The value that `pcall` returns to the script for an error. An exceeded limit is raised again instead, so that a
/// script cannot catch it.
fn caught(lua: &Lua, raised: mlua::Value) -> mlua::Result<mlua::Value> {
    let error = describe(&raised);
    match raised {
        _ if error.is_limit() => Err(error.into_lua()),
        mlua::Value::Error(_) => lua.create_string(error.message).map(mlua::Value::String),
        other => Ok(other),
    }
}

/// A table of the modules by name. Each value is a table of host functions, the main function of a source module, or
/// the error message of a source module that does not compile.
fn module_table(lua: &Lua, modules: &[PreparedModule], meter: &Arc<Meter>) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for module in modules {
        match module {
            PreparedModule::Host(name, functions) => {
                let module = lua.create_table()?;
                for (member, function) in functions {
                    module.set(*member, host_function(lua, format!("{name}.{member}"), *function, meter)?)?;
                }
                table.set(*name, module)?;
            }
            PreparedModule::Source(name, Ok(script)) => table.set(*name, script.load(lua)?)?,
            PreparedModule::Source(name, Err(error)) => {
                table.set(*name, format!("module {name} does not compile: {error}"))?;
            }
        }
    }
    Ok(table)
}

fn host_function(lua: &Lua, name: String, function: HostFunction, meter: &Arc<Meter>) -> mlua::Result<Function> {
    let meter = Arc::clone(meter);
    let subject = format!("{name}: argument");
    lua.create_function(move |lua, arguments: MultiValue| {
        let origins = Origins::default();
        let mut encoder = Encoder::new(&meter, &origins, &[], &subject);
        let arguments = arguments.into_iter().map(|value| encoder.encode(value)).collect::<Result<Vec<_>, _>>()?;
        let result = function(&arguments).or_else(|message| raise(format!("{name}: {message}")))?;
        Decoder::new(lua, meter.limits).decode(&result)
    })
}
