//! Feature gates, with Karmada's names.

use std::collections::BTreeMap;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Alpha,
    Beta,
}

macro_rules! gates {
    ($($name:ident: $stage:ident, $default:literal, $inert:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Gate { $($name),* }

        const KNOWN: &[Known] = &[$(
            Known { gate: Gate::$name, name: stringify!($name), stage: Stage::$stage, default: $default, inert: $inert }
        ),*];
    };
}

struct Known {
    gate: Gate,
    name: &'static str,
    stage: Stage,
    default: bool,
    /// Why setting the gate changes nothing.
    inert: Option<&'static str>,
}

const KLOG: Option<&str> = Some("it belongs to Karmada's logging library");

gates! {
    ContextualLogging: Beta, true, KLOG;
    ControllerPriorityQueue: Beta, true, Some("queues always have priorities");
    CustomizedClusterResourceModeling: Beta, true, None;
    Failover: Beta, false, None;
    FederatedQuotaEnforcement: Alpha, false, None;
    GracefulEviction: Beta, true, None;
    LoggingAlphaOptions: Alpha, false, KLOG;
    LoggingBetaOptions: Beta, true, KLOG;
    MultiClusterService: Alpha, false, None;
    MultiplePodTemplatesScheduling: Alpha, false, None;
    PriorityBasedScheduling: Beta, true, None;
    PropagateDeps: Beta, true, None;
    PropagationPolicyPreemption: Alpha, false, None;
    Remedy: Beta, true, None;
    ResourceQuotaEstimate: Alpha, false, None;
    SafeRemoval: Beta, true, None;
    SchedulingOvercommitProtection: Beta, true, None;
    StatefulFailoverInjection: Alpha, false, None;
    TemplateRelativeStatus: Beta, true, None;
    WorkloadAffinity: Alpha, false, None;
}

const STAGES: [(&str, Stage); 2] = [("AllAlpha", Stage::Alpha), ("AllBeta", Stage::Beta)];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown feature gate {0:?}; the known ones are {known}", known = names().collect::<Vec<_>>().join(", "))]
    Unknown(String),
    #[error("{0:?} is not NAME=true or NAME=false")]
    Malformed(String),
}

fn names() -> impl Iterator<Item = &'static str> {
    STAGES.iter().map(|(name, _)| *name).chain(KNOWN.iter().map(|known| known.name))
}

/// The gates that were set. Parsed from `Name=true,Other=false`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gates(BTreeMap<&'static str, bool>);

impl Gates {
    pub fn is_on(&self, gate: Gate) -> bool {
        self.value(&KNOWN[gate as usize])
    }

    /// Where both set a gate, `later` wins.
    #[must_use]
    pub fn and(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// A message for each gate that was changed from its default but has no effect in Convoy.
    pub fn without_effect(&self) -> impl Iterator<Item = String> {
        let moved = KNOWN.iter().filter(|known| self.is_on(known.gate) != known.default);
        moved.filter_map(|known| Some(format!("feature gate {} has no effect: {}", known.name, known.inert?)))
    }

    fn value(&self, known: &Known) -> bool {
        let of_stage = || STAGES.iter().find(|(_, stage)| *stage == known.stage).and_then(|(name, _)| self.0.get(name));
        *self.0.get(known.name).or_else(of_stage).unwrap_or(&known.default)
    }
}

impl FromStr for Gates {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let setting = |item: &str| {
            let (name, value) = item.split_once('=').ok_or_else(|| Error::Malformed(item.to_owned()))?;
            let name =
                names().find(|known| *known == name.trim()).ok_or_else(|| Error::Unknown(name.trim().to_owned()))?;
            Ok((name, value.trim().to_lowercase().parse().map_err(|_| Error::Malformed(item.to_owned()))?))
        };
        text.split(',').filter(|item| !item.trim().is_empty()).map(setting).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_gate_beats_its_stage_in_either_order() {
        for text in ["AllBeta=false,SafeRemoval=true", "SafeRemoval=True, AllBeta=false,"] {
            let gates: Gates = text.parse().unwrap();
            assert!(gates.is_on(Gate::SafeRemoval) && !gates.is_on(Gate::PropagateDeps), "{text}");
        }
        assert!(!Gates::default().is_on(Gate::PropagationPolicyPreemption));
        assert!("AllAlpha=true".parse::<Gates>().unwrap().is_on(Gate::PropagationPolicyPreemption));
    }

    #[test]
    fn mistakes_are_explained() {
        let unknown = "Failovr=true".parse::<Gates>().unwrap_err().to_string();
        assert!(unknown.contains("\"Failovr\"") && unknown.contains("Failover, "), "{unknown}");
        assert!(matches!("Failover".parse::<Gates>(), Err(Error::Malformed(_))));
        assert!(matches!("Failover=maybe".parse::<Gates>(), Err(Error::Malformed(_))));
    }

    #[test]
    fn a_gate_that_changes_nothing_says_so() {
        let gates: Gates = "ContextualLogging=false,SafeRemoval=false".parse().unwrap();
        let notes: Vec<_> = gates.without_effect().collect();
        assert!(notes.len() == 1 && notes[0].contains("ContextualLogging"), "{notes:?}");
    }
}
