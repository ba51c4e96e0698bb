//! What a replay found, as figures and in words. Both come from the same [`Saving`]s.

use serde::Serialize;

use super::trials::{Trial, recorded};
use crate::base::stats::mean;
use crate::config::Policy;
use crate::sim::paired::{Finding, Saving, percent};

/// A difference below this is not worth a word.
const SLIGHT: f64 = 0.01;

#[derive(Serialize)]
pub(super) struct Mix {
    models: String,
    recorded: f64,
    slurm: f64,
    stagger: f64,
    /// The share of the simulated Slurm's iteration time that is saved.
    gain: f64,
    interval: [f64; 2],
    result: Finding,
}

impl Mix {
    pub(super) const HEADER: [&str; 7] =
        ["RECORDED", "SLURM", "STAGGER", "SAVED", "95%_INTERVAL", "RESULT", "MODELS"];

    pub(super) fn new(models: &str, trial: &Trial) -> Self {
        let [stock, ours] = [Policy::STOCK, Policy::DEFAULT].map(|policy| trial.row(policy));
        let saving = ours.against(stock);
        Self {
            models: models.into(),
            recorded: trial.row(recorded(Policy::STOCK)).summary().slowdown,
            slurm: stock.summary().slowdown,
            stagger: ours.summary().slowdown,
            gain: saving.share,
            interval: [saving.low, saving.high],
            result: saving.finding(),
        }
    }

    fn saving(&self) -> Saving {
        Saving { share: self.gain, low: self.interval[0], high: self.interval[1] }
    }

    pub(super) fn row(&self) -> [String; 7] {
        let [recorded, slurm, stagger] =
            [self.recorded, self.slurm, self.stagger].map(|slowdown| format!("{slowdown:.3}"));
        let (interval, result) = (self.saving().interval(), self.result.to_string());
        [recorded, slurm, stagger, percent(self.gain), interval, result, self.models.clone()]
    }
}

/// Shares of the simulated Slurm's iteration time, which add up to the first mix's gain.
#[derive(Serialize)]
pub(super) struct Gain {
    rank_order: f64,
    placement: f64,
    time_shifts: f64,
}

/// `first` is the trial of the first mix.
pub(super) fn judge(mixes: &[Mix], first: &Trial) -> (Vec<String>, Gain) {
    let steps = [Policy::STOCK, Policy::ORDERED, Policy::UNPACED, Policy::DEFAULT]
        .map(|policy| first.row(policy).slowdowns());
    let whole = mean(steps[0].iter().copied());
    let [order, placement, shifts] =
        [0, 1, 2].map(|at| Saving::as_share_of(whole, &steps[at], &steps[at + 1]));

    let mut verdict = vec![
        headline(mixes),
        format!(
            "With the first mix, stagger {}. In brackets is the 95% interval over {} seeds.",
            mixes[0].saving(),
            steps[0].len()
        ),
    ];
    if [order, placement, shifts].iter().any(|part| part.finding() != Finding::Unclear) {
        verdict.push(format!("Rank order {order}, placement {placement}, and pacing {shifts}."));
    }
    if order.finding() == Finding::Gain && order.share >= SLIGHT {
        verdict.push(format!(
            "From Slurm 23.02, TopologyParam=SwitchAsNodeRank puts srun's own ranks in leaf order without stagger. That does not help torchrun's c10d rendezvous, fit the order to a pipeline, or change anything if the node names already follow the leaves. Against stock Slurm's nodes with the ranks in stagger's order, stagger {}.",
            Saving::between(&steps[1], &steps[3])
        ));
    }
    verdict.extend(realism(&first.row(recorded(Policy::STOCK)).slowdowns(), &steps[0], &mixes[0]));
    let gain =
        Gain { rank_order: order.share, placement: placement.share, time_shifts: shifts.share };
    (verdict, gain)
}

