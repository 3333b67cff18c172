//! Lays out what several clusters answered, as kubectl would for one, with karmadactl's added columns.

mod columns;
mod documents;
mod order;
mod sheet;
mod usage;

pub use documents::{Documents, Syntax};
pub use order::Order;
use serde_json::Value;
pub use sheet::{Layout, Row, Sheet};
pub use usage::{Measure, NodeUsage, PodUsage};

/// Such as `deployment.apps`.
pub fn qualified_kind(api_version: &str, kind: &str) -> String {
    format!("{}.{}", kind.to_lowercase(), convoy_api::split_api_version(api_version).0).trim_end_matches('.').to_owned()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
