//! Loopback ports that stay usable across restarts, and that two federations starting at once do not share.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};

use crate::Error;

pub const BLOCK: u16 = 40;
/// Below the range from which the kernel picks the ports of outgoing connections.
const BLOCKS: std::ops::Range<u16> = 20_000..32_000;

/// A block of free ports. Until it is dropped, it listens on the block's lowest port, so that another federation that
/// is starting at the same time picks a different block.
pub struct Reservation {
    pub first_free: u16,
    _marker: TcpListener,
}

pub fn reserve() -> Result<Reservation, Error> {
    let mut starts: Vec<_> = BLOCKS.step_by(BLOCK.into()).collect();
    fastrand::shuffle(&mut starts);
    let claim = |start: u16| {
        let marker = TcpListener::bind((Ipv4Addr::LOCALHOST, start)).ok()?;
        (!(start + 1..start + BLOCK).any(is_taken)).then_some(Reservation { first_free: start + 1, _marker: marker })
    };
    starts.into_iter().find_map(claim).ok_or(Error::NoPorts)
}

pub fn is_taken(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}
