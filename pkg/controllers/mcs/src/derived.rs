//! The derived Service of a ServiceImport, and its slices. They reach the members as the import's dependencies.

use std::sync::Arc;

use convoy_api::{Cluster, ImportKind, Metadata, ServiceImport, keys};
use convoy_mcs::Role;
use convoy_runtime::{Delete, Error, Key, Regarding};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::Services;

impl Services {
    pub(crate) async fn import_slices(&self, key: &Key, fleet: &[Arc<Cluster>]) -> Result<(), Error> {
        let has_namespace =
            self.hub.namespaces.get(&Key::new("", &key.namespace)).is_some_and(|it| !it.meta.is_terminating());
        if !self.parts.imports_slices || !has_namespace {
            return Ok(());
        }
        let wanted =
            convoy_mcs::imported((&key.namespace, &key.name), &self.works.get(&(key.clone(), Role::Record)), fleet);
        let written = join_all(wanted.iter().map(|slice| self.keep_slice(slice))).await;
        for stored in self.imported_by_service.get(key) {
            if wanted.iter().all(|slice| slice["metadata"]["name"] != stored.meta.name()) {
                self.imported.delete(Delete::SameObject(&stored.meta)).await?;
            }
        }
        written.into_iter().collect()
    }

    async fn keep_slice(&self, wanted: &Value) -> Result<(), Error> {
        let key = Key::in_json(wanted);
        let Some(stored) = self.imported.get(&key) else { return self.imported.create(&key, wanted).await.map(drop) };
        let old = stored.to_replace();
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        if ["endpoints", "ports"].iter().any(|field| list(&old[field]) != list(&wanted[field])) {
            self.imported
                .patch(&stored.meta, json!({"endpoints": wanted["endpoints"], "ports": wanted["ports"]}))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn derive_service(&self, key: &Key) -> Result<(), Error> {
        if !self.parts.derives_services || !self.imports.is_loaded() || self.imports.unreadable(key).is_some() {
            return Ok(());
        }
        let derived = Key::new(&key.namespace, &format!("{}{}", keys::DERIVED_PREFIX, key.name));
        let import = self.imports.get(key).filter(|import| !import.metadata.is_terminating());
        if let Some(import) = &import {
            self.warn_of_unused(import);
        }
        let Some(import) = import.filter(|import| import.spec.kind == ImportKind::ClusterSetIp) else {
            let Some(own) = self.on_hub.get(&derived).filter(|it| it.meta.label(keys::DERIVED).is_some()) else {
                return Ok(());
            };
            return self.on_hub.delete(Delete::SameObject(&own.meta)).await;
        };
        let result = self.keep_service(&derived, convoy_mcs::derived_ports(&import.spec)).await;
        let regarding = Regarding::new(self.imports.resource(""), &import.metadata);
        let success = format!("Service {derived} is up to date");
        self.recorder.outcome(&regarding, ["SyncDerivedServiceSucceed", "SyncDerivedServiceFailed"], &success, &result);
        result.map(drop)
    }

    async fn keep_service(&self, key: &Key, ports: Value) -> Result<bool, Error> {
        let mut wanted = json!({"metadata": {"labels": {keys::DERIVED: "true"}}, "spec": {"ports": ports}});
        let Some(stored) = self.on_hub.get(key) else {
            wanted["metadata"]["name"] = key.name.as_str().into();
            return self.on_hub.create(key, &wanted).await.map(|_| true);
        };
        let spec = stored.value()["spec"].take();
        let is_own = stored.meta.label(keys::DERIVED).is_some();
        // An unlabelled ClusterIP Service with no selector may have been derived by Karmada, so it is adopted.
        if !is_own && (spec["selector"].is_object() || spec["type"] != "ClusterIP") {
            return Err(Error::Blocked(format!("Service {key} exists, and is not derived; rename one of the two")));
        }
        if is_own && spec["ports"] == ports {
            return Ok(false);
        }
        self.on_hub.patch(&stored.meta, wanted).await.map(|_| true)
    }

    fn warn_of_unused(&self, import: &ServiceImport) {
        let spec = &import.spec;
        let fields = [
            ("type: Headless", spec.kind == ImportKind::Headless),
            ("ips", !spec.ips.is_empty()),
            ("sessionAffinity", spec.session_affinity == "ClientIP"),
            ("ipFamilies", !spec.ip_families.is_empty()),
            ("internalTrafficPolicy", spec.internal_traffic_policy == "Local"),
            ("trafficDistribution", !spec.traffic_distribution.is_empty()),
        ];
        let unused: Vec<_> = fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field).collect();
        if !unused.is_empty() {
            let regarding = Regarding::new(self.imports.resource(""), &import.metadata);
            self.recorder.warning(&regarding, "NoEffect", format!("These have no effect: {}", unused.join(", ")));
        }
    }
}
