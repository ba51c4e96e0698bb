//! Measuring and importing profiles.

use std::io::Write;

use proptest::prelude::*;
use stagger::internal::Counters;

use crate::corpus::corpus;
use crate::story::{Folder, assert_near, assert_says, json, seeded, stagger, stdout};

/// A counter every 5 ms, of a job that sends at 8 Gbit/s for the last `burst_ms` of each period.
fn counters(period_ms: u32, burst_ms: u32) -> Vec<(u32, u64)> {
    let sent = |ms: u32| {
        u64::from(ms / period_ms * burst_ms + (ms % period_ms).saturating_sub(period_ms - burst_ms))
    };
    (0..20 * period_ms).step_by(5).map(|ms| (ms, 1_000_000 * sent(ms))).collect()
}

fn import(
    name: &str,
    text: &str,
) -> Result<stagger::internal::Measured, stagger::internal::InputError> {
    stagger::internal::profile(&Folder::with(&[(name, text)]).path(name), 100.0)
}

#[test]
fn counters_as_people_save_them_give_the_same_profile_which_loads_as_a_model() {
    let rows =
        |row: fn(&(u32, u64)) -> String| counters(222, 70).iter().map(row).collect::<String>();
    let clean = "time_ms,tx_bytes\n".to_owned() + &rows(|(ms, bytes)| format!("{ms},{bytes}\n"));
    let other = "Port 1\r\n\r\nPort_Xmit_Data;Time (ms)\r\n".to_owned()
        + &rows(|(ms, bytes)| format!("{};{ms}\r\n\r\n", bytes / 4));
    assert_eq!(import("x.csv", &clean).unwrap(), import("x.csv", &other).unwrap());

    let folder = Folder::with(&[("x.csv", &clean)]);
    std::fs::write(
        folder.path("m.toml"),
        stdout(stagger().args(["profile", "import"]).arg(folder.path("x.csv"))),
    )
    .unwrap();
    assert_eq!(
        json(&["profile", "show", "mine", "--config"], &folder.path("m.toml"))["period_ms"],
        222.0
    );
}

