//! Runs commands in helper pods through the `exec` subresource, so that bytes take the encrypted way that `kubectl exec`
//! takes. Only one frame of each stream is held at a time, so memory does not grow with the data.

use std::fmt::Write;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use convoy_data_copy::helper::CONTAINER;
use convoy_data_copy::rsync::{self, Output, Pass};
use convoy_runtime::{Client, Error, escape};
use futures::stream::{SplitSink, SplitStream};
use futures::{FutureExt, SinkExt, StreamExt};
use http::header::{ACCEPT, CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderValue, Method};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::Fault;
use crate::member::Member;

/// An API server passes this version through as it is. It would translate every frame of version 5.
const PROTOCOL: &str = "v4.channel.k8s.io";
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const MAX_FRAME_BYTES: usize = 4 << 20;
/// A read gives one TLS record at most, and the whole buffer is zeroed before each.
const READ_BYTES: usize = 16 << 10;
const MAX_TEXT_BYTES: usize = 512 << 10;
/// Load balancers close a silent connection, and taking checksums is silent for long.
const PING: Duration = Duration::from_secs(20);
/// How long the client may go on after the server has ended well. After a failure it only says why.
const CLIENT_GRACE: [Duration; 2] = [Duration::from_mins(5), Duration::from_secs(2)];

type Socket = WebSocketStream<TokioIo<Upgraded>>;
type Input = SplitSink<Socket, Message>;

/// One claim in a helper pod.
#[derive(Clone, Copy)]
pub(crate) struct Mount<'a> {
    pub member: &'a Member<'a>,
    pub pod: &'a str,
    pub position: usize,
}

/// What comes from a command.
struct Reader {
    frames: SplitStream<Socket>,
    stderr: Vec<u8>,
    /// `None` if the connection has ended before the command did.
    status: Option<Value>,
}

impl Reader {
    /// The next piece of standard output, or `None` at the end. An rsync client has ended once it has said so.
    async fn next(&mut self) -> Option<Bytes> {
        while self.status.is_none() {
            let Message::Binary(frame) = self.frames.next().await?.ok()? else { continue };
            match frame.split_first() {
                Some((&STDOUT, data)) if !data.is_empty() => return Some(frame.slice(1..)),
                Some((&STDERR, text)) if self.stderr.len() < MAX_TEXT_BYTES => {
                    self.stderr.extend(text);
                    if Output::parse(&self.said()).is_some() {
                        return None;
                    }
                }
                Some((&STATUS, status)) => self.status = serde_json::from_slice(status).ok(),
                _ => {}
            }
        }
        None
    }

    /// As [`Self::next`]. While nothing comes, what was fed to `input` is flushed, and its connection is kept alive.
    async fn next_beside(&mut self, input: &mut Input) -> Option<Bytes> {
        if let Some(ready) = self.next().now_or_never() {
            return ready;
        }
        drop(input.flush().await);
        loop {
            match timeout(PING, self.next()).await {
                Ok(next) => return next,
                Err(_) => drop(input.send(Message::Ping(Bytes::new())).await),
            }
        }
    }

