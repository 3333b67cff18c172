//! The value of a flag that names an optional port.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

/// `HOST:PORT`, `:PORT` for every address, or `0` for none.
#[derive(Clone, Copy)]
pub struct Listener(pub Option<SocketAddr>);

impl FromStr for Listener {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "0" {
            return Ok(Self(None));
        }
        let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
        let address = format!("{host}{text}").to_socket_addrs().ok().and_then(|mut found| found.next());
        address.map(Some).map(Self).ok_or("write HOST:PORT, :PORT, or 0 for none")
    }
}
