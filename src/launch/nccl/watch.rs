//! The follower's side of the tally: what the plugin has seen, as the agent's events, and the
//! agent's notices, as the plugin's words.

use std::time::Duration;

use stagger_gate::tally::{INDEX_BITS, Kind, PEERS, ROWS, Row, Tally};
use stagger_gate::{Lease, Notice, Pulse, Summary};

use super::accord::{Accord, Counts};
use crate::agent::Event;
use crate::fabric::Pattern;
use crate::profile::Among;
use crate::profile::activity::Stretch;

/// A rhythm can have the gate if it sends at least this share of what the busiest one does.
const SIGNIFICANT: f64 = 0.1;
/// The gate moves only to a rhythm with laps that are longer by this factor, or as long and heavier.
const CLEARLY: f64 = 1.5;
/// A row has stopped when it has been silent for so many of the laps of one that goes on.
const SILENT_LAPS: u64 = 8;
const DISAGREES: &str =
    "the NCCL plugin does not find the program's steps, so the gate in the program has the job";
/// No job reports a shorter iteration.
const SHORTEST_LAP_NS: u64 = 5_000_000;
/// In its first steps, a job's buckets or layers may pass for iterations. So the plugin keeps no slot
/// whose period has more than so many laps.
const MOST_LAPS: u64 = 8;
const STANDS_BACK: &str =
    "the NCCL plugin has the job's gate, so the one in the program stands back";

pub(in crate::launch) struct Watch {
    tally: Tally,
    /// Whether the plugin may wait.
    holds: bool,
    /// Of the step.
    nodes: u64,
    /// Of each flow at the last sample, and when that was.
    bytes: Vec<[u64; PEERS]>,
    sampled_ms: Option<f64>,
    /// The plugin's last count.
    count: u64,
    accord: Accord,
    /// The plugin's first pulse since its gate last moved, and whether it has moved again.
    first: Option<Pulse>,
    has_moved: bool,
    pub has_gate: bool,
}

impl Watch {
    pub(in crate::launch) fn new(tally: Tally, holds: bool, nodes: usize) -> Self {
        let (sampled_ms, count, accord, first, has_moved, has_gate) = Default::default();
        let (nodes, bytes) = (nodes as u64, vec![[0; PEERS]; ROWS]);
        Self { tally, holds, nodes, bytes, sampled_ms, count, accord, first, has_moved, has_gate }
    }

    fn rows(&self) -> impl Iterator<Item = (usize, &Row)> + Clone {
        self.tally.rows.iter().enumerate().take_while(|(_, row)| row.active.get() != 0)
    }

    pub(in crate::launch) fn bytes(&self) -> u64 {
        self.rows().fold(0, |sum, (_, row)| sum.wrapping_add(row.bytes()))
    }

    /// The row whose proposal stands: of those that send much, the one with the longest laps, since
    /// the others repeat within its step.
    fn lead(&self) -> Option<(usize, &Row)> {
        let proposing = self
            .rows()
            .filter(|(_, row)| row.cue.get() != 0 && row.lap_ns.get() >= SHORTEST_LAP_NS);
        let (_, latest) = proposing.clone().max_by_key(|(_, row)| row.active.get())?;
        let live = proposing.filter(|(_, row)| {
            let lap_ns = row.lap_ns.get().max(latest.lap_ns.get());
            latest.active.get().saturating_sub(row.active.get()) / SILENT_LAPS <= lap_ns
        });
        let rate = |row: &Row| row.lap_bytes.get() as f64 / row.lap_ns.get() as f64;
        let busiest = live.clone().map(|(_, row)| rate(row)).fold(0.0, f64::max);
        let fit = live.filter(|(_, row)| rate(row) >= SIGNIFICANT * busiest);
        let chosen = self.tally.cue.get() >> INDEX_BITS;
        let has_it = |row: &Row| row.cue.get() >> INDEX_BITS == chosen;
        let longest_ns = fit.clone().map(|(_, row)| row.lap_ns.get()).max()? as f64;
        let slack = |row: &Row| if has_it(row) { 2.0 * CLEARLY } else { CLEARLY };
        let long = fit.filter(|(_, row)| slack(row) * row.lap_ns.get() as f64 >= longest_ns);
        let weight = |&(at, row): &(usize, &Row)| {
            let marks = self.tally.lead.get() == at as u64 + 1;
            let bonus = CLEARLY.powi(i32::from(has_it(row)) + i32::from(marks));
            (bonus * row.lap_bytes.get() as f64) as u64
        };
        long.max_by_key(weight)
    }

