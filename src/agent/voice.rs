//! Lines for the job's output.

use std::collections::VecDeque;

/// Each line is said once, and the notice has room for one at a time.
#[derive(Default)]
pub(super) struct Voice {
    known: Vec<&'static str>,
    waiting: VecDeque<&'static str>,
    /// The gate's count by which it has surely read the last line.
    read_by: f64,
}

impl Voice {
    pub(super) fn say(&mut self, text: &'static str) {
        if !self.known.contains(&text) {
            self.known.push(text);
            self.waiting.push_back(text);
        }
    }

    pub(super) fn next(&mut self, count: f64) -> Option<&'static str> {
        let text = (count >= self.read_by).then(|| self.waiting.pop_front())??;
        self.read_by = count + 2.0;
        Some(text)
    }
}
