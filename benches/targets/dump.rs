//! How long a large dump takes to load.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::host::dumps::Dump;
use crate::verdict;

/// 12,544 nodes on eight rails, in a fat tree of three levels and 64 ports that does not block.
fn fat_tree() -> Dump {
    let mut dump = Dump::rails(392, 32, 8, 0);
    for (group, rail) in (0..392).flat_map(|group| (0..8).map(move |rail| (group, rail))) {
        let spine = |at: usize| format!("p{}r{rail}s{at}", group / 28);
        for at in 0..32 {
            dump.cable(&format!("g{group}r{rail}"), &spine(at));
            dump.cable(&spine(at), &format!("c{rail}x{at}x{}", group % 7));
        }
    }
    dump
}

pub fn a_hundred_thousand_adapters() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, fat_tree().text()).unwrap();
    // A child's peak memory would count what this process had when it forked, so its own limit decides.
    for flags in [&[][..], &["--json"], &["--conf"]] {
        let run = |megabytes: u32| {
            let script = format!("ulimit -v {} && exec \"$@\"", megabytes * 1000);
            let mut command = Command::new("sh");
            command
                .args(["-c", &script, "sh", env!("CARGO_BIN_EXE_stagger"), "topology"])
                .arg(file.path());
            let started = Instant::now();
            let ran =
                command.args(flags).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
            ran.success().then(|| (megabytes, started.elapsed().as_secs_f64()))
        };
        let (megabytes, seconds) = (1..=40).find_map(|step| run(50 * step)).expect("it loads");
        println!(
            "100,352 adapters in {} MB, topology {}: {seconds:.2} s (target 5), within {megabytes} MB of address space (target 500): {}",
            file.as_file().metadata().unwrap().len() / 1_000_000,
            flags.concat(),
            verdict(seconds < 5.0 && megabytes <= 500)
        );
    }
}
