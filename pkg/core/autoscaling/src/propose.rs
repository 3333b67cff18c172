//! The count that one metric asks for.

use std::collections::HashMap;

use convoy_api::{Metric, MetricKind, MetricValue, Quantity, Targeted};
use jiff::Timestamp;

use crate::readings::{self, Answers, add_up_objects, merge_series, resource_of, value_of};
use crate::{Load, Settings, float, whole};

pub(crate) struct Calculator<'a> {
    pub load: &'a Load,
    /// The template's count.
    pub current: i32,
    pub tolerances: [f64; 2],
    pub settings: &'a Settings,
    pub now: Timestamp,
}

/// Sums over some pods, in thousandths.
#[derive(Clone, Copy, Default)]
struct Tally {
    pods: i64,
    used: i64,
    requested: i64,
}

impl Tally {
    fn and(self, more: Self) -> Self {
        let used = self.used.saturating_add(more.used);
        let requested = self.requested.saturating_add(more.requested);
        Self { pods: self.pods + more.pods, used, requested }
    }

    fn utilization(self) -> i32 {
        (i128::from(self.used) * 100 / i128::from(self.requested.max(1))).try_into().unwrap_or(i32::MAX)
    }
}

impl Calculator<'_> {
    /// Returns the replica count that the metric calls for, and the measured value.
    pub fn propose(&self, metric: &Metric<Targeted>, answers: &Answers) -> Result<(i32, MetricValue), String> {
        let target = &metric.target().ok_or("the metric lacks the source that its type names")?.amount;
        let items = answers.values().flatten().flatten().cloned();
        let series = match metric.kind {
            MetricKind::Object => add_up_objects(items),
            MetricKind::External => merge_series(items),
            _ => return self.by_pods(metric, target, answers),
        };
        let total = series.iter().filter_map(value_of).reduce(|sum, more| sum + more);
        self.by_total(total.ok_or("no cluster reports it")?, target)
    }

    fn by_pods(
        &self,
        metric: &Metric<Targeted>,
        target: &MetricValue,
        answers: &Answers,
    ) -> Result<(i32, MetricValue), String> {
        let percent = if target.average_value.is_none() { target.average_utilization } else { None };
        let [ready, unready, missing] = self.tally(metric, percent.is_some(), answers)?;
        let each = target.average_value.unwrap_or_default().millis();
        let ratio = |pods: Tally| match percent {
            Some(percent) => f64::from(pods.utilization()) / f64::from(percent),
            None => float(pods.used / pods.pods) / float(each),
        };
        let average_value = Some(Quantity::from_millis(ready.used / ready.pods));
        let measured =
            MetricValue { average_value, average_utilization: percent.map(|_| ready.utilization()), value: None };

        // Make the assumption that most dampens the change. When scaling up, unready pods and pods without a reading
        // count as idle. When scaling down, pods without a reading count as busy.
        let first = ratio(ready);
        let all = if first > 1.0 {
            ready.and(unready).and(missing)
        } else if first < 1.0 {
            let busy = percent.map(|percent| missing.requested.saturating_mul(percent.max(100).into()) / 100);
            ready.and(Tally { used: busy.unwrap_or(each.saturating_mul(missing.pods)), ..missing })
        } else {
            ready
        };
        let second = ratio(all);
        let replicas = self.replicas_for(second * float(all.pods));
        let is_contrary =
            if first < 1.0 { second > 1.0 || replicas > self.current } else { second < 1.0 || replicas < self.current };
        let holds = self.is_tolerable(second) || all.pods > ready.pods && is_contrary;
        Ok((if holds { self.current } else { replicas }, measured))
    }

    /// The pods that have a usable reading, those that are starting, and those with no reading.
    fn tally(&self, metric: &Metric<Targeted>, needs_requests: bool, answers: &Answers) -> Result<[Tally; 3], String> {
        let [mut ready, mut unready, mut missing] = [Tally::default(); 3];
        let resource = resource_of(metric);
        let mut unseen = 0;
        let is_cpu = resource.is_some_and(|(name, _)| name == "cpu");
        for cluster_load in &self.load.cluster_loads {
            let Ok(pods) = &cluster_load.pods else {
                unseen += i64::from(cluster_load.replicas);
                continue;
            };
            let items = answers.get(&cluster_load.cluster).into_iter().flatten().flatten();
            let readings: HashMap<_, _> = items.filter_map(|item| readings::of_pod(item, metric)).collect();
            for pod in pods.iter().filter(|pod| pod.counts()) {
                let requested = match resource {
                    Some((name, container)) if needs_requests => Some(pod.request(name, container)),
                    _ => None,
                };
                let (group, used) = match readings.get(pod.name()) {
                    _ if pod.is_pending() => (&mut unready, 0),
                    None => (&mut missing, 0),
                    Some(reading) if is_cpu && pod.is_warming_up(reading, self.settings, self.now) => (&mut unready, 0),
                    Some(reading) => (&mut ready, reading.millis),
                };
                *group = group.and(Tally { pods: 1, used, requested: requested.transpose()?.unwrap_or(0) });
            }
        }
        if ready.pods == 0 {
            return Err("did not receive metrics for any ready pod".into());
        }
        if needs_requests && ready.requested == 0 {
            return Err("the pods request none of it; set resources.requests, or use averageValue".into());
        }
        let requested = (ready.requested / ready.pods).saturating_mul(unseen);
        Ok([ready, unready, missing.and(Tally { pods: unseen, used: 0, requested })])
    }

    fn by_total(&self, total: Quantity, target: &MetricValue) -> Result<(i32, MetricValue), String> {
        let count = |counts: fn(&crate::Pod) -> bool| -> i64 {
            let in_site = |cluster_load: &crate::ClusterLoad| match &cluster_load.pods {
                Ok(pods) => pods.iter().filter(|pod| counts(pod)).map(|_| 1).sum(),
                Err(_) => i64::from(cluster_load.replicas),
            };
            self.load.cluster_loads.iter().map(in_site).sum()
        };
        let used = float(total.millis());
        let (ratio, pods, measured) = match (target.average_value, target.value) {
            (Some(each), _) => {
                let needed = used / float(each.millis());
                let present = count(crate::Pod::counts).max(1);
                let average = Quantity::from_millis(total.millis().saturating_add(present - 1) / present);
                (
                    needed / float(present),
                    needed,
                    MetricValue { average_value: Some(average), ..MetricValue::default() },
                )
            }
            (None, Some(value)) => {
                let ratio = used / float(value.millis());
                let ready = count(crate::Pod::is_ready);
                if ready == 0 {
                    return Err("no pod is ready".into());
                }
                (ratio, ratio * float(ready), MetricValue { value: Some(total), ..MetricValue::default() })
            }
            (None, None) => return Err("its target has neither value nor averageValue".into()),
        };
        Ok((if self.is_tolerable(ratio) { self.current } else { self.replicas_for(pods) }, measured))
    }

    fn is_tolerable(&self, ratio: f64) -> bool {
        (1.0 - self.tolerances[0]..=1.0 + self.tolerances[1]).contains(&ratio)
    }

    /// The template's replica count that results in this many pods across all clusters.
    fn replicas_for(&self, pods: f64) -> i32 {
        whole((pods / f64::from(self.load.copies.max(1))).ceil())
    }
}
