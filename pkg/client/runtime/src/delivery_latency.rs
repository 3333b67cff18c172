//! Times a change from when the hub sees it until a member has it.

use std::sync::{Arc, LazyLock};

use convoy_api::{Metadata, Work};
use dashmap::DashMap;
use prometheus::HistogramVec;
use tokio::time::Instant;

use crate::queue::queued_at;
use crate::{Key, Store, metrics};

static SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("convoy_delivery_duration_seconds", "Time from seeing a change to a member having it", &[])
});

/// By Work: the generation that is on its way, and when the change behind it was queued.
pub struct DeliveryLatency(Arc<DashMap<Key, (i64, Instant)>>);

impl DeliveryLatency {
    pub(crate) fn new(works: &Store<Work>) -> Self {
        let delivery_latency = Self(Arc::default());
        let under_way = delivery_latency.0.clone();
        works.on_change(move |change| {
            if change.new.is_none() {
                under_way.remove(change.key);
            }
        });
        delivery_latency
    }

    /// To be called by a reconcile before it writes the Work with a new spec.
    pub fn start(&self, work: &Work) {
        self.0.entry(Key::of(&work.metadata)).or_insert((work.metadata.generation() + 1, queued_at()));
    }

    pub fn call_off(&self, work: &Work) {
        self.0.remove(&Key::of(&work.metadata));
    }

    pub fn observe(&self, work: &Work) {
        let is_applied = |_: &Key, (generation, _): &(i64, Instant)| *generation <= work.metadata.generation();
        if let Some((_, (_, since))) = self.0.remove_if(&Key::of(&work.metadata), is_applied) {
            SECONDS.with_label_values::<&str>(&[]).observe(since.elapsed().as_secs_f64());
        }
    }
}
