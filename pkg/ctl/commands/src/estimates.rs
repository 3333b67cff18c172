//! Asks the hub for the node-by-node estimates that its scheduler uses.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use convoy_api::keys;
use convoy_preview::AskHub;
use convoy_runtime::escape;
use convoy_scheduler::Estimate;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;

use crate::Hub;

#[derive(Deserialize)]
struct Answers {
    items: Vec<(String, Estimate)>,
}

impl Hub {
    /// A hub that gives no answer, as one that Karmada runs does not, leaves the general estimate, and the output says so.
    pub(crate) fn estimates(&self) -> AskHub {
        let (client, known) = (self.client.clone(), Mutex::new(HashMap::<String, HashMap<String, Estimate>>::new()));
        Box::new(move |demand, planned| {
            let namespace = Some(demand.namespace()).filter(|it| !it.is_empty()).unwrap_or(keys::SYSTEM_NAMESPACE);
            let question = json!([demand, planned.iter().collect::<BTreeMap<_, _>>()]).to_string();
            let ask = |question: &String| {
                let view = "/apis/cluster.karmada.io/v1alpha1/namespaces";
                let path =
                    format!("{view}/{}/namespaceviews/estimates?question={}", escape(namespace), escape(question));
                // A preview is a plain function, and each of its questions depends on the answer to the one before.
                let answers =
                    tokio::task::block_in_place(|| Handle::current().block_on(client.get_path::<Answers>(&path)));
                answers.map(|answers| answers.items.into_iter().collect()).unwrap_or_default()
            };
            known.lock().unwrap_or_else(PoisonError::into_inner).entry(question).or_insert_with_key(ask).clone()
        })
    }
}
