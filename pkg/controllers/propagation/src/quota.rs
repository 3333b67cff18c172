//! Holds a binding's growth against the quotas of its namespace.

use convoy_api::ResourceBinding;
use convoy_planner::ScheduleResult;
use convoy_quota_controller::QuotaReservation;

use crate::Propagation;

/// Tools that were written for Karmada look for these words.
const DENIED: &str = r#"admission webhook "resourcebinding.karmada.io" denied the request"#;

#[derive(Default)]
pub(crate) struct Charge {
    /// Held until the binding is stored.
    pub account: Option<QuotaReservation>,
    pub refusal: Option<ScheduleResult>,
    /// The template asks for larger replicas than fit, so its edits must not reach the members.
    pub withholds_edits: bool,
}

impl Propagation {
    /// What [`Self::charge`] falls back on, where a quota may refuse the result of scheduling.
    pub(crate) fn before_scheduling(&self, namespace: &String, binding: &ResourceBinding) -> Option<ResourceBinding> {
        self.ledger.as_ref().filter(|ledger| ledger.limits(namespace)).map(|_| binding.clone())
    }

    /// Takes back from the `scheduled` binding whatever does not fit.
    pub(crate) async fn charge(
        &self,
        namespace: &String,
        stored: Option<&ResourceBinding>,
        unscheduled: Option<ResourceBinding>,
        scheduled: &mut ResourceBinding,
    ) -> Charge {
        let old = stored.map(|stored| &stored.spec);
        let grows = |_: &_| !convoy_quota::growth(old, &scheduled.spec).is_empty();
        let Some((ledger, unscheduled)) = self.ledger.as_ref().zip(unscheduled).filter(grows) else {
            return Charge::default();
        };
        let account = ledger.account(namespace).await;
        let Some(cause) = account.refusal(old, &scheduled.spec) else {
            return Charge { account: Some(account), ..Charge::default() };
        };

        *scheduled = unscheduled;
        convoy_planner::only_shrink(scheduled, &self.fleet());
        let too_large = stored.filter(|_| account.refusal(old, &scheduled.spec).is_some());
        too_large.into_iter().for_each(|stored| convoy_planner::withhold_edit(scheduled, stored));
        let refusal = Some(ScheduleResult::Unschedulable {
            reason: convoy_quota::EXCEEDED,
            message: format!("{DENIED}: {cause}"),
        });
        Charge { account: Some(account), refusal, withholds_edits: too_large.is_some() }
    }
}
