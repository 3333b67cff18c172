//! The objects in a member through which the hub reaches it, and the rules for their names.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};

use crate::Error;
use crate::server::{Object, Server};

/// How long to wait for a namespace to be deleted. The namespace controller takes 5 s at best, and longer in a cluster
/// with many APIs.
pub const NAMESPACE_WAIT: Duration = Duration::from_mins(1);
const IMPERSONATOR: &str = "impersonator";
/// Leaves room for the prefix of the execution namespace.
const MAX_CLUSTER_NAME: usize = 48;
const MAX_NAMESPACE_NAME: usize = 63;

pub struct Account {
    pub account: Object,
    pub token: Object,
}

pub struct Access {
    /// The member's name on the hub.
    pub cluster: String,
    pub namespace: Object,
    /// The service account with which the hub manages the member.
    pub manager: Account,
    /// The service account with which the hub impersonates its users in the member. Hubs that join the member with the
    /// same namespace share this account.
    pub impersonator: Account,
    pub role: Object,
    pub binding: Object,
}

impl Access {
    pub fn new(member: &Server, namespace: &str, cluster: &str) -> Self {
        let account = |suffix: &str| {
            let name = format!("karmada-{suffix}");
            Account {
                account: member.object::<ServiceAccount>(namespace, &name),
                token: member.object::<Secret>(namespace, &name),
            }
        };
        let role = format!("karmada-controller-manager:karmada-{cluster}");
        Self {
            cluster: cluster.to_owned(),
            namespace: member.object::<Namespace>("", namespace),
            manager: account(cluster),
            impersonator: account(IMPERSONATOR),
            role: member.object::<ClusterRole>("", &role),
            binding: member.object::<ClusterRoleBinding>("", &role),
        }
    }
}

pub fn check_cluster_name(name: &str) -> Result<(), Error> {
    // A cluster of this name would give both service accounts the same name, making the impersonator an administrator.
    if name == IMPERSONATOR { Err(Error::ReservedName) } else { check_label("cluster", name, MAX_CLUSTER_NAME) }
}

pub fn check_namespace_name(name: &str) -> Result<(), Error> {
    check_label("namespace", name, MAX_NAMESPACE_NAME)
}

fn check_label(what: &'static str, name: &str, max: usize) -> Result<(), Error> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = name.starts_with(plain) && name.ends_with(plain) && name.chars().all(|c| plain(c) || c == '-');
    if is_label && name.len() <= max { Ok(()) } else { Err(Error::InvalidName { what, name: name.to_owned(), max }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_name_is_a_short_dns_label() {
        for name in ["a", "eu-west-1", "7", &"a".repeat(48)] {
            assert!(check_cluster_name(name).is_ok(), "{name}");
        }
        for name in ["", "East", "-a", "a-", "a.b", "a/b", "ö", "impersonator", &"a".repeat(49)] {
            assert!(check_cluster_name(name).is_err(), "{name}");
        }
    }
}
