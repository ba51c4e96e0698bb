//! The `[models.NAME]` tables.

use serde::Deserialize;

use super::throughput::{Shape, Throughput};
use super::transformer::{Dimensions, Gpu, Hardware, Sent, Training};
use super::{Burst, Measured, PIECES, Profile};
use crate::base::bounded::{Count, Gbps, Megabytes, Millis, Share};
use crate::fabric::{Pattern, Traffic};

/// The period that a job with no model is taken to have. Only its share of sending matters.
const BACKGROUND_PERIOD_MS: f64 = 250.0;
const MAX_BURSTS: usize = 64;
const DEFAULT_JITTER: f64 = 0.03;

/// A model, from which a job's profile follows.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Model {
    /// With any settings. It is empty unless the model is the library's.
    pub name: String,
    jitter: f64,
    pieces: u32,
    timing: Timing,
}

#[derive(Clone, Debug)]
enum Timing {
    /// The same for any number of nodes.
    Measured {
        period_ms: f64,
        bursts: Vec<Burst>,
    },
    /// Compute and data; how long the data takes depends on the nodes and their rate.
    Estimated(Vec<Step>),
    /// Pollux's model, at a batch size and a number of GPUs on each node.
    Fitted {
        fit: Throughput,
        batch: f64,
        node_gpus: u32,
        pattern: Pattern,
    },
    Computed(Box<Training>),
    /// A ring that sends for this share of the time.
    Background(f64),
}

#[derive(Clone, Debug)]
struct Step {
    compute_ms: f64,
    tensor_mb: f64,
    traffic: Traffic,
}

impl Model {
    pub fn background(share: f64) -> Self {
        Self { name: String::new(), jitter: 0.1, pieces: PIECES, timing: Timing::Background(share) }
    }

    /// `tagged` is what the job's tag gives for its size, and says who sends to whom. `None` if
    /// that will do, so that no slot moves for a difference that is only the measurement's noise.
    pub fn corrected(measured: &Measured, tagged: Option<&Profile>) -> Option<Self> {
        if tagged.is_some_and(|tagged| measured.resembles(tagged)) {
            return None;
        }
        let Profile { period_ms, jitter, pieces, bursts } = measured.profile(tagged);
        Some(Self {
            name: String::new(),
            jitter,
            pieces,
            timing: Timing::Measured { period_ms, bursts },
        })
    }

