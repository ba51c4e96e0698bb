//! How fast this node sends, by its ports' byte counters.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use itertools::Itertools;

use crate::profile::activity::Stretch;

/// The bytes that it has sent, and whether it has a route.
type Device = (u64, bool);

pub struct Counters {
    /// How many devices the job's traffic is divided among.
    pub adapters: u32,
    /// Unlike sysfs, it follows this process's network namespace.
    ethernet: Option<File>,
    /// The devices that have an IPv4 route, which the members of a bond or a bridge do not.
    routed: Vec<String>,
    /// RDMA bypasses the former.
    infiniband: Vec<File>,
    last: Option<(f64, Vec<Device>, u64)>,
    buffer: Vec<u8>,
}

impl Counters {
    pub fn open() -> Self {
        Self::at(Path::new("/proc/self/net/dev"), Path::new("/sys/class/infiniband"))
    }

    pub fn at(devices: &Path, adapters: &Path) -> Self {
        let inside = |folder: &Path| {
            std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let ports = inside(adapters).flat_map(|adapter| inside(&adapter.join("ports")));
        let infiniband = ports
            .filter_map(|port| File::open(port.join("counters/port_xmit_data")).ok())
            .collect();
        let routes = std::fs::read_to_string(devices.with_file_name("route")).unwrap_or_default();
        let routed = routes.lines().filter_map(|line| line.split_whitespace().next());
        Self {
            adapters: 1,
            ethernet: File::open(devices).ok(),
            routed: routed.unique().map(str::to_owned).collect(),
            infiniband,
            last: None,
            buffer: vec![0; 1 << 16],
        }
    }

    /// What was sent since the last call: by all InfiniBand ports together, or if that is more, by
    /// the busiest other device for each adapter. A sum of all would count a bond's bytes twice.
    pub fn sample(&mut self, now_ms: f64) -> Option<Stretch> {
        fn text<'a>(file: &File, buffer: &'a mut [u8]) -> &'a str {
            let mut length = 0;
            while let Ok(more @ 1..) = file.read_at(&mut buffer[length..], length as u64) {
                length += more;
            }
            std::str::from_utf8(&buffer[..length]).unwrap_or_default()
        }
        let sent = |line: &str| {
            let (name, numbers) = line.split_once(':')?;
            let bytes = numbers.split_whitespace().nth(8).filter(|_| name.trim() != "lo")?;
            Some((bytes.parse().ok()?, self.routed.iter().any(|routed| routed == name.trim())))
        };
        let listing =
            self.ethernet.as_ref().map(|file| text(file, &mut self.buffer)).unwrap_or_default();
        let devices: Vec<Device> = listing.lines().filter_map(sent).collect();
        // InfiniBand counts in words of four bytes.
        let words = self
            .infiniband
            .iter()
            .filter_map(|port| text(port, &mut self.buffer).trim().parse::<u64>().ok());
        let rdma = words.fold(0_u64, |sum, words| sum.wrapping_add(words.wrapping_mul(4)));

        let (from_ms, before, rdma_before) = self.last.replace((now_ms, devices.clone(), rdma))?;
        let sent =
            devices.iter().zip(&before).map(|(now, old)| (now.0.saturating_sub(old.0), now.1));
        let busiest = sent.clone().map(|it| it.0).max().unwrap_or(0);
        let rails = sent
            .filter(|it| it.1)
            .map(|it| it.0)
            .sorted_unstable()
            .rev()
            .take(self.adapters as usize);
        let bytes =
            busiest.max(rails.fold(0, u64::saturating_add)).max(rdma.saturating_sub(rdma_before));
        let sound = now_ms > from_ms && devices.len() == before.len();
        sound.then(|| Stretch {
            from_ms,
            to_ms: now_ms,
            gbps: bytes as f64 * 8e-6 / (now_ms - from_ms),
        })
    }

    /// The next sample starts afresh.
    pub fn pause(&mut self) {
        self.last = None;
    }
}
