//! Pollux's model of a training step (Qiao et al., OSDI 2021), and fitting it to measurements.

use serde::{Deserialize, Serialize};

/// Times are in seconds. Computing takes `alpha_c + beta_c * batch`; synchronising takes
/// `alpha + beta * (replicas - 2)`, with the `_r` pair on one node and the `_n` pair across nodes;
/// and `gamma`, from 1 to 10, says how well the two overlap.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Throughput {
    pub alpha_c: f64,
    pub beta_c: f64,
    pub alpha_r: f64,
    pub beta_r: f64,
    pub alpha_n: f64,
    pub beta_n: f64,
    pub gamma: f64,
}

/// How a job runs.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub nodes: u32,
    pub replicas: u32,
    /// On each replica.
    pub batch: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub shape: Shape,
    pub step_s: f64,
    /// The part of the step that was spent waiting for the others.
    pub sync_s: Option<f64>,
}

type Point = [f64; 7];

impl Throughput {
    pub fn compute_s(&self, shape: Shape) -> f64 {
        self.alpha_c + self.beta_c * shape.batch
    }

    pub fn sync_s(&self, shape: Shape) -> f64 {
        let (alpha, beta) =
            if shape.nodes > 1 { (self.alpha_n, self.beta_n) } else { (self.alpha_r, self.beta_r) };
        shape.replicas.checked_sub(2).map_or(0.0, |more| alpha + beta * f64::from(more))
    }

    pub fn step_s(&self, shape: Shape) -> f64 {
        (self.compute_s(shape).powf(self.gamma) + self.sync_s(shape).powf(self.gamma))
            .powf(1.0 / self.gamma)
    }

    pub(super) fn is_sound(&self) -> bool {
        let times =
            [self.alpha_c, self.beta_c, self.alpha_r, self.beta_r, self.alpha_n, self.beta_n];
        times.iter().all(|time| (0.0..=3600.0).contains(time)) && (1.0..=10.0).contains(&self.gamma)
    }

    /// The search runs on logarithms, which keeps the times positive.
    fn at(point: &Point) -> Self {
        let [alpha_c, beta_c, alpha_r, beta_r, alpha_n, beta_n, overlap] =
            point.map(|x| x.clamp(-25.0, 8.0).exp());
        Self { alpha_c, beta_c, alpha_r, beta_r, alpha_n, beta_n, gamma: (1.0 + overlap).min(10.0) }
    }

    /// Minimises the mean absolute error of the logarithms, which a few odd rows sway less than
    /// they do Pollux's squared error.
    pub fn fit(observations: &[Observation]) -> Self {
        let loss = |point: &Point| {
            let model = Self::at(point);
            let error = |seen: &Observation| {
                let compute = seen
                    .sync_s
                    .filter(|&sync_s| sync_s < seen.step_s)
                    .map(|sync_s| model.compute_s(seen.shape) / (seen.step_s - sync_s));
                (model.step_s(seen.shape) / seen.step_s).ln().abs()
                    + 0.1 * compute.map_or(0.0, |ratio| ratio.ln().abs())
            };
            // What was never observed stays optimistic, as in Pollux.
            let pull = model.alpha_r + model.beta_r + model.alpha_n + model.beta_n;
            crate::base::stats::mean(observations.iter().map(error)) + 1e-6 * pull.ln_1p()
        };
        let step = crate::base::stats::mean(observations.iter().map(|seen| seen.step_s.ln()));
        let batch = crate::base::stats::mean(observations.iter().map(|seen| seen.shape.batch.ln()));
        let start = |overlap: f64| {
            [
                step - 2.0,
                step - batch - 1.0,
                step - 2.0,
                step - 5.0,
                step - 1.0,
                step - 4.0,
                overlap,
            ]
        };
        let best = [-2.0, 0.5]
            .map(|overlap| (0..3).fold((start(overlap), 0.0), |from, _| simplex(from.0, loss)));
        Self::at(&if best[0].1 <= best[1].1 { best[0].0 } else { best[1].0 })
    }
}

/// Nelder and Mead's search, for a fixed number of steps.
fn simplex(start: Point, loss: impl Fn(&Point) -> f64) -> (Point, f64) {
    let scored = |point: Point| (point, loss(&point));
    let between = |from: &Point, to: &Point, share: f64| {
        scored(std::array::from_fn(|i| from[i] + share * (to[i] - from[i])))
    };
    let corner =
        |axis: usize| scored(std::array::from_fn(|i| start[i] + f64::from(u8::from(i == axis))));
    let mut corners: Vec<(Point, f64)> = (0..=7).map(corner).collect();
    for _ in 0..400 {
        corners.sort_by(|a, b| a.1.total_cmp(&b.1));
        let centre: Point =
            std::array::from_fn(|i| corners[..7].iter().map(|c| c.0[i]).sum::<f64>() / 7.0);
        let (best, worst) = (corners[0], corners[7]);
        let reflected = between(&centre, &worst.0, -1.0);
        if reflected.1 < best.1 {
            let expanded = between(&centre, &worst.0, -2.0);
            corners[7] = if expanded.1 < reflected.1 { expanded } else { reflected };
        } else if reflected.1 < corners[6].1 {
            corners[7] = reflected;
        } else {
            corners[7] = between(&centre, &worst.0, 0.5);
            if corners[7].1 >= worst.1 {
                corners
                    .iter_mut()
                    .skip(1)
                    .for_each(|corner| *corner = between(&best.0, &corner.0, 0.5));
            }
        }
    }
    corners.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are eight")
}