fn headline(mixes: &[Mix]) -> String {
    const OF: &str = "the iteration time of jobs that span nodes";
    const AGAINST: &str = "against stock Slurm in the same simulated queue";
    let count = |result| mixes.iter().filter(|mix| mix.result == result).count();
    let [gains, losses, unclear] = [Finding::Gain, Finding::Loss, Finding::Unclear].map(count);
    let sizes = || mixes.iter().map(|mix| mix.gain.abs());
    let [least, most] = [sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max)];
    let size = match [least, most].map(percent) {
        [least, most] if least == most => most,
        [least, most] => format!("{least} to {most}, by model mix,"),
    };
    let slight = mixes.iter().flat_map(|mix| mix.interval).all(|end| end.abs() < SLIGHT);

    if slight && losses == 0 {
        format!(
            "There is nothing to gain here with these settings: in this simulation, {AGAINST}, stagger changes {OF} by less than 1%."
        )
    } else if gains == mixes.len() {
        format!("In this simulation stagger saves {size} of {OF}, {AGAINST}.")
    } else if losses == mixes.len() {
        format!("In this simulation stagger loses: it adds {size} to {OF}, {AGAINST}.")
    } else if unclear == mixes.len() {
        format!(
            "In this simulation stagger makes no clear difference {AGAINST}: every interval includes 0. More --seeds may settle it."
        )
    } else {
        let parts =
            [("saves time", gains), ("loses time", losses), ("makes no clear difference", unclear)];
        let parts = parts.iter().filter(|part| part.1 > 0);
        let parts: Vec<_> = parts.map(|(what, count)| format!("{what} with {count}")).collect();
        format!(
            "In this simulation the result depends on the models: {AGAINST}, stagger {} of the {} mixes.",
            parts.join(" and "),
            mixes.len()
        )
    }
}

/// A warning if the simulated Slurm is unlike the real one, by much of what stagger changes.
fn realism(recorded: &[f64], simulated: &[f64], mix: &Mix) -> Option<String> {
    let excess = simulated.iter().take(recorded.len()).sum::<f64>() / recorded.iter().sum::<f64>();
    let size = (excess - 1.0).abs();
    let words = if excess < 1.0 {
        "less time under the simulated Slurm than on their recorded nodes. If partitions or constraints kept the real one from such placements, they will keep stagger from them too"
    } else {
        "more time under the simulated Slurm than on their recorded nodes, so the real one may leave less to gain"
    };
    (size >= SLIGHT.max(mix.gain.abs() / 4.0))
        .then(|| format!("Iterations take {} {words}.", percent(size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headline_of(savings: &[[f64; 3]]) -> String {
        let mix = |&[share, low, high]: &[f64; 3]| Mix {
            models: String::new(),
            recorded: 1.0,
            slurm: 1.0,
            stagger: 1.0,
            gain: share,
            interval: [low, high],
            result: Saving { share, low, high }.finding(),
        };
        headline(&savings.iter().map(mix).collect::<Vec<_>>())
    }

    #[test]
    fn the_headline_follows_the_intervals() {
        let (gain, loss, wide) = ([0.05, 0.03, 0.07], [-0.128, -0.15, -0.1], [0.04, -0.02, 0.1]);
        let (none, small_loss) = ([0.0, -0.002, 0.002], [-0.005, -0.007, -0.003]);
        for (savings, words) in [
            (&[gain, [0.2, 0.1, 0.3]][..], "saves 5.0% to 20.0%, by model mix, of"),
            (&[loss], "loses: it adds 12.8% to"),
            (&[small_loss], "loses: it adds 0.5% to"),
            (&[wide, none], "makes no clear difference against"),
            (&[none, none], "nothing to gain"),
            (&[gain, loss, gain], "saves time with 2 and loses time with 1 of the 3 mixes"),
            (&[none, loss], "stagger loses time with 1 and makes no clear difference with 1 of"),
        ] {
            assert!(headline_of(savings).contains(words), "{}", headline_of(savings));
        }
    }
}
