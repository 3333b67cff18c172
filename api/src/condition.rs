//! Status conditions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const READY: &str = "Ready";
pub const APPLIED: &str = "Applied";
pub const DISPATCHING: &str = "Dispatching";
pub const SCHEDULED: &str = "Scheduled";
pub const FULLY_APPLIED: &str = "FullyApplied";
/// Present, and false, while a script or an interpreter webhook fails for the object.
pub const INTERPRETED: &str = "Interpreted";
/// Present, and false, on a binding while something that a policy asks for is more than its author may do.
pub const AUTHORIZED: &str = "Authorized";
/// Present, and false, on a stored object that cannot be parsed as its type.
pub const READABLE: &str = "Readable";
/// Present, and false, on a Work that is being deleted while a hold, a pause or the brake keeps its objects in the
/// member. On a Cluster that is being deleted, it says whether Convoy may remove its objects from the member yet.
pub const REMOVABLE: &str = "Removable";
/// On a Work that asks for a dry run: whether the member would accept its manifest.
pub const ACCEPTED: &str = "Accepted";
/// Present, and true, on a binding whose move has waited too long.
pub const MOVE_STALLED: &str = "MoveStalled";

/// Present, and true, on a binding whose object has drifted in a member and is not being repaired.
pub const DRIFTED: &str = "Drifted";

/// Present, and true, on a Work and its binding while something in the member keeps changing a field back.
pub const CONTESTED: &str = "Contested";
/// On a binding, and only ever false: the annotation that asks for unique ordinals is not followed.
pub const ORDINALS_APPLIED: &str = "OrdinalsApplied";
/// Present, and false, on a binding while a cluster that its placement names lacks the object's kind or version.
pub const KIND_SERVED: &str = "KindServed";

/// Kubernetes' limit for a condition's message.
const MAX_MESSAGE_BYTES: usize = 32_768;

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>, now: Timestamp) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            observed_generation: 0,
            last_transition_time: whole_seconds(now),
            reason: reason.to_owned(),
            message,
        }
    }

    #[must_use]
    pub fn at_generation(self, observed_generation: i64) -> Self {
        Self { observed_generation, ..self }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// Kubernetes stores times in whole seconds.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Rounds up to whole seconds. Use this to store the start of a wait, because rounding down would end the wait early.
pub fn whole_seconds_up(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second() + i64::from(time.subsec_nanosecond() > 0)).unwrap_or(time)
}

/// A list of conditions, looked up by type.
pub trait Conditions {
    fn find(&self, kind: &str) -> Option<&Condition>;

    /// Adds or replaces a condition. Its transition time moves only if its status does.
    fn set(&mut self, condition: Condition);

    fn unset(&mut self, kind: &str);

    fn is_true(&self, kind: &str) -> bool {
        self.find(kind).is_some_and(Condition::is_true)
    }
}

impl Conditions for Vec<Condition> {
    fn find(&self, kind: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.kind == kind)
    }

    fn set(&mut self, mut condition: Condition) {
        match self.iter_mut().find(|old| old.kind == condition.kind) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time;
                }
                *old = condition;
            }
            None => self.push(condition),
        }
    }

    fn unset(&mut self, kind: &str) {
        self.retain(|condition| condition.kind != kind);
    }
}
