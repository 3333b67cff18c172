//! Leader election on a Lease.
//!
//! A lease is timed on the local monotonic clock, from the last change seen, so clocks need not agree. The
//! leader stops writing at its renew deadline, which comes before anyone else may take over.

use std::future::{Pending, pending};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::ObjectMeta;
use futures::future::OptionFuture;
use futures::{FutureExt, TryFutureExt};
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use parking_lot::RwLock;
use prometheus::GaugeVec;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::{Client, Error, Key, Resource, Store, Task, metrics};

static LEADING: LazyLock<GaugeVec> =
    LazyLock::new(|| metrics::gauge("leader_election_master_status", "1 while this process leads", &["name"]));

/// Says whether writing is allowed. It is checked before each write, so a process that was frozen and wakes
/// after another has taken over writes nothing.
#[derive(Clone)]
pub struct Fence(Option<Arc<RwLock<Instant>>>);

impl Fence {
    /// For a process that needs no lease.
    pub fn open() -> Self {
        Self(None)
    }

    pub fn is_open(&self) -> bool {
        self.0.as_ref().is_none_or(|until| Instant::now() < *until.read())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ElectionTiming {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("lost the lease {0}")]
pub struct LeadershipLost(Key);

/// Runs `work` while this process holds the Lease, or at once if there is none to hold. `None` after `shutdown`.
///
/// `on_standby` is called each time that another process is seen to renew the lease.
pub async fn lead<F: Future>(
    client: &Client,
    lease: Option<(Key, ElectionTiming)>,
    on_standby: impl Fn(),
    shutdown: impl Future<Output = ()>,
    work: impl FnOnce(Fence) -> F,
) -> Result<Option<F::Output>, LeadershipLost> {
    let candidate = Candidate::new(client, lease);
    let fence = candidate.fence();
    candidate.lead(on_standby, None::<Pending<()>>, shutdown, async { work(fence).await }).await
}

/// A process that is to lead, and may prepare for that.
pub struct Candidate(Option<Election>);

impl Candidate {
    pub fn new(client: &Client, lease: Option<(Key, ElectionTiming)>) -> Self {
        Self(lease.map(|(key, timing)| Election::new(client, key, timing)))
    }

    /// It is closed until this process leads.
    pub fn fence(&self) -> Fence {
        Fence(self.0.as_ref().map(|election| election.valid_until.clone()))
    }

    /// As [`lead`]. `stand_by` runs for as long as another process holds the Lease. With it the Lease is watched too, so
    /// that a handover is noticed at once.
    pub async fn lead<T>(
        mut self,
        on_standby: impl Fn(),
        stand_by: Option<impl Future<Output = ()>>,
        shutdown: impl Future<Output = ()>,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>, LeadershipLost> {
        let leading = async {
            let Some(election) = &mut self.0 else { return Ok(work.await) };
            election.acquire(on_standby, stand_by).await;
            tokio::select! {
                lost = election.hold() => Err(lost),
                done = work => Ok(done),
            }
        };
        let done = tokio::select! {
            done = leading => Some(done?),
            () = shutdown => None,
        };
        if let Some(election) = self.0 {
            election.release().await;
        }
        Ok(done)
    }
}

struct Election {
    client: Client,
    key: Key,
    identity: String,
    timing: ElectionTiming,
    valid_until: Arc<RwLock<Instant>>,
    /// The lease as last seen, and when it first looked like that.
    observed: Option<(Lease, Instant)>,
}

impl Election {
    fn new(client: &Client, key: Key, timing: ElectionTiming) -> Self {
        let identity = format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), uuid::Uuid::new_v4());
        LEADING.with_label_values(&[&key.name]).set(0.0);
        let valid_until = Arc::new(RwLock::new(Instant::now()));
        Self { client: client.clone(), key, identity, timing, valid_until, observed: None }
    }

    async fn acquire(&mut self, on_standby: impl Fn(), stand_by: Option<impl Future<Output = ()>>) {
        if !self.try_to_acquire(&on_standby).await {
            let changed = Arc::new(Notify::new());
            let _watch = stand_by.is_some().then(|| self.watch(changed.clone()));
            let waiting = async {
                loop {
                    drop(timeout(self.next_try_in(), changed.notified()).await);
                    if self.try_to_acquire(&on_standby).await {
                        return;
                    }
                }
            };
            tokio::select! {
                () = waiting => {}
                () = OptionFuture::from(stand_by).then(|_| pending()) => {}
            }
        }
        tracing::info!(lease = %self.key, identity = self.identity, "leading");
        LEADING.with_label_values(&[&self.key.name]).set(1.0);
    }

    async fn try_to_acquire(&mut self, on_standby: impl Fn()) -> bool {
        let before = self.observed.as_ref().map(|(_, since)| *since);
        match self.try_to_hold(true).await {
            Ok(true) => return true,
            Ok(false) if before.is_some() && before != self.observed.as_ref().map(|(_, since)| *since) => on_standby(),
            Ok(false) => {}
            Err(error) => tracing::warn!(lease = %self.key, %error, "cannot take the lease"),
        }
        false
    }

    fn watch(&self, changed: Arc<Notify>) -> Task {
        let store = Store::<ObjectMeta>::filtered(&self.client, Resource::of::<Lease>(), self.key.clone());
        store.on_change(move |_| changed.notify_one());
        store.watch()
    }

    /// The retry period, or less if the lease ends sooner.
    fn next_try_in(&self) -> Duration {
        let observed = self.observed.as_ref();
        let left = observed.and_then(|(lease, since)| duration_of(lease.spec.as_ref()?).checked_sub(since.elapsed()));
        left.map_or(self.timing.retry_period, |left| left.min(self.timing.retry_period))
    }

    /// Renews the lease, and returns only when this process is no longer its holder.
    ///
    /// If renewals fail past the renew deadline, the fence closes. If the lease still names this process when renewals
    /// work again, no other replica can have written, so an outage of the hub's API server needs no restart.
    async fn hold(&mut self) -> LeadershipLost {
        loop {
            sleep(self.timing.retry_period).await;
            match self.try_to_hold(false).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => tracing::warn!(lease = %self.key, %error, "cannot renew the lease"),
            }
        }
        *self.valid_until.write() = Instant::now();
        LeadershipLost(self.key.clone())
    }

