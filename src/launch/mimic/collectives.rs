//! Sums over all ranks, modulo 256, in three patterns. A rate is in bytes a second for each flow;
//! with none, the network sets the pace.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::thread::{ScopedJoinHandle, scope};
use std::time::{Duration, Instant};

use super::mesh::Mesh;

const PIECE_BYTES: usize = 64 << 10;

impl Mesh {
    fn next(&self) -> &TcpStream {
        &self.to[&((self.rank + 1) % self.size)]
    }

    fn previous(&self) -> &TcpStream {
        &self.from[&((self.rank + self.size - 1) % self.size)]
    }

    /// Returns on each rank once rank 0 has called it. As in a real collective, no one sends
    /// before the gated rank is ready.
    pub(super) fn follow_leader(&self) -> io::Result<()> {
        if self.rank > 0 {
            self.previous().read_exact(&mut [0])?;
        }
        if self.rank + 1 < self.size {
            self.next().write_all(&[0])?;
        }
        Ok(())
    }

    /// Each chunk goes round once gathering its sum, and once more handing it out. The length of
    /// `data` is a multiple of the number of ranks.
    pub(super) fn ring(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        let (size, chunk) = (self.size, data.len() / self.size);
        let range = |index: usize| index * chunk..(index + 1) * chunk;
        for step in 0..2 * (size - 1) {
            let sent = (self.rank + 2 * size - step) % size;
            let ranges = [range(sent), range((sent + size - 1) % size)];
            let [outgoing, incoming] = data.get_disjoint_mut(ranges).map_err(io::Error::other)?;
            scope(|scope| {
                let sender = scope.spawn(|| send(self.next(), outgoing.chunks(PIECE_BYTES), rate));
                if step < size - 1 {
                    add(self.previous(), incoming)
                } else {
                    self.previous().read_exact(incoming)
                }?;
                join([sender])
            })?;
        }
        Ok(())
    }

    /// Rank 0 sums each piece as it has it from all, and sends it back at once.
    pub(super) fn parameter_server(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        if self.rank > 0 {
            let own = data.to_vec();
            return scope(|scope| {
                let sender = scope.spawn(|| send(&self.to[&0], own.chunks(PIECE_BYTES), rate));
                (&self.from[&0]).read_exact(data)?;
                join([sender])
            });
        }
        scope(|scope| {
            let sender = |stream| {
                let (pieces, queue) = mpsc::channel::<Arc<[u8]>>();
                (pieces, scope.spawn(move || send(stream, queue, rate)))
            };
            let (queues, senders): (Vec<_>, Vec<_>) = self.to.values().map(sender).unzip();
            for piece in data.chunks_mut(PIECE_BYTES) {
                self.from.values().try_for_each(|stream| add(stream, piece))?;
                let sum: Arc<[u8]> = Arc::from(&*piece);
                queues.iter().for_each(|queue| _ = queue.send(sum.clone()));
            }
            drop(queues);
            join(senders)
        })
    }

    /// Every rank sends every other its chunk, and sums its own chunk alone.
    pub(super) fn all_to_all(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        let chunk = data.len() / self.size;
        let mut chunks: Vec<&mut [u8]> = data.chunks_mut(chunk).collect();
        let own = chunks.remove(self.rank);
        scope(|scope| {
            let outgoing = self.to.values().zip(&chunks);
            let senders: Vec<_> = outgoing
                .map(|(to, chunk)| scope.spawn(move || send(to, chunk.chunks(PIECE_BYTES), rate)))
                .collect();
            for piece in own.chunks_mut(PIECE_BYTES) {
                self.from.values().try_for_each(|stream| add(stream, piece))?;
            }
            join(senders)
        })
    }
}

fn add(mut stream: &TcpStream, sums: &mut [u8]) -> io::Result<()> {
    let mut terms = [0; PIECE_BYTES];
    for sums in sums.chunks_mut(PIECE_BYTES) {
        stream.read_exact(&mut terms[..sums.len()])?;
        sums.iter_mut().zip(&terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
    }
    Ok(())
}

fn send(
    mut stream: &TcpStream,
    pieces: impl IntoIterator<Item: AsRef<[u8]>>,
    rate: Option<f64>,
) -> io::Result<()> {
    let mut due = Instant::now();
    pieces.into_iter().try_for_each(|piece| {
        if let Some(rate) = rate {
            due += Duration::from_secs_f64(piece.as_ref().len() as f64 / rate);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        stream.write_all(piece.as_ref())
    })
}

fn join<'a>(
    senders: impl IntoIterator<Item = ScopedJoinHandle<'a, io::Result<()>>>,
) -> io::Result<()> {
    senders.into_iter().try_for_each(|sender| sender.join().expect("sending does not panic"))
}
