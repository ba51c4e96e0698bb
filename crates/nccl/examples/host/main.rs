//! A stand-in for NCCL and a GPU, for tests and benchmarks.
//!
//! It loads the profiler that `NCCL_PROFILER_PLUGIN` names, and makes NCCL's calls to it from the
//! same threads as NCCL: the trainer's, which runs ahead, and a proxy for each communicator. A sleep
//! stands for computing. Its arguments are words such as `steps=20`:
//!
//! | word | meaning |
//! |---|---|
//! | `list`, `stage` | a file of calls in the format of aicb, and which of its pipeline stages to play |
//! | `steps`, `compute_ms`, `jitter`, `seed`, `begin` | the steps, their computing, and the Unix time to start at |
//! | `megabytes` | what one step is scaled to send |
//! | `hosts` | a ring of hosts to send TCP around; without it, a sleep stands for sending at `gbps` |
//! | `pause_every` | an evaluation and a checkpoint in turn, after so many steps |
//! | `abort_at` | the step in which the communicators are aborted and made anew |
//! | `graph=1` | CUDA's thread makes the trainer's calls, as when a graph is replayed |
//! | `pxn=1` | another process sends for this one |
//! | `ticks=1` | an empty line is printed after each step |
//! | `cost=1` | nothing sleeps, and the calls are timed |
//!
//! It prints one JSON object.

mod list;
mod plugin;
mod proxy;

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::mpsc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use list::{Call, List};
use plugin::Plugin;
use proxy::{Proxy, Wire};
use stagger_gate::tally::{KEY, Tally, mixed};

fn option<T: FromStr>(name: &str, default: T) -> T {
    let value =
        std::env::args().find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned()));
    value.map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}")))
}

fn sleep_until(time: Instant) {
    std::thread::sleep(time.saturating_duration_since(Instant::now()));
}

/// What the trainer queues on the GPU's stream.
enum Work {
    Compute(Duration),
    /// It starts the proxy's sends, and ends with them.
    Kernel(proxy::Kernel),
    Callback(Call, Proxy),
    /// It answers when the stream has come to it.
    Event(mpsc::Sender<Instant>),
}

fn gpu(stream: mpsc::Receiver<Work>) {
    let mut busy_until = Instant::now();
    for work in stream {
        let kernel = match work {
            Work::Compute(time) => {
                busy_until += time;
                continue;
            }
            Work::Event(done) => {
                sleep_until(busy_until);
                busy_until = Instant::now();
                done.send(busy_until).unwrap();
                continue;
            }
            Work::Kernel(kernel) => Some(kernel),
            Work::Callback(call, proxy) => proxy.queue(&call, false),
        };
        if let Some(kernel) = kernel {
            sleep_until(busy_until);
            kernel.run();
            busy_until = Instant::now();
        }
    }
}

struct Trainer {
    plugin: Plugin,
    wire: Wire,
    stream: mpsc::Sender<Work>,
    proxies: HashMap<String, Proxy>,
    replays: bool,
}

impl Trainer {
    /// Returns when the GPU was done with them.
    fn play(&mut self, calls: &[Call], compute: Duration, aborts: bool) -> Instant {
        let last_to_send = calls.iter().rposition(|call| call.nodes > 1);
        for (at, call) in calls.iter().enumerate() {
            self.stream.send(Work::Compute(compute.mul_f64(call.compute))).unwrap();
            let new = || Proxy::new(self.plugin, call, self.wire.clone());
            let proxy = self.proxies.entry(call.group.clone()).or_insert_with(new);
            let work = match self.replays {
                true => Some(Work::Callback(call.clone(), proxy.clone())),
                false => proxy.queue(call, aborts && Some(at) == last_to_send).map(Work::Kernel),
            };
            work.into_iter().for_each(|work| self.stream.send(work).unwrap());
        }
        let (done, event) = mpsc::channel();
        self.stream.send(Work::Event(done)).unwrap();
        event.recv().unwrap()
    }

    fn destroy(&mut self) {
        self.proxies.drain().for_each(|(_, proxy)| proxy.finalize());
    }
}

/// About normal, with a mean of 0 and a deviation of 1.
fn noise(seed: u64, step: u64) -> f64 {
    let uniform =
        |draw| ([seed, step, draw, 1, 2].into_iter().fold(1, mixed) >> 40) as f64 / 16_777_216.0;
    (0..12).map(uniform).sum::<f64>() - 6.0
}

fn main() {
    let plugin = Plugin::load();
    if option("serve", 0) == 1 {
        return proxy::serve(plugin);
    }
    let list =
        List::read(&option("list", String::new()), option("stage", 0), option("megabytes", 1.0));
    let (steps, seed): (u64, u64) = (option("steps", 10), option("seed", 0));
    if option("cost", 0) == 1 {
        return proxy::time_calls(plugin, &list.step, steps);
    }
    let key = std::env::var(KEY).map_or(0, |key| key.parse().unwrap());
    let path = std::env::var(stagger_gate::SLOT_FILE).unwrap_or_default();
    let tally = Tally::open(path.as_ref(), key).map(|found| found.0);

    let (stream, queued) = mpsc::channel();
    let gpu = std::thread::spawn(|| gpu(queued));
    let (wire, replays) = (Wire::new(), option("graph", 0) == 1);
    let mut trainer = Trainer { plugin, wire, stream, proxies: HashMap::new(), replays };
    let usual = Duration::from_secs_f64(option("compute_ms", 50.0) / 1e3);
    trainer.play(&list.start, Duration::ZERO, false);
    let begin = Duration::from_secs_f64(option("begin", 0.0));
    let phase = usual.mul_f64((mixed(mixed(1, seed), 1) >> 54) as f64 / 512.0);
    std::thread::sleep((begin + phase).saturating_sub(UNIX_EPOCH.elapsed().unwrap()));

    let (pause_every, abort_at): (u64, u64) = (option("pause_every", 0), option("abort_at", 0));
    let (mut steps_ms, mut gates, mut laps_ms) = (Vec::new(), Vec::new(), Vec::new());
    for step in 1..=steps {
        let began = trainer.play(&[], Duration::ZERO, false);
        let compute = usual.mul_f64((1.0 + option("jitter", 0.0) * noise(seed, step)).max(0.0));
        let ended = trainer.play(&list.step, compute, step == abort_at);
        steps_ms.push((ended - began).as_secs_f64() * 1e3);
        let rows = tally.iter().flat_map(|tally| &tally.rows);
        let heaviest = rows.filter(|row| row.cue.get() != 0).max_by_key(|row| row.lap_bytes.get());
        laps_ms.push(heaviest.map_or(0.0, |row| row.lap_ns.get() as f64 / 1e6));
        gates.push(tally.as_ref().map_or(0, |tally| tally.count.get()));
        if option("ticks", 0) == 1 {
            println!();
        }
        if step == abort_at {
            trainer.destroy();
        }
        if step.is_multiple_of(2 * pause_every) {
            trainer.play(&list.checkpoint(), 3 * usual, false);
        } else if step.is_multiple_of(pause_every) {
            trainer.play(&list.evaluation(), usual, false);
        }
    }
    trainer.destroy();
    let bytes = trainer.wire.bytes();
    drop(trainer);
    gpu.join().unwrap();
    if proxy::place() == 0 {
        println!(
            r#"{{"steps_ms":{steps_ms:?},"laps_ms":{laps_ms:?},"gates":{gates:?},"bytes":{bytes}}}"#
        );
    }
}
