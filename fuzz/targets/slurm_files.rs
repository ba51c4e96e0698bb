//! Hostlists, slurm.conf's lines, every form of topology, and stagger.toml.
#![no_main]

mod file;

use stagger::internal::{conf, hostlist, load_config};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match file::written(data, &["list", "t.conf", "t.yaml", "t.csv", "toml"]) {
        Some(("list", _)) => {
            let names = hostlist::expand(&String::from_utf8_lossy(&data[1..])).unwrap_or_default();
            assert_eq!(hostlist::expand(&hostlist::compress(&names)).unwrap(), names);
        }
        Some(("toml", path)) => drop(load_config(&path)),
        Some((_, path)) => drop(conf::load_tree(&path, None)),
        None => {}
    }
});
