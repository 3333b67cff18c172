//! Starts the controllers on one shared cache.

use std::sync::Arc;

use convoy_execution::Shared;
use convoy_members::{Estimators, Members};
use convoy_propagation::{Parts, Propagation};
use convoy_rescheduling::{Descheduler, Rebalancer};
use convoy_runtime::{Client, HubCache, Offload, Recorder};
use futures::future::OptionFuture;

use crate::health::{Health, Stage};
use crate::{Options, unreadable};

/// Runs until dropped.
pub(crate) async fn run(client: Client, options: Options, health: &Health) {
    let (hub, selected) = (HubCache::new(&client), &options.controllers);
    let (recorder, _events) = Recorder::start(&client, options.events);
    let _reporters = [
        unreadable::report(&hub.clusters, &client, &recorder),
        unreadable::report(&hub.policies, &client, &recorder),
        unreadable::report(&hub.overrides, &client, &recorder),
        unreadable::report(&hub.bindings, &client, &recorder),
        unreadable::report(&hub.works, &client, &recorder),
    ];
    let offload = Arc::new(Offload::new(|_| false));
    let shared = Shared {
        offload: offload.clone(),
        hub: hub.clone(),
        interpreter: options.planner.interpreter.clone(),
        recorder: recorder.clone(),
        reports_status: selected.runs("workStatus"),
    };
    let members = Members::new(shared, options.members);
    let parts = Parts {
        scheduler: selected.runs("scheduler"),
        binding: selected.runs("binding"),
        namespace: selected.runs("namespace"),
        binding_status: selected.runs("bindingStatus"),
        policy_status: selected.runs("policyStatus"),
    };
    let estimators =
        options.estimation.as_ref().map(|on| Estimators::new(members.clone(), on.remote.clone(), on.asks_pull_members));
    let descheduler = options.estimation.zip(estimators.clone()).filter(|_| selected.runs("descheduler"));
    let descheduler = descheduler.map(|(estimation, estimators)| Descheduler {
        hub: hub.clone(),
        estimators,
        recorder: recorder.clone(),
        scheduler_name: options.planner.scheduler_name.clone(),
        interval: estimation.descheduling_interval,
        threshold: estimation.unschedulable_threshold,
    });
    let propagation = Propagation::new(hub.clone(), recorder, options.planner, parts, offload, estimators);

    let _watches = hub.load().await;
    health.set(Stage::Controlling);
    tracing::info!("the caches are loaded, and the controllers run");
    let rebalancer = selected.runs("workloadRebalancer").then(|| Rebalancer::run(hub.clone()));
    tokio::join!(
        members.run(),
        propagation.run(),
        OptionFuture::from(descheduler.map(Descheduler::run)),
        OptionFuture::from(rebalancer)
    );
}
