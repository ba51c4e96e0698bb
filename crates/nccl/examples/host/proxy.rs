//! A communicator's proxy thread, and what it sends on.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use nccl_profiler_stagger::abi::{self, Event, Opaque};

use crate::list::Call;
use crate::plugin::Plugin;
use crate::{option, sleep_until};

const CHANNELS: usize = 2;
const CHUNK: usize = 32 << 10;
/// A chunk is sent only when the one so many before it has come from the previous rank.
const WINDOW: usize = 4;
const IN_PROGRESS: i32 = 19;
const SEND_GPU_WAIT: i32 = 8;

enum Medium {
    Sleep { gbps: f64, busy_until: Instant },
    Ring { next: TcpStream, previous: TcpStream, chunk: Vec<u8> },
    Pxn(Child),
    Nothing,
}

/// With the bytes that it has sent.
#[derive(Clone)]
pub struct Wire(Arc<Mutex<(Medium, usize)>>);

fn hosts() -> Vec<String> {
    option("hosts", String::new()).split_terminator(',').map(String::from).collect()
}

/// In the ring.
pub fn place() -> usize {
    let name = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    hosts().iter().position(|host| *host == name).unwrap_or(0)
}

fn ring(hosts: &[String]) -> Medium {
    let port = 23_500 + std::env::var("SLURM_LOCALID").map_or(0, |task| task.parse().unwrap());
    let listener = TcpListener::bind((&*hosts[place()], port)).unwrap();
    let address = (&*hosts[(place() + 1) % hosts.len()], port);
    let pause = |_: &_| std::thread::sleep(Duration::from_millis(50));
    let next = (0..600).find_map(|_| TcpStream::connect(address).inspect_err(pause).ok()).unwrap();
    next.set_nodelay(true).unwrap();
    // All ranks write a window before they read.
    let (room, level) = ((2 * WINDOW * CHUNK) as libc::c_int, libc::SOL_SOCKET);
    // SAFETY: it points to an int, which has four bytes.
    unsafe {
        libc::setsockopt(next.as_raw_fd(), level, libc::SO_SNDBUF, (&raw const room).cast(), 4)
    };
    Medium::Ring { next, previous: listener.accept().unwrap().0, chunk: vec![0; CHUNK] }
}

impl Wire {
    pub fn new() -> Self {
        let medium = if option("pxn", 0) == 1 {
            let mut other = Command::new(std::env::current_exe().unwrap());
            other.arg("serve=1").args(std::env::args().filter(|word| word.starts_with("gbps=")));
            other.env_remove(stagger_gate::SLOT_FILE).stdin(Stdio::piped()).stdout(Stdio::piped());
            // It ends with its input.
            #[allow(clippy::zombie_processes)]
            Medium::Pxn(other.spawn().unwrap())
        } else if hosts().is_empty() {
            Medium::Sleep { gbps: option("gbps", 1.0), busy_until: Instant::now() }
        } else {
            ring(&hosts())
        };
        Self(Arc::new(Mutex::new((medium, 0))))
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().unwrap().1
    }
}

impl Medium {
    fn send(&mut self, size: usize) {
        match self {
            Self::Ring { next, chunk, .. } => next.write_all(&chunk[..size]).unwrap(),
            Self::Sleep { gbps, busy_until } => {
                let time = Duration::from_secs_f64(size as f64 * 8e-9 / *gbps);
                *busy_until = Instant::now().max(*busy_until) + time;
            }
            _ => {}
        }
    }

    /// `is_last` says that no later chunk is on its way.
    fn complete(&mut self, size: usize, is_last: bool) {
        match self {
            Self::Ring { previous, chunk, .. } => previous.read_exact(&mut chunk[..size]).unwrap(),
            Self::Sleep { busy_until, .. } if is_last => sleep_until(*busy_until),
            Self::Sleep { busy_until, .. } => sleep_until(*busy_until - Duration::from_millis(1)),
            _ => {}
        }
    }
}

/// A collective, as its proxy sees it.
#[derive(Clone, Copy)]
struct Task {
    context: Opaque,
    handle: Opaque,
    peer: i32,
    bytes: usize,
    /// It is dropped halfway, and its events never stop.
    aborts: bool,
}

