//! Keeps an [`Interpreter`] up to date with the hub's customizations, webhook configurations and CRDs, and makes the
//! interpreter's calls to webhooks. This crate writes nothing to the hub, so every replica may run it.

mod caller;
mod definition;
mod pool;

use std::sync::Arc;

use convoy_api::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration};
pub use convoy_interpreter::Affected;
use convoy_interpreter::{Configuration, Interpreter};
use convoy_runtime::{Cached, Client, Resource, Store, Task, Typed};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use tokio::sync::{Notify, watch};

use self::caller::Caller;
use self::definition::Definition;

/// Watches the interpreter's configuration on the hub until dropped.
pub struct Customizations {
    in_force: watch::Receiver<bool>,
    _tasks: [Task; 4],
}

impl Customizations {
    /// Starts the watches. `on_change` is called after the interpreter has taken a new configuration, if that may
    /// change the result for any kind. The tokio runtime must be multi-threaded.
    pub fn start(
        client: &Client,
        interpreter: Arc<Interpreter>,
        on_change: impl Fn(&Affected) + Send + Sync + 'static,
    ) -> Self {
        let inputs = Inputs::new(client);
        let (announce, in_force) = watch::channel(false);
        let scripts = inputs.scripts.watch();
        let webhooks = inputs.webhooks.watch();
        let definitions = inputs.definitions.watch();
        let follower = Task::spawn(async move {
            tokio::join!(
                inputs.scripts.wait_for_sync(),
                inputs.webhooks.wait_for_sync(),
                inputs.definitions.wait_for_sync()
            );
            loop {
                let affected = tokio::task::block_in_place(|| interpreter.configure(inputs.configuration()));
                if !affected.is_empty() {
                    tracing::debug!(?affected, "the interpreter's configuration changed");
                    on_change(&affected);
                }
                announce.send_replace(true);
                inputs.changed.notified().await;
            }
        });
        Self { in_force, _tasks: [scripts, webhooks, definitions, follower] }
    }

    /// Returns once the interpreter has its first configuration.
    pub async fn wait_for_sync(&self) {
        if self.in_force.clone().wait_for(|in_force| *in_force).await.is_err() {
            // The task that configures the interpreter has ended, so never return. Applying manifests without the
            // Retain scripts would overwrite the fields that those scripts retain.
            std::future::pending::<()>().await;
        }
    }
}

struct Inputs {
    scripts: Arc<Store<Typed<ResourceInterpreterCustomization>>>,
    webhooks: Arc<Store<Typed<ResourceInterpreterWebhookConfiguration>>>,
    definitions: Arc<Store<Definition>>,
    caller: Arc<Caller>,
    changed: Arc<Notify>,
}

impl Inputs {
    fn new(client: &Client) -> Self {
        let inputs = Self {
            scripts: Store::new(client, Resource::of::<ResourceInterpreterCustomization>()),
            webhooks: Store::new(client, Resource::of::<ResourceInterpreterWebhookConfiguration>()),
            definitions: Store::new(client, Resource::of::<CustomResourceDefinition>()),
            caller: Arc::new(Caller::new(client)),
            changed: Arc::default(),
        };
        inputs.wake_on(&inputs.scripts);
        inputs.wake_on(&inputs.definitions);
        let caller = inputs.caller.clone();
        inputs.webhooks.on_change(move |_| caller.forget());
        inputs.wake_on(&inputs.webhooks);
        inputs
    }

    fn wake_on<T: Cached>(&self, store: &Store<T>) {
        let changed = self.changed.clone();
        store.on_change(move |_| changed.notify_one());
    }

    fn configuration(&self) -> Configuration {
        Configuration {
            customizations: self.scripts.all().iter().map(|stored| stored.0.clone()).collect(),
            webhooks: self.webhooks.all().iter().map(|stored| stored.0.clone()).collect(),
            scales: self.definitions.all().iter().flat_map(|definition| definition.scales.clone()).collect(),
            transport: Some(self.caller.clone()),
        }
    }
}
