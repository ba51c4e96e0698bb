//! Rails, pinned flows, NVLink domains and segments.

use itertools::Itertools;
use serde_json::Value;
use stagger::internal::traffic::Traffic;
use stagger::internal::{
    Demand, Fallback, Policy, SlurmJob, SlurmNode, SlurmOffer, UnixTime, hostlist, mean, token,
};

use crate::dumps::Dump;
use crate::story::{Folder, Story, assert_near, assert_says, json, nodes, refusal, stagger};

const GROUPS: &str = "SwitchName=a Nodes=n[0-3]\nSwitchName=b Nodes=n[4-7]\nSwitchName=c Nodes=n[8-11]\n\
                      SwitchName=top Switches=a,b,c\n";
const JOBS: &str = "[[jobs]]\nname = 'x'\nmodel = 'llama2-7b,zero=0'\nnodes = 'n[0,4,1,5]'\n\
                    [[jobs]]\nname = 'y'\nmodel = 'llama2-7b,zero=0'\nnodes = 'n[2,6]'\n\
                    [[jobs]]\nname = 'z'\nmodel = 'gpt3-13b,tp=8'\ncount = 5\n";

/// What `plan` and `simulate` say of the jobs.
fn answers(topology: &str, fabric: &str, dump: &Dump) -> [Value; 2] {
    let scenario = format!("[fabric]\n{fabric}\n{JOBS}");
    let folder =
        Folder::with(&[("topology.conf", topology), ("s.toml", &scenario), ("dump", &dump.text())]);
    ["plan", "simulate"].map(|verb| json(&[verb], &folder.path("s.toml"))["jobs"].clone())
}

#[test]
fn the_same_cables_give_the_same_answer_however_they_are_written() {
    let dump = Dump::rails(3, 4, 4, 2);
    let leaf = |(group, rail)| {
        format!("SwitchName=g{group}r{rail} Nodes=n[{}-{}]\n", 4 * group, 4 * group + 3)
    };
    let spines = "SwitchName=s0 Switches=g[0-2]r[0-3]\nSwitchName=s1 Switches=g[0-2]r[0-3]\n";
    let by_rail = (0..3).cartesian_product(0..4).map(leaf).collect::<String>() + spines;
    let by_routing = ["adaptive", "hashed"].map(|routing| {
        let with = |keys: &str| format!("routing = '{routing}'\n{keys}");
        let rates = "node_gbps = 1600\noversubscription = 2";
        let from_the_dump = answers(&dump.text(), &with(""), &dump);
        assert_eq!(answers(GROUPS, &with("cables = 'dump'"), &dump), from_the_dump);
        assert_eq!(answers(&by_rail, &with(rates), &dump), from_the_dump);
        assert_eq!(
            answers(GROUPS, &with(&format!("{rates}\nrails = 4\nuplinks = 2")), &dump),
            from_the_dump
        );
        assert_eq!(answers(GROUPS, &with(&format!("{rates}\nrails = 4")), &dump), from_the_dump);
        let supposed = with("cables = 'dump'\noversubscription = 2");
        assert_eq!(answers(GROUPS, &supposed, &Dump::rails(3, 4, 4, 4)), from_the_dump);
        from_the_dump
    });
    assert_ne!(by_routing[0], by_routing[1]);
}

#[test]
fn leaves_with_the_same_nodes_keep_their_own_links_in_a_plan() {
    let topology = "SwitchName=a1 Nodes=n[0-1]\nSwitchName=a2 Nodes=n[0-1]\nSwitchName=b Nodes=n2\n\
                    SwitchName=c Nodes=n3\nSwitchName=top Switches=a[1-2],b,c\n";
    let job =
        |name, nodes| format!("[[jobs]]\nname = '{name}'\nmodel = 'bert'\nnodes = '{nodes}'\n");
    let scenario = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = 2\n{}{}",
        job("x", "n0,n2"),
        job("y", "n1,n3")
    );
    let folder = Folder::with(&[("topology.conf", topology), ("s.toml", &scenario)]);
    let plan = json(&["plan"], &folder.path("s.toml"));
    let names = plan["links"].as_array().unwrap().iter().map(|link| &link["name"]);
    assert_eq!(names.collect_vec(), ["a1-top", "a2-top"]);
}

#[test]
fn a_group_goes_at_the_pace_of_its_slowest_rail() {
    let dump = Dump::rails(3, 4, 4, 2).without("g1r2", "s0");
    let folder = Folder::with(&[
        ("t", GROUPS),
        ("stagger.toml", "[fabric]\ncables = 'dump'"),
        ("dump", &dump.text()),
    ]);
    let topology = json(&["topology"], &folder.path("t"));
    assert_eq!([0, 1].map(|at| &topology["switches"][at]["uplink_gbps"]), [3200.0, 1600.0]);
}

