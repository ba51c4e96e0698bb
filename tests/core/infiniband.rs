//! ibnetdiscover's dumps.

use proptest::prelude::*;
use serde_json::{Value, json};
use stagger::internal::conf::load_tree;

use crate::corpus::corpus;
use crate::dumps::Dump;
use crate::story::{Folder, assert_says, json, refusal, seeded, stagger, stdout};

fn small() -> Dump {
    Dump::rails(3, 4, 2, 2)
}

fn shown(text: &str, flags: &[&str]) -> String {
    let folder = Folder::with(&[("dump", text)]);
    stdout(stagger().arg("topology").arg(folder.path("dump")).args(flags))
}

fn read(text: &str) -> Value {
    serde_json::from_str(&shown(text, &["--json"])).unwrap()
}

fn switch<'a>(topology: &'a Value, name: &str) -> &'a Value {
    topology["switches"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

/// The lines of the topology.conf that it gives, without comments.
fn conf(dump: &Dump) -> Vec<String> {
    let text = shown(&dump.text(), &["--conf"]);
    text.lines().filter_map(|line| line.strip_prefix("SwitchName=")).map(String::from).collect()
}

#[test]
fn every_switch_has_its_guid_its_nodes_and_the_rate_of_its_uplinks() {
    let topology = read(&small().at("g1r0", "s1", "2xHDR").without("g2r1", "s0").text());
    assert_eq!([&topology["nodes"], &topology["rails"], &topology["unnamed"]], [12, 2, 0]);
    let expected = json!({"name": "g0r1", "guid": "0000000000000002", "children": [],
                          "nodes": ["n0", "n1", "n2", "n3"], "uplink_gbps": 800.0});
    assert_eq!(switch(&topology, "g0r1"), &expected);
    assert_eq!(["g1r0", "g2r1"].map(|it| &switch(&topology, it)["uplink_gbps"]), [500.0, 400.0]);
    assert_eq!(switch(&topology, "s0")["children"].as_array().unwrap().len(), 5);
}

#[test]
fn the_rails_of_a_group_are_one_leaf_for_slurm() {
    let expected = [
        "g0r0 Nodes=n[0-3]",
        "g1r0 Nodes=n[4-7]",
        "g2r0 Nodes=n[8-11]",
        "s0 Switches=g0r0,g1r0,g2r0",
    ];
    assert_eq!(conf(&small()), expected);
    let miscabled = small().without("g0r1", "n0 mlx5_1").with(&[("g1r1", "n0 mlx5_1")]);
    assert_eq!(conf(&miscabled), expected);
    let empty_leaf = small().with(&[("spare", "s0"), ("spare", "s1")]);
    assert_eq!(conf(&empty_leaf), expected);
}

fn three_levels() -> Dump {
    let mut dump = Dump::default();
    for leaf in 0..4 {
        (0..4).for_each(|at| dump.cable(&format!("l{leaf}"), &format!("n{} HCA-1", 4 * leaf + at)));
        dump.cable(&format!("l{leaf}"), &format!("p{}", leaf / 2));
        dump.cable(&format!("p{}", leaf / 2), "core");
    }
    dump
}

#[test]
fn a_server_on_a_core_switch_does_not_make_a_leaf_of_it() {
    let dump = three_levels().with(&[("core", "ufm mlx5_0")]);
    let upper = [
        "p0 Switches=l[0-1]",
        "p1 Switches=l[2-3]",
        "core Switches=p[0-1],core-hosts",
        "core-hosts Nodes=ufm",
    ];
    assert_eq!(conf(&dump)[4..], upper);
}

#[test]
fn a_storage_leaf_on_the_core_leaves_the_levels_alone() {
    for servers in [1, 4] {
        let mut dump = three_levels().with(&[("store", "core")]);
        (0..servers).for_each(|at| dump.cable("store", &format!("oss{at} mlx5_0")));
        let upper = ["p0 Switches=l[0-1]", "p1 Switches=l[2-3]", "core Switches=store,p[0-1]"];
        assert_eq!(conf(&dump)[5..], upper);
    }
}

#[test]
fn spines_that_are_full_of_storage_servers_stay_spines() {
    for spines in [1, 2] {
        let mut dump = small();
        (0..10).for_each(|at| dump.cable(&format!("s{}", at % spines), &format!("oss{at} mlx5_0")));
        let topology = read(&dump.text());
        assert_eq!(switch(&topology, "g0r0")["uplink_gbps"], 800.0);
        assert_eq!(conf(&dump)[3], "s0 Switches=g0r0,g1r0,g2r0,s0-hosts");
    }
}

#[test]
fn a_slower_network_for_storage_is_no_rail() {
    let mut dump = small();
    (0..12)
        .for_each(|n| dump.cables.push((format!("st{}", n / 4), format!("n{n} mlx5_9"), "4xHDR")));
    (0..3).for_each(|leaf| dump.cable(&format!("st{leaf}"), "top"));
    let topology = read(&dump.text());
    assert_eq!(topology["rails"], 2);
    assert_eq!(topology["odd"][0]["names"][11], "n11 mlx5_9");
    assert_eq!(conf(&dump), conf(&small()));
}

#[test]
fn an_adapter_may_have_a_record_in_each_of_two_joined_dumps() {
    let whole = Dump::default().with(&[("a", "n0 mlx4_0"), ("b", "n0 mlx4_0")]).text();
    let (first, last_port) = whole.trim_end().rsplit_once('\n').unwrap();
    let record = whole.lines().find(|line| line.starts_with("Ca")).unwrap();
    assert_eq!(read(&format!("{first}\n{record}\n{last_port}\n")), read(&whole));
}

#[test]
fn names_that_ibnetdiscover_mapped_itself_are_found_at_the_switch() {
    let text = small().text();
    let mapped = text.replace("# \"n3 mlx5_1\"\n", "# \"MT4129 ConnectX7\"\n");
    assert_ne!(mapped, text);
    assert_eq!(read(&mapped), read(&text));
}

#[test]
fn long_names_of_switches_make_a_short_label() {
    let text = small()
        .text()
        .replace("\"s0\"", "\"Quantum-2\"")
        .replace("\"s1\"", "\"Quantum-2 with a name that goes on and on\"");
    assert_says(shown(&text, &[]), &["\nQuantum-2+1 "]);
}

#[test]
fn switches_that_are_only_joined_to_each_other_get_a_root() {
    let dump = Dump::rails(2, 2, 1, 0).with(&[("g0r0", "g1r0"), ("g0r0", "g1r0")]);
    assert_eq!(conf(&dump)[2], "fabric Switches=g0r0,g1r0");
    assert_says(shown(&dump.text(), &[]), &["g0r0    0      800"]);
}

#[test]
fn the_summary_names_what_is_odd() {
    assert_says(shown(&small().text(), &[]), &["Levels: 2", "Rails: 2", "2.0:1", "Nothing is odd"]);
    let dump = small()
        .at("g1r0", "s1", "1xNDR")
        .at("g0r0", "n1 mlx5_0", "4xHDR")
        .without("g2r1", "s0")
        .without("g0r1", "n2 mlx5_1")
        .without("g2r0", "n8 mlx5_0")
        .without("g2r1", "n8 mlx5_1")
        .with(&[("g2r1", "n8 mlx5_0"), ("g2r0", "n8 mlx5_1"), ("g0r0", "MT4129 ConnectX7")])
        .with(&[("s0", "Mellanox Technologies Aggregation Node")]);
    assert_says(
        shown(&dump.text(), &[]),
        &[
            "12 nodes",
            "4.0:1, at g2r1",
            "run at 100 of the usual 400 Gbit/s: g1r0 port 6",
            "run at 200 of the usual 400 Gbit/s: n1 mlx5_0",
            "1 of the usual 2 uplinks: g2r1\n",
            "1 of the usual 2 adapters: n2\n",
            "same name: n8 mlx5_[0-1]\n",
            "- 1 adapters have no host",
        ],
    );
}

#[test]
fn a_node_name_map_names_switches_and_hosts() {
    let dump = Dump::rails(1, 2, 1, 0).with(&[("g0r0", "MT4129 ConnectX7")]).text();
    let map = "# ours\r\n0x0000000000000001 \"rack 1\"\r\n\r\n0X2\t\"gpu7.example.org mlx5_0\" # new\r\n0x1 \"later\"\n0x3\n0x4 \"\"\n";
    let folder = Folder::with(&[("dump", &dump), ("map", map), ("bad", "\n0x1 \"a\nb c")]);
    let with =
        |map| ["topology".into(), folder.path("dump"), "--node-name-map".into(), folder.path(map)];
    assert_eq!(
        stdout(stagger().args(with("map")).arg("--conf")),
        "SwitchName=rack-1 Nodes=gpu7,n[0-1]\n"
    );
    assert_says(refusal(stagger().args(with("bad"))), &["bad: line 2", "0xGUID"]);
}

#[test]
fn a_dump_may_be_saved_in_any_way_and_have_error_messages_in_it() {
    let clean = small().text();
    let noisy = format!(
        "ibwarn: [77] timed out\n[1700000000] retrying\n{clean}src/query_smp.c:197; umad\n"
    );
    let grouped = clean.replace("]\t", "][ext 3]\t").replace("NDR", "NDR s=4 w=2 v=4")
        + "\nNon-Chassis Nodes\n";
    let spaced = clean.replace('\t', "    ").replace('\n', " \n\n");
    for text in [noisy, grouped, spaced, clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")] {
        assert_eq!(read(&text), read(&clean));
    }
}

#[test]
fn a_garbled_dump_names_its_line() {
    let clean = small().text();
    let line_of = |part: &str| clean.lines().position(|line| line.contains(part)).unwrap();
    let (device, port) = (line_of("# \"g0r0\""), line_of("\"n1 mlx5_0\" lid"));
    let old = clean.lines().nth(port).unwrap();
    for (at, new) in [
        (device, "Switch\t6 \"S-zz\""),
        (device, "\u{1}\u{2}garbage"),
        (port, "garbage"),
        (port, &old[..20]),
        (port, &old.replace("4xNDR", "4xQQQ")),
        (port, &old.replace("H-0", "H-f")),
    ] {
        let mut lines: Vec<&str> = clean.lines().collect();
        lines[at] = new;
        let folder = Folder::with(&[("dump", &lines.join("\n"))]);
        let error = load_tree(&folder.path("dump"), None).unwrap_err();
        assert_eq!(error.origin.line, Some(at + 1), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_dump_that_is_cut_off_anywhere_names_a_line(length in 8..small().text().len() - 1) {
        let folder = Folder::with(&[("dump", &small().text()[..length])]);
        prop_assert!(load_tree(&folder.path("dump"), None).unwrap_err().origin.line.is_some());
    }

    #[test]
    fn any_cabling_gives_a_tree_with_all_its_hosts(
        between in prop::collection::vec((0..8, 0..8), 0..20),
        adapters in prop::collection::vec((0..8, 0..6), 1..20),
    ) {
        let mut dump = Dump::default();
        for (a, b) in between.into_iter().filter(|(a, b)| a != b) {
            dump.cable(&format!("s{a}"), &format!("s{b}"));
        }
        for (at, (switch, host)) in adapters.iter().enumerate() {
            dump.cable(&format!("s{switch}"), &format!("n{host} mlx5_{at}"));
        }
        let tree = load_tree(&Folder::with(&[("dump", &dump.text())]).path("dump"), None).unwrap();
        let is_placed = |host| tree.node(&format!("n{host}")).is_some_and(|it| tree.leaves_of(it).len() == 1);
        prop_assert!(adapters.iter().all(|adapter| is_placed(adapter.1)));
        prop_assert!(tree.switches.iter().all(|it| it.nodes.is_empty() || it.children.is_empty()));
    }
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn a_real_dump_gives_its_counts_and_its_oddities() {
    let file = corpus("topograph/example.out.gz");
    let topology = json(&["topology"], &file);
    assert_eq!([&topology["nodes"], &topology["rails"], &topology["unnamed"]], [122, 4, 69]);
    let uplinks = topology["switches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["uplink_gbps"].as_f64().unwrap());
    assert_eq!(uplinks.sum::<f64>(), 532.0 * 400.0);
    assert_says(
        stdout(stagger().arg("topology").arg(&file)),
        &[
            "31 and 9 switches",
            "542 to adapters",
            "1.2:1",
            "c01 HCA-[5-6]\n",
            "localhost,ubuntu",
            "group of 3",
        ],
    );
    assert_eq!(
        stdout(stagger().args(["topology", "--conf"]).arg(&file)).matches("Nodes=").count(),
        8
    );
}
