//! A transformer's traffic, and the tags that describe it.

use std::io::BufRead;

use proptest::prelude::*;
use serde_json::Value;
use stagger::internal::{Config, Pattern, SlurmJob, Token, UnixTime, tag, token};

use crate::corpus::corpus;
use crate::story::{
    Folder, Story, assert_near, assert_says, json, refusal, seeded, stagger, stdout,
};

const SITE: &str = "[fabric]\nnode_gbps = 3200\nrails = 8\n\
    [models.mpt-70b.transformer]\nlayers = 80\nwidth = 8192\nheads = 64\nvocabulary = 50368\nseq = 2048\nmfu = 0.4125\n";

fn show(model: &str, nodes: u32) -> Value {
    let folder = Folder::with(&[("stagger.toml", SITE)]);
    json(
        &["profile", "show", model, "--nodes", &nodes.to_string(), "--config"],
        &folder.path("stagger.toml"),
    )
}

fn sent(model: &str, nodes: u32, kind: &str) -> f64 {
    show(model, nodes)["traffic"][kind].as_f64().unwrap()
}

fn sending_ms(shown: &Value) -> f64 {
    shown["bursts"].as_array().unwrap().iter().map(|it| it["length_ms"].as_f64().unwrap()).sum()
}

#[track_caller]
fn assert_within_1_percent(found: f64, expected: f64) {
    assert_near(found, expected, 0.01 * expected);
}

#[test]
fn three_worked_examples_hold() {
    let llama = show("llama2-7b,zero=3,grad_bytes=2", 16);
    assert_eq!(llama["traffic"]["dp"], 40_114_630_464_u64);
    assert_within_1_percent(sending_ms(&llama), 100.0);

    let gpt = show("GPT3-13B,tp=8", 16);
    assert_within_1_percent(gpt["traffic"]["dp"].as_f64().unwrap(), 9_032_284_800.0);
    assert_eq!(gpt["traffic"]["tp"], 5_872_025_600_u64);
    assert_within_1_percent(sending_ms(&gpt), 181.0);

    let mpt = show("mpt-70b,micro=8,grad_bytes=2", 64);
    assert_within_1_percent(mpt["period_ms"].as_f64().unwrap(), 16_270.0);
    assert_within_1_percent(mpt["traffic"]["dp"].as_f64().unwrap(), 388e9);
    assert_near(sending_ms(&mpt) / 16_270.0, 0.06, 0.001);
}

#[test]
fn the_built_in_models_have_their_published_sizes() {
    for (model, billions) in [
        ("llama2-7b", 6.738),
        ("llama2-70b", 68.98),
        ("llama3-8b", 8.03),
        ("llama3-70b", 70.55),
        ("llama3-405b", 405.85),
        ("mixtral-8x7b", 46.70),
        ("gpt3-13b", 12.85),
    ] {
        let parameters = sent(&format!("{model},zero=0,grad_bytes=1"), 1, "dp") / (2.0 * 7.0 / 8.0);
        assert_near(parameters / 1e9, billions, 0.001 * billions);
    }
}

#[test]
fn each_kind_of_parallelism_sends_what_its_formula_says() {
    let (weights, activations) = (6_738_415_616.0, 4096.0 * 4096.0 * 2.0);
    for (settings, kind, bytes) in [
        ("llama2-7b,zero=1,accum=4", "dp", 31.0 / 32.0 * 6.0 * weights),
        ("llama2-7b,zero=2,accum=4", "dp", 31.0 / 32.0 * 18.0 * weights),
        ("llama2-7b,shard=8", "dp", (7.0 / 8.0 * 8.0 + 2.0 * 0.75 * 4.0 / 8.0) * weights),
        ("llama2-7b,pp=2,zero=3,accum=8", "dp", 15.0 / 16.0 * 6.0 * weights / 2.0),
        ("llama2-7b,pp=2,accum=8", "pp", 8.0 * activations),
        ("llama2-7b,pp=4,accum=8,micro=2", "pp", 32.0 * activations),
        ("llama3-8b,seq=4096,cp=4,tp=2", "cp", 3.0 * 32.0 * 3.0 * (activations / 4.0) * 0.25),
        ("mixtral-8x7b,ep=8", "ep", 4.0 * 32.0 * 7.0 / 8.0 * activations * 2.0),
    ] {
        assert_near(sent(settings, 4, kind), bytes, 1.0);
    }
    let on =
        |gpu: &str| show(&format!("llama2-7b,accum=8,gpu={gpu}"), 4)["period_ms"].as_f64().unwrap();
    assert_within_1_percent(on("A100") / on("h100"), 989.5 * 0.41 / (312.0 * 0.51));
}

