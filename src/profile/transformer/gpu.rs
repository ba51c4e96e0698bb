//! How fast each type of GPU trains.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::Deserialize;

use crate::base::input::quoted;

/// The peaks are the makers' figures for dense 16-bit arithmetic. The two utilisations are the
/// medians of MosaicML's llm-foundry benchmarks on several nodes; other types take the H100's.
const GPUS: [Gpu; 10] = [
    Gpu::H100,
    Gpu { name: "a100", tflops: 312.0, mfu: 0.51 },
    Gpu { name: "h200", ..Gpu::H100 },
    Gpu { name: "gh200", ..Gpu::H100 },
    Gpu { name: "b200", tflops: 2250.0, ..Gpu::H100 },
    Gpu { name: "gb200", tflops: 2500.0, ..Gpu::H100 },
    Gpu { name: "l40s", tflops: 362.0, ..Gpu::H100 },
    Gpu { name: "v100", tflops: 125.0, ..Gpu::H100 },
    // One of its two dies, since Slurm counts each as a GPU.
    Gpu { name: "mi250x", tflops: 191.5, ..Gpu::H100 },
    Gpu { name: "mi300x", tflops: 1307.4, ..Gpu::H100 },
];

#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    name: &'static str,
    pub(super) tflops: f64,
    /// The share of that which a job's useful arithmetic reaches.
    pub(super) mfu: f64,
}

impl Gpu {
    pub(crate) const H100: Self = Self { name: "h100", tflops: 989.5, mfu: 0.41 };
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl FromStr for Gpu {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || GPUS.iter().map(|gpu| gpu.name).join(", ");
        let found = GPUS.into_iter().find(|gpu| gpu.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("unknown GPU {}; there are {}", quoted(name), known()))
    }
}

impl<'de> Deserialize<'de> for Gpu {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
