//! Serves the estimator's gRPC protocol for one member, answering from that member's [`Usage`].

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_capacity::Demand;
use convoy_runtime::metrics;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prometheus::{HistogramVec, IntCounterVec};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic_prost::ProstCodec;
use tower::BoxError;

use crate::wire::{Count, Malformed, Question, ReplicasRequest, SERVICE, SetsRequest, UnschedulableRequest};
use crate::{ServerTls, UnschedulableError, Usage};

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metrics::counter("karmada_scheduler_estimator_estimating_request_total", "Requests answered", &["result", "type"])
});
static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    let name = "karmada_scheduler_estimator_estimating_algorithm_duration_seconds";
    metrics::histogram(name, "The time taken to answer", &["result", "type", "step"])
});

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The interval of keep-alive pings, which close the connections of clients that have vanished.
const PING_INTERVAL: Duration = Duration::from_mins(1);

type Response = http::Response<tonic::body::Body>;

/// Serves until dropped. A request that names another cluster is refused.
pub async fn serve(listener: TcpListener, tls: Option<ServerTls>, cluster: String, usage: Arc<Usage>) {
    let estimator = Arc::new(Estimator { cluster, usage });
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                let connection = estimator.clone().serve_socket(socket, tls.clone());
                connections.spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::debug!(%address, %error, "a connection failed");
                    }
                });
            }
            Err(error) => {
                // Most likely out of file descriptors, which closing connections will free.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Serves one connection that did not arrive on a TCP port, such as a stream of the agent's tunnel.
pub async fn serve_stream(stream: Upgraded, cluster: String, usage: Arc<Usage>) -> Result<(), BoxError> {
    Arc::new(Estimator { cluster, usage }).serve_http2(TokioIo::new(stream)).await
}

struct Estimator {
    cluster: String,
    usage: Arc<Usage>,
}

impl Estimator {
    async fn serve_socket(self: Arc<Self>, socket: TcpStream, tls: Option<ServerTls>) -> Result<(), BoxError> {
        socket.set_nodelay(true)?;
        let Some(tls) = tls else { return self.serve_http2(socket).await };
        self.serve_http2(tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls.0).accept(socket)).await??).await
    }

    async fn serve_http2(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), BoxError> {
        let service = hyper::service::service_fn(|request| {
            let estimator = self.clone();
            async move { Ok::<_, Infallible>(estimator.route(request).await) }
        });
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL);
        Ok(http.serve_connection(TokioIo::new(stream), service).await?)
    }

    async fn route(&self, request: http::Request<Incoming>) -> Response {
        match request.uri().path().strip_prefix(SERVICE) {
            Some(ReplicasRequest::METHOD) => {
                self.unary(request, |asked: ReplicasRequest| async { self.estimate(&asked.read()?) }).await
            }
            Some(SetsRequest::METHOD) => {
                self.unary(request, |asked: SetsRequest| async { self.estimate(&asked.read()?) }).await
            }
            Some(UnschedulableRequest::METHOD) => self.unary(request, |asked| self.unschedulable(asked)).await,
            _ => Status::unimplemented("the estimator has no such method").into_http(),
        }
    }

    async fn unary<Q: Question, A: Future<Output = Result<i32, Status>>>(
        &self,
        request: http::Request<Incoming>,
        answer: impl Fn(Q) -> A,
    ) -> Response {
        let method = tower::service_fn(|request: tonic::Request<Q>| async {
            let question = request.into_inner();
            let started = Instant::now();
            let result = if question.cluster() == self.cluster {
                answer(question).await
            } else {
                let (ours, theirs) = (&self.cluster, question.cluster());
                Err(Status::invalid_argument(format!("this is the estimator of cluster {ours:?}, not of {theirs:?}")))
            };
            let outcome = metrics::outcome(&result);
            REQUESTS.with_label_values(&[outcome, Q::METHOD]).inc();
            DURATION.with_label_values(&[outcome, Q::METHOD, "Total"]).observe(started.elapsed().as_secs_f64());
            result.map(|count| tonic::Response::new(Count { count }))
        });
        tonic::server::Grpc::new(ProstCodec::<Count, Q>::default()).unary(method, request).await
    }

    fn estimate(&self, (demand, assumed): &(Demand, Vec<Demand>)) -> Result<i32, Status> {
        let estimate = self.usage.estimate(demand, assumed);
        estimate.map(|estimate| estimate.count).ok_or_else(|| Status::unavailable("the member is still being listed"))
    }

    async fn unschedulable(&self, asked: UnschedulableRequest) -> Result<i32, Status> {
        let (workload, threshold) = asked.read()?;
        self.usage.unschedulable_replicas(&workload, threshold).await.map_err(|error| match error {
            UnschedulableError::Kind(_) => Status::invalid_argument(error.to_string()),
            UnschedulableError::NotLoaded => Status::unavailable(error.to_string()),
            UnschedulableError::Member { .. } => Status::internal(error.to_string()),
        })
    }
}

impl From<Malformed> for Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}
