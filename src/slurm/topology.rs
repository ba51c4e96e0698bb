//! The switch lines of topology.conf.

use super::lines::Record;
use super::{Release, hostlist};
use crate::fabric::SwitchSpec;
use crate::input::{InputError, quoted};

/// The most names that the lists of one file may expand to, together.
const MAX_NAMES: usize = 1 << 20;

pub(super) fn switches(
    records: &[Record],
    release: Option<Release>,
) -> Result<Vec<SwitchSpec>, InputError> {
    let mut names = 0;
    let parse = |record: &Record| {
        let spec = switch(record, release).map_err(|cause| record.origin.error(cause))?;
        names += spec.nodes.len() + spec.children.len();
        if names > MAX_NAMES {
            return Err(record.origin.error(format!("the file lists more than {MAX_NAMES} names")));
        }
        Ok(spec)
    };
    records.iter().map(parse).collect()
}

fn switch(record: &Record, release: Option<Release>) -> Result<SwitchSpec, String> {
    if ["BlockName", "BlockSizes", "RingName"].iter().any(|key| record.starts_with(key)) {
        return Err("block and ring topologies are not supported, only trees of SwitchName".into());
    }
    let name = record.get("SwitchName").filter(|_| record.starts_with("SwitchName"));
    let name = name.ok_or("a line must start with SwitchName=NAME")?;
    let known = |key: &str| {
        ["SwitchName", "Nodes", "Switches", "LinkSpeed"].iter().any(|k| k.eq_ignore_ascii_case(key))
    };
    if let Some((key, _)) = record.pairs.iter().find(|(key, _)| !known(key)) {
        return Err(format!("unknown key {}", quoted(key)));
    }
    let (nodes, children) = (record.get("Nodes"), record.get("Switches"));
    if nodes.is_some() && children.is_some() {
        return Err(format!("switch {} has both Nodes and Switches", quoted(name)));
    }
    if nodes.is_none() && children.is_none() && release < Some(Release(25, 5)) {
        let name = quoted(name);
        return Err(format!("switch {name} has neither Nodes nor Switches (allowed from 25.05)"));
    }
    let expand = |list: Option<&str>| {
        let list = list.unwrap_or_default();
        if release.is_some_and(|release| release < Release(23, 11)) && hostlist::has_suffix(list) {
            return Err(format!("hostlist {}: text after ']' needs Slurm 23.11", quoted(list)));
        }
        hostlist::expand(list).map_err(|error| error.to_string())
    };
    let link_speed = record.get("LinkSpeed").map(|text| {
        link_speed(text).ok_or_else(|| format!("LinkSpeed {} is not a plain number", quoted(text)))
    });
    Ok(SwitchSpec {
        name: name.to_owned(),
        origin: record.origin.clone(),
        nodes: expand(nodes)?,
        children: expand(children)?,
        link_speed: link_speed.transpose()?,
    })
}

/// A number as Slurm reads it: C's prefixes for the base, and `k` for 1024.
fn link_speed(text: &str) -> Option<u32> {
    let text = text.to_ascii_lowercase();
    if text == "infinite" || text == "unlimited" {
        return Some(u32::MAX);
    }
    let (digits, factor) = text.strip_suffix('k').map_or((&*text, 1), |digits| (digits, 1024));
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => u32::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    number.ok()?.checked_mul(factor)
}
