//! Serves logs and `exec` for a federation's simulated nodes, by running the command on this machine. Each claim is a directory.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use convoy_api::loose::items;
use futures::{SinkExt, StreamExt};
use http::header::{ACCEPT, CONNECTION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::objects::{object, volume_claim};
use crate::{Api, Federation, Https, MEMBERS, text};

/// By the directory of the member.
static KUBELETS: Mutex<BTreeMap<PathBuf, Https>> = Mutex::new(BTreeMap::new());

impl Federation {
    fn node_dir(&self, member: usize) -> PathBuf {
        self.dir.join("nodes").join(MEMBERS[member])
    }

    /// From now on, commands can be run in the members' pods.
    pub fn serve_exec(&self, members: &[usize]) {
        for member in members {
            self.start_kubelet(*member);
        }
    }

    fn start_kubelet(&self, member: usize) {
        let (root, api) = (self.node_dir(member), &self.members[member]);
        KUBELETS.lock().entry(root.clone()).or_insert_with(|| {
            let node = Arc::new((root, Api::new(api.kubeconfig.clone())));
            let server = Https::start("localhost", "http/1.1", move |_, request| accept(node.clone(), request));
            let status = json!({"status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port}},
            }});
            for node in api.list("v1", "Node", "") {
                let path = format!("/api/v1/nodes/{}/status", text(&node["metadata"]["name"]));
                api.call(Method::PATCH, &path, &status).unwrap();
            }
            server
        });
    }

    /// The directory of a claim, once that is bound.
    pub fn files(&self, member: usize, namespace: &str, claim: &str) -> PathBuf {
        folder(&self.node_dir(member), &self.until_bound(member, &volume_claim(namespace, claim)))
    }

    /// Puts a shell script in the place of a program, for the pods of one namespace. An empty script puts the program back.
    pub fn replace_program(&self, member: usize, namespace: &str, program: &str, script: &str) {
        let folder = self.node_dir(member).join(namespace);
        std::fs::create_dir_all(&folder).unwrap();
        let script = if script.is_empty() { format!("exec {program} \"$@\"") } else { script.to_owned() };
        // A shell writes it, because a file that this process has open while another thread forks cannot be run.
        crate::run(
            crate::shell(r#"printf '#!/bin/sh\nPATH=${PATH#*:}\n%s\n' "$1" >"$2.new" && mv "$2.new" "$2""#)
                .arg(script)
                .arg(folder.join(program)),
        )
        .ok();
        std::fs::set_permissions(folder.join(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
}

fn folder(root: &Path, claim_uid: &Value) -> PathBuf {
    let path = root.join(text(claim_uid));
    std::fs::create_dir_all(&path).unwrap();
    path
}

/// A working directory with a link for each of the pod's claims. `None` if there is no such pod.
fn mount((root, api): &(PathBuf, Api), namespace: &str, pod: &str) -> Option<tempfile::TempDir> {
    let (pod, mounts) = (api.get(&object("v1", "Pod", namespace, pod, &json!({}))), tempfile::tempdir().unwrap());
    for (volume, mount) in
        pod["spec"]["volumes"].as_array()?.iter().zip(items(&pod["spec"]["containers"][0]["volumeMounts"]))
    {
        let claim = api.get(&volume_claim(namespace, text(&volume["persistentVolumeClaim"]["claimName"])));
        let link = mounts.path().join(Path::new(text(&mount["mountPath"])).file_name().unwrap());
        std::os::unix::fs::symlink(
            folder(root, &Some(&claim["metadata"]["uid"]).filter(|it| it.is_string())?.clone()),
            link,
        )
        .unwrap();
    }
    Some(mounts)
}

async fn accept(node: Arc<(PathBuf, Api)>, request: Request<Incoming>) -> Response<String> {
    let refusal = || Response::builder().status(StatusCode::NOT_FOUND).body(String::new()).unwrap();
    if let Some(container) = request.uri().path().strip_prefix("/containerLogs/") {
        return Response::new(format!("the log of {container} in {}\n", node.0.file_name().unwrap().display()));
    }
    // A real kubelet refuses to answer in JSON.
    if request.headers()[ACCEPT] != "*/*" {
        return refusal();
    }
    let path: Vec<_> = request.uri().path().split('/').map(str::to_owned).collect();
    let [_, _, namespace, pod, _] = &path[..] else { return refusal() };
    let query = form_urlencoded::parse(request.uri().query().unwrap().as_bytes());
    let words: Vec<_> = query.filter(|(name, _)| name == "command").map(|(_, word)| word.into_owned()).collect();
    let mut command = tokio::process::Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("PATH", format!("{}:{}", node.0.join(namespace).display(), std::env::var("PATH").unwrap()));
    let (namespace, pod) = (namespace.clone(), pod.clone());
    let Some(mounts) = tokio::task::spawn_blocking(move || mount(&node, &namespace, &pod)).await.unwrap() else {
        return refusal();
    };
    let response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io");
    tokio::spawn(async move { run(command.current_dir(mounts.path()), request).await });
    response.body(String::new()).unwrap()
}

async fn run(command: &mut tokio::process::Command, request: Request<Incoming>) -> Option<()> {
    let connection = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
    let config = WebSocketConfig::default().read_buffer_size(16 << 10);
    let (mut sink, mut frames) = WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await.split();
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout, stderr) = (child.stdin.take()?, child.stdout.take()?, child.stderr.take()?);
    let (sender, mut outgoing) = mpsc::channel(4);
    let input = async {
        while let Some(Ok(frame)) = frames.next().await {
            let data = frame.into_data();
            drop(stdin.write_all(data.get(1..).unwrap_or_default()).await);
        }
    };
    let output = async move {
        tokio::join!(forward(1, stdout, &sender), forward(2, stderr, &sender));
        let status = if child.wait().await.unwrap().success() { "Success" } else { "Failure" };
        drop(sender.send(format!("\x03{}", json!({"status": status})).into_bytes()).await);
    };
    let send = async {
        while let Some(frame) = outgoing.recv().await {
            drop(sink.send(frame.into()).await);
        }
        drop(sink.close().await);
    };
    tokio::select! {
        () = input => None,
        _ = futures::future::join(output, send) => Some(()),
    }
}

async fn forward(channel: u8, mut stream: impl AsyncRead + Unpin, sender: &mpsc::Sender<Vec<u8>>) {
    loop {
        let mut frame = Vec::with_capacity(64 << 10);
        frame.push(channel);
        if stream.read_buf(&mut frame).await.unwrap_or(0) == 0 || sender.send(frame).await.is_err() {
            return;
        }
    }
}
