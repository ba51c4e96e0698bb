//! The tasks of some jobs on this node, and their TCP ports, from /proc.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_TASKS: usize = 32;
const MAX_PORTS: usize = 256;

#[derive(Debug, PartialEq)]
pub(super) struct Task {
    pub job: u32,
    pub ports: BTreeSet<u16>,
}

/// `jobs` has each one's user. A process can claim any job, but only counts for its own user's.
pub(super) fn find(jobs: &BTreeMap<u32, u32>) -> Vec<Task> {
    let tables = ["tcp", "tcp6"]
        .map(|name| std::fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default());
    let connection = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16).ok()?;
        (*fields.get(3)? == "01").then_some((format!("socket:[{}]", fields.get(9)?), port))
    };
    let ports: BTreeMap<String, u16> =
        tables.iter().flat_map(|table| table.lines()).filter_map(connection).collect();

    let mut tasks: BTreeMap<[u32; 3], BTreeSet<u16>> = BTreeMap::new();
    for process in
        std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path())
    {
        let Some(key) = task_of(&process, jobs) else { continue };
        let descriptors = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let own = descriptors
            .filter_map(|entry| ports.get(std::fs::read_link(entry.path()).ok()?.to_str()?));
        tasks.entry(key).or_default().extend(own.take(MAX_PORTS));
    }
    let connected = tasks.into_iter().filter(|task| !task.1.is_empty()).take(MAX_TASKS);
    connected.map(|(key, ports)| Task { job: key[0], ports }).collect()
}

/// Job, step and task.
fn task_of(process: &Path, jobs: &BTreeMap<u32, u32>) -> Option<[u32; 3]> {
    let owner = process.metadata().ok()?.uid();
    let environment = jobs
        .values()
        .any(|&user| user == owner)
        .then(|| std::fs::read(process.join("environ")).ok())??;
    let number = |name: &str| {
        let value = environment
            .split(|&byte| byte == 0)
            .find_map(|entry| entry.strip_prefix(name.as_bytes()))?;
        std::str::from_utf8(value).ok()?.parse::<u32>().ok()
    };
    let key = [number("SLURM_JOB_ID=")?, number("SLURM_STEP_ID=")?, number("SLURM_LOCALID=")?];
    (jobs.get(&key[0]) == Some(&owner)).then_some(key)
}
