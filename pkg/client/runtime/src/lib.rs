//! What every controller runs on: cache, queue, client, leader election, events and metrics.

mod cache;
mod client;
mod discovery;
mod events;
mod hub_cache;
mod leader;
pub mod metrics;
mod offload;
mod own_works;
mod priority;
mod queue;
mod resource;
mod task;
mod transit;

pub use cache::{Cached, Cause, Change, Document, Index, PackedDocument, Sought, Store, Unreadable, Whole};
pub use client::{Client, ClientOptions, Delete, Error, RawObject};
pub use discovery::{Catalog, Discovery};
pub use events::{EventLevel, Recorder, Regarding};
pub use hub_cache::HubCache;
pub use leader::{ElectionTiming, Fence, LeadershipLost, lead};
pub use offload::Offload;
pub use priority::Priority;
pub use queue::{Queue, QueueKey, aside};
pub use resource::{Key, Resource, escape};
pub use task::Task;
pub use transit::Transit;
