//! TCP connections between the ranks of a stand-in trainer.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// How long a peer may take to appear, or stay silent beyond a period.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_millis(20);

/// Each connection carries data one way.
pub(super) struct Mesh {
    pub rank: usize,
    pub size: usize,
    pub to: BTreeMap<usize, TcpStream>,
    pub from: BTreeMap<usize, TcpStream>,
}

impl Mesh {
    /// Rank `r` listens on `port + r`, so that ranks may share a host. `secret` tells this job's
    /// connections from those of a job that happens to use the same port.
    pub(super) fn connect(
        hosts: &[String],
        rank: usize,
        (port, secret): (u16, u64),
        period: Duration,
        sends: impl Fn(usize, usize) -> bool,
    ) -> io::Result<Self> {
        let size = hosts.len();
        let port_of = |rank: usize| port.wrapping_add((rank % 64) as u16);
        let about = |what: String| {
            move |error: io::Error| io::Error::new(error.kind(), format!("{what}: {error}"))
        };
        let listener = TcpListener::bind(("0.0.0.0", port_of(rank)))
            .map_err(about(format!("cannot listen on port {}", port_of(rank))))?;
        listener.set_nonblocking(true)?;

        let mut mesh = Self { rank, size, to: BTreeMap::new(), from: BTreeMap::new() };
        let others = || (0..size).filter(|&other| other != rank);
        for other in others().filter(|&other| sends(rank, other)) {
            let (host, port) = (hosts[other].as_str(), port_of(other));
            let addresses =
                (host, port).to_socket_addrs().map_err(about(format!("cannot look up {host}")))?;
            let mut stream = retry(|| TcpStream::connect(addresses.as_slice()))
                .map_err(about(format!("cannot reach {host}:{port}")))?;
            stream.write_all([secret, rank as u64].map(u64::to_be_bytes).as_flattened())?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(PATIENCE + 2 * period))?;
            mesh.to.insert(other, stream);
        }
        while let Some(missing) =
            others().find(|&other| sends(other, rank) && !mesh.from.contains_key(&other))
        {
            let accept = || {
                let (mut stream, _) = listener.accept()?;
                let mut said = [[0; 8]; 2];
                stream.set_read_timeout(Some(Duration::from_secs(5)))?;
                stream.read_exact(said.as_flattened_mut())?;
                stream.set_read_timeout(Some(PATIENCE + 2 * period))?;
                match said.map(u64::from_be_bytes) {
                    [theirs, other] if theirs == secret => Ok((other as usize, stream)),
                    _ => Err(io::Error::other("another job called")),
                }
            };
            mesh.from.extend([
                retry(accept).map_err(about(format!("{} did not call", hosts[missing])))?
            ]);
        }
        Ok(mesh)
    }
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
