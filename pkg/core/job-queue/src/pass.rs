//! One pass over the waiting jobs: by priority, then by the share of their namespace, then by age.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use convoy_api::{BindingSpec, ResourceBinding, ResourceList, TargetCluster, TemplateId};
use convoy_scheduler::{Assumed, Decision, Demand, Scheduled, Withheld};
use jiff::Timestamp;

use crate::job::{Age, Job, Phase};
use crate::preemption::Preemption;
use crate::queue::JobQueue;
use crate::refusal::Refusal;
use crate::reservations::Reservation;
use crate::shares::weighted_share;

/// How many shapes of a lane an ordinary pass tries, so that its cost does not grow with the queue.
const SHAPES_TRIED: usize = 16;
/// A pass ends after placing this many jobs, so that other workloads get their turn at the scheduler.
const MOST_PLACED: usize = 64;

/// What the queue needs to know of the fleet.
#[expect(async_fn_in_trait, reason = "each caller names its own type, so the compiler knows whether it is Send")]
pub trait Room {
    /// The scheduler's decision beside the `assumed` pods. A closed cluster has [`Withheld::Reserved`] for its estimate.
    async fn decide(
        &self,
        binding: &ResourceBinding,
        assumed: &Arc<Assumed>,
        is_closed: &(dyn Fn(&str) -> bool + Sync),
    ) -> Decision;

    /// Hears of each verdict at once, because the next decision may depend on it.
    fn announce(&self, job: &Job, verdict: Verdict);

    /// See [`crate::capacity_of`].
    fn capacity(&self) -> &ResourceList;

    fn weight(&self, namespace: &str) -> i32;

    fn has_quota(&self, _namespace: &str) -> bool {
        false
    }

    /// Says which quota `growth` would exceed, if the stored bindings of the namespace took `change` more.
    fn exceeded_quota(&self, _namespace: &str, _change: &ResourceList, _growth: &ResourceList) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Admitted(Scheduled),
    Waits(Arc<Refusal>),
    Preempted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The first few shapes of each lane, and the jobs that are new.
    Front,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// More jobs may fit, so another pass is due at once.
    CutShort,
}

pub(crate) struct Pass<'a, R> {
    pub queue: &'a mut JobQueue,
    pub room: &'a R,
    pub now: Timestamp,
    /// By shape, and for a quota also by namespace. Room only shrinks during a pass.
    refusals: HashMap<(Arc<str>, String), Arc<Refusal>>,
    /// The lanes whose quota is kept for a job, with that job's refusal.
    stopped: HashMap<(i32, String), Arc<Refusal>>,
    /// The jobs that were refused in this pass, and that no other has passed yet.
    blocked: Vec<(TemplateId, Arc<Refusal>)>,
    placed: usize,
}

impl JobQueue {
    pub async fn pass(&mut self, room: &impl Room, depth: Depth, now: Timestamp) -> Outcome {
        let (refusals, stopped) = (HashMap::new(), HashMap::new());
        let mut pass = Pass { queue: self, room, now, refusals, stopped, blocked: Vec::new(), placed: 0 };
        if depth == Depth::All {
            pass.end_hopeless_reservations().await;
        }
        let priorities: BTreeSet<_> =
            pass.queue.lanes.priorities().chain(pass.queue.reservations.priorities()).collect();
        for priority in priorities.into_iter().rev() {
            let holders = pass.queue.reservations.all.iter().filter(|it| it.job.priority() == priority);
            for id in holders.map(|it| it.job.id.clone()).collect::<Vec<_>>() {
                pass.attempt(&id).await;
            }
            // A cluster that was kept for a job is the nearest to having room for the next one.
            pass.reserve_for_the_passed().await;
            pass.go_through_lanes(priority, depth).await;
        }
        pass.answer_the_untold().await;
        if pass.placed < MOST_PLACED { Outcome::Done } else { Outcome::CutShort }
    }
}

