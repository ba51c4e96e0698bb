mod advice;
mod trials;
mod verdict;

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use self::advice::{Advice, Bench};
use self::trials::Trial;
use self::verdict::{Gain, Mix};
use super::compare::{self, Loss, MAX_SEEDS, Series, Summary};
use super::output::{self, Format};
use super::page::{self, Page};
use super::site;
use crate::sim::replay::{History, OUTSIDE};
use crate::sim::{Contender, mixes};
use crate::slurm::sacct::{Skipped, UNREADABLE};

/// The causes for which a job that did run is left out.
const LOSSES: [&str; 2] = [UNREADABLE, OUTSIDE];

/// Estimate what stagger would gain on this cluster, from its own history
///
/// Export it with: sacct -a -X -D --parsable2 -S now-30days -o
/// JobID,Submit,Eligible,Start,End,TimelimitRaw,NodeList,JobName,Comment
#[derive(clap::Args)]
pub(super) struct Args {
    /// What sacct --parsable2 printed
    history: PathBuf,
    /// A topology.conf or topology.yaml, or what `ibnetdiscover` or `scontrol show topology` printed
    topology: PathBuf,
    /// The models that untagged jobs are drawn from, such as bert,llama3-70b,tp=8,pp=4, or the mixes
    /// llm, llm-light, llm-heavy and paper. Give it again for a range; the first is shown in full
    /// [default: the LLMs on rails or above 400 Gbit/s, else the paper's 13; then a light and a heavy mix]
    #[arg(long, value_name = "MODELS")]
    mix: Vec<String>,
    /// More policies to compare, as for simulate
    #[arg(long, value_delimiter = ',')]
    policy: Vec<Contender>,
    /// [default: what is between the header's first two columns]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    delimiter: Option<String>,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// More seeds give a narrower interval [default: 10, down to 3 for a long history]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(2..=MAX_SEEDS))]
    seeds: Option<u64>,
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
    seeds: usize,
    skipped: &'a Skipped,
    mixes: Vec<Mix>,
    /// The rest is for the first mix.
    gain: Gain,
    advice: Vec<Advice>,
    policies: Vec<Summary>,
    worst_links: Vec<Loss>,
    worst_jobs: Vec<Loss>,
    assumptions: Vec<String>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let (cluster, mut assumptions) = args.fabric.load(&args.topology)?;
    let names =
        if args.mix.is_empty() { mixes::usual(&cluster).to_vec() } else { args.mix.clone() };
    let mixes = names.iter().map(|list| mixes::parse(&cluster, list));
    let mixes = mixes.collect::<Result<Vec<_>, _>>().map_err(|cause| anyhow!("--mix: {cause}"))?;
    let history = History::load(&args.history, args.delimiter.as_deref(), cluster.clone())?;
    let skipped = skipped(&history.skipped);
    ensure!(
        !history.scenario.jobs.is_empty(),
        "{}: no job in it ran on this topology. {}",
        args.history.display(),
        skipped.join(" ")
    );
    for (_, sentence) in history.skipped.0.keys().zip(&skipped).filter(|it| LOSSES.contains(it.0)) {
        log::warn!("{sentence}");
    }

    let jobs = history.scenario.jobs.len();
    let seeds = compare::seeds(args.seed, args.seeds.unwrap_or(trials::usual_seeds(jobs)));
    let trials = Trial::run(&history, &mixes, &seeds, &args.policy)?;
    let results = Vec::from_iter(names.iter().zip(&trials).map(|(name, it)| Mix::new(name, it)));
    let first = &trials[0];
    let (mut verdict, gain) = verdict::judge(&results, first);
    let advice = Bench { history: &first.history, mix: &mixes[0], seeds: &seeds }.advise()?;
    verdict.push(Advice::sentence(&advice));
    let lost: usize =
        LOSSES.iter().filter_map(|cause| history.skipped.0.get(cause)).map(|rows| rows.count).sum();
    if lost > jobs / 10 {
        let doubt = format!(
            "This rests on only {jobs} of {} jobs. The others cannot be read or ran outside the topology; see the assumptions.",
            jobs + lost
        );
        verdict.insert(1, doubt);
    }

    let (scenario, runs) = (&first.history.scenario, &first.rows);
    assumptions.extend([
        "Every time is modelled. History has no iteration times, so with each seed each untagged job gets a model from the mix at random, as if it were training, and its work is what it would have got done where it ran.".into(),
        "Recorded ranks follow the export's node lists. Under the simulated Slurm they follow the nodes' names.".into(),
        "The simulated queue is first come, first served, with backfill. It knows no priorities, partitions or reservations, and gives jobs that span nodes whole nodes. So compare a policy with the row `slurm`, not `recorded`.".into(),
        format!(
            "Figures are means over {} seeds; those of `recorded` are over the first {}. The links and jobs that lost most are those recorded, with the first seed.",
            seeds.len(),
            runs[0].slowdowns().len()
        ),
        format!(
            "The advice takes every job to yield when asked and to be movable, with a restart of {} s; the other figures move no job. In each seed it rests on at most {} jobs in a row.",
            cluster.config.moving.restart_s(),
            advice::MAX_JOBS
        ),
    ]);
    assumptions.extend(compare::assumptions(scenario).into_iter().chain(skipped));
    assumptions.extend(compare::computed(scenario));
    if let Some(file) = &args.html {
        let header = ["recorded", "slurm", "stagger", "saved", "95% interval", "result", "models"];
        let levers = [
            "lever",
            "saved",
            "95% interval",
            "wait, s",
            "completion, s",
            "moves per job",
            "advice",
        ];
        let grounds = format!(
            "<h2>Slowdown by mix</h2>\n{}<h2>Each lever against stagger with none</h2>\n{}<pre>{}</pre>\n<h2>With the first mix</h2>\n",
            page::table(header, results.iter().map(Mix::row)),
            page::table(levers, advice.iter().map(Advice::row)),
            Advice::settings(&advice)
        );
        Page { scenario, runs, verdict: &verdict, grounds: &grounds, assumptions: &assumptions }
            .write(file)?;
    }
    let replay = Replay {
        verdict,
        jobs,
        seeds: seeds.len(),
        skipped: &history.skipped,
        mixes: results,
        gain,
        advice,
        policies: runs.iter().map(Series::summary).collect(),
        worst_links: runs[0].worst_links(scenario),
        worst_jobs: runs[0].worst_jobs(scenario),
        assumptions,
    };
    args.format.print(&replay, for_people)
}

fn skipped(skipped: &Skipped) -> Vec<String> {
    let sentence = |(cause, rows): (&&str, &crate::slurm::sacct::Rows)| {
        let named = rows
            .lines
            .iter()
            .filter(|line| !line.1.is_empty())
            .map(|(line, why)| format!(" Line {line}: {why}."));
        format!("{} rows {cause}, and are left out.{}", rows.count, named.collect::<String>())
    };
    skipped.0.iter().map(sentence).collect()
}

fn for_people(replay: &Replay) -> String {
    let mut text =
        format!("{}\n\nSlowdown of {} jobs, by mix:\n", replay.verdict.join("\n"), replay.jobs);
    text += &output::table(Mix::HEADER, replay.mixes.iter().map(Mix::row));
    text += &format!("\nWith the first mix:\n{}", Summary::table(&replay.policies));
    text += &Advice::for_people(&replay.advice);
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
