//! When a job holds back for its neighbours, and what it tells them.
//!
//! ```text
//! gate --marks--> this job's leader <--announcements--> its peers' leaders
//!      <--holds--
//! ```
//!
//! With each piece that it begins, a job announces its rank. When it holds back or its burst ends,
//! it announces that it is silent, so no two jobs wait for each other. An announcement lapses by
//! itself, and an iteration's holds are bounded. [`account`] checks that all this pays.
//!
//! A job also announces itself at each gate. So a neighbour that does not know it yet can ask the
//! controller at once, and one that hears nothing at all can tell that something is in the way.

mod account;
mod outline;

use std::time::Duration;

use account::{Account, Lap};
use outline::Outline;
use stagger_gate::Mark;

use crate::message::{Announcement, YieldLease};
use crate::pace::yielding::precedence::{Precedence, gives_way};
use crate::pace::{MAX_PEERS, NoYield};

/// An announcement lasts for so many times its piece, which contention may stretch, and a little.
const LASTS: f64 = 2.5;
const LATENCY_MS: f64 = 2.0;
/// Within a burst, the gate's marks can wait for this share of a piece, or half the latency.
const PATIENCE: f64 = 0.5;
/// An announcement whose number is at most so far behind the last has been overtaken.
const OVERTAKEN: u32 = 64;
/// The weight of the last iteration in the job's period.
const RECENT: f64 = 0.1;
/// After so many laps with no piece, the gate is taken to mark none.
const LAPS_WITHOUT_PIECES: u32 = 8;
/// After so long in laps that were delayed by this share, with no word from a peer, none is expected.
const UNHEARD_POLLS: u32 = 3;
const UNHEARD_LAPS: f64 = 32.0;
const DELAYED: f64 = 0.05;

struct Peer {
    job: u32,
    number: Option<u32>,
    rank: f64,
    sending_until_ms: f64,
}

/// The iteration that is under way.
#[derive(Default)]
struct Current {
    begun_ms: f64,
    yields: bool,
    sending_ms: f64,
    held_ms: f64,
    /// What it may hold back in all.
    bound_ms: f64,
}

#[derive(Clone, Copy, Default)]
enum Gate {
    #[default]
    Idle,
    Holding {
        ready_ms: f64,
    },
    Sending {
        ready_ms: f64,
        begun_ms: f64,
    },
}

#[derive(Default)]
pub(super) struct Yielder {
    peers: Vec<Peer>,
    free_stretch: f64,
    until_ms: f64,
    outline: Outline,
    account: Account,
    precedence: Precedence,
    current: Option<Current>,
    gate: Gate,
    number: u32,
    /// When its own last announcement lapses; 0 if that said that it is silent.
    announced_until_ms: f64,
    laps_without_pieces: u32,
    unheard_ms: f64,
    /// When it last stopped holding back.
    pub held_at_ms: f64,
    /// How long it has held back since this was last taken.
    pub held_ms: f64,
}

impl Yielder {
    pub(super) fn follow(&mut self, lease: Option<&YieldLease>) {
        let jobs =
            || lease.iter().flat_map(|lease| &lease.peers).take(MAX_PEERS).map(|peer| peer.job);
        if !jobs().eq(self.peers.iter().map(|peer| peer.job)) {
            let peer = |job| Peer { job, number: None, rank: 0.0, sending_until_ms: 0.0 };
            self.peers = jobs().map(peer).collect();
            self.account.reopen();
            (self.current, self.unheard_ms) = (None, 0.0);
        }
        self.free_stretch = lease.map_or(1.0, |lease| lease.free_stretch);
        self.until_ms = lease.map_or(0.0, |lease| lease.until_ms as f64);
    }

    pub(super) fn listens(&self, now_ms: f64) -> bool {
        now_ms < self.until_ms
    }

    pub(super) fn has_peers(&self, now_ms: f64) -> bool {
        !self.peers.is_empty() && self.listens(now_ms)
    }

    /// Every gate has a pulse, even one that is too old to know of marks.
    pub(super) fn note_pulse(&mut self, now_ms: f64) {
        match self.has_peers(now_ms) {
            true => self.laps_without_pieces += 1,
            false => self.current = None,
        }
    }

    /// Why the job is of no use as a peer, or has no use for its own.
    pub(super) fn objection(&self, poll: Duration) -> Option<NoYield> {
        let patience_ms = (UNHEARD_POLLS * poll).as_millis() as f64;
        if self.laps_without_pieces > LAPS_WITHOUT_PIECES {
            Some(NoYield::NoPieces)
        } else if self.unheard_ms > patience_ms.max(UNHEARD_LAPS * self.precedence.period_ms) {
            Some(NoYield::Unheard)
        } else {
            self.account.has_failed().then_some(NoYield::DidNotPay)
        }
    }

    pub(super) fn hear(&mut self, now_ms: f64, word: Announcement) {
        let Some(peer) = self.peers.iter_mut().find(|peer| peer.job == word.job) else { return };
        if peer.number.is_none_or(|last| last.wrapping_sub(word.number) > OVERTAKEN) {
            (peer.number, peer.rank) = (Some(word.number), word.rank.into());
            peer.sending_until_ms = now_ms + f64::from(word.lasts_ms);
            self.unheard_ms = 0.0;
        }
    }

