//! The search cache: on every replica, one feed for each registered kind in each Ready cluster.

mod access_reviews;
mod answer;
mod feed;
mod filter;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::Metadata;
use parking_lot::Mutex;

use self::access_reviews::AccessReviews;
pub use self::answer::answer;
use self::feed::Feed;
pub use self::feed::{Entry, Holding, State};
use crate::coverage::{Coverage, Place};
use crate::registries::Registries;
use convoy_member_client::cluster_errors::ready;

pub struct Cache {
    registries: Arc<Registries>,
    feeds: Mutex<BTreeMap<Place, Feed>>,
    access_reviews: AccessReviews,
}

impl Cache {
    pub fn new(registries: Arc<Registries>) -> Arc<Self> {
        Arc::new(Self { registries, feeds: Mutex::default(), access_reviews: AccessReviews::default() })
    }

    /// Starts and stops feeds as registries and clusters change.
    pub async fn follow(self: Arc<Self>) {
        let mut changes = self.registries.changes.clone();
        self.registries.store.wait_for_sync().await;
        loop {
            if let Ok(coverage) = self.registries.coverage().await {
                self.adjust(coverage).await;
            }
            self.access_reviews.forget_old();
            self.registries.next_round(&mut changes).await;
        }
    }

    async fn adjust(&self, coverage: Coverage) {
        let member_clients = &self.registries.member_clients;
        let mut wanted = BTreeMap::new();
        for (place, namespaces) in coverage {
            if let Ok(cluster) = ready(member_clients, &place.cluster).await {
                wanted.insert(place, (cluster.0.metadata.uid().to_owned(), namespaces));
            }
        }
        let mut feeds = self.feeds.lock();
        feeds.retain(|place, feed| wanted.get(place) == Some(&feed.purpose));
        for (place, purpose) in wanted {
            feeds.entry(place).or_insert_with_key(|place| Feed::start(member_clients.clone(), place.clone(), purpose));
        }
    }

    pub async fn state(&self, place: &Place) -> State {
        let cluster = match ready(&self.registries.member_clients, &place.cluster).await {
            Ok(cluster) => cluster,
            Err(error) => return State::Failed(error.to_string()),
        };
        let feeds = self.feeds.lock();
        feeds.get(place).filter(|feed| feed.purpose.0 == cluster.0.metadata.uid()).map_or(State::Loading, Feed::state)
    }
}
