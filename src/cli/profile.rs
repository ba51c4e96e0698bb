use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::output::{self, Format, rounded};
use super::{site, timeline};
use crate::base::bounded::Gbps;
use crate::base::clock::now;
use crate::base::files;
use crate::base::input::quoted;
use crate::controller::{Forgetting, LearnedProfile};
use crate::import;
use crate::launch::counters::Counters;
use crate::profile::throughput::{Shape, Throughput};
use crate::profile::{Measured, MeasuredBurst, Sent, activity, bare};
use crate::service::{forget, store};

const SAMPLE_EVERY: Duration = Duration::from_millis(5);
/// Of a longer run, the last hour counts.
const MAX_SAMPLES: usize = 720_000;

/// Twice the time between two rounds of the controller's chores.
const FORGETTING: Duration = Duration::from_secs(32);

/// Measure, import, fit, forget and look at profiles: what a model sends, and when
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Run a command, and print its profile from this node's port counters
    Record {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        format: Format,
    },
    /// Print the profile in a PyTorch profiler trace (.json or .json.gz) or a CSV file of counters
    Import {
        file: PathBuf,
        /// The rate of communication whose size the trace does not give
        #[arg(long, default_value = "100", value_parser = site::bounded::<Gbps>)]
        gbps: Gbps,
        #[command(flatten)]
        format: Format,
    },
    /// Fit Pollux's throughput model to step times, for sizes and batches that never ran
    Fit {
        /// CSV files with local_bsz, step_time, and placement or num_nodes and num_replicas
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// For the printed model: the batch on each GPU [default: the largest measured]
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
        batch: Option<u32>,
        /// For the printed model [default: the most measured]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
        node_gpus: Option<u32>,
        #[command(flatten)]
        format: Format,
    },
    /// List the library's models and, for an admin on the controller, the learned profiles
    List {
        #[command(flatten)]
        library: Library,
    },
    /// Make the controller forget learned profiles; for an admin on the controller
    #[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
    Forget {
        /// Those of this model, as `stagger profile list` names it
        #[arg(group = "which")]
        model: Option<String>,
        /// Those of this user, by name or number
        #[arg(long, group = "which")]
        user: Option<String>,
        /// Every one
        #[arg(long, group = "which", conflicts_with_all = ["model", "user"])]
        all: bool,
    },
    /// Plot one of the library's models
    Show {
        /// Its name, and for a transformer any settings: llama3-70b,tp=8,pp=4
        model: String,
        #[command(flatten)]
        library: Library,
    },
}

#[derive(clap::Args)]
struct Library {
    /// [default: the cluster's stagger.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The job's size
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=262_144))]
    nodes: u32,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Named {
    model: String,
    #[serde(flatten)]
    profile: Measured,
    /// These two are a transformer's, whose figures are all computed.
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traffic: Option<Sent>,
    #[serde(skip)]
    hardware: String,
}

#[derive(Serialize)]
struct Listing {
    models: Vec<Named>,
    learned: Vec<LearnedProfile>,
}

#[derive(Serialize)]
struct Fit {
    fit: Throughput,
    batch: u32,
    node_gpus: u32,
    rows: usize,
    /// On the rows that it was fitted to.
    median_error: f64,
}

impl Library {
    /// Every model, or one.
    fn profiles(&self, only: Option<&str>) -> Result<Vec<Named>> {
        let config = site::config(self.config.as_deref())?;
        let gbps = config.fabric.usual_node_gbps().unwrap_or(100.0);
        let (nodes, gpus) = (self.nodes, config.hardware().node_gpus);
        let named = |name: &str| {
            let hardware = format!("{nodes} nodes with {gpus} GPUs and {gbps} Gbit/s each");
            let model = config.model(name).map_err(anyhow::Error::msg)?;
            model.check(self.nodes as usize).map_err(anyhow::Error::msg)?;
            let (settings, traffic) = model.computed(self.nodes as usize).unzip();
            let profile = model.profile(self.nodes as usize, gbps);
            let bursts = profile.bursts.iter().map(|b| MeasuredBurst {
                start_ms: b.start_ms,
                length_ms: b.length_ms,
                gbps: b.gbps,
                among: None,
            });
            let profile = Measured {
                period_ms: profile.period_ms,
                jitter: profile.jitter,
                bursts: bursts.collect(),
            };
            Ok(Named {
                model: name.into(),
                profile: profile.rounded(),
                settings,
                traffic,
                hardware,
            })
        };
        only.map_or_else(
            || config.models.names().map(named).collect(),
            |name| Ok(vec![named(name)?]),
        )
    }
}

