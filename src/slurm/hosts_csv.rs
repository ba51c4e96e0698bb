//! A fabric as an inventory lists it, such as Alibaba's Lingjun: each row is a host, with the
//! switches above it. The column with the fewest names is the top.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::hostlist::MAX_HOSTS;
use super::topology::Described;
use crate::fabric::SwitchSpec;
use crate::input::InputError;
use crate::table::Table;

pub(super) fn read(path: &Path) -> Result<Described, InputError> {
    let mut table = Table::open(path, &[&["ip", "host", "node"]])?;
    let host = table.column(&["ip", "host", "node"]).expect("the header has it");
    let (mut switches, mut places) = (Vec::<SwitchSpec>::new(), FxHashMap::default());
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        if rows.len() == MAX_HOSTS {
            return Err(row.origin().error(format!("more than {MAX_HOSTS} nodes")));
        }
        rows.push((row.origin(), row.cells().map(str::to_owned).collect::<Vec<_>>()));
    }
    let width = rows.iter().map(|row| row.1.len()).min().unwrap_or(0);
    let mut levels: Vec<usize> = (0..width).filter(|&column| column != host).collect();
    levels.sort_by_cached_key(|&column| {
        rows.iter().map(|row| &row.1[column]).collect::<FxHashSet<_>>().len()
    });
    for (origin, cells) in rows {
        // A rack's name may repeat in another pod, so a switch is named by its whole path.
        let (mut name, mut parent) = (String::new(), None::<usize>);
        for part in levels.iter().map(|&column| &cells[column]).filter(|part| !part.is_empty()) {
            name = if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
            parent = Some(*places.entry(name.clone()).or_insert_with(|| {
                parent.inspect(|&parent| switches[parent].children.push(name.clone()));
                switches.push(SwitchSpec::new(
                    name.clone(),
                    origin.clone(),
                    Vec::new(),
                    Vec::new(),
                ));
                switches.len() - 1
            }));
        }
        let leaf = parent.ok_or_else(|| origin.error("a host needs at least one switch"))?;
        switches[leaf].nodes.push(cells[host].clone());
    }
    if let Some(both) = switches.iter().find(|s| !s.nodes.is_empty() && !s.children.is_empty()) {
        return Err(both.origin.error("a switch has both hosts and other switches below it"));
    }
    let origin = crate::input::Origin::file(path);
    Ok(Described { name: "default".into(), origin, default: true, switches: Ok(switches) })
}
