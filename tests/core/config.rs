use std::path::Path;

use proptest::prelude::*;
use stagger::internal::{Config, Files, Policy, Scenario, tag};

use crate::story::{ROOT, Story, assert_near, assert_says, seeded};

fn parse(text: &str) -> Result<Config, stagger::internal::InputError> {
    Config::parse(text, Path::new("stagger.toml"))
}

#[test]
fn the_library_has_the_papers_models() {
    let models = parse("").unwrap().models;
    let names = "VGG11 VGG16 VGG19 ResNet50 WideResNet101 BERT RoBERTa XLM CamemBERT GPT-1 GPT-2 GPT-3 DLRM";
    for name in names.split(' ') {
        let profile = models.get(name).unwrap().profile(8, 50.0);
        assert!(!profile.bursts.is_empty() && profile.period_ms > 50.0, "{name}");
    }
    assert_eq!(models.names().count(), 13 + 7);
}

#[test]
fn an_estimate_scales_with_nodes_and_link_rate() {
    let models = parse("").unwrap().models;
    let burst_ms =
        |nodes, gbps| models.get("bert").unwrap().profile(nodes, gbps).bursts[0].length_ms;
    assert_near(burst_ms(2, 50.0), 450.0 * 8.0 / 50.0, 1e-9);
    assert_near(burst_ms(4, 100.0), 1.5 * 450.0 * 8.0 / 100.0, 1e-9);
    assert!(models.get("bert").unwrap().profile(1, 50.0).bursts.is_empty());
}

#[test]
fn an_admins_model_replaces_the_built_in_one() {
    let models = parse("[models.BERT]\nperiod_ms = 77\nbursts = []").unwrap().models;
    assert_eq!(models.get("bert").unwrap().profile(4, 50.0).period_ms, 77.0);
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    assert_eq!(parse("\u{feff}\r\npolicy = 'cassini'\r\n").unwrap().policy, Policy::PUBLISHED);
}

#[test]
fn errors_give_file_line_and_cause() {
    let burst = "{ start_ms = 0, length_ms = 60, gbps = 1 }";
    for (text, expected) in [
        ("[fabric]\nnode_gbs = 1", "line 2: unknown field `node_gbs`"),
        ("[fabric]\nnode_gbps = 0", "line 2: 0 is not between"),
        ("[fabric]\nnode_gbps = nan", "line 2: NaN is not between"),
        ("policy = 'best'", "line 1: unknown policy \"best\""),
        ("\n[fabric", "line 2: "),
        ("[controller]\nlease_s = 10", "at least 4 times poll_s"),
        (&format!("[models.m]\nperiod_ms = 50\nbursts = [{burst}]"), "ends after period_ms"),
        (&format!("[models.m]\nperiod_ms = 500\nbursts = [{burst}, {burst}]"), "overlaps"),
    ] {
        assert_says(parse(text).unwrap_err(), &["stagger.toml: ", expected]);
    }
}

#[test]
fn a_scenarios_errors_name_the_job_and_its_line() {
    for (lines, cause) in [
        ("model = 'nope'\ncount = 2", "unknown model \"nope\""),
        ("nodes = 'a1,z9'", "\"z9\" is on no switch"),
        ("nodes = 'a1,a1'", "each only once"),
        ("nodes = 'a1'\ncount = 1", "one of nodes, count and gpus"),
    ] {
        let folder = Story::leaves(2, 2).job("count = 1").job(lines).folder();
        let error = Scenario::load(&folder.path("stagger.toml")).unwrap_err();
        assert_says(error, &["line 7: job \"j1\"", cause]);
    }
}

#[test]
fn the_examples_load() {
    let conf = Path::new(ROOT).join("conf");
    assert_eq!(
        Files::load(&conf.join("slurm.conf"), None)
            .unwrap()
            .cluster(None, &[])
            .unwrap()
            .fabric
            .tree
            .node_count(),
        16
    );
    assert_eq!(Scenario::load(&conf.join("scenario.toml")).unwrap().jobs.len(), 4);
}

#[test]
fn the_tag_is_a_whole_token_anywhere() {
    for comment in ["model:bert", "run 7; MODEL:Bert,x", r#"{"stagger": "model:bert", "a": 1}"#] {
        assert_eq!(tag::model(comment).as_deref(), Some("bert"), "{comment}");
    }
    for comment in ["", "basemodel:bert", "model:", "ProjectA", r#"{"note": "a model:bert b"}"#] {
        assert_eq!(tag::model(comment), None, "{comment}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_tag_is_found_among_any_other_words(before in "[^:{]{0,30}", after in ".{0,30}") {
        prop_assert_eq!(tag::model(&format!("{before} model:x1 {after}")), Some("x1".into()));
    }
}
