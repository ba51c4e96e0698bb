//! topology.yaml, of Slurm 25.05 and later: several topologies, each with a name.
//!
//! The parser's own budget bounds nesting, aliases and the number of nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::blocks;
use super::conf::Kind;
use super::topology::{Described, Names};
use crate::base::input::{Doubts, InputError, Origin, quoted, some_of};
use crate::fabric::SwitchSpec;

type UnknownKeys = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize)]
struct Entry {
    topology: Spanned<String>,
    cluster_default: Option<bool>,
    tree: Option<Tree>,
    block: Option<Block>,
    /// `true`, or a mapping of options.
    flat: Option<Flat>,
    ring: Option<Unsupported>,
    torus3d: Option<Unsupported>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
struct Tree {
    switches: Option<List<Unit>>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
struct Block {
    block_sizes: Option<List<u32>>,
    blocks: Option<List<Unit>>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Flat {
    Is(bool),
    Options(IgnoredAny),
}

#[derive(Deserialize)]
struct Unsupported {
    #[serde(alias = "toruses")]
    rings: Option<List<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Unit {
    #[serde(alias = "block")]
    switch: Spanned<String>,
    children: Option<String>,
    nodes: Option<String>,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

/// Slurm reads a lone item as a list of one.
struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData)).map(Self)
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, item: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(item))?])
    }

    fn visit_u64<E: de::Error>(self, item: u64) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(item.into_deserializer())?])
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }
}

fn items<T>(list: Option<List<T>>) -> Vec<T> {
    list.map(|list| list.0).unwrap_or_default()
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Vec<Described>, InputError> {
    let List(entries) = serde_saphyr::from_str(text).map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        let cause = error.without_snippet().to_string();
        let cause: String = cause.chars().take(300).collect();
        Origin { file: path.to_owned(), line }.error(cause.replace(char::is_control, " "))
    })?;
    let mut reader = Reader { path, names: Names::default(), doubts: Doubts::default() };
    let described = entries.into_iter().map(|entry| reader.topology(entry)).collect();
    reader.doubts.warn();
    described
}

struct Reader<'a> {
    path: &'a Path,
    names: Names,
    doubts: Doubts,
}

impl Reader<'_> {
    fn origin(&self, name: &Spanned<String>) -> Origin {
        Origin::line(self.path, name.referenced.line() as usize)
    }

    fn pass_over(&mut self, unknown: &UnknownKeys, origin: &Origin) {
        if !unknown.is_empty() {
            let doubt = origin.error(format!("unknown key {}", some_of(unknown.keys())));
            self.doubts.add(doubt, "it is passed over");
        }
    }

    fn topology(&mut self, entry: Entry) -> Result<Described, InputError> {
        let origin = self.origin(&entry.topology);
        self.pass_over(&entry.unknown, &origin);
        // Each kind that is named, with whether it holds anything. `scontrol show topoconf` names
        // the kinds that are not in use too.
        let mut kinds = Vec::new();
        if let Some(Tree { switches, unknown }) = entry.tree {
            self.pass_over(&unknown, &origin);
            let switches = self.units(switches)?;
            kinds.push((!switches.is_empty(), Kind::Tree, Ok(switches)));
        }
        if let Some(Block { block_sizes, blocks, unknown }) = entry.block {
            self.pass_over(&unknown, &origin);
            let switches = blocks::switches(self.units(blocks)?, &items(block_sizes), &origin)?;
            kinds.push((!switches.is_empty(), Kind::Blocks, Ok(switches)));
        }
        for (kind, why) in
            [(entry.ring, "a ring is not supported"), (entry.torus3d, "a torus is not supported")]
        {
            kinds.extend(kind.map(|kind| (!items(kind.rings).is_empty(), Kind::Other, Err(why))));
        }
        let used = kinds.iter().filter(|kind| kind.0).count();
        if used > 1 {
            let doubt = format!("topology {} is of several kinds", quoted(&entry.topology.value));
            self.doubts.add(origin.error(doubt), "its tree counts, or else its blocks");
        } else if used == 0 && entry.flat.is_some_and(|flat| !matches!(flat, Flat::Is(false))) {
            kinds.push((true, Kind::Flat, Err("it is flat, with no switches to plan for")));
        }
        let none = || origin.error("a topology needs one of tree, block, flat, ring and torus3d");
        let (_, kind, switches) = kinds.into_iter().min_by_key(|kind| !kind.0).ok_or_else(none)?;
        let (name, default) = (entry.topology.value, entry.cluster_default == Some(true));
        Ok(Described { name, origin, default, kind, switches })
    }

    fn units(&mut self, units: Option<List<Unit>>) -> Result<Vec<SwitchSpec>, InputError> {
        let unit = |Unit { switch, children, nodes, unknown }| {
            let origin = self.origin(&switch);
            self.pass_over(&unknown, &origin);
            let nodes = self.names.expand(nodes.as_deref(), &origin)?;
            let mut children = self.names.expand(children.as_deref(), &origin)?;
            if !nodes.is_empty() && !children.is_empty() {
                let doubt = format!("switch {} has nodes and children", quoted(&switch.value));
                self.doubts.add(origin.error(doubt), "the nodes count, as they do for Slurm");
                children.clear();
            }
            Ok(SwitchSpec::new(switch.value, origin, nodes, children))
        };
        items(units).into_iter().map(unit).collect()
    }
}
