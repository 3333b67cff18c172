//! Stabilization, and the limits on how far one step may go.

use convoy_api::{Behavior, PolicyChoice, ScalingPolicy, ScalingRules, ScalingUnit};
use jiff::{SignedDuration, Timestamp};

use crate::{Settings, whole};

/// How long changes of scale are remembered: the longest window and the longest period that admission allows.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct Pace {
    recommendations: Vec<(Timestamp, i32)>,
    /// The time and size of each recent change of the count.
    changes: Vec<(Timestamp, i32)>,
}

/// Fills in whatever part of a behavior is missing.
pub fn with_defaults(behavior: &Behavior) -> Behavior {
    let policy = |unit, value| ScalingPolicy { unit, value, period_seconds: 15 };
    let fill = |given: &Option<ScalingRules>, window: Option<i32>, policies: Vec<ScalingPolicy>| {
        let given = given.clone().unwrap_or_default();
        Some(ScalingRules {
            stabilization_window_seconds: given.stabilization_window_seconds.or(window),
            select_policy: Some(given.select_policy.unwrap_or_default()),
            policies: if given.policies.is_empty() { policies } else { given.policies },
            tolerance: given.tolerance,
        })
    };
    Behavior {
        scale_up: fill(
            &behavior.scale_up,
            Some(0),
            vec![policy(ScalingUnit::Pods, 4), policy(ScalingUnit::Percent, 100)],
        ),
        scale_down: fill(&behavior.scale_down, None, vec![policy(ScalingUnit::Percent, 100)]),
    }
}

fn within(entries: &[(Timestamp, i32)], span: SignedDuration, now: Timestamp) -> impl Iterator<Item = i32> {
    entries.iter().filter(move |(at, _)| now.duration_since(*at) < span).map(|(_, count)| *count)
}

impl Pace {
    /// After a restart, the earlier recommendations are lost. Seed the stabilization window with the current count, so
    /// that the first evaluation cannot scale down at once.
    pub fn begin(&mut self, current: i32, now: Timestamp) {
        if self.recommendations.is_empty() {
            self.recommendations.push((now, current));
        }
    }

    pub fn record_change(&mut self, by: i32, now: Timestamp) {
        self.changes.retain(|(at, _)| now.duration_since(*at) < REMEMBERED);
        self.changes.push((now, by));
    }

    /// Records the proposal, and returns the count that all recent proposals agree on. `behavior` must already have its
    /// defaults filled in.
    pub fn stabilize(
        &mut self,
        proposal: i32,
        current: i32,
        behavior: Option<&Behavior>,
        settings: &Settings,
        now: Timestamp,
    ) -> i32 {
        let window =
            |rules: Option<&ScalingRules>| Some(SignedDuration::from_secs(rules?.stabilization_window_seconds?.into()));
        let down = window(behavior.and_then(|it| it.scale_down.as_ref())).unwrap_or(settings.downscale_window);
        let up = window(behavior.and_then(|it| it.scale_up.as_ref())).unwrap_or_default();
        let highest = within(&self.recommendations, down, now).fold(proposal, i32::max);
        let lowest = within(&self.recommendations, up, now).fold(proposal, i32::min);
        self.recommendations.retain(|(at, _)| now.duration_since(*at) < down.max(up));
        self.recommendations.push((now, proposal));
        if behavior.is_some() { current.clamp(lowest, highest) } else { highest }
    }

    /// The least and the greatest count that one step may reach.
    pub fn reach(&self, current: i32, behavior: Option<&Behavior>, now: Timestamp) -> (i32, i32) {
        let Some(behavior) = behavior else { return (0, current.saturating_mul(2).max(4)) };
        let limit = |rules: &Option<ScalingRules>, sign: i32| {
            let rules = rules.as_ref()?;
            let distances = rules.policies.iter().map(|policy| {
                let period = SignedDuration::from_secs(policy.period_seconds.into());
                let start = within(&self.changes, period, now).fold(current, i32::saturating_sub);
                let scaled = f64::from(start) * (1.0 + f64::from(sign) * f64::from(policy.value) / 100.0);
                let end = match policy.unit {
                    ScalingUnit::Pods => start.saturating_add(policy.value.saturating_mul(sign)),
                    ScalingUnit::Percent => whole(if sign > 0 { scaled.ceil() } else { scaled }),
                };
                end.saturating_sub(current).saturating_mul(sign).max(0)
            });
            let distance = match rules.select_policy.unwrap_or_default() {
                PolicyChoice::Max => distances.max()?,
                PolicyChoice::Min => distances.min()?,
                PolicyChoice::Disabled => 0,
            };
            Some(current.saturating_add(distance * sign))
        };
        (limit(&behavior.scale_down, -1).unwrap_or(current), limit(&behavior.scale_up, 1).unwrap_or(current))
    }
}
