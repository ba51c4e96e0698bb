//! The follower's own lines in the job's output. They are for a job whose gate prints none: one that
//! has its gate in NCCL, or has no gate at all.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

/// A job that has had no gate for so long is told, since it may run for days.
const PATIENCE: Duration = Duration::from_secs(600);

/// What might give a job a gate, with the ways that are still open to it.
pub(super) fn advice(has_hook: bool, could_hold: bool) -> String {
    let path = has_hook.then_some("keep PYTHONPATH's old value in any script that sets it, or ");
    let plugin = could_hold.then_some(", or on GPUs try `stagger run --nccl=hold`");
    let [path, plugin] = [path, plugin].map(Option::unwrap_or_default);
    format!("{path}call stagger.gate() in each iteration{plugin}")
}

pub(super) struct Output {
    /// The command's standard error.
    stream: Option<File>,
    /// For a tagged job with no gate, until it has one or has been told.
    advice: Option<String>,
    pub is_tagged: bool,
    began: Instant,
    last: Option<String>,
}

impl Output {
    pub(super) fn new(stream: Option<File>, advice: Option<String>, is_tagged: bool) -> Self {
        Self { stream, advice, is_tagged, began: Instant::now(), last: None }
    }

    /// Unless it was also the last line.
    pub(super) fn say(&mut self, text: &str) {
        if let Some(stream) = self.stream.as_mut().filter(|_| self.last.as_deref() != Some(text)) {
            let _ = stream.write_all(format!("stagger: {text}\n").as_bytes());
            self.last = Some(text.into());
        }
    }

    pub(super) fn tend(&mut self, has_gate: bool, has_ended: bool) {
        self.advice.take_if(|_| has_gate);
        let is_due = self.is_tagged && (has_ended || self.began.elapsed() > PATIENCE);
        if let Some(advice) = self.advice.take_if(|_| is_due) {
            let what = if has_ended { "ended with no gate" } else { "has passed no gate so far" };
            self.say(&format!(
                "this step {what}, so it is neither measured nor paced; if it trains, {advice}"
            ));
        }
    }
}
