//! Reads the members' metrics APIs.

use convoy_runtime::{Key, Resource};
use futures::future::join_all;
use serde_json::Value;

use crate::get::cluster_client::{JSON, objects_of};
use crate::get::survey::Problem;
use crate::get::{ClusterClient, PartialResult};

const METRICS: &str = "metrics.k8s.io/v1beta1";

#[derive(Default)]
pub struct UsageQuery {
    pub name: Option<String>,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

fn resource(api_version: &str, kind: &str, plural: &str) -> Resource {
    Resource { api_version: api_version.into(), kind: kind.into(), plural: plural.into(), namespaced: plural == "pods" }
}

impl UsageQuery {
    /// Each member's PodMetrics.
    pub async fn pods(&self, members: &[ClusterClient]) -> PartialResult<Vec<Value>> {
        let read = async |server: &ClusterClient| {
            let readings = self.readings(server, &resource(METRICS, "PodMetrics", "pods")).await?;
            if readings.is_empty()
                && let Some(name) = &self.name
            {
                self.objects(server, &resource("v1", "Pod", "pods")).await?;
                return Err(Problem::Failed(format!("pod {name} has no metrics yet")));
            }
            Ok(readings)
        };
        survey(members, read).await
    }

    /// Each member's Nodes, and its NodeMetrics.
    pub async fn nodes(&self, members: &[ClusterClient]) -> PartialResult<(Vec<Value>, Vec<Value>)> {
        let read = async |server: &ClusterClient| {
            let nodes = self.objects(server, &resource("v1", "Node", "nodes")).await?;
            Ok((nodes, self.readings(server, &resource(METRICS, "NodeMetrics", "nodes")).await?))
        };
        survey(members, read).await
    }

    async fn readings(&self, server: &ClusterClient, resource: &Resource) -> Result<Vec<Value>, Problem> {
        match self.objects(server, resource).await {
            Err(Problem::NoObject(_)) if server.kinds().await?.exactly(METRICS, &resource.kind).is_some() => {
                Ok(Vec::new())
            }
            Err(Problem::NoObject(_)) => {
                Err(Problem::Failed("it has no metrics API; install metrics-server there".into()))
            }
            answer => answer,
        }
    }

    async fn objects(&self, server: &ClusterClient, resource: &Resource) -> Result<Vec<Value>, Problem> {
        let answer = if let Some(name) = &self.name {
            server.read(&resource.path(&Key::new(&self.namespace, name)), JSON).await.map(|object| vec![object])
        } else {
            let selectors = [("labelSelector", self.labels.as_str()), ("fieldSelector", &self.fields)];
            server
                .read_pages(&resource.collection(&self.namespace), &selectors, JSON)
                .await
                .map(|list| objects_of(list, resource))
        };
        answer.map_err(|error| if error.is_not_found() { Problem::NoObject(error.to_string()) } else { error.into() })
    }
}

async fn survey<T>(
    members: &[ClusterClient],
    read: impl AsyncFn(&ClusterClient) -> Result<T, Problem>,
) -> PartialResult<T> {
    let answers = join_all(members.iter().map(|server| read(server))).await;
    PartialResult::of([members.iter().cloned().zip(answers).collect()], false)
}
