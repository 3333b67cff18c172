//! Connects to members, probes them and keeps their Cluster objects current.