    fn said(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    fn result(&self, cluster: &str) -> Result<(), Fault> {
        let Some(status) = &self.status else {
            return Err(Fault::Passing(format!("the connection to the helper pod in {cluster} broke")));
        };
        if status["status"] == "Success" {
            return Ok(());
        }
        let said = self.said();
        let why = said.lines().next().or(status["message"].as_str()).unwrap_or_default();
        Err(Fault::Passing(format!("a command failed in the helper pod in {cluster}: {why}")))
    }
}

/// A command that no longer takes input says why on its own connection, so a failed write is not an error here.
async fn feed(input: &mut Input, data: &[u8]) {
    drop(input.feed(Message::Binary([&[STDIN], data].concat().into())).await);
}

impl Mount<'_> {
    async fn open(&self, command: &[String], has_input: bool) -> Result<(Input, Reader), Fault> {
        let key = self.member.key(self.pod);
        let mut path = format!("/api/v1/namespaces/{}/pods/{}/exec", escape(&key.namespace), escape(&key.name));
        let _ = write!(path, "?container={CONTAINER}&stdout=true&stderr=true&stdin={has_input}");
        for word in command {
            let _ = write!(path, "&command={}", escape(word));
        }
        let upgraded = upgrade(&self.member.client, &path).await.map_err(self.member.fault("exec in a helper pod"))?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BYTES)
            .max_message_size(Some(MAX_FRAME_BYTES))
            .max_frame_size(Some(MAX_FRAME_BYTES));
        let (input, frames) = Socket::from_raw_socket(TokioIo::new(upgraded), Role::Client, Some(config)).await.split();
        Ok((input, Reader { frames, stderr: Vec::new(), status: None }))
    }

    /// Returns whether the command printed anything.
    pub async fn run(&self, command: fn(usize) -> Vec<String>) -> Result<bool, Fault> {
        let (mut input, mut reader) = self.open(&command(self.position), false).await?;
        let mut has_printed = false;
        while reader.next_beside(&mut input).await.is_some() {
            has_printed = true;
        }
        reader.result(self.member.name).map(|()| has_printed)
    }

    /// Runs one pass of rsync from `source` to this claim, and returns what the client has printed. `on_data` gets the size
    /// of each piece from the source, and may delay it.
    pub async fn pull<F: Future<Output = ()>>(
        &self,
        source: Mount<'_>,
        pass: Pass,
        on_data: impl Fn(u64) -> F,
    ) -> Result<String, Fault> {
        let (mut to_client, mut client) = self.open(&rsync::client(self.position, pass), true).await?;
        let mut head = Vec::new();
        let end_of_line = loop {
            match head.iter().position(|byte| *byte == b'\n') {
                Some(end) => break end,
                None => match client.next_beside(&mut to_client).await.filter(|_| head.len() < MAX_TEXT_BYTES) {
                    Some(piece) => head.extend(piece),
                    None => return self.printed(&client),
                },
            }
        };
        let line = String::from_utf8_lossy(&head[..end_of_line]);
        let command = rsync::server(source.position, &line).ok_or_else(|| {
            Fault::Lasting(format!("the helper in {} asked for more than a copy: {line:.200}", self.member.name))
        })?;
        let (mut to_server, mut server) = source.open(&command, true).await?;
        feed(&mut to_server, &head[end_of_line + 1..]).await;

        let requests = async {
            while let Some(piece) = client.next_beside(&mut to_server).await {
                feed(&mut to_server, &piece).await;
            }
        };
        let data = async {
            while let Some(piece) = server.next_beside(&mut to_client).await {
                on_data(piece.len() as u64).await;
                feed(&mut to_client, &piece).await;
            }
            drop(to_client.flush().await);
            let result = server.result(source.member.name);
            // A server that has sent all it could may still end with an error, which the client then reports in full.
            tokio::time::sleep(CLIENT_GRACE[usize::from(result.is_err())]).await;
            result
        };
        tokio::select! {
            () = requests => {}
            result = data => result?,
        }
        self.printed(&client)
    }

    fn printed(&self, client: &Reader) -> Result<String, Fault> {
        let said = client.said();
        if Output::parse(&said).is_some() {
            return Ok(said);
        }
        client.result(self.member.name)?;
        Err(Fault::Passing(format!("rsync in {} ended with no result", self.member.name)))
    }
}

async fn upgrade(client: &Client, path: &str) -> Result<Upgraded, Error> {
    // The client checks the leader's lease only for other methods than GET, but a command may write.
    if !client.fence().is_open() {
        return Err(Error::NotLeader);
    }
    let mut request = Client::request(Method::GET, path, &Value::Null)?;
    // Without an `Accept` header the client would ask for JSON, which a kubelet refuses.
    let fixed = [
        (ACCEPT, "*/*"),
        (CONNECTION, "Upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_VERSION, "13"),
        (SEC_WEBSOCKET_PROTOCOL, PROTOCOL),
    ];
    request.headers_mut().extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    let key = BASE64_STANDARD.encode(fastrand::u128(..).to_le_bytes());
    request.headers_mut().insert(SEC_WEBSOCKET_KEY, key.try_into().map_err(Error::blocked)?);
    convoy_member_client::upgraded(client, request).await
}
