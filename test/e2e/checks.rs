//! The checks of a rollout, against a real Prometheus.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::releases::{IN_USE, NEXT, Shop, by_member};
use convoy_test::objects::*;
use convoy_test::*;

fn provider(name: &str, spec: &Value) -> Value {
    object(ROLLOUT, "MetricProvider", "", name, &json!({"spec": spec}))
}

/// Member2 is the canary.
fn checked_by(provider: &str, query: &str) -> Value {
    let check = json!({"name": "errors", "provider": provider, "query": query, "max": "0.05", "intervalSeconds": 1});
    let canary =
        json!({"name": "canary", "targetCluster": {"clusterNames": ["member2"]}, "soakSeconds": 2, "checks": [check]});
    json!({"spec": {"stages": [canary]}})
}

/// Called by the pull tests, where the canary has an agent.
pub fn a_healthy_canary_with_a_bad_error_rate_is_rolled_back_although_the_hub_is_killed(
    fed: &Federation,
    hub_flags: &[&str],
) {
    let exposed = Arc::new(Mutex::new(String::new()));
    let served = exposed.clone();
    let exporter = Https::start("127.0.0.1", "http/1.1", move |_, _| {
        let response = Response::builder().header("content-type", "text/plain; version=0.0.4");
        std::future::ready(response.body(Full::new(Bytes::from(served.lock().clone()))).unwrap())
    });
    let targets = json!([{"targets": [format!("127.0.0.1:{}", exporter.port)]}]);
    let job = json!({"job_name": "shop", "scheme": "https", "tls_config": {"insecure_skip_verify": true}, "static_configs": targets});
    let prometheus = Prometheus::start(&job);
    let expose = |rate: &str| {
        *exposed.lock() = format!("error_rate{{cluster=\"member1\"}} 1\nerror_rate{{cluster=\"member2\"}} {rate}\n");
    };

    let shop = Shop::new(fed, "checked", &json!({}), &json!({}));
    let (ns, web) = (&shop.ns, deployment(&shop.ns, "web", 1));
    let central = provider(ns, &json!({"prometheus": {"url": format!("http://127.0.0.1:{}", prometheus.port)}}));
    fed.hub.edit(&shop.rollout, &checked_by(ns, r#"error_rate{cluster="${cluster.name}"}"#));
    fed.hub.create(&[&central, &web]);
    shop.until_shown(&["waits for check errors in member2: the query gave no data"]);
    fed.stop("convoy-hub", Signal::KILL);
    fed.up(hub_flags);
    assert_eq!(fed.copies(&web, IN_USE), json!({"member2": IMAGE}));
    expose("0.01");
    shop.until_phase("Complete", 1);

    expose("0.25");
    until("the new rate", || fed.http_get(prometheus.port, "/api/v1/query?query=error_rate").contains("\"0.25\""));
    fed.hub.edit(&web, &image(NEXT));
    shop.until_phase("RolledBack", 2);
    let status = shop.status();
    assert_mentions(text(&status["message"]), &["failed in member2: check errors: 0.25 is above the max of 0.05"]);
    assert_eq!(
        (&status["stages"][0]["checks"][0]["value"], fed.copies(&web, IN_USE)),
        (&json!("0.25"), by_member([IMAGE; 3]))
    );

    // A member's API server sends nothing to loopback, so only its own answer can come back through the tunnel.
    fed.hub.edit(
        &central,
        &json!({"spec": {"prometheus": {"url": null, "service": {"namespace": ns, "name": "metrics"}}}}),
    );
    fed.members[1].create(&[&object(
        "v1",
        "Service",
        ns,
        "metrics",
        &json!({"spec": {"selector": {"app": "none"}, "ports": [{"port": 9090}]}}),
    )]);
    shop.ctl(&["resume"]).ok();
    shop.until_shown(&["NoData", "no endpoints available"]);
    shop.allow(2);
    shop.until_phase("RolledBack", 2);
    assert_mentions(text(&shop.status()["message"]), &["it had no value for 2s"]);
    fed.hub.delete(&namespace(ns));
}

#[test]
fn a_provider_is_asked_with_its_login_and_only_for_its_namespaces() {
    let fed = &*Federation::shared();
    let server = Https::start("127.0.0.1", "http/1.1", async |_, request| {
        let is_known = request.headers().get("authorization").is_some_and(|it| it == "Bearer opensesame");
        let is_asked = request.uri() == "/tenant/api/v1/query?query=3";
        let answer = json!({"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}});
        let response = Response::builder().status(if is_known && is_asked { 200 } else { 401 });
        response.body(Full::new(Bytes::from(answer.to_string()))).unwrap()
    });
    let shop = Shop::new(fed, "login", &json!({}), &json!({"unit": "Object"}));
    let (ns, web) = (&shop.ns, deployment(&shop.ns, "web", 3));
    let url = format!("https://127.0.0.1:{}/tenant", server.port);
    let both = provider(ns, &json!({"prometheus": {"url": url, "service": {"namespace": ns, "name": "metrics"}}}));
    assert_mentions(&fed.hub.try_create(&both).unwrap_err().to_string(), &["set either url or service"]);
    let prometheus = json!({"url": url, "caBundle": server.ca_bundle, "secretRef": {"namespace": ns, "name": "login"}});
    let limited = provider(ns, &json!({"prometheus": prometheus, "namespaces": ["another"]}));
    let login = object("v1", "Secret", ns, "login", &json!({"stringData": {"token": "opensesame\n"}}));
    fed.hub.edit(&shop.rollout, &checked_by(ns, "${replicas}"));
    fed.hub.create(&[&limited, &login, &web]);
    fed.until_phase(&web, "Complete", 1);
    fed.hub.edit(&web, &image(NEXT));
    until("the refusal", || {
        text(&fed.hub.get(&rollout_of(&web))["status"]["message"]).contains("its spec.namespaces does not have")
    });
    fed.hub.edit(&limited, &json!({"spec": {"namespaces": [ns]}}));
    fed.until_phase(&web, "Complete", 2);
    let as_release = fed.hub.try_edit(&shop.rollout, &json!({"spec": {"unit": "Release"}}));
    assert_mentions(&as_release.unwrap_err().to_string(), &["checks[0].query", "only a workload has replicas"]);
}
