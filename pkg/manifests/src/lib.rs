//! Reads and writes manifests as kubectl does.
