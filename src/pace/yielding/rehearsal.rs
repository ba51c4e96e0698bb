//! The predicted iteration times of jobs that yield.
//!
//! Who waits for whom depends on the order of events, which no formula follows. So the group is
//! played through, piece by piece, with noise from a fixed seed and with notices that take no time.

use super::precedence::{ALLOWANCE, MAX_DEBT, Precedence, gives_way};
use crate::base::budget::Budget;
use crate::pace::group::{Group, Mask};
use crate::profile::noise::Noise;

/// The iterations of the slowest job that yields: as many as are wanted, and the least that will do.
const LAPS: f64 = 200.0;
const LEAST_LAPS: f64 = 25.0;
/// A job that is owed more cannot be repaid. In periods.
const MOST_OWED: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Computing,
    Holding,
    Sending,
}

struct Player {
    state: State,
    burst: usize,
    /// Of this burst, with the one that it is at.
    pieces_left: u32,
    /// While it sends: the work that was left at `since_ms`, and the factor on its time.
    left_ms: f64,
    since_ms: f64,
    stretch: f64,
    rank: f64,
    precedence: Precedence,
    noise: Noise,
    /// Before each burst of this iteration.
    gaps_ms: Vec<f64>,
    /// When the burst would end if it met no one, and the delay of the bursts before it.
    due_ms: f64,
    delay_ms: f64,
    laps: f64,
    all_delay_ms: f64,
}

struct Stage<'a> {
    group: &'a Group<'a>,
    peers: &'a [Vec<usize>],
    /// For each job, the mean compute time before each burst.
    gaps_ms: Vec<Vec<f64>>,
    players: Vec<Player>,
    /// When each job's state next changes by itself.
    next_ms: Vec<f64>,
    now_ms: f64,
}

/// The mean iteration of each job, if it yields with `peers`. It takes about `units` of work at
/// most, and gives `None` if that is too little.
pub(super) fn rehearse(group: &Group, peers: &[Vec<usize>], units: u64) -> Option<Vec<f64>> {
    let yielders = || group.jobs().filter(|&job| !peers[job].is_empty());
    let work = |job: usize| 6 + group.jobs().len() / 6 + 2 * group.neighbours[job].len();
    let mut stage = Stage::new(group, peers);
    let work_a_ms = |job: usize| {
        let events = group.demand(job).bursts.len() * (1 + stage.pieces(job) as usize);
        (events * work(job)) as f64 / group.demand(job).period_ms
    };
    let longest_ms = yielders().map(|job| group.unpaced_ms[job]).fold(0.0, f64::max);
    let affordable_ms = units as f64 / group.jobs().map(work_a_ms).sum::<f64>();
    if affordable_ms < LEAST_LAPS * longest_ms {
        return None;
    }
    // Without noise that happens to shorten every iteration, this one never runs out.
    let budget = Budget::new(2 * units);
    while stage.now_ms < affordable_ms.min(LAPS * longest_ms) {
        let (job, &at_ms) = stage.next_ms.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1))?;
        if at_ms.is_infinite() || !budget.afford(work(job)) || group.budget.is_overdrawn() {
            return None;
        }
        group.budget.spend(work(job));
        stage.now_ms = at_ms;
        stage.step(job);
    }
    let mean_ms = |(job, player): (usize, &Player)| {
        let alone_ms = group.demand(job).period_ms + group.pacing.stragglers.mean_ms();
        alone_ms + player.all_delay_ms / player.laps.max(1.0)
    };
    Some(stage.players.iter().enumerate().map(mean_ms).collect())
}

impl<'a> Stage<'a> {
    fn new(group: &'a Group<'a>, peers: &'a [Vec<usize>]) -> Self {
        let gaps_ms = |job: usize| {
            let demand = group.demand(job);
            let last_ms = demand.bursts.last().map_or(0.0, |last| last.start_ms + last.length_ms);
            let mut free_from_ms = last_ms - demand.period_ms;
            let gap = |burst: &crate::profile::LinkBurst| {
                let end_ms = burst.start_ms + burst.length_ms;
                (burst.start_ms - std::mem::replace(&mut free_from_ms, end_ms)).max(0.0)
            };
            demand.bursts.iter().map(gap).collect::<Vec<_>>()
        };
        let gaps_ms: Vec<_> = group.jobs().map(gaps_ms).collect();
        let mut seeds = fastrand::Rng::with_seed(0);
        let player = |job: usize| Player {
            state: State::Computing,
            burst: 0,
            pieces_left: 0,
            left_ms: 0.0,
            since_ms: 0.0,
            stretch: 1.0,
            rank: 0.0,
            precedence: Precedence {
                period_ms: group.demand(job).period_ms,
                ..Precedence::default()
            },
            noise: Noise::new(seeds.u64(..), group.demand(job).jitter, group.pacing.stragglers),
            gaps_ms: gaps_ms[job].clone(),
            due_ms: 0.0,
            delay_ms: 0.0,
            laps: 0.0,
            all_delay_ms: 0.0,
        };
        let mut players: Vec<Player> = group.jobs().map(player).collect();
        let first_ms = |player: &mut Player| match player.gaps_ms.len() {
            0 => f64::INFINITY,
            _ => player.noise.phase() * player.precedence.period_ms,
        };
        let next_ms = players.iter_mut().map(first_ms).collect();
        Self { group, peers, gaps_ms, players, next_ms, now_ms: 0.0 }
    }

