//! A federation of real control planes on one machine.
