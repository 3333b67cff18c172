//! The ClusterRoles that let teams use Convoy's kinds in their namespaces.

use convoy_runtime::{Client, Error, Resource};
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;

use crate::roles::rule;

pub(crate) const TENANT_ROLE: &str = "convoy:tenant";
pub(crate) const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
const AUTOSCALERS: [&str; 2] = ["federatedhpas", "cronfederatedhpas"];
const SERVICES: [&str; 2] = ["serviceexports", "serviceimports"];

pub async fn install_team_roles(hub: &Client) -> Result<(), Error> {
    // `view` cannot read Secrets, so it gets neither OverridePolicies nor Works, which can hold a Secret's values.
    let viewing = vec![
        rule("policy.karmada.io", &["propagationpolicies", "federatedresourcequotas"], &READ, &[]),
        rule("work.karmada.io", &["resourcebindings"], &READ, &[]),
        rule("rollout.convoy.dev", &["rolloutpolicies", "stagedrollouts"], &READ, &[]),
        rule("autoscaling.karmada.io", &AUTOSCALERS, &READ, &[]),
        rule("networking.karmada.io", &["multiclusterservices", "multiclusteringresses"], &READ, &[]),
        rule("multicluster.x-k8s.io", &SERVICES, &READ, &[]),
    ];
    // These are not aggregated into `admin`. With them and no Tenant, any namespace's administrator could reach every cluster.
    let administering = vec![
        rule("policy.karmada.io", &["propagationpolicies", "overridepolicies"], &WRITE, &[]),
        rule("rollout.convoy.dev", &["rolloutpolicies"], &WRITE, &[]),
        rule("rollout.convoy.dev", &["stagedrollouts"], &["update", "patch"], &[]),
        rule("autoscaling.karmada.io", &AUTOSCALERS, &WRITE, &[]),
        rule("multicluster.x-k8s.io", &SERVICES, &WRITE, &[]),
        rule("cluster.karmada.io", &["namespaceviews"], &["get"], &[]),
    ];
    let labels = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    let view = json!({"metadata": {"name": "convoy:aggregate-to-view", "labels": labels}, "rules": viewing});
    let tenant = json!({"metadata": {"name": TENANT_ROLE}, "rules": ([viewing, administering].concat())});
    let roles = Resource::of::<ClusterRole>();
    tokio::try_join!(hub.ensure(&roles, view), hub.ensure(&roles, tenant)).map(drop)
}
