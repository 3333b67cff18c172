//! Where the pods of each job are, so that an estimate can tell which of them are still to come, and can take them away.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::amounts::Amounts;
use crate::{Demand, Detail, PodFacts, Resource};

/// By [`crate::pod_owner`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct JobPods(BTreeMap<String, BoundPods>);

#[derive(Clone, Debug, Default, PartialEq)]
struct BoundPods {
    /// Those that have finished too.
    count: i64,
    by_node: BTreeMap<String, Amounts>,
}

impl JobPods {
    pub fn count(&mut self, pod: &PodFacts, sign: i64) {
        let (Some(owner), Some(node)) = (pod.job(), &pod.node) else { return };
        let pods = self.0.entry(owner.to_owned()).or_default();
        pods.count += sign;
        let taken = pods.by_node.entry(node.clone()).or_default();
        taken.add(&pod.takes, sign);
        if *taken == Amounts::default() {
            pods.by_node.remove(node);
        }
        if pods.count == 0 {
            self.0.remove(owner);
        }
    }

    pub fn has_had_a_node(&self, owner: &str) -> bool {
        self.0.contains_key(owner)
    }

    fn on_nodes(&self, owner: &str) -> impl Iterator<Item = (&String, &Amounts)> {
        self.0.get(owner).into_iter().flat_map(|pods| &pods.by_node)
    }

    /// The assumed pods that are on no node yet.
    pub fn still_to_come<'a>(&self, assumed: &'a [Demand]) -> Cow<'a, [Demand]> {
        if assumed.iter().all(|demand| demand.detail().is_none()) {
            return Cow::Borrowed(assumed);
        }
        let ended: BTreeSet<_> = ended(assumed).map(|(owner, _)| owner).collect();
        let rest = assumed.iter().filter_map(|demand| match demand.detail() {
            Some(Detail::Placed { owner, pods, .. }) if !ended.contains(owner.as_str()) => {
                let bound: i128 = self.on_nodes(owner).map(|(_, taken)| taken.get(&Resource::Pods)).sum();
                let missing = i32::try_from(pods.total.get(&Resource::Pods) - bound).ok().filter(|it| *it > 0)?;
                match pods.parts.as_slice() {
                    [part] => Some(Demand::new(&pods.namespace, [(missing, part.requirements.as_ref())])),
                    // Nothing says which template the missing pods are of.
                    _ => Some(demand.clone()),
                }
            }
            Some(_) => None,
            None => Some(demand.clone()),
        });
        rest.collect()
    }

    /// By node, what the jobs that are assumed to have ended give back.
    pub fn freed(&self, assumed: &[Demand]) -> BTreeMap<&str, Amounts> {
        let mut freed = BTreeMap::<&str, Amounts>::new();
        for (owner, pods) in ended(assumed) {
            for (node, taken) in self.on_nodes(owner) {
                let mut given_back = taken.clone();
                // A pod's requests do not show the devices that it has claimed.
                if let [part] = pods.parts.as_slice() {
                    for (resource, each) in part.each.iter().filter(|(resource, _)| resource.is_device_class()) {
                        given_back.set(&resource, each.saturating_mul(taken.get(&Resource::Pods)));
                    }
                }
                freed.entry(node).or_default().add(&given_back, 1);
            }
        }
        freed
    }
}

pub(crate) fn ended(assumed: &[Demand]) -> impl Iterator<Item = (&str, &Demand)> {
    assumed.iter().filter_map(|demand| match demand.detail()? {
        Detail::Ended { owner, pods } => Some((owner.as_str(), pods)),
        _ => None,
    })
}
