//! From a device's description, which is free text, to a name that Slurm can have.

use std::net::Ipv4Addr;
use std::path::Path;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::grammar::MAX_DESCRIPTION_BYTES;
use crate::base::files;
use crate::base::input::{InputError, Origin, quoted};

/// How a description starts until the host has put its name there.
const MAKERS: [&str; 5] = ["Mellanox", "NVIDIA", "QLogic", "Intel", "Voltaire"];
const DEVICES: [&str; 5] = ["ConnectX", "BlueField", "HCA-", "mlx4_", "mlx5_"];

/// A node-name map of infiniband-diags, which gives devices other descriptions.
#[derive(Default)]
pub(crate) struct NameMap(FxHashMap<u64, String>);

impl NameMap {
    pub(crate) fn load(path: &Path) -> Result<Self, InputError> {
        let text = files::read(path).map_err(|error| Origin::file(path).error(error))?;
        let lines = text.replace("\r\n", "\n");
        let lines = lines.split(['\r', '\n']).map(str::trim).zip(1..);
        let entries = lines.filter(|line| !line.0.is_empty() && !line.0.starts_with('#'));
        let read = |(line, number): (&str, usize)| {
            let cause = || format!("expected 0xGUID \"NAME\", found {}", quoted(line));
            entry(line).ok_or_else(|| Origin::line(path, number).error(cause()))
        };
        let entries: Vec<_> = entries.map(read).try_collect()?;
        // As in infiniband-diags, a GUID's first name counts, and a line with no name does not.
        Ok(Self(entries.into_iter().rev().filter(|entry| !entry.1.is_empty()).collect()))
    }

    pub(super) fn apply<'a>(&self, devices: impl Iterator<Item = (u64, &'a mut String)>) {
        let named =
            devices.filter_map(|(guid, its)| self.0.get(&guid).map(|name| name.clone_into(its)));
        if named.count() == 0 && !self.0.is_empty() {
            log::warn!("the node-name map has no GUID of a device in the dump");
        }
    }
}

fn entry(line: &str) -> Option<(u64, String)> {
    let (guid, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let guid = match guid.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?,
        None if guid.len() == 16 => u64::from_str_radix(guid, 16).ok()?,
        None => guid.parse().ok()?,
    };
    let name = match rest.trim_start().strip_prefix('"') {
        Some(inside) => inside.split_once('"')?.0,
        None => rest.split('#').next()?.trim(),
    };
    (name.len() <= MAX_DESCRIPTION_BYTES).then(|| (guid, name.into()))
}

/// Whose an adapter is.
pub(super) enum Owner<'a> {
    Host {
        name: &'a str,
        device: &'a str,
    },
    /// A SHARP unit.
    Switch,
    Unknown,
}

impl<'a> Owner<'a> {
    pub(super) fn of(description: &'a str) -> Self {
        let description = description.trim();
        let (host, device) =
            description.split_once(char::is_whitespace).unwrap_or((description, ""));
        let is_address = host.parse::<Ipv4Addr>().is_ok();
        let name = host.split_once('.').filter(|_| !is_address).map_or(host, |parts| parts.0);
        let is_model =
            |digits: &str| digits.len() >= 4 && digits.bytes().all(|b| b.is_ascii_digit());
        let is_from_factory = MAKERS.contains(&host)
            || DEVICES.iter().any(|start| host.starts_with(start))
            || host.strip_prefix("MT").is_some_and(is_model);
        if description.ends_with("Aggregation Node") {
            Self::Switch
        } else if is_from_factory || name.is_empty() || !name.chars().all(is_plain) {
            Self::Unknown
        } else {
            Self::Host { name, device: device.trim_start() }
        }
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// From each one's GUID and description. A managed switch has `MF0;NAME:MODEL`. A name that several
/// would have gets the GUID added.
pub(super) fn of_switches(switches: Vec<(u64, &str)>) -> impl Iterator<Item = (u64, String)> {
    let name = |description: &str| {
        let managed = description.strip_prefix("MF0;").and_then(|rest| rest.split(':').next());
        managed.unwrap_or(description).split(|c| !is_plain(c)).filter(|it| !it.is_empty()).join("-")
    };
    let counts = switches.iter().map(|switch| name(switch.1)).counts();
    switches.into_iter().map(move |(guid, description)| match name(description) {
        name if name.is_empty() => (guid, format!("S-{guid:016x}")),
        name if counts[&name] > 1 => (guid, format!("{name}-{guid:016x}")),
        name => (guid, name),
    })
}
