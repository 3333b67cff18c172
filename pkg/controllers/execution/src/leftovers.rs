//! Keeps the list of the member's leftovers in its Cluster's status.
//!
//! The member is the source of truth: each leftover there has a label. Leftovers are not watched. They are listed when
//! the member becomes Ready, after this executor changes a leftover, and periodically while any exist.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use convoy_api::{ClusterStatus, Leftovers};
use convoy_runtime::{Error, Key};
use convoy_storage_client::MemberApi;
use tokio::sync::{Mutex, Notify};

use crate::Member;

/// Users delete leftovers directly in the member. No watch reports that, so leftovers are listed again this often.
const RELIST: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// The most leftovers that the status names. Every controller reads the Cluster, so it must stay small.
const MOST_LISTED: usize = 100;

#[derive(Default)]
pub(crate) struct Inventory {
    changed: Notify,
    /// How many objects this executor has labelled as leftovers.
    marked: AtomicU64,
    was_empty: AtomicBool,
    /// The value of `marked` that the Cluster's status accounts for.
    published: Mutex<u64>,
}

impl Inventory {
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// To be called after each attempt to label a leftover, even a failed attempt: a write whose response was lost may
    /// still have been stored.
    pub fn note_marked(&self) {
        self.marked.fetch_add(1, Ordering::SeqCst);
        self.wake();
    }

    /// True only if the last list found no leftovers, and this executor has never labelled an object as a leftover.
    pub fn is_known_empty(&self) -> bool {
        self.was_empty.load(Ordering::SeqCst) && self.marked.load(Ordering::SeqCst) == 0
    }
}

impl Member {
    pub(crate) async fn follow_leftovers(&self) {
        let mut delay = None;
        while self.is_guarded() {
            let woken = self.inventory.changed.notified();
            match delay {
                Some(delay) => _ = tokio::time::timeout(delay, woken).await,
                None => woken.await,
            }
            if !self.ready.load(Ordering::Relaxed) {
                delay = None;
                continue;
            }
            delay = match self.publish_leftovers(&mut *self.inventory.published.lock().await).await {
                Ok(count) => (count > 0).then_some(RELIST),
                Err(error) if error.is_conflict() => Some(RETRY),
                Err(error) => {
                    tracing::warn!(cluster = self.cluster, %error, "cannot list the cluster's leftovers");
                    Some(RELIST)
                }
            };
        }
    }

    /// A Cluster that is being deleted disappears soon after its last Work, and `unjoin` prints the last list of
    /// leftovers that it saw. For such a Cluster, the list is therefore stored before a Work's finalizer is removed.
    pub(crate) async fn publish_leftovers_if_leaving(&self) -> Result<(), Error> {
        if self.cluster_unless_leaving().is_some() {
            return Ok(());
        }
        let marked = self.inventory.marked.load(Ordering::SeqCst);
        let mut published = self.inventory.published.lock().await;
        if *published < marked { self.publish_leftovers(&mut published).await.map(drop) } else { Ok(()) }
    }

    /// Lists the member's leftovers, writes them to the Cluster's status, and returns how many there are.
    async fn publish_leftovers(&self, published: &mut u64) -> Result<usize, Error> {
        let marked = self.inventory.marked.load(Ordering::SeqCst);
        let catalog = self.objects.discovery.refresh().await?;
        let mut objects = MemberApi { client: &self.objects.client, catalog: &catalog }.leftovers().await?;
        let count = objects.len();
        self.inventory.was_empty.store(count == 0, Ordering::SeqCst);
        objects.truncate(MOST_LISTED);
        let leftovers = Leftovers { count: count.try_into().unwrap_or(i32::MAX), objects };

        let clusters = &self.context.hub.clusters;
        let key = Key::new("", &self.cluster);
        let Some(cluster) = clusters.get(&key) else { return Ok(count) };
        let status = cluster.status.clone().unwrap_or_default();
        if status.leftovers.clone().unwrap_or_default() != leftovers {
            clusters.set_status(&cluster.metadata, &ClusterStatus { leftovers: Some(leftovers), ..status }).await?;
        }
        *published = marked;
        Ok(count)
    }
}
