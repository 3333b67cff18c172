//! Installs the APIs of a hub and runs its controllers.
