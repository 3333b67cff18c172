//! Turns a template and its binding into a Work per cluster.

mod bookkeeping;
mod earlier;
mod manifest;
mod shares;
#[cfg(test)]
mod tests;
mod work;

pub use bookkeeping::{KEY_RECORDS, metadata_map, name_work, record_managed_keys, remove_bookkeeping};
pub use manifest::{COPIES_OF_THE_MANIFEST, Error, Source};
pub use work::{belongs_to_binding, origin_of, template_of};
