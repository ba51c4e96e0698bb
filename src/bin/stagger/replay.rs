use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use stagger::config::Policy;
use stagger::input::quoted;
use stagger::sim::replay::History;
use stagger::sim::{Contender, Driver, workload};
use stagger::slurm::sacct::{Skipped, UNREADABLE};

use crate::compare::{self, Loss, Run, Summary};
use crate::output::{self, Format, rounded};
use crate::report::Page;
use crate::site;

/// A gain below this, with every mix, is nothing.
const WORTHWHILE: f64 = 0.01;
const LIGHT: &[&str] = &["resnet50", "wideresnet101", "vgg16", "vgg19"];
const HEAVY: &[&str] = &["vgg11", "bert", "roberta", "xlm", "gpt3", "dlrm"];

/// Estimate what stagger would gain on this cluster, from its own history
///
/// Export it with: sacct -a -X -D --parsable2 -S now-30days -o
/// JobID,Submit,Eligible,Start,End,TimelimitRaw,NodeList,JobName,Comment
#[derive(clap::Args)]
pub struct Args {
    /// What sacct --parsable2 printed
    history: PathBuf,
    /// A topology.conf or topology.yaml, or what `scontrol show topology` printed
    topology: PathBuf,
    /// The models that untagged jobs are drawn from, such as bert,gpt2. Give it again for a range;
    /// the first is shown in full [default: all 13, then a light and a heavy mix]
    #[arg(long, value_name = "MODELS")]
    mix: Vec<String>,
    /// More policies to compare, as for simulate
    #[arg(long, value_delimiter = ',')]
    policy: Vec<Contender>,
    /// [default: what is between the header's first two columns]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    delimiter: Option<String>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    fabric: site::Fabric,
}

#[derive(Serialize)]
struct Replay<'a> {
    verdict: Vec<String>,
    jobs: usize,
    skipped: &'a Skipped,
    mixes: Vec<Mix>,
    /// The rest is for the first mix.
    gain: Gain,
    policies: Vec<Summary>,
    worst_links: Vec<Loss>,
    worst_jobs: Vec<Loss>,
    assumptions: Vec<String>,
}

#[derive(Serialize)]
struct Mix {
    models: String,
    recorded: f64,
    stagger: f64,
    /// The share of iteration time that is saved.
    gain: f64,
}

/// Shares of the recorded iteration time, which add up to the first mix's gain.
#[derive(Serialize)]
struct Gain {
    rank_order: f64,
    placement: f64,
    time_shifts: f64,
}

fn recorded(policy: Policy) -> Contender {
    Contender { driver: Driver::Recorded, policy }
}

pub fn main(args: &Args) -> Result<()> {
    let (cluster, mut assumptions) = args.fabric.load(&args.topology)?;
    let mixes = if args.mix.is_empty() {
        [workload::PAPER, LIGHT, HEAVY].map(|names| names.join(",")).to_vec()
    } else {
        args.mix.clone()
    };
    if let Some(name) = mixes
        .iter()
        .flat_map(|mix| mix.split(','))
        .find(|name| cluster.config.models.get(name.trim()).is_none())
    {
        bail!("--mix: unknown model {}", quoted(name));
    }
    let mut history = History::load(&args.history, args.delimiter.as_deref(), cluster.clone())?;
    let skipped = skipped(&history.skipped);
    ensure!(
        !history.scenario.jobs.is_empty(),
        "{}: no job in it ran on this topology. {}",
        args.history.display(),
        skipped.join(" ")
    );

    // The first mix comes last, so that the page shows the jobs with its models.
    let (mut ranges, mut runs) = (Vec::new(), Vec::new());
    for (number, mix) in mixes.iter().enumerate().rev() {
        history.deal(
            &workload::models(&cluster, &mix.split(',').map(str::trim).collect::<Vec<_>>()),
            args.seed,
        );
        runs = vec![compare::run(&history.scenario, recorded(Policy::SLURM), args.seed, true)?];
        history.set_work(&runs[0].outcome);
        let steps =
            [Policy::SLURM, Policy::ORDERED, Policy::CASSINI, Policy::UNPACED].map(Contender::from);
        let between =
            [recorded(Policy::ORDERED)].into_iter().chain(steps).chain(args.policy.clone());
        for contender in between.filter(|_| number == 0).chain([Policy::STAGGER.into()]) {
            runs.push(compare::run(&history.scenario, contender, args.seed, true)?);
        }
        let [recorded, stagger] =
            [&runs[0], &runs[runs.len() - 1]].map(|run| run.summary().slowdown);
        ranges.insert(
            0,
            Mix {
                models: mix.clone(),
                recorded,
                stagger,
                gain: rounded(1.0 - stagger / recorded, 4),
            },
        );
    }

    let slowdown = |run: &Run| run.outcome.weighted_slowdown();
    let saved = |from: usize, to: usize| {
        rounded((slowdown(&runs[from]) - slowdown(&runs[to])) / slowdown(&runs[0]), 4)
    };
    let gain = Gain {
        rank_order: saved(0, 1),
        placement: saved(1, 5),
        time_shifts: saved(5, runs.len() - 1),
    };
    let verdict = verdict(&ranges, &gain, saved(0, 2));
    let scenario = &history.scenario;
    assumptions.extend([
        "Every time is modelled. History has no iteration times, so each untagged job gets a model from the mix at random, as if it were training, and its work is what it would have got done where it ran.".into(),
        "Ranks are taken to have been in the order of the nodes' names.".into(),
        "The simulated queue is first come, first served, with backfill. It knows no priorities, partitions or reservations, and gives jobs that span nodes whole nodes. So compare waits with the row `slurm`, not `recorded`.".into(),
    ]);
    assumptions.extend(compare::assumptions(scenario).into_iter().chain(skipped));
    if let Some(file) = &args.html {
        Page { scenario, runs: &runs, verdict: &verdict, assumptions: &assumptions }.write(file)?;
    }
    let replay = Replay {
        verdict,
        jobs: scenario.jobs.len(),
        skipped: &history.skipped,
        mixes: ranges,
        gain,
        policies: runs.iter().map(Run::summary).collect(),
        worst_links: runs[0].worst_links(scenario),
        worst_jobs: runs[0].worst_jobs(scenario),
        assumptions,
    };
    args.format.print(&replay, for_people)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", rounded(100.0 * share, 1) + 0.0)
}

