//! How tokens reach a job and its reports reach the controller: through Slurm's own commands or,
//! from a container that has none, through a folder to an outer `stagger run`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{errand, losses};
use crate::agent::Event;
use crate::base::files::replace;
use crate::message::{Loss, Report, Token};
use crate::slurm::queue;

/// A job with no token may still be tagged later, but hardly ever is.
const POLL_UNTAGGED: Duration = Duration::from_secs(300);
const POLL_FOLDER: Duration = Duration::from_millis(500);
/// After a report, the controller's answer is worth asking for soon.
const POLL_ANSWER: Duration = Duration::from_secs(3);
/// Slurm's commands get three times the time between polls, within these bounds.
const MIN_LIMIT: Duration = Duration::from_secs(10);
const MAX_LIMIT: Duration = Duration::from_secs(60);
const NO_FIELD: &str = "this job is not re-planned: its comment belongs to another tool, and Slurm has no empty Extra field for it";

const NOT_KEPT: &str = "the job's loss cannot be kept in ~/.local/state/stagger, so once Slurm has forgotten the job only an admin can explain it";

pub(super) enum Channel {
    /// It also serves any folder.
    Slurm(Option<PathBuf>),
    Folder(PathBuf),
}

impl Channel {
    /// Polls for ever, and at once when anything comes from `reports`, which it sends. It has a
    /// thread to itself, since a controller that is down keeps Slurm's commands waiting.
    pub(super) fn serve(
        &self,
        job: u32,
        mut poll: Duration,
        reports: &Receiver<Option<Report>>,
        news: &dyn Fn(Event),
    ) {
        let (mut next_poll, mut unsent, mut relayed) = (Instant::now(), None, None);
        let mut kept = None;
        loop {
            if Instant::now() >= next_poll {
                let limit = (3 * poll).clamp(MIN_LIMIT, MAX_LIMIT);
                let sent =
                    unsent.take_if(|report| self.send(report, limit, news).is_ok()).is_some();
                // While the controller does not answer, the last lease runs its course.
                if let Ok((token, loss)) = self.fetch(job, limit, news) {
                    let told =
                        token.as_ref().map(|token| Duration::from_secs(token.poll_s.max(1).into()));
                    poll = told.unwrap_or(POLL_UNTAGGED.min(2 * poll));
                    news(Event::Token(token.map(Box::new)));
                    if let Some(loss) = loss.filter(|loss| kept.as_ref() != Some(loss)) {
                        let loss = kept.insert(loss);
                        if errand::run(MIN_LIMIT, || losses::keep(job, loss)).is_err() {
                            news(Event::Say(NOT_KEPT));
                        }
                    }
                }
                let wait = match self {
                    Self::Folder(_) => POLL_FOLDER,
                    Self::Slurm(_) if sent => poll.min(POLL_ANSWER),
                    Self::Slurm(_) => poll,
                };
                // Jitter keeps the jobs that started together from asking together.
                next_poll = Instant::now() + wait.mul_f64(0.75 + 0.5 * fastrand::f64());
            }
            let mut wait = next_poll.saturating_duration_since(Instant::now());
            if let Self::Slurm(Some(folder)) = self {
                wait = wait.min(POLL_FOLDER);
                let found =
                    read::<Report>(&folder.join("report")).ok().filter(|report| report.job == job);
                if found.is_some() && found != relayed {
                    (unsent, relayed, next_poll) = (found.clone(), found, Instant::now());
                }
            }
            match reports.recv_timeout(wait) {
                Ok(report) => (unsent, next_poll) = (report.or(unsent), Instant::now()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn fetch(
        &self,
        job: u32,
        limit: Duration,
        news: &dyn Fn(Event),
    ) -> io::Result<(Option<Token>, Option<Loss>)> {
        match self {
            Self::Slurm(folder) => {
                let (token, loss) = errand::run(limit, || queue::news_of(job))?;
                folder.iter().for_each(|folder| _ = write(&folder.join("token"), &token));
                Ok((token, loss))
            }
            Self::Folder(folder) => {
                if folder.join("refused").exists() {
                    news(Event::Say(NO_FIELD));
                }
                Ok((
                    read::<Option<Token>>(&folder.join("token"))?.filter(|token| token.job == job),
                    None,
                ))
            }
        }
    }

    fn send(&self, report: &Report, limit: Duration, news: &dyn Fn(Event)) -> io::Result<()> {
        match self {
            Self::Folder(folder) => write(&folder.join("report"), report)?,
            Self::Slurm(_) if errand::run(limit, || queue::deliver(report))? => {}
            Self::Slurm(folder) => {
                folder.iter().for_each(|folder| _ = write(&folder.join("refused"), &()));
                news(Event::Say(NO_FIELD));
            }
        }
        Ok(())
    }
}

fn read<T: serde::de::DeserializeOwned>(file: &Path) -> io::Result<T> {
    Ok(serde_json::from_str(&crate::base::files::read(file)?)?)
}

fn write(file: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    replace(file, &serde_json::to_vec(value)?, 0o600)
}
