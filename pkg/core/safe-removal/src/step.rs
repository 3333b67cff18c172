//! What to do in each cluster.

use convoy_api::{BoundClaims, HoldMark};

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub steps: Vec<Step>,
    /// Replicas or copies are changing clusters, so the next steps need fresh reports.
    pub is_move: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// The hold mark to store on the Work. A new mark allows further steps as soon as it is stored.
    pub mark: Option<HoldMark>,
    pub wait: Option<Wait>,
    /// The share to ask the member about, with a dry run.
    pub dry_run: Option<i32>,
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
    /// The copy waits for these clusters to report that their shares are running.
    Replacement(Vec<String>),
    NoDestination,
    /// The workload stops first, and these clusters could not start it.
    DestinationUnfit(Vec<String>),
    Label,
    Suppressed,
    /// The workload stops first, and its cluster cannot be reached to stop it.
    Unreachable,
    /// The copy is stopping, and other clusters wait for its pods to end.
    Stopping,
    /// The workload stops first, and these clusters have yet to answer a dry run.
    DryRun(Vec<String>),
    /// The workload stops first, and this cluster has refused a dry run with this message.
    Refused(String, String),
    BoundClaims(BoundClaims),
    /// The copy waits for its member to report whether any of its claims is bound.
    ClaimsUnconfirmed,
    UnguardedAgent,
    /// The workload has unique ordinals, and its replicas are not going together to a cluster that has none.
    OneRange,
    /// The workload's replicas in another cluster are moving with their claims or ordinals.
    OtherMove,
    /// The workload moved to these clusters, did not become healthy there, and has returned.
    Returned(Vec<String>),
    /// The workload is missing from its cluster, and may be running in one of these clusters, which cannot be asked.
    MayRunElsewhere(Vec<String>),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, mark: None, wait: None, dry_run: None }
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
            Self::DryRun(_) => "DryRunPending",
            Self::Refused(..) => "DestinationRefused",
            Self::BoundClaims(_) => "BoundClaims",
            Self::ClaimsUnconfirmed => "CheckingClaims",
            Self::UnguardedAgent => "AgentOutdated",
            Self::OneRange => "OneOrdinalRange",
            Self::OtherMove => "AwaitingMove",
            Self::Returned(_) => "MoveFailed",
            Self::MayRunElsewhere(_) => "MayRunElsewhere",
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
            Self::DryRun(clusters) => {
                write!(f, "it must stop first, and runs until a dry run in {} has accepted it", some(clusters))
            }
            Self::Refused(cluster, why) => write!(f, "it must stop first, and {cluster} would refuse it: {why}"),
            Self::BoundClaims(claims) => write!(
                f,
                "it would leave its {} behind and start on empty volumes. Annotate it with convoy.dev/data=copy to \
                 move its data too. To let it go without, use convoy.dev/data=leave, or run `convoyctl release`",
                name_claims(claims)
            ),
            Self::ClaimsUnconfirmed => f.write_str("it runs until its cluster confirms that it has no bound claim"),
            Self::UnguardedAgent => f.write_str(
                "its persistentVolumeClaimRetentionPolicy would delete its claims; upgrade the cluster's agent, or \
                 set that policy to Retain",
            ),
            Self::OneRange => f.write_str(
                "a StatefulSet has one range of ordinals, so only a cluster's whole share can move, to a cluster that \
                 has none. Place it so, with its policy or `convoyctl move`",
            ),
            Self::OtherMove => f.write_str("its replicas in another cluster move first"),
            Self::Returned(clusters) => write!(
                f,
                "it did not become healthy in {} in time, and has returned. Fix the cause and run `convoyctl \
                 release` to try again, or change its placement",
                some(clusters)
            ),
            Self::MayRunElsewhere(clusters) => write!(
                f,
                "it is missing there and must not run twice, and Convoy cannot ask {} for a copy. If there is none, \
                 run `convoyctl release`",
                some(clusters)
            ),
        }
    }
}

/// Such as `bound claims a, b and 3 more`.
pub fn name_claims(claims: &BoundClaims) -> String {
    let (noun, names) = (if claims.count == 1 { "claim" } else { "claims" }, claims.names.join(", "));
    match usize::try_from(claims.count).unwrap_or(0).saturating_sub(claims.names.len()) {
        0 => format!("bound {noun} {names}"),
        more => format!("bound {noun} {names} and {more} more"),
    }
}

/// Keeps a message short however large the fleet.
fn some(clusters: &[String]) -> String {
    match clusters.split_at_checked(5) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => clusters.join(", "),
    }
}
