//! Runs users' Lua 5.1 scripts on JSON values.
//!
//! A call can see nothing of the host or of any other call, and is stopped when it exceeds one of its [`Limits`].

mod compile;
mod convert;
mod error;
mod library;
mod meter;
mod pattern;
mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

pub use compile::Script;
pub use error::{Error, ErrorKind};
use state::{PreparedModule, State};

/// How many Lua states are kept for reuse. More calls than this may run at once, but each extra call has to create a
/// new state.
const MAX_IDLE_STATES: usize = 8;

/// What one call may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The time for running the script's top level and the called function together.
    pub time: Duration,
    /// The size of Lua's heap, including the arguments.
    pub memory_bytes: usize,
    /// Levels of tables in an argument or a result.
    pub nesting: usize,
    /// How much more memory the results may take than the arguments do, both as JSON values.
    pub result_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(1),
            // Holds two objects of the largest size that etcd stores.
            memory_bytes: 24 << 20,
            // As deep as serde_json parses.
            nesting: 128,
            result_bytes: 8 << 20,
        }
    }
}

/// A Rust function that scripts can call. It gets one value for each Lua argument, with `Null` for nil. The script can
/// catch its error.
pub type HostFunction = fn(&[Value]) -> Result<Value, String>;

/// What `require(name)` gives.
#[derive(Clone, Debug)]
pub enum Module {
    /// A table of functions. They cannot be interrupted, so each must take time in proportion to its arguments.
    Host { name: &'static str, functions: Vec<(&'static str, HostFunction)> },
    /// Whatever this source returns. It runs anew in each call that requires it, with that call's globals.
    Source { name: &'static str, source: &'static str },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    pub arguments: &'a [&'a Value],
    /// The objects that decide whether an empty table made by the script becomes `{}` or `[]`, by what they have at the
    /// same path. If none has an empty value there, the table is removed from the result.
    pub references: &'a [&'a Value],
}

/// Runs scripts within [`Limits`]. Calls are synchronous, and may run on many threads at once.
pub struct Sandbox {
    modules: Vec<PreparedModule>,
    limits: Limits,
    idle: Mutex<Vec<State>>,
}

impl Sandbox {
    /// A source module that does not compile fails the calls that require it.
    pub fn new(modules: Vec<Module>, limits: Limits) -> Self {
        Self { modules: modules.into_iter().map(PreparedModule::from).collect(), limits, idle: Mutex::default() }
    }

    /// Compiles a script without running it. A syntax error names its line.
    pub fn compile(&self, name: &str, source: &str) -> Result<Script, Error> {
        Script::compile(name, source)
    }

    /// Runs the script's top level in a fresh environment, then the named global function.
    ///
    /// A returned nil is `Null`, and a returned table that is itself empty is `{}`.
    pub fn call(&self, script: &Script, function: &str, call: Call<'_>) -> Result<Vec<Value>, Error> {
        let idle = self.idle.lock().pop();
        let mut state = idle.map_or_else(|| State::new(&self.modules, self.limits), Ok)?;
        let results = state.call(script, function, call);
        let interrupted = results.as_ref().is_err_and(Error::is_limit);
        if !interrupted && state.is_small() {
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE_STATES {
                idle.push(state);
            }
        }
        results
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox").field("limits", &self.limits).finish_non_exhaustive()
    }
}
