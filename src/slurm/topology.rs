//! The lines of topology.conf, and those that `scontrol show topology` prints.

use std::path::Path;

use super::conf::Kind;
use super::lines::{self, Record};
use super::{Release, blocks};
use crate::base::hostlist;
use crate::base::input::{Doubts, InputError, Origin, quoted};
use crate::fabric::SwitchSpec;

/// The most names that the lists of one file may expand to, together.
const MAX_NAMES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 32 << 20;

/// A topology as a file describes it.
pub(super) struct Described {
    pub name: String,
    pub origin: Origin,
    pub default: bool,
    pub kind: Kind,
    /// Or why stagger leaves it to Slurm.
    pub switches: Result<Vec<SwitchSpec>, &'static str>,
}

/// Counts what a file's hostlists expand to.
#[derive(Default)]
pub(super) struct Names {
    count: usize,
    bytes: usize,
}

impl Names {
    pub(super) fn expand(
        &mut self,
        list: Option<&str>,
        origin: &Origin,
    ) -> Result<Vec<String>, InputError> {
        let names =
            hostlist::expand(list.unwrap_or_default()).map_err(|error| origin.error(error))?;
        self.count += names.len();
        self.bytes += names.iter().map(String::len).sum::<usize>();
        if self.count > MAX_NAMES || self.bytes > MAX_NAME_BYTES {
            let mebibytes = MAX_NAME_BYTES >> 20;
            return Err(origin.error(format!(
                "the file lists more than {MAX_NAMES} names, or more than {mebibytes} MiB of them"
            )));
        }
        Ok(names)
    }
}

/// From what `scontrol show topology` printed.
pub(super) fn shown(text: &str) -> Result<Described, InputError> {
    let name = Path::new("scontrol show topology");
    describe(name, lines::of_text(text, name)?, None)
}

pub(super) fn describe(
    path: &Path,
    mut records: Vec<Record>,
    release: Option<Release>,
) -> Result<Described, InputError> {
    let mut doubts = Doubts::default();
    records.iter_mut().for_each(|record| mend_empty_list(record, &mut doubts));
    let records = records.as_slice();
    let first =
        |keys: &[&str]| records.first().is_some_and(|r| keys.iter().any(|key| r.starts_with(key)));
    let mut kind = Kind::Tree;
    let switches = if first(&["RingName"]) {
        kind = Kind::Other;
        Err("a ring is not supported")
    } else if first(&["TorusName"]) {
        kind = Kind::Other;
        Err("a torus is not supported")
    } else if first(&["BlockName", "BlockSizes", "BlockLevels"]) {
        needs(Release(23, 11), release, &records[0].origin, "a block")?;
        kind = Kind::Blocks;
        Ok(block_lines(records)?)
    } else {
        let shown =
            records.iter().all(|r| r.get("Level").is_some() && r.get("LinkSpeed").is_some());
        let mut names = Names::default();
        let switch = |record| switch(record, shown, release, &mut names, &mut doubts);
        Ok(records.iter().map(switch).collect::<Result<_, _>>()?)
    };
    let origin = records.first().map_or_else(|| Origin::file(path), |record| record.origin.clone());
    doubts.warn();
    Ok(Described { name: "default".into(), origin, default: true, kind, switches })
}

/// By Slurm's grammar an empty list takes the next pair for its value, and scontrol prints just
/// that: `Nodes= Switches=a`.
fn mend_empty_list(record: &mut Record, doubts: &mut Doubts) {
    let shown = record.get("Level").or(record.get("BlockIndex")).is_some();
    let mut swallowed = Vec::new();
    for (key, list) in &mut record.pairs {
        if !["Nodes", "Switches"].iter().any(|name| key.eq_ignore_ascii_case(name)) {
            continue;
        }
        match list.split_once('=') {
            Some((key, value)) if shown => swallowed.push((key.to_owned(), value.to_owned())),
            Some(_) => doubts.add(
                record.origin.error(format!("Slurm takes {} for the list of {key}", quoted(list))),
                "the list is read as empty",
            ),
            None if shown && list == "(null)" => {}
            None => continue,
        }
        list.clear();
    }
    record.pairs.extend(swallowed);
}

/// Refuses what the release in use does not know yet.
fn needs(
    first: Release,
    release: Option<Release>,
    origin: &Origin,
    what: &str,
) -> Result<(), InputError> {
    match release.filter(|&release| release < first) {
        Some(release) => Err(origin.error(format!(
            "{what} needs Slurm {first}, not {release}; `stagger topology --slurm-version` reads it as another release would"
        ))),
        None => Ok(()),
    }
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
        } else if !["BlockSizes", "BlockLevels", "AggregatedBlock"]
            .iter()
            .any(|key| record.starts_with(key))
        {
            return Err(
                origin.error("among blocks, a line must start with BlockName or BlockSizes")
            );
        }
        if let Some(levels) = record.get("BlockLevels") {
            let wrong =
                || origin.error(format!("{} is not a list of levels from 0 to 15", quoted(levels)));
            sizes = block_levels(levels).ok_or_else(wrong)?;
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

/// Slurm 23.11 gives sizes as powers of two, such as `0-1,3`. They are returned in blocks.
fn block_levels(list: &str) -> Option<Vec<u32>> {
    let mut sizes = vec![1];
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let [first, last] = [first, last].map(|it| it.parse::<u32>().ok().filter(|&it| it < 16));
        sizes.extend((first?..=last?).map(|level| 1 << level));
    }
    Some(sizes)
}

/// With `shown`, the line is scontrol's, which lists the nodes below every switch.
fn switch(
    record: &Record,
    shown: bool,
    release: Option<Release>,
    names: &mut Names,
    doubts: &mut Doubts,
) -> Result<SwitchSpec, InputError> {
    let origin = &record.origin;
    let name = record.get("SwitchName").filter(|_| record.starts_with("SwitchName"));
    let name = name.ok_or_else(|| origin.error("a line must start with SwitchName=NAME"))?;
    let keys = ["SwitchName", "Nodes", "Switches", "LinkSpeed", "Level"];
    only_keys(record, &keys[..if shown { 5 } else { 4 }])?;
    let children = record.get("Switches").filter(|list| !shown || !list.is_empty());
    let nodes = record.get("Nodes").filter(|_| !shown || children.is_none());
    if nodes.is_some() && children.is_some() {
        return Err(origin.error(format!("switch {} has both Nodes and Switches", quoted(name))));
    }
    if nodes.is_none() && children.is_none() && !shown {
        let what = format!("switch {}, which has neither Nodes nor Switches,", quoted(name));
        needs(Release(25, 5), release, origin, &what)?;
        if release.is_none() {
            doubts.add(origin.error(what + " needs Slurm 25.05"), "it is read as an empty leaf");
        }
    }
    if let Some(list) = nodes.or(children).filter(|list| hostlist::has_suffix(list)) {
        let what = format!("hostlist {}: text after ']'", quoted(list));
        needs(Release(23, 11), release, origin, &what)?;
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
        cabling: None,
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
