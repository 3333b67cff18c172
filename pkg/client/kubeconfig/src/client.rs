//! A Kubernetes client with a request timeout, and one-line descriptions of its errors.

use std::time::Duration;

use kube::client::ClientBuilder;
use kube::{Client, Config};
use tower::timeout::TimeoutLayer;
use tower::timeout::error::Elapsed;

/// Long enough for a busy or distant server, and short enough for a person to wait for.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(15);

/// A client that does not retry. A request fails when the server has not begun to answer within `deadline`, or then
/// sends nothing for that long. A watch that may be idle must therefore ask the server for a shorter timeout.
pub fn client(mut config: Config, deadline: Duration) -> Result<Client, kube::Error> {
    config.default_retry = false;
    config.read_timeout = Some(deadline);
    config.reset_reader_on_write = true;
    Ok(ClientBuilder::try_from(config)?.with_layer(&TimeoutLayer::new(deadline)).build())
}

/// Whether the server answered with this HTTP status.
pub fn is_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// What went wrong, in one line and without the names of library types.
pub fn describe(error: &kube::Error) -> String {
    let text = match error {
        kube::Error::Api(status) if status.code == 401 => "the server rejected the credentials (401)".to_owned(),
        kube::Error::Api(status) => format!("{} ({})", status.message.trim(), status.code),
        // Decoding errors quote what they could not decode, which may be a Secret.
        kube::Error::SerdeError(_) => "the answer is not the Kubernetes object that was expected".to_owned(),
        kube::Error::Auth(_) => "cannot get credentials from the kubeconfig's token, file or exec plugin".to_owned(),
        kube::Error::Service(cause) => describe_cause(cause.as_ref()),
        kube::Error::HyperError(cause) => describe_cause(cause),
        kube::Error::InferKubeconfig(cause) => cause.to_string(),
        kube::Error::RustlsTls(cause) => cause.to_string(),
        other => other.to_string(),
    };
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Describes the root cause, since the outer errors of an HTTP stack only name its layers.
fn describe_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let timed_out = root.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::TimedOut);
    if timed_out || root.is::<Elapsed>() { "the server did not answer in time".to_owned() } else { root.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_never_answers_is_given_up_on() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
        let error = client(config, Duration::from_millis(50)).unwrap().apiserver_version().await.unwrap_err();
        assert_eq!(describe(&error), "the server did not answer in time");
    }

    #[test]
    fn a_refusal_is_one_line_with_its_code() {
        let error = kube::Error::Api(kube::core::Status::failure("not\nallowed\n", "Forbidden").with_code(403).boxed());
        assert_eq!(describe(&error), "not allowed (403)");
        assert!(is_status(&error, 403));
    }
}
