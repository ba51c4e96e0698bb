//! Stands where slurmctld does: it keeps a job table, drives the core through the C API as the
//! shims do, and notes what each call costs. Tests, benchmarks and the fuzzer share it.
#![allow(dead_code)]

pub mod counting;
pub mod dumps;
pub mod events;
mod job;
mod levers;
pub mod sites;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

pub use job::{Job, c};
use stagger::internal::StaggerResult;
use stagger::internal::core::*;
use stagger::internal::job::*;
use stagger::internal::logging::stagger_log_drain;
use stagger::internal::moves::{stagger_job_offer_or_wait, stagger_sync_run};
use tempfile::TempDir;

const SLURM_24_11: u32 = 0x18_0b_05;

/// The most that one call took, or one hold of the lock in a sync; and the time of all together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub longest: Duration,
    pub bytes: usize,
    pub total: Duration,
}

/// What the core's callers do. All but the last three hold Slurm's locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Sync,
    Offer,
    Start,
    End,
    Priority,
    Move,
    Load,
    Work,
    Tend,
}

pub struct Host {
    core: *mut StaggerCore,
    pub folder: TempDir,
    pub now_ms: u64,
    pub running: BTreeMap<u32, Job>,
    pub costs: RefCell<BTreeMap<Call, Cost>>,
}

/// What Slurm offers a job. A node is its name, and how the shim describes it.
#[derive(Default)]
pub struct Offer {
    pub nodes: Vec<Node>,
    pub wanted: usize,
    pub max_leaves: usize,
    /// Stock refuses so many proposals before it takes one.
    pub refusals: usize,
}

#[derive(Clone, Default)]
pub struct Node {
    pub name: CString,
    pub weight: u64,
    pub chosen: bool,
    pub gpus: u32,
    pub free_gpus: u32,
}

fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[track_caller]
fn ok(result: StaggerResult) -> bool {
    assert!(!matches!(result, StaggerResult::Panic | StaggerResult::Null), "{result:?}");
    result == StaggerResult::Ok
}

fn new_core() -> *mut StaggerCore {
    let mut core = std::ptr::null_mut();
    // SAFETY: there is room for the pointer.
    assert!(ok(unsafe { stagger_core_new(&mut core) }));
    // The core's hook would put a failed assertion into its log.
    drop(std::panic::take_hook());
    core
}

impl Host {
    /// With its files loaded, and no jobs.
    pub fn new(topology: &str, settings: &str) -> Self {
        let mut host = Self {
            core: new_core(),
            folder: tempfile::tempdir().unwrap(),
            now_ms: 1_800_000_000_000,
            running: BTreeMap::new(),
            costs: RefCell::default(),
        };
        host.write("slurm.conf", "ClusterName=test\nPartitionName=main\nPartitionName=other\n");
        host.write("topology.conf", topology);
        host.configure(settings);
        host.sync();
        host
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub fn metrics(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("stagger/metrics.prom")).unwrap()
    }

    fn costing<T>(&self, call: Call, body: impl FnOnce() -> T) -> T {
        let (began, asked) = (thread_time(), counting::counts().asked);
        let result = body();
        let (time, bytes) = (thread_time() - began, counting::counts().asked - asked);
        let mut costs = self.costs.borrow_mut();
        let cost = costs.entry(call).or_default();
        (cost.longest, cost.bytes) = (cost.longest.max(time), cost.bytes.max(bytes));
        cost.total += time;
        result
    }

    /// Replaces stagger.toml and reconfigures. Returns whether the files are good.
    pub fn configure(&mut self, settings: &str) -> bool {
        self.write("stagger.toml", settings);
        self.load()
    }

    pub fn load(&self) -> bool {
        let paths = [&self.folder.path().join("slurm.conf"), self.folder.path()];
        let [conf, state] = paths.map(|path| c(path.as_os_str().as_bytes()));
        // SAFETY: the core is live, and the strings outlive the call.
        let load = || unsafe {
            stagger_core_load(self.core, conf.as_ptr(), state.as_ptr(), SLURM_24_11, self.now_ms)
        };
        ok(self.costing(Call::Load, load))
    }

    /// The job table and the state folder stay. The new core is not loaded yet.
    pub fn restart(&mut self) {
        // SAFETY: the old core is not used again.
        unsafe { stagger_core_free(std::mem::replace(&mut self.core, new_core())) };
    }

    pub fn start(&mut self, job: Job) -> &Job {
        // SAFETY: the core is live, and the job outlives the call.
        ok(self.costing(Call::Start, || unsafe {
            stagger_job_start(self.core, &job.view(), self.now_ms)
        }));
        let id = job.id;
        self.running.insert(id, job);
        &self.running[&id]
    }

    pub fn end(&mut self, id: u32) -> Job {
        let job = self.running.remove(&id).unwrap();
        // SAFETY: the core is live, and the job outlives the call.
        ok(self.costing(Call::End, || unsafe { stagger_job_end(self.core, &job.view()) }));
        job
    }

