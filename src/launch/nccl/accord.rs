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
    /// The plugin's count, if it has not moved since the program's gate was made anew.
    restarted_at: Option<f64>,
    pub is_broken: bool,
}

impl Accord {
    pub(super) fn note(&mut self, now: Counts) {
        // A gate that is made anew counts from 0, and the plugin may have yet to find its steps.
        if self.last.is_some_and(|last| now.program < last.program) {
            *self = Self { restarted_at: Some(now.plugin), ..Self::default() };
        }
        self.restarted_at.take_if(|plugin| *plugin != now.plugin);
        self.start.take_if(|_| self.restarted_at.is_some());
        let start = *self.start.get_or_insert(now);
        self.last.take_if(|last| last.program != now.program);
        let last = *self.last.get_or_insert(now);
        if now.program - start.program >= WINDOW {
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

#[cfg(test)]
mod tests {
    use super::{Accord, Counts};

    /// Whether it is broken after each of these counts of the plugin and the program.
    fn verdicts(counts: impl Iterator<Item = (u32, u32)>) -> Vec<bool> {
        let mut accord = Accord::default();
        let note = |(at, (plugin, program)): (u32, (u32, u32))| {
            let (plugin, program, at_ms) = (plugin.into(), program.into(), (100 * at).into());
            accord.note(Counts { plugin, program, at_ms });
            accord.is_broken
        };
        (0..).zip(counts).map(note).collect()
    }

    #[test]
    fn a_program_that_starts_again_is_judged_once_the_plugin_has_found_its_steps() {
        for (passes, is_broken) in [(1, false), (4, true)] {
            let first = (1..=20).map(|step| (step, step));
            let second = (1..=20_u32).map(|step| (20 + passes * step.saturating_sub(5), step));
            let verdicts = verdicts(first.chain(second));
            assert_eq!(verdicts[..32], [false; 32]);
            assert_eq!(verdicts[32..], [is_broken; 8]);
        }
    }
}
