//! Cache, queue, client, leader election, events and metrics.
