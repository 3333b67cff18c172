//! Random histories of a StatefulSet that moves with its claims. What each claim holds is followed, write by write.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{CopyReport, CopyStep, DataMovePhase, Metadata, ResourceBinding, keys};
use fastrand::Rng;
use serde_json::json;

use crate::ordinals::first_ordinal;
use crate::tests::environment::{Writer, reconcile};
use crate::tests::hub::{CLUSTERS, Hub, position};
use crate::{WorkPlan, drain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Breach {
    StartedOnPartialCopy,
    LostWrites,
    RunsTwice,
    CopiedWhileRunning,
    Unsettled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    /// The number of the last write.
    Whole(u32),
    Partial,
}

#[expect(clippy::struct_excessive_bools, reason = "independent choices")]
struct History {
    hub: Hub,
    random: Rng,
    is_unique: bool,
    /// The user never scales down, so every write must be found again.
    only_grows: bool,
    /// The copier says that it is done when it is not.
    lies: bool,
    may_crash: bool,
    contents: [BTreeMap<String, Content>; 3],
    acknowledged: BTreeMap<String, u32>,
    /// The first ordinal of each member's pods, which outlast their object.
    starts: [i64; 3],
    phases: BTreeSet<DataMovePhase>,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let when_deleted = if random.bool() { "Delete" } else { "Retain" };
        let mut hub = Hub::new("").of_kind("StatefulSet").with_claim_template(when_deleted, "Retain");
        let (is_unique, only_grows) = (random.bool(), random.u8(..3) > 0);
        hub.template["metadata"]["annotations"] = json!({keys::DATA: "copy"});
        if is_unique {
            hub.template["metadata"]["annotations"][keys::ORDINALS] = "unique".into();
        }
        let clusters = &CLUSTERS[..=usize::from(is_unique)];
        hub.set(random.i32(1..4), clusters, is_unique || random.bool());
        let (contents, acknowledged, starts, phases, log) = Default::default();
        Self {
            hub,
            random,
            is_unique,
            only_grows,
            lies: false,
            may_crash: false,
            contents,
            acknowledged,
            starts,
            phases,
            log,
        }
    }

    fn binding(&mut self) -> &mut ResourceBinding {
        self.hub.binding.as_mut().unwrap()
    }

    fn running(&self, at: usize) -> impl Iterator<Item = String> + use<> {
        let start = self.starts[at];
        (0..self.hub.members[at].pods).map(move |index| format!("books-web-{}", start + i64::from(index)))
    }

    /// The member takes some of its steps, and its ready pods write.
    fn stir(&mut self, at: usize, is_thorough: bool) -> Result<(), Breach> {
        if is_thorough || self.random.u8(..4) > 0 {
            self.hub.apply(CLUSTERS[at]);
        }
        let member = &mut self.hub.members[at];
        member.run_pods(if is_thorough { 9 } else { self.random.i32(0..4) });
        self.starts[at] = member.object.as_ref().map_or(self.starts[at], |it| first_ordinal(&it.manifest));
        let ready = member.ready;
        for (claim, index) in self.running(at).zip(0..) {
            let content = self.contents[at].entry(claim.clone()).or_insert(Content::Whole(0));
            let Content::Whole(last) = content else { return Err(Breach::StartedOnPartialCopy) };
            if self.only_grows && self.acknowledged.get(&claim).is_some_and(|write| write != last) {
                return Err(Breach::LostWrites);
            }
            *last += u32::from(index < ready);
            self.acknowledged.insert(claim, *last);
        }
        let all: Vec<_> = (0..3).flat_map(|at| self.running(at)).collect();
        if BTreeSet::from_iter(&all).len() < all.len() && (self.only_grows || self.is_unique) {
            return Err(Breach::RunsTwice);
        }
        if is_thorough || self.random.u8(..4) > 0 {
            self.hub.report(CLUSTERS[at]);
        }
        self.log.push(format!("{} {:?} {:?}", CLUSTERS[at], self.hub.members[at], self.contents[at]));
        Ok(())
    }

    /// The copier takes its task some way, or all the way.
    fn copy(&mut self, is_thorough: bool) -> Result<(), Breach> {
        let Some((task, report)) = self.hub.copy.clone() else { return Ok(()) };
        let [from, to] = [&task.from, &task.to].map(|name| position(name));
        let is_down = |at: usize| self.hub.members[at].is_down;
        let is_cut_off =
            task.step != CopyStep::Discard && is_down(from) || task.step != CopyStep::Withdraw && is_down(to);
        if is_cut_off || report == Some(CopyReport::Done) {
            return Ok(());
        }
        let (is_transfer, ordinals) = (task.step == CopyStep::Transfer, 0..i64::from(task.claims.ordinals));
        let claims = ordinals.map(|index| format!("books-web-{}", task.claims.first_ordinal + index));
        let claims: Vec<_> = claims.filter_map(|name| Some((name.clone(), *self.contents[from].get(&name)?))).collect();
        let has_other_data =
            claims.iter().any(|(name, _)| self.contents[to].get(name).is_some_and(|it| *it != Content::Partial));
        let report = match task.step {
            CopyStep::Wait | CopyStep::Withdraw => CopyReport::Done,
            CopyStep::Discard => {
                self.remove_claims(to, |content| content == Content::Partial);
                CopyReport::Done
            }
            CopyStep::Transfer if self.hub.members[from].pods > 0 => return Err(Breach::CopiedWhileRunning),
            _ if has_other_data => CopyReport::Blocked("it has data already".into()),
            _ => {
                let fate = if is_thorough { 0 } else { self.random.u8(..5) };
                for (name, content) in claims {
                    let is_whole = is_transfer && fate < 2 && !self.lies;
                    self.hub.members[to].volumes.provide(&name);
                    self.contents[to].insert(name, if is_whole { content } else { Content::Partial });
                }
                match fate {
                    0 | 1 => CopyReport::Done,
                    2 => CopyReport::Blocked("it is full".into()),
                    _ => CopyReport::Running(String::new()),
                }
            }
        };
        self.log.push(format!("{:?}: {report:?}", task.step));
        self.hub.copy = Some((task, Some(report)));
        Ok(())
    }

    fn remove_claims(&mut self, at: usize, applies: impl Fn(Content) -> bool) {
        for (name, _) in self.contents[at].extract_if(.., |_, content| applies(*content)) {
            self.hub.members[at].volumes.claims.remove(&name);
        }
    }

    /// As the hold tells the user to.
    fn clear_destination(&mut self) {
        if let Some((task, Some(CopyReport::Blocked(_)))) =
            self.hub.copy.clone().filter(|it| it.0.step == CopyStep::Prepare)
        {
            self.remove_claims(position(&task.to), |_| true);
        }
    }

    fn disturb(&mut self) {
        let (cluster, event, on) = (CLUSTERS[self.random.usize(..3)], self.random.u8(..16), self.random.bool());
        self.log.push(format!("event {event} {cluster} {on}"));
        let (now, replicas) = (self.hub.now, self.binding().spec.replicas);
        match event {
            0..4 => {
                let two = CLUSTERS.into_iter().filter(|other| *other != cluster).collect();
                let names: Vec<_> = if self.is_unique && event > 0 { two } else { vec![cluster] };
                self.hub.policy["spec"]["placement"]["clusterAffinity"]["clusterNames"] = names.into();
            }
            4 => {
                self.hub.template["spec"]["replicas"] =
                    self.random.i32(if self.only_grows { replicas..=replicas + 1 } else { 0..=4 }).into();
            }
            5 => self.hub.member(cluster).is_down = on,
            6 => self.hub.probe(cluster),
            7 => self.hub.member(cluster).is_broken = on,
            8 => self.hub.member(cluster).refuses = on,
            9 => self.hub.wait(600),
            10 => self.hub.copy = None,
            11 => {
                self.hub.taint(cluster, keys::TAINT_UNSCHEDULABLE, "NoSchedule", on);
                let mut binding = self.binding().clone();
                on.then(|| drain(&mut binding, cluster));
                self.hub.store(binding);
            }
            12 => self.hub.edit_cluster(cluster, |it| it.metadata.set_label(keys::HOLD, on.then_some("true"))),
            // Without either annotation, each cluster of a divided set has a pod and a claim of the same name.
            13 => {
                self.hub.template["metadata"]["annotations"][keys::DATA] =
                    if on && (self.is_unique || !self.binding().spec.is_divided()) { "" } else { "copy" }.into();
            }
            14 => self.binding().metadata.set_annotation(keys::RETRIED_UP_TO, Some(&now.to_string())),
            _ => self.clear_destination(),
        }
        self.hub.wait(1);
    }

    /// Returns whether anything changed.
    fn round(&mut self) -> Result<bool, Breach> {
        let before = (self.hub.copy.clone(), self.hub.works.clone());
        self.may_crash = false;
        let writes = reconcile(self)?;
        self.copy(true)?;
        (0..3).try_for_each(|at| self.stir(at, true))?;
        Ok(writes > 0 || before != (self.hub.copy.clone(), self.hub.works.clone()))
    }

    fn calm(&mut self) -> Result<(), Breach> {
        for _ in 0..80 {
            if !self.round()? && !self.round()? {
                return Ok(());
            }
        }
        Err(Breach::Unsettled)
    }

    fn run(&mut self) -> Result<(), Breach> {
        self.calm()?;
        for _ in 0..70 {
            // A new copy runs out of time only if it is broken before it starts, which chance alone rarely arranges.
            match self.binding().data_move() {
                Some(record) if record.phase == DataMovePhase::Copying && self.random.u8(..6) == 0 => {
                    self.hub.member(&record.to).is_broken = true;
                }
                Some(record) if record.phase == DataMovePhase::Starting => self.hub.wait(200),
                _ => {}
            }
            match self.random.u8(..10) {
                0..2 => self.disturb(),
                2..4 => {
                    self.may_crash = true;
                    reconcile(self)?;
                }
                4 => self.copy(false)?,
                5..7 => {
                    let at = self.random.usize(..3);
                    self.stir(at, false)?;
                }
                _ => _ = self.round()?,
            }
        }
        self.log.push("the faults end".into());
        self.hub.template["metadata"]["annotations"][keys::DATA] = "copy".into();
        self.hub.template["spec"]["replicas"] = self.hub.template["spec"]["replicas"].as_i64().max(Some(1)).into();
        for cluster in CLUSTERS {
            let member = self.hub.member(cluster);
            (member.is_down, member.is_broken, member.refuses) = (false, false, false);
            self.hub.probe(cluster);
            self.hub.edit_cluster(cluster, |it| (it.spec.taints, it.metadata.labels) = (Vec::new(), None));
        }
        for _ in 0..4 {
            self.calm()?;
            self.clear_destination();
            self.hub.wait(1);
            let now = self.hub.now.to_string();
            self.binding().metadata.set_annotation(keys::RETRIED_UP_TO, Some(&now));
        }
        self.calm()?;
        // Only a share that would have to be split or merged stays where it is.
        let may_stay = |copy: &convoy_api::HeldCopy| self.is_unique && copy.message.contains("one range of ordinals");
        let ready: i32 = self.hub.members.iter().map(|member| member.ready).sum();
        let is_settled = self.hub.held.iter().all(may_stay) && self.hub.template["spec"]["replicas"] == ready;
        let has_lost = self.hub.members.iter().any(|member| !member.volumes.lost.is_empty());
        match (has_lost, is_settled && self.binding().data_move().is_none()) {
            (true, _) => Err(Breach::LostWrites),
            (_, false) => Err(Breach::Unsettled),
            _ => Ok(()),
        }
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
        let (old, new) = (self.hub.binding.as_ref().and_then(ResourceBinding::data_move), binding.data_move());
        self.phases.extend(new.as_ref().map(|record| record.phase));
        self.log.push(format!("binding {:?} {new:?} {:?}", binding.spec.clusters, binding.ordinal_ranges()));
        if let Some(old) = old {
            let (to, is_over) = (position(&old.to), new.as_ref().is_none_or(|new| new.id != old.id));
            // What a new copy wrote before it was given up stays in its own claims.
            if old.phase == DataMovePhase::Returning && self.hub.members[position(&old.from)].pods == 0 {
                self.acknowledged
                    .retain(|claim, _| self.contents[to].get(claim).is_none_or(|it| *it == Content::Partial));
            }
            // The hub leaves a copy that it cannot reach to that member, which refuses to start a workload on it.
            if is_over && !self.hub.fleet.get(&old.to).unwrap().is_ready() {
                self.remove_claims(to, |content| content == Content::Partial);
            }
        }
        Ok(self.hub.store(binding).into())
    }

    fn write_rollout(&mut self) -> Result<usize, Breach> {
        Ok(0)
    }

    fn write_works(&mut self, plan: WorkPlan) -> Result<usize, Breach> {
        self.hub.held = plan.held;
        let removals = plan.removals.iter().map(|work| ((**work).clone(), true));
        let mut writes: Vec<_> = plan.writes.into_iter().map(|work| (work, false)).chain(removals).collect();
        self.random.shuffle(&mut writes);
        if self.may_crash && self.random.u8(..3) == 0 {
            writes.truncate(self.random.usize(..=writes.len()));
            (self.hub.schedule_result, self.hub.copy) = (None, None);
        }
        let count = writes.len();
        for (work, is_removal) in writes {
            self.log.push(format!("write {} removal: {is_removal} {:?}", work.cluster(), work.spec.dry_run));
            if is_removal { self.hub.delete(&work) } else { self.hub.write(work) }
        }
        Ok(count)
    }
}

#[test]
fn no_history_starts_on_a_partial_copy_loses_a_write_or_runs_an_ordinal_twice() {
    let mut reached = BTreeMap::<DataMovePhase, u32>::new();
    for seed in super::seeds(200) {
        let mut history = History::new(seed);
        if let Err(breach) = history.run() {
            panic!("{}\n{:?}\nseed {seed}: {breach:?}", history.log.join("\n"), history.hub.held);
        }
        history.phases.into_iter().for_each(|phase| *reached.entry(phase).or_default() += 1);
    }
    assert!(
        reached.len() == 7 && reached.values().all(|count| *count >= 3),
        "too few histories test anything: {reached:?}"
    );
}

#[test]
fn a_copier_that_lies_is_found_out() {
    let lying = |seed| History { lies: true, ..History::new(seed) }.run().err();
    assert_eq!((0..20).filter_map(lying).min(), Some(Breach::StartedOnPartialCopy));
}
