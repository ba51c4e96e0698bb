//! What the command, the tests, the benchmarks and the fuzzers use. It changes without notice.

pub use crate::agent::judge::{Judge, Lap};
pub use crate::agent::meter::Meter;
pub use crate::agent::{Action, Agent, Event};
pub use crate::audit::gain::Gain;
pub use crate::audit::summary::Adder;
pub use crate::audit::{Record, Run, Spell, Treatment};
pub use crate::base::budget::Budget;
pub use crate::base::input::InputError;
pub use crate::base::stats::{mean, median, quantile};
pub use crate::base::time::{UnixTime, unix_s};
pub use crate::base::{bounded, hostlist};
pub use crate::cli::main;
pub use crate::config::{Cluster, Config, Experiment, Levers, Policy};
pub use crate::controller::{
    Controller, Deed, Learned, SlurmJob, SlurmMove, SlurmNode, SlurmOffer, SlurmRun, Whereabouts,
};
pub use crate::fabric::{Link, LinkId, Load, Metric, Monitoring, NodeId, Pattern, Traffic, Tree};
pub use crate::ffi::*;
pub use crate::import::{monitoring, observations, profile};
pub use crate::launch::counters::Counters;
pub use crate::launch::ration::weights::Weigher;
pub use crate::message::{
    Announcement, Blame, Cause, Fallback, Itinerary, Laps, Loss, Obstacle, Peer, Places, Report,
    ReportNote, Split, Stage, Times, Token, YieldLease,
};
pub use crate::pace::affinity::Affinity;
pub use crate::pace::circle::{Circle, Track};
pub use crate::pace::cohort::Cohort;
pub use crate::pace::group::Group;
pub use crate::pace::{
    Member, NoYield, Occupancy, Pacing, Peers, Reach, Reason, Role, SharedLink, Sharing, Timing,
    Verdict, crux, predict, solver,
};
pub use crate::place::placers::titan;
pub use crate::place::{Appraisal, GpuNode, Gpus, Offer, OfferedNode, Source, batch, gpus};
pub use crate::profile::activity::Stretch;
pub use crate::profile::throughput::{Observation, Shape, Throughput};
pub use crate::profile::{Among, Burst, Demand, LinkBurst, Measured, Model, Stragglers};
pub use crate::scheduler::{Request, Scheduler};
pub use crate::service::{Reply, Service, history, store};
pub use crate::sim::exact::{Exact, Gates};
pub use crate::sim::ledger::Ledger;
pub use crate::sim::network::Network;
pub use crate::sim::paired::{Finding, Saving};
pub use crate::sim::plan::all_at_once;
pub use crate::sim::replay::History;
pub use crate::sim::scenario::{Job, Scenario, Wants};
pub use crate::sim::{
    Contender, Driver, Options, Outcome, paper, simulate, traces, traffic, workload,
};
pub use crate::slurm::live::{Live, LiveSwitch};
pub use crate::slurm::queue::JobName;
pub use crate::slurm::site::{Files, load_config};
pub use crate::slurm::{Release, conf, itinerary, loss, report, sacct, tag, token};
