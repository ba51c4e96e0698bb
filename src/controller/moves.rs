//! Choosing a running job to move. The worker asks which job to show next, and shows it with the
//! nodes that it could have. In one round each candidate is shown once, and then the best again, to
//! have its nodes held. [`super::passage`] does the rest.

use std::collections::BTreeSet;
use std::time::Duration;

use super::stays::SlurmRun;
use super::{Controller, Edits, SlurmJob, SlurmNode};
use crate::base::time::UnixTime;
use crate::message::{Itinerary, Passage, Stage};
use crate::pace::JobId;
use crate::place::Offer;
use crate::scheduler::Move;
use crate::slurm::itinerary;

/// Between two looks at the moves that are under way, and between two rounds at least.
const STEP: Duration = Duration::from_millis(500);
/// A round is due when a job has started or ended, and else this often.
const ROUND_EVERY: Duration = Duration::from_secs(5);
/// Slurm saves its state within 5 s. After that, no crash can lose the hold or the itinerary.
const SAVED: Duration = Duration::from_secs(6);
/// A job has so many times its restart's cost to checkpoint and leave, and this long at least.
const PATIENCE: f64 = 2.0;
const LEAST_PATIENCE_S: f64 = 30.0;
/// The hold lasts this much longer, for Slurm to clear the old nodes and start the job.
const GRACE: Duration = Duration::from_secs(120);
/// A job for which no nodes could be held gives way to the others for so long.
const REST: Duration = Duration::from_secs(300);
/// Of the moves that are followed at once, whatever the jobs' itineraries say.
const MAX_UNDER_WAY: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whereabouts {
    Running,
    /// It has been requeued, and is still on its old nodes.
    Leaving,
    Queued,
    /// It has ended or is suspended, or Slurm has forgotten it.
    Gone,
}

/// How a job stands, for a move.
pub struct SlurmMove<'a> {
    pub whereabouts: Whereabouts,
    pub run: SlurmRun,
    pub restarts: u32,
    /// Nodes are held for it, and are all up.
    pub held: bool,
    /// Where it could run, with those of its own nodes that it has to itself.
    pub nodes: &'a [SlurmNode<'a>],
}

/// What the shim is to do for a job.
#[derive(Debug, PartialEq)]
pub enum Deed {
    /// Hold these of the nodes. If that fails, the edits are not made.
    Hold {
        indices: Vec<usize>,
        until: UnixTime,
    },
    Signal,
    /// Give the held nodes to the job, and with `at_once`, lift Slurm's delay.
    Claim {
        at_once: bool,
    },
    Release,
}

#[derive(Default)]
pub(super) struct Moves {
    pub under_way: BTreeSet<JobId>,
    /// The jobs that are still to be shown, and the best move among those that have been.
    due: Vec<JobId>,
    best: Option<Move>,
    chosen: Option<JobId>,
    stepped: UnixTime,
    /// When the last round began, and the revision that it saw.
    round: (UnixTime, u64),
}

impl Moves {
    pub(super) fn follow(&mut self, id: JobId) {
        if self.under_way.len() < MAX_UNDER_WAY {
            self.under_way.insert(id);
        }
    }
}

impl Controller {
    /// The job that is to be shown next, if any.
    pub fn next_mover(&mut self, now: UnixTime) -> Option<JobId> {
        if !self.moves.due.is_empty() || !self.is_caught_up() {
            return self.moves.due.pop();
        }
        self.moves.chosen = self.moves.best.take().map(|best| best.job);
        if self.moves.chosen.is_some() || now.apart(self.moves.stepped) < STEP {
            return self.moves.chosen;
        }
        self.moves.stepped = now;
        let (began, revision) = self.moves.round;
        if revision != self.revision() || now.apart(began) >= ROUND_EVERY {
            self.moves.round = (now, self.revision());
            self.moves.due.extend(self.scheduler.movers(&self.outlook, now.0.as_secs_f64()));
        }
        self.moves.due.extend(&self.moves.under_way);
        self.moves.due.pop()
    }

    pub fn step_move(
        &mut self,
        job: SlurmJob,
        given: &SlurmMove,
        now: UnixTime,
    ) -> (Option<Deed>, Edits) {
        let before = itinerary::find(job.system_comment);
        let mut trip = before.clone();
        let deed = match trip.passage.take() {
            Some(passage) => self.follow_passage(job, given, passage, &mut trip, now),
            // A crash may have lost its itinerary, or the hold could not be made.
            None if self.moves.under_way.remove(&job.id) || given.held => {
                self.close_passage(job.id);
                self.jobs.entry(job.id).and_modify(|tracked| tracked.rests_until = now + REST);
                Some(Deed::Release)
            }
            None => self.consider_move(job, given, &mut trip, now),
        };
        let comment = (trip != before).then(|| itinerary::replace(job.system_comment, &trip));
        (deed, comment.map(Edits::comment).unwrap_or_default())
    }

    fn consider_move(
        &mut self,
        job: SlurmJob,
        given: &SlurmMove,
        trip: &mut Itinerary,
        now: UnixTime,
    ) -> Option<Deed> {
        let moving = self.levers(job.partition).moving;
        let is_free = given.whereabouts == Whereabouts::Running && given.run.obstacle.is_none();
        if !is_free || !moving.is_on() || self.moves.under_way.len() >= moving.max_at_once() {
            return None;
        }
        let tracked = self.jobs.get(&job.id).filter(|tracked| tracked.nodes == job.nodes)?;
        let (terms, view) = (tracked.terms.as_ref()?, self.site.view_in(job.partition)?);
        let (tree, own) =
            (view.cluster.fabric.tree.clone(), self.scheduler.job(job.id)?.nodes.clone());
        let known =
            given.nodes.iter().enumerate().filter_map(|(at, it)| Some((view.node(it.name)?, at)));
        let places: std::collections::BTreeMap<_, _> = known.collect();
        let offer = Offer::plain(own.len(), places.keys().copied().collect());
        let now_s = now.0.as_secs_f64();
        let found = self.scheduler.under(view.cluster.clone(), |scheduler| {
            scheduler.plan_move(job.id, terms.request(), &offer, (&self.outlook, now_s))
        })?;
        if self.moves.chosen.take_if(|&mut chosen| chosen == job.id).is_none() {
            self.moves.best =
                self.moves.best.take().filter(|best| best.beats(&found)).or(Some(found));
            return None;
        }

        let keeps_a_node = own.iter().any(|node| found.nodes.binary_search(node).is_ok());
        let delay_s = if keeps_a_node { given.run.requeue_delay_s } else { 0 };
        let signal = now + SAVED;
        let leave =
            signal + Duration::from_secs_f64((PATIENCE * found.restart_s).max(LEAST_PATIENCE_S));
        let until = leave + GRACE + Duration::from_secs(delay_s.into());
        let stay = self.outlook.stays.get_mut(&job.id)?;
        stay.mobility = None;
        trip.passage = Some(Passage {
            stage: Stage::Held,
            nodes: tree.hostlist(&found.nodes),
            saving_s: found.saving_s.ceil() as u32,
            signal_ms: signal.whole_ms(),
            leave_ms: leave.whole_ms(),
            until_ms: until.whole_ms(),
            delay_s,
            restarts: given.restarts,
            ran_s: stay.ran_s(signal.0.as_secs_f64()) as u32,
        });
        self.moves.follow(job.id);
        Some(Deed::Hold { indices: found.nodes.iter().map(|node| places[node]).collect(), until })
    }
}
