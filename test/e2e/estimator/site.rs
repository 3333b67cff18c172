//! A running estimator, and what its tests put on the hub and the member.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use convoy_api::{ReplicaRequirements, TemplateReference};
use convoy_capacity::Demand;
use convoy_estimator::{ClientTls, Identity, Remote, RemoteOptions, Usage, UsageOptions};
use convoy_interpreter::Interpreter;
use convoy_pki::{Authority, Subject};
use convoy_runtime::{Client, ClientOptions};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use convoy_test::objects::{self, IMAGE, object, with};
use convoy_test::{Api, Federation, Value, condition, convoy, free_port, json, text, until_eq};

pub const CLUSTER: &str = "member1";

/// An estimator of one member, and a namespace and pool of nodes there. All of it goes when this is dropped.
pub struct Site<'a> {
    pub name: &'static str,
    hub: &'a Api,
    pub member: &'a Api,
    made: Vec<(&'a Api, Value)>,
    files: TempDir,
    pub port: u16,
    metrics_port: u16,
    server: Option<Child>,
    pub runtime: Runtime,
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        self.stop();
        for (api, object) in &self.made {
            drop(api.try_delete(object));
        }
    }
}

impl<'a> Site<'a> {
    pub fn new(federation: &'a Federation, name: &'static str) -> Self {
        let (hub, member) = (&federation.hub, &federation.members[0]);
        let (files, runtime) = (TempDir::new().unwrap(), Runtime::new().unwrap());
        let (port, metrics_port) = (free_port(), free_port());
        let mut site = Self { name, hub, member, made: Vec::new(), files, port, metrics_port, server: None, runtime };
        site.make_certificates("ours");
        site.make_certificates("theirs");
        site.make(member, objects::namespace(name));
        site.declare(CLUSTER, port);
        site.start();
        site
    }

    pub fn make(&mut self, api: &'a Api, object: Value) {
        api.create(&[&object]);
        self.made.push((api, object));
    }

    pub fn file(&self, owner: &str, extension: &str) -> PathBuf {
        self.files.path().join(owner).with_extension(extension)
    }

    fn make_certificates(&self, owner: &str) {
        let authority = Authority::generate(owner, Duration::from_hours(1)).unwrap();
        let subject =
            Subject { common_name: "estimator".into(), hosts: vec!["localhost".into()], ..Subject::default() };
        let issued = authority.issue(&subject, Duration::from_hours(1)).unwrap();
        for (kind, pem) in
            [("ca", &authority.credential().cert_pem), ("crt", &issued.cert_pem), ("key", &issued.key_pem)]
        {
            std::fs::write(self.file(owner, kind), pem).unwrap();
        }
    }

    pub fn identity(&self, owner: &str) -> Identity {
        Identity { cert_file: self.file(owner, "crt"), key_file: self.file(owner, "key") }
    }

