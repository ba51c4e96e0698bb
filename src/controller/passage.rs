//! Seeing a move through. Each step follows from the job's itinerary and from how it now stands, so
//! a controller that restarts goes on where the last one stopped.
//!
//! ```text
//! held --signal--> signalled --the job requeues itself--> requeued --Slurm starts it--> moved
//! ```
//!
//! Anything else releases the nodes, and leaves the job as it is.

use super::moves::{Deed, SlurmMove, Whereabouts};
use super::terms::Size;
use super::{Controller, SlurmJob};
use crate::base::time::UnixTime;
use crate::message::{Itinerary, Moved, Obstacle, Passage, Stage};
use crate::pace::JobId;
use crate::scheduler::Request;
use crate::slurm::tag;

/// How a move ended. As a string, it is a label in the metrics.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Ending {
    Moved,
    Ignored,
    Ended,
    CalledOff,
    Lapsed,
}

impl Controller {
    /// `trip` has no passage. It gets this one back unless the move is over.
    pub(super) fn follow_passage(
        &mut self,
        job: SlurmJob,
        given: &SlurmMove,
        mut passage: Passage,
        trip: &mut Itinerary,
        now: UnixTime,
    ) -> Option<Deed> {
        self.moves.follow(job.id);
        match self.next_stage(job, given, &mut passage, now) {
            Ok(deed) => {
                if passage.stage == Stage::Requeued {
                    self.expect_on(job, &passage.nodes);
                }
                trip.passage = Some(passage);
                deed
            }
            Err(ending) => {
                self.record(
                    job,
                    ending,
                    &passage,
                    trip,
                    now.whole_ms().saturating_sub(1000 * u64::from(given.run.ran_s)),
                );
                self.close_passage(job.id);
                Some(Deed::Release)
            }
        }
    }

    fn next_stage(
        &self,
        job: SlurmJob,
        given: &SlurmMove,
        passage: &mut Passage,
        now: UnixTime,
    ) -> Result<Option<Deed>, Ending> {
        let (now_ms, has_left) = (now.whole_ms(), given.restarts != passage.restarts);
        let is_wanted = self.levers(job.partition).moving.is_on()
            && tag::is_movable(job.comment)
            && given.run.obstacle.is_none();
        match (passage.stage, given.whereabouts) {
            (Stage::Signalled, Whereabouts::Gone) if !has_left => Err(Ending::Ended),
            (_, Whereabouts::Gone) => Err(Ending::CalledOff),
            (Stage::Held, _)
                if has_left || !is_wanted || !given.held || now_ms >= passage.leave_ms =>
            {
                Err(Ending::CalledOff)
            }
            (Stage::Held, Whereabouts::Running) if now_ms >= passage.signal_ms => {
                // If the controller was away, the job still gets all its time to leave.
                passage.leave_ms += now_ms - passage.signal_ms;
                (passage.stage, passage.signal_ms) = (Stage::Signalled, now_ms);
                log::info!("job {} is signalled, to move to {}", job.id, passage.nodes);
                Ok(Some(Deed::Signal))
            }
            (Stage::Held, _) => Ok(None),
            (_, Whereabouts::Running) if has_left => Err(Ending::Moved),
            (_, Whereabouts::Running) if now_ms >= passage.leave_ms => Err(Ending::Ignored),
            _ if now_ms >= passage.until_ms => Err(Ending::Lapsed),
            (Stage::Signalled, Whereabouts::Queued) => {
                passage.stage = Stage::Requeued;
                Ok(Some(Deed::Claim { at_once: passage.delay_s == 0 }))
            }
            _ => Ok(None),
        }
    }

    /// `started_ms` is when the job's present run began.
    fn record(
        &mut self,
        job: SlurmJob,
        ending: Ending,
        passage: &Passage,
        trip: &mut Itinerary,
        started_ms: u64,
    ) {
        self.metrics.moves.get_or_create(&[("outcome", ending.into())]).inc();
        let id = job.id;
        match ending {
            Ending::Moved => {
                log::info!("job {id} has moved to {}", job.nodes);
                let since_ms = passage.signal_ms.saturating_add(1000 * u64::from(passage.delay_s));
                trip.moved = Some(Moved {
                    count: trip.moved.map_or(0, |moved| moved.count).saturating_add(1),
                    ran_s: passage.ran_s,
                    restart_s: started_ms.saturating_sub(since_ms) as f64 / 1000.0,
                    measured: false,
                    since_ms,
                });
            }
            Ending::Ignored => {
                log::info!("job {id} did not requeue itself; it runs on, and is not asked again");
                trip.obstacle = Some(Obstacle::Ignored);
            }
            Ending::Ended => log::warn!(
                "job {id} stopped after its signal without requeuing itself; its program may have died of the signal"
            ),
            Ending::CalledOff => log::info!(
                "the move of job {id} is called off: the job, its new nodes or the settings have changed"
            ),
            Ending::Lapsed => {
                log::info!("job {id} has not started on the nodes held for it, and queues as usual")
            }
        }
    }

    /// Shows a job on its new nodes until it starts there, so that others keep off its links.
    fn expect_on(&mut self, job: SlurmJob, nodes: &str) -> Option<()> {
        let cluster = self.site.cluster.clone();
        if self.scheduler.job(job.id).is_none() {
            let (name, nodes) =
                (self.model_name(job).ok()?, self.resolve(SlurmJob { nodes, ..job }).ok()?);
            let size = Size { nodes: nodes.len(), gbps: cluster.fabric.node_gbps(&nodes) };
            let terms = self.terms(job, name, size, None);
            let request = Request { policy: terms.policy.unpaced(), ..terms.request() };
            self.scheduler.start_unplanned(job.id, request, &nodes);
        }
        Some(())
    }

    pub(super) fn close_passage(&mut self, id: JobId) {
        self.moves.under_way.remove(&id);
        if !self.jobs.contains_key(&id) {
            self.forget(id);
        }
    }
}
