//! The `STAGGER_*` variables that a job starts with.

use stagger_gate::{Lease, Slot};

use crate::base::input::quoted;
use crate::base::time::UnixTime;
use crate::message::Token;

pub(crate) const JOB_ID: &str = "STAGGER_JOB_ID";
pub(crate) const MODEL: &str = "STAGGER_MODEL";
pub(crate) const MISFIT: &str = "STAGGER_MISFIT";
pub(crate) const NODE_ORDER: &str = "STAGGER_NODE_ORDER";
pub(crate) const TASK_ORDER: &str = "STAGGER_TASK_ORDER";
pub(crate) const POLL_S: &str = "STAGGER_POLL_S";
pub(crate) const IB_TC: &str = "STAGGER_IB_TC";
pub(crate) const IB_SL: &str = "STAGGER_IB_SL";
const UNKNOWN_MODEL: &str = "STAGGER_UNKNOWN_MODEL";
const MAX_NAME_CHARS: usize = 64;
const MOVABLE: &str = "STAGGER_MOVABLE";
const SLOT: [&str; 6] = [
    "STAGGER_PERIOD_MS",
    "STAGGER_SHIFT_MS",
    "STAGGER_GATE_MS",
    "STAGGER_EARLY_MS",
    "STAGGER_LATE_MS",
    "STAGGER_UNTIL_MS",
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    [JOB_ID, MODEL, MISFIT, NODE_ORDER, TASK_ORDER, POLL_S, MOVABLE, IB_TC, IB_SL]
        .into_iter()
        .chain(SLOT)
}

/// A job's nodes in the order in which Slurm numbers a step's tasks, and in the planned one.
pub(crate) struct TaskOrder {
    pub slurms: String,
    pub ours: String,
}

impl TaskOrder {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.split_once('/').map(|(slurms, ours)| Self { slurms: slurms.into(), ours: ours.into() })
    }
}

/// With no slot, its variables are set and empty: sbatch passes its own environment on, so a job
/// would otherwise inherit the slot of the job that submitted it.
pub(crate) fn of_job(
    token: &Token,
    order: &str,
    tasks: Option<TaskOrder>,
    movable: bool,
) -> Vec<(&'static str, String)> {
    let numbers = token.lease.map(|Lease { slot, until_ms }| {
        let Slot { period_ms, shift_ms, gate_ms, early_ms, late_ms } = slot;
        [
            period_ms.into(),
            shift_ms.into(),
            gate_ms.into(),
            early_ms.into(),
            late_ms.into(),
            until_ms,
        ]
        .map(|n: u64| n.to_string())
    });
    let job = [
        token.job.to_string(),
        token.model.clone(),
        token.misfit.clone().unwrap_or_default(),
        order.to_owned(),
        tasks.map(|it| format!("{}/{}", it.slurms, it.ours)).unwrap_or_default(),
        token.poll_s.to_string(),
        if movable { "1" } else { "" }.into(),
    ];
    let class =
        token.class.map(|class| [class.nccl_tc.or(Some(class.dscp << 2 | 2)), class.nccl_sl]);
    let class = class
        .unwrap_or_default()
        .map(|value| value.map(|value| value.to_string()).unwrap_or_default());
    names().zip(job.into_iter().chain(class).chain(numbers.unwrap_or_default())).collect()
}

/// All that a job gets whose tag names no model. It names the job, since other jobs may inherit it.
pub(crate) fn of_unknown_model(job: u32, name: &str) -> (&'static str, String) {
    (UNKNOWN_MODEL, format!("{job}:{}", String::from_iter(name.chars().take(MAX_NAME_CHARS))))
}

pub(crate) fn unknown_model(job: u32, get: impl Fn(&str) -> Option<String>) -> Option<String> {
    get(UNKNOWN_MODEL)?.strip_prefix(&format!("{job}:")).map(String::from)
}

/// The slot in the variables that `get` finds. Only the period is required; a slot with no end
/// lapses at `default_until`.
pub(crate) fn lease(
    get: impl Fn(&str) -> Option<String>,
    default_until: UnixTime,
) -> Result<Option<Lease>, String> {
    fn number<T: std::str::FromStr>(
        name: &str,
        text: Option<String>,
        default: T,
    ) -> Result<T, String> {
        text.map_or(Ok(default), |text| {
            text.parse().map_err(|_| format!("{name} is {}, not whole milliseconds", quoted(&text)))
        })
    }
    let [period, shift, gate, early, late, until] = SLOT;
    if get(period).is_none() {
        return Ok(None);
    }
    let ms = |name| number(name, get(name), 0);
    let slot = Slot {
        period_ms: ms(period)?,
        shift_ms: ms(shift)?,
        gate_ms: ms(gate)?,
        early_ms: ms(early)?,
        late_ms: ms(late)?,
    };
    if !slot.is_sound() {
        return Err(format!(
            "{period} is {}, not between a millisecond and an hour",
            slot.period_ms
        ));
    }
    Ok(Some(Lease { slot, until_ms: number(until, get(until), default_until.whole_ms())? }))
}
