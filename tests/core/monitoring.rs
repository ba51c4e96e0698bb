//! The monitoring's files, and what the policies make of them.

use proptest::prelude::*;
use stagger::internal::monitoring::{Monitor, forecast};
use stagger::internal::{Metric, Monitoring, Policy, Scenario, UnixTime, all_at_once, monitoring};

use crate::corpus::corpus;
use crate::story::{Folder, Story, assert_near, assert_says, nodes, seeded};

fn read(name: &str, text: &str) -> Result<Vec<monitoring::Sample>, stagger::internal::InputError> {
    monitoring::read(&Folder::with(&[(name, text)]).path(name)).map(|read| read.0)
}

fn measured(story: &Story, rows: &str) -> Scenario {
    let folder = story.clone().set("[health]\nfolder = 'h'").folder();
    std::fs::create_dir(folder.path("h")).unwrap();
    std::fs::write(folder.path("h/x.csv"), rows).unwrap();
    Scenario::load(&folder.path("stagger.toml")).unwrap()
}

fn placed(story: &Story, rows: &str, policy: &str) -> String {
    let policy = Some(policy.parse::<Policy>().unwrap());
    nodes(&all_at_once(&measured(story, rows), policy).unwrap().scheduler, 0)
}

#[test]
fn a_file_as_sites_write_it_reads_like_a_clean_one() {
    let clean =
        read("x.csv", "source,destination,loss,time\na1,b1,0.025,2026-09-04T18:52:13Z\n").unwrap();
    assert_eq!(clean.len(), 1);
    for text in [
        "\u{feff}Nightly loss\r\n\r\nTime;Src;Dst;Loss %\r\n;;;\r\n04.09.2026 18:52:13;A1;B1;2,5\r\n",
        "TO\tFROM\tLOSS\tDATE\n\"b1\"\t a1 \t.025\t1788547933",
    ] {
        assert_eq!(read("x.CSV", text).unwrap(), clean);
    }
}

#[test]
fn what_is_ambiguous_or_half_written_names_its_cause() {
    for (name, text, cause) in [
        ("x.csv", "src,dst,loss\na,b,5", "line 2: loss is a share"),
        ("x.csv", "src;dst;mbps\na;b;1,250", "decimals or thousands"),
        ("x.csv", "src,dst,loss,time\na,b,0,03/04/2026 10:00", "its day or its month first"),
        ("x.csv", "src,dst,loss\na,b,0\na,", "line 3: 2 cells"),
        ("x.csv", "src,dst,loss,time\ra,b,0,46269.75", "spreadsheet's count of days"),
        ("x.csv", "host,ping\na,1", "no header line"),
        ("a--b.json", "{\"result\": {\"packets-se", "half written"),
        ("x.json", "{\"loss\": 0}", "names no hosts"),
    ] {
        assert_says(read(name, text).unwrap_err(), &[name, cause]);
    }
}

#[test]
fn the_last_good_data_stays_until_it_is_stale() {
    let folder = Folder::with(&[("h/x.csv", "src,dst,loss,time\na,b,0.5,1000\n")]);
    let (mut monitor, settings) =
        (Monitor::default(), Monitoring { folder: Some("h".into()), ..Monitoring::default() });
    let mut values = |now_s: u64| {
        monitor
            .refresh(&settings, &folder.path("stagger.toml"), UnixTime::from_ms(1000 * now_s))
            .iter()
            .map(|m| m.value)
            .collect::<Vec<_>>()
    };
    assert_eq!(values(1001), [0.5]);
    std::fs::write(folder.path("h/x.csv"), "src,dst,loss,time\na,b,0,1002\na,").unwrap();
    assert_eq!(values(1003), [0.5]);
    assert!(values(100_000).is_empty());
}

#[test]
fn zone_prefers_one_zone_then_the_healthy_then_the_unknown() {
    let story = Story::leaves(3, 3).wanting("bert", 2);
    assert_eq!(
        placed(&story, "src,dst,loss\na1,a2,0.1\nc1.example.org,c3,0\nc2,c3,0.2", "zone"),
        "c[1,3]"
    );
    assert_eq!(placed(&story, "src,dst,loss\na1,a2,0.1\nc1,c2,0.1", "zone"), "b[1-2]");
}

#[test]
fn a_zones_cost_says_how_sick_it_is() {
    let rows = "src,dst,loss\na1,a2,0.1\nb1,b2,0";
    let scenario = measured(&Story::leaves(2, 2).wanting("bert", 2), rows);
    let plan = all_at_once(&scenario, "zone".parse().ok()).unwrap();
    let candidates = &plan.placings[0].as_ref().unwrap().candidates;
    let costs = Vec::from_iter(candidates.iter().filter_map(|it| Some(it.appraisal?.cost)));
    assert!(costs.len() == 2 && costs[0] < costs[1], "{costs:?}");
}

#[test]
fn the_default_policy_keeps_off_a_sick_uplink() {
    let story = Story::leaves(3, 3).wanting("bert", 6);
    assert_eq!(placed(&story, "src,dst,gbps", "stagger"), "a[1-3],b[1-3]");
    assert_eq!(placed(&story, "src,dst,gbps\na,b,9\na,c,10\nb,c,48", "stagger"), "b[1-3],c[1-3]");
}

#[test]
fn the_forecast_ignores_spikes_and_follows_a_lasting_change() {
    assert_eq!(forecast::next(&[5.0, 5.0, 5.0, 1.0, 5.0, 5.0, 5.0, 0.0, 5.0, 5.0, 1.0]), 5.0);
    assert_eq!(forecast::next(&[5.0, 5.0, 5.0, 2.0, 2.0, 2.0, 2.0, 9.0]), 9.0);
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn perfsonars_and_maddashs_samples_are_read() {
    for (kind, metric, value) in [
        ("latency", Metric::DelayMs, 2.6),
        ("rtt", Metric::Loss, 0.1234),
        ("throughput", Metric::Gbps, 1.76),
    ] {
        let samples = read(
            "a--b.json",
            &std::fs::read_to_string(corpus(&format!("perfsonar/{kind}-result.json"))).unwrap(),
        )
        .unwrap();
        assert_near(
            samples
                .iter()
                .find(|sample| sample.measurement.metric == metric)
                .unwrap()
                .measurement
                .value,
            value,
            0.011,
        );
    }
    let grid = monitoring::read(&corpus("maddash/grid-throughput.json")).unwrap().0;
    assert_eq!(
        (grid.len(), grid[0].measurement.value, grid[0].time_s),
        (96, 9.929, Some(1_468_945_208.0))
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn whatever_is_read_is_a_number_in_range(rows in "([ab],[ab],[-0-9.,e\"]{0,5}[\n;]){0,4}") {
        let samples = read("x.csv", &format!("src,dst,loss\n{rows}")).unwrap_or_default();
        prop_assert!(samples.iter().all(|sample| (0.0..=1.0).contains(&sample.measurement.value)));
    }
}
