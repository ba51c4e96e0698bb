//! How a transformer is split over a job's GPUs, and what each GPU then sends in a step.
//!
//! From the fastest to the slowest, ranks run through the tensor, context, data and pipeline groups,
//! as Megatron's and torchtitan's do. Expert groups are cut from the context and data groups together.

use std::fmt;

use serde::Serialize;

use super::Dimensions;
use super::settings::Settings;
use crate::fabric::Pattern;

/// Of a weight and of an activation.
const BYTES: f64 = 2.0;

pub(super) struct Layout {
    gpus: u64,
    tp: u64,
    pp: u64,
    cp: u64,
    ep: u64,
    zero: u32,
    shard: u64,
    seq: u64,
    micro: u64,
    accum: u64,
    grad_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Data,
    Tensor,
    Pipeline,
    Context,
    Expert,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Throughout,
    /// From the end of the last backward pass.
    AtTheEnd,
}

/// What each GPU sends in a step within its group of `size` GPUs, which are `stride` ranks apart.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub kind: Kind,
    pub when: When,
    pub bytes: f64,
    pub size: u64,
    pub stride: u64,
}

impl Exchange {
    pub(super) fn pattern(&self) -> Pattern {
        match self.kind {
            Kind::Pipeline => Pattern::Pipeline,
            Kind::Expert => Pattern::AllToAll,
            Kind::Data | Kind::Tensor | Kind::Context => Pattern::Ring,
        }
    }
}

/// The bytes that one GPU sends in a step, by kind of parallelism.
#[derive(Debug, Serialize)]
pub(crate) struct Sent {
    pub dp: u64,
    pub tp: u64,
    pub pp: u64,
    pub cp: u64,
    pub ep: u64,
}

