//! Turns a template and its binding into a Work per cluster.

mod bookkeeping;

pub use bookkeeping::{KEY_RECORDS, metadata_map, record_managed_keys, remove_bookkeeping};