    /// Places the plugin's gate, and decides whether the job goes by that or by the program's,
    /// which has `pulse`. Returns any news for the agent, and the pulse that counts.
    pub(in crate::launch) fn tend(
        &mut self,
        pulse: Option<Pulse>,
        now_ms: f64,
    ) -> (Vec<Event>, Option<Pulse>) {
        let (tally, mut moved) = (&self.tally, false);
        if let Some((_, row)) = self.lead() {
            tally.apart_ns.set(row.lap_ns.get() / 4);
            // Where two silences are about as long, the proposal wavers.
            moved = row.cue.get() >> INDEX_BITS != tally.cue.get() >> INDEX_BITS;
            if moved {
                tally.cue.set(row.cue.get());
                self.has_moved = self.first.is_some();
            }
        }
        let (count, theirs) = (tally.count.get(), pulse.map_or(0.0, |pulse| pulse.count));
        let [arrived_ms, released_ms] =
            [&tally.arrived, &tally.released].map(|word| word.get() as f64 / 1e6);
        let (missed, released_ms) = (tally.missed.get() as f64, released_ms.max(arrived_ms));
        let ours = Pulse { count: count as f64, arrived_ms, released_ms, missed };
        let ours = Some(ours).filter(Pulse::is_sound);
        if count != self.count {
            self.first.take_if(|_| std::mem::take(&mut self.has_moved));
            (self.count, self.first) = (count, self.first.or(ours));
        }
        if moved {
            self.accord = Accord::default();
        }
        if count > 0 {
            self.accord.note(Counts { plugin: count as f64, program: theirs, at_ms: now_ms });
        }
        let has_gate = count > 0 && if self.holds { !self.accord.is_broken } else { theirs == 0.0 };
        let changed = std::mem::replace(&mut self.has_gate, has_gate) != has_gate;
        let mut news = Vec::new();
        if changed || moved && has_gate {
            news.push(Event::NewGate { holds: self.holds || !has_gate });
            news.extend((self.holds && !has_gate).then_some(Event::Say(DISAGREES)));
        }
        (news, if has_gate { ours } else { pulse })
    }

    /// Passes a notice on to the plugin if that has the gate. Returns the one for the program's.
    pub(in crate::launch) fn post(&self, notice: &Notice) -> Notice {
        let holds = self.has_gate && self.holds;
        let lead = self.lead().filter(|_| holds);
        self.tally.lead.set(lead.filter(|_| notice.pieces).map_or(0, |(at, _)| at as u64 + 1));
        let lap_ms = lead.map_or(0, |(_, row)| row.lap_ns.get() / 1_000_000);
        let fits = |lease: &Lease| u64::from(lease.slot.period_ms) <= MOST_LAPS * lap_ms;
        let lease = notice.lease.filter(|lease| notice.closed && fits(lease));
        if lease != self.tally.lease() {
            self.tally.set_lease(lease);
        }
        if !self.has_gate {
            return notice.clone();
        }
        let say = holds.then(|| STANDS_BACK.into());
        Notice { closed: false, timed: false, pieces: false, say, ..notice.clone() }
    }

