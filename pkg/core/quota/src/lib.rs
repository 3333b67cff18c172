//! Computes the resources that a binding uses, and whether they fit in its namespace's quotas.

mod assignments;

use convoy_api::{BindingSpec, FederatedResourceQuota, Metadata, ReplicaRequirements, ResourceList};

pub use self::assignments::{status, works};

/// The reason of a refusal, in a Status and in the condition `Scheduled`.
pub const EXCEEDED: &str = "QuotaExceeded";

/// The total requests of the replicas in `spec.clusters`, after overrides. Old copies that are held during a move are not charged,
/// and neither are copies that have finished.
pub fn usage(spec: &BindingSpec) -> ResourceList {
    let mut total = ResourceList::new();
    for target in spec.clusters.iter().filter(|target| !spec.finished_in.contains(&target.name)) {
        if let Some(requests) = spec.overridden_requests.get(&target.name) {
            add(&mut total, requests, 1);
            continue;
        }
        let mut charge = |each: &Option<ReplicaRequirements>, replicas: i32| {
            if let Some(each) = each {
                add(&mut total, &each.resource_request, replicas.into());
            }
        };
        if spec.components.is_empty() {
            charge(&spec.replica_requirements, target.replicas);
        }
        for part in &spec.components {
            charge(&part.replica_requirements, part.replicas);
        }
    }
    total
}

/// Adds `more`, multiplied by `times`, which may be negative. Resources whose sum is zero are removed.
pub fn add(total: &mut ResourceList, more: &ResourceList, times: i64) {
    for (name, amount) in more {
        *total.entry(name.clone()).or_default() += amount.times(times);
    }
    total.retain(|_, amount| !amount.is_zero());
}

/// The resources of which `new` takes more than `old`, with the difference.
pub fn growth(old: Option<&BindingSpec>, new: &BindingSpec) -> ResourceList {
    let mut change = usage(new);
    add(&mut change, &old.map(usage).unwrap_or_default(), -1);
    change.retain(|_, amount| amount.millis() > 0);
    change
}

/// Returns a message if adding `growth` to `used` would exceed one of the quotas. Only resources that grow are checked,
/// so a namespace that is already over its quota can still shrink.
pub fn refusal<'a>(
    quotas: impl IntoIterator<Item = &'a FederatedResourceQuota>,
    used: &ResourceList,
    growth: &ResourceList,
) -> Option<String> {
    quotas.into_iter().find_map(|quota| {
        growth.iter().find_map(|(resource, more)| {
let limit = quota.spec.overall.get(resource)?;
let sum = used.get(resource).copied().unwrap_or_default() + *more;
            let (namespace, name) = (quota.metadata.namespace(), quota.metadata.name());
            (sum > *limit).then(|| {
                format!("FederatedResourceQuota({namespace}/{name}) exceeded for resource {resource}: requested sum {sum}, limit {limit}.")
            })
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, from_value, json};

    use super::*;

    fn spec(mut fields: Value, replicas: &[i32]) -> BindingSpec {
        fields["resource"] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        fields["clusters"] = replicas.iter().map(|count| json!({"name": "any", "replicas": count})).collect();
        from_value(fields).unwrap()
    }

    fn cores(each: i32, replicas: i32) -> BindingSpec {
        spec(json!({"replicaRequirements": {"resourceRequest": {"cpu": each}}}), &[replicas])
    }

    fn quota(cpu: i32) -> FederatedResourceQuota {
        from_value(json!({"metadata": {"namespace": "shop", "name": "all"}, "spec": {"overall": {"cpu": cpu}}}))
            .unwrap()
    }

    #[test]
    fn components_are_charged_in_every_cluster() {
        let part = |replicas| json!({"name": "a", "replicas": replicas, "replicaRequirements": {"resourceRequest": {"memory": "1Gi"}}});
        assert_eq!(json!(usage(&spec(json!({"components": [part(1), part(2)]}), &[0, 0]))), json!({"memory": "6Gi"}));
    }

    #[test]
    fn without_enforcement_the_members_reports_add_up() {
        let applied = json!({"type": "Applied", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z", "reason": "", "message": ""});
        let identifier = json!({"ordinal": 0, "version": "", "kind": "", "resource": "", "name": ""});
        let report = json!({"identifier": identifier, "status": {"used": {"cpu": "750m"}}});
        let work = from_value(
            json!({"metadata": {}, "spec": {}, "status": {"conditions": [applied], "manifestStatuses": [report]}}),
        )
        .unwrap();
        assert_eq!(json!(status(&quota(4), &vec![work; 2], None).overall_used), json!({"cpu": "1500m"}));
    }

    #[test]
    fn only_growth_is_refused() {
        let (old, quota) = (cores(1, 9), quota(4));
        let verdict = |new| refusal([&quota], &usage(&old), &growth(Some(&old), &new));
        assert_eq!([verdict(cores(1, 8)), verdict(cores(3, 3))], [None, None]);
        let expected = "FederatedResourceQuota(shop/all) exceeded for resource cpu: requested sum 10, limit 4.";
        assert_eq!(verdict(cores(1, 10)).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn exactly_what_fits_is_let_in(edits in prop::collection::vec((0..4_usize, 0..4, 0..6), 0..30)) {
            let (mut stored, mut used) = ([(0, 0); 4], ResourceList::new());
            for (index, each, replicas) in edits {
                let (old, new, mut after) = (cores(stored[index].0, stored[index].1), cores(each, replicas), stored);
                after[index] = (each, replicas);
                let fits = after.iter().map(|(each, replicas)| each * replicas).sum::<i32>() <= 20;
                prop_assert_eq!(refusal([&quota(20)], &used, &growth(Some(&old), &new)).is_none(), fits);
                if fits {
                    add(&mut used, &usage(&new), 1);
                    add(&mut used, &usage(&old), -1);
                    stored = after;
                }
            }
        }
    }
}
