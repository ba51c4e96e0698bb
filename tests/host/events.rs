//! Any bytes, read as a history of slurmctld: loads, offers, starts, reports, ends and restarts in
//! any order, with values at the edges of their bounds. Each step checks what must always hold.

use std::collections::BTreeSet;

use stagger::internal::gate::{stagger_gate_free, stagger_gate_new, stagger_gate_wait};

use stagger::internal::Reason;

use super::sites::{hosts, node, pods};
use super::{Host, Job, Node, Offer, c, ok};

const MAX_EVENTS: usize = 60;
const MAX_RUNNING: usize = 600;
const OTHERS_WORDS: &str = "another plugin's words";

const TAGS: [&str; 19] = [
    "model:fast",
    "model:slow",
    "model:auto",
    "model:bert",
    "model:gpt2",
    "model:dlrm",
    "",
    "model:gpt3",
    "model:busy",
    "model:dense",
    "model:tiny",
    "model:long",
    "model:nobody",
    "model:vgg16,spread",
    "MODEL:Fast",
    "model:",
    "model:fast stagger:movable",
    "model:dense stagger:movable",
    "model:slow stagger:movable stagger:nowait",
];
const POLICIES: [&str; 10] = [
    "stagger",
    "stagger",
    "cassini",
    "slurm",
    "titan",
    "sjf-bco",
    "zone",
    "zone+stagger",
    "slurm+cassini",
    "titan+order",
];
const COUNTS: [u32; 10] = [2, 3, 1, 4, 8, 0, 13, 64, 1000, u32::MAX];
const PERIODS_MS: [f64; 10] =
    [40.0, 41.0, 80.0, 5.0, 600_000.0, 211.0, 216.0, 4.9, 1e300, 59_999.9];
const SHARES: [f64; 7] = [0.45, 0.1, 1.0, 0.0, 1e-9, 0.999_999, 1e-300];
const RATES_GBPS: [f64; 7] = [50.0, 1e5, 1e-6, 400.0, 1.0, 0.0, 1e6];

/// Past its end it gives zeros, which choose the most ordinary value.
struct Draw<'a>(&'a [u8]);

impl Draw<'_> {
    fn below(&mut self, count: usize) -> usize {
        let bytes = self.bytes(if count > 256 { 2 } else { 1 });
        bytes.iter().fold(0, |all, &byte| all << 8 | usize::from(byte)) % count.max(1)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    fn of<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }

    fn bytes(&mut self, count: usize) -> &[u8] {
        self.0.split_off(..count.min(self.0.len())).unwrap()
    }

    /// A few bytes, perhaps repeated past every limit.
    fn text(&mut self) -> Vec<u8> {
        let (length, times) = (self.below(24), self.of(&[1, 1, 40, 3000]));
        self.bytes(length).repeat(times)
    }
}

/// Also returns its number of nodes.
fn topology(draw: &mut Draw) -> (String, usize) {
    let [count, leaves, size] =
        draw.of(&[[1, 2, 4], [1, 4, 8], [2, 2, 2], [4, 8, 16], [1, 1, 3], [1, 64, 1], [2, 16, 64]]);
    let more = draw.of(&["", "", "", "SwitchName=rail Nodes=n[0-2]\n", "SwitchName=s0 Nodes=[\n"]);
    (pods(count, leaves, size) + more, count * leaves * size)
}

fn model(name: &str, period_ms: f64, count: usize, traffic: &str) -> String {
    let step_ms = period_ms / count as f64;
    let burst = |at: usize| {
        let (start_ms, length_ms) = ((at as f64 + 0.55) * step_ms, 0.44 * step_ms);
        format!("{{ start_ms = {start_ms:?}, length_ms = {length_ms:?}, gbps = 50{traffic} }}")
    };
    let bursts: Vec<String> = (0..count).map(burst).collect();
    format!("[models.{name}]\nperiod_ms = {period_ms:?}\nbursts = [{}]\n", bursts.join(", "))
}

