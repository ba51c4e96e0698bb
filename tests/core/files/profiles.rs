use serde_json::{Value, json};

use super::{Read, on_file, read, wide};
use crate::story::{assert_near, assert_says, refusal};

const IMPORT: &[&str] = &["profile", "import"];

/// Three steps of 100 ms. In each a kernel takes 10 ms for 100 MB, in a group of four.
fn trace(kernel: &str, collective: &str) -> String {
    let arguments = json!({
        "Collective name": collective, "In msg nelems": 50_000_000, "dtype": "BFloat16", "Group size": 4,
    });
    let step = |at: u32| {
        let (name, ts) = (format!("ProfilerStep#{at}"), at * 100_000);
        [
            json!({"cat": "user_annotation", "name": name, "ts": ts, "dur": 100_000}),
            json!({"cat": "python_function", "name": "/home/FOLDER/run.py", "ts": ts, "dur": 9}),
            json!({"cat": "kernel", "name": kernel, "ts": ts + 60_000, "dur": 10_000, "args": arguments}),
        ]
    };
    json!({"traceEvents": (1..=3).flat_map(step).collect::<Vec<Value>>()}).to_string()
}

#[track_caller]
fn import(bytes: impl AsRef<[u8]>) -> Read {
    read(&mut on_file(IMPORT, "trace.json", bytes).0, b"")
}

#[track_caller]
fn assert_sends(Read { value, said }: Read, megabytes: f64) {
    let [burst] = &value["bursts"].as_array().unwrap()[..] else { panic!("{value}") };
    let [gbps, ms] = ["gbps", "length_ms"].map(|key| burst[key].as_f64().unwrap());
    assert_near(gbps * ms / 8.0, megabytes, 0.5);
    assert_eq!(said, "");
}

#[test]
fn a_kernel_of_any_library_counts_if_it_is_a_collective() {
    for kernel in ["ncclDevKernel_Generic", "mscclKernel_Sum_half", "void rcclKernel<4>()", "mine"]
    {
        assert_sends(import(trace(kernel, "allreduce")), 150.0);
    }
    let other = trace("ncclKernel", "allreduce").replace("python_function", "kernel");
    assert_says(
        import(other.replace("FOLDER", "nvshmemi_put")).said,
        &["nvshmemi_put", "left out"],
    );
}

#[test]
fn each_operation_sends_its_own_share() {
    for (collective, megabytes) in [
        ("send", 100.0),
        ("broadcast", 100.0),
        ("reduce", 100.0),
        ("_allgather_base", 300.0),
        ("_reduce_scatter_base", 75.0),
        ("all_to_allv", 75.0),
    ] {
        assert_sends(import(trace("ncclDevKernel_SendRecv", collective)), megabytes);
    }
    let receiving = trace("ncclDevKernel_SendRecv", "recv");
    assert_says(refusal(&mut on_file(IMPORT, "t.json", receiving).0), &["no communication"]);
    assert_says(import(trace("ncclKernel", "novel")).said, &["100 Gbit/s is assumed"]);
}

#[test]
fn the_bytes_of_a_name_do_not_spoil_a_trace() {
    let text = trace("ncclKernel", "send");
    let parts: Vec<&[u8]> = text.split("FOLDER").map(str::as_bytes).collect();
    for name in [&b"m\xfcller"[..], b"half \xe2\x82", b"a\tb", b"\\udc80"] {
        assert_sends(import(parts.join(name)), 100.0);
    }
    assert_sends(import(wide(&text, u16::to_le_bytes)), 100.0);
}

#[test]
fn a_trace_that_is_cut_short_or_past_a_limit_says_so() {
    let text = trace("ncclKernel", "send");
    let step = json!({"name": "ProfilerStep#1", "ts": 0, "dur": 100_000});
    for (text, cause) in [
        (text[..text.len() / 2].to_owned(), "cut short"),
        (text.replacen('[', &format!("[{}", format!("{step},").repeat(70)), 1), "64 steps overlap"),
        (text.replacen("FOLDER", &"x".repeat(33 << 20), 1), "longer than 32 MiB"),
    ] {
        assert_says(refusal(&mut on_file(IMPORT, "t.json", text).0), &["t.json", cause]);
    }
}

#[test]
fn a_gap_or_a_reset_in_counters_is_named() {
    // 1 MB in each of the last 10 ms of every 50.
    let sent = |ms: u64| (ms / 50 * 10 + (ms % 50).saturating_sub(40)) * 1_000_000;
    let row = |ms: u64| match ms {
        110 => "110,n/a\n".into(),
        ..520 => format!("{ms},{}\n", sent(ms)),
        _ => format!("{ms},{}\n", sent(ms) - sent(520)),
    };
    let text = format!("time_ms,tx_bytes\n{}", (0..1000).map(row).collect::<String>());
    let Read { value, said } = read(&mut on_file(IMPORT, "port.csv", text).0, b"");
    assert_eq!(
        (value["period_ms"].as_f64(), value["bursts"][0]["gbps"].as_f64()),
        (Some(50.0), Some(8.0))
    );
    assert_says(said, &["line 112: it has no count", "line 522: the count goes down"]);
}
