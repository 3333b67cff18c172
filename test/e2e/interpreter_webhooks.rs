//! Interpreter webhooks, against an HTTPS server on loopback.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::scripts::{CONFIG, report, three_to_one, until_fault, until_health, widget};
use convoy_test::objects::*;
use convoy_test::*;

const PRIVATE: &str = "widget-password";

/// Interprets Widgets at `/sound`, and goes wrong in another way at each other path.
struct Server {
    https: Https,
    /// For each request, the port that it came from.
    callers: Arc<Mutex<Vec<u16>>>,
}

impl Server {
    fn start(host: &str) -> Self {
        let callers = Arc::<Mutex<Vec<u16>>>::default();
        let log = callers.clone();
        let https = Https::start(host, "http/1.1", move |peer, request| {
            log.lock().unwrap().push(peer.port());
            respond(request)
        });
        Self { https, callers }
    }

    fn at(&self, path: &str) -> Value {
        json!({"url": format!("https://127.0.0.1:{}{path}", self.https.port), "caBundle": self.https.ca_bundle})
    }
}

async fn respond(request: Request<Incoming>) -> Response<String> {
    let (head, body) = request.into_parts();
    let context: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
    let sound = with(&json!({"uid": context["request"]["uid"], "successful": true}), &interpret(&context["request"]));
    let answer = |changes: Value| json!({"response": with(&sound, &changes)}).to_string();
    let (status, body) = match head.uri.path() {
        "/slow" => std::future::pending().await,
        "/oversized" => (200, answer(json!({"padding": "x".repeat(4 << 20)}))),
        "/stranger" => (200, answer(json!({"uid": "another"}))),
        "/refusing" => (200, answer(json!({"successful": false, "status": {"code": 503, "message": "busy"}}))),
        "/garbled" => (200, format!("<html>{context}")),
        "/failing" => (500, context.to_string()),
        "/moved" => (307, String::new()),
        "/sound" => (200, answer(json!({}))),
        _ => (404, String::new()),
    };
    Response::builder().status(status).header("location", "/sound").body(body).unwrap()
}

fn interpret(request: &Value) -> Value {
    let object = &request["object"];
    let setting = |path: &str, value: &Value| {
        let patch = json!([{"op": "add", "path": path, "value": value}]);
        json!({"patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
    };
    match text(&request["operation"]) {
        "InterpretReplica" => json!({"replicas": object["spec"]["size"]}),
        "ReviseReplica" => setting("/spec/size", &request["replicas"]),
        "Retain" => setting("/spec/paused", &(request["observedObject"]["spec"]["paused"] == true).into()),
        "InterpretStatus" => json!({"rawStatus": {"up": object["status"]["ready"].as_i64().unwrap_or(0)}}),
        "InterpretHealth" => json!({"healthy": object["status"]["ready"] == object["spec"]["size"]}),
        "InterpretDependency" => json!({"dependencies": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "prices"}]}),
        "AggregateStatus" => {
            let items = request["aggregatedStatus"].as_array().into_iter().flatten();
            setting("/status", &json!({"ready": items.filter_map(|item| item["status"]["up"].as_i64()).sum::<i64>()}))
        }
        _ => json!({}),
    }
}