#[test]
fn no_traffic_and_no_period_are_said() {
    let mut random = fastrand::Rng::with_seed(1);
    let csv = |bytes: &mut dyn FnMut() -> u64| {
        (0..2000)
            .fold((String::from("time_ms,bytes\n"), 0), |(text, sum), ms| {
                (format!("{text}{ms},{sum}\n"), sum + bytes())
            })
            .0
    };
    assert_says(import("x.csv", &csv(&mut || 0)).unwrap_err(), &["no communication"]);
    assert_says(
        import("x.csv", &csv(&mut || random.u64(..1000))).unwrap_err(),
        &["no steady period"],
    );
    assert_says(import("x.json", r#"{"traceEvents": []}"#).unwrap_err(), &["no communication"]);
}

#[test]
fn infiniband_counts_in_words_and_a_bond_does_not_count_twice() {
    let devices = |bytes: u32| {
        ["lo", "eth0", "bond0"].map(|name| format!("{name}: 0 0 0 0 0 0 0 0 {bytes} 0\n")).concat()
    };
    let port = "ib/mlx5_0/ports/1/counters/port_xmit_data";
    let folder = Folder::with(&[("dev", &devices(0)), (port, "0\n")]);
    let mut counters = Counters::at(&folder.path("dev"), &folder.path("ib"));
    assert!(counters.sample(0.0).is_none());
    std::fs::write(folder.path("dev"), devices(1_000_000)).unwrap();
    assert_near(counters.sample(1.0).unwrap().gbps, 8.0, 1e-9);
    std::fs::write(folder.path(port), "1000000\n").unwrap();
    assert_near(counters.sample(2.0).unwrap().gbps, 32.0, 1e-9);
}

#[test]
fn the_rails_of_a_node_add_up_and_the_members_of_a_bond_do_not() {
    let devices = |megabytes: [u32; 4]| {
        let line = |(name, sent)| format!("{name}: 0 0 0 0 0 0 0 0 {sent}000000 0\n");
        ["eth0", "eth1", "eth2", "bond0"].into_iter().zip(megabytes).map(line).collect::<String>()
    };
    for (routes, sent, adapters, gbps) in [
        ("eth0 0\neth1 0\neth2 0", [5, 5, 1, 0], 2, 80.0),
        ("eth0 0\neth1 0\neth2 0", [5, 5, 1, 0], 1, 40.0),
        ("bond0 0", [5, 5, 0, 10], 2, 80.0),
        ("", [5, 5, 0, 10], 2, 80.0),
    ] {
        let folder = Folder::with(&[("dev", &devices([0; 4])), ("route", routes)]);
        let mut counters = Counters::at(&folder.path("dev"), &folder.path("ib"));
        counters.adapters = adapters;
        counters.sample(0.0);
        std::fs::write(folder.path("dev"), devices(sent)).unwrap();
        assert_near(counters.sample(1.0).unwrap().gbps, gbps, 1e-9);
    }
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn profiler_traces_import_with_their_periods() {
    let import = |name: &str| stagger::internal::profile(&corpus("hta-kineto").join(name), 100.0);
    for (name, periods) in [
        ("nccl_parser_config/nccl_data.json.gz", 220.0..=225.0),
        ("df_index_resolver/df_index_resolver.json.gz", 336.0..=365.0),
        ("trace_filter/sampled_rank-0.json.gz", 607.0..=631.0),
        ("trace_filter/sampled_rank-1.json.gz", 607.0..=631.0),
    ] {
        assert!(periods.contains(&import(name).unwrap().period_ms), "{name}");
    }
    assert_says(import("trace_diff/test/test.json.gz").unwrap_err(), &["no steady period"]);
    assert_says(import("rank_non_gpu/rank_non_gpu.json.gz").unwrap_err(), &["no communication"]);
}

#[test]
fn a_trace_larger_than_the_memory_allowed_is_streamed() {
    let folder = Folder::with(&[]);
    let mut file = std::io::BufWriter::new(std::fs::File::create(folder.path("t.json")).unwrap());
    write!(file, "{{\"traceEvents\": [{{}}").unwrap();
    for us in (0..100).map(|step| step * 200_000) {
        write!(file, r#",{{"name": "ProfilerStep#1", "ts": {us}, "dur": 200000}},{{"name": "gloo:x", "ts": {us}, "dur": 5e4}}"#).unwrap();
        file.write_all(format!(r#",{{"name": "{}"}}"#, "x".repeat(8000)).repeat(100).as_bytes())
            .unwrap();
    }
    write!(file, "]}}").and_then(|()| file.flush()).unwrap();
    let script = "ulimit -v 60000; exec \"$0\" profile import --json \"$1\"";
    let printed = stdout(
        std::process::Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_stagger")])
            .arg(folder.path("t.json")),
    );
    assert_says(printed, &["\"period_ms\":200.0"]);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_period_and_burst_are_found_in_counters(period_ms in 80..600_u32, percent in 15..80_u32) {
        let burst_ms = period_ms * percent / 100;
        let rows: String = counters(period_ms, burst_ms).iter().map(|(ms, bytes)| format!("{ms},{bytes}\n")).collect();
        let profile = import("x.csv", &format!("time_ms,bytes\n{rows}")).unwrap();
        prop_assert!((profile.period_ms - f64::from(period_ms)).abs() <= 1.0, "{profile:?}");
        prop_assert!((profile.bursts[0].length_ms - f64::from(burst_ms)).abs() <= 6.0, "{profile:?}");
    }

    #[test]
    fn any_events_give_a_profile_inside_its_period_or_an_error(events in prop::collection::vec((any::<bool>(), -50..900_i32, -5..300_i32), 0..12)) {
        let event = |&(step, ms, length): &(bool, i32, i32)| {
            format!(r#"{{"name": "{}", "ts": {ms}e3, "dur": {length}e3}}"#, if step { "ProfilerStep#1" } else { "gloo:x" })
        };
        let trace = format!("{{\"traceEvents\": [{}]}}", events.iter().map(event).collect::<Vec<_>>().join(","));
        if let Ok(profile) = import("x.json", &trace) {
            prop_assert!(profile.bursts.iter().all(|b| b.start_ms >= 0.0 && b.start_ms + b.length_ms <= profile.period_ms + 1e-6));
        }
    }
}