    /// What was sent since the last call, in all and in each group. `None` until NCCL has sent.
    pub(in crate::launch) fn sample(&mut self, now_ms: f64) -> Option<Vec<Event>> {
        if self.bytes() == 0 {
            return None;
        }
        let (mut before, mut flows) = (std::mem::take(&mut self.bytes), Vec::new());
        for (at, row) in self.rows() {
            for (flow, before) in row.flows.iter().zip(&mut before[at]) {
                let bytes = flow.bytes.get();
                let more = bytes.saturating_sub(std::mem::replace(before, bytes));
                flows.extend((more > 0).then(|| (self.among(row, flow.key.get()), more as f64)));
            }
        }
        self.bytes = before;
        let Some(from_ms) = self.sampled_ms.replace(now_ms).filter(|&ms| ms < now_ms) else {
            return Some(Vec::new());
        };
        let stretch = |bytes: f64| Stretch {
            from_ms,
            to_ms: now_ms,
            gbps: bytes * 8e-6 / (now_ms - from_ms),
        };
        let all = Event::Sent(stretch(flows.iter().map(|flow| flow.1).sum()));
        let each = flows.into_iter().map(|(among, bytes)| Event::SentAmong(among, stretch(bytes)));
        Some(each.chain([all]).collect())
    }

    /// The next sample starts afresh.
    pub(in crate::launch) fn pause(&mut self) {
        self.sampled_ms = None;
    }

    /// NCCL gives a communicator's size, but not its members. Frameworks put the heaviest collectives
    /// on neighbouring nodes, and the stages of a pipeline furthest apart.
    fn among(&self, row: &Row, key: u64) -> Among {
        let pattern = pattern(row, key);
        let heaviest = self.rows().map(|(_, row)| row).filter(|row| {
            self::pattern(row, row.flows[0].key.get()) != Pattern::Pipeline
                && row.nodes.get() < self.nodes
        });
        let heaviest = heaviest.max_by_key(|row| row.bytes()).filter(|row| row.bytes() > 0);
        let (inner, size) = (heaviest.map_or(1, |row| row.nodes.get().max(1)), row.nodes.get());
        let (size, stride) = match pattern {
            // Each pair of stages may have a communicator of its own.
            Pattern::Pipeline if size == 2 => (self.nodes / inner, inner),
            Pattern::Pipeline => (size, self.nodes / size.max(1)),
            _ if heaviest.is_some_and(|it| it.rhythm.get() == row.rhythm.get()) => (size, 1),
            _ => (size, if size.saturating_mul(inner) <= self.nodes { inner } else { 1 }),
        };
        let group = (2..self.nodes).contains(&size).then_some(size as u32);
        Among(pattern, group, group.map_or(1, |_| stride.clamp(1, self.nodes) as u32))
    }

    /// For the end of the job's output.
    pub(in crate::launch) fn summary(&self) -> Option<String> {
        let (tally, bytes) = (&self.tally, self.bytes());
        let laps = self.first.map(|first| {
            let laps = (tally.count.get() as f64 - first.count).max(1.0);
            let mean_ms = (tally.arrived.get() as f64 / 1e6 - first.arrived_ms) / laps;
            let [waited, yielded] =
                [&tally.waited_ns, &tally.yielded_ns].map(|word| Duration::from_nanos(word.get()));
            let (iterations, missed) = (tally.count.get(), tally.missed.get());
            Summary { iterations, mean_ms, waited, missed, yielded }.to_string()
        });
        let laps = laps.unwrap_or("no steady iterations".into());
        (bytes > 0).then(|| format!("in NCCL: {laps}; {bytes} bytes left this node"))
    }
}

fn pattern(row: &Row, key: u64) -> Pattern {
    let sends = row.flows.iter().filter(|flow| Kind::from_bits(flow.key.get()) == Kind::Send);
    match Kind::from_bits(key) {
        Kind::Ring => Pattern::Ring,
        Kind::Tree => Pattern::Tree,
        Kind::Send if sends.count() > 2 => Pattern::AllToAll,
        Kind::Send => Pattern::Pipeline,
    }
}