fn settings(draw: &mut Draw) -> String {
    let choices: [&[&str]; 14] = [
        &["", "", "", "", "", "mode = 'observe'", "paused = true", "no such key"],
        &["[fabric]"],
        &["node_gbps = 50", "node_gbps = 400", "", "node_gbps = 0.001", "node_gbps = 100000"],
        &["oversubscription = 4", "oversubscription = 64", "", "oversubscription = 1000"],
        &["", "", "routing = 'ecmp'", "routing = 'ecmp'\nuplinks = 64"],
        &["", "[[fabric.override]]\nlevel = 1\noversubscription = 8"],
        &["", "[partitions.other]\npolicy = 'cassini'", "[partitions.other]\nmode = 'observe'"],
        &["", "[priority]\nrule = 'network'", "[priority]\nrule = 'shortest'"],
        &["", "[[classes]]\ndscp = 26\n[[classes]]\ndscp = 10"],
        &[
            "",
            "[[rules]]\nname = '*a*a*a*b'\nmodel = 'auto'",
            "[[rules]]\npartition = '*'\nmodel = 'fast'",
        ],
        &["", "[placement]\nbackground = 1", "[placement]\nbackground = 0\ncandidates = 1"],
        &["", "[pacing]\nprecision_degrees = 1", "[pacing]\nmax_padding = 1\nmin_gain = 0"],
        &["", "[waiting]\nmax_share = 1", "[waiting]\nmax_s = 60"],
        &[
            "",
            "[moving]\nenabled = true",
            "[moving]\nenabled = true\nrestart_s = 0\nmax_at_once = 64",
        ],
    ];
    let policy = format!("policy = '{}'\n", draw.of(&POLICIES));
    let lines = choices.map(|lines| format!("{}\n", draw.of(lines)));
    let models = [
        model("fast", 40.0, 1, ""),
        model("slow", 200.0, 2, ", pattern = 'halving-doubling'"),
        model("busy", 64.0, 64, ""),
        model("dense", 100.0, 8, ", pattern = 'all-to-all', group = 4, stride = 2"),
        model("tiny", 5.0, 1, ", pattern = 'parameter-server'"),
        model("long", 600_000.0, 1, ", pattern = 'tree'"),
    ];
    policy + &lines.concat() + &models.concat()
}

struct History<'a> {
    host: Host,
    draw: Draw<'a>,
    nodes: usize,
    last_id: u32,
}

/// Returns the host, which knows what the calls cost.
pub fn play(bytes: &[u8]) -> Host {
    let mut draw = Draw(bytes);
    let (topology, nodes) = topology(&mut draw);
    let host = Host::new(&topology, &settings(&mut draw));
    let mut history = History { host, draw, nodes, last_id: 0 };
    for _ in 0..MAX_EVENTS {
        if !history.draw.0.is_empty() {
            history.step();
        }
    }
    history.check_pause();
    history.host
}

