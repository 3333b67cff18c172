//! The steps that reconcile a MultiClusterService. The objects that a deleted MultiClusterService leaves behind are
//! cleaned up even while those steps are disabled.

use std::sync::Arc;

use convoy_api::{
    Cluster, Condition, Conditions, Metadata, MultiClusterService, READABLE, SERVICE_APPLIED, SLICES_DISPATCHED,
    TemplateId, TemplateReference, keys,
};
use convoy_mcs::{CLAIMANT, Role, SLICE_KIND, SLICE_VERSION};
use convoy_runtime::{Error, Key, ListFilter, Regarding, Unstructured};
use jiff::Timestamp;
use serde_json::json;

use crate::Services;

/// Whether the step wrote anything. `None` if it did not run.
pub(crate) type Outcome = Result<Option<bool>, Error>;

impl Services {
    pub(crate) async fn claim(
        &self,
        key: &Key,
        shared: Option<&MultiClusterService>,
        fleet: &[Arc<Cluster>],
    ) -> Outcome {
        if let Some(shared) = shared {
            if !self.parts.claims {
                return Ok(None);
            }
            let mut meta = shared.metadata.clone();
            meta.set_finalizer(keys::SHARED_SERVICE_FINALIZER, true);
            if meta != shared.metadata {
                self.shared.patch(&meta, json!({"metadata": {"finalizers": meta.finalizers}})).await?;
            }
            // The cache skipped a Service that was created before its MultiClusterService. The backfill adds the
            // Service to the cache, which enqueues this key again.
            if self.on_hub.get(key).is_none() && self.on_hub.fetch(key).await?.is_some() {
                self.on_hub.backfill(ListFilter { key: key.clone(), ..ListFilter::default() });
                return Ok(None);
            }
        }
        let markers = shared.map(|shared| convoy_mcs::markers(shared, fleet)).unwrap_or_default();
        let mut wrote = self.hub.ensure_works(&markers, &self.works.get(&(key.clone(), Role::Marker))).await?;
        let service = self.on_hub.get(key).filter(|service| !service.meta.is_terminating());
        if let Some(service) =
            service.as_ref().filter(|it| shared.is_some() || it.meta.label(keys::CLAIMED_BY) == Some(CLAIMANT))
        {
            let marked = convoy_mcs::claim(&service.meta, shared);
            if marked != service.meta {
                let mut object = service.to_replace();
                object["metadata"] = json!(marked);
                wrote = self.on_hub.replace(key, &object).await.map(|_| true)?;
            }
        }
        match (shared, service) {
            (Some(_), None) => Err(Error::Blocked(format!("Service {key} does not exist on the hub; create it"))),
            (shared, service) => Ok(Some(self.bind(key, shared.zip(service.as_deref())).await? | wrote)),
        }
    }

    /// Creates or updates the Service's binding. The write bypasses the cache, because the propagation controller
    /// ignores the cache's own writes, and must see this change as it sees any user's edit.
    async fn bind(&self, key: &Key, claim: Option<(&MultiClusterService, &Unstructured)>) -> Result<bool, Error> {
        let id = TemplateId::new("v1", "Service", &key.namespace, &key.name);
        let bindings = &self.hub.bindings;
        let binding_key = self.hub.binding_key(&id)?;
        let stored = bindings.get(&binding_key);
        let mut binding = match (stored.as_deref(), claim) {
            (Some(stored), _) if stored.metadata.is_terminating() => return Ok(false),
            (Some(stored), Some(_)) => stored.clone(),
            (Some(stored), None) if stored.metadata.label(keys::BINDING_MANAGED_BY) == Some(CLAIMANT) => stored.clone(),
            (None, Some((_, service))) => {
                let mut new = convoy_policy::new_binding(&id, &uuid::Uuid::new_v4().to_string());
                new.metadata.name = Some(binding_key.name.clone());
                convoy_policy::follow_template(
                    &mut new,
                    &TemplateReference::new(&self.on_hub.resource("").gvk(), &service.meta),
                    "",
                    false,
                );
                new
            }
            (_, None) => return Ok(false),
        };
        match claim {
            Some((shared, _)) => convoy_mcs::bind(&mut binding, shared),
            None => convoy_mcs::unbind(&mut binding),
        }
        let client = &self.hub.client;
        let resource = bindings.resource(&key.namespace);
        match stored {
            Some(stored) if *stored == binding => Ok(false),
            Some(_) => client.replace(resource, &binding_key, "", &binding).await.map(|_| true),
            None => client.create(resource, &binding_key, &binding).await.map(|_| true),
        }
    }

