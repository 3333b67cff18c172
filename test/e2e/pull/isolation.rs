//! What an agent's certificate, and a bootstrap token, are good for on the hub.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_pki::SigningRequest;
use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";

fn request(name: &str, user: &str, group: &str) -> Value {
    let pem = BASE64_STANDARD.encode(SigningRequest::generate(user, group, None).unwrap().0);
    let spec = json!({"request": pem, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["digital signature", "client auth"]});
    object("certificates.k8s.io/v1", "CertificateSigningRequest", "", name, &json!({"spec": spec}))
}

#[test]
fn an_agent_reaches_only_its_own() {
    let fed = &*Federation::shared_with(&super::FLAGS);
    let stock = &Stock::new(fed, "pulled");
    let (hub, agent) = (&fed.hub, Api::new(fed.dir.join("pki/member2/agent.kubeconfig")));
    let item = stock.item("untouched");
    let [own, others] = ["member2", "member3"].map(|member| hub.path(&work_of(&item, member)));
    let lease =
        |namespace: &str, name: &str| hub.path(&object("coordination.k8s.io/v1", "Lease", namespace, name, &json!({})));
    let empty = json!({});
    agent.call(Method::GET, &own, &Value::Null).unwrap();
    agent.call(Method::PATCH, &lease("karmada-cluster", "member2"), &empty).unwrap();
    for (method, path) in [
        (Method::GET, others.clone()),
        (Method::PATCH, others.clone()),
        (Method::DELETE, others.clone()),
        (Method::PUT, others + "/status"),
        (Method::GET, "/apis/work.karmada.io/v1alpha1/works".into()),
        (Method::POST, "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member2/works".into()),
        (Method::GET, CLUSTERS.into()),
        (Method::POST, CLUSTERS.into()),
        (Method::PATCH, format!("{CLUSTERS}/member2")),
        (Method::GET, format!("{CLUSTERS}/member3")),
        (Method::DELETE, format!("{CLUSTERS}/member3")),
        (Method::PUT, format!("{CLUSTERS}/member3/status")),
        (Method::POST, format!("{CLUSTERS}/member3/attach")),
        (Method::GET, format!("{CLUSTERS}/member3/proxy/version")),
        (Method::PATCH, lease("karmada-cluster", "member3")),
        (Method::PATCH, lease("karmada-system", "member2")),
        (Method::GET, "/api/v1/namespaces/karmada-cluster/secrets/member1".into()),
        (Method::GET, hub.path(&item)),
        (Method::GET, "/api/v1/namespaces".into()),
        (Method::POST, "/api/v1/namespaces/default/events".into()),
        (Method::POST, "/apis/certificates.k8s.io/v1/certificatesigningrequests".into()),
    ] {
        let body = if method == Method::GET { &Value::Null } else { &empty };
        assert_eq!(
            agent.call(method.clone(), &path, body).err().and_then(|it| it.code()),
            Some(403),
            "{method} {path}"
        );
    }
    let disguise = json!({"metadata": {"annotations": {"resourcebinding.karmada.io/name": "another"}}});
    let refusal = agent.call(Method::PATCH, &(own + "?dryRun=All"), &disguise).unwrap_err().to_string();
    assert_mentions(&refusal, &["only the finalizers and the status"]);
    until("a status write", || {
        let moved = with(&hub.get(&cluster("member2")), &json!({"spec": {"region": "elsewhere"}}));
        agent.call(Method::PUT, &format!("{CLUSTERS}/member2/status"), &moved).is_ok()
    });
    assert!(hub.get(&cluster("member2"))["spec"]["region"].is_null());

    let as_another = request("convoy-agent-member2", "system:karmada:agent:member3", "system:karmada:agents");
    let apply = [("content-type", "application/apply-patch+yaml")];
    agent.send(Method::PATCH, &(hub.path(&as_another) + "?fieldManager=e2e"), &as_another, &apply).unwrap();
    assert_eq!(hub.get(&as_another)["status"], empty);
}

/// Requests are answered in order, so an earlier one that has no answer by the end gets none.
#[test]
fn a_token_is_worth_no_more_than_a_new_name() {
    let fed = &*Federation::shared_with(&super::FLAGS);
    let token = fed.ctl(&["token", "create"]).ok();
    let newcomer = fed.hub.with_token(token.trim());
    let asks = [
        request("for-all", "system:karmada:agent:new", "system:nodes"),
        request("for-rights", "system:karmada:agent:rbac-generator", "system:karmada:agents"),
        request("for-push", "system:karmada:agent:member1", "system:karmada:agents"),
        request("for-pull", "system:karmada:agent:member3", "system:karmada:agents"),
        request("for-nonsense", "system:karmada:agent:Not.A.Name", "system:karmada:agents"),
    ];
    until("the token to be known", || newcomer.call(Method::GET, "/apis", &Value::Null).is_ok());
    newcomer.create(&asks.each_ref());
    for ask in &asks[1..] {
        until_eq("a denial", "True", || condition(&fed.hub.get(ask), "Denied")["status"].take());
    }
    assert_eq!(fed.hub.get(&asks[0])["status"], json!({}));
    assert_eq!(newcomer.call(Method::GET, CLUSTERS, &Value::Null).unwrap_err().code(), Some(403));
}
