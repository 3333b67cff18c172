//! `convoy-relay PORT SOCKET`: the only way out of a network namespace, from a loopback port to a Unix socket.

use std::io::Error;

use tokio::net::{TcpListener, UnixStream};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let [_, port, socket] = <[String; 3]>::try_from(std::env::args().collect::<Vec<_>>())
        .map_err(|_| Error::other("give PORT and SOCKET"))?;
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    loop {
        let ((mut inside, _), mut outside) = (listener.accept().await?, UnixStream::connect(&socket).await?);
        inside.set_nodelay(true)?;
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut inside, &mut outside).await });
    }
}
