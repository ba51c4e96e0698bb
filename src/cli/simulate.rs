use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;

use super::compare::{self, MAX_SEEDS, Series, Summary};
use super::output::{self, Format, rounded};
use super::page::{self, Page};
use super::site;
use crate::base::hostlist;
use crate::config::Policy;
use crate::sim::scenario::Scenario;
use crate::sim::{Contender, mixes, paper, traces, workload};

/// More jobs than this are only summed up in a table.
const MAX_LISTED: usize = 40;

/// Run a scenario, a public trace or one of the paper's workloads in a flow simulator
///
/// With no arguments it compares the policies on a built-in example. It needs no Slurm.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A stagger.toml with a topology and jobs in it
    #[arg(conflicts_with_all = ["topology", "topology_name", "config", "node_gbps", "oversubscription", "node_gpus"])]
    scenario: Option<PathBuf>,
    /// Jobs from a CSV file of the Philly, ITP, Muri or Pollux traces
    #[arg(long, value_name = "FILE", conflicts_with = "scenario", requires = "topology")]
    trace: Option<PathBuf>,
    /// Jobs as in CASSINI's evaluation or of today's LLMs, on a built-in cluster or on --topology
    #[arg(long, conflicts_with_all = ["scenario", "trace"])]
    workload: Option<Workload>,
    /// The fabric for a trace or a workload
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// The models of a trace or of the workload llm, as for replay [default: llm on rails or above
    /// 400 Gbit/s, else paper]
    #[arg(long, value_name = "MODELS", conflicts_with = "scenario")]
    mix: Option<String>,
    /// As for plan; also random, fragment-first, dedicated, themis or pollux, each alone or with
    /// + and a policy. Of several, the last is compared with the others, and its jobs are listed
    #[arg(long, value_delimiter = ',')]
    policy: Vec<Contender>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run so many seeds, from --seed on, and give their means and the interval of the gain
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(2..=MAX_SEEDS))]
    seeds: Option<u64>,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also draw each policy's slowdown with each seed; needs --seeds
    #[arg(long, value_name = "FILE", requires = "seeds")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    fabric: site::Fabric,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Workload {
    Poisson,
    Dynamic,
    /// The seed, from 1 to 5, picks one of the paper's
    Snapshot,
    /// Large jobs; the built-in cluster has 256 nodes on eight rails
    Llm,
}

#[derive(Serialize)]
struct Simulation<'a> {
    /// Under the last policy, with the first seed.
    jobs: Vec<Job<'a>>,
    policies: Vec<Summary>,
    assumptions: Vec<String>,
}

#[derive(Serialize)]
struct Job<'a> {
    name: &'a str,
    nodes: Vec<&'a str>,
    mean_ms: f64,
    p99_ms: f64,
    wait_s: f64,
    start_s: f64,
    end_s: f64,
    moves: u32,
}

impl Args {
    fn scenario(&self, seed: u64) -> Result<(Scenario, Vec<String>)> {
        if let Some(file) = &self.scenario {
            return Ok((Scenario::load(file)?, Vec::new()));
        }
        let own = self.topology.as_ref().map(|file| self.fabric.load(file)).transpose()?;
        let workload = self.workload.or(self.mix.as_ref().map(|_| Workload::Llm));
        let built_in = || {
            if workload == Some(Workload::Llm) { workload::rails() } else { paper::testbed(24, 1) }
        };
        let (cluster, mut assumed) = own.unwrap_or_else(|| (built_in(), Vec::new()));
        let workload = workload.or(mixes::is_for_llms(&cluster).then_some(Workload::Llm));
        let is_llm = workload == Some(Workload::Llm);
        ensure!(is_llm || self.mix.is_none(), "--mix is for --trace and for --workload llm");
        let mix = mixes::parse(
            &cluster,
            self.mix.as_deref().unwrap_or(if is_llm { "llm" } else { "paper" }),
        );
        let mix = mix.map_err(|cause| anyhow!("--mix: {cause}"))?;
        assumed.push("Jobs have the library's profiles, which are estimates.".into());
        let scenario = match (&self.trace, workload) {
            (Some(file), _) => {
                let traces::Trace { jobs, left_out } = traces::load(file, &cluster, &mix, seed)?;
                assumed.push(format!("A job whose model is not in the library gets one at random. {left_out} jobs of no size, no length or too many GPUs are left out."));
                Scenario { cluster, jobs }
            }
            (_, Some(Workload::Llm)) => workload::llm(cluster, &mix, seed),
            (_, Some(Workload::Dynamic)) => paper::dynamic(cluster, workload::PAPER, seed),
            (_, Some(Workload::Snapshot)) => {
                paper::snapshot(paper::SNAPSHOTS[(seed.wrapping_sub(1) % 5) as usize])
            }
            (_, None) if self.topology.is_none() => {
                assumed.push("The example has 8 leaves of 4 nodes, with names shuffled across the leaves, as in a cloud.".into());
                workload::example(seed)
            }
            _ => paper::poisson(cluster, workload::PAPER, seed),
        };
        Ok((scenario, assumed))
    }
}