    pub(crate) async fn dispatch(
        &self,
        key: &Key,
        shared: Option<&MultiClusterService>,
        fleet: &[Arc<Cluster>],
    ) -> Outcome {
        let mut copies = Vec::new();
        if let Some(shared) = shared {
            if !self.parts.dispatches {
                return Ok(None);
            }
            self.warn_of_skipped(shared, fleet);
            let records = self.works.get(&(key.clone(), Role::Record));
            copies = convoy_mcs::dispatched((&key.namespace, &key.name), &shared.spec, &records, fleet);
        }
        self.hub.ensure_works(&copies, &self.works.get(&(key.clone(), Role::Copy))).await.map(Some)
    }

    fn warn_of_skipped(&self, shared: &MultiClusterService, fleet: &[Arc<Cluster>]) {
        let spec = &shared.spec;
        let named = spec.provider_clusters.iter().chain(&spec.consumer_clusters).map(|named| named.name.as_str());
        let absent: Vec<_> =
            named.filter(|name| fleet.iter().all(|cluster| cluster.metadata.name() != *name)).collect();
        let lacking = fleet
            .iter()
            .filter(|it| it.is_ready() && !it.serves(SLICE_VERSION, SLICE_KIND))
            .map(|it| it.metadata.name());
        let lacking: Vec<_> = lacking.filter(|name| spec.is_provided_by(name) || spec.is_consumed_by(name)).collect();
        for (reason, why, clusters) in
            [("ClusterNotFound", "not joined", absent), ("APIIncompatible", "without EndpointSlices", lacking)]
        {
            if !clusters.is_empty() {
                self.recorder.warning(
                    &self.regarding(shared),
                    reason,
                    format!("Skipped, as {why}: {}", clusters.join(", ")),
                );
            }
        }
    }

    fn regarding(&self, shared: &MultiClusterService) -> Regarding {
        Regarding::new(self.shared.resource(""), &shared.metadata)
    }

    pub(crate) async fn report(&self, key: &Key, claimed: Outcome, dispatched: Outcome) -> Result<(), Error> {
        let Some(shared) = self.shared.get(key) else { return Ok(()) };
        let mut status = shared.status.clone().unwrap_or_default();
        status.conditions.unset(READABLE);
        let steps = [
            (
                claimed,
                SERVICE_APPLIED,
                ["SyncServiceSucceed", "SyncServiceFailed"],
                "The Service goes to the providers and consumers",
            ),
            (
                dispatched,
                SLICES_DISPATCHED,
                ["DispatchEndpointSliceSucceed", "DispatchEndpointSliceFailed"],
                "The endpoints go to the consumers",
            ),
        ];
        for (outcome, kind, reasons, success) in steps {
            let Some(result) = outcome.transpose().filter(|result| !result.as_ref().is_err_and(Error::is_stale)) else {
                continue;
            };
            let was_not_true = !status.conditions.is_true(kind);
            self.recorder.outcome(
                &self.regarding(&shared),
                reasons,
                success,
                &result.clone().map(|wrote| wrote || was_not_true),
            );
            let (suffix, message) =
                result.as_ref().map_or_else(|error| ("Failed", error.to_string()), |_| ("Succeed", success.into()));
            status.conditions.set(Condition::new(
                kind,
                result.is_ok(),
                &format!("{kind}{suffix}"),
                message,
                Timestamp::now(),
            ));
        }
        if status != shared.status.clone().unwrap_or_default() {
            self.shared.set_status(&shared.metadata, &status).await?;
        }
        Ok(())
    }
}
