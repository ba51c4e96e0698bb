//! Sums within a group of ranks, modulo 256, in four patterns. A rate is in bytes a second for each
//! flow; with none, the network sets the pace.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread::{ScopedJoinHandle, scope};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::mesh::Mesh;

const BLOCK_BYTES: usize = 64 << 10;

/// Ranks that exchange among themselves on one rail. Here a rank is a place among the members.
pub(super) struct Group<'a> {
    pub mesh: &'a Mesh,
    /// Their ranks in the job.
    pub members: &'a [usize],
    pub rank: usize,
}

impl Group<'_> {
    fn size(&self) -> usize {
        self.members.len()
    }

    fn to(&self, rank: usize) -> &TcpStream {
        &self.mesh.to[&self.members[rank]]
    }

    fn from(&self, rank: usize) -> &TcpStream {
        &self.mesh.from[&self.members[rank]]
    }

    fn next(&self) -> &TcpStream {
        self.to((self.rank + 1) % self.size())
    }

    fn previous(&self) -> &TcpStream {
        self.from((self.rank + self.size() - 1) % self.size())
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        (0..self.size()).filter(|&rank| rank != self.rank)
    }

    /// Returns on each rank once rank 0 has called it. As in a real collective, no one sends
    /// before the gated rank is ready.
    pub(super) fn follow_leader(&self) -> io::Result<()> {
        if self.rank > 0 {
            self.previous().read_exact(&mut [0])?;
        }
        if self.rank + 1 < self.size() {
            self.next().write_all(&[0])?;
        }
        Ok(())
    }

    /// Each chunk goes round once gathering its sum, and once more handing it out. A byte is passed
    /// on as soon as it has come, so the link never idles. The length of `data` is a multiple of the
    /// number of ranks.
    pub(super) fn ring(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        let (size, chunk) = (self.size(), data.len() / self.size());
        let (mut next, mut previous) = (self.next(), self.previous());
        // Where the stream that a rank sends has these bytes, as far as they are in one chunk.
        let place = |rank: usize, from: usize, to: usize| {
            let start = (rank + 2 * size - from / chunk) % size * chunk + from % chunk;
            start..start + (to - from).min(chunk - from % chunk).min(BLOCK_BYTES)
        };
        let moved = |result: io::Result<usize>| match result {
            Ok(0) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            other => other,
        };
        let (all, mut sent, mut received) = (2 * (size - 1) * chunk, 0, 0);
        let (start, patience, mut terms) =
            (Instant::now(), previous.read_timeout()?, [0; BLOCK_BYTES]);
        [next, previous].iter().try_for_each(|stream| stream.set_nonblocking(true))?;
        while sent.min(received) < all {
            let outgoing = place(self.rank, sent, all.min(chunk + received));
            let due =
                rate.map(|rate| Duration::from_secs_f64((sent + outgoing.len()) as f64 / rate));
            let pause = due
                .and_then(|due| due.checked_sub(start.elapsed()))
                .filter(|_| !outgoing.is_empty());
            let (sends, receives) = (!outgoing.is_empty() && pause.is_none(), received < all);
            let wishes =
                [(next, PollFlags::POLLOUT, sends), (previous, PollFlags::POLLIN, receives)];
            let wishes = wishes.into_iter().filter(|wish| wish.2);
            let mut wishes: Vec<_> =
                wishes.map(|wish| PollFd::new(wish.0.as_fd(), wish.1)).collect();
            if ppoll(&mut wishes, pause.or(patience).map(Into::into), None) == Ok(0)
                && pause.is_none()
            {
                return Err(io::ErrorKind::TimedOut.into());
            }
            if sends {
                sent += moved(next.write(&data[outgoing]))?;
            }
            if receives {
                let incoming = &mut data[place(self.rank + size - 1, received, all)];
                let count = moved(previous.read(&mut terms[..incoming.len()]))?;
                if received < all / 2 {
                    add_to(incoming, &terms[..count]);
                } else {
                    incoming[..count].copy_from_slice(&terms[..count]);
                }
                received += count;
            }
        }
        [next, previous].iter().try_for_each(|stream| stream.set_nonblocking(false))
    }

    /// Rank 0 sums each block as it has it from all, and sends it back at once.
    pub(super) fn parameter_server(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        if self.rank > 0 {
            let own = data.to_vec();
            return scope(|scope| {
                let sender = scope.spawn(|| send(self.to(0), own.chunks(BLOCK_BYTES), rate));
                self.from(0).read_exact(data)?;
                join([sender])
            });
        }
        scope(|scope| {
            let sender = |rank| {
                let (blocks, queue) = mpsc::channel::<Arc<[u8]>>();
                (blocks, scope.spawn(move || send(self.to(rank), queue, rate)))
            };
            let (queues, senders): (Vec<_>, Vec<_>) = self.others().map(sender).unzip();
            for block in data.chunks_mut(BLOCK_BYTES) {
                self.others().try_for_each(|rank| add(self.from(rank), block))?;
                let sum: Arc<[u8]> = Arc::from(&*block);
                queues.iter().for_each(|queue| _ = queue.send(sum.clone()));
            }
            drop(queues);
            join(senders)
        })
    }

    /// Every rank sends every other its chunk, and sums its own chunk alone.
    pub(super) fn all_to_all(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        let chunk = data.len() / self.size();
        let mut chunks: Vec<&mut [u8]> = data.chunks_mut(chunk).collect();
        let own = chunks.remove(self.rank);
        scope(|scope| {
            let outgoing = self.others().map(|rank| self.to(rank)).zip(&chunks);
            let senders: Vec<_> = outgoing
                .map(|(to, chunk)| scope.spawn(move || send(to, chunk.chunks(BLOCK_BYTES), rate)))
                .collect();
            for block in own.chunks_mut(BLOCK_BYTES) {
                self.others().try_for_each(|rank| add(self.from(rank), block))?;
            }
            join(senders)
        })
    }

    /// Every rank sends all of its data to the ranks before and after it, and adds theirs. The last
    /// and the first are no neighbours.
    pub(super) fn pipeline(&self, data: &mut [u8], rate: Option<f64>) -> io::Result<()> {
        let neighbours: Vec<_> =
            self.others().filter(|rank| rank.abs_diff(self.rank) == 1).collect();
        let own = &data.to_vec();
        scope(|scope| {
            let sender =
                |&rank| scope.spawn(move || send(self.to(rank), own.chunks(BLOCK_BYTES), rate));
            let senders: Vec<_> = neighbours.iter().map(sender).collect();
            for block in data.chunks_mut(BLOCK_BYTES) {
                neighbours.iter().try_for_each(|&rank| add(self.from(rank), block))?;
            }
            join(senders)
        })
    }
}

fn add(mut stream: &TcpStream, sums: &mut [u8]) -> io::Result<()> {
    let mut terms = [0; BLOCK_BYTES];
    for sums in sums.chunks_mut(BLOCK_BYTES) {
        stream.read_exact(&mut terms[..sums.len()])?;
        add_to(sums, &terms);
    }
    Ok(())
}

fn add_to(sums: &mut [u8], terms: &[u8]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
}

fn send(
    mut stream: &TcpStream,
    blocks: impl IntoIterator<Item: AsRef<[u8]>>,
    rate: Option<f64>,
) -> io::Result<()> {
    let mut due = Instant::now();
    blocks.into_iter().try_for_each(|block| {
        if let Some(rate) = rate {
            due += Duration::from_secs_f64(block.as_ref().len() as f64 / rate);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        stream.write_all(block.as_ref())
    })
}

pub(super) fn join<'a>(
    senders: impl IntoIterator<Item = ScopedJoinHandle<'a, io::Result<()>>>,
) -> io::Result<()> {
    senders.into_iter().try_for_each(|sender| sender.join().expect("sending does not panic"))
}
