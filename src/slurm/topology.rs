//! The lines of topology.conf, and those that `scontrol show topology` prints.

use std::path::Path;

use super::lines::Record;
use super::{Release, blocks, hostlist};
use crate::fabric::SwitchSpec;
use crate::input::{InputError, Origin, quoted};

/// The most names that the lists of one file may expand to, together.
const MAX_NAMES: usize = 1 << 20;

/// A topology as a file describes it.
pub(super) struct Described {
    pub name: String,
    pub origin: Origin,
    pub default: bool,
    /// Or why stagger leaves it to Slurm.
    pub switches: Result<Vec<SwitchSpec>, &'static str>,
}

/// Counts what a file's hostlists expand to.
#[derive(Default)]
pub(super) struct Names(usize);

impl Names {
    pub fn expand(
        &mut self,
        list: Option<&str>,
        origin: &Origin,
    ) -> Result<Vec<String>, InputError> {
        let names =
            hostlist::expand(list.unwrap_or_default()).map_err(|error| origin.error(error))?;
        self.0 += names.len();
        if self.0 > MAX_NAMES {
            return Err(origin.error(format!("the file lists more than {MAX_NAMES} names")));
        }
        Ok(names)
    }
}

pub(super) fn describe(
    path: &Path,
    records: &[Record],
    release: Option<Release>,
) -> Result<Described, InputError> {
    let first =
        |keys: &[&str]| records.first().is_some_and(|r| keys.iter().any(|key| r.starts_with(key)));
    let switches = if first(&["RingName"]) {
        Err("a ring is not supported")
    } else if first(&["TorusName"]) {
        Err("a torus is not supported")
    } else if first(&["BlockName", "BlockSizes"]) {
        if release.is_some_and(|release| release < Release(23, 11)) {
            return Err(records[0].origin.error("blocks need Slurm 23.11"));
        }
        Ok(block_lines(records)?)
    } else {
        let shown =
            records.iter().all(|r| r.get("Level").is_some() && r.get("LinkSpeed").is_some());
        let mut names = Names::default();
        let switch = |record| switch(record, shown, release, &mut names);
        Ok(records.iter().map(switch).collect::<Result<_, _>>()?)
    };
    let origin = records.first().map_or_else(|| Origin::file(path), |record| record.origin.clone());
    Ok(Described { name: "default".into(), origin, default: true, switches })
}

fn only_keys(record: &Record, keys: &[&str]) -> Result<(), InputError> {
    let known = |key: &str| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
    match record.pairs.iter().find(|(key, _)| !known(key)) {
        Some((key, _)) => Err(record.origin.error(format!("unknown key {}", quoted(key)))),
        None => Ok(()),
    }
}

fn block_lines(records: &[Record]) -> Result<Vec<SwitchSpec>, InputError> {
    let (mut blocks, mut names) = (Vec::new(), Names::default());
    let (mut sizes, mut sizes_origin) = (Vec::new(), &records[0].origin);
    for record in records {
        let origin = &record.origin;
        if let Some(name) = record.get("BlockName") {
            only_keys(record, &["BlockName", "Nodes", "BlockIndex", "BlockSize"])?;
            let nodes = names.expand(record.get("Nodes"), origin)?;
            blocks.push(SwitchSpec::new(name.into(), origin.clone(), nodes, Vec::new()));
        } else if !record.starts_with("BlockSizes") && !record.starts_with("AggregatedBlock") {
            return Err(
                origin.error("among blocks, a line must start with BlockName or BlockSizes")
            );
        }
        // scontrol prints a size on every line.
        for size in record
            .get("BlockSizes")
            .or(record.get("BlockSize"))
            .into_iter()
            .flat_map(|list| list.split(','))
        {
            let size = size
                .parse()
                .map_err(|_| origin.error(format!("{} is not a block size", quoted(size))))?;
            sizes.push(size);
            sizes_origin = origin;
        }
    }
    blocks::switches(blocks, &sizes, sizes_origin)
}

/// With `shown`, the line is scontrol's, which lists the nodes below every switch.
fn switch(
    record: &Record,
    shown: bool,
    release: Option<Release>,
    names: &mut Names,
) -> Result<SwitchSpec, InputError> {
    let origin = &record.origin;
    let name = record.get("SwitchName").filter(|_| record.starts_with("SwitchName"));
    let name = name.ok_or_else(|| origin.error("a line must start with SwitchName=NAME"))?;
    let keys = ["SwitchName", "Nodes", "Switches", "LinkSpeed", "Level"];
    only_keys(record, &keys[..if shown { 5 } else { 4 }])?;
    let children = record.get("Switches");
    let nodes =
        record.get("Nodes").filter(|&list| !shown || (children.is_none() && list != "(null)"));
    if nodes.is_some() && children.is_some() {
        return Err(origin.error(format!("switch {} has both Nodes and Switches", quoted(name))));
    }
    if nodes.is_none() && children.is_none() && !shown && release < Some(Release(25, 5)) {
        let cause =
            format!("switch {} has neither Nodes nor Switches (allowed from 25.05)", quoted(name));
        return Err(origin.error(cause));
    }
    if let Some(list) = nodes.or(children).filter(|list| hostlist::has_suffix(list))
        && release.is_some_and(|release| release < Release(23, 11))
    {
        return Err(
            origin.error(format!("hostlist {}: text after ']' needs Slurm 23.11", quoted(list)))
        );
    }
    let link_speed = record.get("LinkSpeed").map(|text| {
        link_speed(text).ok_or_else(|| {
            origin.error(format!("LinkSpeed {} is not a plain number", quoted(text)))
        })
    });
    Ok(SwitchSpec {
        name: name.to_owned(),
        origin: origin.clone(),
        nodes: names.expand(nodes, origin)?,
        children: names.expand(children, origin)?,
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
