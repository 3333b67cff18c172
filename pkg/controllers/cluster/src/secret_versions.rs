//! Notices that a member's Secret has changed, so that a probe need not read it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use convoy_api::{Metadata, SecretReference};
use convoy_runtime::{Cached, Client, Error, Key, RawObject, Resource, Store, Task};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;

/// All that is kept of a Secret.
struct Version(u64);

impl Cached for Version {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(raw.meta.version()))
    }
}

/// The watch on the Secrets of one namespace. It ends when the last member whose Secret is there lets go of it.
pub(crate) struct SecretWatch {
    store: Arc<Store<Version>>,
    _task: Task,
}

impl SecretWatch {
    /// `None` if the Secret does not exist, or has not been listed yet.
    pub fn version(&self, secret: &SecretReference) -> Option<u64> {
        self.store.get(&Key::new(&secret.namespace, &secret.name)).map(|version| version.0)
    }
}

#[derive(Default)]
pub(crate) struct SecretWatches(Mutex<HashMap<String, Weak<SecretWatch>>>);

impl SecretWatches {
    pub fn of(&self, hub: &Client, namespace: &str) -> Arc<SecretWatch> {
        let mut watches = self.0.lock();
        watches.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let store = Store::filtered(hub, Resource::of::<Secret>(), Key::new(namespace, ""));
            let watch = Arc::new(SecretWatch { _task: store.watch(), store });
            watches.retain(|_, other| other.strong_count() > 0);
            watches.insert(namespace.to_owned(), Arc::downgrade(&watch));
            watch
        })
    }
}
