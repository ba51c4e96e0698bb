//! TCP connections between the ranks of a stand-in trainer.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// How long a peer may take to appear, or stay silent beyond a period.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_millis(20);

/// One rank's connections on one rail, by the other rank. Each carries data one way.
#[derive(Default)]
pub(super) struct Mesh {
    pub to: BTreeMap<usize, TcpStream>,
    pub from: BTreeMap<usize, TcpStream>,
}

/// A mesh for each of `rails`, which has the hosts' names on that rail in rank order.
///
/// Rank `r` listens on `port + r`, so that ranks may share a host. `secret` tells this job's
/// connections from those of a job that happens to use the same port.
pub(super) fn connect(
    rails: &[Vec<String>],
    rank: usize,
    (port, secret): (u16, u64),
    period: Duration,
    sends: impl Fn(usize, usize) -> bool,
) -> io::Result<Vec<Mesh>> {
    let port_of = |rank: usize| port.wrapping_add((rank % 64) as u16);
    let about = |what: String| {
        move |error: io::Error| io::Error::new(error.kind(), format!("{what}: {error}"))
    };
    let listener = TcpListener::bind(("0.0.0.0", port_of(rank)))
        .map_err(about(format!("cannot listen on port {}", port_of(rank))))?;
    listener.set_nonblocking(true)?;
    let accept = || {
        let (mut stream, _) = listener.accept()?;
        let mut said = [[0; 8]; 4];
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.read_exact(said.as_flattened_mut())?;
        stream.set_read_timeout(Some(PATIENCE + 2 * period))?;
        match said.map(u64::from_be_bytes) {
            [theirs, other, rail, count] if theirs == secret && rail < count => {
                Ok(([other, rail, count].map(|number| number as usize), stream))
            }
            _ => Err(io::Error::other("another job called")),
        }
    };

    let mut meshes: Vec<Mesh> = rails.iter().map(|_| Mesh::default()).collect();
    for (rail, hosts) in rails.iter().enumerate() {
        let others = || (0..hosts.len()).filter(|&other| other != rank);
        let greeting = [secret, rank as u64, rail as u64, rails.len() as u64].map(u64::to_be_bytes);
        for other in others().filter(|&other| sends(rank, other)) {
            let (host, port) = (hosts[other].as_str(), port_of(other));
            let addresses =
                (host, port).to_socket_addrs().map_err(about(format!("cannot look up {host}")))?;
            let mut stream = retry(|| TcpStream::connect(addresses.as_slice()))
                .map_err(about(format!("cannot reach {host}:{port}")))?;
            stream.write_all(greeting.as_flattened())?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(PATIENCE + 2 * period))?;
            meshes[rail].to.insert(other, stream);
        }
        while let Some(missing) =
            others().find(|&other| sends(other, rank) && !meshes[rail].from.contains_key(&other))
        {
            // A quicker rank may already be calling on the next rail.
            let ([other, its_rail, count], stream) =
                retry(accept).map_err(about(format!("{} did not call", hosts[missing])))?;
            if count != rails.len() {
                return Err(io::Error::other(format!(
                    "the number of rails is {} here, but {count} on rank {other}",
                    rails.len()
                )));
            }
            meshes[its_rail].from.insert(other, stream);
        }
    }
    Ok(meshes)
}

fn retry<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(RETRY_EVERY),
            result => return result,
        }
    }
}
