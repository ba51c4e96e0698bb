//! Lines for the job's output.

use std::collections::VecDeque;

/// Each line is said once, and the notice has room for one at a time.
#[derive(Default)]
pub(super) struct Voice {
    known: Vec<String>,
    waiting: VecDeque<String>,
    /// The gate's count by which it has surely read the last line.
    read_by: f64,
}

impl Voice {
    pub(super) fn say(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        if !self.known.iter().any(|known| known == text) {
            self.known.push(text.into());
            self.waiting.push_back(text.into());
        }
    }

    pub(super) fn count_anew(&mut self) {
        self.read_by = 0.0;
    }

    pub(super) fn next(&mut self, count: f64) -> Option<String> {
        let text = (count >= self.read_by).then(|| self.waiting.pop_front())??;
        self.read_by = count + 2.0;
        Some(text)
    }
}