impl Task {
    /// Returns the bytes sent and the calls made.
    fn send(self, plugin: Plugin, medium: &mut Medium) -> (usize, usize) {
        let (Self { context, peer, bytes, .. }, chunks) = (self, self.bytes.div_ceil(CHUNK));
        let op = |channel: usize, is_send| {
            let steps = (chunks - channel).div_ceil(CHANNELS) as i32;
            let (pid, channel, chunk_size) = (0, channel as u8, CHUNK as i32);
            let op = abi::ProxyOp { pid, channel, peer, steps, chunk_size, is_send };
            plugin.start(context, abi::PROXY_OP, self.handle, Event { op })
        };
        let channels = 0..chunks.min(CHANNELS);
        let ops: Vec<[Opaque; 2]> =
            channels.map(|channel| [op(channel, 1), op(channel, 0)]).collect();
        ops.iter().for_each(|[send, _]| plugin.record(*send, IN_PROGRESS, 0));
        let mut open: VecDeque<(Opaque, usize)> = VecDeque::new();
        let mut sent = 0;
        for chunk in 0..if self.aborts { chunks / 2 } else { chunks } {
            let (number, [send, receive]) = ((chunk / CHANNELS) as i32, ops[chunk % CHANNELS]);
            let step = plugin.start(context, abi::PROXY_STEP, send, Event { step: number });
            plugin.stop(plugin.start(context, abi::PROXY_STEP, receive, Event { step: number }));
            let size = CHUNK.min(bytes - sent);
            // The network refuses the send once, and the size is that of an earlier one.
            for state in [SEND_GPU_WAIT, abi::SEND_PEER_WAIT, abi::SEND_PEER_WAIT] {
                plugin.record(step, state, CHUNK);
            }
            medium.send(size);
            plugin.record(step, abi::SEND_WAIT, size);
            sent += size;
            open.push_back((step, size));
            let left = if chunk + 1 == chunks { 0 } else { WINDOW - 1 };
            while open.len() > left {
                let (step, size) = open.pop_front().unwrap();
                medium.complete(size, open.is_empty());
                plugin.stop(step);
            }
        }
        ops.iter().flatten().filter(|_| !self.aborts).for_each(|&op| plugin.stop(op));
        (sent, 4 * ops.len() + 7 * chunks)
    }
}

/// The GPU's part of a collective.
pub struct Kernel {
    ready: mpsc::Sender<()>,
    done: mpsc::Receiver<()>,
}

impl Kernel {
    pub fn run(self) {
        self.ready.send(()).unwrap();
        self.done.recv().unwrap();
    }
}

type Posted = (Task, mpsc::Receiver<()>, mpsc::Sender<()>);

#[derive(Clone)]
pub struct Proxy {
    plugin: Plugin,
    context: Opaque,
    tasks: mpsc::Sender<Posted>,
    thread: Arc<std::thread::JoinHandle<()>>,
}

impl Proxy {
    pub fn new(plugin: Plugin, call: &Call, wire: Wire) -> Self {
        let (tasks, posted) = mpsc::channel::<Posted>();
        let thread = std::thread::spawn(move || {
            for (task, ready, done) in posted {
                ready.recv().unwrap();
                let (medium, all) = &mut *wire.0.lock().unwrap();
                *all += match medium {
                    Medium::Pxn(other) => ask(other, task),
                    _ => task.send(plugin, medium).0,
                };
                done.send(()).unwrap();
            }
        });
        Self { plugin, context: plugin.init(call.nodes, call.ranks), tasks, thread: thread.into() }
    }

    /// `None` for a call that sends nothing over the network.
    pub fn queue(&self, call: &Call, aborts: bool) -> Option<Kernel> {
        self.plugin.launch(self.context, call, |handle| {
            let (context, peer, bytes) = (self.context, call.peer, call.bytes);
            let task = Some(Task { context, handle, peer, bytes, aborts }).filter(|_| bytes > 0)?;
            let ((ready, data), (end, done)) = (mpsc::channel(), mpsc::channel());
            self.tasks.send((task, data, end)).unwrap();
            Some(Kernel { ready, done })
        })
    }

    pub fn finalize(self) {
        drop(self.tasks);
        Arc::into_inner(self.thread).unwrap().join().unwrap();
        self.plugin.finalize(self.context);
    }
}

fn ask(other: &mut Child, Task { context, handle, peer, bytes, .. }: Task) -> usize {
    writeln!(other.stdin.as_mut().unwrap(), "{context} {handle} {peer} {bytes}").unwrap();
    other.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    bytes
}

/// Sends for another process, with that one's contexts and handles.
pub fn serve(plugin: Plugin) {
    let (own, wire) = (plugin.init(2, 16), Wire::new());
    for line in BufReader::new(std::io::stdin()).lines() {
        let numbers: Vec<u64> = line.unwrap().split(' ').map(|it| it.parse().unwrap()).collect();
        let (context, handle, peer, bytes) =
            (numbers[0], numbers[1], numbers[2] as i32, numbers[3] as usize);
        let task = Task { context, handle, peer, bytes, aborts: false };
        task.send(plugin, &mut wire.0.lock().unwrap().0);
        println!();
    }
    plugin.finalize(own);
}

/// The time includes this program's own part of each call.
pub fn time_calls(plugin: Plugin, step: &[Call], steps: u64) {
    let step: Vec<_> = step.iter().filter(|call| call.bytes > 0).collect();
    let (context, began, mut calls) = (plugin.init(2, step[0].ranks), Instant::now(), 0);
    for call in (0..steps).flat_map(|_| &step) {
        let handle = plugin.launch(context, call, |handle| handle);
        let task = Task { context, handle, peer: call.peer, bytes: call.bytes, aborts: false };
        calls += 3 + task.send(plugin, &mut Medium::Nothing).1;
    }
    println!(r#"{{"call_ns":{}}}"#, began.elapsed().as_nanos() as f64 / calls as f64);
}
