//! A blocking client for one API server. Objects are JSON, and also stand for their own names.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use convoy_api::{GroupVersionKind, TemplateId};
use convoy_runtime::{Client, ClientOptions, Discovery, Error, Key, Resource};
use http::Method;
use kube::Config;
use kube::config::AuthInfo;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::programs::kubectl;
use crate::{Outcome, run, text, until};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Api {
    pub kubeconfig: PathBuf,
    config: Config,
    client: Client,
    discovery: Discovery,
}

impl Api {
    pub fn new(kubeconfig: PathBuf) -> Self {
        let config = RUNTIME.block_on(convoy_kubeconfig::load(Some(&kubeconfig), None)).unwrap();
        Self::with_config(kubeconfig, config)
    }

    /// The same server, with another login. `kubectl` keeps the first.
    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo { token: Some(token.to_owned().into()), ..AuthInfo::default() };
        Self::with_config(self.kubeconfig.clone(), config)
    }

    /// Another server, unverified and with no login.
    #[must_use]
    pub fn at(&self, address: &str) -> Self {
        let mut config = Config::new(address.parse().unwrap());
        (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
        Self::with_config(self.kubeconfig.clone(), config)
    }

    /// A kubeconfig for a new service account, which has no rights yet.
    pub fn login(&self, namespace: &str, account: &str) -> tempfile::NamedTempFile {
        self.kubectl(&["create", "serviceaccount", account, "-n", namespace]).ok();
        let token = self.kubectl(&["create", "token", account, "-n", namespace]).ok();
        let mut config: Value =
            self.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
        config["users"][0]["user"] = json!({"token": token.trim()});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// The same server as another user, for `kubectl` and `convoyctl` too.
    #[must_use]
    pub fn as_user(&self, user: &str, groups: &[&str]) -> Self {
        let mut config: Value =
            self.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
        let login = &mut config["users"][0]["user"];
        (login["as"], login["as-groups"]) = (user.into(), groups.into());
        let file = self.kubeconfig.with_extension(format!("{user}.kubeconfig"));
        std::fs::write(&file, config.to_string()).unwrap();
        Self::new(file)
    }

    /// Runs `convoyctl` with this kubeconfig.
    pub fn ctl(&self, arguments: &[&str]) -> Outcome {
        run(crate::convoyctl().arg("--kubeconfig").arg(&self.kubeconfig).args(arguments))
    }

    /// Makes a role and its binding, which is returned. With no namespace they are the cluster's.
    pub fn grant(&self, user: &str, namespace: &str, name: &str, rules: &[Value]) -> Value {
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let rbac =
            |kind: &str, body| crate::objects::object("rbac.authorization.k8s.io/v1", kind, namespace, name, body);
        let (role, binding) = (
            json!({"rules": rules}),
            json!({"roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": user}]}),
        );
        let binding = rbac(&format!("{kind}Binding"), &binding);
        self.create(&[&rbac(kind, &role), &binding]);
        binding
    }

    pub fn address(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    fn with_config(kubeconfig: PathBuf, config: Config) -> Self {
        let _inside = RUNTIME.enter();
        let client = Client::new(&config, &ClientOptions::default()).unwrap();
        Self { kubeconfig, config, discovery: Discovery::new(&client), client }
    }

    /// Waits for a kind whose CRD was just created.
    fn resource(&self, object: &Value) -> Resource {
        let kind = GroupVersionKind::new(text(&object["apiVersion"]), text(&object["kind"]));
        let is_known = || self.discovery.catalog().resource(&kind).is_some();
        until(&format!("{kind} to be served"), || {
            is_known() || RUNTIME.block_on(self.discovery.refresh()).is_ok() && is_known()
        });
        self.discovery.catalog().resource(&kind).unwrap().clone()
    }

    pub fn path(&self, object: &Value) -> String {
        let id = TemplateId::of(object);
        self.resource(object).path(&Key::new(&id.namespace, &id.name))
    }

    pub fn send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
        headers: &[(&'static str, &str)],
    ) -> Result<String, Error> {
        let mut request = Client::request(method, path, body)?;
        // Tests write as people do, so what they change in a member is drift unless they name another field manager.
        for (name, value) in [("user-agent", "kubectl-e2e")].iter().chain(headers) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let body = Client::successful(RUNTIME.block_on(self.client.send(request))?)?;
        Ok(String::from_utf8(body.into()).unwrap())
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Error> {
        Ok(serde_json::from_str(&self.send(method, path, body, &[])?)?)
    }

    pub fn try_create(&self, object: &Value) -> Result<Value, Error> {
        self.call(Method::POST, &self.resource(object).collection(text(&object["metadata"]["namespace"])), object)
    }

    #[track_caller]
    pub fn create(&self, objects: &[&Value]) {
        for object in objects {
            self.try_create(object).unwrap();
        }
    }

    /// Null if it does not exist.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        match self.call(Method::GET, &self.path(object), &Value::Null) {
            Err(error) if error.is_not_found() => Value::Null,
            found => found.unwrap(),
        }
    }

    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let path = self.resource(&json!({"apiVersion": api_version, "kind": kind})).collection(namespace);
        serde_json::from_value(self.call(Method::GET, &path, &Value::Null).unwrap()["items"].take()).unwrap()
    }

    pub fn try_edit(&self, object: &Value, merge_patch: &Value) -> Result<Value, Error> {
        self.call(Method::PATCH, &self.path(object), merge_patch)
    }

    #[track_caller]
    pub fn edit(&self, object: &Value, merge_patch: &Value) -> Value {
        self.try_edit(object, merge_patch).unwrap()
    }

    #[track_caller]
    pub fn label(&self, object: &Value, key: &str, value: Option<&str>) {
        self.edit(object, &json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn try_delete(&self, object: &Value) -> Result<Value, Error> {
        self.call(Method::DELETE, &self.path(object), &json!({"propagationPolicy": "Background"}))
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.try_delete(object).unwrap();
    }

    #[track_caller]
    pub fn until_gone(&self, object: &Value) {
        crate::until_eq("the object to go", Value::Null, || self.get(object));
    }

    /// The reason and message of each event about an object.
    pub fn events(&self, object: &Value) -> Vec<String> {
        let uid = self.get(object)["metadata"]["uid"].take();
        let about = self.list("v1", "Event", "").into_iter().filter(|event| event["involvedObject"]["uid"] == uid);
        about.map(|event| format!("{}: {}", text(&event["reason"]), text(&event["message"]))).collect()
    }

    #[track_caller]
    pub fn until_event(&self, object: &Value, parts: &[&str]) {
        until(&format!("an event with {parts:?}"), || {
            self.events(object).iter().any(|event| parts.iter().all(|it| event.contains(it)))
        });
    }

    /// The watches of a resource that are open now.
    pub fn watches(&self, resource: &str) -> u64 {
        self.count("apiserver_longrunning_requests{", resource, "")
    }

    /// The reads of single objects of a resource so far.
    pub fn reads_of(&self, resource: &str) -> u64 {
        self.count("apiserver_request_total{", resource, "verb=\"GET\"")
    }

    /// The lists of a resource so far. Each page counts.
    pub fn lists_of(&self, resource: &str) -> u64 {
        self.count("apiserver_request_total{", resource, "verb=\"LIST\"")
    }

    fn count(&self, series: &str, resource: &str, label: &str) -> u64 {
        let metrics = self.send(Method::GET, "/metrics", &Value::Null, &[("accept", "text/plain")]).unwrap();
        let lines =
            metrics.lines().filter(|line| line.contains(&format!("resource=\"{resource}\"")) && line.contains(label));
        crate::total(&lines.collect::<Vec<_>>().join("\n"), series)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Outcome {
        run(&mut self.kubectl_command(arguments))
    }

    pub fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let (mut command, cache) = (kubectl(), self.kubeconfig.with_extension("cache"));
        command.arg("--kubeconfig").arg(&self.kubeconfig).arg("--cache-dir").arg(cache).args(arguments);
        command
    }

    /// The writes that the server has been asked for so far, leases aside.
    pub fn writes(&self) -> u64 {
        let metrics = self.send(Method::GET, "/metrics", &Value::Null, &[("accept", "text/plain")]).unwrap();
        let is_write = |line: &&str| {
            line.starts_with("apiserver_request_total{")
                && ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
                // Reviews and dry runs store nothing.
                && line.contains("dry_run=\"\"") && !line.contains("resource=\"leases\"") && !line.contains("reviews\"")
        };
        metrics.lines().filter(is_write).map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}
