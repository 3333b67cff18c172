//! Loads kubeconfig files, with errors that name the fix.
