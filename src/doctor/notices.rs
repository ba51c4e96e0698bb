//! Whether the notices of yielding get from node to node.
//!
//! Nodes are visited in pairs. Each listens on the free ports of the range and says so, then sends
//! to all of the other's, and at last says on how many ports it heard nothing.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Child;
use std::time::Duration;

use super::Level::{Note, Warning};
use super::nodes::{AT_ONCE, start_on};
use super::{Findings, listed};
use crate::base::threads;
use crate::launch::peers::{is_host, listen, look_up};
use crate::pace::yielding::PORTS;

const ROUNDS: usize = 5;
const APART: Duration = Duration::from_millis(100);
const UNKNOWN: &str = "unknown";

/// One node's part, as `stagger probe` plays it.
pub(crate) fn probe(other: &str, first_port: u16) -> io::Result<()> {
    let ports = || first_port..=first_port + (PORTS - 1);
    let mut unheard: Vec<_> = ports().filter_map(|port| listen(port).ok()).collect();
    // From a port of its own, so that sending opens no way back through a firewall.
    let (addresses, sender) = (look_up(other, 0), listen(0)?);
    writeln!(io::stdout(), "ready")?;
    io::stdin().read_line(&mut String::new())?;
    let Some(address) = addresses.first() else { return writeln!(io::stdout(), "{UNKNOWN}") };
    for _ in 0..ROUNDS {
        ports().for_each(|port| _ = sender.send_to(b"probe", (address.ip(), port)));
        std::thread::sleep(APART);
    }
    unheard.retain(|socket| {
        let senders = std::iter::from_fn(|| socket.recv_from(&mut [0; 8]).ok()).take(1000);
        !senders.map(|it| it.1).any(|from| addresses.iter().any(|known| is_host(known, &from)))
    });
    writeln!(io::stdout(), "{}", unheard.len())
}

/// What each of the two says at last.
fn try_pair(pair: [&str; 2], port: u32, remote_shell: Option<&str>) -> io::Result<[String; 2]> {
    let word = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let program = word(&std::env::current_exe()?.to_string_lossy());
    let start = |node, other| {
        start_on(node, &format!("{program} probe {} {port}", word(other)), remote_shell)
    };
    let mut children = [start(pair[0], pair[1])?, start(pair[1], pair[0])?];
    let said = talk(&mut children);
    for mut child in children {
        child.wait()?;
    }
    said
}

fn talk(children: &mut [Child; 2]) -> io::Result<[String; 2]> {
    let mut lines = children
        .each_mut()
        .map(|it| BufReader::new(it.stdout.take().expect("it is piped")).lines());
    let mut hear = || {
        let [first, second] =
            lines.each_mut().map(|lines| lines.next().ok_or(io::ErrorKind::UnexpectedEof)?);
        io::Result::Ok([first?, second?])
    };
    hear()?;
    children
        .iter_mut()
        .try_for_each(|child| writeln!(child.stdin.as_mut().expect("it is piped")))?;
    hear()
}

/// A node's partner is half the list away, and so most likely under another switch.
pub(super) fn check(nodes: &[&str], port: u32, remote_shell: Option<&str>, found: &mut Findings) {
    let (first, second) = nodes.split_at(nodes.len() / 2);
    let pairs: Vec<[&str; 2]> = first.iter().zip(second).map(|(a, b)| [*a, *b]).collect();
    let odd = first.first().zip(second.get(first.len())).map(|(a, b)| [*a, *b]);
    let visit = |&pair: &[&'_ str; 2]| try_pair(pair, port, remote_shell).ok();
    let mut results = threads::map(AT_ONCE, &pairs, visit);
    results.extend(odd.iter().map(visit));

    let (mut deaf, mut unknown, mut untried) = (Vec::new(), Vec::new(), nodes.to_vec());
    for (pair, said) in pairs.iter().chain(&odd).zip(results) {
        let Some(said) = said else { continue };
        untried.retain(|node| !pair.contains(node));
        for at in [0, 1] {
            if said[at] == UNKNOWN {
                unknown.push(pair[1 - at]);
            } else if said[at] != "0" && said[1 - at] != UNKNOWN {
                deaf.push(pair[at]);
            }
        }
    }
    let range = format!("UDP ports {port} to {}", port + u32::from(PORTS) - 1);
    if let Some(nodes) = listed(deaf) {
        let problem =
            format!("{nodes}: notices from another node do not arrive, so jobs there cannot yield");
        found.add(
            Warning,
            "notices",
            problem,
            format!("Let {range} through the firewalls between the nodes."),
        );
    }
    if let Some(nodes) = listed(unknown) {
        let problem = format!(
            "{nodes}: another node finds no IPv4 address for the name, so jobs there cannot yield"
        );
        found.add(
            Warning,
            "node-names",
            problem,
            "Make each NodeName known to the nodes' name service.",
        );
    }
    if let Some(nodes) = listed(untried) {
        let advice = "That needs two nodes within reach, with stagger under the same path as here.";
        found.add(Note, "notices-untried", format!("{nodes}: {range} were not tried"), advice);
    }
}
