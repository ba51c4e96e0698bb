//! A topology that changes under running jobs, and several topologies of one network.

use stagger::internal::{
    Files, Live, LiveSwitch, Release, Service, SlurmJob, Token, UnixTime, hostlist, token,
};

use crate::story::{Folder, assert_says, stagger};

const NOW: UnixTime = UnixTime(std::time::Duration::from_secs(1_700_000_000));
const SETTINGS: &str = "[fabric]\nnode_gbps = 50\n[[fabric.override]]\nlevel = 0\ngbps = 50\n\
    [models.m]\nperiod_ms = 200\nbursts = [{ start_ms = 110, length_ms = 90, gbps = 50 }]\n";
const EMPTY: &str = "- {topology: t, tree: {switches: [{switch: root}]}}\n";
const TREE: &str = "- {topology: t, tree: {switches: [{switch: root, children: 'a,b'}, \
    {switch: a, nodes: 'n1,n3'}, {switch: b, nodes: 'n2,n4'}]}}\n";

struct Job {
    partition: &'static str,
    nodes: &'static str,
    comment: String,
}

struct Cluster {
    service: Service,
    jobs: Vec<Job>,
    folder: Folder,
}

fn folder(yaml: &str, slurm: &str) -> Folder {
    let slurm = format!("ClusterName=c\nMaxNodeCount=64\n{slurm}");
    Folder::with(&[("slurm.conf", &slurm), ("topology.yaml", yaml), ("stagger.toml", SETTINGS)])
}

impl Cluster {
    fn new(yaml: &str, slurm: &str) -> Self {
        let new =
            Self { service: Service::default(), jobs: Vec::new(), folder: folder(yaml, slurm) };
        new.load();
        new
    }

    fn load(&self) {
        let [file, state] = ["slurm.conf", ""].map(|name| self.folder.path(name));
        assert!(self.service.load(&file, &state, Release(26, 5), NOW));
    }

    /// Returns whether that is news.
    fn show(&self, leaves: &[(&str, &str)]) -> bool {
        let switch = |name: &str, nodes: &str, children: &str| LiveSwitch {
            name: name.into(),
            nodes: nodes.into(),
            children: children.into(),
            ..LiveSwitch::default()
        };
        let names: Vec<&str> = leaves.iter().map(|leaf| leaf.0).collect();
        let mut switches = vec![switch("root", "", &names.join(","))];
        switches.extend(leaves.iter().map(|(name, nodes)| switch(name, nodes, "")));
        self.service.show_topology(Live { switches, partitions: Vec::new() }, NOW)
    }

    fn view(&self, at: usize) -> SlurmJob<'_> {
        let Job { partition, nodes, comment } = &self.jobs[at];
        let (id, system_comment) = (at as u32 + 1, comment.as_str());
        SlurmJob { id, partition, nodes, comment: "model:m", system_comment, ..SlurmJob::default() }
    }

    /// Returns its variables.
    fn start(
        &mut self,
        partition: &'static str,
        nodes: &'static str,
        task_order: &str,
    ) -> Vec<(&'static str, String)> {
        self.sync();
        self.jobs.push(Job { partition, nodes, comment: String::new() });
        let job = SlurmJob { task_order, ..self.view(self.jobs.len() - 1) };
        let edits = self.service.with(|it| it.start(job, NOW)).unwrap();
        self.jobs.last_mut().unwrap().comment = edits.system_comment.unwrap_or_default();
        edits.variables
    }

    fn sync(&mut self) -> Vec<Option<Token>> {
        for _ in 0..2 {
            self.service.begin_sync();
            for at in 0..self.jobs.len() {
                if let Some(new) =
                    self.service.sync(self.view(at), None, NOW).unwrap().system_comment
                {
                    self.jobs[at].comment = new;
                }
            }
            self.service.finish_sync(NOW);
            while self.service.work() {}
        }
        self.jobs.iter().map(|job| token::find(&job.comment)).collect()
    }

    fn paced(&mut self) -> Vec<bool> {
        self.sync().iter().map(|it| it.as_ref().is_some_and(|it| it.lease.is_some())).collect()
    }
}

fn variable<'a>(variables: &'a [(&str, String)], name: &str) -> &'a str {
    &variables.iter().find(|it| it.0 == name).unwrap().1
}

