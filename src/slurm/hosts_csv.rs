//! A fabric as an inventory lists it, such as Alibaba's Lingjun: each row is a host, followed by
//! the switches above it from the top down.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::topology::Described;
use crate::fabric::SwitchSpec;
use crate::input::InputError;
use crate::table::Table;

pub(super) fn read(path: &Path) -> Result<Described, InputError> {
    let mut table = Table::open(path, &[&["ip", "host", "node"]])?;
    let host = table.column(&["ip", "host", "node"]).expect("the header has it");
    let (mut switches, mut places) = (Vec::<SwitchSpec>::new(), FxHashMap::default());
    while let Some(row) = table.next_row()? {
        // A rack's name may repeat in another pod, so a switch is named by its whole path.
        let (mut name, mut parent) = (String::new(), None::<usize>);
        for (_, part) in row.cells().enumerate().filter(|cell| cell.0 != host && !cell.1.is_empty())
        {
            name = if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
            parent = Some(*places.entry(name.clone()).or_insert_with(|| {
                parent.inspect(|&parent| switches[parent].children.push(name.clone()));
                switches.push(SwitchSpec::new(name.clone(), row.origin(), Vec::new(), Vec::new()));
                switches.len() - 1
            }));
        }
        let leaf = parent.ok_or_else(|| row.origin().error("a host needs at least one switch"))?;
        switches[leaf].nodes.push(row.text(host).to_owned());
    }
    if let Some(both) = switches.iter().find(|s| !s.nodes.is_empty() && !s.children.is_empty()) {
        return Err(both.origin.error("a switch has both hosts and other switches below it"));
    }
    let origin = crate::input::Origin::file(path);
    Ok(Described { name: "default".into(), origin, default: true, switches: Ok(switches) })
}
