//! Why a request, or a reconcile, failed.

use std::time::Duration;

use kube::core::Status;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Transport(String),
    #[error("cannot read the server's answer: {0}")]
    Decode(String),
    #[error("this process no longer holds the lease, so it writes nothing")]
    NotLeader,
    /// The decision could not be carried out for a reason that is not the server's.
    #[error("{0}")]
    Blocked(String),
}

impl Error {
    pub fn blocked(cause: impl std::fmt::Display) -> Self {
        Self::Blocked(cause.to_string())
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Api(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the request was based on an outdated cache. The watch will deliver the newer state.
    pub fn is_stale(&self) -> bool {
        self.is_not_found() || self.is_conflict()
    }

    pub fn from_response(code: http::StatusCode, body: &[u8]) -> Self {
        let mut status = serde_json::from_slice::<Status>(body).unwrap_or_default();
        if status.message.is_empty() {
            status.message = format!("the server answered {code}");
        }
        Self::Api(status.with_code(code.as_u16()).boxed())
    }

    /// Joins the whole chain of causes, because the useful one, such as a refused connection, is several levels down.
    pub fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let chain = std::iter::successors(Some(error), |error| error.source());
        let mut parts: Vec<String> = chain.map(ToString::to_string).collect();
        parts.dedup();
        Self::Transport(parts.join(": "))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // serde_json has no error code for its recursion limit, so the message has to be matched.
        Self::Decode(
            error.to_string().replace("recursion limit exceeded", "it is more than 127 levels deep; flatten it"),
        )
    }
}
