//! How a process finds the tally of its node.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stagger_gate::SLOT_FILE;
use stagger_gate::tally::{KEY, Tally};

use crate::proxy::Node;

fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// `None` in silence where `stagger run` has given no key, as on all nodes but the leader's.
pub(crate) fn node() -> Option<Node> {
    let key = std::env::var(KEY).ok()?.parse().ok()?;
    // Only the leader's own task has been told the path. The others look among their user's files.
    let owner = |process: &Path| process.metadata().ok().map(|found| found.uid());
    let user = owner("/proc/self".as_ref());
    let processes = inside("/proc".as_ref()).filter(|process| owner(process) == user);
    let files = processes.flat_map(|process| inside(&process.join("fd")));
    let mut paths = std::env::var_os(SLOT_FILE).map(PathBuf::from).into_iter().chain(files);
    let found = paths.find_map(|path| Tally::open(&path, key));
    if found.is_none() {
        crate::say(
            "the NCCL plugin neither counts nor holds this process: it sees no `stagger run` of its own release in this step; the tasks on a node must share one container",
        );
    }
    found.map(|(tally, pieces)| Node { tally, pieces })
}
