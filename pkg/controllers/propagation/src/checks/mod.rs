//! Runs the queries of rollout checks in the background, so that a slow server holds up no reconcile.

mod prometheus;

use std::collections::HashMap;
use std::sync::Arc;

use convoy_api::TemplateId;
use convoy_member_client::MemberClients;
use convoy_rollout::{Measurement, Query};
use convoy_runtime::{Client, Priority};
use dashmap::DashMap;
use jiff::Timestamp;
use tokio::runtime::Handle;

use self::prometheus::Question;
use crate::queues::Queues;

#[derive(Default)]
struct Entry {
    last: Option<Measurement>,
    is_running: bool,
}

pub(crate) struct MetricChecks {
    hub: Client,
    member_clients: Arc<MemberClients>,
    queues: Queues,
    runtime: Handle,
    /// By what is rolled out.
    entries: DashMap<TemplateId, HashMap<Question, Entry>>,
}

impl MetricChecks {
    pub fn new(hub: &Client, member_clients: &Arc<MemberClients>, queues: &Queues) -> Arc<Self> {
        let (hub, member_clients, queues) = (hub.clone(), member_clients.clone(), queues.clone());
        Arc::new(Self { hub, member_clients, queues, runtime: Handle::current(), entries: DashMap::new() })
    }

    /// Returns the last measurement. If another is due it is started, and its result enqueues the `subject`. `namespace` is
    /// that of the policy.
    pub fn measure(self: &Arc<Self>, subject: &TemplateId, namespace: &str, query: &Query<'_>) -> Option<Measurement> {
        let question = Question {
            provider: query.check.provider.clone(),
            namespace: namespace.to_owned(),
            cluster: query.cluster.to_owned(),
            query: query.text.clone(),
        };
        let mut entries = self.entries.entry(subject.clone()).or_default();
        let entry = entries.entry(question.clone()).or_default();
        if !entry.is_running && entry.last.as_ref().is_none_or(|last| last.time < query.fresh_from) {
            entry.is_running = true;
            self.runtime.spawn(self.clone().ask(subject.clone(), question));
        }
        entry.last.clone()
    }

    async fn ask(self: Arc<Self>, subject: TemplateId, question: Question) {
        let time = Timestamp::now();
        let values = Box::pin(question.ask(&self.hub, &self.member_clients)).await;
        if let Some(mut entries) = self.entries.get_mut(&subject) {
            entries.insert(question, Entry { last: Some(Measurement { time, values }), is_running: false });
        }
        self.queues.enqueue_subject(subject, Priority::Status);
    }

    pub fn forget(&self, subject: &TemplateId) {
        self.entries.remove(subject);
    }
}
