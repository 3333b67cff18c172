//! The page's files, and the requests that it makes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use convoy_api::{Metadata, TemplateId};
use convoy_ctl::{Error, Hub};
use convoy_preview::HubSnapshot;
use convoy_rollout::RolloutAction;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::views::{self, Asked};
use crate::{Shared, guard};

/// How long a request waits for a change before it is answered without one.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../assets/main.js")),
    ("/server.js", SCRIPT, include_str!("../assets/server.js")),
    ("/elements.js", SCRIPT, include_str!("../assets/elements.js")),
    ("/lists.js", SCRIPT, include_str!("../assets/lists.js")),
    ("/workload.js", SCRIPT, include_str!("../assets/workload.js")),
];

type Answer = Result<Json<Value>, (StatusCode, String)>;

pub(crate) fn all(shared: Arc<Shared>) -> Router {
    let api =
        Router::new().route("/api/view", get(view)).route("/api/why", get(why)).route("/api/approve", post(approve));
    let with_file = |routes: Router<_>, (path, kind, text)| {
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    };
    let routes = FILES.into_iter().fold(api, with_file);
    routes.layer(axum::middleware::from_fn_with_state(shared.clone(), guard::guard)).with_state(shared)
}

async fn view(State(shared): State<Arc<Shared>>, Query(asked): Query<Asked>) -> Json<Value> {
    let mut version = shared.picture.version.subscribe();
    let _ = tokio::time::timeout(LONGEST_WAIT, version.wait_for(|version| *version != asked.after)).await;
    Json(views::answer(&shared.picture, &asked))
}

async fn why(State(shared): State<Arc<Shared>>, Query(id): Query<TemplateId>) -> Answer {
    let mut bindings = shared.picture.bindings.store.all();
    let rollouts = shared.picture.rollouts.store.all();
    bindings.retain(|binding| binding.metadata.namespace() == id.namespace);
    let release = bindings.iter().find(|it| TemplateId::from(&it.spec.resource) == id).and_then(|it| it.release());
    let subject = release.as_ref().unwrap_or(&id);
    let rollout = rollouts
        .iter()
        .find(|rollout| TemplateId::from(&rollout.spec.resource) == *subject)
        .map(|it| views::rollout(it));
    if id.is_release() {
        let rollout = rollout.ok_or_else(|| refusal(&Error::NoRelease(id.to_string())))?;
        return Ok(Json(json!({"diagnosis": null, "rollout": rollout})));
    }
    let known = shared.picture.bindings.store.is_loaded().then(|| HubSnapshot::of(bindings, rollouts));
    // The object's kind may have been installed after the console started. If it is unknown, run discovery again.
    let is_known = shared.hub.is_namespaced(&id).is_some();
    let fresh =
        if is_known { None } else { Some(Hub::connect(&shared.config).await.map_err(|error| refusal(&error))?) };
    let diagnosis = fresh.as_ref().unwrap_or(&shared.hub).why(&shared.planner, id, known).await;
    Ok(Json(json!({"diagnosis": diagnosis.map_err(|error| refusal(&error))?, "rollout": rollout})))
}

/// An approval names the stage and revision that the user was looking at, so that a newer one is not approved unseen.
#[derive(Deserialize)]
struct Approval {
    id: TemplateId,
    stage: String,
    revision: i64,
}

async fn approve(State(shared): State<Arc<Shared>>, Json(Approval { id, stage, revision }): Json<Approval>) -> Answer {
    let said = shared
        .hub
        .request_rollout_action(
            &id,
            RolloutAction::Approve { stage: Some(stage), revision: Some(revision), now: false },
        )
        .await;
    Ok(Json(format!("{id}: {}", said.map_err(|error| refusal(&error))?).into()))
}

fn refusal(error: &Error) -> (StatusCode, String) {
    let status = match error {
        Error::NotFound(_) | Error::NotStaged(_) | Error::NoRelease(_) | Error::UnknownKind(_) => StatusCode::NOT_FOUND,
        Error::Rollout(_) => StatusCode::CONFLICT,
        _ => StatusCode::BAD_GATEWAY,
    };
    (status, error.to_string())
}
