//! A Tenant's row.

use convoy_api::{Condition, Conditions, Metadata, READY, Tenant};
use serde_json::{Value, json};

pub(crate) fn namespaces(tenant: &Tenant) -> &[String] {
    tenant.status.as_ref().map_or(&tenant.spec.namespaces, |status| &status.namespaces)
}

pub(crate) fn problem(tenant: &Tenant) -> Option<&Condition> {
    tenant.status.as_ref()?.conditions.find(READY).filter(|ready| !ready.is_true())
}

pub(crate) fn row(tenant: &Tenant) -> Value {
    json!({
        "name": tenant.metadata.name(),
        "problem": problem(tenant).map(|it| &it.message),
        "namespaces": namespaces(tenant),
        "clusters": tenant.status.as_ref().map_or(&[][..], |status| &status.clusters),
        "subjects": tenant.spec.subjects.iter().map(|it| format!("{} {}", it.kind, it.name)).collect::<Vec<_>>(),
    })
}
