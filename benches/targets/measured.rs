//! `stagger report`: whether its interval holds the truth, and how it scales.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use stagger::internal::{
    Adder, Blame, Cause, Demand, Experiment, Gain, Job, Laps, Loss, Options, Outcome, Places,
    Policy, Record, Run, Scenario, Spell, Treatment, bounded, history, mean, simulate, workload,
};

use crate::{each_seed, verdict};

const WEEKS: u64 = 200;
const WEEK_S: f64 = 7.0 * 86_400.0;
const STOCK_SHARE: f64 = 0.2;
const NODE_GPUS: u32 = 8;

/// 64 nodes with scattered names at 4:1, 85% busy with jobs of 10 minutes to 12 hours.
fn week(seed: u64) -> Scenario {
    let settings = "[fabric]\nnode_gbps = 50\noversubscription = 4";
    let cluster = workload::leaves(8, 8, settings, Some(seed)).unwrap();
    let (models, sizes) =
        (workload::models(&cluster, workload::PAPER), vec![2, 2, 3, 4, 4, 6, 8, 12, 16]);
    let (mix, mut random) =
        (workload::Mix { models, sizes, iterations: 1..=1 }, fastrand::Rng::with_seed(seed));
    let job = |number| {
        let job = mix.job(number, &mut random);
        let period_ms =
            job.model.as_ref().unwrap().profile(job.wants.nodes(&cluster), 50.0).period_ms;
        Job { iterations: (600_000.0 * 72_f64.powf(random.f64()) / period_ms).round(), ..job }
    };
    let mut jobs: Vec<Job> = (0..2000).map(job).collect();
    workload::arrive(&mut jobs, &cluster, 0.85, &mut random);
    jobs.retain(|job| job.arrival_s < WEEK_S);
    Scenario { cluster, jobs }
}

/// The report's total, and the truth: what the same jobs lose more if stock Slurm has the whole week.
fn report_and_truth(seed: u64, policy: Policy) -> (Gain, f64) {
    let mut scenario = week(seed);
    let run = |scenario: &Scenario, policy: Policy| {
        simulate(scenario, Options { sample: Some(16), ..Options::new(scenario, policy, seed) })
            .unwrap()
    };
    let stock: Outcome = run(&scenario, Policy::STOCK);
    let (stock_share, seed) =
        (bounded::Share::try_from(STOCK_SHARE).unwrap(), (seed as i64).try_into().unwrap());
    let experiment = Experiment { stock_share, seed, ..Experiment::default() };
    (0..)
        .zip(&mut scenario.jobs)
        .for_each(|(id, job)| job.control = experiment.leaves_to_stock(id));

    let (mut adder, mut truth) = (Adder::new(0), 0.0);
    for (at, job) in run(&scenario, policy).jobs.iter().enumerate() {
        let (gpus, control) = (NODE_GPUS * job.nodes.len() as u32, scenario.jobs[at].control);
        let [ms, best_ms, stock_ms] =
            [job.mean_ms, job.private_ms, stock.jobs[at].mean_ms].map(|ms| ms * job.iterations);
        truth += if control { 0.0 } else { f64::from(gpus) * (stock_ms - ms) / 3.6e6 };
        let profile = scenario.jobs[at].model.as_ref().unwrap().profile(job.nodes.len(), 50.0);
        let alone = Demand::new(&profile, &scenario.cluster.fabric, &job.nodes);
        let own_ms = (alone.period_ms - alone.ideal_ms) * job.iterations;
        let causes = [(Blame::Order, own_ms), (Blame::Shared, (ms - best_ms - own_ms).max(0.0))];
        let causes = causes.map(|(blame, ms)| Cause::new(blame, ms, Places::default())).into();
        let loss = Loss { all: Laps(job.iterations, ms), best_ms, causes, ..Loss::default() };
        let treatment = if control { Treatment::Control } else { Treatment::Active };
        let from_ms = (1000.0 * job.start_s) as u64;
        let run = Run { job: at as u32, started_ms: from_ms, gpus, treatment, ..Run::default() };
        adder.add(Record::Spell(
            Spell { run, from_ms, to_ms: from_ms + ms as u64, last: true, loss }.into(),
        ));
    }
    (adder.finish().given_back.total, truth)
}