impl History<'_> {
    fn step(&mut self) {
        match self.draw.below(27) {
            0..=2 => self.start(1),
            3 => {
                let count = self.draw.of(&[3, 9, 70, 200]);
                self.start(count)
            }
            4..=6 => self.offer(),
            7..=9 => self.report(),
            10 => self.meddle(),
            11 => _ = self.any_job().map(|id| self.check_end(id)),
            12 => _ = self.any_job().map(|id| self.host.running.remove(&id)),
            13..=15 => self.sync(),
            16..=18 => {
                self.sync();
                (0..self.draw.of(&[1, 3, 12])).for_each(|_| _ = self.host.work());
            }
            19 => self.ask(),
            20 => {
                let now_ms = self.host.now_ms;
                let later = |ms| now_ms.saturating_add(ms);
                let times = [later(60_000), later(1_000_000), later(2000), now_ms / 2, 0, u64::MAX];
                self.host.now_ms = self.draw.of(&times);
            }
            21 => {
                self.host.tend();
                assert!(self.host.log().iter().all(|line| !line.contains(char::is_control)));
            }
            22 => {
                if self.draw.one_in(3) {
                    let (text, nodes) = topology(&mut self.draw);
                    self.host.write("topology.conf", &text);
                    self.nodes = nodes;
                }
                self.host.configure(&settings(&mut self.draw));
            }
            24.. => self.step_moves(),
            23 => {
                self.host.restart();
                _ = !self.draw.one_in(8) && self.host.load();
                pass_a_gate();
            }
        }
    }

    fn any_job(&mut self) -> Option<u32> {
        self.host.running.keys().nth(self.draw.below(self.host.running.len())).copied()
    }

    fn new_job(&mut self) -> Job {
        let draw = &mut self.draw;
        self.last_id += 1;
        // A requeued job starts again under its id.
        let id =
            if draw.one_in(16) { draw.of(&[1, 0, 0x03ff_ffff, u32::MAX]) } else { self.last_id };
        Job {
            user: draw.of(&[1000, 1001, 0, u32::MAX]),
            partition: c(draw.of(&["main", "main", "other", "", "main,other"])),
            name: c("a".repeat(draw.of(&[1, 0, 1024, 100_000]))),
            shape: c(draw.of(&["", "gres:gpu:8"])),
            min_nodes: draw.of(&COUNTS),
            gpus: if draw.one_in(4) { draw.of(&COUNTS) } else { 0 },
            limit_s: draw.of(&[3600, 0, 1, u32::MAX]),
            waited_s: draw.of(&[0, 600, u32::MAX]),
            pinned: draw.one_in(16),
            system_comment: c(draw.of(&["", OTHERS_WORDS])).into(),
            ..Job::new(id, draw.of(&TAGS), "")
        }
    }

    /// So many jobs of one kind, side by side.
    fn start(&mut self, count: usize) {
        let (kind, nodes) = (self.new_job(), self.nodes);
        let (first, stride) =
            (self.draw.below(nodes), self.draw.of(&[nodes / 2, 1, 3, nodes / 4, 17]));
        let size = (self.draw.of(&COUNTS) as usize).min(nodes).min(40_000 / count);
        let odd = ["n[0-999999999]", "n0,n0", "stranger,n1", "n[", "n[0-65535]x[0-65535]"];
        let odd = self.draw.one_in(16).then(|| self.draw.of(&odd));
        for at in 0..count.min(MAX_RUNNING.saturating_sub(self.host.running.len())) {
            let own: BTreeSet<_> =
                (0..size).map(|rank| (first + at + rank * stride) % nodes).collect();
            self.last_id += 1;
            let id = if at == 0 { kind.id } else { self.last_id };
            let nodes = c(odd.map_or_else(|| hosts(own), String::from));
            self.check_start(Job { id, nodes, ..kind.clone() });
        }
    }

    fn offer(&mut self) {
        let job = self.new_job();
        let draw = &mut self.draw;
        let (first, step) = (draw.below(self.nodes), draw.of(&[1, 1, 2, 5]));
        let (wanted, asked) = (job.min_nodes as usize, job.gpus > 0 || !draw.one_in(3));
        let (weights, gpus) = (draw.of(&[1, 1, 2]), draw.of(&[8, 0, 1, 64, u32::MAX]));
        let stranger = draw.one_in(16).then_some(self.nodes).or(draw.one_in(16).then_some(first));
        let numbers: Vec<usize> = (first / 2..self.nodes).step_by(step).chain(stranger).collect();
        let describe = |(at, &number): (usize, &usize)| Node {
            weight: [u64::MAX, 0][at % weights],
            chosen: asked && at < wanted,
            gpus,
            free_gpus: if job.gpus > 0 && at % 3 == 0 { gpus / 2 } else { gpus },
            ..node(number)
        };
        let offer = Offer {
            nodes: numbers.iter().enumerate().map(describe).collect(),
            wanted,
            max_leaves: draw.of(&[0, 0, 1, 2, usize::MAX]),
            refusals: draw.of(&[0, 0, 1, usize::MAX]),
        };
        let stocks: Vec<usize> = (0..numbers.len()).filter(|&at| offer.nodes[at].chosen).collect();
        let taken =
            self.host.offer(&job, &offer).inspect(|taken| check_choice(&job, &offer, taken));
        let own: BTreeSet<_> = taken.unwrap_or(stocks).iter().map(|&at| numbers[at]).collect();
        if self.host.running.len() < MAX_RUNNING && !self.draw.one_in(4) {
            self.check_start(Job { nodes: c(hosts(own)), ..job });
        }
    }

    /// By one job, or by all at once.
    fn report(&mut self) {
        let only = self.any_job().filter(|_| !self.draw.one_in(4));
        let draw = &mut self.draw;
        let (period_ms, count) = (draw.of(&PERIODS_MS), draw.of(&[1, 2, 8, 0, 9]));
        let step_ms = period_ms / f64::from(count.max(1));
        let burst = |at| {
            let share = draw.of(&SHARES);
            [(f64::from(at) + 1.0 - share) * step_ms, share * step_ms, draw.of(&RATES_GBPS)]
        };
        let bursts: Vec<_> = (0..count).map(burst).collect();
        let jitter = draw.of(&[0.03, 0.0, 1.0, 1e-300]);
        for job in self.host.running.values_mut().filter(|job| only.is_none_or(|id| id == job.id)) {
            job.report(period_ms, jitter, &bursts);
        }
    }

    /// What an owner or an operator may do to a running job.
    fn meddle(&mut self) {
        let Some(id) = self.any_job() else { return };
        let (job, draw) = (self.host.job(id), &mut self.draw);
        match draw.below(8) {
            0 => job.suspended ^= true,
            1 => job.comment = c([draw.of(&TAGS).as_bytes(), &draw.text()].concat()),
            2 => job.extra = std::mem::replace(&mut job.comment, c(draw.of(&TAGS))),
            3 => job.nodes = c(hosts(0..draw.below(self.nodes))),
            4 => job.name = c(draw.text()),
            5 => _ = job.system_comment.replace(c([b"stagger:v1:", &*draw.text()].concat())),
            _ => {
                let text = job.system_comment.take().to_string_lossy().into_owned();
                let numbers: Vec<_> =
                    text.split_inclusive(|it: char| !it.is_ascii_digit()).collect();
                let starts = |at: &usize| numbers[*at].starts_with(|it: char| it.is_ascii_digit());
                let places: Vec<_> = (0..numbers.len()).filter(starts).collect();
                let mut parts: Vec<String> = numbers.iter().map(|part| part.to_string()).collect();
                if let Some(&at) = places.get(draw.below(places.len())) {
                    let rest = numbers[at].trim_start_matches(|it: char| it.is_ascii_digit());
                    parts[at] =
                        draw.of(&["0", "1", "65535", "3600000", "4294967295"]).to_owned() + rest;
                }
                job.system_comment.replace(c(parts.concat()));
            }
        }
    }

    fn sync(&mut self) {
        let (yields, busy) = (!self.draw.one_in(8), self.draw.one_in(2));
        self.host.sync_due();
        self.host.sync_around(yields, |host| {
            if let Some(&id) = host.running.keys().next_back().filter(|_| busy) {
                let job = host.end(id);
                host.start(Job { id: id.wrapping_add(1 << 20), ..job });
            }
        });
    }

    fn step_moves(&mut self) {
        self.sync();
        self.host.now_ms = self.host.now_ms.saturating_add(self.draw.of(&[7000, 1000, 200_000]));
        let draw = &mut self.draw;
        let nodes = Vec::from_iter((draw.below(self.nodes) / 2..=self.nodes).map(node));
        let (whereabouts, restarts) = (draw.of(&[1, 1, 1, 0, 2, 3, 9]), draw.of(&[0, 0, 1]));
        for hold in self.host.step_moves(&nodes, whereabouts, restarts, draw.one_in(3)) {
            assert!(hold.is_sorted_by(|a, b| a < b) && hold.last() < Some(&nodes.len()));
        }
    }

    fn ask(&mut self) {
        let job = self.new_job();
        self.host.leave_to_stock(&job, self.draw.of(&COUNTS));
        for more in 0..self.draw.of(&[1, 50]) {
            let job = Job { min_nodes: job.min_nodes.saturating_add(more), ..job.clone() };
            assert!(self.host.priority(&job).is_none_or(|addition| addition <= 1000));
        }
    }

    fn check_start(&mut self, job: Job) {
        let theirs = job.system_comment.borrow().to_bytes().to_vec();
        let job = self.host.start(job);
        assert!(job.system_comment.borrow().to_bytes().starts_with(&theirs));
        let is_of_plan = |name: &String| job.token().is_some() || name != "STAGGER_UNKNOWN_MODEL";
        let is_active = job.token().is_some_and(|token| token.reason != Reason::Observed);
        assert_eq!(is_active, job.variables.borrow().keys().any(is_of_plan));
        if let Some(token) = job.token() {
            assert!(token.job == job.id && token.lease.is_none_or(|lease| lease.slot.is_sound()));
        }
    }

    fn check_end(&mut self, id: u32) {
        let theirs =
            |job: &Job| job.system_comment.borrow().to_string_lossy().contains(OTHERS_WORDS);
        let before = theirs(self.host.job(id));
        assert_eq!(theirs(&self.host.end(id)), before);
    }

    /// Whatever went before, the pause takes every slot away.
    fn check_pause(&mut self) {
        self.host.write("topology.conf", &pods(1, 2, 4));
        assert!(self.host.configure("paused = true\n[partitions.main]\nmode = 'active'"));
        self.host.sync();
        for job in self.host.running.values() {
            assert_eq!(job.token().and_then(|token| token.lease), None);
        }
    }
}

/// Distinct nodes of the offer, and as many of each weight as stock would give.
fn check_choice(job: &Job, offer: &Offer, taken: &[usize]) {
    let names: BTreeSet<_> = taken.iter().map(|&at| &offer.nodes[at].name).collect();
    assert!(names.len() == taken.len() && !taken.is_empty() && !job.pinned);
    let mut stocks: Vec<u64> =
        offer.nodes.iter().filter(|it| it.chosen).map(|it| it.weight).collect();
    let mut ours: Vec<u64> = taken.iter().map(|&at| offer.nodes[at].weight).collect();
    stocks.sort_unstable();
    ours.sort_unstable();
    match (job.gpus, stocks.is_empty()) {
        (0, true) => assert_eq!(taken.len(), offer.wanted),
        (0, false) => assert_eq!(ours, stocks),
        _ => assert!(ours.iter().all(|weight| stocks.contains(weight))),
    }
}

/// Outside `stagger run` it returns at once.
fn pass_a_gate() {
    let mut gate = std::ptr::null_mut();
    // SAFETY: the gate is made, used and freed, in that order.
    unsafe {
        assert!(ok(stagger_gate_new(&mut gate)) && ok(stagger_gate_wait(gate)));
        stagger_gate_free(gate);
    }
}
