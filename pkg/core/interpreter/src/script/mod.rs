//! Runs Lua scripts, in one sandbox for the whole process.

pub mod bundled;
mod kube;
mod overruns;
mod slots;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;
use std::time::Instant;

use convoy_api::InterpreterOperation;
use convoy_lua::{Call, ErrorKind, Limits, Module, Sandbox, Script};
use parking_lot::Mutex;

use self::overruns::Overruns;
use self::slots::Slots;
use crate::answer::Response;
use crate::question::Request;

/// Limits how many scripts run at once. Each call has a memory limit, so this also limits the memory of all scripts
/// together.
static RUNNING: Slots = Slots::new(8);

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let helpers = crate::thirdparty::MODULES.iter().map(|&(name, source)| Module::Source { name, source });
    Sandbox::new(helpers.chain([kube::module()]).collect(), Limits::default())
});

/// Compiles a script without running it. The error starts with the line at fault.
pub fn check_script(source: &str) -> Result<(), String> {
    let _slot = RUNNING.take();
    SANDBOX.compile("script", source).map(drop).map_err(|error| error.to_string())
}

pub struct Program {
    /// The customization or bundle that the script came from, for error messages.
    pub origin: String,
    source: String,
    script: Result<Script, convoy_lua::Error>,
    overruns: Mutex<Overruns>,
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.origin, &other.source)
    }
}

impl Program {
    pub fn compile(origin: String, source: &str) -> Self {
        Self { script: SANDBOX.compile(&origin, source), origin, source: source.to_owned(), overruns: Mutex::default() }
    }

    pub fn is(&self, origin: &str, source: &str) -> bool {
        self.origin == origin && self.source == source
    }

    pub fn ask(&self, question: &Request<'_>) -> Result<Response, String> {
        let script = self.script.as_ref().map_err(ToString::to_string)?;
        let arguments: Vec<_> = [question.object].into_iter().chain(question.argument).collect();
        let references = match question.operation {
            InterpreterOperation::ReviseReplica => &arguments[..1],
            InterpreterOperation::Retain => &arguments,
            _ => &[],
        };
        // Inputs on which the script exceeded its time or memory limit are remembered by their hash, so that a repeat
        // fails at once. Skip the hashing if there are none.
        let has_overrun = !self.overruns.lock().is_empty();
        let input = has_overrun.then(|| hash(question));
        if let Some(input) = input
            && let Some(problem) = self.overruns.lock().recall(input, Instant::now())
        {
            return Err(problem.to_owned());
        }
        let slot = RUNNING.take();
        let result = SANDBOX.call(script, question.operation.function(), Call { arguments: &arguments, references });
        drop(slot);
        match (&result, input) {
            (Err(error), _) if matches!(error.kind, ErrorKind::Timeout | ErrorKind::Memory) => {
                let input = input.unwrap_or_else(|| hash(question));
                self.overruns.lock().record(input, error.to_string(), Instant::now());
            }
            (_, Some(input)) => self.overruns.lock().forget(input),
            (_, None) => {}
        }
        result.map(Response::from).map_err(|error| error.to_string())
    }
}

fn hash(question: &Request<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (question.operation, question.object, question.argument).hash(&mut hasher);
    hasher.finish()
}
