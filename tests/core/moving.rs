//! A move, step by step, as the controller sees it through.

use stagger::internal::{
    Controller, Deed, Itinerary, Obstacle, SlurmJob, SlurmMove, SlurmNode, SlurmRun, Stage,
    UnixTime, Whereabouts, itinerary,
};

use crate::story::Story;

/// Job 1 may be moved, and shares two uplinks with job 2. Leaf c is free.
struct Slurm {
    story: Story,
    controller: Controller,
    now_s: u64,
    comment: &'static str,
    system_comment: String,
    nodes: &'static str,
    whereabouts: Whereabouts,
    started_s: u64,
    restarts: u32,
    held: bool,
}

impl Slurm {
    fn new() -> Self {
        let story = Story::leaves(3, 2)
            .set("[moving]\nenabled = true\nrestart_s = 20")
            .model("m", 200, 150);
        Self {
            controller: story.controller(),
            story,
            now_s: 1000,
            comment: "model:m stagger:movable",
            system_comment: "theirs".into(),
            nodes: "a1,b1",
            whereabouts: Whereabouts::Running,
            started_s: 1000,
            restarts: 0,
            held: false,
        }
    }

    fn trip(&self) -> Itinerary {
        itinerary::find(&self.system_comment)
    }

    /// One round of the worker, a second later.
    fn tick(&mut self) -> Option<Deed> {
        self.now_s += 1;
        let now = UnixTime::from_ms(1000 * self.now_s);
        let ran_s = (self.now_s - self.started_s) as u32;
        let run = SlurmRun { ran_s, obstacle: None, requeue_delay_s: 121 };
        let rival = SlurmJob {
            id: 2,
            comment: "model:m",
            nodes: "a2,b2",
            limit_s: 36_000,
            ..SlurmJob::default()
        };
        let own = SlurmJob { id: 1, comment: self.comment, nodes: self.nodes, ..rival };
        self.controller.begin_sync();
        self.controller.sync_run(rival, run, now);
        if self.whereabouts == Whereabouts::Running {
            let job = SlurmJob { system_comment: &self.system_comment, ..own };
            let edits = self.controller.sync_run(job, run, now);
            edits.system_comment.into_iter().for_each(|text| self.system_comment = text);
        }
        self.controller.finish_sync(now);

        let nodes = ["a1", "b1", "c1", "c2"].map(|name| SlurmNode {
            name,
            weight: 0,
            idle: true,
            chosen: false,
            gpus: 0,
            free_gpus: 0,
        });
        // The worker also shows a job that has a hold, after a load.
        let mut holder = self.held.then_some(1);
        while let Some(id) = self.controller.next_mover(now).or(holder.take()) {
            assert_eq!(id, 1);
            let Self { whereabouts, restarts, held, .. } = *self;
            let given = SlurmMove { whereabouts, run, restarts, held, nodes: &nodes };
            let job = SlurmJob { system_comment: &self.system_comment, ..own };
            let (deed, edits) = self.controller.step_move(job, &given, now);
            edits.system_comment.into_iter().for_each(|text| self.system_comment = text);
            if let Some(deed) = deed {
                self.held = deed != Deed::Release;
                return Some(deed);
            }
        }
        None
    }

    /// The next deed within ten minutes, and the seconds until it.
    fn next(&mut self) -> Option<(Deed, u64)> {
        (1..600).find_map(|seconds| Some((self.tick()?, seconds)))
    }

    fn at(stage: Stage) -> Self {
        let mut slurm = Self::new();
        let (deed, seconds) = slurm.next().unwrap();
        // A job that has not reported gets the time of a restart to install its handler.
        assert!(matches!(deed, Deed::Hold { indices, .. } if indices == [2, 3]) && seconds >= 20);
        if stage != Stage::Held {
            assert_eq!(slurm.next(), Some((Deed::Signal, 6)));
        }
        if stage == Stage::Requeued {
            (slurm.whereabouts, slurm.restarts) = (Whereabouts::Queued, 1);
            assert_eq!(slurm.next(), Some((Deed::Claim { at_once: true }, 1)));
        }
        assert_eq!(slurm.trip().passage.unwrap().stage, stage);
        slurm
    }
}

#[test]
fn a_new_controller_finishes_a_move_and_times_it() {
    let mut slurm = Slurm::at(Stage::Requeued);
    slurm.controller = slurm.story.controller();
    slurm.now_s += 9;
    (slurm.whereabouts, slurm.nodes, slurm.started_s) =
        (Whereabouts::Running, "c[1-2]", slurm.now_s);
    assert_eq!(slurm.next(), Some((Deed::Release, 1)));
    let moved = slurm.trip().moved.unwrap();
    assert_eq!((moved.count, moved.restart_s, slurm.next()), (1, 10.0, None));
    assert!(slurm.system_comment.starts_with("theirs "));
}

#[test]
fn a_job_that_ignores_its_signal_is_not_asked_again_by_any_controller() {
    let mut slurm = Slurm::at(Stage::Signalled);
    assert_eq!(slurm.next(), Some((Deed::Release, 40)));
    slurm.controller = slurm.story.controller();
    assert_eq!((slurm.next(), slurm.trip().obstacle), (None, Some(Obstacle::Ignored)));
}

#[test]
fn no_signal_is_sent_once_the_owner_or_the_nodes_have_gone() {
    let mishaps: [fn(&mut Slurm); 3] = [
        |it| it.comment = "model:m",
        |it| it.held = false,
        |it| it.whereabouts = Whereabouts::Gone,
    ];
    for mishap in mishaps {
        let mut slurm = Slurm::at(Stage::Held);
        mishap(&mut slurm);
        assert_eq!((slurm.next(), slurm.trip().passage), (Some((Deed::Release, 1)), None));
    }
}

#[test]
fn nodes_are_not_held_for_good_for_a_job_that_does_not_start() {
    let mut slurm = Slurm::at(Stage::Requeued);
    assert_eq!(slurm.next(), Some((Deed::Release, 159)));
}

#[test]
fn a_version_1_itinerary_opens_whole() {
    let stored = r#"stagger:itinerary1:{"wait":{"since_ms":1,"until_ms":2,"slowdown":0.1,"saving_s":3},"waited_s":4,"passage":{"stage":"signalled","nodes":"c[1-2]","saving_s":5,"signal_ms":6,"leave_ms":7,"until_ms":8,"delay_s":9,"restarts":10,"ran_s":11},"moved":{"count":1,"ran_s":12,"restart_s":13.5,"measured":true,"since_ms":14},"obstacle":"no-signal"}"#;
    assert_eq!(itinerary::replace("", &itinerary::find(stored)), stored);
}
