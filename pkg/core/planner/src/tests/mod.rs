//! The steps, run together on objects in memory.

mod claims;
mod environment;
mod evictions;
mod failback;
mod hub;
mod member;
mod moves;
mod rollouts;
mod run_once;
mod simulation;
mod staging;
mod steps;
mod stop_first;
mod volumes;
