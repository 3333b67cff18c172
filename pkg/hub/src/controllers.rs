//! Starts the controllers on one shared cache.

use convoy_execution::Shared;
use convoy_members::Members;
use convoy_propagation::{Parts, Propagation};
use convoy_runtime::{Client, HubCache, Recorder};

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
    let shared = Shared {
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
    let propagation = Propagation::new(hub.clone(), recorder, options.planner, parts);

    let _watches = hub.load().await;
    health.set(Stage::Controlling);
    tracing::info!("the caches are loaded, and the controllers run");
    tokio::join!(members.run(), propagation.run());
}
