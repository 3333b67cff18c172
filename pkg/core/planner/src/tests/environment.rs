//! Runs the real pipeline on the hub in memory.

use std::convert::Infallible;
use std::sync::Arc;

use convoy_api::{CopyReport, CopyTask, ResourceBinding, Work};
use convoy_scheduler::Fleet;
use jiff::Timestamp;

use super::hub::Hub;
use crate::*;

/// Carries out the writes of a reconcile. A plain hub stores them all, and the simulation also judges them and crashes.
pub trait Writer {
    type Error;

    fn hub(&self) -> &Hub;
    fn hub_mut(&mut self) -> &mut Hub;
    /// Each of these returns how many writes it took.
    fn write_binding(&mut self, binding: ResourceBinding) -> Result<usize, Self::Error>;
    fn write_rollout(&mut self) -> Result<usize, Self::Error>;
    fn write_works(&mut self, plan: WorkPlan) -> Result<usize, Self::Error>;
}

impl Writer for Hub {
    type Error = Infallible;

    fn hub(&self) -> &Hub {
        self
    }

    fn hub_mut(&mut self) -> &mut Hub {
        self
    }

    fn write_binding(&mut self, binding: ResourceBinding) -> Result<usize, Infallible> {
        Ok(self.store(binding).into())
    }

    fn write_rollout(&mut self) -> Result<usize, Infallible> {
        Ok(self.stage(false).into())
    }

    fn write_works(&mut self, WorkPlan { writes, removals, held, .. }: WorkPlan) -> Result<usize, Infallible> {
        let count = writes.len() + removals.len();
        self.held = held;
        for work in writes {
            self.write(work);
        }
        for work in &removals {
            self.delete(work);
        }
        Ok(count)
    }
}

/// Returns how many writes the reconcile took, apart from the claim.
pub fn reconcile<W: Writer>(writer: &mut W) -> Result<usize, W::Error> {
    let planner = writer.hub().planner.clone();
    let mut environment = InMemory { writer, writes: 0 };
    without_waiting(planner.reconcile(&mut environment))?;
    Ok(environment.writes)
}

struct InMemory<'a, W> {
    writer: &'a mut W,
    writes: usize,
}

impl<W: Writer> PlacementEnvironment for InMemory<'_, W> {
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let hub = self.writer.hub();
        let inputs =
            ScheduleInputs { earlier: hub.schedule_result.as_ref(), ..ScheduleInputs::new(&hub.fleet, hub.now) };
        hub.planner.schedule(binding, &inputs)
    }

    fn copy_report(&self, task: &CopyTask) -> Option<CopyReport> {
        self.writer.hub().copy.clone().filter(|(running, _)| running == task)?.1
    }

    fn on_eviction(&mut self, _: &PendingEviction, result: &Result<bool, String>) {
        assert!(result.is_ok(), "{result:?}");
    }
}

impl<W: Writer> Environment for InMemory<'_, W> {
    type Error = W::Error;
    type Template = Arc<Template>;

    fn now(&self) -> Timestamp {
        self.writer.hub().now
    }

    fn new_id() -> String {
        "id".into()
    }

    fn fleet(&self) -> Arc<Fleet> {
        self.writer.hub().fleet.clone().into()
    }

    fn binding(&self) -> Option<Arc<ResourceBinding>> {
        self.writer.hub().binding.clone().map(Arc::new)
    }

    fn works(&self) -> Vec<Arc<Work>> {
        self.writer.hub().works.clone()
    }

    fn choose_policy(&mut self) -> Option<Claimed> {
        Some(self.writer.hub_mut().claim())
    }

    async fn store_claim(&mut self, _: &Claimed) -> Result<(), W::Error> {
        Ok(())
    }

    async fn leave_unpropagated(&mut self, _: &Claimed, _: Vec<Arc<Work>>) -> Result<(), W::Error> {
        panic!("the policy does not select the template");
    }

    fn template(&self) -> Arc<Template> {
        self.writer.hub().claimed.clone().unwrap()
    }

    fn was_refused(&self) -> bool {
        self.writer.hub().schedule_result.as_ref().is_some_and(ScheduleResult::is_refusal)
    }

    async fn report_failure(&mut self, _: &Template, _: &Claimed, failure: BindFailure) -> W::Error {
        panic!("{failure}");
    }

    async fn store_binding(
        &mut self,
        _: &Claimed,
        bound: Bound,
        placed: &mut PlacedBinding,
    ) -> Result<Arc<ResourceBinding>, W::Error> {
        self.writer.hub_mut().schedule_result.clone_from(&placed.schedule_result);
        self.writes += self.writer.write_binding(bound.binding)?;
        Ok(self.binding().unwrap())
    }

    fn run_copy(&mut self, task: Option<&CopyTask>) {
        self.writer.hub_mut().copy = task.map(|task| (task.clone(), self.copy_report(task)));
    }

    async fn advance_rollout(&mut self, _: &ResourceBinding, _: &ObservedState<'_>) -> Result<(), W::Error> {
        self.writes += self.writer.write_rollout()?;
        Ok(())
    }

    async fn pinned_revisions(
        &mut self,
        _: &Template,
        _: &[Arc<ResourceBinding>],
    ) -> Result<PinnedRevisions, W::Error> {
        Ok(self.writer.hub().pins())
    }

    async fn store_works(&mut self, PlannedWorks { plan, .. }: PlannedWorks<'_>) -> Result<(), W::Error> {
        assert!(plan.failures.is_empty(), "{:?}", plan.failures);
        self.writes += self.writer.write_works(plan)?;
        Ok(())
    }
}
