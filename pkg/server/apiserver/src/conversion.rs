//! The protocol of conversion webhooks, and the one for bindings.

use axum::routing::post;
use axum::{Json, Router};
use convoy_api::binding_v1alpha1;
use serde::Deserialize;
use serde_json::{Value, json};

pub const CONVERT_PATH: &str = "/convert";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Review {
    api_version: String,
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
    let answer = post(async |Json(review): Json<Review>| Json(review.answer(binding_v1alpha1::convert)));
    Router::new().route(CONVERT_PATH, answer)
}

impl Review {
    pub fn answer(self, convert: impl Fn(&mut Value, &str)) -> Value {
        let Request { uid, version, mut objects } = self.request;
        for object in &mut objects {
            convert(object, &version);
        }
        let mut review = json!({"apiVersion": self.api_version, "kind": "ConversionReview"});
        review["response"] = json!({"uid": uid, "result": {"status": "Success"}});
        review["response"]["convertedObjects"] = objects.into();
        review
    }
}
