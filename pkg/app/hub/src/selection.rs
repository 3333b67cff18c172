//! `--controllers`: which controllers run.

use std::collections::BTreeMap;
use std::str::FromStr;

const KNOWN: [&str; 32] = [
    "agentcsrapproving",
    "applicationFailover",
    "binding",
    "bindingStatus",
    "cluster",
    "clusterProfile",
    "clusterStatus",
    "clustertaintpolicy",
    "cronFederatedHorizontalPodAutoscaler",
    "deploymentReplicasSyncer",
    "descheduler",
    "endpointSlice",
    "endpointsliceCollect",
    "endpointsliceDispatch",
    "execution",
    "federatedHorizontalPodAutoscaler",
    "federatedResourceQuotaEnforcement",
    "federatedResourceQuotaStatus",
    "federatedResourceQuotaSync",
    "gracefulEviction",
    "hpaScaleTargetMarker",
    "multiclusterservice",
    "namespace",
    "policyStatus",
    "remedy",
    "scheduler",
    "serviceExport",
    "serviceImport",
    "tenant",
    "unifiedAuth",
    "workloadRebalancer",
    "workStatus",
];
const OFF_UNLESS_NAMED: [&str; 2] = ["deploymentReplicasSyncer", "hpaScaleTargetMarker"];
/// Karmada has no such names, so a list written for it leaves these on.
const ON_UNLESS_REMOVED: [&str; 5] = ["clusterProfile", "descheduler", "policyStatus", "scheduler", "tenant"];

#[derive(Debug, thiserror::Error)]
#[error("unknown controller {0:?}; the known ones are {known}", known = KNOWN.join(", "))]
pub struct UnknownController(String);

/// Parsed from a list in which `*` is every controller, `name` adds one and `-name` removes one.
#[derive(Clone, Debug)]
pub struct Controllers {
    all: bool,
    named: BTreeMap<&'static str, bool>,
}

impl Controllers {
    pub fn remove(&mut self, name: &'static str) {
        self.named.insert(name, false);
    }

    pub fn runs(&self, name: &str) -> bool {
        debug_assert!(KNOWN.contains(&name));
        self.named
            .get(name)
            .copied()
            .unwrap_or(self.all && !OFF_UNLESS_NAMED.contains(&name) || ON_UNLESS_REMOVED.contains(&name))
    }
}

impl FromStr for Controllers {
    type Err = UnknownController;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let mut controllers = Self { all: false, named: BTreeMap::new() };
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let name = item.strip_prefix('-').unwrap_or(item);
            match KNOWN.iter().find(|known| **known == name) {
                Some(known) => drop(controllers.named.insert(known, name == item)),
                // Karmada 1.9 has this name for the controller.
                None if name == "hpaReplicasSyncer" => {
                    controllers.named.extend(OFF_UNLESS_NAMED.map(|it| (it, name == item)));
                }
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
        let most: Controllers = "-namespace,*,hpaScaleTargetMarker".parse().unwrap();
        assert!(most.runs("binding") && !most.runs("namespace"));
        assert!(most.runs("hpaScaleTargetMarker") && !most.runs("deploymentReplicasSyncer"));
        assert!("hpaReplicasSyncer".parse::<Controllers>().unwrap().runs("deploymentReplicasSyncer"));
        let few: Controllers = "namespace".parse().unwrap();
        assert!(few.runs("namespace") && few.runs("scheduler") && !few.runs("binding"));
        assert!("bindings".parse::<Controllers>().unwrap_err().to_string().contains("bindingStatus"));
    }
}
