//! From the cables to a tree.
//!
//! Switches that work side by side count as one bundle: the leaves that are the rails of one group
//! of hosts, and above them the switches that have a child in common.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::cmp::Reverse;

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::SwitchSpec;
use super::tree::{Cables, Cabling};
use super::wiring::{Adapter, Host, Wiring};
use crate::base::hostlist::natural_order;
use crate::base::stats::{usual, usual_rate};

/// A name on more leaves than this is that of many hosts, and says nothing about rails.
const MAX_RAILS: usize = 64;

pub(crate) struct Bundles<'a> {
    wiring: &'a Wiring,
    /// The switches of each. Bundles come by level, and both they and their switches by name.
    pub members: Vec<Vec<usize>>,
    /// By switch.
    pub of: Vec<usize>,
}

impl<'a> Bundles<'a> {
    pub(crate) fn new(wiring: &'a Wiring) -> Self {
        let switches = &wiring.switches;
        let mut order: Vec<usize> = (0..switches.len()).collect();
        order.sort_by(|&a, &b| {
            let (a, b) = (&switches[a], &switches[b]);
            a.level.cmp(&b.level).then_with(|| natural_order(&a.name, &b.name))
        });
        let (mut sets, mut parents) = (rail_groups(wiring), FxHashMap::default());
        for &child in &order {
            for cable in wiring.cables_towards(child, Greater) {
                let key = (sets.find_mut(child), switches[cable.to].level);
                let parent = *parents.entry(key).or_insert(cable.to);
                sets.union(parent, cable.to);
            }
        }
        let mut bundles = Self { wiring, members: Vec::new(), of: vec![0; switches.len()] };
        let mut numbers = FxHashMap::default();
        for switch in order {
            let number = *numbers.entry(sets.find_mut(switch)).or_insert(bundles.members.len());
            if number == bundles.members.len() {
                bundles.members.push(Vec::new());
            }
            bundles.members[number].push(switch);
            bundles.of[switch] = number;
        }
        bundles
    }

    pub(crate) fn level(&self, bundle: usize) -> u32 {
        self.wiring.switches[self.members[bundle][0]].level
    }

    /// The bundle that has most of a host's adapters.
    pub(super) fn home(&self, host: &Host) -> usize {
        let bundles = host.adapters.iter().map(|adapter| self.of[adapter.switch]);
        let counted = bundles.sorted_unstable().dedup_with_count();
        counted.max_by_key(|&(count, bundle)| (count, Reverse(bundle))).map_or(0, |it| it.1)
    }

