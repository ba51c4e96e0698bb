//! Topologies of the nodes `n0`, `n1` and so on, and jobs on them.

use stagger::internal::hostlist;
use stagger::internal::workload::PAPER;

use super::{Job, Node, c};

/// Pods of so many leaves of so many nodes, under one root.
pub fn pods(pods: usize, leaves: usize, size: usize) -> String {
    let run = |prefix: &str, at: usize, count: usize| {
        format!("{prefix}[{}-{}]", at * count, (at + 1) * count - 1)
    };
    let leaf = |at| format!("SwitchName=s{at} Nodes={}\n", run("n", at, size));
    let pod = |at| format!("SwitchName=p{at} Switches={}\n", run("s", at, leaves));
    let root = (pods > 1).then(|| format!("SwitchName=root Switches={}\n", run("p", 0, pods)));
    (0..pods * leaves).map(leaf).chain((0..pods).map(pod)).chain(root).collect()
}

/// Leaves and pods at 4:1.
pub const OVERSUBSCRIBED: &str = "[fabric]\nnode_gbps = 100\noversubscription = 4\n\
                                  [[fabric.override]]\nlevel = 1\noversubscription = 4\n";

pub fn hosts(numbers: impl IntoIterator<Item = usize>) -> String {
    hostlist::compress(numbers.into_iter().map(|number| format!("n{number}")))
}

pub fn node(number: usize) -> Node {
    Node { name: c(format!("n{number}")), ..Node::default() }
}

/// Jobs of the built-in models, each on so many nodes drawn from the whole cluster.
pub fn scattered(nodes: usize, jobs: usize, size: usize, seed: u64) -> impl Iterator<Item = Job> {
    let (mut random, mut free) = (fastrand::Rng::with_seed(seed), Vec::from_iter(0..nodes));
    random.shuffle(&mut free);
    (1..=jobs as u32).map(move |id| {
        let mut own = free.split_off(free.len() - size);
        own.sort_unstable();
        let tag = format!("model:{}", random.choice(PAPER).unwrap());
        Job { user: id % 500, ..Job::new(id, &tag, &hosts(own)) }
    })
}
