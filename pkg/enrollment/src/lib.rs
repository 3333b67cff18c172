//! Joins members to a hub, and takes them out.
