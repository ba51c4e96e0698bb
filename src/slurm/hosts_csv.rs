//! A fabric as an inventory lists it, such as Alibaba's Lingjun: each row is a host, with the
//! switches above it. The column with the fewest names is the top.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::conf::Kind;
use super::topology::{Described, Names};
use crate::base::hostlist::MAX_HOSTS;
use crate::base::input::{Doubts, InputError, Origin, quoted};
use crate::base::table::{Table, key};
use crate::fabric::SwitchSpec;

const MAX_COLUMNS: usize = 256;
const MAX_LEVELS: usize = 20;
const MAX_PATH_BYTES: usize = 1024;
const HOST: [&str; 5] = ["host", "hostname", "node", "nodename", "ip"];
/// The titles of a column of leaves, the surest first, and of the levels above.
const LEAF: [&str; 7] = ["leaf", "tor", "asw", "edge", "access", "switch", "rack"];
const UPPER: [&str; 12] = [
    "spine",
    "superspine",
    "core",
    "root",
    "pod",
    "superpod",
    "agg",
    "aggregation",
    "psw",
    "dsw",
    "level",
    "tier",
];

struct Row {
    origin: Origin,
    cells: Vec<String>,
}

pub(super) fn is_header(line: &str) -> bool {
    let mut cells = line.split([',', ';', '\t', '|']);
    !line.contains('=') && cells.any(|cell| HOST.contains(&&*key(cell)))
}

pub(super) fn parse(text: String, path: &Path) -> Result<Described, InputError> {
    let (origin, mut doubts) = (Origin::file(path), Doubts::default());
    let mut table = Table::of_text(text, path, &[&HOST])?;
    let (host, width) = (table.column(&HOST).expect("the header has it"), table.titles().len());
    if width > MAX_COLUMNS {
        return Err(origin.error(format!("more than {MAX_COLUMNS} columns")));
    }
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        if rows.len() == MAX_HOSTS {
            return Err(row.origin().error(format!("more than {MAX_HOSTS} nodes")));
        } else if row.text(host).is_empty() {
            doubts.add(row.origin().error("it names no host"), "the row is left out");
            continue;
        }
        let cell = |at| if row.is_missing(at) { String::new() } else { row.text(at).to_owned() };
        rows.push(Row { origin: row.origin(), cells: (0..width).map(cell).collect() });
    }
    let levels = levels(table.titles(), host, &rows, &origin);

    if levels.len() > MAX_LEVELS {
        return Err(origin.error(format!("more than {MAX_LEVELS} columns of switches")));
    }

    let (mut switches, mut places) = (Vec::<SwitchSpec>::new(), FxHashMap::default());
    let mut names = Names::default();
    for Row { origin, cells } in rows {
        // A rack's name may repeat in another pod, so a switch is named by its whole path.
        let (mut name, mut parent) = (String::new(), None::<usize>);
        for &column in &levels {
            let part = &cells[column];
            if part.is_empty() {
                let doubt = format!("column {} is empty", quoted(&table.titles()[column]));
                doubts.add(origin.error(doubt), "the host has no switch at that level");
                continue;
            }
            name = if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
            if name.len() > MAX_PATH_BYTES {
                let cause = format!("its switches' names take more than {MAX_PATH_BYTES} bytes");
                return Err(origin.error(cause));
            }
            parent = Some(*places.entry(name.clone()).or_insert_with(|| {
                parent.inspect(|&parent| switches[parent].children.push(name.clone()));
                switches.push(SwitchSpec::new(name.clone(), origin.clone(), vec![], vec![]));
                switches.len() - 1
            }));
        }
        if switches.len() > MAX_HOSTS {
            return Err(origin.error(format!("more than {MAX_HOSTS} switches")));
        }
        let leaf = parent.ok_or_else(|| origin.error("a host needs at least one switch"))?;
        switches[leaf].nodes.extend(names.expand(Some(&cells[host]), &origin)?);
    }
    let mut spellings = FxHashMap::default();
    for switch in &switches {
        if let Some(other) = spellings.insert(switch.name.to_lowercase(), &switch.name) {
            let (one, other) = (quoted(&switch.name), quoted(other));
            let doubt =
                switch.origin.error(format!("{one} and {other} differ only in letter case"));
            doubts.add(doubt, "they are taken for two switches");
        }
    }
    doubts.warn();
    if let Some(both) = switches.iter().find(|s| !s.nodes.is_empty() && !s.children.is_empty()) {
        return Err(both.origin.error("a switch has both hosts and other switches below it"));
    }
    Ok(Described {
        name: "default".into(),
        origin,
        default: true,
        kind: Kind::Tree,
        switches: Ok(switches),
    })
}

/// The columns that hold switches, from the top down. An inventory has others too, such as serial
/// numbers and GPU types, so one whose title names no switch must leave the leaves whole.
fn levels(titles: &[String], host: usize, rows: &[Row], origin: &Origin) -> Vec<usize> {
    let groups = |columns: &[usize]| {
        let cells = |row| columns.iter().map(move |&at| cell(row, at)).collect::<Vec<_>>();
        rows.iter().map(cells).collect::<FxHashSet<_>>().len()
    };
    let filled = |&at: &usize| at != host && rows.iter().any(|row| !row.cells[at].is_empty());
    let columns: Vec<usize> = (0..titles.len()).filter(filled).collect();
    let titled = |word: &&str| columns.iter().copied().find(|&at| is_titled(&titles[at], word));
    let leaf = LEAF.iter().find_map(titled);
    let (mut levels, others): (Vec<usize>, Vec<usize>) = columns.iter().partition(|&&at| {
        Some(at) == leaf || UPPER.iter().any(|word| is_titled(&titles[at], word))
    });
    let (named, leaves, hosts) = (levels.clone(), groups(&levels), groups(&[host]));
    for column in others {
        let title = quoted(&titles[column]);
        if columns.len() > 1 && hosts > 1 && groups(&[column]) >= hosts {
            log::warn!("{origin}: column {title} differs for every host, so it is left out");
        } else if leaf.is_some() && groups(&[&named[..], &[column]].concat()) > leaves {
            log::warn!("{origin}: column {title} differs within a leaf, so it is left out");
        } else {
            log::warn!("{origin}: column {title} is taken for a level of switches");
            levels.push(column);
        }
    }
    levels.sort_by_cached_key(|&column| (Some(column) == leaf, groups(&[column]), column));
    levels
}

fn cell(row: &Row, column: usize) -> &str {
    &row.cells[column]
}

/// As "Leaf", "leaf_switch", "Leaf ID" and "leaf1" are, and "leaf_port" is not.
fn is_titled(title: &str, word: &str) -> bool {
    let rest = key(title).strip_prefix(word).map(|rest| rest.replace(char::is_numeric, ""));
    rest.is_some_and(|rest| ["", "switch", "sw", "name", "id", "switchname"].contains(&&*rest))
}
