//! The UDP socket through which a leader and its peers' leaders announce themselves.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use crate::agent::Event;
use crate::message::{Announcement, Peer, YieldLease};
use crate::pace::MAX_PEERS;

/// More datagrams than this in one window are a flood. The socket is then left unread for a while,
/// so that the kernel drops them, and what has waited in it is too old to believe.
const FLOOD: u32 = 1000;
const WINDOW: Duration = Duration::from_millis(100);
const DEAF: Duration = Duration::from_secs(2);

/// A token's peers, looked up.
#[derive(Clone, Default)]
pub(super) struct Addresses {
    port: u16,
    /// Each with its addresses, of which the first is written to.
    peers: Vec<(Peer, Vec<SocketAddr>)>,
}

impl Addresses {
    /// It waits for the name service, for the peers that are not among these.
    pub(super) fn renewed(&self, lease: &YieldLease) -> Self {
        let found = |peer: &Peer| {
            let known = self.peers.iter().find(|known| known.0 == *peer && !known.1.is_empty());
            known.cloned().unwrap_or_else(|| (peer.clone(), look_up(&peer.node, peer.port)))
        };
        Self { port: lease.port, peers: lease.peers.iter().take(MAX_PEERS).map(found).collect() }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.peers.iter().all(|peer| !peer.1.is_empty())
    }
}

pub(crate) fn look_up(node: &str, port: u16) -> Vec<SocketAddr> {
    (node, port).to_socket_addrs().into_iter().flatten().filter(SocketAddr::is_ipv4).collect()
}

/// A host may know itself by one loopback address, and send from another.
pub(crate) fn is_host(known: &SocketAddr, sender: &SocketAddr) -> bool {
    known.ip() == sender.ip() || known.ip().is_loopback() && sender.ip().is_loopback()
}

pub(crate) fn listen(port: u16) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
    socket.set_nonblocking(true).map(|()| socket)
}

pub(super) struct Peers {
    pub addresses: Addresses,
    socket: Option<UdpSocket>,
    /// When the window began, and the datagrams in it.
    window: (Instant, u32),
}

impl Peers {
    pub(super) fn new() -> Self {
        Self { addresses: Addresses::default(), socket: None, window: (Instant::now(), 0) }
    }

    /// Opens the port or closes it.
    pub(super) fn tend(&mut self, is_wanted: bool) -> io::Result<()> {
        let has_recovered = self.is_flooded() && self.window.0.elapsed() > DEAF;
        let is_right = |socket: &UdpSocket| {
            socket.local_addr().is_ok_and(|at| at.port() == self.addresses.port)
        };
        self.socket.take_if(|socket| !is_wanted || has_recovered || !is_right(socket));
        if is_wanted && self.socket.is_none() {
            (self.socket, self.window) = (Some(listen(self.addresses.port)?), (Instant::now(), 0));
        }
        Ok(())
    }

    pub(super) fn is_flooded(&self) -> bool {
        self.window.1 > FLOOD
    }

    /// What to wait on.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().filter(|_| !self.is_flooded()).map(AsFd::as_fd)
    }

    /// The next announcement. It counts only from the node and port that the token gives for its job.
    pub(super) fn receive(&mut self) -> Option<Event> {
        let mut bytes = [0; 64];
        while !self.is_flooded() {
            let (length, from) = self.socket.as_ref()?.recv_from(&mut bytes).ok()?;
            if self.window.0.elapsed() > WINDOW {
                self.window = (Instant::now(), 0);
            }
            self.window.1 += 1;
            let is_genuine = |word: &Announcement| {
                let peers = self.addresses.peers.iter().filter(|peer| peer.0.job == word.job);
                peers
                    .flat_map(|peer| &peer.1)
                    .any(|known| is_host(known, &from) && known.port() == from.port())
            };
            if let Some(word) = Announcement::parse(&bytes[..length]) {
                return Some(if is_genuine(&word) { Event::Peer(word) } else { Event::Stranger });
            }
        }
        None
    }

    pub(super) fn announce(&self, word: &Announcement) {
        let (Some(socket), bytes) = (&self.socket, word.bytes()) else { return };
        for address in self.addresses.peers.iter().filter_map(|peer| peer.1.first()) {
            let _ = socket.send_to(&bytes, address);
        }
    }
}
