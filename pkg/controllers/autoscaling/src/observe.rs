//! Reads a workload's pods and metrics from its members, all at once.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use convoy_api::{
    Cluster, FederatedHpaSpec, Metadata, Metric, MetricKind, MetricName, ResourceBinding, Targeted, split_api_version,
};
use convoy_autoscaling::{Answers, ClusterLoad, Load};
use convoy_metrics_adapter::{Api, Question, in_time, items};
use convoy_runtime::{Client, Error, Key, Resource, metrics};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use prometheus::HistogramVec;
use serde::Deserialize;
use serde_json::Value;

use crate::FederatedHpaController;

static PULLS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram(
        "federatedhpa_pull_metrics_duration_seconds",
        "Time to read one metric",
        &["result", "metricType"],
    )
});

/// By cluster: the selector of the workload's pods there. An override may have changed it.
pub(crate) type Selectors = BTreeMap<String, String>;

impl FederatedHpaController {
    pub(crate) async fn observe(
        &self,
        spec: &FederatedHpaSpec,
        target: &(Resource, Key),
        binding: &ResourceBinding,
    ) -> (Load, Selectors) {
        // The pods of a copy that is held during a move still carry load, so their clusters are read too.
        let held = binding.status.iter().flat_map(|status| &status.held_copies).map(|copy| (&copy.cluster_name, 0));
        let shares: BTreeMap<_, _> =
            held.chain(binding.spec.clusters.iter().map(|it| (&it.name, it.replicas))).collect();
        let read = join_all(
            shares.keys().map(|cluster| in_time(&self.member_clients, cluster, |client| pods(client, target))),
        )
        .await;

        let mut cluster_loads = Vec::new();
        let mut selectors = Selectors::new();
        for ((cluster, replicas), read) in shares.into_iter().zip(read) {
            if let Ok((selector, _)) = &read {
                selectors.insert(cluster.clone(), selector.clone());
            }
            cluster_loads.push(ClusterLoad {
                cluster: cluster.clone(),
                replicas,
                pods: read.map(|(_, pods)| pods).map_err(|it| it.to_string()),
            });
        }
        let answers =
            join_all(spec.metrics.iter().map(|metric| self.answers(&target.1.namespace, metric, &selectors))).await;
        let copies =
            if binding.spec.is_divided() { 1 } else { binding.spec.clusters.len().try_into().unwrap_or(i32::MAX) };
        (Load { cluster_loads, copies, answers }, selectors)
    }

    async fn answers(&self, namespace: &str, metric: &Metric<Targeted>, selectors: &Selectors) -> Answers {
        let started = Instant::now();
        let question = self.question(namespace, metric).await;
        let asked: Vec<_> = match &question {
            // Every cluster is asked, because the described object or the metrics adapter may be in a cluster that has
            // none of the pods.
            Ok(question) if matches!(metric.kind, MetricKind::Object | MetricKind::External) => {
                let clusters = self.hub.clusters.all().into_iter();
                clusters
                    .map(|it| (it.metadata.name().to_owned(), serves(&it, question.api).then(|| question.clone())))
                    .collect()
            }
            Ok(question) => {
                let of_pods = |selector: &String| {
                    let selectors =
                        [question.selectors.clone(), vec![("labelSelector".into(), selector.clone())]].concat();
                    Some(Question { selectors, ..question.clone() })
                };
                selectors.iter().map(|(cluster, selector)| (cluster.clone(), of_pods(selector))).collect()
            }
            Err(error) => return selectors.keys().map(|cluster| (cluster.clone(), Err(error.to_string()))).collect(),
        };
        let ask = async |(cluster, question): (String, Option<Question>)| {
            let Some(question) = question else { return (cluster, Ok(Vec::new())) };
            let answer = match question.send_to(&self.member_clients, &cluster).await {
                Err(error) if !error.is_not_found() => Err(error.to_string()),
                Err(_) if question.api == Api::Resource => {
                    Err("it has no metrics API; install metrics-server there".into())
                }
                answer => Ok(answer.map(items).unwrap_or_default()),
            };
            (cluster, answer)
        };
        let answers: Answers = join_all(asked.into_iter().map(ask)).await.into_iter().collect();
        let result = if answers.values().all(Result::is_ok) { "success" } else { "error" };
        PULLS
            .with_label_values(&[result, &format!("{:?}Metric", metric.kind)])
            .observe(started.elapsed().as_secs_f64());
        answers
    }

    async fn question(&self, namespace: &str, metric: &Metric<Targeted>) -> Result<Question, Error> {
        let ask = |api, rest: &[&str], named: Option<(&MetricName, &str)>| {
            let segments =
                ["namespaces", namespace].into_iter().chain(rest.iter().copied()).map(str::to_owned).collect();
            let selector = named
                .and_then(|(it, key)| Some((key.to_owned(), convoy_selector::print_labels(it.selector.as_ref()?))));
            Ok(Question { api, segments, selectors: selector.into_iter().collect() })
        };
        let custom = |rest: &[&str], it: &MetricName| {
            ask(Api::Custom, &[rest, &[&it.name]].concat(), Some((it, "metricLabelSelector")))
        };
        match (&metric.pods, &metric.object, &metric.external) {
            (Some(pods), ..) => custom(&["pods", "*"], &pods.metric),
            (_, Some(object), _) if object.described_object.kind == "Namespace" => custom(&["metrics"], &object.metric),
            (_, Some(object), _) => {
                let resource = self.targets.resource(&object.described_object).await?;
                let qualified = format!("{}.{}", resource.plural, split_api_version(&resource.api_version).0);
                custom(&[qualified.trim_end_matches('.'), &object.described_object.name], &object.metric)
            }
            (.., Some(external)) => {
                ask(Api::External, &[&external.metric.name], Some((&external.metric, "labelSelector")))
            }
            (None, None, None) => ask(Api::Resource, &["pods"], None),
        }
    }
}

fn serves(cluster: &Cluster, api: Api) -> bool {
    let mut served = cluster.status.iter().flat_map(|status| &status.api_enablements);
    served.any(|it| split_api_version(&it.group_version).0 == api.group())
}

async fn pods(
    client: Client,
    (resource, key): &(Resource, Key),
) -> Result<(String, Vec<convoy_autoscaling::Pod>), Error> {
    let scale: Value = client.get_path(&(resource.path(key) + "/scale")).await?;
    let selector = scale["status"]["selector"].as_str().filter(|selector| !selector.is_empty());
    let selector = selector
        .ok_or_else(|| Error::Blocked("the target's scale has no selector; give its CRD a labelSelectorPath".into()))?;
    let listed = client.list(&Resource::of::<Pod>().collection(&key.namespace), selector).await?;
    Ok((selector.to_owned(), listed.iter().map(Deserialize::deserialize).collect::<Result<_, _>>()?))
}
