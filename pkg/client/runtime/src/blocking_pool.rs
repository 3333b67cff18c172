//! Runs decisions that may block, as scripts and interpreter webhooks do, off the async threads.

use std::sync::Arc;

use convoy_api::GroupVersionKind;
use dashmap::DashMap;
use tokio::sync::Semaphore;

use crate::release_worker_while;

/// However slow one kind's interpreter is, it takes no more threads than this, and delays only that kind.
const CALLS_PER_KIND: usize = 2;

pub struct BlockingPool {
    may_block: Box<dyn Fn(&GroupVersionKind) -> bool + Send + Sync>,
    permits: DashMap<GroupVersionKind, Arc<Semaphore>>,
}

impl BlockingPool {
    pub fn new(may_block: impl Fn(&GroupVersionKind) -> bool + Send + Sync + 'static) -> Self {
        Self { may_block: Box::new(may_block), permits: DashMap::new() }
    }

    pub fn may_block(&self, kind: &GroupVersionKind) -> bool {
        (self.may_block)(kind)
    }

    /// Makes a decision about an object of this kind.
    pub async fn run<T>(&self, kind: &GroupVersionKind, decision: impl FnOnce() -> T) -> T {
        if !self.may_block(kind) {
            return decision();
        }
        let permits =
            self.permits.entry(kind.clone()).or_insert_with(|| Arc::new(Semaphore::new(CALLS_PER_KIND))).clone();
        let _permit = release_worker_while(permits.acquire()).await;
        tokio::task::block_in_place(decision)
    }
}
