//! The closed loop around a gate. It believes no prediction, only the job's own times.
//!
//! 1. The gate closes on a slot that fits the job's period.
//! 2. What the job waits there is the most that running free could save. When that adds up to a
//!    few periods, the gate opens for a trial.
//! 3. The job leaves its slot at a moment when the links are its own, so its first free laps look
//!    good whoever its neighbours are. A trial therefore has no fixed length: the job stays free
//!    for as long as its laps are clearly faster, and a sequential test (CUSUM) sends it back a few
//!    laps after it has drifted into a neighbour.
//! 4. It is then usually still ahead of its slot, so going back costs it only what it has won. Its
//!    neighbours were disturbed, so the next trial comes twice as late.

use stagger_gate::Slot;

use crate::base::stats::{mean, quantile};

/// The iterations that a job runs free before its gate may close.
pub(crate) const FIRST_LAPS: u32 = 8;
/// A slot is no fit if it and the job's own period differ by this factor. No plan pads that much.
const UNFIT: f64 = 1.25;
/// The waiting, in periods, after which a job first tries running free.
const PATIENCE: f64 = 6.0;
/// How often that doubles. The limit bounds what a job loses when its neighbour falls idle.
const MAX_DOUBLINGS: u32 = 3;
/// The most, in periods, that a missed turn adds to it. Running free would save only part of one.
const MISSED_TURN: f64 = 0.25;
/// A verdict reaches the gate a lap late, and the first wait is only for the slot's phase.
const SETTLING_LAPS: u32 = 2;
/// The laps in a slot that free ones are compared with.
const KEPT_LAPS: usize = 64;
/// A trial has lasted once it has run so many laps and won a period, and so met every phase.
const LASTING_LAPS: u32 = 64;
/// A job cannot keep to a slot in which its iterations take this many periods.
const MISSING: f64 = 1.15;

/// From one arrival at the gate to the next.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub waited_ms: f64,
    pub worked_ms: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Judge {
    slot: Option<Slot>,
    state: State,
    laps: u32,
    /// Since the last trial, in whichever slots.
    waited_periods: f64,
    doublings: u32,
}

#[derive(Clone, Debug, Default)]
enum State {
    /// There is no slot that fits.
    #[default]
    Open,
    Closed(Paced),
    Trying(Trial),
}

/// The laps since the gate closed.
#[derive(Clone, Debug, Default)]
struct Paced {
    laps: u32,
    waited_ms: f64,
    /// The last few, in no order.
    worked_ms: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    period_ms: f64,
    /// An iteration in the slot, and what a free one must beat.
    paced_ms: f64,
    bar_ms: f64,
    /// How far a new trial may fall behind the bar by chance.
    noise_ms: f64,
    laps: u32,
    won_ms: f64,
    /// What its laps have exceeded the bar by since they were last under it in sum.
    behind_ms: f64,
}

impl Paced {
    fn add(&mut self, lap: Lap) {
        self.laps = self.laps.saturating_add(1);
        if self.laps > SETTLING_LAPS {
            self.waited_ms += lap.waited_ms;
            match self.worked_ms.len() {
                KEPT_LAPS => self.worked_ms[self.laps as usize % KEPT_LAPS] = lap.worked_ms,
                _ => self.worked_ms.push(lap.worked_ms),
            }
        }
    }
}

impl Trial {
    fn after(paced: &Paced, period_ms: f64) -> Self {
        // The quicker half, which neither stragglers nor a neighbour's trial have touched.
        let [low_ms, usual_ms] =
            [0.16, 0.5].map(|share| quantile(&mut paced.worked_ms.clone(), share));
        let deviation_ms = (usual_ms - low_ms).max(0.005 * period_ms);
        let worked_ms = mean(paced.worked_ms.iter().map(|ms| ms.min(usual_ms + period_ms / 2.0)));
        let paced_ms = worked_ms + paced.waited_ms / f64::from(paced.laps - SETTLING_LAPS);

        // To beat `paced_ms` is not enough. A free job that trails a paced one takes just the
        // slot's period, at that job's cost, and then both would leave their slots and both lose.
        // So free laps must save half of the padding, or 5% of the period, or much more than that
        // where the slot is often missed.
        let bar_ms = (usual_ms + (period_ms - usual_ms).max(deviation_ms) / 2.0)
            .max(0.95 * period_ms)
            .max(paced_ms - 0.25 * period_ms);
        let noise_ms = (4.0 * deviation_ms).max(3.0 * (bar_ms - usual_ms));
        Self { period_ms, paced_ms, bar_ms, noise_ms, laps: 0, won_ms: 0.0, behind_ms: 0.0 }
    }

