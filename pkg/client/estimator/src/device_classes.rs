//! The extended resources that a member serves through Dynamic Resource Allocation. No node lists them as allocatable.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use convoy_runtime::{Client, Task};
use parking_lot::RwLock;

const COLLECTION: &str = "/apis/resource.k8s.io/v1/deviceclasses";
const REFRESH_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct DeviceClasses {
    pub resources: Arc<RwLock<BTreeSet<String>>>,
    _refresh: Task,
}

impl DeviceClasses {
    /// The classes are polled, because many members do not serve them and a watch would report that as an outage.
    pub fn start(client: Client, growth: Arc<AtomicU64>) -> Self {
        let resources = Arc::<RwLock<BTreeSet<String>>>::default();
        let shared = resources.clone();
        let refresh = Task::spawn(async move {
            loop {
                match client.list(COLLECTION, "").await {
                    Ok(classes) => {
                        let names = classes.iter().filter_map(|class| class["metadata"]["name"].as_str());
                        let implicit = names.map(|name| format!("deviceclass.resource.kubernetes.io/{name}"));
                        let declared =
                            classes.iter().filter_map(|class| class["spec"]["extendedResourceName"].as_str());
                        let found: BTreeSet<_> = implicit.chain(declared.map(str::to_owned)).collect();
                        let has_changed = std::mem::replace(&mut *shared.write(), found.clone()) != found;
                        growth.fetch_add(has_changed.into(), Ordering::Release);
                    }
                    Err(error) => tracing::debug!(%error, "cannot list the member's DeviceClasses"),
                }
                tokio::time::sleep(REFRESH_INTERVAL).await;
            }
        });
        Self { resources, _refresh: refresh }
    }
}