    pub fn job(&mut self, id: u32) -> &mut Job {
        self.running.get_mut(&id).unwrap()
    }

    pub fn sync(&mut self) {
        self.sync_around(true, |_| {});
    }

    /// `between` runs whenever the lock is let go. A caller of the first ABI never `yields`.
    pub fn sync_around(&mut self, yields: bool, mut between: impl FnMut(&mut Self)) {
        let core = self.core;
        // SAFETY: the core is live.
        if !ok(self.costing(Call::Sync, || unsafe { stagger_sync_begin(core) })) {
            return;
        }
        let mut ids = self.running.keys().copied().collect::<Vec<_>>().into_iter();
        loop {
            // SAFETY: the core is live, and each job outlives its call.
            let slice = || unsafe {
                for job in ids.by_ref().filter_map(|id| self.running.get(&id)) {
                    ok(match yields {
                        true => stagger_sync_run(core, &job.view(), levers::RUN, self.now_ms),
                        false => stagger_sync_job(core, &job.view(), self.now_ms),
                    });
                    if yields && ok(stagger_sync_yield(core)) {
                        return true;
                    }
                }
                ok(stagger_sync_end(core, self.now_ms));
                false
            };
            if !self.costing(Call::Sync, slice) {
                return;
            }
            between(self);
        }
    }

    pub fn sync_due(&self) -> bool {
        // SAFETY: the core is live.
        ok(unsafe { stagger_sync_due(self.core, self.now_ms) })
    }

    /// Returns whether there was work.
    pub fn work(&self) -> bool {
        // SAFETY: the core is live.
        ok(self.costing(Call::Work, || unsafe { stagger_core_work(self.core) }))
    }

    pub fn tend(&self) {
        // SAFETY: the core is live.
        ok(self.costing(Call::Tend, || unsafe { stagger_core_tend(self.core, self.now_ms) }));
    }

    /// What the worker does in a minute.
    pub fn settle(&mut self) {
        for _ in 0..3 {
            self.now_ms += 20_000;
            self.sync();
            while self.work() {}
        }
        self.sync();
        self.tend();
    }

    /// The lines of every core in this process.
    pub fn log(&self) -> Vec<String> {
        unsafe extern "C" fn keep(context: *mut c_void, _: bool, line: *const c_char) {
            // SAFETY: the context is the list below, and the core passes a C string.
            let (lines, line) =
                unsafe { (&mut *context.cast::<Vec<String>>(), CStr::from_ptr(line)) };
            lines.push(line.to_string_lossy().into());
        }
        let mut lines = Vec::<String>::new();
        // SAFETY: `keep` takes this context.
        ok(unsafe { stagger_log_drain(Some(keep), (&raw mut lines).cast()) });
        lines
    }

    pub fn priority(&self, job: &Job) -> Option<u32> {
        let mut addition = 0;
        // SAFETY: the core is live, and the job and the number outlive the call.
        let ask = || unsafe { stagger_job_priority(self.core, &job.view(), &mut addition) };
        ok(self.costing(Call::Priority, ask)).then_some(addition)
    }

    pub fn leave_to_stock(&self, job: &Job, cause: u32) {
        // SAFETY: the core is live, and the job outlives the call.
        ok(unsafe { stagger_job_left_to_stock(self.core, &job.view(), cause) });
    }

    /// The places in the offer of the nodes that the job gets; `None` if stock's choice stands.
    pub fn offer(&self, job: &Job, offer: &Offer) -> Option<Vec<usize>> {
        type Talk = (usize, Vec<Vec<usize>>);
        unsafe extern "C" fn accept(
            context: *mut c_void,
            first: *const usize,
            count: usize,
        ) -> bool {
            // SAFETY: the context is the pair below, and the core passes so many indices.
            let ((refusals, heard), indices) =
                unsafe { (&mut *context.cast::<Talk>(), std::slice::from_raw_parts(first, count)) };
            heard.push(indices.to_vec());
            heard.len() > *refusals
        }
        let nodes: Vec<_> = offer.nodes.iter().map(Node::view).collect();
        let (mut talk, asked) =
            ((offer.refusals, Vec::new()) as Talk, nodes.iter().any(|it| it.chosen));
        let given = StaggerOffer {
            nodes: nodes.as_ptr(),
            node_count: nodes.len(),
            wanted: offer.wanted,
            max_nodes: offer.wanted,
            max_leaves: offer.max_leaves,
            context: (&raw mut talk).cast(),
            accept: Some(accept),
        };
        // SAFETY: the core is live, and the job and the offer outlive the calls.
        let ask = || unsafe {
            ok(stagger_job_steered(self.core, &job.view(), asked))
                && ok(match asked {
                    true => stagger_job_offer_or_wait(self.core, &job.view(), &given, self.now_ms),
                    false => stagger_job_offer(self.core, &job.view(), &given),
                })
        };
        self.costing(Call::Offer, ask).then(|| talk.1.pop().expect("OK means that one was taken"))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the core is not used again.
        unsafe { stagger_core_free(self.core) };
    }
}
