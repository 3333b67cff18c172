//! The Convoy command line.
fn main() {}
