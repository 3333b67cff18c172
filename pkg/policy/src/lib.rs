//! Decides which policy claims a template, and what its binding says.
