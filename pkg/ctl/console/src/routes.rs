//! The page's files, and the requests that it makes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use convoy_api::TemplateId;
use convoy_ctl::Error;
use convoy_rollout::RolloutAction;
use serde::Deserialize;
use serde_json::Value;

use crate::views::{self, Asked};
use crate::{Shared, details, guard};

/// How long a request waits for a change before it is answered without one.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../assets/main.js")),
    ("/server.js", SCRIPT, include_str!("../assets/server.js")),
    ("/elements.js", SCRIPT, include_str!("../assets/elements.js")),
    ("/lists.js", SCRIPT, include_str!("../assets/lists.js")),
    ("/approvals.js", SCRIPT, include_str!("../assets/approvals.js")),
    ("/places.js", SCRIPT, include_str!("../assets/places.js")),
    ("/unbound.js", SCRIPT, include_str!("../assets/unbound.js")),
    ("/workload.js", SCRIPT, include_str!("../assets/workload.js")),
];

type Refusal = (StatusCode, String);
type Answer = Result<Json<Value>, Refusal>;
type Address<T> = Result<Query<T>, QueryRejection>;

pub(crate) fn all(shared: Arc<Shared>) -> Router {
    let api = Router::new()
        .route("/api/view", get(view))
        .route("/api/why", get(why))
        .route("/api/unbound", get(unbound))
        .route("/api/approve", post(approve));
    let with_file = |routes: Router<_>, (path, kind, text)| {
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    };
    let routes = FILES.into_iter().fold(api, with_file);
    routes.layer(axum::middleware::from_fn_with_state(shared.clone(), guard::guard)).with_state(shared)
}

fn bad_address() -> Refusal {
    (StatusCode::BAD_REQUEST, "This address names no page of the console. Choose a list at the top.".to_owned())
}

fn check_scope(shared: &Shared, id: &TemplateId) -> Result<(), Refusal> {
    if id.kind.is_empty() || id.name.is_empty() {
        return Err(bad_address());
    }
    let (namespace, advice) = (&shared.picture.namespace, "Start one without --namespace to see it.");
    let outside = || format!("{id} is outside this console, which shows only the namespace {namespace}. {advice}");
    shared.picture.covers(&id.namespace).then_some(()).ok_or_else(|| (StatusCode::NOT_FOUND, outside()))
}

async fn view(State(shared): State<Arc<Shared>>, address: Address<Asked>) -> Answer {
    let Query(asked) = address.map_err(|_| bad_address())?;
    let mut version = shared.picture.version.subscribe();
    let _ = tokio::time::timeout(LONGEST_WAIT, version.wait_for(|version| *version != asked.after)).await;
    Ok(Json(views::answer(&shared.picture, &asked)))
}

async fn why(State(shared): State<Arc<Shared>>, address: Address<TemplateId>) -> Answer {
    let Query(id) = address.map_err(|_| bad_address())?;
    check_scope(&shared, &id)?;
    Box::pin(details::page(&shared, &id)).await.map(Json).map_err(|error| refusal(&error))
}

#[derive(Deserialize)]
struct Search {
    filter: String,
}

async fn unbound(State(shared): State<Arc<Shared>>, address: Address<Search>) -> Answer {
    let Query(Search { filter }) = address.map_err(|_| bad_address())?;
    Box::pin(details::unbound(&shared, &filter)).await.map(Json).map_err(|error| refusal(&error))
}

/// An approval names the stage and revision that the user was looking at, so that a newer one is not approved unseen.
#[derive(Deserialize)]
struct Approval {
    id: TemplateId,
    stage: String,
    revision: i64,
}

async fn approve(State(shared): State<Arc<Shared>>, Json(Approval { id, stage, revision }): Json<Approval>) -> Answer {
    check_scope(&shared, &id)?;
    let said = shared
        .hub
        .request_rollout_action(
            &id,
            RolloutAction::Approve { stage: Some(stage), revision: Some(revision), now: false },
        )
        .await;
    Ok(Json(said.map_err(|error| refusal(&error))?.into()))
}

fn refusal(error: &Error) -> Refusal {
    let status = match error {
        Error::NotFound(_) | Error::NotStaged(_) | Error::NoRelease(_) | Error::UnknownKind(_) => StatusCode::NOT_FOUND,
        Error::Rollout(_) => StatusCode::CONFLICT,
        _ => StatusCode::BAD_GATEWAY,
    };
    (status, error.to_string())
}
