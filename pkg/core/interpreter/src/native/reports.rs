//! The statuses that the target clusters have reported for one template.

use convoy_api::{AggregatedStatusItem, Health, RawJson, whole_seconds};
use jiff::Timestamp;
use serde_json::Value;

use super::fields::number;
use crate::Error;

/// The most clusters that a message names, so that messages stay short however large the fleet is.
const MAX_NAMED_CLUSTERS: usize = 10;
const PENDING: &str = "Pending";

pub struct Report {
    pub cluster: String,
    /// Null until the cluster has reported.
    pub status: Value,
    pub health: Health,
}

impl Report {
    /// False before the first report, and while the cluster cannot be reached.
    pub fn is_live(&self) -> bool {
        self.health != Health::Unknown && !self.status.is_null()
    }

    fn phase(&self) -> &str {
        self.status["phase"].as_str().unwrap_or(PENDING)
    }

    pub fn count(&self, field: &str) -> i64 {
        number(&self.status[field]).clamp(0, i32::MAX.into())
    }
}

pub struct Reports {
    /// Sorted by cluster name.
    reports: Vec<Report>,
    /// The current time, formatted as Kubernetes stores it.
    pub now: String,
}

impl Reports {
    pub fn read(reports: &[AggregatedStatusItem], now: Timestamp) -> Result<Self, Error> {
        let read = |report: &AggregatedStatusItem| {
            let cluster = report.cluster_name.clone();
            match report.status.as_ref().map(RawJson::parse).transpose() {
                Ok(status) => Ok(Report { cluster, status: status.unwrap_or_default(), health: report.health }),
                Err(source) => Err(Error::UnreadableStatus { cluster, source }),
            }
        };
        let mut reports = reports.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        reports.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        Ok(Self { reports, now: whole_seconds(now).to_string() })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    /// Whether every cluster passes `test`. False if there are no clusters.
    pub fn unanimous(&self, test: impl Fn(&Report) -> bool) -> bool {
        !self.is_empty() && self.iter().all(test)
    }

    /// Sums a field over all clusters, reachable or not. Use it for counts of pods that exist.
    pub fn sum(&self, field: &str) -> i64 {
        self.iter().map(|report| report.count(field)).sum()
    }

    /// Sums a field over the reachable clusters. Use it for counts of ready pods, which an unreachable cluster cannot
    /// confirm.
    pub fn live_sum(&self, field: &str) -> i64 {
        self.iter().filter(|report| report.is_live()).map(|report| report.count(field)).sum()
    }

    /// The first of these phases that any cluster is in.
    pub fn first_phase(&self, phases: &[&'static str]) -> &'static str {
        phases.iter().copied().find(|phase| self.iter().any(|report| report.phase() == *phase)).unwrap_or(PENDING)
    }

    /// The names of the clusters that pass `test`, joined for a message. `None` if no cluster passes.
    pub fn names(&self, test: impl Fn(&Report) -> bool) -> Option<String> {
        let names: Vec<&str> = self.iter().filter(|report| test(report)).map(|report| &*report.cluster).collect();
        match names.split_at_checked(MAX_NAMED_CLUSTERS) {
            Some((shown, rest)) if !rest.is_empty() => Some(format!("{} and {} more", shown.join(","), rest.len())),
            _ => (!names.is_empty()).then(|| names.join(",")),
        }
    }
}
