//! What to do in each cluster.

use convoy_api::HoldMark;

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub steps: Vec<Step>,
    /// Replicas or copies are changing clusters, so the next steps need fresh reports.
    pub is_move: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// What the Work is to remember. A new mark allows further steps as soon as it is stored.
    pub mark: Option<HoldMark>,
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run the template as it now is, with this many replicas.
    Run(i32),
    /// Keep the manifest that is there, with this many replicas. A bad edit then cannot break the fallback.
    Freeze(i32),
    Remove,
    /// Write nothing.
    Leave,
}

/// Why a cluster runs more than its share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// For these clusters to report their shares as running.
    Replacement(Vec<String>),
    NoDestination,
    /// It stops first, and these clusters could not start it.
    DestinationUnfit(Vec<String>),
    Label,
    Suppressed,
    /// It stops first, and its cluster cannot be told to.
    Unreachable,
    /// Others wait for its pods to end.
    Stopping,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, mark: None, wait: None }
    }
}

impl Wait {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Replacement(_) => "ReplacementNotReady",
            Self::NoDestination => "NoDestination",
            Self::DestinationUnfit(_) => "DestinationNotReady",
            Self::Label => "HoldLabel",
            Self::Suppressed => "PurgeSuppressed",
            Self::Unreachable => "ClusterUnreachable",
            Self::Stopping => "Stopping",
        }
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Replacement(clusters) => write!(f, "it runs until its replacement is healthy in {}", some(clusters)),
            Self::NoDestination => f.write_str("it runs until another cluster can take it"),
            Self::DestinationUnfit(clusters) => {
                write!(f, "it must stop first, and runs until Convoy can write to {}", some(clusters))
            }
            Self::Label => {
                f.write_str("the cluster, the template or the member's object has the label convoy.dev/hold")
            }
            Self::Suppressed => f.write_str("its eviction has purgeMode Never, or suppressDeletion"),
            Self::Unreachable => f.write_str("it must stop first, and its cluster is not Ready"),
            Self::Stopping => f.write_str("its pods must end before the replacement starts"),
        }
    }
}

/// Keeps a message short however large the fleet.
fn some(clusters: &[String]) -> String {
    match clusters.split_at_checked(5) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => clusters.join(", "),
    }
}