    /// Closes the fence and lets another replica lead at once.
    async fn release(self) {
        *self.valid_until.write() = Instant::now();
        let Some((seen, _)) = self.observed.as_ref().filter(|(lease, _)| self.holds(lease)) else { return };
        let mut released = self.vacate(seen.clone()).await;
        // A renewal that the shutdown cut short may have been stored all the same.
        if released.as_ref().is_err_and(Error::is_conflict) {
            released = self.call(Method::GET, &Value::Null).and_then(|lease| self.vacate(lease)).await;
        }
        if let Err(error) = released {
            tracing::warn!(lease = %self.key, %error, "cannot release the lease; it will expire");
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    async fn vacate(&self, mut lease: Lease) -> Result<(), Error> {
        if self.holds(&lease) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.call(Method::PUT, &json!(lease)).await?;
        }
        Ok(())
    }

    async fn try_to_hold(&mut self, may_take_over: bool) -> Result<bool, Error> {
        let started = Instant::now();
        let (method, mut lease) = match self.call(Method::GET, &Value::Null).await {
            Ok(lease) => (Method::PUT, lease),
            Err(error) if error.is_not_found() => {
                (Method::POST, Lease { metadata: convoy_api::named(&self.key.namespace, &self.key.name), spec: None })
            }
            Err(error) => return Err(error),
        };
        let unchanged_since = match &self.observed {
            Some((seen, since)) if seen.spec == lease.spec => *since,
            _ => Instant::now(),
        };
        self.observed = Some((lease.clone(), unchanged_since));
        let is_own = self.holds(&lease);
        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime(Timestamp::now()));
        if !is_own {
            let is_held = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            if !may_take_over || is_held && unchanged_since.elapsed() < duration_of(spec) {
                return Ok(false);
            }
            *spec = LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: self.timing.lease_duration.as_millis().div_ceil(1000).try_into().ok(),
                lease_transitions: Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1))),
                acquire_time: now.clone(),
                ..LeaseSpec::default()
            };
        }
        spec.renew_time = now;
        self.observed = Some((self.call(method, &json!(lease)).await?, Instant::now()));
        *self.valid_until.write() = started + self.timing.renew_deadline;
        Ok(true)
    }

    async fn call(&self, method: Method, body: &Value) -> Result<Lease, Error> {
        let leases = Resource::of::<Lease>();
        let path = if method == Method::POST { leases.collection(&self.key.namespace) } else { leases.path(&self.key) };
        let response =
            self.client.send_now(Client::request(method, &path, body)?, self.timing.renew_deadline / 2).await?;
        Ok(serde_json::from_slice(&Client::successful(response)?)?)
    }
}

fn duration_of(lease: &LeaseSpec) -> Duration {
    Duration::from_secs(lease.lease_duration_seconds.unwrap_or(0).unsigned_abs().into())
}
