//! What a pacer decides for one job, and why.

use serde::{Deserialize, Serialize};
use stagger_gate::Slot;

use super::JobId;

/// The most neighbours that one job yields with.
pub(crate) const MAX_PEERS: usize = 8;

/// What the planner last said about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub slot: Option<Slot>,
    /// The beat of its slot, if its pacer has beats.
    pub beat_ms: Option<u32>,
    pub reason: Reason,
    pub predicted_ms: f64,
    /// The prediction if no one were paced.
    pub unpaced_ms: f64,
    /// For a job that contends without taking turns: its traffic class, of which 0 goes first.
    pub class: Option<u8>,
    /// For a job that yields, and so has no slot.
    pub peers: Option<Peers>,
    /// For one that contends and does not, though yielding is on.
    pub no_yield: Option<NoYield>,
}

/// Whom a job yields with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peers {
    jobs: [Option<JobId>; MAX_PEERS],
    /// The predicted factor on its sending time if no one yields.
    pub free_stretch: f64,
}

impl Peers {
    pub fn new(jobs: impl IntoIterator<Item = JobId>, free_stretch: f64) -> Self {
        let mut jobs = jobs.into_iter().fuse();
        Self { jobs: std::array::from_fn(|_| jobs.next()), free_stretch }
    }

    pub fn jobs(self) -> impl Iterator<Item = JobId> {
        self.jobs.into_iter().flatten()
    }
}

impl Verdict {
    pub fn takes_turns(&self) -> bool {
        self.slot.is_some() || self.peers.is_some()
    }

    /// The jobs that it yields with.
    pub fn peer_jobs(self) -> impl Iterator<Item = JobId> {
        self.peers.into_iter().flat_map(Peers::jobs)
    }

    pub(crate) fn drop_peer(&mut self, peer: JobId) {
        let Some(peers) = self.peers else { return };
        let rest = Peers::new(peers.jobs().filter(|&job| job != peer), peers.free_stretch);
        *self = match rest.jobs().next() {
            Some(_) => Self { peers: Some(rest), ..*self },
            None => Self {
                no_yield: Some(NoYield::Crowded),
                ..Self::free(Reason::Crowded, self.unpaced_ms)
            },
        };
    }

    pub fn free(reason: Reason, unpaced_ms: f64) -> Self {
        Self {
            slot: None,
            beat_ms: None,
            reason,
            predicted_ms: unpaced_ms,
            unpaced_ms,
            class: None,
            peers: None,
            no_yield: None,
        }
    }
}

/// Why a job is paced or is not.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Paced,
    Yields,
    Alone,
    NoCapacities,
    Periods,
    NoGain,
    Loop,
    Policy,
    Lapsed,
    Unmeasured,
    Unconfirmed,
    RunsFree,
    Observed,
    Paused,
    Crowded,
    Control,
    #[default]
    #[serde(other)]
    Undecided,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Paced => "it takes turns with its neighbours",
            Self::Yields => "it yields, which is predicted to be best for the jobs together",
            Self::Alone => "no other job contends for its links",
            Self::NoCapacities => "stagger.toml gives no capacities",
            Self::Periods => "no neighbour that can be paced has a period that fits its own",
            Self::NoGain => "slots would not make it and its neighbours faster",
            Self::Loop => "its affinity graph has a loop, which the policy cannot solve",
            Self::Policy => "it has no tag, or the policy does not pace",
            Self::Lapsed => "its turns have lapsed: the controller no longer renews them",
            Self::Unmeasured => "it has not yet reported its profile",
            Self::Unconfirmed => "it never reported that it has a gate; is it under `stagger run`?",
            Self::RunsFree => "it found that pacing did not pay",
            Self::Observed => "stagger only observes its partition",
            Self::Paused => "the admin has paused stagger",
            Self::Crowded => "too many jobs share its links for turns to be planned",
            Self::Control => "the admin's experiment leaves it to Slurm",
            Self::Undecided => "the planner has not finished with it",
        }
    }
}

/// Why a job does not yield, though yielding is on.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoYield {
    /// The planner's reasons.
    Slots,
    NoGain,
    Unfair,
    Unled,
    NoPeer,
    Crowded,
    /// The job's own.
    NoPieces,
    NoPort,
    Unheard,
    /// Also stands for any reason of a later release.
    #[serde(other)]
    DidNotPay,
}

impl NoYield {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Slots => "slots are predicted to be faster",
            Self::NoGain => "no gain is predicted",
            Self::Unfair => "it or a neighbour would be slower than with all running free",
            Self::Unled => "some of its traffic on a shared link does not wait for rank 0",
            Self::NoPeer => "no neighbour that can yield slows it enough to wait for",
            Self::Crowded => "it has too many neighbours, or the planner's budget ran out",
            Self::NoPieces => "its gate marks no pieces",
            Self::NoPort => "its leader cannot open its UDP port",
            Self::Unheard => "no notices reach it; `stagger doctor --nodes` looks for a firewall",
            Self::DidNotPay => "it found that yielding did not pay",
        }
    }
}
