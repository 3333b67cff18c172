//! `--controllers`: which controllers run.

use std::collections::BTreeMap;
use std::str::FromStr;

const BUILT: [&str; 17] = [
    "agentcsrapproving",
    "applicationFailover",
    "binding",
    "bindingStatus",
    "cluster",
    "clusterStatus",
    "clustertaintpolicy",
    "descheduler",
    "execution",
    "gracefulEviction",
    "namespace",
    "policyStatus",
    "remedy",
    "scheduler",
    "unifiedAuth",
    "workStatus",
    "workloadRebalancer",
];

/// Karmada's other controllers. Their names are accepted, so that an existing argument list starts.
const ABSENT: [&str; 13] = [
    "cronFederatedHorizontalPodAutoscaler",
    "deploymentReplicasSyncer",
    "endpointSlice",
    "endpointsliceCollect",
    "endpointsliceDispatch",
    "federatedHorizontalPodAutoscaler",
    "federatedResourceQuotaEnforcement",
    "federatedResourceQuotaStatus",
    "federatedResourceQuotaSync",
    "hpaScaleTargetMarker",
    "multiclusterservice",
    "serviceExport",
    "serviceImport",
];

/// Karmada has no such names, so a list written for it leaves these on.
const ON_UNLESS_REMOVED: [&str; 3] = ["descheduler", "policyStatus", "scheduler"];

#[derive(Debug, thiserror::Error)]
#[error("unknown controller {0:?}; the known ones are {known}", known = BUILT.join(", "))]
pub struct UnknownController(String);

/// Parsed from a list in which `*` is every controller, `name` adds one and `-name` removes one.
#[derive(Clone, Debug)]
pub struct Controllers {
    all: bool,
    named: BTreeMap<&'static str, bool>,
}

impl Controllers {
    pub fn runs(&self, name: &str) -> bool {
        debug_assert!(BUILT.contains(&name));
        self.named.get(name).copied().unwrap_or(self.all || ON_UNLESS_REMOVED.contains(&name))
    }

    /// One sentence for each controller that was asked for and does not exist.
    pub fn without_effect(&self) -> impl Iterator<Item = String> {
        let absent = self.named.iter().filter(|(name, wanted)| **wanted && ABSENT.contains(name));
        absent.map(|(name, _)| format!("controller {name} has no effect: this release does not have it"))
    }
}

impl FromStr for Controllers {
    type Err = UnknownController;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let mut controllers = Self { all: false, named: BTreeMap::new() };
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let name = item.strip_prefix('-').unwrap_or(item);
            match BUILT.iter().chain(&ABSENT).find(|known| **known == name) {
                Some(known) => drop(controllers.named.insert(known, name == item)),
                None if item == "*" => controllers.all = true,
                None => return Err(UnknownController(name.to_owned())),
            }
        }
        Ok(controllers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_add_and_remove_around_the_star() {
        let most: Controllers = "-namespace,*,serviceImport".parse().unwrap();
        assert!(most.runs("binding") && !most.runs("namespace"));
        assert_eq!(most.without_effect().count(), 1);
        let few: Controllers = "namespace".parse().unwrap();
        assert!(few.runs("namespace") && few.runs("scheduler") && !few.runs("binding"));
        assert!("bindings".parse::<Controllers>().unwrap_err().to_string().contains("bindingStatus"));
    }
}
