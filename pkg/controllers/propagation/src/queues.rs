//! The work queues, as a handle that every part can hold.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{ObjectMeta, TemplateId};
use convoy_policy::Claim;
use convoy_runtime::{Key, Priority, Queue};

use crate::cache::Cache;

/// The Works of one binding report within moments of each other, so one status write can cover them all.
const STATUS_DELAY: Duration = Duration::from_millis(50);
/// A policy's status is written at most this often.
pub(crate) const POLICY_PERIOD: Duration = Duration::from_secs(1);

/// The reports of many Works are judged in one reconcile of their release.
const RELEASE_DELAY: Duration = Duration::from_millis(100);
const SURVEYED_IN_A_DELAY: usize = 200;

#[derive(Clone)]
pub(crate) struct Queues {
    /// Templates whose claim, binding, rollout or Works may be out of date.
    pub templates: Arc<Queue<TemplateId>>,
    /// Templates whose status, or whose binding's status, may be out of date.
    pub statuses: Arc<Queue<TemplateId>>,
    /// Propagation policies whose status may be out of date.
    pub policies: Arc<Queue<Key>>,
    /// Releases that may be due a revision, or a step.
    pub releases: Arc<Queue<TemplateId>>,
}

impl Queues {
    pub fn new(cache: &Arc<Cache>) -> Self {
        let cache = Arc::downgrade(cache);
        let rank = move |id: &TemplateId| cache.upgrade().map_or(0, |cache| cache.rank(id));
        Self {
            templates: Queue::ranked("binding", rank),
            statuses: Queue::new("bindingStatus"),
            policies: Queue::new("policyStatus"),
            releases: Queue::new("release"),
        }
    }

    /// Enqueues what a rollout is of, which is a template or a release.
    pub fn enqueue_subject(&self, id: TemplateId, priority: Priority) {
        if id.is_release() {
            self.releases.add_after(id, Priority::Fresh, RELEASE_DELAY);
        } else {
            self.templates.add(id, priority);
        }
    }

    /// A survey takes longer the more objects a release has, so a large release gathers reports for longer.
    pub fn enqueue_survey(&self, release: TemplateId, objects: usize) {
        let delay = RELEASE_DELAY * u32::try_from(1 + objects / SURVEYED_IN_A_DELAY).unwrap_or(1);
        self.releases.add_after(release, Priority::Fresh, delay);
    }

    pub fn enqueue_status(&self, id: TemplateId) {
        self.statuses.add_after(id, Priority::Status, STATUS_DELAY);
    }

    pub fn enqueue_policy(&self, policy: Key) {
        self.policies.add_after(policy, Priority::Status, POLICY_PERIOD);
    }

    /// Enqueues the policy whose marks a template or a binding carries.
    pub fn enqueue_claiming_policy(&self, claimed: &ObjectMeta) {
        if let Some(claim) = Claim::on(claimed) {
            self.enqueue_policy(Key { namespace: claim.namespace, name: claim.name });
        }
    }
}