pub fn coverage() {
    // Other weeks than these are for trying an estimator out.
    let first: u64 = std::env::var("FIRST_WEEK").map_or(0, |text| text.parse().unwrap());
    println!(
        "simulated, {WEEKS} weeks of about {} jobs, with stock_share = {STOCK_SHARE}",
        week(1).jobs.len()
    );
    for (name, policy) in [("a real gain", Policy::DEFAULT), ("no gain", Policy::STOCK)] {
        let weeks = each_seed(WEEKS, |seed| match report_and_truth(first + seed, policy) {
            (Gain::Measured { gpu_hours, low, high, .. }, truth) => [gpu_hours, low, high, truth],
            (Gain::TooFew { .. }, truth) => [0.0, f64::NAN, f64::NAN, truth],
        });
        let held = weeks.iter().filter(|it| (it[1]..=it[2]).contains(&it[3])).count();
        let clear = weeks.iter().filter(|it| it[1] > 0.0).count();
        let [found, low, high, truth] = [0, 1, 2, 3].map(|at| mean(weeks.iter().map(|it| it[at])));
        println!(
            "{name}: truly {truth:.0} GPU-hours, reported {found:.0} ({low:.0} to {high:.0}), above 0 in {clear}; held in {held} (target 180): {}",
            verdict(held >= 180)
        );
    }
}

fn write_history(folder: &Path, jobs: u32) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut spell = |job: u32| {
        let (from_ms, ms) = (1_800_000_000_000 + 500 * u64::from(job), 3.6e6 * random.f64());
        let mut shared = || {
            let links = vec![
                format!("leaf{}-root", random.u32(..500)),
                format!("leaf{}-root", random.u32(..500)),
            ];
            let cause = Cause::new(
                Blame::Shared,
                (0.05 * ms).round(),
                Places { links, ..Places::default() },
            );
            Cause { job: Some(job + random.u32(1..50)), ..cause }
        };
        let (all, causes) = (Laps((ms / 250.0).ceil(), ms.round()), vec![shared(), shared()]);
        let free = if job.is_multiple_of(4) { Laps(800.0, 210_000.0) } else { Laps::default() };
        let loss = Loss {
            all,
            best_ms: (0.88 * ms).round(),
            predicted_ms: ms.round(),
            paced: all,
            free,
            causes,
            ..Loss::default()
        };
        let (account, name) = (format!("account{}", job % 300), format!("train-{job}"));
        let treatment = if job.is_multiple_of(10) { Treatment::Control } else { Treatment::Active };
        let run = Run {
            job,
            started_ms: from_ms,
            account,
            name,
            model: "bert".into(),
            gpus: 32,
            treatment,
            queued_s: Some(60),
            ..Run::default()
        };
        Record::Spell(Spell { run, from_ms, to_ms: from_ms + ms as u64, last: true, loss }.into())
    };
    for first in (0..jobs).step_by(10_000) {
        history::append(folder, &Vec::from_iter((first..first + 10_000).map(&mut spell)), 1 << 30)
            .unwrap();
    }
}

/// The median of three runs in seconds, and the most memory of any child so far in MB.
fn time_report(jobs: u32) -> (f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    write_history(folder.path(), jobs);
    let mut seconds = [(); 3].map(|()| {
        let (mut command, began) = (Command::new(env!("CARGO_BIN_EXE_stagger")), Instant::now());
        command.args(["report", "--since", "2001-01-01", "--state"]).arg(folder.path());
        assert!(
            command
                .arg("--html")
                .arg(folder.path().join("page.html"))
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        began.elapsed().as_secs_f64()
    });
    // SAFETY: zeros are a valid rusage, and the call writes to a live one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(page.contains(&format!("{jobs} of {jobs} tagged jobs")));
    (stagger::internal::median(&mut seconds), usage.ru_maxrss as f64 * 1024.0 / 1e6)
}

pub fn a_long_history() {
    let (seconds, megabytes) = time_report(100_000);
    let met = verdict(seconds < 5.0 && megabytes < 300.0);
    println!("100,000 jobs: {seconds:.2} s and {megabytes:.0} MB (targets 5 s and 300 MB): {met}");
    let (longer, megabytes) = time_report(1_000_000);
    let factor = longer / seconds;
    println!(
        "1,000,000 jobs: {longer:.2} s and {megabytes:.0} MB, {factor:.1} times as long (target 12): {}",
        verdict(factor <= 12.0)
    );
}