/// Covers the Widgets of the test that has this namespace.
fn configuration(ns: &str, operation: &str, client_config: &Value, timeout_seconds: i32) -> Value {
    let group = format!("{ns}.example");
    let webhook = json!({
        "name": group, "clientConfig": client_config, "timeoutSeconds": timeout_seconds,
        "rules": [{"operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "kinds": ["Widget"]}],
        "interpreterContextVersions": ["v1alpha1"],
    });
    object(CONFIG, "ResourceInterpreterWebhookConfiguration", "", ns, &json!({"webhooks": [webhook]}))
}

#[test]
fn a_webhook_behind_a_service_answers_every_operation_over_few_connections() {
    let fed = Federation::shared();
    let ns = &fed.namespace("webhook");
    let (server, web) = (Server::start(&format!("hook.{ns}.svc")), widget(&fed, ns));
    let service =
        object("v1", "Service", ns, "hook", &json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}));
    let reference = json!({"namespace": ns, "name": "hook", "port": server.https.port, "path": "/sound"});
    let hook = configuration(ns, "*", &json!({"service": reference, "caBundle": server.https.ca_bundle}), 30);
    let (prices, follow) = (config_map(ns, "prices"), json!({"propagateDeps": true}));
    fed.hub.create(&[&service, &hook, &prices, &web, &policy_with(ns, "web", &[&web], &three_to_one(), &follow)]);
    fed.until_copies(&web, "/spec/size", &json!({"member1": 6, "member2": 2}));
    fed.until_in(&prices, &["member1", "member2"]);

    report(&fed.members[0], &web, &json!({"ready": 6}));
    report(&fed.members[1], &web, &json!({"ready": 1}));
    until_health(&fed, &web, &["Healthy", "Unhealthy"]);
    until_eq("the sum", json!({"ready": 7}), || fed.hub.get(&web)["status"].take());

    fed.members[1].edit(&web, &json!({"spec": {"paused": true}}));
    fed.hub.edit(&web, &json!({"spec": {"size": 12}}));
    let grown = json!({"member1": {"size": 9, "paused": false}, "member2": {"size": 3, "paused": true}});
    fed.until_copies(&web, "/spec", &grown);
    let callers = server.callers.lock().unwrap().clone();
    assert!(callers.iter().collect::<HashSet<_>>().len() < callers.len() / 2, "{callers:?}");
    fed.hub.delete(&hook);
}

#[test]
fn each_bad_answer_is_a_condition_that_quotes_no_object_and_a_good_one_clears_it() {
    let fed = Federation::shared();
    let ns = &fed.namespace("bad-webhook");
    let (server, other) = (Server::start("127.0.0.1"), Server::start("elsewhere.example"));
    let web = with(&widget(&fed, ns), &json!({"spec": {"password": PRIVATE}}));
    let spread = policy(ns, "web", &[&web], &three_to_one());
    let hook = |client_config: &Value, seconds| configuration(ns, "InterpretReplica", client_config, seconds);
    let refusal = fed.hub.try_create(&hook(&server.at("/sound"), 31)).unwrap_err().to_string();
    assert_mentions(&refusal, &["webhook \"config.karmada.io\"", "webhooks[0].timeoutSeconds"]);

    let slow = hook(&server.at("/slow"), 1);
    fed.hub.create(&[&slow, &web, &spread]);
    until_fault(&fed, &spread, "Propagating", &[ns, "InterpretReplica: no answer within 1s"]);
    for (client_config, problem) in [
        (server.at("/oversized"), "the answer is over 3 MiB"),
        (server.at("/stranger"), "response.uid"),
        (server.at("/refusing"), "refused with code 503: busy"),
        (server.at("/garbled"), "not JSON"),
        (server.at("/failing"), "the server answered 500"),
        (server.at("/moved"), "the server answered 307"),
        (other.at("/sound"), "not valid for name"),
        (with(&server.at("/sound"), &json!({"caBundle": other.https.ca_bundle})), "invalid peer certificate"),
        (with(&server.at("/sound"), &json!({"caBundle": "AAAA"})), "no certificate to trust"),
    ] {
        fed.hub.edit(&slow, &hook(&client_config, 30));
        until_fault(&fed, &spread, "Propagating", &[problem]);
        assert!(!fed.hub.get(&spread).to_string().contains(PRIVATE));
    }
    assert!(!std::fs::read_to_string(fed.dir.join("logs/convoy-hub.log")).unwrap().contains(PRIVATE));
    fed.hub.edit(&slow, &hook(&server.at("/sound"), 30));
    until_eq("the count", json!(8), || fed.binding(&web)["spec"]["replicas"].take());
    until("the policy to recover", || condition(&fed.hub.get(&spread), "Propagating")["status"] == "True");
    fed.hub.delete(&slow);
}
