mod conversion;
mod environment;
mod limits;
mod patterns;

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{Call, Error, Limits, Module, Sandbox};

const COUNTER: &str = "local count = 0\nreturn { next = function() count = count + 1 return count end,
    label = function(value) return 'n' .. value end }";

fn sandbox_with(limits: Limits) -> Sandbox {
    let modules = vec![
        Module::Host {
            name: "host",
            functions: vec![("echo", |arguments| Ok(json!(arguments))), ("fail", |_| Err("no luck".to_owned()))],
        },
        Module::Source { name: "counter", source: COUNTER },
        Module::Source { name: "broken", source: "return (" },
    ];
    Sandbox::new(modules, limits)
}

/// With so much time that a busy machine cannot change an outcome.
fn sandbox() -> Sandbox {
    sandbox_with(Limits { time: Duration::from_mins(2), ..Limits::default() })
}

/// Calls `body` as a function of `a` and `b`. Its first line is line 1.
fn call(sandbox: &Sandbox, body: &str, call: Call<'_>) -> Result<Value, Error> {
    let script = sandbox.compile("test", &format!("function F(a, b) {body}\nend"))?;
    sandbox.call(&script, "F", call).map(Value::from)
}

#[track_caller]
fn run(body: &str) -> Value {
    call(&sandbox(), body, Call::default()).unwrap()
}

#[track_caller]
fn failure(body: &str) -> Error {
    call(&sandbox(), body, Call::default()).unwrap_err()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(51), failure_persistence: None, ..Config::default() }
}
