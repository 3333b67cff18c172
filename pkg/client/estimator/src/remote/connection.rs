//! One HTTP/2 connection to an estimator, and a call on it.

use std::error::Error;
use std::time::Duration;

use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;
use tower::BoxError;

use super::Tunnel;
use super::directory::Address;
use crate::ClientTls;
use crate::wire::{Count, Question, SERVICE};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The estimator cannot be reached, so the next call would fail too.
    #[error("{0}")]
    Down(String),
    /// The estimator is running, but rejected this request.
    #[error("{0}")]
    Refused(String),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        match (status.source(), status.code()) {
            (Some(transport), _) => Self::Down(describe(transport)),
            (None, Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled) => Self::Down(status.message().into()),
            (None, code) => Self::Refused(format!("{code:?}: {}", status.message())),
        }
    }
}

fn describe(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub(super) struct Connection {
    origin: http::Uri,
    sender: SendRequest<tonic::body::Body>,
    _driver: convoy_runtime::Task,
}

impl Connection {
    /// Connects through the tunnel if there is one. Without a tunnel, or if it fails, connects to the first address
    /// that accepts.
    pub async fn open(tunnel: Option<Tunnel>, addresses: &[Address], tls: Option<&ClientTls>) -> Result<Self, Failure> {
        let mut reasons = Vec::new();
        if let Some(tunnel) = tunnel {
            match async { Self::over(TokioIo::new(tunnel.await?), http::Uri::from_static("http://agent")).await }.await
            {
                Ok(connection) => return Ok(connection),
                Err(error) => reasons.push(describe(&*error)),
            }
        }
        for address in addresses {
            match Self::open_one(address, tls).await {
                Ok(connection) => return Ok(connection),
                Err(error) => reasons.push(format!("{}:{}: {}", address.host, address.port, describe(&*error))),
            }
        }
        Err(Failure::Down(reasons.join("; ")))
    }

    async fn open_one(Address { host, port }: &Address, tls: Option<&ClientTls>) -> Result<Self, BoxError> {
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = tls else { return Self::over(socket, format!("http://{host}:{port}").parse()?).await };
        let stream = TlsConnector::from(tls.0.clone()).connect(ServerName::try_from(host.clone())?, socket).await?;
        Self::over(stream, format!("https://{host}:{port}").parse()?).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        origin: http::Uri,
    ) -> Result<Self, BoxError> {
        // Send no keep-alive pings, because Go's gRPC server disconnects a client that sends them. A dead connection is
        // instead dropped when a call on it times out.
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        // The driver's error can be ignored, because the calls on the connection fail with it too.
        Ok(Self { origin, sender, _driver: convoy_runtime::Task::spawn(async { drop(driver.await) }) })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Makes one call. `timeout` is only sent to the server as the gRPC deadline, and the caller must enforce it.
    pub async fn call<Q: Question>(&self, question: Q, timeout: Duration) -> Result<i32, Failure> {
        let path = format!("{SERVICE}{}", Q::METHOD).try_into().map_err(|error| Failure::Down(describe(&error)))?;
        let mut request = tonic::Request::new(question);
        request.set_timeout(timeout);
        let mut sender = self.sender.clone();
        let transport = tower::service_fn(move |request| sender.send_request(request));
        let mut client = tonic::client::Grpc::with_origin(transport, self.origin.clone());
        Ok(client.unary(request, path, ProstCodec::<Q, Count>::default()).await?.into_inner().count)
    }
}