#[test]
fn a_group_that_the_dump_lacks_is_taken_to_be_like_the_others() {
    let [part, whole] =
        [2, 3].map(|groups| answers(GROUPS, "cables = 'dump'", &Dump::rails(groups, 4, 4, 2)));
    assert_eq!(part, whole);
}

#[test]
fn doctor_says_what_changes_the_rates_or_does_nothing() {
    let slow = Dump::rails(3, 4, 2, 2).at("g0r0", "n1 mlx5_0", "4xHDR").text();
    for (keys, dump, expected) in [
        ("cables = 'dump'", &*slow, "n1: slower by the cables than the usual 800"),
        ("cables = 'dump'\nnode_gbps = 400", &slow, "node_gbps replaces the rates"),
        ("cables = 'dump'", &slow[..999], "or Slurm schedules alone"),
        ("node_gbps = 400\nrouting = 'hashed'", "", "no uplink has several cables"),
    ] {
        let folder = Folder::with(&[
            ("slurm.conf", "ClusterName=c\nNodeName=n[0-11]\n"),
            ("topology.conf", GROUPS),
            ("stagger.toml", &format!("[fabric]\n{keys}")),
            ("dump", dump),
        ]);
        let mut doctor = stagger();
        let said =
            doctor.args(["doctor", "--offline"]).arg(folder.path("slurm.conf")).output().unwrap();
        assert_says(String::from_utf8([said.stdout, said.stderr].concat()).unwrap(), &[expected]);
    }
}

#[test]
fn a_transformer_is_faster_inside_an_nvlink_domain_than_across_two() {
    let times = |list: &str| {
        let jobs = format!("[[jobs]]\nname = 'x'\nmodel = 'llama3-70b,tp=16'\nnodes = '{list}'");
        let scenario =
            format!("[fabric]\nnode_gbps = 400\nnvlink = true\n[placement]\nnode_gpus = 4\n{jobs}");
        let folder = Folder::with(&[("topology.conf", GROUPS), ("s.toml", &scenario)]);
        [("plan", "predicted_ms"), ("simulate", "mean_ms")].map(|(verb, key)| {
            json(&[verb], &folder.path("s.toml"))["jobs"][0][key].as_f64().unwrap()
        })
    };
    let (inside, across) = (times("n[0-3]"), times("n[2-5]"));
    assert!(inside[0] < 0.5 * across[0], "{inside:?} {across:?}");
    [inside, across].into_iter().for_each(|it| assert_near(it[0], it[1], 0.05 * it[1]));
}

#[test]
fn doctor_says_where_slurm_and_the_cables_disagree() {
    let topology = GROUPS.replace("n[0-3]", "n[0-4]").replace("n[4-7]", "n[5-7],n12");
    let site = |dump: &str| {
        let slurm = "ClusterName=c\nNodeName=n[0-12]\n";
        Folder::with(&[
            ("slurm.conf", slurm),
            ("topology.conf", &topology),
            ("stagger.toml", "[fabric]\ncables = 'dump'"),
            ("dump", dump),
        ])
    };
    let dump = Dump::rails(3, 4, 2, 2).text();
    let folder = site(&dump);
    let said =
        stagger().arg("doctor").env("SLURM_CONF", folder.path("slurm.conf")).output().unwrap();
    let said = String::from_utf8(said.stdout).unwrap();
    assert_says(&said, &["n12: not among the cables", "n4: cabled to another leaf"]);
    assert!(!said.contains("no capacities"));
    let strangers = site(&dump.replace("# \"n", "# \"x"));
    assert_says(
        refusal(stagger().arg("topology").arg(strangers.path("slurm.conf"))),
        &["no host there"],
    );
}

#[test]
fn the_planner_expects_what_pinned_flows_lose_in_the_simulator() {
    for (keys, list) in [
        ("adapters = 8\nuplinks = 16\noversubscription = 4", "a1,b1"),
        ("adapters = 8\nuplinks = 16\noversubscription = 4", "a1,b1,a2,b2"),
        ("adapters = 4\nuplinks = 32\noversubscription = 1", "a1,b1,c1"),
        ("rails = 8\nuplinks = 4\noversubscription = 2", "a1,b1,a2,b2"),
        ("rails = 8\nuplinks = 4\noversubscription = 2", "a1,b1"),
    ] {
        let mut story = Story::leaves(3, 8).on("m", list);
        story.settings = format!("[fabric]\nnode_gbps = 50\nrouting = 'hashed'\n{keys}\n");
        let scenario = story.model("m", 100, 100).scenario();
        let fabric = &scenario.cluster.fabric;
        let nodes = fabric.tree.resolve(list).unwrap();
        let profile = scenario.jobs[0].model.as_ref().unwrap().profile(nodes.len(), 50.0);
        let drawn_ms =
            mean((0..2000).map(|seed| Traffic::new(&profile, fabric, &nodes, seed).alone_ms));
        let expected_ms = Demand::new(&profile, fabric, &nodes).period_ms;
        assert_near(expected_ms, drawn_ms, 0.1 * drawn_ms);
        assert_eq!(
            drawn_ms == 100.0,
            keys.contains("rails") && nodes.len() == 2,
            "{keys} on {list}"
        );
    }
}

