//! The watches on a member that provides endpoints. A pull member is watched through its tunnel.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Metadata, ObjectMeta, RawJson, ServiceExport, Work, keys};
use convoy_mcs::is_alive;
use convoy_runtime::{Cached, Client, Error, Index, Key, Priority, RawObject, Resource, Store, Task};
use futures::future::OptionFuture;
use k8s_openapi::Resource as _;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::Services;

/// A member that is needed is reconciled this often, so that its watches pick up new credentials.
const RECHECK: Duration = Duration::from_secs(30);

/// An EndpointSlice with the key of its Service. `None` for a slice that is never offered to other clusters.
struct Slice(Option<(Key, RawJson)>);

impl Cached for Slice {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        let service = raw.meta.label(keys::SLICE_SERVICE).map(|name| Key::new(raw.meta.namespace(), name));
        Ok(Self(service.zip(convoy_mcs::recorded(&raw.meta, &raw.decode()?).map(|json| json.packed()))))
    }
}

impl Slice {
    fn service(&self) -> Option<Key> {
        self.0.as_ref().map(|(service, _)| service.clone())
    }
}

pub(crate) struct Feed {
    client: Client,
    slices: Arc<Store<Slice>>,
    by_service: Index<Key, Slice>,
    exports: Option<Arc<Store<ObjectMeta>>>,
    _watches: Task,
}

impl Feed {
    /// The Service's EndpointSlices in this member, or `None` until the initial list is complete.
    pub fn slices(&self, service: &Key) -> Option<Vec<RawJson>> {
        let found =
            || self.by_service.get(service).iter().filter_map(|slice| Some(slice.0.as_ref()?.1.clone())).collect();
        self.slices.is_loaded().then(found)
    }

    pub fn is_exported(&self, service: &Key) -> Option<bool> {
        self.exports.as_ref().filter(|exports| exports.is_loaded()).map(|exports| exports.get(service).is_some())
    }
}

/// Whether the Work puts a ServiceExport into its member. This runs for every Work, so it checks the binding's name
/// instead of parsing the manifest.
pub(crate) fn exports(work: &Work) -> bool {
    work.metadata.annotation(keys::BINDING_NAME).is_some_and(|binding| binding.ends_with("-serviceexport"))
}

fn service_exports() -> Resource {
    let (kind, plural) = (ServiceExport::KIND.into(), ServiceExport::URL_PATH_SEGMENT.into());
    Resource { api_version: ServiceExport::API_VERSION.into(), kind, plural, namespaced: true }
}

impl Services {
    pub(crate) async fn adjust_feed(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let has_exports = self.parts.collects_exported && self.exporting.contains(&key.name);
        let provides =
            self.shared.all().iter().any(|it| it.spec.is_cross_cluster() && it.spec.is_provided_by(&key.name));
        let needed = self
            .hub
            .clusters
            .get(&key)
            .filter(|it| is_alive(it) && (has_exports || provides && self.parts.collects_shared));
        let Some(cluster) = needed else {
            self.feeds.remove(&key.name);
            return Ok(());
        };
        // The key is requeued here, and not by an `Action`, so that the recheck also follows a failure below.
        self.members.add_after(key.clone(), Priority::Resync, RECHECK);
        // Karmada's agent writes the Works that record its member's EndpointSlices itself.
        if self.member_clients.has_karmadas_agent(&cluster).await? {
            self.feeds.remove(&key.name);
            return Ok(());
        }
        let client = self.member_clients.client(&cluster).await?;
        let is_current = |feed: &Feed| feed.client.has_connections_of(&client) && feed.exports.is_some() == has_exports;
        if !self.feeds.get(&key.name).is_some_and(|feed| is_current(&feed)) {
            self.start_feed(key.name, &client, has_exports);
        }
        Ok(())
    }

    fn start_feed(&self, cluster: String, client: &Client, has_exports: bool) {
        let slices = Store::<Slice>::new(client, Resource::of::<EndpointSlice>());
        let exports = has_exports.then(|| Store::<ObjectMeta>::new(client, service_exports()));
        let by_service = slices.index(Slice::service);
        let exported = exports.clone();
        self.on(&slices, move |this, change| {
            let matters =
                |key: &Key| this.shared.get(key).is_some() || exported.as_ref().is_some_and(|it| it.get(key).is_some());
            let services = change.sides().filter_map(|slice| slice.service());
            for service in services.filter(matters) {
                this.queue.add(service, Priority::Fresh);
            }
        });
        if let Some(exports) = &exports {
            self.queue.follow(exports, |key, _| Some(key.clone()));
        }

        // Every Service is enqueued when an initial list completes. That list produces no events for objects that are
        // gone, and reconciles decide nothing while it is incomplete.
        let this = self.this.clone();
        let stores = (slices.clone(), exports.clone());
        let (started, has_started) = tokio::sync::oneshot::channel();
        let watches = Task::spawn(async move {
            let (slices, exports) = stores;
            let _ = has_started.await;
            let _watches = (slices.watch(), exports.as_ref().map(Store::watch));
            let enqueue_services = || {
                let Some(this) = this.upgrade() else { return };
                this.enqueue_all();
                for export in exports.iter().flat_map(|exports| exports.all()) {
                    this.queue.add(Key::of(&export), Priority::Fresh);
                }
            };
            slices.wait_for_sync().await;
            enqueue_services();
            OptionFuture::from(exports.as_ref().map(|exports| exports.wait_for_sync())).await;
            enqueue_services();
            std::future::pending::<()>().await;
        });
        self.feeds
            .insert(cluster, Arc::new(Feed { client: client.clone(), slices, by_service, exports, _watches: watches }));
        let _ = started.send(());
    }
}
