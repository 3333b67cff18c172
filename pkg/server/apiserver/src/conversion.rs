//! The conversion webhook for bindings.

use axum::routing::post;
use axum::{Json, Router};
use convoy_api::binding_v1alpha1;
use serde::Deserialize;
use serde_json::{Value, json};

pub const CONVERT_PATH: &str = "/convert";

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    version: String,
    objects: Vec<Value>,
}

pub(crate) fn routes() -> Router {
    let answer = post(async |Json(review): Json<Review>| Json(convert(review.request)));
    Router::new().route(CONVERT_PATH, answer)
}

fn convert(Request { uid, version, mut objects }: Request) -> Value {
    for binding in &mut objects {
        binding_v1alpha1::convert(binding, &version);
    }
    let mut review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"});
    review["response"] = json!({"uid": uid, "result": {"status": "Success"}});
    review["response"]["convertedObjects"] = objects.into();
    review
}
