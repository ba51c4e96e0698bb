//! The htb classes on a device, and the DSCP marks.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use itertools::Itertools;

use super::tasks::Task;
use crate::base::input::quoted;

/// The handle by which our qdisc is known.
const HANDLE: &str = "57a6:";
/// What is kept for all other traffic. It may borrow more.
const OTHERS: f64 = 0.02;
/// The minor number of the first task's class.
const FIRST: usize = 0x10;

fn tc(arguments: &[&str]) -> io::Result<Vec<u8>> {
    let output = Command::new("tc").args(arguments).output();
    let output =
        output.map_err(|error| io::Error::new(error.kind(), format!("cannot run tc: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(format!("tc: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

/// The kinds and handles of the egress qdiscs that someone has set. The kernel's own have handle 0.
fn chosen(device: &str) -> io::Result<Vec<(String, String)>> {
    #[derive(serde::Deserialize)]
    struct Qdisc {
        kind: String,
        handle: String,
    }
    let qdiscs: Vec<Qdisc> = serde_json::from_slice(&tc(&["-j", "qdisc", "show", "dev", device])?)?;
    let set = qdiscs.into_iter().filter(|qdisc| !["0:", "ffff:"].contains(&&*qdisc.handle));
    Ok(set.map(|qdisc| (qdisc.kind, qdisc.handle)).collect())
}

fn table(device: &str) -> String {
    format!("stagger_{}", device.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// Removes what we made, if it is there. The kernel then puts its default back.
pub(super) fn remove(device: &str) -> io::Result<()> {
    let _ = Command::new("nft").args(["delete", "table", "ip", &table(device)]).output();
    if chosen(device)?.iter().any(|qdisc| qdisc.1 == HANDLE) {
        tc(&["qdisc", "del", "dev", device, "root", "handle", HANDLE])?;
    }
    Ok(())
}

pub(super) fn clear_way(device: &str) -> io::Result<()> {
    remove(device)?;
    chosen(device)?.first().map_or(Ok(()), |(kind, handle)| {
        Err(io::Error::other(format!(
            "{} has a {kind} qdisc, {handle}, that stagger did not make; it stays as it is",
            quoted(device)
        )))
    })
}

pub(super) struct Queueing {
    device: String,
    gbps: f64,
    /// One tc for all commands, in a shell that cleans up when its input ends, however that came.
    shell: Child,
    replies: BufReader<ChildStdout>,
    shares: Vec<f64>,
    rules: String,
}

impl Queueing {
    pub(super) fn install(device: &str, gbps: f64) -> io::Result<Self> {
        let script = r#"tc -s -force -batch - 2>/dev/null; tc qdisc del dev "$0" root handle "$1"; nft delete table ip "$2""#;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script, device, HANDLE, &table(device)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut shell = shell.spawn()?;
        let replies = BufReader::new(shell.stdout.take().expect("it is piped"));
        let mut queueing = Self {
            device: device.into(),
            gbps,
            shell,
            replies,
            shares: Vec::new(),
            rules: String::new(),
        };
        // `add` fails rather than replace a qdisc that someone has set meanwhile.
        tc(&["qdisc", "add", "dev", device, "root", "handle", HANDLE, "htb", "default", "2"])?;
        queueing.tell(&(queueing.class(1, 1.0) + &queueing.class(2, OTHERS)))?;
        Ok(queueing)
    }

    fn tell(&mut self, commands: &str) -> io::Result<()> {
        self.shell.stdin.as_mut().expect("it is piped").write_all(commands.as_bytes())
    }

    fn class(&self, minor: usize, share: f64) -> String {
        let (device, parent) = (&self.device, if minor == 1 { "" } else { "1" });
        let [rate, ceiling] = [share, 1.0].map(|share| (share * self.gbps * 1e9).max(8e3) as u64);
        // A burst must hold an offloaded segment, and a millisecond of the link.
        let burst = (ceiling / 8000).max(96 << 10);
        format!(
            "class replace dev {device} parent {HANDLE}{parent} classid {HANDLE}{minor:x} htb \
             rate {rate}bit ceil {ceiling}bit burst {burst} cburst {burst} quantum 65536\n"
        )
    }

    /// Gives each task a class, by the ports that it sends from.
    pub(super) fn classify(&mut self, tasks: &[Task]) -> io::Result<()> {
        let device = self.device.clone();
        let mut commands = format!("filter del dev {device} parent {HANDLE} prio 1\n");
        for minor in tasks.len()..self.shares.len() {
            let _ =
                writeln!(commands, "class del dev {device} classid {HANDLE}{:x}", FIRST + minor);
        }
        self.tell(&commands)?;
        self.shares = vec![0.0; tasks.len()];
        self.share(&vec![1.0 / tasks.len().max(1) as f64; tasks.len()])?;
        let filter = |(at, port): (usize, &u16)| {
            let matches = format!("match ip protocol 6 0xff match ip sport {port} 0xffff");
            format!(
                "filter add dev {device} parent {HANDLE} prio 1 protocol ip u32 {matches} flowid {HANDLE}{:x}\n",
                FIRST + at
            )
        };
        let ports = tasks
            .iter()
            .enumerate()
            .flat_map(|(at, task)| task.ports.iter().map(move |port| (at, port)));
        self.tell(&ports.map(filter).collect::<String>())
    }

    pub(super) fn share(&mut self, shares: &[f64]) -> io::Result<()> {
        let changed = shares.iter().enumerate().filter(|&(at, share)| self.shares[at] != *share);
        let commands: String =
            changed.map(|(at, share)| self.class(FIRST + at, share * (1.0 - OTHERS))).collect();
        self.shares = shares.to_vec();
        self.tell(&commands)
    }

    /// Each task's bytes so far.
    pub(super) fn sent(&mut self) -> io::Result<Vec<u64>> {
        // The second command's line marks the end of the first's.
        self.tell(&format!("class show dev {0}\nqdisc show dev {0}\n", self.device))?;
        let (mut sent, mut class) = (vec![0; self.shares.len()], None);
        for line in self.replies.by_ref().lines() {
            match line?.split_whitespace().collect::<Vec<_>>()[..] {
                ["qdisc", _, HANDLE, ..] => return Ok(sent),
                ["class", _, id, ..] => {
                    class = id.strip_prefix(HANDLE).and_then(|minor| {
                        usize::from_str_radix(minor, 16).ok()?.checked_sub(FIRST)
                    });
                }
                ["Sent", bytes, ..] => class
                    .and_then(|at| sent.get_mut(at))
                    .into_iter()
                    .for_each(|sent| *sent = bytes.parse().unwrap_or(0)),
                ["qdisc", _, handle, ..] if handle != "ffff:" => break,
                _ => {}
            }
        }
        Err(io::Error::other("someone has replaced the qdisc"))
    }

    /// Marks the packets of the jobs that have a DSCP value.
    pub(super) fn mark(&mut self, tasks: &[Task], marks: &BTreeMap<u32, u8>) {
        let rule = |task: &Task| {
            let (ports, dscp) = (task.ports.iter().join(","), marks.get(&task.job)?);
            Some(format!("tcp sport {{ {ports} }} ip dscp set {dscp};"))
        };
        let rules: String = tasks.iter().filter_map(rule).collect();
        if rules != self.rules {
            let table = table(&self.device);
            let chain = format!("chain out {{ type filter hook output priority mangle; {rules} }}");
            let script = format!(
                "add table ip {table}; delete table ip {table}; table ip {table} {{ {chain}; }}"
            );
            let _ = Command::new("nft").arg(script).output();
            self.rules = rules;
        }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.shell.wait().map(drop)
    }
}
