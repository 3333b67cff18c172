//! Applies override policies to a manifest.