/// `by_best_fit` is what the simulated Slurm alone saves.
fn verdict(mixes: &[Mix], gain: &Gain, by_best_fit: f64) -> Vec<String> {
    let range = |value: fn(&Mix) -> f64| {
        let values = || mixes.iter().map(value);
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max))
    };
    let ((least, most), (_, lost)) = (range(|mix| mix.gain), range(|mix| mix.recorded - 1.0));
    if most < WORTHWHILE {
        return vec![format!(
            "There is nothing to gain here: in this model the network slows jobs by at most {}, and stagger saves under 1% with every mix.",
            percent(lost.max(0.0))
        )];
    }
    let range = if mixes.len() > 1 {
        format!("{} to {}, by model mix,", percent(least), percent(most))
    } else {
        percent(most)
    };
    let mut verdict = vec![
        format!(
            "In this model stagger saves {range} of the iteration time of jobs that span nodes."
        ),
        format!(
            "With the first mix it saves {}: {} by rank order, {} by placement and {} by time shifts.",
            percent(mixes[0].gain),
            percent(gain.rank_order),
            percent(gain.placement),
            percent(gain.time_shifts)
        ),
    ];
    if by_best_fit >= WORTHWHILE.max(mixes[0].gain / 4.0) {
        verdict.push(format!(
            "The simulated Slurm alone saves {}. If partitions or constraints kept the real one from that, they will keep stagger from it too.",
            percent(by_best_fit)
        ));
    }
    verdict
}

fn skipped(skipped: &Skipped) -> Vec<String> {
    let sentence = |(cause, rows): (&&str, &stagger::slurm::sacct::Rows)| {
        let named = rows
            .lines
            .iter()
            .filter(|line| !line.1.is_empty())
            .map(|(line, why)| format!(" Line {line}: {why}."));
        let sentence =
            format!("{} rows {cause}, and are left out.{}", rows.count, named.collect::<String>());
        if *cause == UNREADABLE {
            log::warn!("{sentence}");
        }
        sentence
    };
    skipped.0.iter().map(sentence).collect()
}

fn for_people(replay: &Replay) -> String {
    let mix = |mix: &Mix| {
        [
            format!("{:.3}", mix.recorded),
            format!("{:.3}", mix.stagger),
            percent(mix.gain),
            mix.models.clone(),
        ]
    };
    let mut text =
        format!("{}\n\nSlowdown of {} jobs, by mix:\n", replay.verdict.join("\n"), replay.jobs);
    text +=
        &output::table(["RECORDED", "STAGGER", "SAVED", "MODELS"], replay.mixes.iter().map(mix));
    text += &format!("\nWith the first mix:\n{}", Summary::table(&replay.policies));
    for (what, losses) in [("LINK", &replay.worst_links), ("JOB", &replay.worst_jobs)] {
        if !losses.is_empty() {
            text += &format!(
                "\n{}",
                output::table([what, "NODE_HOURS_LOST"], losses.iter().map(Loss::row))
            );
        }
    }
    text + &output::list("Assumptions", &replay.assumptions)
}