#[test]
fn a_pipeline_takes_longer_by_its_filling_and_draining() {
    let period_ms = |accum: u32| {
        show(&format!("llama3-70b,tp=8,pp=4,accum={accum}"), 4)["period_ms"].as_f64().unwrap()
    };
    assert_within_1_percent(period_ms(13) / period_ms(1), 16.0 / 4.0);
}

#[test]
fn only_what_leaves_a_node_is_a_burst_and_the_gradients_come_last() {
    let config = Config::parse(SITE, "stagger.toml".as_ref()).unwrap();
    let bursts = |name: &str| {
        let bursts = config.model(name).unwrap().profile(16, 3200.0).bursts;
        Vec::from_iter(
            bursts
                .iter()
                .map(|it| (it.traffic.pattern, it.traffic.group_size(16), it.traffic.stride)),
        )
    };
    let (stages, stage) = ((Pattern::Pipeline, 4, 4), (Pattern::Ring, 4, 1));
    assert_eq!(bursts("llama3-70b,tp=8,pp=4"), [stages, stages, stages, stage]);
    assert_eq!(bursts("llama3-8b,shard=8"), [(Pattern::Ring, 16, 1)]);
    assert!(bursts("mixtral-8x7b,tp=4,ep=8").contains(&(Pattern::AllToAll, 4, 1)));
    assert!(bursts("mixtral-8x7b,cp=8,ep=8").iter().all(|it| it.0 != Pattern::AllToAll));
}

