mod fleet;
mod order;
mod simulation;
