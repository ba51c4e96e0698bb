//! A copy of a job's loss in its owner's home, as `.local/state/stagger/CLUSTER/JOB.loss`.
//!
//! Slurm forgets a job's SystemComment a few minutes after its end, and never hands it to the
//! accounting. The controller's history is only for its admin.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::job::{variable, variable_os};
use crate::base::files;
use crate::message::Loss;
use crate::slurm::loss;

const MAX_KEPT: usize = 1000;

fn file(cluster: &str, job: u32) -> Option<PathBuf> {
    let folder = PathBuf::from(variable_os("HOME")?).join(".local/state/stagger");
    Some(folder.join(Path::new(&cluster.to_lowercase()).file_name()?).join(format!("{job}.loss")))
}

pub(super) fn keep(job: u32, loss: &Loss) -> io::Result<()> {
    let file = variable("SLURM_CLUSTER_NAME").and_then(|cluster| file(&cluster, job));
    let file = file.ok_or_else(|| io::Error::other("the job has no HOME"))?;
    if !file.exists() {
        let folder = file.with_file_name("");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let dated = |entry: std::fs::DirEntry| {
            Some((entry.metadata().ok()?.modified().ok()?, entry.path()))
        };
        let kept = folder.read_dir()?.flatten().filter_map(dated).sorted().rev();
        kept.skip(MAX_KEPT - 1).for_each(|old| _ = std::fs::remove_file(old.1));
    }
    files::replace(&file, loss::text(job, loss).as_bytes(), 0o600)
}

pub(crate) fn kept(cluster: &str, job: u32) -> Option<Loss> {
    loss::find(&files::read(&file(cluster, job)?).ok()?, job)
}