#[test]
fn traffic_inside_an_nvlink_domain_loads_no_link() {
    let uplinks = |keys: &str, list: &str| {
        let blocks = "SwitchName=r0 Nodes=n[0-7]\nSwitchName=r1 Nodes=n[8-11]\nSwitchName=all Switches=r[0-1]";
        let scenario = format!(
            "[fabric]\ncables = 'dump'\n{keys}\n[[jobs]]\nname = 'x'\nmodel = 'dlrm'\nnodes = '{list}'"
        );
        let dump = Dump::rails(3, 4, 2, 2).text();
        let folder =
            Folder::with(&[("topology.conf", blocks), ("s.toml", &scenario), ("dump", &dump)]);
        let scenario = stagger::internal::Scenario::load(&folder.path("s.toml")).unwrap();
        let scheduler = stagger::internal::all_at_once(&scenario, None).unwrap().scheduler;
        let (fabric, links) = (&scenario.cluster.fabric, scheduler.job(0).unwrap().peaks.iter());
        links.filter(|it| fabric.is_uplink(it.link)).map(|it| fabric.link_name(it.link)).join(" ")
    };
    assert_eq!(uplinks("", "n[0-7]"), "g0r[0-1]-s[0-1] g1r[0-1]-s[0-1]");
    assert_eq!(uplinks("nvlink = true", "n[0-7]"), "");
    assert_eq!(uplinks("nvlink = true", "n[4-11]"), "g1r[0-1]-s[0-1] g2r[0-1]-s[0-1]");
}

#[test]
fn the_stages_of_a_pipeline_are_packed_into_leaves() {
    let story = Story::leaves(3, 16).on("gpt3-13b,tp=8,pp=2", "a[1-2],b[1-4],c[1-2]");
    assert_eq!(nodes(&story.plan(Policy::DEFAULT), 0), "a[1-2],c[1-2],b[1-4]");
    let story = Story::leaves(4, 32).on("llama3-70b,tp=8,pp=3", "a[1-5],b[1-16],c[1-11],d[1-16]");
    assert_eq!(nodes(&story.plan(Policy::DEFAULT), 0), "a[1-5],c[1-11],b[1-16],d[1-16]");
}

#[test]
fn an_order_keeps_every_segment_whole() {
    let order = |segment, nodes| {
        let job = SlurmJob { id: 1, comment: "model:gpt2", nodes, segment, ..SlurmJob::default() };
        let edits = Story::leaves(2, 4).controller().start(job, UnixTime::from_ms(0));
        token::find(&edits.system_comment.unwrap()).unwrap().order
    };
    assert_eq!(order(0, "a[1-2],b[1-2]").unwrap(), "a1,b1,a2,b2");
    assert_eq!(order(2, "a[1-2],b[1-2]"), None);
    assert_eq!(order(2, "a1,b1,a2,b2").unwrap(), "a[1-2],b[1-2]");
}

#[test]
fn a_job_in_segments_is_steered_to_whole_segments() {
    let mut controller = Story::leaves(5, 5).controller();
    let loud = SlurmJob { id: 1, comment: "model:bert", nodes: "a1,b1", ..SlurmJob::default() };
    controller.start(loud, UnixTime::from_ms(0));
    let names = hostlist::expand("a[2-5],b[2-5],c[1-5],d[1-3],e1").unwrap();
    let mut propose = |stock: &str| {
        let stock = hostlist::expand(stock).unwrap();
        let nodes = names.iter().map(|name| SlurmNode {
            name,
            idle: true,
            chosen: stock.contains(name),
            ..SlurmNode::default()
        });
        let offer =
            SlurmOffer { nodes: &nodes.collect_vec(), wanted: 6, max_nodes: 6, max_leaves: None };
        let proposals =
            controller.propose(SlurmJob { id: 2, nodes: "", segment: 2, ..loud }, &offer)?;
        Some(
            proposals
                .indices
                .iter()
                .map(|set| set.iter().counts_by(|&at| &names[at][..1]))
                .collect_vec(),
        )
    };
    let proposals = propose("a[2-5],b[2-3]").unwrap();
    assert_eq!(proposals[0], [("c", 4), ("d", 2)].into());
    assert!(proposals.iter().flat_map(|it| it.values()).all(|count| count % 2 == 0));
    assert_eq!(propose("c[1-5],e1"), None);
    let started =
        controller.start(SlurmJob { id: 2, nodes: "c[1-5],e1", ..loud }, UnixTime::from_ms(0));
    assert_eq!(
        token::find(&started.system_comment.unwrap()).unwrap().fallback,
        Some(Fallback::Pinned)
    );
}
