//! Lays out what several clusters answered, as kubectl would for one, with karmadactl's added columns.

mod columns;
mod documents;
mod order;
mod sheet;
mod usage;

use convoy_api::loose::{items, text};
pub use documents::{Documents, Syntax};
pub use order::Order;
pub use sheet::{Layout, Row, Sheet};
pub use usage::{Measure, NodeUsage, PodUsage};

/// Returns the kind with its group, such as `deployment.apps`.
pub fn qualified_kind(api_version: &str, kind: &str) -> String {
    format!("{}.{}", kind.to_lowercase(), convoy_api::split_api_version(api_version).0).trim_end_matches('.').to_owned()
}
