//! Who gets how much of the link. Only Nebula's abstract is public, so these rules are ours.
//!
//! A task's weight is the share of this iteration's bytes that it still has to send. Within a job
//! the heavier task goes first, since the job waits for its last. Between jobs the one that is
//! further along goes first: it gets out of the way, and they fall into taking turns.

/// A task that has sent nothing for this long has finished its burst.
const SILENCE_MS: f64 = 15.0;
/// Less than this between two looks is only acknowledgements.
const NOISE_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Default)]
struct Task {
    total: Option<u64>,
    /// In this burst, and in the last.
    sent: u64,
    usual: u64,
    busy_ms: f64,
}

#[derive(Default)]
pub struct Weigher(Vec<Task>);

impl Weigher {
    /// `totals` are the tasks' byte counters.
    pub fn observe(&mut self, totals: &[u64], now_ms: f64) {
        self.0.resize(totals.len(), Task::default());
        for (task, &total) in self.0.iter_mut().zip(totals) {
            let more = total.saturating_sub(task.total.replace(total).unwrap_or(total));
            if more >= NOISE_BYTES {
                (task.sent, task.busy_ms) = (task.sent + more, now_ms);
            } else if task.sent > 0 && now_ms - task.busy_ms > SILENCE_MS {
                task.usual = std::mem::take(&mut task.sent);
            }
        }
    }

    /// The share of the link that each task is sure of, given each one's job. The first in line
    /// gets `coefficient`, unless its lead is below `threshold`.
    pub fn shares(&self, jobs: &[u32], coefficient: f64, threshold: f64) -> Vec<f64> {
        let weight =
            |at: usize| 1.0 - (self.0[at].sent as f64 / self.0[at].usual.max(1) as f64).min(1.0);
        let sending = || (0..jobs.len()).filter(|&at| self.0[at].sent > 0);
        let heaviest =
            |job: u32| sending().filter(|&at| jobs[at] == job).map(weight).fold(0.0, f64::max);
        let mut line: Vec<usize> = sending().collect();
        line.sort_by(|&a, &b| {
            heaviest(jobs[a]).total_cmp(&heaviest(jobs[b])).then(weight(b).total_cmp(&weight(a)))
        });
        // Two jobs that are level would stay so, and collide for ever; any order parts them.
        let leads = |first: usize| {
            line.get(1).is_none_or(|&next| {
                jobs[next] != jobs[first] || weight(first) - weight(next) >= threshold
            })
        };
        let share = |at: usize| match line.first().copied().filter(|&first| leads(first)) {
            Some(first) if first == at => coefficient,
            Some(_) => (1.0 - coefficient) / (jobs.len() - 1) as f64,
            None => 1.0 / jobs.len() as f64,
        };
        (0..jobs.len()).map(share).collect()
    }
}
