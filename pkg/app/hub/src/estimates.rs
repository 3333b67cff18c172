//! Where this replica gets the estimates that `convoyctl why` and `plan` ask for.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use convoy_api::{Cluster, Metadata};
use convoy_apiserver::Estimates;
use convoy_capacity::{Demand, Estimate};
use convoy_cluster_controller::{Usage, UsageOptions};
use convoy_member_client::MemberClients;
use convoy_propagation_controller::Propagation;
use futures::future::BoxFuture;
use parking_lot::Mutex;

/// How long a standby keeps watching a member after it began to for a question.
const WATCH_FOR: Duration = Duration::from_mins(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct EstimateSource {
    member_clients: Arc<MemberClients>,
    /// `None` if accurate estimates are switched off.
    options: Option<UsageOptions>,
    /// The scheduler, while this replica leads.
    pub leader: Mutex<Weak<Propagation>>,
    watched: Mutex<HashMap<String, Weak<Usage>>>,
}

impl EstimateSource {
    pub fn new(member_clients: Arc<MemberClients>, options: Option<UsageOptions>) -> Arc<Self> {
        Arc::new(Self { member_clients, options, leader: Mutex::default(), watched: Mutex::default() })
    }

    /// A standby has no cache of the members' nodes and pods, so it lists them when it is asked.
    async fn usage(&self, cluster: &Cluster) -> Option<Arc<Usage>> {
        let options = self.options.filter(|_| cluster.is_ready())?;
        let client = self.member_clients.client(cluster).await.ok()?;
        let mut watched = self.watched.lock();
        watched.retain(|_, usage| usage.strong_count() > 0);
        if let Some(usage) = watched.get(cluster.metadata.uid()).and_then(Weak::upgrade) {
            return Some(usage);
        }
        let usage = Arc::new(Usage::start(&client, options));
        watched.insert(cluster.metadata.uid().to_owned(), Arc::downgrade(&usage));
        let kept = usage.clone();
        tokio::spawn(async move {
            tokio::time::sleep(WATCH_FOR).await;
            drop(kept);
        });
        Some(usage)
    }
}

impl Estimates for EstimateSource {
    fn estimate<'a>(
        &'a self,
        cluster: &'a Cluster,
        demand: &'a Demand,
        planned: &'a [Demand],
    ) -> BoxFuture<'a, Option<Estimate>> {
        let leader = self.leader.lock().upgrade();
        Box::pin(async move {
            if let Some(leader) = leader {
                return leader.estimate(cluster.metadata.name(), demand, planned).await;
            }
            let usage = self.usage(cluster).await?;
            tokio::time::timeout(LIST_TIMEOUT, usage.wait_for_sync()).await.ok()?;
            usage.estimate(demand, planned)
        })
    }
}
