//! Kubernetes Events, written in the background through a bounded queue. Recording never blocks or fails.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{ObjectMeta, TemplateReference};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::json;
use tokio::sync::mpsc;

use crate::{Client, Error, Key, Priority, Resource, Task, metrics};

static EVENTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("convoy_events_total", "Events, by what became of them", &["result"]));

const QUEUE_LENGTH: usize = 2048;
/// The last places in the queue are reserved for warnings, so that a burst of normal Events cannot crowd them out.
const KEPT_FOR_WARNINGS: usize = 512;
/// An identical Event is not repeated within this time, unless an Event with the same reason and a different message
/// was recorded in between.
const REPEAT_AFTER: Duration = Duration::from_mins(10);
const REMEMBERED: usize = 8192;
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventLevel {
    /// Changes and failures.
    #[default]
    Changes,
    /// Also each step that went well.
    All,
}

/// The object that an event is about.
#[derive(Clone, Debug)]
pub struct Regarding(pub TemplateReference);

impl Regarding {
    pub fn new(resource: &Resource, meta: &ObjectMeta) -> Self {
        Self(TemplateReference::new(&resource.gvk(), meta))
    }
}

struct Notice {
    regarding: TemplateReference,
    warning: bool,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

/// By uid and reason: the last message, and when it was queued.
type Recent = HashMap<(String, &'static str), (String, Instant)>;

#[derive(Clone)]
pub struct Recorder {
    queue: mpsc::Sender<Notice>,
    recent: Arc<Mutex<Recent>>,
    level: EventLevel,
}

impl Recorder {
    pub fn start(client: &Client, level: EventLevel) -> (Self, Task) {
        let (queue, mut notices) = mpsc::channel(QUEUE_LENGTH);
        let client = client.clone();
        let writer = Task::spawn(Priority::Resync.scope(async move {
            while let Some(notice) = notices.recv().await {
                write(&client, notice).await;
            }
        }));
        (Self { queue, recent: Arc::default(), level }, writer)
    }

    pub fn warning(&self, regarding: &Regarding, reason: &'static str, message: impl Into<String>) {
        self.record(regarding, true, reason, message.into());
    }

    pub fn normal(&self, regarding: &Regarding, reason: &'static str, message: impl Into<String>) {
        self.record(regarding, false, reason, message.into());
    }

    /// Recorded only at [`EventLevel::All`].
    pub fn verbose(&self, regarding: &Regarding, reason: &'static str, message: impl Into<String>) {
        if self.level == EventLevel::All {
            self.normal(regarding, reason, message);
        }
    }

    /// Records the result of a step. `Ok(true)`, which means that the step wrote something, gives a verbose Event with
    /// the first reason. An error gives a warning with the second reason, unless it only shows a stale cache.
    pub fn outcome(
        &self,
        regarding: &Regarding,
        reasons: [&'static str; 2],
        success: &str,
        result: &Result<bool, Error>,
    ) {
        match result {
            Ok(true) => self.verbose(regarding, reasons[0], success),
            Err(error) if !error.is_stale() => self.warning(regarding, reasons[1], error.to_string()),
            _ => {}
        }
    }

    fn record(&self, regarding: &Regarding, warning: bool, reason: &'static str, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let subject = (regarding.0.uid.clone(), reason);
        let mut recent = self.recent.lock();
        if recent.get(&subject).is_some_and(|(last, at)| *last == message && at.elapsed() < REPEAT_AFTER) {
            return;
        }
        let place = self.queue.try_reserve().ok().filter(|_| warning || self.queue.capacity() >= KEPT_FOR_WARNINGS);
        let Some(place) = place else {
            EVENTS.with_label_values(&["dropped"]).inc();
            return;
        };
        if recent.len() >= REMEMBERED {
            recent.clear();
        }
        recent.insert(subject, (message.clone(), Instant::now()));
        place.send(Notice { regarding: regarding.0.clone(), warning, reason, message, time: Timestamp::now() });
    }
}

async fn write(client: &Client, notice: Notice) {
    let namespace = if notice.regarding.namespace.is_empty() { "default" } else { &notice.regarding.namespace };
    let key = Key::new(namespace, &format!("convoy.{}", uuid::Uuid::new_v4().simple()));
    let time = convoy_api::whole_seconds(notice.time);
    let event = json!({
        "metadata": {"name": key.name},
        "involvedObject": notice.regarding,
        "type": if notice.warning { "Warning" } else { "Normal" },
        "reason": notice.reason,
        "message": notice.message,
        "source": {"component": "convoy"},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    });
    let result = client.create(&Resource::of::<Event>(), &key, &event).await;
    EVENTS.with_label_values(&[metrics::outcome(&result)]).inc();
    if let Err(error) = result {
        tracing::debug!(%error, reason = notice.reason, "cannot write an event");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_dropped_and_good_news_leaves_room_for_warnings() {
        let (queue, notices) = mpsc::channel(QUEUE_LENGTH);
        let recorder = Recorder { queue, recent: Arc::default(), level: EventLevel::Changes };
        let web = Regarding(TemplateReference::default());
        recorder.verbose(&web, "Synced", "as usual");
        for _ in 0..3 {
            recorder.warning(&web, "Failed", "the same");
        }
        assert_eq!(notices.len(), 1);

        for n in 0..2 * QUEUE_LENGTH {
            recorder.normal(&web, "Moved", n.to_string());
        }
        assert_eq!(notices.len(), QUEUE_LENGTH - KEPT_FOR_WARNINGS);
        for n in 0..2 * QUEUE_LENGTH {
            recorder.warning(&web, "Failed", n.to_string());
        }
        assert_eq!(notices.len(), QUEUE_LENGTH);
    }
}
