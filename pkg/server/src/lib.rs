//! The HTTPS server behind the Cluster API and the admission webhooks.