    /// Those adapters. The others are taken to carry no training traffic.
    pub(super) fn at_home<'h>(&self, host: &'h Host) -> impl Iterator<Item = &'h Adapter> + Clone {
        let home = self.home(host);
        host.adapters.iter().filter(move |adapter| self.of[adapter.switch] == home)
    }

    /// The usual number of them.
    pub(crate) fn rails(&self) -> usize {
        usual(self.wiring.hosts.iter().map(|host| self.at_home(host).count())).unwrap_or(0)
    }

    /// Each bundle as one switch, which has the name of its first.
    pub(crate) fn specs(&self) -> Vec<SwitchSpec> {
        let wiring = self.wiring;
        let mut specs: Vec<_> = (0..self.members.len()).map(|bundle| self.spec(bundle)).collect();
        // A Slurm switch has either nodes or switches below it, so a spine's hosts get a leaf.
        let mut leaves = FxHashMap::default();
        let mut names: FxHashSet<String> = specs.iter().map(|spec| spec.name.clone()).collect();
        let mut invent = |stem: String, children| {
            let numbered = (names.len()..).map(|number| format!("{stem}{number}"));
            let name = [stem.clone()].into_iter().chain(numbered).find(|it| !names.contains(it));
            let name = name.expect("the numbers do not end");
            names.insert(name.clone());
            let cabling = Cabling { members: vec![name.clone()], rails: 1, ..Cabling::default() };
            let spec = SwitchSpec::new(name, wiring.origin.clone(), Vec::new(), children);
            SwitchSpec { cabling: Some(cabling), ..spec }
        };
        for host in &wiring.hosts {
            let home = self.home(host);
            let leaf = *leaves.entry(home).or_insert_with(|| {
                if self.level(home) == 0 {
                    return home;
                }
                let leaf = invent(format!("{}-hosts", specs[home].name), Vec::new());
                specs[home].children.push(leaf.name.clone());
                specs.push(leaf);
                specs.len() - 1
            });
            let its = self.at_home(host);
            let adapters = in_step(its.map(|adapter| Cables { count: 1, gbps: adapter.gbps }));
            specs[leaf].nodes.push(host.name.clone());
            specs[leaf].cabling.iter_mut().for_each(|cabling| cabling.adapters.extend(adapters));
        }
        for joined in self.joined_roots() {
            for &(root, cables) in &joined {
                specs[root].cabling.iter_mut().for_each(|cabling| cabling.uplink = Some(cables));
            }
            let children = joined.iter().map(|root| specs[root.0].name.clone()).collect();
            specs.push(invent("fabric".into(), children));
        }
        specs
    }

    fn spec(&self, bundle: usize) -> SwitchSpec {
        let (wiring, members) = (self.wiring, &self.members[bundle]);
        let name = |switch: usize| wiring.switches[switch].name.clone();
        let below = members.iter().flat_map(|&switch| wiring.cables_towards(switch, Less));
        let children = below.map(|cable| self.of[cable.to]).sorted_unstable().dedup();
        let uplinks = members.iter().map(|&it| wiring.uplink(it)).filter(|it| it.count > 0);
        let (rails, uplink) = match self.level(bundle) {
            0 => (uplinks.clone().count().max(1) as u32, in_step(uplinks)),
            _ => (1, uplinks.reduce(|a, b| a + b)),
        };
        let members = members.iter().map(|&switch| name(switch)).collect::<Vec<_>>();
        let children = children.map(|child| name(self.members[child][0])).collect();
        let spec = SwitchSpec::new(members[0].clone(), wiring.origin.clone(), Vec::new(), children);
        SwitchSpec {
            cabling: Some(Cabling { members, rails, uplink, adapters: Vec::new() }),
            ..spec
        }
    }

    /// The root above each bundle.
    pub(super) fn roots(&self) -> Vec<usize> {
        let mut roots: Vec<usize> = (0..self.members.len()).collect();
        for (bundle, members) in self.members.iter().enumerate().rev() {
            let mut up =
                members.iter().flat_map(|&switch| self.wiring.cables_towards(switch, Greater));
            roots[bundle] = up.next().map_or(bundle, |cable| roots[self.of[cable.to]]);
        }
        roots
    }

    /// The trees that only cables within a level join, as a dragonfly's groups are. Each root comes
    /// with the cables that leave its tree.
    fn joined_roots(&self) -> Vec<Vec<(usize, Cables)>> {
        let (roots, mut sets) = (self.roots(), UnionFind::new(self.members.len()));
        let mut leaving = vec![Cables::default(); roots.len()];
        for (switch, &bundle) in self.of.iter().enumerate() {
            for cable in self.wiring.cables_towards(switch, Equal) {
                let (near, far) = (roots[bundle], roots[self.of[cable.to]]);
                if near != far {
                    sets.union(near, far);
                    leaving[near] = leaving[near] + Cables { count: 1, gbps: cable.gbps };
                }
            }
        }
        let joined = leaving.into_iter().enumerate().filter(|root| root.1.count > 0);
        let sets = joined.into_group_map_by(|root| sets.find(root.0));
        sets.into_values().sorted_by_key(|roots| roots[0].0).collect()
    }
}

/// NCCL gives each rail the same bytes, so all go at the pace of the slowest.
fn in_step(rails: impl Iterator<Item = Cables> + Clone) -> Option<Cables> {
    let count = rails.clone().count() as u32;
    let slowest = rails.min_by(|a, b| a.gbps.total_cmp(&b.gbps))?;
    Some(Cables { count: count * slowest.count, gbps: f64::from(count) * slowest.gbps })
}

/// Joins the leaves that have most of their hosts in common. A miscabled host joins none. Leaves whose
/// adapters have different rates are of different networks, such as one for storage.
fn rail_groups(wiring: &Wiring) -> UnionFind<usize> {
    let leaves_of = |host: &Host| -> Vec<usize> {
        let switches = host.adapters.iter().map(|adapter| adapter.switch);
        switches.filter(|&it| wiring.switches[it].level == 0).sorted_unstable().dedup().collect()
    };
    let (mut on, mut on_both) = (vec![0; wiring.switches.len()], FxHashMap::default());
    for (leaves, hosts) in wiring.hosts.iter().map(leaves_of).counts() {
        leaves.iter().for_each(|&leaf| on[leaf] += hosts);
        if leaves.len() <= MAX_RAILS {
            let pairs = leaves.into_iter().tuple_combinations::<(_, _)>();
            pairs.for_each(|pair| *on_both.entry(pair).or_insert(0) += hosts);
        }
    }
    let mut rates = vec![Vec::new(); wiring.switches.len()];
    wiring.adapters().for_each(|adapter| rates[adapter.switch].push(adapter.gbps));
    let rates: Vec<_> = rates.into_iter().map(usual_rate).collect();
    let mut sets = UnionFind::new(wiring.switches.len());
    for ((a, b), hosts) in on_both {
        if 2 * hosts > on[a].min(on[b]) && 4 * hosts >= on[a].max(on[b]) && rates[a] == rates[b] {
            sets.union(a, b);
        }
    }
    sets
}
