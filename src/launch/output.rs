//! The follower's own lines in the job's output. They are for a job whose gate prints none: one that
//! has its gate in NCCL, or has no gate at all.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

/// A job that has had no gate for so long is told, since it may run for days.
const PATIENCE: Duration = Duration::from_secs(600);
const NO_GATE: &str = "so it is neither measured nor paced: if a script sets PYTHONPATH, keep the old value in it; if the step is compiled whole, or is not PyTorch's, call stagger.gate() in each iteration or try `stagger run --nccl=hold`";

pub(super) struct Output {
    /// The command's standard error.
    stream: Option<File>,
    /// Whether it is to be said that there is no gate, if the job is tagged and has none.
    expects_gate: bool,
    pub is_tagged: bool,
    began: Instant,
    last: Option<String>,
}

impl Output {
    pub(super) fn new(stream: Option<File>, expects_gate: bool, is_tagged: bool) -> Self {
        Self { stream, expects_gate, is_tagged, began: Instant::now(), last: None }
    }

    /// Unless it was also the last line.
    pub(super) fn say(&mut self, text: &str) {
        if let Some(stream) = self.stream.as_mut().filter(|_| self.last.as_deref() != Some(text)) {
            let _ = stream.write_all(format!("stagger: {text}\n").as_bytes());
            self.last = Some(text.into());
        }
    }

    pub(super) fn tend(&mut self, has_gate: bool, has_ended: bool) {
        self.expects_gate &= !has_gate;
        if self.expects_gate && self.is_tagged && (has_ended || self.began.elapsed() > PATIENCE) {
            let what = if has_ended { "ended with no gate" } else { "has passed no gate so far" };
            self.say(&format!("this step {what}, {NO_GATE}"));
            self.expects_gate = false;
        }
    }
}
