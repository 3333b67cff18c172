//! What each kind means: replicas, health, status and dependencies.
