//! topology.yaml, of Slurm 25.05 and later: several topologies, each with a name.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::blocks;
use super::topology::{Described, Names};
use crate::fabric::SwitchSpec;
use crate::input::{self, InputError, Origin};

#[derive(Deserialize)]
struct Entry {
    topology: Spanned<String>,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Block>,
    flat: Option<IgnoredAny>,
    ring: Option<IgnoredAny>,
    torus3d: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Tree {
    switches: Option<Vec<Unit>>,
}

#[derive(Deserialize)]
struct Block {
    block_sizes: Option<Vec<u32>>,
    blocks: Option<Vec<Unit>>,
}

#[derive(Deserialize)]
struct Unit {
    #[serde(alias = "block")]
    switch: Spanned<String>,
    children: Option<String>,
    nodes: Option<String>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Described>, InputError> {
    let text = input::read(path).map_err(|error| Origin::file(path).error(error))?;
    let entries: Vec<Entry> = serde_saphyr::from_str(&text).map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        let cause = error.without_snippet().to_string().replace(char::is_control, " ");
        Origin { file: path.to_owned(), line }.error(cause)
    })?;
    let origin = |name: &Spanned<String>| Origin::line(path, name.referenced.line() as usize);
    let mut names = Names::default();
    let mut units = |units: Option<Vec<Unit>>| {
        let unit = |Unit { switch, children, nodes }| {
            let origin = origin(&switch);
            let nodes = names.expand(nodes.as_deref(), &origin)?;
            // Given both, Slurm takes the nodes.
            let children =
                names.expand(children.as_deref().filter(|_| nodes.is_empty()), &origin)?;
            Ok(SwitchSpec::new(switch.value, origin, nodes, children))
        };
        units.into_iter().flatten().map(unit).collect::<Result<Vec<_>, InputError>>()
    };
    let describe = |entry: Entry| {
        let origin = origin(&entry.topology);
        let switches = match entry {
            Entry { tree: Some(tree), .. } => Ok(units(tree.switches)?),
            Entry { block: Some(block), .. } => Ok(blocks::switches(
                units(block.blocks)?,
                &block.block_sizes.unwrap_or_default(),
                &origin,
            )?),
            Entry { ring: Some(_), .. } => Err("a ring is not supported"),
            Entry { torus3d: Some(_), .. } => Err("a torus is not supported"),
            Entry { flat: Some(_), .. } => Err("it is flat, with no switches to plan for"),
            _ => {
                return Err(
                    origin.error("a topology needs one of tree, block, flat, ring and torus3d")
                );
            }
        };
        Ok(Described {
            name: entry.topology.value,
            origin,
            default: entry.cluster_default,
            switches,
        })
    };
    entries.into_iter().map(describe).collect()
}