    pub fn start(&mut self) {
        let mut command = convoy();
        command.args(["estimator", "--cluster-name", CLUSTER, "--feature-gates=ResourceQuotaEstimate=true"]);
        command.args(["--bind-address=127.0.0.1", "--health-probe-bind-address=0"]);
        command.arg(format!("--server-port={}", self.port));
        command.arg(format!("--metrics-bind-address=127.0.0.1:{}", self.metrics_port));
        command.arg("--kubeconfig").arg(&self.member.kubeconfig).env("RUST_LOG", "warn");
        for (flag, kind) in [("auth-cert", "crt"), ("auth-key", "key"), ("client-ca", "ca")] {
            command.arg(format!("--grpc-{flag}-file")).arg(self.file("ours", kind));
        }
        self.server = Some(command.spawn().unwrap());
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    pub fn declare(&mut self, cluster: &str, port: u16) {
        let ports = json!([{"port": convoy_estimator::DEFAULT_PORT, "targetPort": port}]);
        let spec = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "ports": ports}});
        self.make(self.hub, object("v1", "Service", "default", &format!("{}-{cluster}", self.name), &spec));
    }

    fn client(&self, api: &Api) -> Client {
        let config = self.runtime.block_on(convoy_kubeconfig::load(Some(&api.kubeconfig), None)).unwrap();
        let _inside = self.runtime.enter();
        Client::new(&config, &ClientOptions::default()).unwrap()
    }

    /// The member's sums, kept in this process.
    pub fn usage(&self) -> Usage {
        let client = self.client(self.member);
        self.runtime.block_on(async { Usage::start(&client, UsageOptions { quotas: true }) })
    }

    pub fn remote_with(&self, tls: Option<ClientTls>) -> Remote {
        let (service_prefix, service_namespace) = (self.name.to_owned(), "default".to_owned());
        let options = RemoteOptions { service_prefix, service_namespace, tls, ..RemoteOptions::default() };
        Remote::new(&self.client(self.hub), options)
    }

    pub fn remote(&self) -> Remote {
        self.remote_with(Some(ClientTls::verifying(&self.file("ours", "ca"), Some(&self.identity("ours"))).unwrap()))
    }

    pub fn ask(&self, remote: &Remote, cluster: &str, demand: &Demand, assumed: &[Demand]) -> Option<i32> {
        // An undeclared estimator would be looked for in the DNS.
        assert!(self.runtime.block_on(remote.is_declared(cluster)));
        self.runtime.block_on(remote.estimate(cluster, demand, assumed)).map(|estimate| estimate.count)
    }

    pub fn unschedulable(&self, remote: &Remote, workload: &Value, threshold: Duration) -> Option<i32> {
        assert!(self.runtime.block_on(remote.is_declared(CLUSTER)));
        let names = json!({"namespace": self.name, "name": workload["metadata"]["name"]});
        let reference: TemplateReference = serde_json::from_value(with(workload, &names)).unwrap();
        self.runtime.block_on(remote.unschedulable_replicas(CLUSTER, &reference, threshold))
    }

    pub fn add_node(&mut self, zone: &str, [cpu, memory, pods]: [&str; 3], more: &Value) {
        let node = json!({
            "metadata": {"labels": {"pool": self.name, "zone": zone}},
            "status": {"capacity": {"cpu": cpu, "memory": memory, "pods": pods}},
        });
        self.make(self.member, object("v1", "Node", "", &format!("{}-{zone}", self.name), &with(&node, more)));
    }

    /// Its pods keep to the pool.
    pub fn deployment(&self, name: &str, replicas: i32, requests: &Value, more: &Value) -> Value {
        let spec = json!({"nodeSelector": {"pool": self.name}, "containers": [container("web", requests)]});
        with(&objects::deployment(self.name, name, replicas), &objects::pods(&with(&spec, more)))
    }

    /// How many of a Deployment's pods have a node, how many were found none, and how many there are.
    pub fn pods(&self, deployment: &Value) -> [i32; 3] {
        let mut pods = self.member.list("v1", "Pod", self.name);
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == deployment["metadata"]["name"]);
        let count = |test: fn(&Value) -> bool| pods.iter().filter(|pod| test(pod)).count().try_into().unwrap();
        let is_stuck = |pod: &Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
        [count(|pod| pod["spec"]["nodeName"].is_string()), count(is_stuck), count(|_| true)]
    }

    pub fn until_estimate(&self, remote: &Remote, deployment: &Value, expected: i32) {
        let demand = Demand::replica(self.name, requirements(deployment).as_ref());
        let what = format!("the estimate for {}", text(&deployment["metadata"]["name"]));
        until_eq(&what, Some(expected), || self.ask(remote, CLUSTER, &demand, &[]));
    }

    pub fn metrics(&self) -> String {
        let mut socket = TcpStream::connect(("127.0.0.1", self.metrics_port)).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut page = String::new();
        socket.read_to_string(&mut page).unwrap();
        page
    }
}

pub fn container(name: &str, requests: &Value) -> Value {
    json!({"name": name, "image": IMAGE, "resources": {"requests": requests}})
}

pub fn requirements(deployment: &Value) -> Option<ReplicaRequirements> {
    Interpreter::default().replicas(deployment).unwrap().unwrap().requirements
}
