//! Reads and writes manifests as kubectl does.
//!
//! Errors never quote their input, which may hold Secrets. One source may have [`MAX_BYTES`] bytes, nested
//! [`MAX_DEPTH`] levels deep, and its anchors and aliases may copy [`MAX_COPIED_BYTES`] bytes.

mod documents;
mod error;
mod files;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml_editor;
mod yaml_layout;
mod yaml_reader;
mod yaml_writer;

pub use documents::{Document, from_yaml, parse, parse_values};
pub use error::{Error, Fault};
pub use files::read;
pub use yaml_editor::edit_yaml;
pub use yaml_writer::to_yaml;

/// Room for 10,000 Deployments as an API server returns them, with status and managed fields.
pub const MAX_BYTES: usize = 128 << 20;
/// As deep as `serde_json` reads, so that YAML and JSON have one limit.
pub const MAX_DEPTH: usize = 127;
/// Each value counts as its text plus 32 bytes. Enough for 10,000 Deployments to share a pod template.
pub const MAX_COPIED_BYTES: usize = 64 << 20;
