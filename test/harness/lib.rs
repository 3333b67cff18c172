//! What the end-to-end tests and the benchmarks share: federations, a client, and builders of objects.
#![expect(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a panic is how a test fails")]

mod api;
mod federation;
mod https;
mod kubelet;
pub mod objects;
mod private;
mod programs;
mod prometheus;
mod stock;
mod turns;
pub mod upgrade;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use api::Api;
pub use federation::{Federation, MEMBERS};
pub use https::Https;
pub use private::Private;
pub use programs::{Background, Outcome, console, convoy, convoyctl, free_port, run, shell};
pub use prometheus::Prometheus;
pub use serde_json::{Value, json};
pub use stock::Stock;

/// Generous, since several control planes share a small machine. A passing test never waits this long.
const DEADLINE: Duration = Duration::from_mins(2);

/// Polls until `observe` gives the expected value.
#[track_caller]
pub fn until_eq<T: PartialEq<E> + Debug, E: Debug>(what: &str, expected: E, observe: impl FnMut() -> T) {
    within(DEADLINE, what, expected, observe);
}

#[track_caller]
pub fn within<T: PartialEq<E> + Debug, E: Debug>(
    deadline: Duration,
    what: &str,
    expected: E,
    mut observe: impl FnMut() -> T,
) {
    let started = Instant::now();
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(started.elapsed() < deadline, "waited in vain for {what}: expected {expected:?}, saw {seen:?}");
        // Many tests wait at once, and their requests would take the processor from what they wait for.
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(150), Duration::from_millis(500)));
    }
}

#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    until_eq(what, true, holds);
}

/// The condition of that type, or null.
pub fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

/// A string's text, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

/// The sum of the counters whose lines start like that.
pub fn total(metrics: &str, start: &str) -> u64 {
    let lines = metrics.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
