//! Runs decisions that may block, as scripts and interpreter webhooks do, off the async threads.

use std::sync::Arc;

use convoy_api::KindName;
use dashmap::DashMap;
use tokio::sync::Semaphore;

use crate::aside;

/// However slow one kind's rules are, they take no more threads than this, and delay only that kind.
const CALLS_PER_KIND: usize = 2;

pub struct Offload {
    may_block: Box<dyn Fn(&KindName) -> bool + Send + Sync>,
    turns: DashMap<KindName, Arc<Semaphore>>,
}

impl Offload {
    pub fn new(may_block: impl Fn(&KindName) -> bool + Send + Sync + 'static) -> Self {
        Self { may_block: Box::new(may_block), turns: DashMap::new() }
    }

    pub fn may_block(&self, kind: &KindName) -> bool {
        (self.may_block)(kind)
    }

    /// Makes a decision about an object of this kind.
    pub async fn decide<T>(&self, kind: &KindName, decision: impl FnOnce() -> T) -> T {
        if !self.may_block(kind) {
            return decision();
        }
        let turns = self.turns.entry(kind.clone()).or_insert_with(|| Arc::new(Semaphore::new(CALLS_PER_KIND))).clone();
        let _turn = aside(turns.acquire()).await;
        tokio::task::block_in_place(decision)
    }
}
