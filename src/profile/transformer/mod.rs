//! A transformer's traffic, computed from its dimensions and the way that it is split over GPUs.
//!
//! The formulas are those of ZeRO (arXiv 1910.02054) and Megatron (2104.04473).

mod gpu;
mod layout;
pub(crate) mod settings;
mod step;

pub(crate) use gpu::Gpu;
use layout::Layout;
pub(crate) use layout::Sent;
use serde::Deserialize;
use settings::Settings;
pub(super) use step::NVLINK_GBPS;

use super::Burst;
use crate::base::bounded::{Count, Share};

/// A model's states take 16 bytes a parameter, and are taken to get half of a GPU's 80 GB.
const MOST_PARAMETERS_ON_A_GPU: f64 = 2.5e9;

/// A `[models.NAME.transformer]` table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Dimensions {
    layers: Count<10_000>,
    width: Count<1_000_000>,
    heads: Count<10_000>,
    vocabulary: Count<10_000_000>,
    seq: Count<{ settings::MAX_SEQ }>,
    kv_heads: Option<Count<10_000>>,
    /// The feed-forward width, of each expert if there are several.
    ffn: Option<Count<10_000_000>>,
    /// Whether the feed-forward part has three matrices, as with SwiGLU.
    #[serde(default)]
    gated: bool,
    /// Whether the output shares the embedding's matrix, as it does by default.
    tied: Option<bool>,
    /// In place of the count that follows from the rest.
    parameters: Option<f64>,
    experts: Option<Count<10_000>>,
    /// The experts that each token passes.
    active: Option<Count<10_000>>,
    gpu: Option<Gpu>,
    mfu: Option<Share>,
}

impl Dimensions {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.parameters.is_some_and(|count| !(1e3..=1e15).contains(&count)) {
            Err("parameters must be between 1000 and 1e15, such as 32.5e9")
        } else if self.kv_heads.is_some_and(|count| count.get() > self.heads.get()) {
            Err("kv_heads must not exceed heads")
        } else if self.experts.is_some() != self.active.is_some() || self.active() > self.experts()
        {
            Err("experts and active go together, and active must not exceed experts")
        } else if self.mfu.is_some_and(|mfu| mfu.get() < 0.001) {
            Err("mfu must be at least 0.001")
        } else {
            Ok(())
        }
    }

    fn experts(&self) -> u32 {
        self.experts.map_or(1, Count::get)
    }

    fn active(&self) -> u32 {
        self.active.map_or(1, Count::get)
    }

    fn kv_share(&self) -> f64 {
        f64::from(self.kv_heads.unwrap_or(self.heads).get()) / f64::from(self.heads.get())
    }

    /// Outside the experts, and in all of them. Biases and position embeddings are left out.
    fn parameters(&self) -> [f64; 2] {
        let [layers, width, vocabulary] =
            [self.layers.get(), self.width.get(), self.vocabulary.get()].map(f64::from);
        let ffn = self.ffn.map_or(4.0 * width, |ffn| ffn.get().into());
        let feed_forward = layers * width * ffn * if self.gated { 3.0 } else { 2.0 };
        let attention = layers * width * width * (2.0 + 2.0 * self.kv_share());
        let embeddings = vocabulary * width * if self.tied == Some(false) { 2.0 } else { 1.0 };
        let shared = attention + embeddings + (2.0 * layers + 1.0) * width;
        let counts = match self.experts.map(|experts| f64::from(experts.get())) {
            Some(experts) => [shared + layers * width * experts, feed_forward * experts],
            None => [shared + feed_forward, 0.0],
        };
        let scale = self.parameters.map_or(1.0, |given| given / (counts[0] + counts[1]));
        counts.map(|count| count * scale)
    }
}

/// What a job trains, how, and on what.
#[derive(Clone, Debug)]
pub(super) struct Training {
    pub dimensions: Dimensions,
    pub settings: Settings,
    pub hardware: Hardware,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    /// Unless the model or a setting names another.
    pub gpu: Gpu,
    pub node_gpus: u32,
    /// Whether NVLink reaches beyond a node.
    pub nvlink: bool,
}

impl Training {
    fn layout(&self, nodes: usize) -> Layout {
        Layout::new(&self.dimensions, &self.settings, self.gpus(nodes))
    }

    fn gpus(&self, nodes: usize) -> u64 {
        nodes.max(1) as u64 * u64::from(self.hardware.node_gpus)
    }

    fn gpu(&self) -> Gpu {
        self.settings.gpu.or(self.dimensions.gpu).unwrap_or(self.hardware.gpu)
    }

    /// Says why the settings do not fit so many nodes, if they do not.
    pub(super) fn check(&self, nodes: usize) -> Result<(), String> {
        self.layout(nodes).follows(&self.settings, &self.dimensions)
    }

    /// Whether someone might train it so on that many nodes.
    pub(super) fn suits(&self, nodes: usize) -> bool {
        let parameters: f64 = self.dimensions.parameters().iter().sum();
        parameters <= MOST_PARAMETERS_ON_A_GPU * self.gpus(nodes) as f64
            && self.check(nodes).is_ok()
    }

    pub(super) fn sent(&self, nodes: usize) -> Sent {
        Sent::of(&self.layout(nodes).exchanges(&self.dimensions))
    }

    /// The period and the bursts.
    pub(super) fn step(&self, nodes: usize, node_gbps: f64) -> (f64, Vec<Burst>) {
        let (layout, gpu) = (self.layout(nodes), self.gpu());
        let mfu = self.dimensions.mfu.map_or(gpu.mfu, Share::get);
        let step_ms = 1e3 * layout.flop_of_a_gpu(&self.dimensions) / (gpu.tflops * 1e12 * mfu);
        let exchanges = layout.exchanges(&self.dimensions);
        step::bursts(&exchanges, step_ms * layout.bubble(), self.hardware, node_gbps)
    }

    /// Every setting that is in force, as a tag would have it.
    pub(super) fn describe(&self, nodes: usize) -> String {
        format!("{},gpu={}", self.layout(nodes), self.gpu())
    }
}
