//! A request for one named object goes to the one member that has it.

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use convoy_member_client::Failure;
use futures::future::join_all;
use http::{Method, Request, StatusCode};
use serde_json::Value;

use super::{Fanout, not_found};
use crate::cluster_marks::{mark, unmark, version_in};
use crate::target::Query;
use convoy_member_client::cluster_errors::ClusterErrors;

impl Fanout {
    pub(super) async fn object(
        &self,
        mut request: Request<Bytes>,
        cluster_errors: &mut ClusterErrors,
    ) -> Result<Response, Failure> {
        let is_read = request.method() == Method::GET && self.target.subresource.is_empty();
        let query = if is_read { self.query_at(None) } else { Query::default() };
        let sources = self.sources().await?;
        let answers = join_all(sources.iter().map(|source| self.get::<Value>(source, &query))).await;
        let found = sources.iter().zip(answers);
        let mut found: Vec<_> =
            found.filter_map(|(it, answer)| Some((&*it.cluster, cluster_errors.note(&it.cluster, answer)?))).collect();
        if found.len() > 1 {
            let clusters = found.iter().map(|(cluster, _)| *cluster).collect::<Vec<_>>().join(",");
            // Tools written for Karmada match the start of this message.
            let message =
                format!("conflict resource, exist in more than one cluster: {clusters}; use clusters/NAME/proxy");
            return Err(Failure(StatusCode::CONFLICT, message));
        }
        let (cluster, mut object) = found.pop().ok_or_else(not_found)?;
        if is_read {
            mark(&mut object, cluster, &|own| version_in(cluster, own));
            return Ok(Json(object).into_response());
        }
        // The body of a request to a `proxy` subresource belongs to an application. It is not a Kubernetes object, so
        // it must not be edited.
        if self.target.subresource != "proxy" {
            unmark(&mut request, cluster, &self.target.key.namespace);
        }
        let member_clients = &self.registries.member_clients;
        member_clients.forward(&member_clients.cluster(cluster).await?.0, &self.caller, request).await
    }
}
