use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::output::{self, Format};
use crate::base::hostlist;
use crate::launch::job;
use crate::launch::mimic::Mimic;

/// Stand in for a training job: follow a model's profile with real collectives over TCP
///
/// Start one on each node: srun --ntasks-per-node=1 stagger run stagger mimic. Rank 0 prints the
/// iteration times.
#[derive(clap::Args)]
pub(super) struct Args {
    /// [default: the job's tag, or the rule that it matches]
    #[arg(long)]
    model: Option<String>,
    /// Where the models and the node rate are [default: the cluster's stagger.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    iterations: u32,
    /// Iterations that run first, while the job measures itself, and are not counted
    #[arg(long, default_value_t = 15)]
    warmup: u16,
    /// For the starting phase, the jitter and the stragglers [default: the job's id]
    #[arg(long)]
    seed: Option<u64>,
    /// Outside Slurm: the hosts, in rank order
    #[arg(long, value_name = "HOSTLIST", requires = "rank")]
    hosts: Option<String>,
    /// Outside Slurm: this process's place among the hosts
    #[arg(long, requires = "hosts")]
    rank: Option<usize>,
    /// Added to each name to find its address on the training network, such as -ib
    ///
    /// Give it once for each rail. The data is split evenly over the rails, which send at once.
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    host_suffix: Vec<String>,
    /// The first of up to 64 TCP ports [default: between 20000 and 32000, by job and step]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=65_472))]
    port: Option<u16>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let config = super::site::config(args.config.as_deref())?;
    let name = match &args.model {
        Some(name) => Some(name.clone()),
        None => job::model(&config).context("no --model, and the job's tag cannot be read")?,
    };
    let name = name.context("no model: give --model, or tag the job with --comment=model:NAME")?;
    let model = config.model(&name).map_err(|cause| anyhow!("{cause}; name one with --model"))?;
    let node_gbps = config
        .fabric
        .usual_node_gbps()
        .context("stagger.toml gives no node_gbps under [fabric]")?;

    let hosts = args.hosts.as_deref().map_or_else(job::nodes, hostlist::expand)?;
    let rank = args
        .rank
        .or_else(|| job::node_rank(&hosts))
        .context("not in a Slurm step: use srun, or give --hosts and --rank")?;
    ensure!(rank < hosts.len(), "there is no rank {rank} among {} hosts", hosts.len());
    let task = job::variable("SLURM_LOCALID").filter(|task| args.hosts.is_none() && task != "0");
    ensure!(task.is_none(), "start one task on each node, with --ntasks-per-node=1");
    let id = u64::from(job::id().unwrap_or(0));
    let step: u64 = job::variable("SLURM_STEP_ID").and_then(|step| step.parse().ok()).unwrap_or(0);

    let on_rail = |suffix| hosts.iter().map(|host| format!("{host}{suffix}")).collect();
    let mimic = Mimic {
        profile: model.profile(hosts.len(), node_gbps),
        node_gbps,
        stragglers: config.pacing.stragglers,
        rails: args.host_suffix.iter().map(on_rail).collect(),
        rank,
        port: args.port.unwrap_or(20_000 + 64 * ((id + 31 * (step % 187)) % 187) as u16),
        seed: args.seed.unwrap_or(id),
        warmup: args.warmup.into(),
        iterations: args.iterations as usize,
    };
    let report = mimic.run().map_err(|cause| {
        let is_cut = matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof);
        anyhow!(cause)
            .context(format!("rank {rank}{}", if is_cut { " lost another rank" } else { "" }))
    })?;
    if rank > 0 {
        return Ok(());
    }
    args.format.print(&report, |report| {
        let times = [report.mean_ms, report.p99_ms, report.waited_ms, report.yielded_ms]
            .map(|ms| format!("{ms:.1}"));
        let [mean, p99, waited, yielded] = times;
        let row = [
            hostlist::compress(&report.nodes),
            output::slot(report.slot),
            report.iterations.to_string(),
            mean,
            p99,
            waited,
            report.missed.to_string(),
            yielded,
        ];
        output::table(
            [
                "NODES",
                "SLOT_MS",
                "ITERATIONS",
                "MEAN_MS",
                "P99_MS",
                "WAITED_MS",
                "MISSED",
                "YIELDED_MS",
            ],
            [row],
        )
    })
}
