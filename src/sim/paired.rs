//! One policy against another, on the same jobs and the same seeds.

use std::fmt;

use serde::Serialize;

use crate::base::stats::{mean, student_t};

/// A share of the iteration time that is saved, with its 95% interval. A loss is below 0.
///
/// The interval is widened to whole tenths of a percent, so that it is judged as it is printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Saving {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Finding {
    Gain,
    Loss,
    /// The interval includes 0.
    Unclear,
}

impl Saving {
    /// From the slowdowns of two or more seeds, as a share of the mean of `before`.
    pub fn between(before: &[f64], after: &[f64]) -> Self {
        Self::as_share_of(mean(before.iter().copied()), before, after)
    }

    /// The same as a share of another slowdown, so that the steps of a change add up.
    pub fn as_share_of(whole: f64, before: &[f64], after: &[f64]) -> Self {
        let saved: Vec<f64> = before.iter().zip(after).map(|(a, b)| (a - b) / whole).collect();
        assert!(saved.len() > 1, "one seed gives no interval");
        let (share, freedom) = (mean(saved.iter().copied()), saved.len() - 1);
        let error = (mean(saved.iter().map(|one| (one - share).powi(2))) / freedom as f64).sqrt();
        let margin = student_t(freedom) * error;
        let tenths = |share: f64| (share * 1e4).round() / 10.0;
        // Adding 0 turns -0 into 0.
        Self {
            share: (share * 1e4).round() / 1e4 + 0.0,
            low: tenths(share - margin).floor() / 1e3 + 0.0,
            high: tenths(share + margin).ceil() / 1e3 + 0.0,
        }
    }

    pub fn finding(&self) -> Finding {
        if self.low > 0.0 {
            Finding::Gain
        } else if self.high < 0.0 {
            Finding::Loss
        } else {
            Finding::Unclear
        }
    }

    pub fn interval(&self) -> String {
        format!("{} to {}", percent(self.low), percent(self.high))
    }
}

/// What follows the name of a policy in a sentence.
impl fmt::Display for Saving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, interval) = (percent(self.share.abs()), self.interval());
        match self.finding() {
            Finding::Gain => write!(f, "saves {size} ({interval})"),
            Finding::Loss => {
                write!(f, "loses {size} ({} to {})", percent(-self.high), percent(-self.low))
            }
            Finding::Unclear => write!(f, "makes no clear difference ({interval} saved)"),
        }
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", (1000.0 * share).round() / 10.0 + 0.0)
}
