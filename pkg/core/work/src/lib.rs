//! The two ends of a Work: the hub renders it from a template, and an executor applies it to a member.

pub mod apply;
pub mod render;