pub(super) fn main(args: &Args) -> Result<()> {
    match &args.verb {
        Verb::Record { command, format } => {
            format.print(&record(command)?, |profile| table("mine", profile))
        }
        Verb::Import { file, gbps, format } => {
            format.print(&import::profile(file, gbps.get())?, |profile| table("mine", profile))
        }
        Verb::Fit { files, batch, node_gpus, format } => {
            format.print(&fit(files, *batch, *node_gpus)?, fitted_table)
        }
        Verb::Forget { model, user, .. } => forget(model.as_deref(), user.as_deref()),
        Verb::Show { model, library } => {
            library.format.print(&library.profiles(Some(model))?[0], |named| {
                computed(named) + &table(bare(&named.model), &named.profile)
            })
        }
        Verb::List { library } => {
            let learned =
                site::state_folder().and_then(|folder| store::read(&folder.join(store::FILE)).ok());
            library.format.print(
                &Listing { models: library.profiles(None)?, learned: learned.unwrap_or_default() },
                |listing| {
                    let row = |model: &str, user: String, nodes: usize, profile: &Measured| {
                        [
                            model.to_owned(),
                            user,
                            nodes.to_string(),
                            format!("{:.0}", profile.period_ms),
                            plot(profile),
                        ]
                    };
                    let known = listing.models.iter().map(|named| {
                        row(&named.model, String::new(), library.nodes as usize, &named.profile)
                    });
                    let learned = listing
                        .learned
                        .iter()
                        .map(|it| row(&it.model, it.user.to_string(), it.nodes, &it.profile));
                    output::table(
                        ["MODEL", "LEARNED_FOR", "NODES", "PERIOD_MS", "ONE_ITERATION"],
                        known.chain(learned),
                    )
                },
            )
        }
    }
}

fn forget(model: Option<&str>, user: Option<&str>) -> Result<()> {
    let number = |user: &str| {
        let by_name = || Some(nix::unistd::User::from_name(user).ok()??.uid.as_raw());
        user.parse()
            .ok()
            .or_else(by_name)
            .with_context(|| format!("there is no user {}", quoted(user)))
    };
    let (user, model) =
        (user.map(number).transpose()?, model.map(|it| it.trim_start_matches("model:").into()));
    let (request, folder) =
        (Forgetting { user, model, before_ms: now().whole_ms() }, site::own_state_folder()?);
    let file = folder.join(store::FILE);
    let count = store::read(&file)
        .map_err(files::about(&file))?
        .iter()
        .filter(|it| request.matches(it))
        .count();
    ensure!(count > 0, "no learned profile matches; `stagger profile list` shows them");
    let (asked, began) = (forget::ask(&folder, &request)?, Instant::now());
    while asked.exists() && began.elapsed() < FORGETTING {
        std::thread::sleep(Duration::from_millis(200));
    }
    output::print(&match asked.exists() {
        true => format!(
            "The controller has not answered. It will forget what matches ({count}) when it is at work again.\n"
        ),
        false => format!("Profiles that the controller has forgotten: {count}.\n"),
    })
}

