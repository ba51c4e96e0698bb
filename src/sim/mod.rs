//! A flow simulator around the scheduler that the plugin runs, and the agent that nodes run.
//!
//! ```text
//! a driver (a queue, Themis, ...) -> World -> Scheduler: nodes, rank order, slots
//!                                          -> Network: max-min rates, noise, agents -> Outcome
//! ```
//!
//! The network shares nothing with the planner's prediction but the routes, and it is
//! deterministic for a seed.

pub(crate) mod batch;
mod crowd;
mod elastic;
pub(crate) mod exact;
mod leader;
pub(crate) mod ledger;
pub(crate) mod mixes;
mod moves;
pub(crate) mod network;
pub(crate) mod outcome;
pub(crate) mod paired;
pub mod paper;
mod pinning;
pub(crate) mod plan;
mod post;
mod queue;
pub(crate) mod replay;
mod runner;
mod sampled;
pub(crate) mod scenario;
mod share;
pub(crate) mod timeline;
pub mod traces;
pub mod traffic;
pub mod workload;
mod world;

use std::fmt;
use std::str::FromStr;

pub use outcome::Outcome;
use scenario::Scenario;

use crate::base::input::InputError;
use crate::config::{Levers, Policy};

/// Up to this many iterations in all, every one is simulated.
const MAX_EXACT_ITERATIONS: f64 = 5e6;

/// Who decides when a job runs, and how large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Driver {
    Queue,
    /// The queue, on random nodes.
    Random,
    /// The queue, on partly used nodes before idle ones, as HiveD does.
    FragmentFirst,
    /// The queue, on the fullest leaf that holds a job, or else on the emptiest leaves in turn, as
    /// in MonkeyTree's evaluation.
    EmptiestLeaves,
    /// The queue, with a private network for each job.
    Dedicated,
    Themis,
    Pollux,
    /// Where and when a site's jobs really ran.
    Recorded,
}

/// Those that a user may name.
const DRIVERS: [Driver; 5] =
    [Driver::Random, Driver::FragmentFirst, Driver::Dedicated, Driver::Themis, Driver::Pollux];

/// A policy, or a scheduler that exists only here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contender {
    pub driver: Driver,
    pub policy: Policy,
}

impl From<Policy> for Contender {
    fn from(policy: Policy) -> Self {
        Self { driver: Driver::Queue, policy }
    }
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let stock = Policy::STOCK.to_string();
        let (first, rest) = text.split_once('+').unwrap_or((text, &stock));
        match DRIVERS.into_iter().find(|driver| driver.to_string().eq_ignore_ascii_case(first)) {
            Some(driver) => Ok(Self { driver, policy: rest.parse()? }),
            None => text.parse::<Policy>().map(Self::from).map_err(|error| {
                format!("{error}; or, here only, {}", DRIVERS.map(|it| it.to_string()).join(", "))
            }),
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (both, stock) = (format!("{}+{}", self.driver, self.policy), Policy::STOCK);
        match self.driver {
            Driver::Queue => self.policy.fmt(f),
            _ => f.pad(&both.replace(&format!("+{stock}"), "")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub contender: Contender,
    pub seed: u64,
    /// How many iterations stand for a job between two changes; `None` to run them all.
    pub sample: Option<u32>,
    /// Whether a later job may start while the first waits.
    pub backfill: bool,
    pub levers: Levers,
    /// Told how many jobs have ended.
    pub progress: &'a dyn Fn(usize),
}

impl Options<'_> {
    /// The more jobs and seeds there are, the more their samples' errors cancel.
    pub fn sample_length(scenario: &Scenario, seeds: usize) -> u32 {
        (200_000 / seeds / scenario.jobs.len().max(1)).clamp(16, 1000) as u32
    }

    /// As exact as the scenario's size allows.
    pub fn new(scenario: &Scenario, contender: impl Into<Contender>, seed: u64) -> Self {
        let iterations: f64 = scenario.jobs.iter().map(|job| job.iterations).sum();
        let sample = (iterations > MAX_EXACT_ITERATIONS).then(|| Self::sample_length(scenario, 1));
        let levers = scenario.cluster.config.levers();
        Self {
            contender: contender.into(),
            seed,
            sample,
            backfill: true,
            levers,
            progress: &|_| {},
        }
    }
}

pub fn simulate(scenario: &Scenario, options: Options) -> Result<Outcome, InputError> {
    let mut world = world::World::new(scenario, options);
    let Contender { driver, policy } = options.contender;
    let batch = (driver == Driver::Queue).then(|| batch::schedule(scenario, policy));
    match (driver, batch.flatten()) {
        (Driver::Recorded, _) => replay::run(&mut world),
        (Driver::Themis | Driver::Pollux, _) => elastic::run(&mut world)?,
        (_, Some(schedule)) => batch::run(&mut world, schedule),
        (_, None) => queue::run(&mut world)?,
    }
    Ok(world.outcome())
}