#[test]
fn settings_follow_the_model_in_a_tag() {
    for (comment, expected) in [
        ("model:Llama3-70B,TP=8,pp=4", "llama3-70b,tp=8,pp=4"),
        ("run 7; model:m tp=8, pp=4 lr=3 cp=2", "m,tp=8,pp=4"),
        ("model:m,stagger:spread,tpp=8,hello,pp=2", "m,tpp=8"),
        (r#"{"stagger":"model:m,tp=2"}"#, "m,tp=2"),
    ] {
        assert_eq!(tag::with_settings(comment).unwrap(), expected);
    }
}

fn started(comment: &str, shape: &str) -> (Token, Vec<(&'static str, String)>) {
    let job = SlurmJob { id: 1, comment, shape, nodes: "a[1-2],b1", ..SlurmJob::default() };
    let edits = Story::leaves(2, 2).controller().start(job, UnixTime::from_ms(0));
    (token::find(&edits.system_comment.unwrap()).unwrap(), edits.variables)
}

#[test]
fn a_tag_that_does_not_fit_runs_as_auto_and_says_why() {
    for (comment, shape, why) in [
        ("model:llama3-70b,tp=8,pp=2", "", "take 16 GPUs, which does not divide the job's 24"),
        ("model:llama3-70b,tp=8", "gres/gpu:h100:4", "does not divide the job's 12"),
        (
            "model:llama3-70b,tp=8",
            "gres:gpu:8,gres:gpu:a:2,gres:gpu:2",
            "does not divide the job's 12",
        ),
        ("model:llama3-8b,tp=48", "gres:gpu:16", "more than the model's 32 heads"),
        ("model:llama3-8b,pp=48", "gres:gpu:16", "more than the model's 32 layers"),
        ("model:llama3-8b,tp=stagger:v1:", "", "not \"stagger:v1:\""),
        ("model:llama3-8b,shard=16", "", "shard=16 does not divide the 24"),
        ("model:llama3-8b,ep=2", "", "needs a model with experts"),
        ("model:llama3-8b,tpp=2", "", "unknown setting \"tpp\""),
        ("model:llama3-8b,tp=0", "", "tp must be 1 to"),
    ] {
        let (token, variables) = started(comment, shape);
        assert_eq!(token.model, "auto");
        assert_says(token.misfit.as_ref().unwrap(), &[why]);
        assert!(variables.contains(&("STAGGER_MISFIT", token.misfit.unwrap())));
    }
    for (comment, model) in
        [("model:llama3-70b,tp=8,pp=3", "llama3-70b,tp=8,pp=3"), ("model:bert,lr=3", "bert")]
    {
        let (token, _) = started(comment, "gres:gpu:8");
        assert_eq!((&*token.model, token.misfit), (model, None));
    }
    let shown = refusal(stagger().args(["profile", "show", "llama3-70b,tp=8,pp=3"]));
    assert_says(shown, &["does not divide the job's 32"]);
    let job = [("SLURM_JOB_ID", "1"), ("STAGGER_JOB_ID", "1"), ("STAGGER_MISFIT", "too few")];
    let said = stagger().envs(job).args(["run", "/bin/true"]).output().unwrap().stderr;
    assert_says(String::from_utf8(said).unwrap(), &["runs as model:auto: too few"]);
}

#[test]
fn a_measurement_corrects_the_times_and_keeps_the_groups() {
    let comment = r#"model:gpt3-13b,tp=8,pp=2 stagger:report1:{"job":1,"profile":{"period_ms":9000,"jitter":0.01,"bursts":[{"start_ms":0,"length_ms":3000,"gbps":40}]},"free":false,"missed":0}"#;
    let mut controller = Story::leaves(2, 2).controller();
    let job = SlurmJob { id: 1, comment, nodes: "a[1-2],b[1-2]", ..SlurmJob::default() };
    controller.start(job, UnixTime::from_ms(0));
    let scheduler = &controller.scheduler;
    let (demand, fabric) = (&scheduler.job(1).unwrap().demand, &scheduler.cluster().fabric);
    assert_near(demand.period_ms, 9000.0, 1.0);
    // One ring over all four nodes would cross the uplinks all the while.
    let crossing =
        demand.bursts.iter().filter(|it| it.loads.iter().any(|load| fabric.is_uplink(load.link)));
    assert!(crossing.map(|burst| burst.length_ms).sum::<f64>() < 300.0);
}

#[test]
fn a_cluster_on_rails_is_simulated_with_llms() {
    let topology = Story::leaves(4, 4).topology;
    let folder = Folder::with(&[
        ("t", &topology),
        ("stagger.toml", "[fabric]\nnode_gbps = 3200\noversubscription = 8"),
    ]);
    let simulate = |flags: &[&str]| {
        stdout(
            stagger()
                .args(["simulate", "--policy=slurm", "--topology"])
                .arg(folder.path("t"))
                .args(flags),
        )
    };
    assert_says(simulate(&[]), &["computed for 8 GPUs of type h100"]);
    assert!(!simulate(&["--mix=bert,gpt2"]).contains("computed for"));
    assert_says(refusal(stagger().args(["simulate", "--mix=bert,tp=2"])), &["takes no settings"]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_settings_give_a_sound_profile(
        sizes in prop::array::uniform8(prop::sample::select(vec![1, 2, 3, 8, 64, 1 << 20])),
        zero in 1..4,
        nodes in prop::sample::select(vec![1, 2, 7, 48, 4096]),
    ) {
        let keys = ["tp", "pp", "cp", "ep", "shard", "seq", "micro", "accum"].iter().zip(sizes);
        let name = keys.fold(format!("mixtral-8x7b,zero={zero}"), |all, (key, size)| format!("{all},{key}={size}"));
        let profile = Config::parse("", "s".as_ref()).unwrap().model(&name).unwrap().profile(nodes, 400.0);
        prop_assert!((1.0..3.61e6).contains(&profile.period_ms) && profile.duty() <= 1.0 + 1e-9);
        prop_assert!(profile.bursts.len() <= 10 && profile.bursts.iter().all(|it| it.length_ms > 0.0));
    }
}

/// What a rank of one of aicb's lists sends in a step in a group, if collectives run on rings. Of a
/// pipeline it is the second stage.
fn listed(file: &str, group: &str) -> f64 {
    let file = std::fs::File::open(corpus("aicb").join(format!("{file}.csv.gz"))).unwrap();
    let lines =
        std::io::BufReader::new(flate2::read::GzDecoder::new(file)).lines().map(Result::unwrap);
    let (mut counts, mut bytes) = (true, 0.0);
    for line in lines {
        if line.starts_with('[') {
            counts = !line.contains("pp_stage") || line.contains("pp_stage1");
        }
        let [call, its_group, size, buffer, stage, ..] = line.split(',').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        if counts && its_group.ends_with(group) && !stage.starts_with("init") {
            let part = || 1.0 - 1.0 / size.parse::<f64>().unwrap();
            bytes += buffer.parse::<f64>().unwrap()
                * match call.trim_start_matches("CommType.") {
                    "all_reduce" => 2.0 * part(),
                    "all_gather" | "reduce_scatter" => part(),
                    "isend" => 1.0,
                    _ => 0.0,
                };
        }
    }
    bytes
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn the_bytes_agree_with_aicbs_lists() {
    let (plain, sequence) =
        ("G13B-M1-C01_GPT13B_megatron_tp8_pp1_mbs1", "G13B-M1-C02_GPT13B_megatron_tp8_pp1_mbs1_sp");
    let pipeline = "L65B-M1-C05_Llama65B_megatron_tp2_pp8_mbs1";
    // The last figure is what the list has for each byte of ours; docs/transformers.md says why.
    for (file, model, kind, factor) in [
        (plain, "gpt3-13b,tp=8", "dp", 1.0),
        (plain, "gpt3-13b,tp=8", "tp", 162.0 / 160.0),
        (sequence, "gpt3-13b,tp=8", "dp", 1.0),
        (sequence, "gpt3-13b,tp=8", "tp", 1.25 + 2.0 / 160.0),
        (pipeline, "llama2-70b,tp=2,pp=8,seq=2048,accum=8", "pp", 1.0),
        ("L7B-D1-C01_Llama7B_zero2_mbs1", "llama2-7b,zero=2,grad_bytes=2", "dp", 1.5),
        ("L7B-D1-C02_Llama7B_zero3_mbs1", "llama2-7b,zero=3,grad_bytes=2", "dp", 1.0),
    ] {
        let ours = factor * sent(model, 16, kind);
        assert_near(listed(file, &format!("{kind}_group")), ours, 0.002 * ours);
    }
}

#[test]
fn a_measurement_is_not_taken_for_traffic_on_nvlink() {
    let site = "[fabric]\nnvlink = true\n[placement]\nnode_gpus = 4";
    let config = Config::parse(site, "stagger.toml".as_ref()).unwrap();
    let tagged = config.model("llama3-70b,tp=8").unwrap().profile(36, 1600.0);
    let group = |burst: &stagger::internal::Burst| burst.traffic.group_size(36);
    assert_eq!(Vec::from_iter(tagged.bursts.iter().map(group)), [2, 2, 2, 18]);
    let measured =
        r#"{"period_ms":9000,"jitter":0,"bursts":[{"start_ms":0,"length_ms":900,"gbps":1600}]}"#;
    let measured = serde_json::from_str(measured).unwrap();
    let model = stagger::internal::Model::corrected(&measured, Some(&tagged)).unwrap();
    assert_eq!(Vec::from_iter(model.profile(36, 1600.0).bursts.iter().map(group)), [18]);
}
