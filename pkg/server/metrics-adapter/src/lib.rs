//! Serves the metrics APIs on the hub, by querying the same APIs in the members.
//!
//! No metrics are cached or watched. The hub's RBAC decides who may read. Members are queried with Convoy's own RBAC
//! permissions, so only GET requests for paths within these APIs are ever forwarded.

mod answer;
mod custom;
mod question;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use convoy_member_client::{MemberClients, cluster_errors};
use convoy_runtime::{Client, Error};
use serde_json::Value;

pub use self::question::{Api, Question};

/// Each group and version, with its priority within the group.
pub const SERVED: [(&str, &str, i32); 4] = [
    ("metrics.k8s.io", "v1beta1", 100),
    ("custom.metrics.k8s.io", "v1beta1", 100),
    ("custom.metrics.k8s.io", "v1beta2", 200),
    ("external.metrics.k8s.io", "v1beta1", 100),
];
/// A member that takes longer than this to respond is left out of the result.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(5);

pub fn routes(member_clients: Arc<MemberClients>) -> Router {
    let add = |routes: Router<Arc<MemberClients>>, (group, version, _): (&str, &str, i32)| {
        let root = format!("/apis/{group}/{version}");
        routes.route(&root, get(answer::answer)).route(&format!("{root}/{{*path}}"), get(answer::answer))
    };
    SERVED.into_iter().fold(Router::new(), add).with_state(member_clients)
}

/// Runs `work` with a client for one member, and fails if it does not finish within the timeout for a member.
pub async fn in_time<T, F>(
    member_clients: &MemberClients,
    cluster: &str,
    work: impl FnOnce(Client) -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    tokio::time::timeout(MEMBER_TIMEOUT, cluster_errors::ask(member_clients, cluster, None, work))
        .await
        .unwrap_or(Err(Error::Timeout(MEMBER_TIMEOUT)))
}

impl Question {
    /// Sends this request to one member. A member that lacks the API or the metric gives a "not found" error. Custom
    /// metrics are returned in the form of `v1beta2`, whichever version the member serves.
    pub async fn send_to(&self, member_clients: &MemberClients, cluster: &str) -> Result<Value, Error> {
        // An autoscaler's spec supplies some segments, and the member is asked with Convoy's own permissions.
        if let Some(segment) = self.segments.iter().find(|segment| !question::is_plain(segment)) {
            return Err(Error::Blocked(format!("{segment:?} is not a valid name of a metric or an object")));
        }
        let ask = async |client: Client| match self.api {
            Api::Custom => match client.get_path(&self.path("v1beta2")).await {
                Err(error) if error.is_not_found() => {
                    client.get_path(&self.path("v1beta1")).await.map(custom::upgraded)
                }
                answer => answer,
            },
            Api::Resource | Api::External => client.get_path(&self.path("v1beta1")).await,
        };
        in_time(member_clients, cluster, ask).await
    }
}

/// The items of a list.
pub fn items(mut list: Value) -> Vec<Value> {
    list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}
