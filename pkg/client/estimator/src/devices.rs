//! Watches the devices that a member serves through Dynamic Resource Allocation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use convoy_capacity::{DeviceCounts, Devices, NodeCache, allocated_devices};
use convoy_runtime::{Cached, Client, Error, RawObject, Resource, Store, Task, Unstructured};
use k8s_openapi::api::resource::v1 as resource;
use parking_lot::{Mutex, RwLock};
use serde::de::IgnoredAny;

const PROBE_INTERVAL: Duration = Duration::from_mins(1);

/// The devices that a ResourceClaim holds.
struct Claim(Vec<String>);

impl Cached for Claim {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(allocated_devices(&raw.decode()?)))
    }
}

pub(crate) struct DeviceWatch {
    state: Arc<State>,
    _task: Task,
}

struct State {
    classes: Arc<Store<Unstructured>>,
    slices: Arc<Store<Unstructured>>,
    claims: Arc<Store<Claim>>,
    /// `None` after a change of the classes or the slices.
    devices: Mutex<Option<Devices>>,
    has_inventory_changed: AtomicBool,
    has_changed: AtomicBool,
    is_forbidden: AtomicBool,
    growth: Arc<AtomicU64>,
}

impl State {
    fn note_change(&self, is_of_inventory: bool) {
        self.has_inventory_changed.fetch_or(is_of_inventory, Ordering::Release);
        self.has_changed.store(true, Ordering::Release);
        self.growth.fetch_add(1, Ordering::Release);
    }

    /// Many members do not serve these kinds, and a watch would report that as an outage.
    async fn until_served(&self, client: &Client) {
        let kinds = [self.classes.resource(""), self.slices.resource(""), self.claims.resource("")];
        loop {
            let mut failure = None;
            for kind in kinds {
                failure =
                    failure.or(client.get_path::<IgnoredAny>(&format!("{}?limit=1", kind.collection(""))).await.err());
            }
            let is_forbidden = failure.as_ref().is_some_and(|error| error.code() == Some(403));
            if self.is_forbidden.swap(is_forbidden, Ordering::Release) != is_forbidden {
                self.note_change(true);
            }
            let Some(error) = failure else { return };
            tracing::debug!(%error, "cannot list the member's devices");
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    }
}

impl DeviceWatch {
    pub fn start(client: Client, growth: Arc<AtomicU64>) -> Self {
        let state = Arc::new(State {
            classes: Store::new(&client, Resource::of::<resource::DeviceClass>()),
            slices: Store::new(&client, Resource::of::<resource::ResourceSlice>()),
            claims: Store::new(&client, Resource::of::<resource::ResourceClaim>()),
            devices: Mutex::default(),
            has_inventory_changed: false.into(),
            has_changed: false.into(),
            is_forbidden: false.into(),
            growth,
        });
        let note = |is_of_inventory| {
            let state = Arc::downgrade(&state);
            move || state.upgrade().inspect(|state| state.note_change(is_of_inventory))
        };
        for store in [&state.classes, &state.slices] {
            let note = note(true);
            store.on_change(move |_| drop(note()));
        }
        let note = note(false);
        state.claims.on_change(move |_| drop(note()));
        let this = state.clone();
        let task = Task::spawn(async move {
            this.until_served(&client).await;
            let _watches = [this.classes.watch(), this.slices.watch(), this.claims.watch()];
            tokio::join!(this.classes.wait_for_sync(), this.slices.wait_for_sync(), this.claims.wait_for_sync());
            this.note_change(true);
            std::future::pending::<()>().await;
        });
        Self { state, _task: task }
    }

    /// Counts the devices again if any has changed. Until all are listed, the member has none.
    pub fn update(&self, node_cache: &RwLock<NodeCache>) {
        let state = &self.state;
        let mut devices = state.devices.lock();
        if !state.has_changed.swap(false, Ordering::Acquire) {
            return;
        }
        let counts = if state.classes.is_loaded() && state.slices.is_loaded() && state.claims.is_loaded() {
            devices.take_if(|_| state.has_inventory_changed.swap(false, Ordering::Acquire));
            let values = |store: &Store<Unstructured>| store.all().iter().map(|it| it.value()).collect::<Vec<_>>();
            let devices = devices.get_or_insert_with(|| Devices::new(&values(&state.classes), &values(&state.slices)));
            devices.count(&state.claims.all().iter().flat_map(|claim| &claim.0).map(String::as_str).collect())
        } else if state.is_forbidden.load(Ordering::Acquire) {
            DeviceCounts::unknown()
        } else {
            DeviceCounts::default()
        };
        node_cache.write().set_devices(counts);
    }
}
