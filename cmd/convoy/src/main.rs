//! The Convoy control plane.
fn main() {}
