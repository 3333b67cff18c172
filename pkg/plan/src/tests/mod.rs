//! The steps, run together on objects in memory.

mod evictions;
mod failback;
mod hub;
mod member;
mod moves;
mod rollouts;
mod simulation;
mod staging;
mod steps;
