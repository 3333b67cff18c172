//! Field errors, worded as Kubernetes words them.

use std::fmt::Display;

use convoy_api::keys;
use serde::Serialize;
use serde_json::json;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdmissionError {
    /// One error for each invalid field. The list is never empty.
    #[error("{}", list(.0))]
    Invalid(Vec<FieldError>),
    #[error("This resource is protected, please make sure to remove the label: {}", keys::DELETION_PROTECTED)]
    Protected,
    #[error("{0}")]
    OverQuota(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {detail}")]
pub struct FieldError {
    pub field: String,
    pub detail: String,
}

fn list(errors: &[FieldError]) -> String {
    let joined = errors.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if errors.len() > 1 { format!("[{joined}]") } else { joined }
}

impl AdmissionError {
    pub(crate) fn undecodable(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let path = error.path().to_string();
        let cause = error.inner().to_string();
        let mut errors = Errors::default();
        match cause.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(name) => errors.required(format!("{path}.{name}").trim_start_matches('.'), "set it"),
            None => errors.push(path, format!("Invalid value: {cause}")),
        }
        Self::Invalid(errors.0)
    }
}

/// The errors found so far. Each `detail` says what is wrong, then how to put it right.
#[derive(Default)]
pub struct Errors(Vec<FieldError>);

impl Errors {
    fn push(&mut self, field: impl Display, detail: String) {
        self.0.push(FieldError { field: field.to_string(), detail });
    }

    pub fn invalid(&mut self, field: impl Display, value: impl Serialize, detail: impl Display) {
        self.push(field, format!("Invalid value: {}: {detail}", json!(value)));
    }

    /// As [`Self::invalid`], for a value that is too long or too private to quote.
    pub fn unacceptable(&mut self, field: impl Display, detail: impl Display) {
        self.push(field, format!("Invalid value: {detail}"));
    }

    pub fn duplicate(&mut self, field: impl Display, value: &str) {
        self.push(field, format!("Duplicate value: {value:?}: rename one"));
    }

    pub fn required(&mut self, field: impl Display, detail: impl Display) {
        self.push(field, format!("Required value: {detail}"));
    }

    pub fn forbidden(&mut self, field: impl Display, detail: impl Display) {
        self.push(field, format!("Forbidden: {detail}"));
    }

    pub fn unsupported(&mut self, field: impl Display, value: &str, supported: &[&str]) {
        let supported: Vec<_> = supported.iter().map(|value| format!("{value:?}")).collect();
        self.push(field, format!("Unsupported value: {value:?}: supported values: {}", supported.join(", ")));
    }

    pub fn too_long(&mut self, field: impl Display, limit: usize, unit: &str) {
        self.push(field, format!("Too long: may not be more than {limit} {unit}"));
    }

    pub fn limit_length(&mut self, field: impl Display, text: &str, limit: usize) {
        if text.chars().count() > limit {
            self.too_long(field, limit, "characters");
        }
    }

    pub fn within(&mut self, field: impl Display, value: i32, range: std::ops::RangeInclusive<i32>) {
        if value < *range.start() {
            self.invalid(field, value, format!("must be greater than or equal to {}", range.start()));
        } else if value > *range.end() {
            self.invalid(field, value, format!("must be less than or equal to {}", range.end()));
        }
    }

    pub fn verdict(self) -> Result<(), AdmissionError> {
        if self.0.is_empty() { Ok(()) } else { Err(AdmissionError::Invalid(self.0)) }
    }
}

/// The items of a list, each with its path.
pub fn indexed<T>(field: impl Display, items: &[T]) -> impl Iterator<Item = (String, &T)> {
    items.iter().enumerate().map(move |(index, item)| (format!("{field}[{index}]"), item))
}