    /// Whether it goes on after this lap. Two slow laps end a new trial. One that has won much may
    /// lose a little of that again, so that stragglers do not end it.
    fn survives(&mut self, lap: Lap) -> bool {
        let credit_ms = (0.05 * self.won_ms).clamp(0.0, self.period_ms / 2.0);
        let over_ms = (lap.worked_ms - self.bar_ms).min(0.75 * self.noise_ms + 0.25 * credit_ms);
        self.laps = self.laps.saturating_add(1);
        self.won_ms += self.paced_ms - self.bar_ms - over_ms;
        self.behind_ms = (self.behind_ms + over_ms).max(0.0);
        self.behind_ms <= self.noise_ms + credit_ms
    }

    fn has_lasted(&self) -> bool {
        self.laps >= LASTING_LAPS && self.won_ms >= self.period_ms
    }
}

impl Judge {
    /// Takes in one more lap. `own_ms` is the best guess at the job's period with no contention.
    pub fn observe(&mut self, slot: Option<Slot>, lap: Lap, own_ms: f64) {
        self.laps = self.laps.saturating_add(1);
        let was_open = matches!(self.state, State::Open);
        if self.slot.zip(slot).map_or(self.slot != slot, |(old, new)| !old.opens_with(&new)) {
            (self.slot, self.state, self.doublings) = (slot, State::Open, 0);
        }
        let fits = |slot: &Slot| {
            // Once it has closed, the real cost decides, not an estimate that wavers.
            let (period_ms, longest) =
                (f64::from(slot.period_ms), if was_open { 1.0 } else { UNFIT });
            self.laps >= FIRST_LAPS && (period_ms / UNFIT..=period_ms * longest).contains(&own_ms)
        };
        let Some(slot) = slot.filter(|slot| slot.allows_drift() || fits(slot)) else {
            self.state = State::Open;
            return;
        };
        let period_ms = f64::from(slot.period_ms);
        match &mut self.state {
            State::Open => self.state = State::Closed(Paced::default()),
            State::Closed(paced) => {
                paced.add(lap);
                let padding = (1.0 - own_ms / period_ms).max(0.0);
                self.waited_periods += (lap.waited_ms / period_ms).min(padding + MISSED_TURN);
                if self.waited_periods >= PATIENCE * f64::from(1 << self.doublings)
                    && paced.laps >= FIRST_LAPS
                {
                    (self.state, self.waited_periods) =
                        (State::Trying(Trial::after(paced, period_ms)), 0.0);
                }
            }
            State::Trying(trial) => {
                if !trial.survives(lap) {
                    // One that has paid for the waiting before it is worth repeating soon.
                    let paid = trial.won_ms >= PATIENCE * period_ms;
                    self.doublings = if paid { 0 } else { MAX_DOUBLINGS.min(self.doublings + 1) };
                    self.state = State::Closed(Paced::default());
                }
            }
        }
    }

    /// The slot that the gate is to keep to.
    pub fn allow(&self, slot: Option<Slot>) -> Option<Slot> {
        slot.filter(|slot| match self.state {
            State::Open => slot.allows_drift(),
            State::Closed(_) => true,
            State::Trying(_) => false,
        })
    }

    /// Whether running free has proved faster, so far.
    pub fn is_faster_free(&self) -> bool {
        matches!(self.state, State::Trying(trial) if trial.has_lasted())
    }

    /// Whether the job has a use for its slot, now or when contention returns. It has none for one
    /// that does not fit, or that it kept missing.
    pub fn wants(&self, slot: &Slot) -> bool {
        slot.allows_drift()
            || match self.state {
                State::Open => false,
                State::Closed(_) => true,
                State::Trying(trial) => {
                    !trial.has_lasted() || trial.paced_ms < MISSING * trial.period_ms
                }
            }
    }
}
