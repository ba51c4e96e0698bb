//! Public topologies, and what a real Slurm 22.05 made of odd input. `STAGGER_CORPUS` names the
//! folder that holds them.

use std::path::PathBuf;

use stagger::internal::conf::load_tree;
use stagger::internal::{Release, hostlist};

use crate::story::{Folder, assert_says};

pub fn corpus(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("STAGGER_CORPUS").expect("STAGGER_CORPUS is set")).join(name)
}

fn lines(name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(corpus("topologies").join(name)).unwrap();
    assert!(text.lines().count() > 40);
    text.lines().map(String::from).collect()
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn every_tree_that_slurm_accepts_loads() {
    let mut loaded = 0;
    for entry in std::fs::read_dir(corpus("topologies")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let switches = text.lines().filter(|line| line.starts_with("SwitchName")).count();
        if !name.ends_with(".conf") || switches == 0 {
            continue;
        }
        let tree = load_tree(&path, None);
        if ["azure-sharp-guids.conf", "psmn-x5-ibnetdiscover.conf"].contains(&name) {
            assert_says(tree.unwrap_err(), &[name, ": line ", "a cycle"]);
            continue;
        }
        let tree = tree.unwrap();
        assert_eq!(tree.switches.len(), switches, "{name}");
        assert!(name != "slurm-10k-4level.conf" || tree.node_count() == 10_000);
        loaded += 1;
    }
    assert!(loaded >= 7);
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn hostlists_agree_with_scontrol() {
    let accidents = ["n[1, 2]", "n[1-]", "n[+1]", "n[1-2", "sw99999999999999999999"];
    // Text after the last bracket is valid from 23.11.
    let later = ["n[1-2]-ib", "r[1-2]-n3"];
    for line in lines("hostlist-oracle-22.05.tsv") {
        let (list, oracle) = line.split_once('\t').unwrap();
        if accidents.contains(&list) || later.contains(&list) {
            continue;
        }
        let ours = hostlist::expand(list);
        if oracle.contains("Invalid hostlist") {
            assert!(ours.is_err(), "{list}");
        } else if oracle.contains("(65536 names") {
            assert_eq!(ours.unwrap().len(), 65_536);
        } else {
            let (mut ours, mut oracle) = (ours.unwrap(), oracle.split(' ').collect::<Vec<_>>());
            // Slurm's order for three brackets is its own.
            if list.matches('[').count() > 2 {
                ours.sort();
                oracle.sort();
            }
            assert_eq!(ours, oracle, "{list}");
        }
    }
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn the_grammar_agrees_with_slurmctld() {
    for line in lines("grammar-oracle-22.05.jsonl") {
        let case: serde_json::Value = serde_json::from_str(&line).unwrap();
        let name = case["case"].as_str().unwrap();
        // There Slurm's hostlist saturates, so that the switch no longer matches its own name.
        if name == "long digit tail" {
            continue;
        }
        let mut files = vec![("topology.conf", case["topology_conf"].as_str().unwrap())];
        let others = case["other_files"].as_object().into_iter().flatten();
        files.extend(others.map(|(name, text)| (name.as_str(), text.as_str().unwrap())));
        let tree = load_tree(&Folder::with(&files).path("topology.conf"), Some(Release(22, 5)));
        assert_eq!(tree.is_ok(), case["starts"], "{name}");
        let Ok(tree) = tree else { continue };
        let shown = case["show_topology"].as_str().unwrap().lines();
        let shown: Vec<_> = shown.filter(|line| line.starts_with("SwitchName")).collect();
        assert_eq!(shown.len(), tree.switches.len(), "{name}");
        for (switch, shown) in tree.switches.iter().zip(shown) {
            let speed = switch.link_speed.unwrap_or(1);
            let head = format!(
                "SwitchName={} Level={} LinkSpeed={speed} Nodes=",
                switch.name, switch.level
            );
            let nodes = shown.strip_prefix(&head).unwrap_or_else(|| panic!("{name}: {head}"));
            assert!(switch.level > 0 || tree.resolve(nodes).unwrap() == switch.nodes, "{name}");
        }
    }
}
