//! Keeps the list of the member's leftovers in its Cluster's status.
//!
//! The member's objects are the record: each leftover has a label. They are listed when the member becomes Ready,
//! after each change that this executor makes to one, and from time to time while there are any. Nothing is watched.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use convoy_api::{ClusterStatus, Leftovers};
use convoy_runtime::{Error, Key};
use convoy_storage_client::MemberApi;
use tokio::sync::{Mutex, Notify};

use crate::Member;

/// Users delete leftovers in the member, where no watch sees it.
const RELIST: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// Every controller reads the Cluster, so it must stay small.
const MOST_LISTED: usize = 100;

#[derive(Default)]
pub(crate) struct Inventory {
    changed: Notify,
    /// How many objects this executor has marked.
    marked: AtomicU64,
    was_empty: AtomicBool,
    /// The value of `marked` that the Cluster's status accounts for.
    published: Mutex<u64>,
}

impl Inventory {
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// To be called after each attempt to mark an object, since a write whose answer was lost may have been stored.
    pub fn note_marked(&self) {
        self.marked.fetch_add(1, Ordering::SeqCst);
        self.wake();
    }

    /// True only if the member has been listed, had no leftover, and has been given none since.
    pub fn is_known_empty(&self) -> bool {
        self.was_empty.load(Ordering::SeqCst) && self.marked.load(Ordering::SeqCst) == 0
    }
}

impl Member {
    pub(crate) async fn follow_leftovers(&self) {
        let mut pause = None;
        while self.is_guarded() {
            let woken = self.inventory.changed.notified();
            match pause {
                Some(pause) => _ = tokio::time::timeout(pause, woken).await,
                None => woken.await,
            }
            if !self.ready.load(Ordering::Relaxed) {
                pause = None;
                continue;
            }
            pause = match self.publish_leftovers(&mut *self.inventory.published.lock().await).await {
                Ok(count) => (count > 0).then_some(RELIST),
                Err(error) if error.is_conflict() => Some(RETRY),
                Err(error) => {
                    tracing::warn!(cluster = self.cluster, %error, "cannot list the cluster's leftovers");
                    Some(RELIST)
                }
            };
        }
    }

    /// A Cluster that is being deleted goes soon after its last Work, and `unjoin` prints the last list that it saw.
    /// So there, the list is stored before a Work is let go.
    pub(crate) async fn publish_leftovers_if_leaving(&self) -> Result<(), Error> {
        if self.lasting_cluster().is_some() {
            return Ok(());
        }
        let marked = self.inventory.marked.load(Ordering::SeqCst);
        let mut published = self.inventory.published.lock().await;
        if *published < marked { self.publish_leftovers(&mut published).await.map(drop) } else { Ok(()) }
    }

    /// Returns how many there are.
    async fn publish_leftovers(&self, published: &mut u64) -> Result<usize, Error> {
        let (marked, catalog) = (self.inventory.marked.load(Ordering::SeqCst), self.objects.discovery.refresh().await?);
        let mut objects = MemberApi { client: &self.objects.client, catalog: &catalog }.leftovers().await?;
        let count = objects.len();
        self.inventory.was_empty.store(count == 0, Ordering::SeqCst);
        objects.truncate(MOST_LISTED);
        let leftovers = Leftovers { count: count.try_into().unwrap_or(i32::MAX), objects };

        let (clusters, key) = (&self.context.hub.clusters, Key::new("", &self.cluster));
        let Some(cluster) = clusters.get(&key) else { return Ok(count) };
        let status = cluster.status.clone().unwrap_or_default();
        if status.leftovers.clone().unwrap_or_default() != leftovers {
            clusters.set_status(&cluster.metadata, &ClusterStatus { leftovers: Some(leftovers), ..status }).await?;
        }
        *published = marked;
        Ok(count)
    }
}
