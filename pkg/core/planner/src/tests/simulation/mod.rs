//! Random histories of edits, releases, outages, stale status and crashes, with claims and without, run through the real decisions.

mod applications;
mod data;
mod data_moves;
mod failback;
mod judge;
mod releases;

use convoy_api::{BindingSpec, Metadata, ResourceBinding, keys};
use fastrand::Rng;
use serde_json::json;

use self::judge::Breach;
use super::environment::{Writer, reconcile};
use super::hub::{CLUSTERS, Hub, position};
use crate::{WorkPlan, drain};

const HISTORIES: u64 = 10_000;
const EVENTS: usize = 40;

struct History {
    hub: Hub,
    random: Rng,
    may_crash: bool,
    /// The hub has died during this reconcile, so its remaining writes are lost.
    has_crashed: bool,
    /// The replicas that were ready when the binding's clusters last changed, less those lost to faults since.
    ran: i32,
    /// What each member has said was ready since then. Pods may die just after that, and no hub could know.
    vouched: [i32; 3],
    /// Members that have yet to act on a scaling down, whose extra pods are not Convoy's doing.
    is_scaling_down: [bool; 3],
    shares: [i32; 3],
    data: data::Data,
    judges_only_data: bool,
    releases: Option<releases::Releases>,
    homing: Option<failback::Homing>,
    log: Vec<String>,
}

impl History {
    fn new(gates: &str, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut hub = Hub::new(gates).of_kind(if random.u8(..3) == 0 { "StatefulSet" } else { "Deployment" });
        let mode = |random: &mut Rng| if random.u8(..4) == 0 { "Directly" } else { "Gracefully" };
        let application = json!({"decisionConditions": {}, "purgeMode": mode(&mut random)});
        hub.policy["spec"]["failover"] =
            json!({"application": application, "cluster": {"purgeMode": mode(&mut random)}});
        hub.policy["spec"]["propagateDeps"] = random.bool().into();
        let (hub, data) = data::Data::choose(hub, &mut random);
        let (vouched, is_scaling_down, shares) = Default::default();
        let mut history = Self {
            hub,
            random,
            may_crash: false,
            has_crashed: false,
            ran: 0,
            vouched,
            is_scaling_down,
            shares,
            data,
            judges_only_data: false,
            releases: None,
            homing: None,
            log: Vec::new(),
        };
        history.edit(&CLUSTERS);
        history
    }

    fn edit(&mut self, names: &[&str]) {
        let mut clusters: Vec<_> = names.iter().copied().filter(|_| self.random.bool()).collect();
        clusters.extend(clusters.is_empty().then(|| names[self.random.usize(..names.len())]));
        let (replicas, placement) =
            (self.hub.template["spec"]["replicas"].clone(), self.hub.policy["spec"]["placement"].clone());
        let before = replicas.as_i64();
        self.hub.set(self.random.i32(0..7), &clusters, self.random.u8(..3) > 0);
        match self.random.u8(..5) {
            _ if replicas.is_null() || names.len() == 3 => {}
            0 => self.hub.policy["spec"]["placement"] = placement,
            1..4 => self.hub.template["spec"]["replicas"] = replicas,
            _ => {}
        }
        if self.data.only_grows && self.hub.template["spec"]["replicas"].as_i64() < before {
            self.hub.template["spec"]["replicas"] = before.into();
        }
        self.keep_preference();
        self.log
            .push(format!("edit {} {}", self.hub.template["spec"]["replicas"], self.hub.policy["spec"]["placement"]));
    }

    fn spec(&self) -> &BindingSpec {
        &self.hub.binding.as_ref().unwrap().spec
    }

    /// With `may_crash`, the hub can die between any two writes. Returns whether it wrote.
    fn pass(&mut self, may_crash: bool) -> Result<bool, Breach> {
        (self.may_crash, self.has_crashed) = (may_crash, false);
        Ok(reconcile(self)? > 0)
    }

