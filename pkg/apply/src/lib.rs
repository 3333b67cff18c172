//! Decides what to write to a member, and what to report back.