impl<R: Room> Pass<'_, R> {
    async fn go_through_lanes(&mut self, priority: i32, depth: Depth) {
        let turn = |pass: &Self, namespace: &str, after: Option<&Age>, refused: usize| {
            let head = pass.queue.lanes.get(priority, namespace)?.head_after(after)?.clone();
            let share =
                weighted_share(pass.queue.usage.get(namespace), pass.room.capacity(), pass.room.weight(namespace));
            Some(Reverse((share, head, refused)))
        };
        let mut turns: BinaryHeap<_> =
            self.queue.lanes.namespaces(priority).filter_map(|it| turn(self, it, None, 0)).collect();
        while self.placed < MOST_PLACED
            && let Some(Reverse((_, head, mut refused))) = turns.pop()
        {
            let id = &head.2;
            if let Some(refusal) = self.attempt(id).await {
                refused += 1;
                self.blocked.extend((refused <= SHAPES_TRIED).then(|| (id.clone(), refusal)));
            }
            if (depth == Depth::All || refused < SHAPES_TRIED)
                && !self.stopped.contains_key(&(priority, id.namespace.clone()))
            {
                turns.extend(turn(self, &id.namespace, Some(&head), refused));
            }
        }
    }

    /// A new job gets its answer even if it is far back, and goes at once if nothing ahead of it can use the room.
    async fn answer_the_untold(&mut self) {
        let mut tried = HashSet::new();
        for id in self.queue.untold.clone() {
            while self.placed < MOST_PLACED
                && let Some(job) = self.queue.untold.get(&id).map(|id| self.queue.jobs[id].clone())
            {
                let stopped = self.stopped.get(&(job.priority(), id.namespace.clone())).cloned();
                if let Some(refusal) = stopped.or_else(|| self.known_refusal(&job)) {
                    self.tell(&job, &refusal);
                    break;
                }
                let head = self.queue.lanes.alike(&job).next().map(|head| head.2.clone());
                match head {
                    Some(head) if tried.insert(head.clone()) => drop(self.attempt(&head).await),
                    _ => break,
                }
            }
        }
    }

    fn known_refusal(&self, job: &Job) -> Option<Arc<Refusal>> {
        let keys = [String::new(), job.id.namespace.clone()].map(|namespace| (job.shape.clone(), namespace));
        keys.iter().find_map(|key| self.refusals.get(key)).cloned()
    }

    /// Returns the refusal of a job that stays in its lane.
    async fn attempt(&mut self, id: &TemplateId) -> Option<Arc<Refusal>> {
        let job = self.queue.jobs[id].clone();
        let has_preempted = self.queue.reservations.of(id).map(|it| it.has_preempted);
        let refusal = match self.known_refusal(&job).filter(|_| has_preempted != Some(true)) {
            Some(known) => known,
            None => Arc::new(self.place_or_preempt(&job).await.err()?),
        };
        // A job behind this one has no more clusters open to it, so the refusal holds for that job too.
        if has_preempted != Some(true) {
            let namespace = if refusal.is_for_quota() { id.namespace.clone() } else { String::new() };
            self.refusals.insert((job.shape.clone(), namespace), refusal.clone());
        }
        if has_preempted.is_some_and(|has_preempted| has_preempted || refusal.is_for_quota()) {
            self.end_reservation(&job);
        } else if let Some(reservation) = self.queue.reservations.of(id) {
            reservation.refusal = refusal.clone();
        }
        if refusal.is_for_quota()
            && self.queue.reservations.has_lost_patience(id, self.now)
            && self.would_fit_quota(&job)
        {
            self.stopped.insert((job.priority(), id.namespace.clone()), refusal.clone());
        }
        self.tell(&job, &refusal);
        Some(refusal)
    }

    async fn place_or_preempt(&mut self, job: &Arc<Job>) -> Result<(), Refusal> {
        let needs = job.needs();
        let closed: BTreeSet<_> = self.queue.reservations.ahead_of(job).flat_map(|it| it.closed_to(&needs)).collect();
        let decision = self.room.decide(&job.binding, self.queue.holds(), &|name| closed.contains(name)).await;
        let refusal = match decision.outcome {
            Ok(scheduled) => {
                self.check_quota(job, &scheduled.clusters, &[])?;
                self.admit(job, scheduled, &needs);
                return Ok(());
            }
            Err(failure) => Refusal::of(failure, decision.explanation),
        };
        // A cluster that has yet to answer may have room, so no job is stopped before it has.
        if !job.may_preempt() || refusal.has_no_cluster() || refusal.has(Withheld::Unanswered) {
            return Err(refusal);
        }
        let Some(Preemption { victims, clusters }) = self.plan_preemption(job).await else { return Err(refusal) };
        self.check_quota(job, &clusters, &victims)?;
        let refusal = Arc::new(if self.queue.leaving.is_empty() && victims.is_empty() {
            refusal
        } else {
            refusal.awaiting_victims()
        });
        for victim in victims {
            self.room.announce(&victim, Verdict::Preempted);
            self.queue.decide(Job { phase: Phase::Leaving, ..Job::clone(&victim) });
        }
        self.tell(job, &refusal);
        self.reserve(Reservation { job: job.clone(), clusters, refusal, has_preempted: true });
        Ok(())
    }

    fn admit(&mut self, job: &Job, scheduled: Scheduled, needs: &ResourceList) {
        let (reservations, now) = (&mut self.queue.reservations, self.now);
        self.blocked.retain(|(id, refusal)| {
            let is_passed = refusal.is_for_quota() && id.namespace == job.id.namespace
                || scheduled.clusters.iter().any(|target| refusal.competes_with(&target.name, needs));
            if is_passed {
                reservations.note_passed(id, refusal, now);
            }
            !is_passed
        });
        self.queue.decide(job.placed_in(&scheduled.clusters));
        self.room.announce(job, Verdict::Admitted(scheduled));
        self.placed += 1;
    }

    fn tell(&mut self, job: &Job, refusal: &Arc<Refusal>) {
        let (queue, said) = (&mut *self.queue, (refusal.cause.clone(), refusal.has_no_cluster()));
        if refusal.has(Withheld::Unanswered) {
            return;
        }
        queue.untold.remove(&job.id);
        let earlier = queue.told.insert(job.id.clone(), said.clone());
        if earlier.as_ref() != Some(&said) {
            self.room.announce(job, Verdict::Waits(refusal.clone()));
        }
        // The jobs behind it keep their message as room comes and goes, but not if the clusters that they may use change.
        let is_head = queue.lanes.alike(job).next().is_some_and(|head| head.2 == job.id);
        if is_head && earlier.is_some_and(|earlier| earlier != said && (earlier.1 || said.1)) {
            queue.untold.extend(queue.lanes.alike(job).skip(1).map(|age| age.2.clone()));
        }
    }

    /// Where the job would go if the `ended` jobs had ended, and the `arriving` ones had been placed.
    pub(crate) async fn fit_without(
        &self,
        job: &Job,
        ended: &[&Job],
        arriving: &[Job],
        is_closed: &(dyn Fn(&str) -> bool + Sync),
    ) -> Option<Vec<TargetCluster>> {
        let holds = self.queue.holds().iter().filter(|(cluster, _)| !is_closed(cluster));
        let mut assumed: Assumed =
            holds.map(|(cluster, holds)| (cluster.clone(), holds.iter().map(Demand::supposed).collect())).collect();
        for share in ended.iter().flat_map(|job| &job.shares).filter(|share| !is_closed(&share.cluster)) {
            assumed.entry(share.cluster.clone()).or_default().push(share.ended());
        }
        for share in arriving.iter().flat_map(|job| &job.shares) {
            assumed.entry(share.cluster.clone()).or_default().extend(share.hold.iter().map(Demand::supposed));
        }
        Some(self.room.decide(&job.binding, &assumed.into(), is_closed).await.outcome.ok()?.clusters)
    }

    fn check_quota(&self, job: &Job, clusters: &[TargetCluster], victims: &[Arc<Job>]) -> Result<(), Refusal> {
        let namespace = &job.id.namespace;
        if !self.room.has_quota(namespace) {
            return Ok(());
        }
        let mut change = ResourceList::new();
        let unstored = self.queue.unstored.keys().map(|id| &self.queue.jobs[id]);
        let signed = unstored.map(|it| (it, if it.phase == Phase::Placed { 1 } else { -1 }));
        for (other, sign) in
            signed.chain(victims.iter().map(|it| (it, -1))).filter(|it| it.0.id.namespace == *namespace)
        {
            convoy_quota::add(&mut change, &other.usage(), sign);
        }
        let growth = convoy_quota::usage(&BindingSpec { clusters: clusters.to_vec(), ..job.binding.spec.clone() });
        self.room.exceeded_quota(namespace, &change, &growth).map_or(Ok(()), |it| Err(Refusal::over_quota(it)))
    }

    /// Whether the job will be within its quota once the other jobs of its namespace have ended.
    fn would_fit_quota(&self, job: &Job) -> bool {
        let (namespace, mut change) = (&job.id.namespace, ResourceList::new());
        convoy_quota::add(&mut change, self.queue.usage.get(namespace).unwrap_or(&ResourceList::new()), -1);
        self.room.exceeded_quota(namespace, &change, &job.needs()).is_none()
    }
}
