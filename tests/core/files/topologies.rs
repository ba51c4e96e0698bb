use std::path::Path;

use serde_json::Value;
use stagger::internal::{conf, hostlist};

use super::{Read, on_file, read, wide};
use crate::story::{assert_says, refusal, stagger};

const SHOWN: &str = "SwitchName=x Level=0 LinkSpeed=1 Nodes=k[1-2]
SwitchName=y Level=0 LinkSpeed=1 Nodes=k[3-4]
SwitchName=z Level=1 LinkSpeed=1 Nodes=k[1-4] Switches=x,y
";
const TREE: &str = "tree: {switches: [{switch: x, nodes: 'k[1-2]'}, {switch: y, nodes: 'k[3-4]'}, {switch: z, children: 'x,y'}]}";
const BLOCKS: &str = "block: {blocks: [{block: x, nodes: 'k[1-2]'}, {block: y, nodes: 'k[3-4]'}]}";

#[track_caller]
fn topology(name: &str, bytes: impl AsRef<[u8]>) -> Read {
    read(&mut on_file(&["topology"], name, bytes).0, b"")
}

/// Every sample has the same two leaves. Returns the warnings.
#[track_caller]
fn two_leaves(Read { value, said }: Read) -> String {
    let nodes = value["switches"].as_array().unwrap().iter().map(|switch| &switch["nodes"]);
    let leaves: Vec<_> = nodes.map(Value::to_string).filter(|nodes| nodes != "[]").collect();
    assert_eq!(leaves, [r#"["k1","k2"]"#, r#"["k3","k4"]"#]);
    said
}

#[test]
fn an_empty_list_in_a_dump_takes_nothing_from_what_follows() {
    for empty in ["", "(null)"] {
        let text = format!(
            "{SHOWN}SwitchName=new Level=0 LinkSpeed=1 Nodes={empty}\n\
             SwitchName=wing Level=1 LinkSpeed=1 Nodes={empty} Switches=new\n"
        );
        let found = topology("dump", text);
        assert_eq!(found.value["switches"][4]["children"][0], "new");
        assert_eq!(two_leaves(found), "");
    }
    let blocks = "BlockName=x BlockIndex=0 Nodes=k[1-2] BlockSize=2
BlockName=y BlockIndex=1 Nodes=k[3-4] BlockSize=2
BlockName=new BlockIndex=2 Nodes= BlockSize=2";
    let (mut command, _folder) = on_file(&["topology", "--slurm-version=24.11"], "dump", blocks);
    assert_eq!(two_leaves(read(&mut command, b"")), "");
    let typed =
        "SwitchName=x Nodes=k[1-2]\nSwitchName=y Nodes=k[3-4]\nSwitchName=w Nodes= LinkSpeed=9";
    assert_says(two_leaves(topology("t.conf", typed)), &["line 3", "LinkSpeed=9", "read as empty"]);
}

#[test]
fn an_empty_kind_of_topology_gives_way_to_the_one_in_use() {
    for rest in [
        format!("{BLOCKS}, flat: false, tree: {{}}"),
        format!("tree: {{switches: []}}, ring: {{}}, {BLOCKS}"),
        format!("block: {{}}, torus3d: null, {TREE}"),
    ] {
        assert_eq!(two_leaves(topology("t.yaml", format!("- {{topology: t, {rest}}}"))), "");
    }
}

#[test]
fn a_lone_item_is_a_list_of_one() {
    assert_eq!(two_leaves(topology("t.yaml", format!("topology: t\n{TREE}"))), "");
    let text = "topology: t\nblock:\n  block_sizes: 2\n  blocks:\n    block: x\n    nodes: k[1-2]";
    assert_eq!(topology("t.yaml", text).value["nodes"], 2);
}

#[test]
fn a_misspelt_key_is_named_with_its_line() {
    let text = "- topology: t\n  tree:\n    switches:\n      - switch: x\n        node: k1";
    assert_says(topology("t.yaml", text).said, &["line 4", "unknown key \"node\""]);
}

#[test]
fn what_only_a_newer_slurm_reads_names_the_option() {
    for (line, release) in [("SwitchName=w", "25.05"), ("SwitchName=w Nodes=k[5-6]-ib", "23.11")] {
        let text = format!("SwitchName=x Nodes=k[1-2]\n{line}");
        let with = |release| on_file(&["topology", "--slurm-version", release], "t.conf", &text);
        assert_eq!(read(&mut with(release).0, b"").value["switches"][1]["name"], "w");
        assert_says(refusal(&mut with("22.05").0), &["line 2", release, "--slurm-version"]);
    }
}

#[test]
fn a_column_that_holds_no_switches_is_named_and_left_out() {
    for (title, cells) in [("Asset tag", ["T9", "T4", "T7", "T1"]), ("GPU", ["a", "h", "a", "h"])] {
        let rows = ["k1,x", "k2,x", "k3,y", "k4,y"].iter().zip(cells);
        let rows: String = rows.map(|(row, cell)| format!("{cell},{row},z\n")).collect();
        let said = two_leaves(topology("hosts.csv", format!("{title},Host,Leaf,Spine\n{rows}")));
        assert_says(said, &[title, "left out"]);
    }
}

#[test]
fn a_flat_default_gives_way_to_the_only_tree_or_names_the_option() {
    let text = format!(
        "- {{topology: cpu, cluster_default: true, flat: true}}\n- {{topology: gpu, {TREE}}}\n"
    );
    assert_says(two_leaves(topology("t.yaml", &text)), &["\"cpu\"", "\"gpu\" is used"]);
    let text = format!("{text}- {{topology: racks, {BLOCKS}}}");
    let message = refusal(&mut on_file(&["topology"], "t.yaml", text).0);
    assert_says(message, &["--topology-name", "gpu", "racks"]);
}

#[test]
fn every_form_of_topology_is_read_from_a_pipe() {
    let (yaml, table) = (format!("topology: t\n{TREE}"), "node;leaf\nk1;x\nk2;x\nk3;y\nk4;y");
    for bytes in
        [SHOWN.as_bytes(), &wide(SHOWN, u16::to_le_bytes), yaml.as_bytes(), table.as_bytes()]
    {
        for name in ["/dev/stdin", "/dev/fd/0", "-"] {
            assert_eq!(two_leaves(read(stagger().args(["topology", name]), bytes)), "");
        }
    }
}

#[test]
fn a_topology_past_a_limit_is_refused() {
    let columns = |stem: &str| (0..30).map(|at| format!(",{stem}{at}")).collect::<String>();
    for (name, text, cause) in [
        ("t.csv", format!("host{}\nk1{}", columns("level"), columns("s")), "more than 20 columns"),
        ("t.csv", format!("host,leaf\nk1,{}", "x".repeat(2000)), "more than 1024 bytes"),
        ("t.conf", format!("SwitchName=x{}", " Nodes=k".repeat(300)), "more than 256 keys"),
        ("t.conf", format!("SwitchName=x Nodes=k{}", "[1]".repeat(300)), "longer than 255"),
        ("t.conf", "Include t.conf".into(), "include loop"),
    ] {
        assert_says(refusal(&mut on_file(&["topology"], name, text).0), &[name, cause]);
    }
    let endless = conf::load_tree(Path::new("/dev/zero"), None).unwrap_err();
    assert_says(endless, &["not a regular file"]);
}

#[test]
fn a_list_is_resolved_only_as_far_as_its_first_fault() {
    let tree = conf::shown_tree(SHOWN).unwrap();
    assert_eq!(tree.hostlist(&tree.resolve("k[4,1-2] k3").unwrap()), "k[4,1-3]");
    // Each ends in a fault of another kind, which is never reached.
    for (list, cause) in [
        ("k[1-65536],k[", "\"k5\" is on no switch"),
        ("k[1-4],k[1-4],k[", "more nodes than the topology's 4"),
        ("k[1,1,1,1,1,1,1,x]", "more than 5 names"),
        ("k[0-65535]x[0-65535]y[", "more than 262144 names"),
    ] {
        assert_says(tree.resolve(list).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_short_list_keeps_the_width_of_each_number() {
    let names = ["n8", "n9", "n10", "n011", "n012", "x", "x", "m0", "7", "8"];
    assert_eq!(hostlist::compress(names), "n[8-10,011-012],x,x,m0,[7-8]");
    assert_eq!(hostlist::expand("r[01]n[9-10]-[3-3]").unwrap(), ["r01n9-3", "r01n10-3"]);
}
