use proptest::prelude::*;
use stagger::internal::conf::load_tree;
use stagger::internal::{InputError, Release, Tree};

use crate::story::{Folder, assert_says, seeded};

/// Loads the first of these files.
fn load(
    files: &[(&str, &str)],
    release: Option<Release>,
) -> Result<std::sync::Arc<Tree>, InputError> {
    load_tree(&Folder::with(files).path(files[0].0), release)
}

fn outline(tree: &Tree) -> Vec<String> {
    let line = |at: usize| {
        let s = &tree.switches[at];
        format!("{} {} {} {}", s.name, s.level, tree.hostlist(&s.nodes), s.children.len())
    };
    (0..tree.switches.len()).map(line).collect()
}

#[test]
fn a_file_as_people_type_it_reads_like_a_clean_one() {
    let clean = "SwitchName=a Nodes=n[1-4]\nSwitchName=r Switches=a\n";
    let typed = "# racks\r\n\r\n  switchname = a \\\r\n NODES=\"n1 n[2-4]\" # top\r\nSWITCHNAME=r\tswitches=a";
    let [clean, typed] = [clean, typed].map(|text| load(&[("t.conf", text)], None).unwrap());
    assert_eq!(outline(&clean), ["a 0 n[1-4] 0", "r 1  1"]);
    assert_eq!(outline(&typed), outline(&clean));
}

#[test]
fn several_parents_islands_and_mixed_depth_load() {
    let text = "SwitchName=top Switches=s1,s2,b\nSwitchName=s1 Switches=a\nSwitchName=s2 Switches=a\n\
                SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\nSwitchName=far Nodes=n4\n";
    let tree = load(&[("t.conf", text)], None).unwrap();
    assert_eq!(outline(&tree)[0], "top 2  3");
    assert_eq!(tree.leaves_of(tree.node("n2").unwrap()).len(), 2);
    assert!(tree.in_one_island(&tree.resolve("n[1-3]").unwrap()));
    assert!(!tree.in_one_island(&tree.resolve("n[3-4]").unwrap()));
}

#[test]
fn errors_give_file_line_and_cause() {
    let deep: String = (0..25).map(|n| format!("SwitchName=s{} Switches=s{n}\n", n + 1)).collect();
    for (text, line, cause) in [
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "line 2", "a cycle"),
        ("SwitchName=a Switches=a", "line 2", "a cycle"),
        ("\nSwitchName=a Switches=ghost", "line 3", "\"ghost\", which is not defined"),
        ("SwitchName=s0 Nodes=n2", "line 2", "defined twice"),
        ("SwitchName=a Nodes=n[2-1]", "line 2", "runs backwards"),
        ("SwitchName=a Nodes=n2 LinkSpeed=400G", "line 2", "not a plain number"),
        ("Include t.conf", "line 2", "an include loop"),
        ("Include nowhere.conf", "line 2", "No such file"),
        (" Include t.conf", "line 2", "first column"),
        ("BlockName=b Nodes=n2", "line 2", "must start with SwitchName"),
        (&deep, "line 22", "more than 20 levels"),
    ] {
        let text = format!("SwitchName=s0 Nodes=n1\n{text}");
        assert_says(load(&[("t.conf", &text)], None).unwrap_err(), &["t.conf: ", line, cause]);
    }
}

#[test]
fn slurm_conf_leads_to_the_topology_and_limits_its_nodes() {
    let files = [
        ("slurm.conf", "ClusterName=Big\nInclude %c.conf\n"),
        ("big.conf", "NodeName=DEFAULT CPUs=4\nNodeName=n[1-3]\n"),
        ("topology.conf", "SwitchName=a Nodes=n[1-9]\n"),
    ];
    assert_eq!(outline(&load(&files, None).unwrap()), ["a 0 n[1-3] 0"]);
}

#[test]
fn a_relative_include_follows_the_release() {
    let files = [
        ("t.conf", "Include sub/x.conf\n"),
        ("sub/x.conf", "Include y.conf\n"),
        ("sub/y.conf", "SwitchName=inner Nodes=n1\n"),
        ("y.conf", "SwitchName=outer Nodes=n1\n"),
    ];
    let name = |release| load(&files, Some(release)).unwrap().switches[0].name.clone();
    assert_eq!([name(Release(22, 5)), name(Release(24, 11))], ["inner", "outer"]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_text_loads_or_is_blamed_on_a_line(
        text in "((SwitchName=[a-c]|Switches=[a-c,]{0,3}|Nodes=n\\[[0-9,-]{0,4}\\]|Include|t.conf|[\\\\#\"=é])[ \n]?){0,12}"
    ) {
        match load(&[("t.conf", &text)], None) {
            Ok(tree) => prop_assert!(tree.switches.len() <= text.matches("SwitchName").count()),
            Err(error) => prop_assert!(error.origin.line.is_some_and(|line| line <= text.lines().count())),
        }
    }
}

#[test]
fn blocks_yaml_an_inventory_and_scontrols_output_describe_the_same_tree() {
    let leaves = |name: &str, text: &str| {
        let tree = load(&[(name, text)], None).unwrap();
        assert!(tree.in_one_island(&tree.node_ids().collect::<Vec<_>>()));
        tree.switches
            .iter()
            .filter(|switch| switch.level == 0)
            .map(|switch| tree.hostlist(&switch.nodes))
            .collect::<Vec<_>>()
    };
    for (name, text) in [
        ("t", "BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]\nBlockSizes=2,4"),
        (
            "t",
            "BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b BlockIndex=1 Nodes=n[3-4] BlockSize=2\nAggregatedBlock=a,b BlockIndex=2 Nodes=n[1-4] BlockSize=4",
        ),
        (
            "t",
            "SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=b Level=0 LinkSpeed=1 Nodes=n[3-4]\nSwitchName=r Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=a,b",
        ),
        (
            "t.yaml",
            "- topology: t\r\n  tree:\r\n    switches:\r\n    - {switch: a, nodes: 'n[1-2]'}\r\n    - {switch: b, nodes: 'n[3-4]'}\r\n    - {switch: r, children: 'a,b'}",
        ),
        ("t.csv", "Leaf;Host;Spine\na;n1;r\na;n2;r\n\nb;n3;r\nb;n4;r"),
    ] {
        assert_eq!(leaves(name, text), ["n[1-2]", "n[3-4]"], "{text}");
    }
}

#[test]
fn what_is_not_supported_or_is_past_a_limit_is_refused() {
    for (name, text, cause) in [
        ("t", "RingName=r Nodes=n[1-4]", "a ring is not supported"),
        ("t.yaml", "- topology: t\n  torus3d: {toruses: []}", "a torus is not supported"),
        (
            "t.yaml",
            "- topology: t\n  tree:\n    switches:\n    - {switch: a, children: x}",
            "line 4: ",
        ),
        ("t", "BlockName=a Nodes=n1\nBlockSizes=2,6", "line 2: block size 6"),
        ("t", "SwitchName=a Nodes=n[1-65536]x[1-65536]", "more than 262144 names"),
        ("t", &"#".repeat(17 << 20), "larger than 16 MiB"),
    ] {
        assert_says(load(&[(name, text)], None).unwrap_err(), &[cause]);
    }
}
