//! Records why each cluster was rejected, or how many replicas it got. The text is formatted only when it is shown.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use convoy_api::Taint;
use convoy_capacity::Estimate;
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// Every cluster of the fleet, sorted by name.
    pub clusters: Vec<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub cluster: Arc<str>,
    #[serde(flatten)]
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Refused(FilterFailure),
    Candidate {
        /// The capacity for more replicas, or for more sets of components. Absent if the binding asks for neither.
        free: Option<Estimate>,
        /// Whether the spread constraints chose it.
        selected: bool,
        /// Absent if the cluster is not in the result.
        share: Option<i32>,
    },
}

/// The first filter that refused a cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FilterFailure {
    Terminating,
    OutsideTenant,
    MissingApi,
    Taint(Box<Taint>),
    Affinity,
    NoProvider,
    NoRegion,
    NoZones,
    NoSpreadLabel(String),
    Evicting,
    WorkloadAffinity,
    WorkloadAntiAffinity,
}

impl Explanation {
    /// The short form, for a decision in which no cluster passed the filters.
    pub(crate) fn count_refusals(&self) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        for verdict in &self.clusters {
            if let Standing::Refused(refusal) = &verdict.standing {
                *counts.entry(refusal.to_string()).or_default() += 1;
            }
        }
        let mut items: Vec<_> = counts.iter().map(|(refusal, count)| format!("{count} {refusal}")).collect();
        items.sort_unstable();
        let reasons = if items.is_empty() { "no cluster exists".to_owned() } else { items.join(", ") };
        format!("0/{} clusters are available: {reasons}.", self.clusters.len())
    }
}

/// One line for each cluster.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for verdict in &self.clusters {
            writeln!(f, "{}: {}", verdict.cluster, verdict.standing)?;
        }
        Ok(())
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (free, selected, share) = match self {
            Self::Refused(refusal) => return write!(f, "refused: {refusal}"),
            Self::Candidate { free, selected, share } => (free, selected, share),
        };
        match (share, selected) {
            (Some(0), _) => f.write_str("gets a copy"),
            (Some(replicas), _) => write!(f, "gets {replicas}"),
            (None, true) => f.write_str("gets nothing"),
            (None, false) => f.write_str("not chosen by the spread constraints"),
        }?;
        if let Some(free) = free {
            write!(f, "; had room for {} more, limited by {}", free.count, free.limit)?;
        }
        Ok(())
    }
}

/// Tools match these fragments in the `Scheduled` condition, so they are worded as Karmada's are.
impl fmt::Display for FilterFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Taint(taint) => {
                let Taint { key, value, effect, .. } = &**taint;
                let equals = if value.is_empty() { "" } else { "=" };
                return write!(f, "cluster(s) had untolerated taint {{{key}{equals}{value}:{effect}}}");
            }
            Self::NoSpreadLabel(key) => return write!(f, "cluster(s) did not have label {key}"),
            Self::Terminating => "cluster(s) is being deleted",
            Self::OutsideTenant => "cluster(s) is not among the clusters of the namespace's Tenant",
            Self::MissingApi => "cluster(s) did not have the API resource",
            Self::Affinity => "cluster(s) did not match the placement cluster affinity constraint",
            Self::NoProvider => "cluster(s) did not have provider property",
            Self::NoRegion => "cluster(s) did not have region property",
            Self::NoZones => "cluster(s) did not have zones property",
            Self::Evicting => "cluster(s) is in the process of eviction",
            Self::WorkloadAffinity => "ResourceBinding with the same affinity group does not target this cluster",
            Self::WorkloadAntiAffinity => "cluster already has workload with the same anti-affinity group",
        })
    }
}
