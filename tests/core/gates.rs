//! Both gates, against the vectors in tests/gates.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};
use stagger_gate::Keeper;

use crate::story::{Folder, ROOT};

type Variables = BTreeMap<String, String>;
/// The wait in ms, and the lines of output.
type Answer = (f64, Vec<String>);
/// It takes a step and the path of a checkpoint.
type Gate = Box<dyn FnMut(&Step, &Path) -> Answer>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    file: Option<String>,
    #[serde(default)]
    env: Variables,
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Step {
    slot: Option<Vec<Value>>,
    with: BTreeMap<String, Value>,
    raw: Option<String>,
    first: String,
    at: u32,
    wait: Option<f64>,
    missed: f64,
    says: Option<String>,
}

impl Step {
    fn notice(&self) -> Option<String> {
        let Some(slot) = &self.slot else { return self.raw.clone() };
        let keys = ["period_ms", "shift_ms", "gate_ms", "early_ms", "late_ms", "until_ms"];
        let lease: BTreeMap<_, _> = keys.iter().zip(slot).collect();
        let mut notice =
            json!({"job": 7, "node": "n1", "lease": lease, "closed": true, "timed": true});
        self.with.iter().for_each(|(key, value)| notice[key] = value.clone());
        Some(format!("{:512}", notice.to_string()))
    }
}

fn rust_gate(variables: Variables) -> Gate {
    let mut keeper = Keeper::new(|name| variables.get(name).cloned().filter(|v| !v.is_empty()));
    Box::new(move |step, checkpoint| {
        let mut call = || {
            let mut said = Vec::new();
            let mut say = |text: &str| said.push(format!("stagger: {text}"));
            (keeper.pass(|| step.at.into(), &mut say).unwrap_or(0.0), said)
        };
        if step.first == "reuse" {
            reuse(variables["STAGGER_SLOT_FILE"].as_ref(), checkpoint);
        }
        if step.first == "fork" { in_a_child(call) } else { call() }
    })
}

/// Gives the checkpoint the number of the gate's descriptor. `slot_file` names the test's own.
fn reuse(slot_file: &Path, checkpoint: &Path) {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let mut paths =
        std::fs::read_dir(slot_file.parent().unwrap()).unwrap().flatten().map(|entry| entry.path());
    let gates = paths.find(|path| path != slot_file && identity(path) == identity(slot_file));
    let number = gates.unwrap().file_name().unwrap().to_str().unwrap().parse().unwrap();
    // SAFETY: the number stays open.
    unsafe { libc::dup2(open(checkpoint).as_raw_fd(), number) };
}

fn in_a_child(call: impl FnOnce() -> Answer) -> Answer {
    let (from_child, mut to_parent) = std::io::pipe().unwrap();
    // SAFETY: the child takes no lock but the allocator's, and leaves through `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let _ = writeln!(to_parent, "{}", json!(call()));
            libc::_exit(0);
        }
        libc::waitpid(child, std::ptr::null_mut(), 0);
    }
    drop(to_parent);
    serde_json::from_str(&BufReader::new(from_child).lines().next().unwrap().unwrap()).unwrap()
}

struct Python(std::process::Child);

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn python_gate(variables: Variables) -> Gate {
    let mut command = Command::new("python3");
    command.args(["-BS", &format!("{ROOT}/tests/gates/driver.py")]).env_clear().envs(variables);
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command.env("PYTHONPATH", format!("{ROOT}/src/launch/python"));
    let mut python = Python(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut answers = BufReader::new(python.0.stdout.take().unwrap()).lines();
    Box::new(move |step, checkpoint| {
        let calls = python.0.stdin.as_mut().unwrap();
        writeln!(calls, "{}", json!([step.first, step.at, checkpoint])).unwrap();
        serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
    })
}

fn open(path: &Path) -> File {
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap()
}

fn in_memory(name: &CStr, bytes: usize) -> File {
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC)) };
    file.write_all_at(&vec![b' '; bytes], 0).unwrap();
    file
}

fn make(kind: &str, folder: &Folder) -> File {
    match kind {
        "slot" | "taken" => in_memory(c"stagger-slot", 512),
        "short" => in_memory(c"stagger-slot", 100),
        "memory" => in_memory(c"tensors", 512),
        "fifo" => {
            let path = CString::new(folder.path(kind).to_str().unwrap()).unwrap();
            // SAFETY: the path is a C string.
            unsafe { libc::mkfifo(path.as_ptr(), 0o600) };
            open(&folder.path(kind))
        }
        _ => open(&folder.path(kind)),
    }
}

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; 4096];
    let length = file.read_at(&mut bytes, 0).unwrap_or(0);
    bytes[..length].to_vec()
}

/// Checks a gate against a case, and returns all that it said.
fn check(name: &str, case: &Case, start: fn(Variables) -> Gate) -> Vec<String> {
    let weights = "weights ".repeat(256);
    let folder = Folder::with(&[("checkpoint", &weights), ("copy", "")]);
    let kind = case.file.as_deref().unwrap_or("slot");
    let file = make(kind, &folder);
    if kind == "taken" {
        file.lock().unwrap();
    }
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    let usual = [("STAGGER_SLOT_FILE", &*path), ("SLURM_JOB_ID", "7"), ("SLURMD_NODENAME", "n1")];
    let usual = usual.into_iter().map(|(name, value)| (name.into(), value.into()));
    let mut gate = start(usual.chain(case.env.clone()).collect());

    let (mut count, mut lines) = (0.0, Vec::new());
    for step in &case.steps {
        let place = format!("{name}, at {}", step.at);
        step.notice().inspect(|notice| file.write_all_at(notice.as_bytes(), 0).unwrap());
        let mut expected = contents(&file);
        if let Some(wait_ms) = step.wait {
            count += 1.0;
            let pulse = [count, step.at.into(), f64::from(step.at) + wait_ms, step.missed];
            expected.splice(512.., pulse.map(f64::to_le_bytes).concat());
        }
        let (wait_ms, said) = gate(step, &folder.path("checkpoint"));
        assert!((wait_ms - step.wait.unwrap_or(0.0)).abs() < 1e-6, "{place}: {wait_ms}");
        assert_eq!(contents(&file), expected, "{place}");
        assert_eq!(std::fs::read_to_string(folder.path("checkpoint")).unwrap(), weights, "{place}");
        assert_eq!(said.len(), step.says.iter().len(), "{place}: {said:?}");
        assert!(step.says.iter().all(|part| said[0].contains(part)), "{place}: {said:?}");
        lines.extend(said);
    }
    lines
}

#[test]
fn both_gates_do_as_the_vectors_say_and_in_the_same_words() {
    let cases: BTreeMap<String, Case> =
        toml::from_str(include_str!("../gates/vectors.toml")).unwrap();
    for (name, case) in &cases {
        let rust = check(&format!("Rust: {name}"), case, rust_gate);
        assert_eq!(check(&format!("Python: {name}"), case, python_gate), rust, "{name}");
    }
}
