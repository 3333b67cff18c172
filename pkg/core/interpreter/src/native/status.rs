//! A template's status being edited, kept in the form in which the API server returns it.

use serde_json::{Value, json};

use super::fields::{condition, is_unset, items, number};

/// Always an object.
pub struct Status(Value);

pub struct Condition<'a> {
    pub kind: &'a str,
    pub holds: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

impl Status {
    /// Starts from the present status, so that the fields which no rule sets stay as they are.
    pub fn of(template: &Value) -> Self {
        Self(template["status"].as_object().cloned().unwrap_or_default().into())
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn number(&self, field: &str) -> i64 {
        number(&self.0[field])
    }

    /// Sets a field that is stored even when zero or empty.
    pub fn set_required(&mut self, field: &str, value: impl Into<Value>) {
        self.0[field] = value.into();
    }

    /// Sets a field that is left out when zero or empty.
    pub fn set(&mut self, field: &str, value: impl Into<Value>) {
        match (value.into(), &mut self.0) {
            (value, Value::Object(fields)) if is_unset(&value) => drop(fields.remove(field)),
            (value, status) => status[field] = value,
        }
    }

    pub fn set_count(&mut self, field: &str, count: i64) {
        self.set(field, count.min(i32::MAX.into()));
    }

    pub fn set_required_count(&mut self, field: &str, count: i64) {
        self.set_required(field, count.min(i32::MAX.into()));
    }

    /// Sets a condition. The time field named by `changed_at`, which differs between kinds, is updated on any change.
    /// `lastTransitionTime` is updated only when the condition's status changes.
    pub fn set_condition(&mut self, new: &Condition<'_>, changed_at: &str, now: &str) {
        let old = condition(&self.0, new.kind);
        let status = if new.holds { "True" } else { "False" };
        if old["status"] == status && old["reason"] == new.reason && old["message"] == new.message {
            return;
        }
        let since = if old["status"] == status { old["lastTransitionTime"].as_str().unwrap_or(now) } else { now };
        let entry = json!({
            "type": new.kind, "status": status, "reason": new.reason, "message": new.message,
            "lastTransitionTime": since, changed_at: now,
        });
        let mut conditions = items(&self.0["conditions"]).to_vec();
        match conditions.iter_mut().find(|condition| condition["type"] == new.kind) {
            Some(old) => *old = entry,
            None => conditions.push(entry),
        }
        self.set("conditions", conditions);
    }

    pub fn remove_condition(&mut self, kind: &str) {
        let others = items(&self.0["conditions"]).iter().filter(|condition| condition["type"] != kind);
        self.set("conditions", others.cloned().collect::<Value>());
    }
}

impl From<Status> for Value {
    fn from(status: Status) -> Self {
        status.0
    }
}
