//! Keeping the outlook up to date: how long each job has run, and whether it may be moved.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::placing::UNLIMITED_S;
use super::{Controller, SlurmJob};
use crate::base::time::UnixTime;
use crate::config::Levers;
use crate::message::{Itinerary, Obstacle};
use crate::pace::Reason;
use crate::profile::Model;
use crate::scheduler::{Mobility, Stay};
use crate::slurm::{itinerary, tag};

const MAX_RESTARTS_KNOWN: usize = 10_000;

/// What Slurm knows of a running job, besides its [`SlurmJob`].
#[derive(Clone, Copy, Debug, Default)]
pub struct SlurmRun {
    pub ran_s: u32,
    pub obstacle: Option<Obstacle>,
    /// How long Slurm keeps a requeued job from starting.
    pub requeue_delay_s: u32,
}

impl SlurmJob<'_> {
    pub(super) fn limit_or_a_day_s(self) -> f64 {
        f64::from(if self.limit_s > 0 { self.limit_s } else { UNLIMITED_S })
    }

    pub(super) fn pool(self) -> u64 {
        FxBuildHasher.hash_one(self.partition)
    }
}

impl Controller {
    /// None, unless stagger is active there with a placer that can weigh nodes against time.
    pub(super) fn levers(&self, partition: &str) -> Levers {
        let policy = self.site.config.policy_for(partition);
        let applies = !policy.observed && policy.placer.itemises_cost();
        if applies { self.site.config.levers_in(partition) } else { Levers::default() }
    }

    /// Notes a running job. Returns its SystemComment, if its itinerary has changed.
    pub(super) fn note_stay(
        &mut self,
        job: SlurmJob,
        run: SlurmRun,
        now: UnixTime,
    ) -> Option<String> {
        let (tracked, levers) = (self.jobs.get(&job.id)?, self.levers(job.partition));
        let (terms, rests) = (tracked.terms.as_ref(), now < tracked.rests_until);
        let is_willing = terms
            .is_some_and(|it| !it.policy.observed && it.idle != Some(Reason::Control))
            && tag::is_movable(job.comment);
        if !is_willing && !levers.look_ahead() {
            return None;
        }
        let since_s = now.0.as_secs_f64() - f64::from(run.ran_s);
        // A comment keeps its report through a requeue.
        let began_ms =
            terms.and_then(|it| it.began_ms).filter(|&ms| ms as f64 >= 1000.0 * (since_s - 1.0));
        let kind = terms.filter(|_| is_willing).map(|it| (job.user, Model::key(&it.name)));

        let before = itinerary::find(job.system_comment);
        let mut trip = before.clone();
        if let Some(began_ms) = began_ms
            && let Some(moved) = trip.moved.as_mut().filter(|it| !it.measured)
        {
            let took_ms = began_ms.min(now.whole_ms()).saturating_sub(moved.since_ms);
            (moved.restart_s, moved.measured) =
                (moved.restart_s.max(took_ms as f64 / 1000.0), true);
        }
        if trip.obstacle != Some(Obstacle::Ignored) {
            trip.obstacle = obstacle(&trip, run, levers).filter(|_| is_willing);
        }
        if trip.passage.is_some() {
            self.moves.follow(job.id);
        }

        let usual_s = levers.moving.restart_s();
        let mobility = kind.map(|kind| {
            let restart_s = self.restart_s(kind, &trip);
            let delay_s = f64::from(run.requeue_delay_s);
            Mobility {
                // A job that does not report may yet have to install its signal handler.
                from_s: since_s + if began_ms.is_some() { 0.0 } else { usual_s },
                restart_s: restart_s
                    .unwrap_or(usual_s)
                    .max(trip.moved.map_or(0.0, |it| it.restart_s)),
                restart_in_place_s: restart_s.map_or(usual_s.max(delay_s), |own_s| own_s + delay_s),
            }
        });
        let stay = Stay {
            since_s,
            earlier_s: trip.moved.map_or(0.0, |moved| moved.ran_s.into()),
            limit_s: job.limit_or_a_day_s(),
            pool: job.pool(),
            mobility: mobility
                .filter(|_| trip.obstacle.is_none() && trip.passage.is_none() && !rests),
        };
        self.outlook.stays.insert(job.id, stay);
        (trip != before).then(|| itinerary::replace(job.system_comment, &trip))
    }

    /// As it was measured for this job, or else for its owner's last job of that model.
    fn restart_s(&mut self, kind: (u32, String), trip: &Itinerary) -> Option<f64> {
        let Some(moved) = trip.moved.filter(|moved| moved.measured) else {
            return self.restarts_s.get(&kind).copied();
        };
        if self.restarts_s.len() == MAX_RESTARTS_KNOWN {
            self.restarts_s.clear();
        }
        self.restarts_s.insert(kind, moved.restart_s);
        Some(moved.restart_s)
    }
}

fn obstacle(trip: &Itinerary, run: SlurmRun, Levers { moving, .. }: Levers) -> Option<Obstacle> {
    let enough = trip.moved.is_some_and(|moved| moved.count >= moving.max_per_job());
    (!moving.is_on())
        .then_some(Obstacle::Off)
        .or(run.obstacle)
        .or(enough.then_some(Obstacle::Enough))
}