    /// The member takes some of its steps. Those that it skips leave its status stale.
    fn stir(&mut self, cluster: &str, is_thorough: bool) {
        let at = position(cluster);
        if is_thorough || self.random.u8(..4) > 0 {
            self.hub.apply(cluster);
        }
        self.hub.members[at].run_pods(if is_thorough { 9 } else { self.random.i32(0..5) });
        if (is_thorough || self.random.u8(..4) > 0) && self.hub.report(cluster) {
            self.vouched[at] = self.hub.members[at].ready;
            if let Some(it) = &mut self.releases {
                it.heard[at] = self.hub.now;
            }
        }
        let member = &self.hub.members[at];
        self.is_scaling_down[at] &= member.pods.max(member.wanted()) > self.allowed(cluster);
        self.log.push(format!("{cluster} {member:?}"));
    }

    fn disturb(&mut self) {
        let (cluster, event, on) = (CLUSTERS[self.random.usize(..3)], self.random.u8(..18), self.random.bool());
        self.log.push(format!("event {event} {cluster} {on}"));
        let mut binding = self.hub.binding.clone().unwrap();
        let before = binding.spec.clone();
        match event {
            0..5 => self.edit(&["east", "north", "west", "typo"]),
            5 => self.hub.member(cluster).is_down = on,
            6 | 7 => {
                let is_down = self.hub.member(cluster).is_down;
                self.hub.probe(cluster);
                self.hub.taint(cluster, keys::TAINT_NOT_READY, "NoExecute", is_down && on);
            }
            8 => self.hub.taint(cluster, "maintenance", "NoExecute", on),
            9 => self.hub.member(cluster).is_broken = on,
            10 => {
                let survivors = self.random.i32(0..=self.hub.member(cluster).ready);
                self.ran -= std::mem::replace(&mut self.hub.member(cluster).ready, survivors) - survivors;
                self.hub.member(cluster).is_broken = on;
            }
            11 => self.hub.wait(self.random.i64(1..900)),
            12 => binding.spec.reschedule_triggered_at = Some(self.hub.now),
            // As the descheduler does.
            13 if binding.spec.is_divided() => {
                for it in binding.spec.clusters.iter_mut().filter(|it| it.name == cluster) {
                    it.replicas /= 2;
                }
            }
            14 => {
                self.hub.taint(cluster, keys::TAINT_UNSCHEDULABLE, "NoSchedule", on);
                on.then(|| drain(&mut binding, cluster));
            }
            16.. => self.disturb_data(cluster, on),
            _ => self.hub.edit_cluster(cluster, |it| it.metadata.set_label(keys::HOLD, on.then_some("true"))),
        }
        self.hub.store(binding);
        self.binding_changed(Some(&before));
    }

    /// Runs the hub and every member until the hub has nothing to write.
    fn calm(&mut self) -> Result<(), Breach> {
        let mut quiet = 0;
        for _ in 0..40 {
            quiet = if self.pass(false)? { 0 } else { quiet + 1 };
            if quiet == 2 {
                return Ok(());
            }
            for cluster in CLUSTERS {
                self.stir(cluster, true);
                self.hub.apply(cluster);
            }
        }
        Err(Breach::Unsettled)
    }

    fn run(&mut self) -> Result<(), Breach> {
        self.calm()?;
        for _ in 0..EVENTS {
            self.release_sometimes()?;
            self.wait_sometimes()?;
            self.outwait_move_sometimes()?;
            match self.random.u8(..10) {
                0..3 => self.disturb(),
                3..6 => drop(self.pass(true)?),
                _ => (0..2).for_each(|_| {
                    let cluster = CLUSTERS[self.random.usize(..3)];
                    self.stir(cluster, false);
                }),
            }
        }
        for cluster in CLUSTERS {
            let member = self.hub.member(cluster);
            (member.is_down, member.is_broken, member.refuses) = (false, false, false);
            self.hub.probe(cluster);
            self.hub.edit_cluster(cluster, |it| (it.spec.taints, it.metadata.labels) = (Vec::new(), None));
        }
        if self.hub.policy["spec"]["placement"]["clusterAffinity"]["clusterNames"] == json!(["typo"]) {
            self.edit(&CLUSTERS);
        }
        self.log.push("the faults end".into());
        self.calm()?;
        // What still waits, waits for the user.
        self.hub.allow_leaving_data(true);
        if self.hub.held.iter().any(|copy| copy.reason == "MoveFailed") {
            self.hub.wait(1);
            self.hub.binding.as_mut().unwrap().spec.reschedule_triggered_at = Some(self.hub.now);
        }
        self.calm()?;
        self.finish_releases()?;
        self.finish_returns()?;
        let is_exact = |name: &&str| {
            self.allowed(name) == self.share(name) && self.hub.members[position(name)].pods == self.share(name)
        };
        let is_done = self.hub.held.is_empty()
            && (self.spec().replicas == 0 || self.is_placed() && self.hub.evicting().is_empty());
        if !(self.judges_only_data || is_done && CLUSTERS.iter().all(is_exact)) {
            return Err(Breach::Unsettled);
        }
        self.judge_losses()?;
        self.delete_namespace()
    }
}

