//! Applies the Works of one member and reports their status.
