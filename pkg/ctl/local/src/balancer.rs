//! Stands in for the Service in front of a hub's replicas: each connection goes to one that is ready.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::state::ConvoyPorts;
use crate::{Directory, Error, readiness};

/// A frozen replica accepts connections and never answers.
const PATIENCE: Duration = Duration::from_secs(2);

/// Runs until the process is ended.
pub async fn balance(directory: &Directory) -> Result<(), Error> {
    let state = directory.state()?;
    let (port, mut replicas) = (state.balancer_port(), state.replica_ports());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|_| Error::PortInUse { port, process: crate::commands::BALANCER.to_owned() })?;
    loop {
        let Ok((mut caller, _)) = listener.accept().await else { continue };
        replicas.rotate_left(1);
        let replicas = replicas.clone();
        tokio::spawn(async move {
            let mut replica = connect(&replicas).await?;
            caller.set_nodelay(true).and(replica.set_nodelay(true)).ok()?;
            tokio::io::copy_bidirectional(&mut caller, &mut replica).await.ok()
        });
    }
}

async fn is_ready(replica: &ConvoyPorts) -> bool {
    let Ok(health) = readiness::plain_client(replica.health) else { return false };
    matches!(tokio::time::timeout(PATIENCE, readiness::answers(&health, "/readyz")).await, Ok(Ok(())))
}

/// With none ready, any will do: a replica that starts may need the API server to call it.
async fn connect(replicas: &[ConvoyPorts]) -> Option<TcpStream> {
    for needs_readiness in [true, false] {
        for replica in replicas {
            if (!needs_readiness || is_ready(replica).await)
                && let Ok(stream) = TcpStream::connect((Ipv4Addr::LOCALHOST, replica.secure)).await
            {
                return Some(stream);
            }
        }
    }
    None
}
