//! The steps, run together on objects in memory.

mod evictions;
mod hub;
mod member;
mod moves;
mod simulation;
mod steps;