#[test]
fn slots_come_and_go_as_nodes_join_move_and_leave() {
    let mut cluster = Cluster::new(EMPTY, "");
    cluster.start("", "n[1-2]", "");
    cluster.start("", "n[3-4]", "");
    assert_eq!(cluster.sync(), [None, None]);
    assert!(cluster.show(&[("a", "n1,n3"), ("b", "n2,n4")]));
    assert_eq!(cluster.paced(), [true, true]);
    assert!(!cluster.show(&[("a", "n[3,1]"), ("b", "n2,n4")]));

    let slots =
        |tokens: Vec<Option<Token>>| Vec::from_iter(tokens.into_iter().map(|it| it.unwrap().lease));
    let before = slots(cluster.sync());
    assert!(cluster.show(&[("a", "n0,n1,n3"), ("b", "n2,n4"), ("c", "n5")]));
    assert_eq!(slots(cluster.sync()), before);
    assert!(cluster.show(&[("a", "n1,n3,n4"), ("b", "n2"), ("c", "")]));
    assert_eq!(cluster.paced(), [false, false]);
}

#[test]
fn a_job_keeps_its_order_through_a_time_in_which_a_node_has_no_place() {
    let mut cluster = Cluster::new(TREE, "");
    cluster.start("", "n[1-4]", "");
    cluster.show(&[("a", "n1"), ("b", "n2,n4")]);
    assert_eq!(cluster.sync(), [None]);
    cluster.show(&[("a", "n1,n3"), ("b", "n2,n4")]);
    assert_eq!(cluster.sync()[0].as_ref().unwrap().order.as_deref(), Some("n[1,3,2,4]"));
}

#[test]
fn a_job_that_is_not_launched_yet_is_ordered_once_for_each_change_of_its_places() {
    let mut cluster = Cluster::new(EMPTY, "");
    assert!(cluster.start("", "n[1-4]", "").is_empty());
    let mut reorder = |leaves: &[(&str, &str)]| {
        cluster.show(leaves);
        cluster.service.begin_sync();
        let edits = cluster.service.with(|it| it.reorder(cluster.view(0), NOW)).unwrap();
        edits.system_comment.into_iter().for_each(|new| cluster.jobs[0].comment = new);
        cluster.sync();
        edits.variables.into_iter().find(|it| it.0 == "STAGGER_NODE_ORDER").map(|it| it.1)
    };
    assert_eq!(reorder(&[("a", "n1,n3"), ("b", "n2")]), None);
    assert_eq!(reorder(&[("a", "n1,n3"), ("b", "n2,n4")]).unwrap(), "n[1,3,2,4]");
    assert_eq!(reorder(&[("a", "n1,n3,n5"), ("b", "n2,n4")]), None);
    assert_eq!(reorder(&[("a", "n1,n4"), ("b", "n2,n3")]).unwrap(), "n[1-4]");
}

#[test]
fn a_wrong_live_topology_leaves_the_last_one_in_force() {
    let mut cluster = Cluster::new(TREE, "");
    cluster.start("", "n[1-2]", "");
    cluster.start("", "n[3-4]", "");
    assert!(!cluster.show(&[("a", "n[1-"), ("b", "n2,n4")]));
    assert_eq!(cluster.paced(), [true, true]);
}

#[test]
fn jobs_of_two_topologies_take_turns_wherever_they_share_cables() {
    let others = [
        ("tree: {switches: [{switch: all, nodes: 'n[1-4]'}]}", "n[3-4]", true),
        (
            "block: {blocks: [{block: a, nodes: 'n[1-2]'}, {block: b, nodes: 'n[3-4]'}]}",
            "n[3-4]",
            true,
        ),
        ("flat: true", "n[3-4]", true),
        ("ring: {rings: [{ring: r, nodes: 'n[1-4]'}]}", "n[3-4]", false),
        // Other nodes, on the same switches and on others.
        (
            "tree: {switches: [{switch: root, children: 'a,b'}, {switch: a, nodes: m1}, {switch: b, nodes: m2}]}",
            "m[1-2]",
            true,
        ),
        (
            "tree: {switches: [{switch: root, children: 'c,d'}, {switch: c, nodes: m1}, {switch: d, nodes: m2}]}",
            "m[1-2]",
            false,
        ),
        ("block: {blocks: [{block: a, nodes: m1}, {block: b, nodes: m2}]}", "m[1-2]", false),
    ];
    for (other, nodes, shares) in others {
        let yaml = format!("{TREE}- {{topology: other, {other}}}\n");
        let mut cluster = Cluster::new(&yaml, "PartitionName=p Topology=other\n");
        cluster.start("main", "n[1-2]", "");
        cluster.start("p", nodes, "");
        assert_eq!(cluster.paced(), [shares; 2], "{other}");
    }
}

#[test]
fn slurms_task_order_stays_unless_another_is_better_and_then_keeps_its_first_node() {
    for (slurms, ours) in [("n[2,4,1,3]", "n[2,4,1,3]"), ("n[2,1,4,3]", "n[2,4,1,3]")] {
        let variables = Cluster::new(TREE, "").start("", "n[1-4]", slurms);
        assert_eq!(variable(&variables, "STAGGER_TASK_ORDER"), format!("{slurms}/{ours}"));
        assert_eq!(variable(&variables, "STAGGER_NODE_ORDER"), "n[1,3,2,4]");
    }
    for wrong in ["", "n[1-4]", "n[2,1]", "n[2,2,1,3,4]", "x[1-4]"] {
        let variables = Cluster::new(TREE, "").start("", "n[1-4]", wrong);
        assert_eq!(variable(&variables, "STAGGER_TASK_ORDER"), "");
    }
}

