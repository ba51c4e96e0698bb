//! A tree as Slurm's topology.conf.

use crate::base::hostlist::compress;
use crate::fabric::{SwitchId, Tree};

/// Slurm counts a node once for each leaf that lists it, so a group of rails is written as one leaf.
/// Before 25.05 it refuses a switch with nothing below it.
pub(super) fn text(tree: &Tree) -> String {
    let mut used = vec![false; tree.switches.len()];
    for leaf in tree.switch_ids().filter(|&id| !tree.switch(id).nodes.is_empty()) {
        tree.above(leaf).for_each(|id| used[id.index()] = true);
    }
    let lines = |id: SwitchId| {
        let switch = tree.switch(id);
        let (name, members) = (&switch.name, compress(switch.members()));
        if !used[id.index()] {
            return format!("# {members} is left out, since no node is below it.\n");
        }
        let children = switch.children.iter().filter(|child| used[child.index()]);
        let below = match switch.level {
            0 => format!("Nodes={}", tree.hostlist(&switch.nodes)),
            _ => format!("Switches={}", compress(children.map(|&it| &tree.switch(it).name))),
        };
        let speed =
            switch.link_speed.map(|speed| format!(" LinkSpeed={speed}")).unwrap_or_default();
        let comment = (switch.members().len() > 1).then(|| format!("# It stands for {members}.\n"));
        format!("{}SwitchName={name} {below}{speed}\n", comment.unwrap_or_default())
    };
    tree.switch_ids().map(lines).collect()
}
