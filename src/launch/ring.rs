//! A ring all-reduce over TCP.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// How long a neighbour may take to appear, or stay silent beyond a period.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_millis(20);
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Ring {
    rank: usize,
    size: usize,
    next: TcpStream,
    previous: TcpStream,
}

impl Ring {
    /// Rank `r` listens on `port + r`, so that ranks may share a host. `secret` tells this job's
    /// connections from those of a job that happens to use the same port.
    pub fn connect(
        hosts: &[String],
        rank: usize,
        port: u16,
        secret: u64,
        period: Duration,
    ) -> io::Result<Self> {
        let size = hosts.len();
        let port_of = |rank: usize| port.wrapping_add((rank % 64) as u16);
        let about = |what: String| {
            move |error: io::Error| io::Error::new(error.kind(), format!("{what}: {error}"))
        };
        let listener = TcpListener::bind(("0.0.0.0", port_of(rank)))
            .map_err(about(format!("cannot listen on port {}", port_of(rank))))?;
        listener.set_nonblocking(true)?;

        let (host, next_port) = (&hosts[(rank + 1) % size], port_of((rank + 1) % size));
        let addresses = (host.as_str(), next_port)
            .to_socket_addrs()
            .map_err(about(format!("cannot look up {host}")))?;
        let mut next = retry(|| TcpStream::connect(addresses.as_slice()))
            .map_err(about(format!("cannot reach {host}:{next_port}")))?;
        next.write_all(&secret.to_be_bytes())?;
        let previous = retry(|| {
            let (mut stream, _) = listener.accept()?;
            let mut said = [0; 8];
            stream.set_read_timeout(Some(Duration::from_secs(5)))?;
            stream.read_exact(&mut said)?;
            if said == secret.to_be_bytes() {
                Ok(stream)
            } else {
                Err(io::Error::other("another job called"))
            }
        })
        .map_err(about(format!("{} did not call", hosts[(rank + size - 1) % size])))?;
        next.set_nodelay(true)?;
        next.set_write_timeout(Some(PATIENCE + 2 * period))?;
        previous.set_read_timeout(Some(PATIENCE + 2 * period))?;
        Ok(Self { rank, size, next, previous })
    }

    /// Returns on each rank once rank 0 has called it. As in a real collective, no one sends
    /// before the gated rank is ready.
    pub fn follow_leader(&mut self) -> io::Result<()> {
        if self.rank > 0 {
            self.previous.read_exact(&mut [0])?;
        }
        if self.rank + 1 < self.size {
            self.next.write_all(&[0])?;
        }
        Ok(())
    }

    /// Returns once every rank has called it.
    pub fn barrier(&mut self) -> io::Result<()> {
        self.all_reduce(&mut vec![0; self.size], None)
    }

    /// Sums `data`, whose length is a multiple of the ring's size, over all ranks, modulo 256.
    pub fn all_reduce(&mut self, data: &mut [u8], bytes_per_s: Option<f64>) -> io::Result<()> {
        let (size, chunk) = (self.size, data.len() / self.size);
        let mut piece = vec![0; PIECE_BYTES];
        // Each chunk goes round once gathering its sum, and once more handing it out.
        for step in 0..2 * (size - 1) {
            let sent = (self.rank + 2 * size - step) % size;
            let range = |index: usize| index * chunk..(index + 1) * chunk;
            let [outgoing, incoming] = data
                .get_disjoint_mut([range(sent), range((sent + size - 1) % size)])
                .map_err(io::Error::other)?;
            std::thread::scope(|scope| {
                let sender = scope.spawn(|| send(&self.next, outgoing, bytes_per_s));
                for own in incoming.chunks_mut(PIECE_BYTES) {
                    if step < size - 1 {
                        (&self.previous).read_exact(&mut piece[..own.len()])?;
                        own.iter_mut()
                            .zip(&piece)
                            .for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
                    } else {
                        (&self.previous).read_exact(own)?;
                    }
                }
                sender.join().expect("sending does not panic")
            })?;
        }
        Ok(())
    }
}

fn send(mut stream: &TcpStream, data: &[u8], bytes_per_s: Option<f64>) -> io::Result<()> {
    let Some(rate) = bytes_per_s else { return stream.write_all(data) };
    let mut due = Instant::now();
    data.chunks(PIECE_BYTES).try_for_each(|piece| {
        due += Duration::from_secs_f64(piece.len() as f64 / rate);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        stream.write_all(piece)
    })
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