impl Sent {
    pub(super) fn of(exchanges: &[Exchange]) -> Self {
        let sum = |kind: Kind| {
            let of_kind = exchanges.iter().filter(|exchange| exchange.kind == kind);
            of_kind.map(|exchange| exchange.bytes).sum::<f64>().round() as u64
        };
        let [dp, tp, pp, cp, ep] =
            [Kind::Data, Kind::Tensor, Kind::Pipeline, Kind::Context, Kind::Expert].map(sum);
        Self { dp, tp, pp, cp, ep }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The part of a buffer that each of a ring's members sends to gather or to scatter it.
fn part(size: u64) -> f64 {
    1.0 - 1.0 / size as f64
}

impl Layout {
    /// A group that does not divide the GPUs is made smaller until it does.
    pub(super) fn new(model: &Dimensions, settings: &Settings, gpus: u64) -> Self {
        let within = |size: Option<u32>, room: u64| gcd(size.unwrap_or(1).into(), room);
        let tp = within(settings.tp, gpus);
        let pp = within(settings.pp, gpus / tp);
        let replicas = gpus / tp / pp;
        let is_sharded = tp * pp == 1 || settings.shard.is_some();
        Self {
            gpus,
            tp,
            pp,
            cp: within(settings.cp, replicas),
            ep: within(settings.ep, gcd(replicas, model.experts().into())),
            zero: settings.zero.unwrap_or(if is_sharded { 3 } else { 1 }),
            shard: settings.shard.map_or(replicas, |shard| within(Some(shard), replicas)),
            seq: settings.seq.unwrap_or(model.seq.get()).into(),
            micro: settings.micro.unwrap_or(1).into(),
            // The fewest that fill a pipeline.
            accum: settings.accum.map_or(pp, u64::from),
            grad_bytes: settings.grad_bytes.unwrap_or(4).into(),
        }
    }

    /// The GPUs that hold the same weights. Context parallelism splits only the sequence.
    fn replicas(&self) -> u64 {
        self.gpus / self.tp / self.pp
    }

    /// Says which group had to be made smaller, or is too large for the model, if one is.
    pub(super) fn follows(&self, settings: &Settings, model: &Dimensions) -> Result<(), String> {
        let (experts, layers, heads) = (model.experts(), model.layers.get(), model.heads.get());
        let [tp, pp, cp, ep] = [settings.tp, settings.pp, settings.cp, settings.ep]
            .map(|size| u64::from(size.unwrap_or(1)));
        let shard = settings.shard.map_or(self.shard, u64::from);
        let (gpus, replicas) = (self.gpus, self.replicas());
        let left = format!(
            "does not divide the {replicas} of the job's {gpus} GPUs that hold the same weights"
        );
        Err(if [tp, pp, cp] != [self.tp, self.pp, self.cp] {
            format!(
                "tp={tp}, pp={pp} and cp={cp} take {} GPUs, which does not divide the job's {gpus}",
                tp * pp * cp
            )
        } else if tp > heads.into() {
            format!("tp={tp} is more than the model's {heads} heads")
        } else if pp > layers.into() {
            format!("pp={pp} is more than the model's {layers} layers")
        } else if ep > 1 && experts == 1 {
            format!("ep={ep} needs a model with experts")
        } else if u64::from(experts) % ep != 0 {
            format!("ep={ep} does not divide the model's {experts} experts")
        } else if ep != self.ep {
            format!("ep={ep} {left}")
        } else if shard != self.shard {
            format!("shard={shard} {left}")
        } else {
            return Ok(());
        })
    }

    /// The factor on a step's time for filling and draining the pipeline.
    pub(super) fn bubble(&self) -> f64 {
        (self.accum + self.pp - 1) as f64 / self.accum as f64
    }

    /// In a step.
    pub(super) fn flop_of_a_gpu(&self, model: &Dimensions) -> f64 {
        let [shared, experts] = model.parameters();
        let passed = shared + experts * f64::from(model.active()) / f64::from(model.experts());
        let attention =
            f64::from(model.layers.get()) * f64::from(model.width.get()) * self.seq as f64;
        let tokens = self.seq as f64 * self.micro as f64 * self.accum as f64;
        tokens * (6.0 * passed + 12.0 * attention) / (self.tp * self.pp * self.cp) as f64
    }

    pub(super) fn exchanges(&self, model: &Dimensions) -> Vec<Exchange> {
        let [tp, pp, cp, accum] = [self.tp, self.pp, self.cp, self.accum].map(|count| count as f64);
        let passes = accum * f64::from(model.layers.get()) / pp;
        let activations =
            self.micro as f64 * self.seq as f64 / cp * f64::from(model.width.get()) * BYTES;
        let keys_and_values = 2.0 * activations * model.kv_share() / tp;
        let routed = activations * f64::from(model.active());

        let exchange = |kind, bytes, size, stride| Exchange {
            kind,
            when: When::Throughout,
            bytes,
            size,
            stride,
        };
        let mut all = vec![
            exchange(Kind::Tensor, 8.0 * passes * part(self.tp) * activations, self.tp, 1),
            exchange(Kind::Context, 3.0 * passes * (cp - 1.0) * keys_and_values, self.cp, self.tp),
            exchange(Kind::Expert, 4.0 * passes * part(self.ep) * routed, self.ep, self.tp),
            // A stage in the middle sends forward and backward.
            exchange(
                Kind::Pipeline,
                (pp - 1.0).min(2.0) * accum * activations,
                self.pp,
                self.gpus / self.pp,
            ),
        ];
        let [shared, experts] = model.parameters().map(|count| count / (tp * pp));
        all.extend(self.of_weights(shared, 1));
        all.extend(self.of_weights(experts / self.ep as f64, self.ep));
        all.retain(|exchange| exchange.bytes > 0.0);
        all
    }

    /// For parameters that one in every `apart` of the replicas holds.
    fn of_weights(&self, parameters: f64, apart: u64) -> [Exchange; 3] {
        let (holders, stride) = (self.replicas() / apart, self.tp * apart);
        let shard = if self.zero == 0 { 1 } else { self.shard / gcd(self.shard, apart) };
        let (accum, gradient) = (self.accum as f64, self.grad_bytes as f64);
        let (throughout, at_the_end) = match self.zero {
            0 | 1 => (0.0, gradient + BYTES),
            2 => (accum * gradient, BYTES),
            // PyTorch's pipelines keep the weights whole, and the gradients until the last pass.
            _ if self.pp > 1 => (0.0, gradient + BYTES),
            _ => (accum * (2.0 * BYTES + gradient), 0.0),
        };
        let exchange = |when, each: f64, size, stride| Exchange {
            kind: Kind::Data,
            when,
            bytes: each * parameters * part(size),
            size,
            stride,
        };
        [
            exchange(When::Throughout, throughout, shard, stride),
            exchange(When::AtTheEnd, at_the_end, shard, stride),
            // The shard groups all-reduce their gradients.
            exchange(
                When::AtTheEnd,
                2.0 * gradient / shard as f64,
                holders / shard,
                stride * shard,
            ),
        ]
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tp, pp, cp, ep, zero, shard, seq, micro, accum, grad_bytes, .. } = self;
        let shard = if *zero > 0 { format!("shard={shard},") } else { String::new() };
        write!(f, "tp={tp},pp={pp},cp={cp},ep={ep},zero={zero},{shard}")?;
        write!(f, "seq={seq},micro={micro},accum={accum},grad_bytes={grad_bytes}")
    }
}