#[test]
fn nodes_of_slurm_conf_bring_their_own_places() {
    let nodes = "NodeName=DEFAULT Topology=t:root:pod:a\nNodeName=n[1-2]\n\
        NodeName=n3 topology=other:x,t:pod:b\nNodeName=n4 Topology=other:x\n";
    let yaml = format!("{EMPTY}- {{topology: other, block: {{blocks: [{{block: x}}]}}}}\n");
    let load = |nodes| Files::load(&folder(&yaml, nodes).path("slurm.conf"), None);
    let tree = load(nodes).unwrap().slurm.tree(None).unwrap();
    let leaf = |node| tree.switch(tree.home(node)).name.as_str();
    assert_eq!(tree.hostlist(&Vec::from_iter(tree.node_ids())), "n[1-3]");
    assert_eq!(hostlist::compress(tree.node_ids().map(leaf)), "a,a,b");
    assert_eq!(tree.switches.iter().map(|it| it.level).max(), Some(2));
    let error = load("NodeName=n1 Topology=t:nowhere:a\n").err().unwrap();
    assert_says(error, &["line 3", "must start at a switch"]);
    assert_says(load("NodeName=n1 Topology=x:root\n").err().unwrap(), &["no topology \"x\""]);
}

#[test]
fn names_that_are_no_nodes_stay_out_of_a_cluster_that_cannot_grow() {
    let folder = Folder::with(&[
        ("slurm.conf", "NodeName=n[1-3]\n"),
        ("topology.conf", "BlockName=a Nodes=n[1-4]\n"),
    ]);
    let mut files = Files::load(&folder.path("slurm.conf"), None).unwrap();
    let block = LiveSwitch { name: "a".into(), nodes: "n[1-4]".into(), ..LiveSwitch::default() };
    assert!(!files.slurm.follow(&Live { switches: vec![block], ..Live::default() }).unwrap());
}

#[test]
fn a_tree_partitions_ranks_keep_each_nvlink_domain_together() {
    let yaml = "- {topology: t, tree: {switches: [{switch: a, nodes: 'n[1-4]'}]}}\n\
        - {topology: racks, block: {blocks: [{block: x, nodes: 'n1,n3'}, {block: y, nodes: 'n2,n4'}]}}\n";
    let mut cluster = Cluster::new(yaml, "PartitionName=p Topology=racks\n");
    let file = cluster.folder.path("stagger.toml");
    std::fs::write(file, SETTINGS.replace("[fabric]", "[fabric]\nnvlink = true")).unwrap();
    cluster.load();
    assert_eq!(variable(&cluster.start("", "n[1-4]", ""), "STAGGER_NODE_ORDER"), "n[1,3,2,4]");
}

#[test]
fn the_block_levels_of_slurm_23_11_are_powers_of_two() {
    let switches = |sizes: &str| {
        let blocks: String = (1..=8).map(|n| format!("BlockName=b{n} Nodes=n{n}\n")).collect();
        let folder = Folder::with(&[("topology.conf", &format!("{blocks}{sizes}\n"))]);
        let tree = Files::load(&folder.path("topology.conf"), None)?.slurm.tree(None)?;
        Ok::<_, stagger::internal::InputError>(tree.switches.len())
    };
    assert_eq!(switches("BlockLevels=0-1,2").unwrap(), 8 + 4 + 2 + 1);
    assert_eq!(switches("BlockLevels=2").unwrap(), switches("BlockSizes=1,4").unwrap());
    assert_says(switches("BlockLevels=16").unwrap_err(), &["line 9", "levels from 0 to 15"]);
}

#[test]
fn doctor_warns_of_trees_that_contradict_each_other_and_not_of_a_coarser_one() {
    let warns = |switches: &str| {
        let yaml = format!("{TREE}- {{topology: other, tree: {{switches: [{switches}]}}}}\n");
        let folder = folder(&yaml, "PartitionName=p Topology=other\n");
        let said = stagger().args(["doctor", "--json"]).arg(folder.path("slurm.conf")).output();
        String::from_utf8(said.unwrap().stdout).unwrap().contains("topologies-differ")
    };
    assert!(!warns("{switch: all, nodes: 'n[1-4]'}"));
    assert!(warns("{switch: x, nodes: 'n[1-2]'}, {switch: y, nodes: 'n[3-4]'}"));
}
