//! The health of a custom kind that has no script, by the conventions that controllers commonly follow.

use std::collections::BTreeMap;

use convoy_api::READY;
use serde_json::Value;

use super::fields::{condition, holds, items, text};
use super::rollout::generation;

/// A condition whose type ends in one of these should be True.
const GOOD_CONDITIONS: [&str; 25] = [
    "accepted",
    "admitted",
    "applied",
    "available",
    "bootstrapped",
    "complete",
    "completed",
    "compliant",
    "configured",
    "deployed",
    "established",
    "healthy",
    "initialized",
    "installed",
    "programmed",
    "ready",
    "reconciled",
    "resolvedrefs",
    "succeeded",
    "success",
    "successful",
    "synced",
    "synchronized",
    "uptodate",
    "valid",
];
/// `Ready` sums up the other conditions, except for these.
const BESIDE_READY: [&str; 5] = [READY, "Available", "Healthy", "Installed", "Synced"];
/// A condition whose type has a word that starts with one of these should not be True.
const BAD_CONDITIONS: [&str; 14] = [
    "creating",
    "degraded",
    "error",
    "fail",
    "invalid",
    "not",
    "partially",
    "progress",
    "reconciling",
    "stalled",
    "terminating",
    "unavailable",
    "unhealthy",
    "updating",
];
/// A field whose name ends in one of these words holds a state.
const STATE_FIELDS: [&str; 5] = ["compliant", "health", "phase", "state", "status"];
const BAD_STATES: [&str; 25] = [
    "aborted",
    "canceled",
    "cancelled",
    "degraded",
    "denied",
    "err",
    "error",
    "expired",
    "invalid",
    "lost",
    "missing",
    "new",
    "no",
    "non",
    "not",
    "progress",
    "red",
    "rejected",
    "timeout",
    "unavailable",
    "unhealthy",
    "unknown",
    "warn",
    "warning",
    "yellow",
];
/// States that pass. A word that neither list has is taken for a steady state, so that it holds nothing up.
const PASSING_STATES: [&str; 26] = [
    "applying",
    "bootstrapping",
    "building",
    "configuring",
    "creating",
    "deleting",
    "deploying",
    "initializing",
    "installing",
    "migrating",
    "pending",
    "preparing",
    "progressing",
    "provisioning",
    "queued",
    "reconciling",
    "recovering",
    "restarting",
    "restoring",
    "scaling",
    "starting",
    "stopping",
    "terminating",
    "updating",
    "upgrading",
    "waiting",
];
/// Fields that start with these words speak of another time than the present.
const OTHER_TIMES: [&str; 4] = ["desired", "history", "last", "previous"];
/// A longer value is a message, and not a state.
const MAX_STATE_BYTES: usize = 60;
const MAX_DEPTH: usize = 2;

/// Why the object is not healthy, or `None` if nothing in it says so.
pub fn fault(observed: &Value) -> Option<String> {
    let (status, generation) = (&observed["status"], generation(observed));
    if observed["metadata"]["deletionTimestamp"].is_string() {
        return Some("it is being deleted".to_owned());
    }
    if status.as_object()?.values().all(is_empty) {
        return Some("its status is still empty".to_owned());
    }
    let seen = integer(&condition(status, READY)["observedGeneration"]).or(integer(&status["observedGeneration"]));
    if let Some(seen) = seen.filter(|seen| *seen < generation) {
        return Some(format!("its controller has seen generation {seen}, and not yet {generation}"));
    }
    fault_within(status, "status", generation, 0).or_else(|| missing_replicas(observed))
}

fn is_empty(value: &Value) -> bool {
    !value.is_number() && !value.is_boolean() && super::fields::is_unset(value)
}

/// Some controllers write generations as strings.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// The words of a name in lower case, whether it is written in camel case, in capitals or with separators.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn fault_within(status: &Value, path: &str, generation: i64, depth: usize) -> Option<String> {
    let in_field = |(name, value): (&String, &Value)| {
        let (path, name_words) = (format!("{path}.{name}"), words(name));
        let is_of_another_time = name_words.first().is_some_and(|word| OTHER_TIMES.contains(&word.as_str()));
        match value {
            _ if is_of_another_time && !name.starts_with("lastOperation") => None,
            Value::Object(_) if depth < MAX_DEPTH => fault_within(value, &path, generation, depth + 1),
            // A route has conditions for each of its parents, and a gateway for each of its listeners.
            Value::Array(parts) if depth == 0 => parts.iter().find_map(|part| in_conditions(part, generation)),
            Value::String(state) if is_bad_state(&name_words, state) => Some(format!("{path} is {state}")),
            _ => {
                let is_flag = ["available", "healthy", "ready", "readyToUse"].contains(&name.as_str());
                (is_flag && (value == false || value == "False")).then(|| format!("{path} is false"))
            }
        }
    };
    in_conditions(status, generation).or_else(|| status.as_object()?.iter().find_map(in_field))
}

fn is_bad_state(field: &[String], state: &str) -> bool {
    let is_bad = |word: &String| {
        BAD_STATES.contains(&word.as_str()) || word.starts_with("fail") || PASSING_STATES.contains(&word.as_str())
    };
    field.last().is_some_and(|word| STATE_FIELDS.contains(&word.as_str()))
        && state.len() <= MAX_STATE_BYTES
        && words(state).iter().any(is_bad)
}

fn in_conditions(status: &Value, generation: i64) -> Option<String> {
    // Some controllers append to the list, so the last entry of a type is the present one.
    let latest: BTreeMap<_, _> = items(&status["conditions"]).iter().map(|it| (text(&it["type"]), it)).collect();
    let is_available = holds(status, READY) || holds(status, "Available");
    latest.iter().find_map(|(kind, entry)| {
        let type_words = words(kind.rsplit('/').next().unwrap_or_default());
        let is_bad_word =
            |word: &String| BAD_CONDITIONS.iter().any(|bad| word == bad || bad.len() > 3 && word.starts_with(bad));
        let is_bad = type_words.iter().any(is_bad_word) && type_words.first().is_some_and(|word| word != "no");
        let is_good = GOOD_CONDITIONS.iter().any(|good| type_words.concat().ends_with(good))
            && (!latest.contains_key(READY) || BESIDE_READY.contains(kind));
        let state = entry["status"].as_str()?;
        let is_wrong = match (*kind, state.eq_ignore_ascii_case("true")) {
            // As in a Deployment, this may stay True once the rollout is over.
            ("Progressing", true) => !is_available,
            ("Progressing", false) => entry["reason"] == super::deployment::DEADLINE_EXCEEDED,
            (_, true) => is_bad,
            (_, false) => is_good && !is_bad,
        };
        if is_wrong {
            let reason = entry["reason"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
            return Some(format!("its condition {kind} is {state}{reason}"));
        }
        let is_outdated = is_good && !is_bad && integer(&entry["observedGeneration"]).is_some_and(|it| it < generation);
        is_outdated.then(|| format!("its condition {kind} is of an earlier generation"))
    })
}

fn missing_replicas(observed: &Value) -> Option<String> {
    let wanted = observed["spec"]["replicas"].as_i64().or(observed["status"]["replicas"].as_i64())?;
    ["readyReplicas", "availableReplicas", "updatedReplicas"].into_iter().find_map(|field| {
        let count = observed["status"][field].as_i64().filter(|count| *count < wanted)?;
        Some(format!("status.{field} is {count} of {wanted}"))
    })
}
