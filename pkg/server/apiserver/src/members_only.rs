//! The admission webhook that keeps the server of a claimed APIService or CRD out of the hub, and the conversion webhook that
//! stands in for the CRD's own.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use convoy_api::loose::text;
use convoy_api::{ObjectMeta, is_hubs_manager, keys};
use convoy_policy::members_only;
use convoy_runtime::{Client, Error, Key, Resource};
use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::conversion;
use crate::webhook::{Request, Review, patched, unavailable};

pub const MEMBERS_ONLY_PATH: &str = "/admission/members-only";
const STAND_IN_PATH: &str = "/convert-for-members";

struct Context {
    hub: Client,
    registration_deleted: Arc<Notify>,
}

type Answer = Result<Json<Value>, (StatusCode, String)>;

pub(crate) fn routes(hub: Client, registration_deleted: Arc<Notify>) -> Router {
    let routes = Router::new().route(MEMBERS_ONLY_PATH, post(admit));
    let routes = routes.route(&format!("{STAND_IN_PATH}/{{crd}}"), post(convert));
    routes.with_state(Arc::new(Context { hub, registration_deleted }))
}

async fn admit(State(context): State<Arc<Context>>, Json(Review { request }): Json<Review>) -> Answer {
    let object = context.stored_form(&request).await.map_err(unavailable)?;
    Ok(patched(MEMBERS_ONLY_PATH, &request, &object))
}

async fn convert(
    State(context): State<Arc<Context>>,
    Path(name): Path<String>,
    Json(review): Json<conversion::Review>,
) -> Answer {
    let crd = context.definition(&name).await.map_err(unavailable)?;
    Ok(Json(review.answer(|object, version| members_only::convert(object, version, &crd))))
}

impl Context {
    async fn stored_form(&self, request: &Request) -> Result<Value, Error> {
        let (mut object, old) = (request.object.clone(), request.old_object.as_ref());
        let has = |object: &Value, key: &str| object["metadata"]["annotations"][key].is_string();
        if object.is_null() {
            // Uninstalling a chart deletes the APIService that it shared with Convoy.
            self.registration_deleted.notify_one();
        } else if let Some(own) = old.filter(|old| has(old, keys::INSTALLED_HASH)) {
            if has(&object, keys::INSTALLED_HASH) && !is_hubs_manager(text(&request.options["fieldManager"])) {
                members_only::keep_convoys_server(&mut object, own);
            }
        } else {
            let system = self.hub.get(&Resource::of::<Namespace>(), &Key::new("", keys::SYSTEM_NAMESPACE)).await?;
            let (system, meta) =
                (system.map(|it| it.meta).unwrap_or_default(), ObjectMeta::deserialize(&object["metadata"])?);
            if members_only::is_for_members_only(&object, &meta, &system) {
                let instead = self.stand_in(&object).await?;
                members_only::set_server_aside(&mut object, old, &instead);
            } else {
                members_only::take_server_back(&mut object, old);
            }
        }
        Ok(object)
    }

    /// The API server reaches the stand-in as it does the conversion webhook of the bindings.
    async fn stand_in(&self, object: &Value) -> Result<Value, Error> {
        if object["kind"] == "APIService" {
            return Ok(json!({}));
        }
        let mut bindings = self.definition("resourcebindings.work.karmada.io").await?;
        let mut server = bindings["spec"]["conversion"]["webhook"]["clientConfig"].take();
        server["service"]["path"] = format!("{STAND_IN_PATH}/{}", text(&object["metadata"]["name"])).into();
        Ok(server)
    }

    async fn definition(&self, name: &str) -> Result<Value, Error> {
        self.hub.get_path(&Resource::of::<CustomResourceDefinition>().path(&Key::new("", name))).await
    }
}
