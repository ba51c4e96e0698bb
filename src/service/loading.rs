//! Loading a site's files, and what stays in force when they are wrong.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::chores::{Chores, report_idle};
use super::{FOLDER, Service, last_good, metrics_file, metrics_file_of, store};
use crate::base::input::InputError;
use crate::base::time::UnixTime;
use crate::config::Mode;
use crate::controller::InForce;
use crate::import::monitoring::Monitor;
use crate::slurm::Release;
use crate::slurm::site::{self, Files};

/// The most partitions that one line of the log names.
const MAX_NAMED: usize = 50;

impl Service {
    /// The files take effect at the next sync. Returns whether they are good.
    pub fn load(
        &self,
        slurm_conf: &Path,
        state_folder: &Path,
        release: Release,
        now: UnixTime,
    ) -> bool {
        let mut chores = self.chores.lock();
        let folder = state_folder.join(FOLDER);
        let mut monitor =
            chores.as_mut().map(|chores| std::mem::take(&mut chores.monitor)).unwrap_or_default();
        let open = |files: Files, monitor: &mut Monitor| -> Result<Chores, InputError> {
            let metrics = metrics_file(&files, state_folder);
            Chores::new(files, folder.clone(), metrics, monitor, now)
        };
        let error = match Files::load(slurm_conf, Some(release)) {
            Ok(files) => match open(files, &mut monitor) {
                Ok(fresh) => {
                    let fresh = chores.insert(fresh);
                    fresh.note("a copy of stagger.toml", last_good::save(&folder, &fresh.files));
                    self.put_in_force(fresh);
                    return true;
                }
                Err(error) => error,
            },
            Err(error) => error,
        };

        let in_force = self.state.lock().has_files();
        let kept = if in_force { None } else { last_good::load(&folder, slurm_conf, release) };
        let kept = kept.and_then(|files| open(files, &mut monitor).ok());
        let last = match (kept, chores.as_mut()) {
            (None, Some(last)) => {
                last.monitor = monitor;
                in_force.then_some(last)
            }
            (kept, _) => kept.map(|kept| chores.insert(kept)),
        };
        let Some(last) = last else {
            log::error!("{error}; Slurm schedules alone");
            *chores = None;
            report_nothing_in_force(slurm_conf, state_folder);
            return false;
        };
        log::error!("{error}; the last good files stay in force");
        last.reject();
        let pauses = !last.files.config.paused && site::asks_for_pause(slurm_conf);
        if pauses {
            log::warn!("stagger.toml says paused = true, and that holds all the same");
            Arc::make_mut(&mut last.files.config).paused = true;
            last.site.config = last.files.config.clone();
        }
        if pauses || !in_force {
            self.put_in_force(last);
        }
        false
    }

    fn put_in_force(&self, chores: &mut Chores) {
        announce(&chores.files);
        let (learned, may_save) = store::open(&chores.folder);
        chores.may_save = may_save;
        self.books.lock().iter_mut().for_each(|books| books.is_flagged = false);
        let (loaded, mut state) = (chores.site.clone().into(), self.state.lock());
        let unused = (state.staged.replace(loaded), std::mem::replace(&mut state.learned, learned));
        drop(state);
        drop(unused);
    }
}

/// Replaces the metrics that an earlier process may have left.
fn report_nothing_in_force(slurm_conf: &Path, state_folder: &Path) {
    let folder = state_folder.join(FOLDER);
    let config = site::config_beside(slurm_conf).ok().or_else(|| last_good::config(&folder));
    let file = metrics_file_of(&config.unwrap_or_default(), slurm_conf, state_folder);
    report_idle(&folder, &file, &InForce { rejected: true, ..InForce::default() });
}

fn announce(files: &Files) {
    let config = &files.config;
    let pacing = if config.fabric.usual_node_gbps().is_some() {
        ""
    } else {
        "; no capacities, so no pacing"
    };
    let modes = modes(files);
    files.idle_override().inspect(|why| log::info!("{why}; the override holds if that changes"));
    for topology in &files.slurm.topologies {
        match &topology.tree {
            Ok(tree) => {
                let (nodes, switches) = (tree.node_count(), tree.switches.len());
                let of = match files.slurm.topologies.len() {
                    1 => String::new(),
                    _ => format!(" of topology {}", topology.name),
                };
                log::info!(
                    "loaded {nodes} nodes on {switches} switches{of}, policy {}, {modes}{pacing}",
                    config.policy
                );
            }
            Err(why) => log::info!("{why}; its jobs get stock placement"),
        }
    }
}

/// Such as "active in train and observing in any other partition".
fn modes(files: &Files) -> String {
    let word =
        |mode: Mode| if mode == Mode::Observe { "observing".into() } else { mode.to_string() };
    let usual = files.config.mode_in("");
    let others: BTreeMap<_, _> = files.modes().into_iter().filter(|it| it.1 != usual).collect();
    let Some(&other) = others.values().next() else {
        return format!("{} in every partition", word(usual));
    };
    let mut names: Vec<&str> = others.keys().take(MAX_NAMED).map(String::as_str).collect();
    names.extend((others.len() > MAX_NAMED).then_some("..."));
    format!("{} in {} and {} in any other partition", word(other), names.join(", "), word(usual))
}
