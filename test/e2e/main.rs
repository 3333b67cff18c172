//! End-to-end tests, on federations of real control planes that `convoyctl local up` starts.
//!
//! They run the `convoy` and `convoyctl` of the same build, so build those first, as `hack/test.sh` does.
#![cfg(test)]

mod admission;
mod applying;
mod autoscaling;
mod brake;
mod cascades;
mod charts;
mod claims;
mod cluster_api;
mod command_line;
mod console;
mod data;
mod delivery;
mod dependencies;
mod docs;
mod doctor;
mod drift;
mod estimator;
mod failover;
mod hub_faults;
mod init;
mod interpret;
mod interpreter_webhooks;
mod leaving;
mod limits;
mod member_faults;
mod membership;
mod monitoring;
mod moves;
mod opensearch;
mod operator;
mod overrides;
mod plan;
mod profiles;
mod promote;
mod provisioning;
mod proxy;
mod pull;
mod quota;
mod restore;
mod rollouts;
mod scheduling;
mod scripts;
mod search;
mod services;
mod status;
mod stop_first;
mod taints;
mod takeover;
mod upgrade;
mod verbs;
mod why;
mod write_budget;