fn verdict(runs: &[Series], seeds: usize) -> Vec<String> {
    let [first, .., last] = runs else { return vec!["Simulated.".into()] };
    let [before, after] = [first, last].map(Series::summary);
    let mut verdict = vec![format!(
        "Simulated: jobs that span nodes take {:.2} times as long as on a private network under {}, and {:.2} times under {}.",
        before.slowdown, before.policy, after.slowdown, after.policy
    )];
    if seeds == 1 {
        verdict.push("That is one seed. --seeds 10 tells a difference from chance.".into());
        return verdict;
    }
    let against = |run: &Series| {
        format!("Against {}, {} {}.", run.contender, last.contender, last.against(run))
    };
    verdict.extend(runs[..runs.len() - 1].iter().map(against));
    verdict.push(format!("In brackets is the 95% interval over {seeds} seeds."));
    verdict
}

pub(super) fn main(args: &Args) -> Result<()> {
    if args.topology.is_none() && args.fabric.is_given() {
        log::warn!("--config and the other options for the fabric are ignored without --topology");
    }
    let (scenario, mut assumptions) = args.scenario(args.seed)?;
    assumptions.extend(compare::assumptions(&scenario));
    assumptions.extend(compare::computed(&scenario));
    let own = scenario.cluster.config.policy;
    let mut contenders = match &args.scenario {
        _ if !args.policy.is_empty() => args.policy.clone(),
        Some(_) => vec![own.into()],
        None => [Policy::STOCK, Policy::ORDERED, Policy::PUBLISHED, Policy::DEFAULT]
            .map(Contender::from)
            .to_vec(),
    };
    // A page needs something to compare with.
    if args.html.is_some() && contenders.len() == 1 {
        contenders.insert(0, Policy::STOCK.into());
    }
    let seeds = compare::seeds(args.seed, args.seeds.unwrap_or(1));
    let runs = compare::table(&contenders, &seeds, |contender, at| {
        let other = (at > 0).then(|| args.scenario(seeds[at])).transpose()?;
        compare::run(
            other.as_ref().map_or(&scenario, |other| &other.0),
            contender,
            seeds[at],
            false,
        )
    })?;
    let verdict = verdict(&runs, seeds.len());
    if let Some(file) = &args.html {
        let (scenario, assumptions) = (&scenario, &assumptions);
        Page { scenario, runs: &runs, verdict: &verdict, grounds: "", assumptions }.write(file)?;
    }
    if let Some(file) = &args.svg {
        std::fs::write(file, page::seeds::chart(&runs))
            .with_context(|| file.display().to_string())?;
    }

    let tree = &scenario.cluster.fabric.tree;
    let jobs = scenario.jobs.iter().zip(&runs[runs.len() - 1].first.jobs).map(|(job, ran)| Job {
        name: &job.name,
        nodes: ran.nodes.iter().map(|&node| tree.node_name(node)).collect(),
        mean_ms: rounded(ran.mean_ms, 1),
        p99_ms: rounded(ran.p99_ms, 1),
        wait_s: rounded(ran.wait_s, 1),
        start_s: rounded(ran.start_s, 3),
        end_s: rounded(job.arrival_s + ran.completion_s, 3),
        moves: ran.moves,
    });
    let simulation = Simulation {
        jobs: jobs.collect(),
        policies: runs.iter().map(Series::summary).collect(),
        assumptions,
    };
    args.format.print(&simulation, |simulation| {
        let row = |job: &Job| {
            let [mean, p99, wait] =
                [job.mean_ms, job.p99_ms, job.wait_s].map(|value| format!("{value:.0}"));
            [job.name.to_owned(), hostlist::compress(&job.nodes), mean, p99, wait]
        };
        let mut text = verdict.join("\n") + "\n\n";
        if simulation.jobs.len() <= MAX_LISTED && seeds.len() == 1 {
            text += &(output::table(
                ["JOB", "NODES", "MEAN_MS", "P99_MS", "WAIT_S"],
                simulation.jobs.iter().map(row),
            ) + "\n");
        }
        text + &Summary::table(&simulation.policies)
            + &output::list("Assumptions", &simulation.assumptions)
    })
}