    fn pieces(&self, job: usize) -> u32 {
        if self.peers[job].is_empty() { 1 } else { self.group.demand(job).pieces }
    }

    fn piece_ms(&self, job: usize) -> f64 {
        self.group.demand(job).bursts[self.players[job].burst].length_ms
            / f64::from(self.pieces(job))
    }

    fn step(&mut self, job: usize) {
        let (pieces, piece_ms) = (self.pieces(job), self.piece_ms(job));
        let player = &mut self.players[job];
        let was_sending = player.state == State::Sending;
        if was_sending {
            player.pieces_left -= 1;
        } else {
            (player.pieces_left, player.due_ms) =
                (pieces, self.now_ms + f64::from(pieces) * piece_ms);
        }
        match player.pieces_left {
            0 => self.end_burst(job),
            _ => _ = self.try_piece(job),
        }
        if was_sending != (self.players[job].state == State::Sending) {
            self.share_around(job);
        }
        for &peer in &self.peers[job] {
            if self.players[peer].state == State::Holding && self.try_piece(peer) {
                self.share_around(peer);
            }
        }
    }

    /// Returns whether the piece goes.
    fn try_piece(&mut self, job: usize) -> bool {
        let (piece_ms, player) = (self.piece_ms(job), &self.players[job]);
        let left_ms = f64::from(player.pieces_left) * piece_ms;
        let delay_ms = player.delay_ms + self.now_ms + left_ms - player.due_ms;
        let rank = player.precedence.rank(left_ms);
        let yields = |player: &Player| player.precedence.debt < MAX_DEBT;
        let peers = self.peers[job].iter().map(|&peer| &self.players[peer]);
        let mut senders = peers.filter(|peer| peer.state == State::Sending && yields(peer));
        let holds = yields(player)
            && delay_ms < player.precedence.period_ms
            && senders.any(|peer| gives_way(rank, peer.rank));
        let stretch = self.stretch(job);
        let player = &mut self.players[job];
        (player.rank, player.left_ms, player.since_ms, player.stretch) =
            (rank, piece_ms, self.now_ms, stretch);
        (player.state, self.next_ms[job]) = match holds {
            true => (State::Holding, f64::INFINITY),
            false => (State::Sending, self.now_ms + piece_ms * stretch),
        };
        !holds
    }

    fn end_burst(&mut self, job: usize) {
        let (group, player) = (self.group, &mut self.players[job]);
        player.delay_ms += self.now_ms - player.due_ms;
        (player.state, player.burst) =
            (State::Computing, (player.burst + 1) % player.gaps_ms.len());
        if player.burst == 0 {
            let (delay_ms, precedence) =
                (std::mem::take(&mut player.delay_ms), &mut player.precedence);
            let lap_ms = precedence.period_ms + delay_ms + group.pacing.stragglers.mean_ms();
            let owed = (lap_ms - group.unpaced_ms[job]) / precedence.period_ms - ALLOWANCE;
            precedence.debt = (precedence.debt + owed).clamp(0.0, MOST_OWED);
            (player.laps, player.all_delay_ms) =
                (player.laps + 1.0, player.all_delay_ms + delay_ms);
            player.gaps_ms.clear();
            player.gaps_ms.extend(player.noise.iteration(&self.gaps_ms[job]));
        }
        self.next_ms[job] = self.now_ms + player.gaps_ms[player.burst];
    }

    fn stretch(&self, job: usize) -> f64 {
        let contest = &self.group.contests[job][self.players[job].burst];
        let sending = contest.rivals.iter().enumerate().filter(|(_, rival)| {
            let other = &self.players[rival.job];
            other.state == State::Sending && other.burst == rival.burst
        });
        contest.stretch(sending.fold(0, |all: Mask, (bit, _)| all | 1 << bit), self.group.budget)
    }

    /// A job has begun or ceased to send.
    fn share_around(&mut self, job: usize) {
        for &other in &self.group.neighbours[job] {
            if self.players[other].state == State::Sending {
                let stretch = self.stretch(other);
                let player = &mut self.players[other];
                player.left_ms =
                    (player.left_ms - (self.now_ms - player.since_ms) / player.stretch).max(0.0);
                (player.since_ms, player.stretch) = (self.now_ms, stretch);
                self.next_ms[other] = self.now_ms + player.left_ms * stretch;
            }
        }
    }
}
