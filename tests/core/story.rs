//! Builders that let a test read like its story.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use proptest::test_runner::{Config, RngSeed};
use stagger::internal::{
    Appraisal, Controller, Files, Learned, Occupancy, Offer, Policy, Request, Scenario, Scheduler,
    UnixTime, Verdict,
};
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2024), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// The command, with no Slurm in reach and none of the caller's variables.
pub fn stagger() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stagger"));
    command.env_clear().env("PATH", "/nonexistent");
    command
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub fn json(arguments: &[&str], file: &Path) -> serde_json::Value {
    serde_json::from_str(&stdout(stagger().args(arguments).arg(file).arg("--json"))).unwrap()
}

/// The message of a command that must fail with status 1.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert_eq!((status.code(), stdout.len()), (Some(1), 0));
    String::from_utf8(stderr).unwrap()
}

/// Leaves `a`, `b` and so on under one root, with the nodes `a1`, `a2` and so on. Nodes and uplinks
/// all carry 50 Gbit/s.
#[derive(Clone, Debug)]
pub struct Story {
    pub topology: String,
    pub settings: String,
    jobs: String,
}

impl Story {
    pub fn leaves(count: u8, size: usize) -> Self {
        let names: Vec<String> = (0..count).map(|at| char::from(b'a' + at).into()).collect();
        let leaves = names.iter().map(|name| format!("SwitchName={name} Nodes={name}[1-{size}]\n"));
        let root = format!("SwitchName=root Switches={}\n", names.join(","));
        Self {
            topology: leaves.chain([root]).collect(),
            settings: format!("[fabric]\nnode_gbps = 50\noversubscription = {size}\n"),
            jobs: String::new(),
        }
    }

    /// More lines, which continue the `[fabric]` table.
    pub fn set(mut self, lines: &str) -> Self {
        self.settings += &format!("{lines}\n");
        self
    }

    /// A model whose iteration ends in one burst at full rate.
    pub fn model(self, name: &str, period_ms: u32, burst_ms: u32) -> Self {
        let start_ms = period_ms - burst_ms;
        self.set(&format!(
            "[models.{name}]\nperiod_ms = {period_ms}\n\
             bursts = [{{ start_ms = {start_ms}, length_ms = {burst_ms}, gbps = 50 }}]"
        ))
    }

    /// Jobs are named `j0`, `j1` and so on.
    pub fn job(mut self, lines: &str) -> Self {
        let number = self.jobs.matches("[[jobs]]").count();
        self.jobs += &format!("[[jobs]]\nname = \"j{number}\"\n{lines}\n");
        self
    }

    pub fn on(self, model: &str, nodes: &str) -> Self {
        self.job(&format!("model = \"{model}\"\nnodes = \"{nodes}\""))
    }

    pub fn wanting(self, model: &str, count: usize) -> Self {
        self.job(&format!("model = \"{model}\"\ncount = {count}"))
    }

    /// The scenario is its stagger.toml.
    pub fn folder(&self) -> Folder {
        let text = [&*self.settings, &self.jobs].concat();
        Folder::with(&[("topology.conf", &self.topology), ("stagger.toml", &text)])
    }

    #[track_caller]
    pub fn scenario(&self) -> Scenario {
        Scenario::load(&self.folder().path("stagger.toml")).unwrap()
    }

    /// It has synced, and found no job running.
    pub fn controller(&self) -> Controller {
        let files = Files::load(&self.folder().path("topology.conf"), None).unwrap();
        let mut controller = Controller::new(files.site(&[]).unwrap(), Learned::default());
        controller.begin_sync();
        controller.finish_sync(UnixTime::from_ms(0));
        controller
    }

    #[track_caller]
    pub fn plan(&self, policy: Policy) -> Scheduler {
        stagger::internal::all_at_once(&self.scenario(), Some(policy)).unwrap().scheduler
    }
}

/// Two jobs across the same two leaves. Each is a period and a burst.
pub fn pair(a: (u32, u32), b: (u32, u32)) -> Story {
    let story = Story::leaves(2, 3).model("x", a.0, a.1).model("y", b.0, b.1);
    story.on("x", "a1,b1").on("y", "a2,b2")
}

pub fn verdicts(scheduler: &Scheduler) -> Vec<Verdict> {
    (0..).map_while(|id| scheduler.job(id)).map(|job| job.verdict).collect()
}

/// A job's nodes in rank order.
pub fn nodes(scheduler: &Scheduler, id: u32) -> String {
    scheduler.cluster().fabric.tree.hostlist(&scheduler.job(id).unwrap().nodes)
}

/// A copy of who is on which link.
pub fn occupancy(scheduler: &Scheduler) -> Occupancy {
    let mut occupancy = Occupancy::new(scheduler.cluster().fabric.link_count());
    scheduler.jobs().for_each(|(id, job)| occupancy.insert(id, job.clone()));
    occupancy
}

/// The candidates for a job of a model, each as a hostlist with its appraisal, the best first.
pub fn ranking(
    scheduler: &mut Scheduler,
    model: &str,
    stock: &str,
    free: &str,
) -> Vec<(String, Option<Appraisal>)> {
    let cluster = scheduler.cluster().clone();
    let tree = &cluster.fabric.tree;
    let [stock, free] = [stock, free].map(|list| tree.resolve(list).unwrap());
    let offer = Offer { stock: Some(stock.clone()), ..Offer::plain(stock.len(), free) };
    let model = cluster.config.models.get(model).map(|model| &**model);
    let answer = scheduler.offer(Request::new(model, Policy::DEFAULT), &offer);
    answer.candidates().unwrap().iter().map(|it| (tree.hostlist(&it.nodes), it.appraisal)).collect()
}
