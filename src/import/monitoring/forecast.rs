//! The next value of a measurement, from its history.
//!
//! Some links are noisy, some have spikes, and some change for good. Each of a few simple
//! forecasts suits one of these, and the one that has done best on a history is used for it.

/// The mean or the median of the last so many values.
const FORECASTS: [fn(&[f64]) -> f64; 5] = [
    |history| history[history.len() - 1],
    |history| median(history, 3),
    |history| median(history, 5),
    |history| median(history, 9),
    |history| crate::base::stats::mean(history.iter().rev().take(4).copied()),
];

fn median(history: &[f64], count: usize) -> f64 {
    if history.len() < count {
        return history[history.len() - 1];
    }
    crate::base::stats::median(&mut history[history.len() - count..].to_vec())
}

/// `history` is in order of time, and not empty.
pub fn next(history: &[f64]) -> f64 {
    let error = |forecast: fn(&[f64]) -> f64| -> f64 {
        (1..history.len()).map(|at| (forecast(&history[..at]) - history[at]).abs()).sum()
    };
    let scored = FORECASTS.map(|forecast| (error(forecast), forecast(history)));
    scored.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |best| best.1)
}