    /// Returns what the job is to announce.
    pub(super) fn mark(&mut self, job: u32, mark: Mark, at_ms: f64) -> Option<Announcement> {
        let piece = self.outline.ahead(0);
        let mut word =
            Announcement { job, number: self.number.wrapping_add(1), rank: 0.0, lasts_ms: 0.0 };
        match (mark, self.gate) {
            (Mark::Lap, _) => self.turn_lap(at_ms),
            (Mark::Hold, _) => self.gate = Gate::Holding { ready_ms: at_ms },
            (Mark::Begin, gate) => {
                let ready_ms =
                    if let Gate::Holding { ready_ms } = gate { ready_ms.min(at_ms) } else { at_ms };
                self.gate = Gate::Sending { ready_ms, begun_ms: at_ms };
                self.laps_without_pieces = 0;
                let current = self.current.as_mut()?;
                current.held_ms += at_ms - ready_ms;
                self.held_ms += at_ms - ready_ms;
                self.held_at_ms = if ready_ms < at_ms { at_ms } else { self.held_at_ms };
                let piece = piece.filter(|_| current.yields)?;
                word.rank = self.precedence.rank(piece.left_ms) as f32;
                word.lasts_ms = (LASTS * piece.length_ms + LATENCY_MS) as f32;
            }
            (Mark::End, Gate::Sending { ready_ms, begun_ms }) => {
                let ended_ms = at_ms.max(begun_ms);
                self.gate = Gate::Idle;
                self.outline.note(ready_ms, begun_ms, ended_ms);
                let current = self.current.as_mut()?;
                current.sending_ms += ended_ms - ready_ms;
                piece.filter(|piece| piece.followers == 0)?;
            }
            (Mark::End, _) => {}
        }
        let until_ms = if word.lasts_ms > 0.0 { at_ms + f64::from(word.lasts_ms) } else { 0.0 };
        let before_ms = std::mem::replace(&mut self.announced_until_ms, until_ms);
        (before_ms > 0.0 || until_ms > 0.0 || mark == Mark::Lap).then(|| {
            self.number = word.number;
            word
        })
    }

    /// Only a change between sending and silence is urgent. To wake the leader for every mark would
    /// cost the gate more than all else that it does.
    pub(super) fn patience(&self, now_ms: f64) -> (usize, Duration) {
        if !self.current.as_ref().is_some_and(|current| current.yields) {
            return (usize::MAX, Duration::MAX);
        }
        let Some(piece) = self.outline.ahead(0).filter(|_| now_ms < self.announced_until_ms) else {
            return (0, Duration::MAX);
        };
        let marks = 2 * piece.followers + usize::from(matches!(self.gate, Gate::Idle));
        let wait_ms = (PATIENCE * piece.length_ms).max(LATENCY_MS / 2.0);
        // The last announcement may have been for a much shorter piece.
        let wait_ms = wait_ms.min(self.announced_until_ms - now_ms);
        (marks, Duration::try_from_secs_f64(wait_ms / 1000.0).unwrap_or(Duration::MAX))
    }

    /// The time until which the gate is to hold its next piece; 0 if it may go.
    pub(super) fn hold_until_ms(&self, now_ms: f64) -> f64 {
        let Some(current) = self.current.as_ref().filter(|current| current.yields) else {
            return 0.0;
        };
        let mut senders =
            self.peers.iter().filter(|peer| peer.sending_until_ms > now_ms).peekable();
        let (ahead, waited_ms) = match self.gate {
            Gate::Idle => (0, 0.0),
            Gate::Holding { ready_ms } => (0, (now_ms - ready_ms).max(0.0)),
            Gate::Sending { .. } => (1, 0.0),
        };
        let Some(piece) = senders.peek().and_then(|_| self.outline.ahead(ahead)) else {
            return 0.0;
        };
        let rank = self.precedence.rank(piece.left_ms);
        let first = senders.filter(|peer| gives_way(rank, peer.rank));
        let until_ms = first.map(|peer| peer.sending_until_ms).fold(0.0, f64::max);
        let until_ms = until_ms
            .min(now_ms + current.bound_ms - current.held_ms - waited_ms)
            .min(self.until_ms);
        if until_ms > now_ms { until_ms } else { 0.0 }
    }

    fn turn_lap(&mut self, at_ms: f64) {
        // A gate that was killed as it held back has a successor, whose start is no hold.
        if let Gate::Holding { .. } = self.gate {
            self.gate = Gate::Idle;
        }
        // The first lap with these peers began before their pieces were marked.
        let whole = self.current.take().filter(|lap| at_ms > lap.begun_ms && lap.sending_ms > 0.0);
        match whole {
            Some(lap) => {
                self.outline.learn();
                self.book(&lap, at_ms - lap.begun_ms);
            }
            None => self.outline.forget_lap(),
        }
        let (own_ms, period_ms) = (self.outline.sending_ms(), self.precedence.period_ms);
        self.precedence.debt = self.account.debt;
        self.current = Some(Current {
            begun_ms: at_ms,
            yields: own_ms > 0.0 && self.account.allows_yielding(),
            // Twice what sharing the links could cost it, as it may owe its peers a turn.
            bound_ms: (2.0 * own_ms * self.peers.len() as f64).min(period_ms),
            ..Current::default()
        });
    }

    fn book(&mut self, lap: &Current, length_ms: f64) {
        let own_ms = self.outline.sending_ms();
        let (delay_ms, period_ms) = (lap.sending_ms - own_ms, &mut self.precedence.period_ms);
        // A pause, as for a checkpoint, must not pass for a long period.
        let alone_ms = (length_ms - delay_ms).max(own_ms);
        *period_ms = match *period_ms {
            known_ms if known_ms == 0.0 || alone_ms < known_ms / 2.0 => alone_ms,
            known_ms => known_ms + RECENT * (alone_ms.min(2.0 * known_ms) - known_ms),
        };
        let booked = Lap { sending_ms: lap.sending_ms, held_ms: lap.yields.then_some(lap.held_ms) };
        self.account.book(booked, *period_ms, own_ms, self.free_stretch * own_ms);
        self.unheard_ms +=
            if delay_ms > DELAYED * *period_ms { length_ms.min(2.0 * *period_ms) } else { 0.0 };
    }
}
