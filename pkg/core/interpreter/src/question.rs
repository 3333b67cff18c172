//! The input of one call to a script or a webhook.

use convoy_api::{AggregatedStatusItem, InterpreterOperation};
use serde_json::Value;

use crate::Error;
use crate::native::fields::text;

pub struct Request<'a> {
    pub operation: InterpreterOperation,
    pub object: &'a Value,
    /// The member's object for Retain, the count for ReviseReplica, the reports for AggregateStatus.
    pub argument: Option<&'a Value>,
}

impl<'a> Request<'a> {
    pub fn about(object: &'a Value, operation: InterpreterOperation) -> Self {
        Self { operation, object, argument: None }
    }

    pub fn with(self, argument: &'a Value) -> Self {
        Self { argument: Some(argument), ..self }
    }

    pub fn kind(&self) -> (&'a str, &'a str) {
        kind_of(self.object)
    }
}

/// The `apiVersion` and `kind`.
pub fn kind_of(object: &Value) -> (&str, &str) {
    (text(&object["apiVersion"]), text(&object["kind"]))
}

/// The argument of AggregateStatus: null when no cluster is a target.
pub fn status_items(reports: &[AggregatedStatusItem]) -> Result<Value, Error> {
    let item = |report: &AggregatedStatusItem| {
        serde_json::to_value(report)
            .map_err(|source| Error::UnreadableStatus { cluster: report.cluster_name.clone(), source })
    };
    if reports.is_empty() { Ok(Value::Null) } else { reports.iter().map(item).collect() }
}
