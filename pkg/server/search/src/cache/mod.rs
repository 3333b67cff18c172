//! The search cache: on every replica, one feed for each registered kind in each Ready cluster.

mod answer;
mod feed;
mod filter;
mod rights;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::Metadata;
use parking_lot::Mutex;

pub use self::answer::answer;
use self::feed::Feed;
pub use self::feed::{Entry, Holding, State};
use self::rights::Rights;
use crate::coverage::{Coverage, Place};
use crate::registries::Registries;
use convoy_member_client::gaps::ready;

pub struct Cache {
    registries: Arc<Registries>,
    feeds: Mutex<BTreeMap<Place, Feed>>,
    rights: Rights,
}

impl Cache {
    pub fn new(registries: Arc<Registries>) -> Arc<Self> {
        Arc::new(Self { registries, feeds: Mutex::default(), rights: Rights::default() })
    }

    /// Starts and stops feeds as registries and clusters change.
    pub async fn follow(self: Arc<Self>) {
        let mut changes = self.registries.changes.clone();
        self.registries.store.wait_for_sync().await;
        loop {
            if let Ok(coverage) = self.registries.coverage().await {
                self.adjust(coverage).await;
            }
            self.rights.forget_old();
            self.registries.next_round(&mut changes).await;
        }
    }

    async fn adjust(&self, coverage: Coverage) {
        let reach = &self.registries.reach;
        let mut wanted = BTreeMap::new();
        for (place, namespaces) in coverage {
            if let Ok(cluster) = ready(reach, &place.cluster).await {
                wanted.insert(place, (cluster.0.metadata.uid().to_owned(), namespaces));
            }
        }
        let mut feeds = self.feeds.lock();
        feeds.retain(|place, feed| wanted.get(place) == Some(&feed.purpose));
        for (place, purpose) in wanted {
            feeds.entry(place).or_insert_with_key(|place| Feed::start(reach.clone(), place.clone(), purpose));
        }
    }

    pub async fn state(&self, place: &Place) -> State {
        let cluster = match ready(&self.registries.reach, &place.cluster).await {
            Ok(cluster) => cluster,
            Err(error) => return State::Failed(error.to_string()),
        };
        let feeds = self.feeds.lock();
        feeds.get(place).filter(|feed| feed.purpose.0 == cluster.0.metadata.uid()).map_or(State::Loading, Feed::state)
    }
}