impl Writer for History {
    type Error = Breach;

    fn hub(&self) -> &Hub {
        &self.hub
    }

    fn hub_mut(&mut self) -> &mut Hub {
        &mut self.hub
    }

    fn write_binding(&mut self, binding: ResourceBinding) -> Result<usize, Breach> {
        let before = self.hub.binding.clone();
        let has_written = self.hub.store(binding);
        self.binding_changed(before.as_ref().map(|old| &old.spec));
        self.judge_return(before.as_ref())?;
        Ok(has_written.into())
    }

    fn write_rollout(&mut self) -> Result<usize, Breach> {
        if self.releases.is_none() {
            return Ok(0);
        }
        self.has_crashed = self.may_crash && self.random.u8(..8) == 0;
        Ok(self.stage(self.has_crashed)?.into())
    }

    fn write_works(&mut self, plan: WorkPlan) -> Result<usize, Breach> {
        if self.has_crashed {
            return Ok(0);
        }
        self.hub.held = plan.held;
        let removals = plan.removals.iter().map(|work| ((**work).clone(), true));
        let mut writes: Vec<_> = plan.writes.into_iter().map(|work| (work, false)).chain(removals).collect();
        self.random.shuffle(&mut writes);
        if self.may_crash && self.random.u8(..4) == 0 {
            writes.truncate(self.random.usize(..=writes.len()));
            self.hub.schedule_result = None;
        }
        let (count, is_scaled_down) = (writes.len(), self.is_scaled_down());
        for (work, is_removal) in writes {
            self.write(work, is_removal, is_scaled_down)?;
        }
        self.follow_data();
        self.judge_losses()?;
        Ok(count)
    }
}

/// `CONVOY_HISTORIES` asks for a longer search than every run can afford.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("CONVOY_HISTORIES").map_or(usual, |count| count.parse().unwrap())
}

/// Gives the history as it ended.
fn assert_safe(seed: u64, mut history: History) -> History {
    if let Err(breach) = history.run() {
        panic!(
            "seed {seed}: {breach:?} in a {}\n{}\n{:?}",
            history.spec().resource.kind,
            history.log.join("\n"),
            history.hub.held
        );
    }
    history
}

#[test]
fn no_history_loses_a_running_workload_or_data_runs_one_twice_or_fails_to_settle() {
    let run_half = |half| {
        let ends = seeds(HISTORIES).skip(half).step_by(2).map(|seed| assert_safe(seed, History::new("", seed)).data);
        ends.fold((0, 0), |(held, returned), end| (held + end.held.min(1), returned + end.returned.min(1)))
    };
    let halves = std::thread::scope(|threads| {
        [0, 1].map(|half| threads.spawn(move || run_half(half))).map(std::thread::ScopedJoinHandle::join)
    });
    for (held, returned) in halves.map(Result::unwrap) {
        assert!(held > 100 && returned > 20, "too few histories test anything: {held} {returned}");
    }
}

#[test]
fn with_safe_removal_off_each_guarantee_is_broken() {
    let mut found: Vec<_> = (0..300).filter_map(|seed| History::new("SafeRemoval=false", seed).run().err()).collect();
    found.sort();
    found.dedup();
    assert!(
        found.starts_with(&[Breach::TooFewReady, Breach::LastCopyRemoved, Breach::RunsTwice, Breach::HoldIgnored]),
        "{found:?}"
    );
}
