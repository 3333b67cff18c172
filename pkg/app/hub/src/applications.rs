//! Starts the controllers for applications that span clusters: services, autoscaling and quota.

use std::sync::Arc;

use convoy_autoscaling_controller::{ByLoad, ByTime, Marker, Syncer, Targets};
use convoy_features::Gate;
use convoy_mcs_controller::Services;
use convoy_member_client::Reach;
use convoy_quota_controller::{Allowances, Ledger};
use convoy_runtime::{HubCache, Recorder, Task};
use futures::future::OptionFuture;

use crate::{Options, unreadable};

pub(crate) struct Applications {
    allowances: Arc<Allowances>,
    services: Arc<Services>,
    by_load: Option<Arc<ByLoad>>,
    by_time: Option<Arc<ByTime>>,
    marker: Option<Arc<Marker>>,
    syncer: Option<Arc<Syncer>>,
    _reporters: Vec<Task>,
}

impl Options {
    pub(crate) fn enforces_quota(&self) -> bool {
        self.planner.gates.is_on(Gate::FederatedQuotaEnforcement)
            && self.controllers.runs("federatedResourceQuotaEnforcement")
    }
}

impl Applications {
    /// Adds handlers to the hub's cache, which must not be loading yet.
    pub fn new(hub: &Arc<HubCache>, reach: &Arc<Reach>, recorder: &Recorder, options: &Options) -> Self {
        let (runs, client, targets) = (|name| options.controllers.runs(name), &hub.client, Targets::new(&hub.client));
        let parts = convoy_quota_controller::Parts {
            assigns: runs("federatedResourceQuotaSync"),
            reports: runs("federatedResourceQuotaStatus"),
            enforces: options.enforces_quota(),
        };
        let allowances = Allowances::new(hub, recorder.clone(), parts);
        let shares = options.planner.gates.is_on(Gate::MultiClusterService);
        let parts = convoy_mcs_controller::Parts {
            claims: shares && runs("multiclusterservice"),
            collects_shared: shares && runs("endpointsliceCollect"),
            dispatches: shares && runs("endpointsliceDispatch"),
            collects_exported: runs("serviceExport"),
            imports_slices: runs("endpointSlice"),
            derives_services: runs("serviceImport"),
        };
        let services = Services::new(hub, reach.clone(), recorder.clone(), parts);
        let by_load = runs("federatedHorizontalPodAutoscaler")
            .then(|| ByLoad::new(hub, reach.clone(), targets.clone(), recorder.clone(), options.autoscaling));
        let by_time = runs("cronFederatedHorizontalPodAutoscaler")
            .then(|| ByTime::new(client, targets.clone(), recorder.clone()));
        let mut reporters = vec![
            unreadable::report(&allowances.quotas, client, recorder),
            unreadable::report(&services.shared, client, recorder),
        ];
        reporters.extend(by_load.as_ref().map(|it| unreadable::report(&it.autoscalers, client, recorder)));
        let marker = runs("hpaScaleTargetMarker").then(|| Marker::new(hub, targets));
        let syncer = runs("deploymentReplicasSyncer").then(|| Syncer::new(hub));
        Self { allowances, services, by_load, by_time, marker, syncer, _reporters: reporters }
    }

    pub fn ledger(&self) -> Option<Arc<Ledger>> {
        self.allowances.ledger.clone()
    }

    /// Nothing may be scheduled before the quotas are known.
    pub async fn load(&self) -> Task {
        let watch = self.allowances.quotas.watch();
        self.allowances.quotas.loaded().await;
        watch
    }

    /// To be called once everything is loaded.
    pub async fn run(&self) {
        tokio::join!(
            self.allowances.clone().run(),
            self.services.clone().run(),
            OptionFuture::from(self.by_load.clone().map(ByLoad::run)),
            OptionFuture::from(self.by_time.clone().map(ByTime::run)),
            OptionFuture::from(self.marker.clone().map(Marker::run)),
            OptionFuture::from(self.syncer.clone().map(Syncer::run)),
        );
    }
}