fn record(command: &[OsString]) -> Result<Measured> {
    // Standard output is for the profile.
    let spawned = std::process::Command::new(&command[0])
        .args(&command[1..])
        .stdout(std::io::stderr())
        .spawn();
    let mut child = spawned.with_context(|| format!("cannot run {:?}", command[0]))?;
    let (mut counters, mut stretches, started) =
        (Counters::open(), std::collections::VecDeque::new(), Instant::now());
    let status = loop {
        stretches.extend(counters.sample(started.elapsed().as_secs_f64() * 1000.0));
        stretches.drain(..stretches.len().saturating_sub(MAX_SAMPLES));
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep(SAMPLE_EVERY),
        }
    };
    if !status.success() {
        log::warn!("the command failed ({status}); this is the profile of what it did until then");
    }
    activity::from_counters(stretches.make_contiguous(), import::MAX_BURSTS)
        .context("this node's counters give no profile")
}

fn fit(files: &[PathBuf], batch: Option<u32>, node_gpus: Option<u32>) -> Result<Fit> {
    let rows = files
        .iter()
        .map(|file| import::observations(file))
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    ensure!(
        rows.iter().any(|row| row.shape.nodes > 1),
        "no row is of a job on several nodes, so the network's part is unknown"
    );
    let fit = Throughput::fit(&rows);
    let mut errors: Vec<f64> =
        rows.iter().map(|row| (fit.step_s(row.shape) / row.step_s - 1.0).abs()).collect();
    let most =
        |value: fn(Shape) -> u32| rows.iter().map(|row| value(row.shape)).max().unwrap_or(1).max(1);
    Ok(Fit {
        fit,
        batch: batch.unwrap_or(most(|shape| shape.batch as u32)),
        node_gpus: node_gpus.unwrap_or(most(|shape| shape.replicas.div_ceil(shape.nodes)).min(64)),
        rows: rows.len(),
        median_error: rounded(crate::base::stats::median(&mut errors), 4),
    })
}

fn plot(profile: &Measured) -> String {
    let peak = profile.bursts.iter().map(|burst| burst.gbps).fold(1e-9, f64::max);
    timeline::line(profile.period_ms, |ms| {
        timeline::gbps_at(&profile.bursts, profile.period_ms, 0.0, ms) / peak
    })
}

fn computed(named: &Named) -> String {
    let (Some(settings), Some(sent)) = (&named.settings, &named.traffic) else {
        return String::new();
    };
    let kinds =
        [("dp", sent.dp), ("tp", sent.tp), ("pp", sent.pp), ("cp", sent.cp), ("ep", sent.ep)];
    let gigabytes =
        kinds.map(|(kind, bytes)| format!("{kind} {:.3}", bytes as f64 / 1e9)).join(", ");
    format!(
        "# Computed, not measured, with {settings}\n# Each GPU sends, in GB a step: {gigabytes}\n\
         # The bursts are what leaves a node, on {}.\n",
        named.hardware
    )
}

/// As a table for stagger.toml, with a plot in a comment.
fn table(name: &str, profile: &Measured) -> String {
    let Measured { period_ms, jitter, bursts } = profile;
    let burst = |b: &MeasuredBurst| {
        format!(
            "  {{ start_ms = {}, length_ms = {}, gbps = {} }},\n",
            b.start_ms, b.length_ms, b.gbps
        )
    };
    let (plot, axis, bursts) =
        (plot(profile), timeline::axis(*period_ms), bursts.iter().map(burst).collect::<String>());
    format!(
        "# {plot}\n# {axis}\n[models.{name:?}]\nperiod_ms = {period_ms}\njitter = {jitter}\nbursts = [\n{bursts}]\n"
    )
}

fn fitted_table(Fit { fit, batch, node_gpus, rows, median_error }: &Fit) -> String {
    let Throughput { alpha_c, beta_c, alpha_r, beta_r, alpha_n, beta_n, gamma } = fit;
    format!(
        "# Fitted to {rows} rows, with a median error of {:.1}% on them.\n[models.mine]\nbatch = {batch}\nnode_gpus = {node_gpus}\n\n\
         [models.mine.fit]\nalpha_c = {alpha_c:.4e}\nbeta_c = {beta_c:.4e}\nalpha_r = {alpha_r:.4e}\nbeta_r = {beta_r:.4e}\n\
         alpha_n = {alpha_n:.4e}\nbeta_n = {beta_n:.4e}\ngamma = {gamma:.3}\n",
        100.0 * median_error
    )
}