    /// A name without what does not count in it.
    pub fn key(name: &str) -> String {
        name.chars().filter(|c| !"-_".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
    }

    fn training(&self) -> Option<&Training> {
        if let Timing::Computed(training) = &self.timing { Some(training) } else { None }
    }

    /// Whether its times were given, and not worked out.
    pub(crate) fn is_stated(&self) -> bool {
        matches!(self.timing, Timing::Measured { .. })
    }

    pub(crate) fn is_transformer(&self) -> bool {
        self.training().is_some()
    }

    /// With these settings on this hardware. `None` unless it is a transformer.
    pub(super) fn trained(
        &self,
        settings: &str,
        hardware: Hardware,
    ) -> Result<Option<Self>, String> {
        let Some(&Training { dimensions, .. }) = self.training() else { return Ok(None) };
        let training = Training { dimensions, settings: settings.parse()?, hardware };
        let name = format!("{},{settings}", self.name).trim_end_matches(',').into();
        Ok(Some(Self { name, timing: Timing::Computed(training.into()), ..*self }))
    }

    /// Says why its settings do not fit so many nodes, if they do not. `profile` makes them fit.
    pub(crate) fn check(&self, nodes: usize) -> Result<(), String> {
        self.training().map_or(Ok(()), |training| training.check(nodes))
    }

    /// Whether a job of so many nodes might train it.
    pub(crate) fn suits(&self, nodes: usize) -> bool {
        self.training().is_none_or(|training| training.suits(nodes))
    }

    /// For a transformer: all the settings in force, and what a GPU sends with them.
    pub(crate) fn computed(&self, nodes: usize) -> Option<(String, Sent)> {
        self.training().map(|training| (training.describe(nodes), training.sent(nodes)))
    }

    /// The profile on `nodes` nodes that each send at up to `node_gbps`.
    pub fn profile(&self, nodes: usize, node_gbps: f64) -> Profile {
        let ending_in = |period_ms: f64, length_ms: f64, pattern| {
            let (start_ms, traffic) = (period_ms - length_ms, Traffic::whole(pattern));
            let burst = Burst { start_ms, length_ms, gbps: node_gbps, traffic };
            (period_ms, Vec::from_iter((length_ms > 0.0).then_some(burst)))
        };
        let (period_ms, mut bursts) = match &self.timing {
            &Timing::Background(share) => {
                ending_in(BACKGROUND_PERIOD_MS, BACKGROUND_PERIOD_MS * share, Pattern::Ring)
            }
            &Timing::Fitted { fit, batch, node_gpus, pattern } => {
                let shape =
                    Shape { nodes: nodes as u32, replicas: nodes as u32 * node_gpus, batch };
                let period_ms = (1000.0 * fit.step_s(shape)).clamp(1.0, 3.6e6);
                ending_in(period_ms, period_ms.min(1000.0 * fit.sync_s(shape)), pattern)
            }
            Timing::Computed(training) => training.step(nodes, node_gbps),
            Timing::Measured { period_ms, bursts } => (*period_ms, bursts.clone()),
            Timing::Estimated(steps) => {
                let mut now = 0.0;
                let burst = |&Step { compute_ms, tensor_mb, traffic }: &Step| {
                    let volume = traffic.pattern.volume(traffic.group_size(nodes));
                    let (start_ms, length_ms) =
                        (now + compute_ms, 8.0 * tensor_mb * volume / node_gbps);
                    now = start_ms + length_ms;
                    Burst { start_ms, length_ms, gbps: node_gbps, traffic }
                };
                let bursts = steps.iter().map(burst).collect();
                (now, bursts)
            }
        };
        bursts.retain(|burst| burst.traffic.group_size(nodes) > 1);
        Profile { period_ms, jitter: self.jitter, pieces: self.pieces, bursts }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(default)]
    pattern: Pattern,
    jitter: Option<Share>,
    pieces: Option<Count<64>>,
    period_ms: Option<Millis>,
    bursts: Option<Vec<BurstTable>>,
    steps: Option<Vec<StepTable>>,
    fit: Option<Throughput>,
    batch: Option<Count<10_000_000>>,
    node_gpus: Option<Count<64>>,
    transformer: Option<Dimensions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BurstTable {
    start_ms: Millis,
    length_ms: Millis,
    gbps: Gbps,
    pattern: Option<Pattern>,
    group: Option<Count<65_536>>,
    stride: Option<Count<65_536>>,
    adapters: Option<Count<64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepTable {
    compute_ms: Millis,
    tensor_mb: Megabytes,
    pattern: Option<Pattern>,
    group: Option<Count<65_536>>,
    stride: Option<Count<65_536>>,
    adapters: Option<Count<64>>,
}

impl TryFrom<Table> for Model {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let traffic = |pattern: Option<Pattern>,
                       group: Option<Count<65_536>>,
                       stride: Option<Count<65_536>>,
                       adapters: Option<Count<64>>| Traffic {
            pattern: pattern.unwrap_or(table.pattern),
            group: group.map(Count::get),
            stride: stride.map_or(1, Count::get),
            adapters: adapters.map(Count::get),
        };
        let is_fitted = table.fit.is_some() || table.batch.is_some() || table.node_gpus.is_some();
        let (timing, count, least_ms) = match (table.period_ms, &table.bursts, &table.steps) {
            (None, None, None) if table.transformer.is_some() && !is_fitted => {
                let dimensions = table.transformer.expect("it was just seen");
                dimensions.check()?;
                let hardware = Hardware { gpu: Gpu::H100, node_gpus: 8, nvlink: false };
                let training = Training { dimensions, settings: Default::default(), hardware };
                (Timing::Computed(training.into()), 1, 1.0)
            }
            _ if table.transformer.is_some() => {
                return Err(
                    "a transformer has no period_ms, bursts, steps, fit, batch or node_gpus".into(),
                );
            }
            (None, None, None) if table.fit.is_some() => {
                let (Some(fit), Some(batch)) =
                    (table.fit.filter(Throughput::is_sound), table.batch)
                else {
                    return Err(
                        "a fit needs a batch, times from 0 to 3600 and a gamma from 1 to 10".into(),
                    );
                };
                let (batch, node_gpus) =
                    (batch.get().into(), table.node_gpus.map_or(1, Count::get));
                (Timing::Fitted { fit, batch, node_gpus, pattern: table.pattern }, 1, 1.0)
            }
            _ if is_fitted => {
                return Err("fit, batch and node_gpus go together, with no bursts or steps".into());
            }
            (Some(period), Some(bursts), None) => {
                let burst = |b: &BurstTable| Burst {
                    start_ms: b.start_ms.get(),
                    length_ms: b.length_ms.get(),
                    gbps: b.gbps.get(),
                    traffic: traffic(b.pattern, b.group, b.stride, b.adapters),
                };
                let mut bursts: Vec<Burst> = bursts.iter().map(burst).collect();
                bursts.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
                check_fit(&bursts, period.get())?;
                let count = bursts.len();
                (Timing::Measured { period_ms: period.get(), bursts }, count, period.get())
            }
            (None, None, Some(steps)) => {
                let step = |s: &StepTable| Step {
                    compute_ms: s.compute_ms.get(),
                    tensor_mb: s.tensor_mb.get(),
                    traffic: traffic(s.pattern, s.group, s.stride, s.adapters),
                };
                let compute_ms = steps.iter().map(|step| step.compute_ms.get()).sum();
                (Timing::Estimated(steps.iter().map(step).collect()), steps.len(), compute_ms)
            }
            _ => {
                return Err(
                    "a model needs period_ms and bursts, or steps, or a fit, or a transformer"
                        .into(),
                );
            }
        };
        if count > MAX_BURSTS {
            return Err(format!("a model may have at most {MAX_BURSTS} bursts or steps"));
        }
        if least_ms < 1.0 {
            return Err("period_ms, or the sum of compute_ms, must be at least 1".into());
        }
        Ok(Self {
            name: String::new(),
            jitter: table.jitter.map_or(DEFAULT_JITTER, Share::get),
            pieces: table.pieces.map_or(PIECES, Count::get),
            timing,
        })
    }
}

fn check_fit(bursts: &[Burst], period_ms: f64) -> Result<(), String> {
    let mut free_from = 0.0;
    for &Burst { start_ms, length_ms, .. } in bursts {
        let problem = if length_ms == 0.0 {
            "has no length"
        } else if start_ms < free_from - 1e-6 {
            "overlaps the one before it"
        } else if start_ms + length_ms > period_ms + 1e-6 {
            "ends after period_ms"
        } else {
            free_from = start_ms + length_ms;
            continue;
        };
        return Err(format!("the burst at {start_ms} ms {problem}"));
    }
    Ok(())
}
