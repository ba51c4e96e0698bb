//! Files as sites and their programs write them give the right value, or a message that names the cause.

mod histories;
mod measurements;
mod profiles;
mod topologies;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::story::{Folder, assert_says, refusal, stagger, stdout};

/// What a command printed with `--json`, and what it warned of.
struct Read {
    value: Value,
    said: String,
}

#[track_caller]
fn read(command: &mut Command, input: &[u8]) -> Read {
    command.arg("--json").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    Read { value: serde_json::from_slice(&output.stdout).unwrap(), said }
}

/// A command that runs in a folder with this file.
fn on_file(arguments: &[&str], name: &str, bytes: impl AsRef<[u8]>) -> (Command, Folder) {
    let (mut command, folder) = (stagger(), Folder::with(&[]));
    std::fs::write(folder.path(name), bytes).unwrap();
    command.current_dir(folder.path("")).args(arguments).arg(name);
    (command, folder)
}

/// As Windows PowerShell's `>` saves it.
fn wide(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
}

fn hostfile(variables: &str) -> Command {
    let mut command = stagger();
    command.env("SLURM_JOB_ID", "7").env("SLURM_JOB_NODELIST", "v[1-3]").arg("hostfile");
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    command
}

#[test]
fn a_host_file_has_a_line_for_each_task() {
    for (variables, hosts) in [
        ("SLURM_NTASKS=6 SLURM_TASKS_PER_NODE=2(x3)", "v1 v1 v2 v2 v3 v3"),
        ("SLURM_NTASKS=5 SLURM_TASKS_PER_NODE=2(x2),1 SLURM_NTASKS_PER_NODE=2", "v1 v1 v2 v2 v3"),
        (
            "SLURM_NTASKS=6 SLURM_TASKS_PER_NODE=1,2,3 STAGGER_JOB_ID=7 STAGGER_NODE_ORDER=v[1,3,2]",
            "v1 v3 v3 v3 v2 v2",
        ),
        ("SLURM_NTASKS=3 SLURM_STEP_NODELIST=v[2-3] SLURM_STEP_TASKS_PER_NODE=2,1", "v2 v2 v3"),
        ("SLURM_NTASKS_PER_NODE=2", "v1 v1 v2 v2 v3 v3"),
        // No tasks were asked for, so these are CPUs.
        ("SLURM_TASKS_PER_NODE=64(x3)", "v1 v2 v3"),
    ] {
        assert_eq!(
            stdout(&mut hostfile(variables)),
            hosts.replace(' ', "\n") + "\n",
            "{variables}"
        );
    }
    for (counts, cause) in [("2(x2)", "for 2 nodes"), ("2(x9999999999)", "not counts")] {
        let mut command = hostfile(&format!("SLURM_NTASKS=6 SLURM_TASKS_PER_NODE={counts}"));
        assert_says(refusal(&mut command), &[cause, "--tasks-per-node"]);
    }
}
