//! One line of a dump.

use crate::base::input::quoted;

/// The data that a lane carries, in Gbit/s.
const SPEEDS: [(&str, f64); 9] = [
    ("SDR", 2.0),
    ("DDR", 4.0),
    ("QDR", 8.0),
    ("FDR10", 10.0),
    ("FDR", 13.64),
    ("EDR", 25.0),
    ("HDR", 50.0),
    ("NDR", 100.0),
    ("XDR", 200.0),
];
const KINDS: [(&str, Kind); 3] =
    [("Switch", Kind::Switch), ("Ca", Kind::Adapter), ("Rt", Kind::Router)];
const ATTRIBUTES: [&str; 6] =
    ["vendid=", "devid=", "sysimgguid=", "switchguid=", "caguid=", "rtguid="];
/// Comments, and what `-g` adds.
const HEADINGS: [&str; 4] = ["#", "Chassis ", "Non-Chassis Nodes", "Hostname:"];
/// A device holds 64 bytes, but a node-name map may have replaced them.
pub(super) const MAX_DESCRIPTION_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Switch,
    Adapter,
    Router,
}

#[derive(Clone, Copy)]
pub(super) struct Port {
    pub number: u16,
    pub peer: u64,
    pub peer_port: u16,
    /// `None` where ibnetdiscover could not tell.
    pub gbps: Option<f64>,
}

pub(super) enum Line<'a> {
    Nothing,
    /// It comes before a device.
    Attribute,
    Device {
        kind: Kind,
        guid: u64,
        description: &'a str,
    },
    /// With the description of the device at the far end.
    Port(Port, &'a str),
    /// Such as an error message.
    Stray,
}

/// Whether only ibnetdiscover would have written the line.
pub(super) fn is_telling(line: &str) -> bool {
    let line = line.trim_start();
    is_attribute(line) || kind(line).is_some() || is_of_port_list(line)
}

fn is_attribute(line: &str) -> bool {
    ATTRIBUTES.iter().any(|key| line.starts_with(key))
}

/// With what follows the word for it.
fn kind(line: &str) -> Option<(Kind, &str)> {
    let (word, rest) = line.split_once([' ', '\t'])?;
    let kind = KINDS.iter().find(|kind| kind.0 == word)?.1;
    rest.trim_start().starts_with(|c: char| c.is_ascii_digit()).then_some((kind, rest))
}

fn is_of_port_list(line: &str) -> bool {
    let mut words = line.split_whitespace();
    matches!(words.next(), Some("SW" | "CA")) && words.nth(2).is_some_and(|it| it.starts_with("0x"))
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, String> {
        let line = line.trim();
        let garbled =
            |form| format!("it is cut off or garbled: expected {form}, found {}", quoted(line));
        if line.strip_prefix('[').is_some_and(is_port) {
            let (port, rate) =
                port(line).ok_or_else(|| garbled("[PORT] \"ID\"[PORT] # \"NAME\" RATE"))?;
            let far = device(line).map(|far| far.1).filter(|it| it.len() <= MAX_DESCRIPTION_BYTES);
            Ok(Self::Port(Port { gbps: gbps(rate)?, ..port }, far.unwrap_or_default()))
        } else if let Some((kind, rest)) = kind(line) {
            let (guid, description) =
                device(rest).ok_or_else(|| garbled("PORTS \"ID\" # \"NAME\""))?;
            if description.len() > MAX_DESCRIPTION_BYTES {
                return Err(format!("a description is longer than {MAX_DESCRIPTION_BYTES} bytes"));
            }
            Ok(Self::Device { kind, guid, description })
        } else if is_attribute(line) {
            Ok(Self::Attribute)
        } else if line.is_empty() || HEADINGS.iter().any(|start| line.starts_with(start)) {
            Ok(Self::Nothing)
        } else if is_of_port_list(line) {
            Err("this is the list of `ibnetdiscover -p`; run it without -p".into())
        } else {
            Ok(Self::Stray)
        }
    }
}

/// An error message may start with a bracket too, around a time or a process's id.
fn is_port(after_bracket: &str) -> bool {
    let rest = after_bracket.trim_start_matches(|c: char| c.is_ascii_digit());
    let after = |rest: &str| rest.is_empty() || rest.starts_with(['"', '(', '[']);
    rest.is_empty() || rest.strip_prefix(']').is_some_and(|rest| after(rest.trim_start()))
}

/// The GUID in the first quotes, and what follows them.
fn id(text: &str) -> Option<(u64, &str)> {
    let (id, rest) = text.split_once('"')?.1.split_once('"')?;
    Some((u64::from_str_radix(id.split_once('-')?.1, 16).ok()?, rest))
}

/// A description may hold quotes itself, so it ends at the last one.
fn device(text: &str) -> Option<(u64, &str)> {
    let (guid, rest) = id(text)?;
    Some((guid, rest.split_once('"')?.1.rsplit_once('"')?.0))
}

/// With the word for its rate.
fn port(line: &str) -> Option<(Port, &str)> {
    let number = |text: &str| text.strip_prefix('[')?.split_once(']')?.0.parse().ok();
    let (peer, rest) = id(line)?;
    let rate = rest.rsplit_once('"')?.1.split_whitespace().find(|word| word.contains('x'))?;
    Some((Port { number: number(line)?, peer, peer_port: number(rest)?, gbps: None }, rate))
}

fn gbps(rate: &str) -> Result<Option<f64>, String> {
    let (lanes, speed) = rate.split_once('x').unwrap_or_default();
    if lanes == "??" || speed == "???" {
        return Ok(None);
    }
    let lanes = lanes.parse::<u8>().ok().filter(|lanes| [1, 2, 4, 8, 12].contains(lanes));
    let known = lanes.zip(SPEEDS.iter().find(|known| known.0 == speed));
    let (lanes, speed) =
        known.ok_or_else(|| format!("{} is no rate, such as 4xNDR", quoted(rate)))?;
    Ok(Some((f64::from(lanes) * speed.1 * 100.0).round() / 100.0))
}
