//! Keeps a Cluster's `status.remedyActions` equal to what the Remedies say.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Cluster, ClusterStatus, Comparison, ConditionMatch, Metadata, Remedy, RemedySpec};
use convoy_runtime::Error;

use crate::Members;

impl Members {
    pub(crate) async fn sync_remedies(&self, cluster: &Cluster) -> Result<(), Error> {
        let Some(remedies) = &self.remedies else { return Ok(()) };
        let remedy_actions = actions_for(cluster, &remedies.all());
        if remedy_actions == cluster.status.as_ref().map_or(&[][..], |status| &status.remedy_actions) {
            return Ok(());
        }
        let status = ClusterStatus { remedy_actions, ..cluster.status.clone().unwrap_or_default() };
        self.context.hub.clusters.set_status(&cluster.metadata, &status).await.map(drop)
    }
}

fn actions_for(cluster: &Cluster, remedies: &[Arc<Remedy>]) -> Vec<String> {
    let holds = |test: &ConditionMatch| {
        let is_equal = cluster.condition(&test.condition_type).map(|found| found.status == test.condition_status);
        is_equal == Some(test.operator == Comparison::Equal)
    };
    let applies = |RemedySpec { cluster_affinity, decision_matches, .. }: &RemedySpec| {
        cluster_affinity.as_ref().is_none_or(|named| named.cluster_names.iter().any(|it| it == cluster.metadata.name()))
            && (decision_matches.is_empty()
                || decision_matches.iter().flat_map(|it| &it.cluster_condition_match).any(holds))
    };
    let actions = remedies.iter().filter(|remedy| applies(&remedy.spec)).flat_map(|remedy| &remedy.spec.actions);
    actions.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use convoy_api::Condition;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn actions_are_the_sorted_union_of_the_remedies_that_match() {
        let conditions = vec![Condition::new("Dns", false, "", "", jiff::Timestamp::UNIX_EPOCH)];
        let status = Some(ClusterStatus { conditions, ..ClusterStatus::default() });
        let cluster = Cluster { metadata: convoy_api::named("", "east"), status, ..Cluster::default() };
        let test = |kind, operator| json!({"clusterConditionMatch": {"conditionType": kind, "operator": operator, "conditionStatus": "True"}});
        let specs = [
            json!({"actions": ["b", "a"]}),
            json!({"actions": ["a", "c"], "decisionMatches": [test("Dns", "Equal"), test("Dns", "NotEqual")]}),
            json!({"actions": ["named"], "clusterAffinity": {"clusterNames": ["east"]}}),
            json!({"actions": ["no-names"], "clusterAffinity": {}}),
            json!({"actions": ["absent"], "decisionMatches": [test("Disk", "NotEqual")]}),
        ];
        let remedies = specs.map(|spec| Arc::new(from_value(json!({"metadata": {}, "spec": spec})).unwrap()));
        assert_eq!(actions_for(&cluster, &remedies), ["a", "b", "c", "named"]);
    }
}
