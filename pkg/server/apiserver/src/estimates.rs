//! Answers `convoyctl why` and `plan` with the node-by-node estimates that the scheduler uses.

use std::collections::HashMap;
use std::sync::Arc;

use convoy_api::{Cluster, Metadata};
use convoy_capacity::{Demand, Estimate};
use convoy_member_client::Failure;
use futures::StreamExt;
use futures::future::BoxFuture;
use http::StatusCode;
use serde_json::{Value, json};

const AT_ONCE: usize = 32;

pub trait Estimates: Send + Sync {
    /// How many times `demand` fits in the cluster beside the `planned` pods. `None` if only the general estimate is known.
    fn estimate<'a>(
        &'a self,
        cluster: &'a Cluster,
        demand: &'a Demand,
        planned: &'a [Demand],
    ) -> BoxFuture<'a, Option<Estimate>>;
}

/// `question` is the JSON of a demand, and of the pods that a plan has placed so far, by cluster.
pub(crate) async fn answer(
    source: Arc<dyn Estimates>,
    question: &str,
    namespace: &str,
    clusters: &[Cluster],
) -> Result<Vec<Value>, Failure> {
    let refusal = |problem: String| Failure(StatusCode::BAD_REQUEST, format!("parameter question: {problem}"));
    let (demand, planned): (Demand, HashMap<String, Vec<Demand>>) =
        serde_json::from_str(question).map_err(|error| refusal(error.to_string()))?;
    // An estimate shows what is left of its namespace's ResourceQuotas.
    if !["", namespace].contains(&demand.namespace()) {
        return Err(refusal(format!("the pods must be of namespace {namespace}")));
    }
    let planned_in = |cluster: &Cluster| planned.get(cluster.metadata.name()).map_or(&[][..], Vec::as_slice);
    let asking: Vec<_> =
        clusters.iter().map(|cluster| source.estimate(cluster, &demand, planned_in(cluster))).collect();
    let answers: Vec<_> = futures::stream::iter(asking).buffered(AT_ONCE).collect().await;
    let named =
        clusters.iter().zip(answers).filter_map(|(cluster, answer)| Some(json!([cluster.metadata.name(), answer?])));
    Ok(named.collect())
}
