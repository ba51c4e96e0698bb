//! Rationing a node's link among the tasks on it, after Nebula (Qi et al.).
//!
//! Each job's prolog enters it in a folder, and its epilog takes it out. While there is any, one
//! watcher runs for the device: it finds the tasks' sockets, weighs the tasks, and sets their shares.

mod queueing;
mod tasks;
pub(crate) mod weights;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use queueing::Queueing;
use weights::Weigher;

use crate::slurm::queue;

const TICK: Duration = Duration::from_millis(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Ration {
    pub device: String,
    /// Of this device on this node.
    pub folder: PathBuf,
}

pub(crate) struct Settings {
    pub gbps: f64,
    pub coefficient: f64,
    pub threshold: f64,
    /// How often to ask for the jobs' traffic classes, if the site has any.
    pub poll: Option<Duration>,
}

impl Ration {
    /// `door` is held to come or go, and `watcher` for as long as there is queueing of ours.
    fn lock_file(&self, name: &str) -> io::Result<File> {
        super::hook::private_folder(&self.folder)?;
        File::create(self.folder.join(name))
    }

    fn door(&self) -> io::Result<File> {
        self.lock_file("door").and_then(|door| door.lock().map(|()| door))
    }

    /// Each with its user.
    fn jobs(&self) -> BTreeMap<u32, u32> {
        let job = |entry: std::fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            Some((id, std::fs::read_to_string(entry.path()).ok()?.parse().ok()?))
        };
        std::fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(job).collect()
    }

    /// Enters a job, and runs `watcher` unless one runs already.
    pub(crate) fn start(&self, job: u32, user: u32, watcher: &mut Command) -> io::Result<()> {
        let _door = self.door()?;
        let running = self.lock_file("watcher")?;
        let absent = running.try_lock().is_ok();
        if absent {
            queueing::clear_way(&self.device)?;
        }
        std::fs::write(self.folder.join(job.to_string()), user.to_string())?;
        if absent {
            // Slurm waits for a prolog's streams, and kills its process group. The lock goes along.
            watcher
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(running)
                .process_group(0)
                .spawn()?;
        }
        Ok(())
    }

    /// Takes a job out. After the last, the node's queueing is as it was found.
    pub(crate) fn stop(&self, job: u32) -> io::Result<()> {
        let _door = self.door()?;
        let _ = std::fs::remove_file(self.folder.join(job.to_string()));
        if self.jobs().is_empty() {
            self.lock_file("watcher")?.lock()?;
            queueing::remove(&self.device)?;
        }
        Ok(())
    }

    /// Runs until no job is left.
    pub(crate) fn watch(&self, settings: &Settings) -> io::Result<()> {
        let mut queueing = Queueing::install(&self.device, settings.gbps)?;
        let (mut weigher, mut known) = (Weigher::default(), Vec::new());
        let (started, mut marks, mut polled) = (Instant::now(), BTreeMap::new(), None::<Instant>);
        let (asks, asked) = std::sync::mpsc::channel::<Vec<u32>>();
        let (answers, answered) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let class = |job| Some((job, queue::token_of(job).ok()??.class?.dscp));
            asked
                .iter()
                .try_for_each(|jobs| answers.send(jobs.into_iter().filter_map(class).collect()))
        });
        loop {
            let jobs = self.jobs();
            if jobs.is_empty() {
                return queueing.finish();
            }
            if settings
                .poll
                .is_some_and(|poll| polled.is_none_or(|polled| polled.elapsed() >= poll))
            {
                polled = asks.send(jobs.keys().copied().collect()).ok().map(|()| Instant::now());
            }
            marks = answered.try_iter().last().unwrap_or(marks);
            let found = tasks::find(&jobs);
            if found != known {
                queueing.classify(&found)?;
                (weigher, known) = (Weigher::default(), found);
            }
            queueing.mark(&known, &marks);
            let owners: Vec<u32> = known.iter().map(|task| task.job).collect();
            let until = Instant::now() + LOOK_EVERY;
            while known.len() > 1 && Instant::now() < until {
                weigher.observe(&queueing.sent()?, started.elapsed().as_secs_f64() * 1000.0);
                queueing.share(&weigher.shares(
                    &owners,
                    settings.coefficient,
                    settings.threshold,
                ))?;
                std::thread::sleep(TICK);
            }
            std::thread::sleep(until.saturating_duration_since(Instant::now()));
        }
    }
}
