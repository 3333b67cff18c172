//! Checks of each member: its readiness, the proxy, and what Convoy's token may do there.

use convoy_api::{TokenClaims, keys};
use convoy_runtime::{Client, Error, escape};
use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};

use crate::doctor::certificates::decoded;
use crate::doctor::{Problems, condition, text};

const AT_ONCE: usize = 16;

pub(crate) async fn all(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    let clusters = crate::doctor::hub::clusters(hub).await?;
    if clusters.is_empty() {
        problems.warning("there is no member", "run `convoyctl join`, or `convoyctl register`");
    }
    let examined = futures::stream::iter(&clusters).map(async |cluster| {
        let mut own = Problems::default();
        if let Err(error) = one(hub, cluster, &mut own).await {
            let fix = "run this as a user who may use the proxy, and is an administrator in the member";
            own.warning(
                format!("{}: Convoy's rights cannot be checked: {error}", text(&cluster["metadata"]["name"])),
                fix,
            );
        }
        own.0
    });
    problems.0.extend(examined.buffered(AT_ONCE).concat().await);
    Ok(())
}

/// The hub renews a token within the first third of its lifetime, so an older one shows that renewal fails.
pub(crate) async fn tokens(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    let now = jiff::Timestamp::now();
    for cluster in crate::doctor::hub::clusters(hub).await?.iter().filter(|it| it["spec"]["secretRef"].is_object()) {
        let name = text(&cluster["metadata"]["name"]);
        let Some(claims) = TokenClaims::of(&token_of(hub, cluster).await?) else { continue };
        if claims.expires <= now {
            let fix = format!("run `convoyctl rotate {name} --cluster-kubeconfig FILE`");
            problems.fault(format!("the token for {name} expired at {}", claims.expires), fix);
        } else if claims.expires.duration_since(now) < claims.lifetime() / 2 {
            let fix = format!("read the log of `convoy hub`, or run `convoyctl rotate {name}`");
            problems
                .warning(format!("the token for {name} has not been renewed, and expires at {}", claims.expires), fix);
        }
        if let Some((problem, fix)) = claims.cap_warning(name) {
            problems.warning(problem, fix);
        }
    }
    Ok(())
}

async fn token_of(hub: &Client, cluster: &Value) -> Result<String, Error> {
    let [namespace, name] = ["namespace", "name"].map(|part| escape(text(&cluster["spec"]["secretRef"][part])));
    let secret = hub.find::<Value>(&format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await?;
    Ok(decoded(text(&secret.unwrap_or_default()["data"]["token"])))
}

async fn one(hub: &Client, cluster: &Value, problems: &mut Problems) -> Result<(), Error> {
    let name = text(&cluster["metadata"]["name"]);
    let is_pull = cluster["spec"]["syncMode"] == "Pull";
    let proxy = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{}/proxy", escape(name));
    let reconnect = if is_pull {
        "see that its agent runs and reaches the hub".to_owned()
    } else {
        format!("see that the hub reaches {}", text(&cluster["spec"]["apiEndpoint"]))
    };
    let rejoin = &format!("run `convoyctl rotate {name} --cluster-kubeconfig FILE`");
    if !cluster["metadata"]["annotations"][keys::PAUSED].is_null() {
        let details = convoy_api::pause_details(|key| cluster["metadata"]["annotations"][key].as_str());
        problems.warning(format!("writes to {name} are paused{details}"), format!("run `convoyctl resume {name}`"));
    }
    let ready = condition(cluster, "Ready");
    if ready["status"] != "True" {
        let fix = if is_pull { reconnect } else { format!("{reconnect}; if its credentials have changed, {rejoin}") };
        problems.fault(format!("{name} is not Ready: {} {}", text(&ready["reason"]), text(&ready["message"])), fix);
        return Ok(());
    }
    match hub.get_path::<Value>(&format!("{proxy}/version")).await {
        Err(error) if error.code() != Some(403) => {
            problems.fault(format!("{name} does not answer through the proxy: {error}"), reconnect);
            return Ok(());
        }
        answer => drop(answer?),
    }
    // The hub has no token to check for a pull member. An answer through the tunnel already shows that the agent has
    // access to the member.
    if is_pull {
        return Ok(());
    }
    let review = async |group: &str, kind: &str, spec: Value| {
        let body = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind, "spec": spec});
        let path = format!("{proxy}/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase());
        let answer = Client::successful(hub.send(Client::request(Method::POST, &path, &body)?).await?)?;
        Ok::<_, Error>(serde_json::from_slice::<Value>(&answer)?["status"].take())
    };
    let token = token_of(hub, cluster).await?;
    let login = if token.is_empty() {
        Value::Null
    } else {
        review("authentication", "TokenReview", json!({"token": token})).await?
    };
    if login["authenticated"] != true {
        problems.fault(format!("{name} does not accept Convoy's token"), rejoin);
        return Ok(());
    }
    let user = &login["user"];
    let anything = json!({"verb": "*", "group": "*", "resource": "*"});
    let access = json!({"user": user["username"], "groups": user["groups"], "resourceAttributes": anything});
    if review("authorization", "SubjectAccessReview", access).await?["allowed"] != true {
        let message = format!(
            "in {name}, {} does not have all rights, so some kinds may not be delivered",
            text(&user["username"])
        );
        problems.warning(message, format!("unless that is meant, {rejoin}"));
    }
    Ok(())
}
