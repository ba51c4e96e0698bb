//! Whether the plugin's iterations are the program's own steps.
//!
//! By the order of its calls alone, a step of equal buckets looks like many steps, and steps with some
//! logging between them may look like one. A gate in the program knows better, if there is one.

/// The two counts are compared after so many passes of the program's gate.
const WINDOW: f64 = 8.0;
/// A pause may cost the plugin a pass.
const AGREEING: std::ops::RangeInclusive<f64> = 6.0..=12.0;
/// The program's gate has gone, as into a CUDA graph, when it is silent for so many windows.
const GONE: f64 = 8.0;

#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub plugin: f64,
    pub program: f64,
    pub at_ms: f64,
}

#[derive(Default)]
pub(super) struct Accord {
    /// At the start of the window, and at the last pass of the program's gate.
    start: Option<Counts>,
    last: Option<Counts>,
    window_ms: f64,
    pub is_broken: bool,
}

impl Accord {
    pub(super) fn note(&mut self, now: Counts) {
        let start = *self.start.get_or_insert(now);
        self.last.take_if(|last| last.program != now.program);
        let last = *self.last.get_or_insert(now);
        // A gate that is made anew counts from 0.
        if (now.program - start.program).abs() >= WINDOW {
            let ratio = (now.plugin - start.plugin) / (now.program - start.program);
            self.is_broken = ratio >= 0.0 && !AGREEING.contains(&(ratio * WINDOW));
            (self.start, self.window_ms) = (Some(now), now.at_ms - start.at_ms);
        } else if now.at_ms - last.at_ms > GONE * self.window_ms
            && now.plugin > last.plugin + WINDOW
        {
            self.is_broken = false;
        }
    }
}
