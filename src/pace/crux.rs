//! Traffic classes for jobs that contend and cannot take turns, in the order of Crux (SIGCOMM 2024).
//!
//! 1. A job's GPU intensity is the computation that it unlocks for each second of sending.
//! 2. That is corrected by what the job gains from going first, against the job that sends most.
//! 3. The order is cut into as many classes as there are, so as to part the contending pairs
//!    whose higher job is most intense.

/// A job that sends, computes, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub send_ms: f64,
    pub compute_ms: f64,
    pub nodes: f64,
}

impl Sender {
    fn intensity(&self) -> f64 {
        self.nodes * self.compute_ms / self.send_ms.max(1e-6)
    }
}

/// The time that each of two jobs has the link for within a window, when the first may interrupt
/// the second.
pub fn link_time(first: Sender, second: Sender, window_ms: f64) -> [f64; 2] {
    const MAX_EVENTS: usize = 400;
    let jobs = [first, second];
    let (mut sending, mut left_ms) = ([true; 2], jobs.map(|job| job.send_ms));
    let (mut now_ms, mut sent_ms) = (0.0, [0.0; 2]);
    for _ in 0..MAX_EVENTS {
        let moves = [true, !(sending[0] && sending[1])];
        let moving = || (0..2).filter(|&job| moves[job]);
        let step_ms = moving().map(|job| left_ms[job]).fold(window_ms - now_ms, f64::min);
        now_ms += step_ms;
        for job in moving() {
            sent_ms[job] += if sending[job] { step_ms } else { 0.0 };
            left_ms[job] -= step_ms;
            if left_ms[job] <= 1e-9 {
                sending[job] = !sending[job];
                left_ms[job] = if sending[job] { jobs[job].send_ms } else { jobs[job].compute_ms };
            }
        }
        if now_ms >= window_ms {
            break;
        }
    }
    sent_ms
}

/// The link time that a job gains by going first, over what the reference gains by going first.
pub fn correction(job: Sender, reference: Sender, window_ms: f64) -> f64 {
    let (ahead, behind) =
        (link_time(job, reference, window_ms), link_time(reference, job, window_ms));
    let (gain, loss) = (ahead[0] - behind[1], behind[0] - ahead[1]);
    if gain > 1e-9 && loss > 1e-9 { (gain / loss).clamp(0.1, 10.0) } else { 1.0 }
}

/// Each job's class, of which 0 goes first.
pub fn classes(jobs: &[Sender], contend: impl Fn(usize, usize) -> bool, count: usize) -> Vec<u8> {
    let Some(&reference) = jobs.iter().max_by(|a, b| a.send_ms.total_cmp(&b.send_ms)) else {
        return Vec::new();
    };
    let window_ms = 12.0 * (reference.send_ms + reference.compute_ms);
    let priorities: Vec<f64> =
        jobs.iter().map(|&job| correction(job, reference, window_ms) * job.intensity()).collect();
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by(|&a, &b| priorities[b].total_cmp(&priorities[a]));

    // For the first so many jobs of the order: the least weight that stays inside classes, and
    // those jobs' classes.
    let mut best: Vec<(f64, Vec<u8>)> = vec![(f64::INFINITY, Vec::new()); jobs.len() + 1];
    best[0].0 = 0.0;
    for class in 0..count as u8 {
        for end in (1..=jobs.len()).rev() {
            let mut inside = 0.0;
            for start in (0..end).rev() {
                let lower =
                    order[start + 1..end].iter().filter(|&&other| contend(order[start], other));
                inside += lower.count() as f64 * jobs[order[start]].intensity();
                if best[start].0 + inside < best[end].0 {
                    let mut classes = best[start].1.clone();
                    classes.resize(end, class);
                    best[end] = (best[start].0 + inside, classes);
                }
            }
        }
    }
    let mut classes = vec![0; jobs.len()];
    order.iter().zip(&best[jobs.len()].1).for_each(|(&job, &class)| classes[job] = class);
    classes
}
