//! How fast this node sends, by its ports' byte counters.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::profile::activity::Stretch;

pub struct Counters {
    /// Unlike sysfs, it follows this process's network namespace.
    ethernet: Option<File>,
    /// RDMA bypasses the former.
    infiniband: Vec<File>,
    last: Option<(f64, Vec<u64>, u64)>,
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
        Self {
            ethernet: File::open(devices).ok(),
            infiniband,
            last: None,
            buffer: vec![0; 1 << 16],
        }
    }

    /// What was sent since the last call: by all InfiniBand ports together, or by the busiest other
    /// device if that is more. Bonds and bridges would count the same bytes twice in a sum.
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
            numbers.split_whitespace().nth(8).filter(|_| name.trim() != "lo")?.parse().ok()
        };
        let listing =
            self.ethernet.as_ref().map(|file| text(file, &mut self.buffer)).unwrap_or_default();
        let devices: Vec<u64> = listing.lines().filter_map(sent).collect();
        // InfiniBand counts in words of four bytes.
        let words = self
            .infiniband
            .iter()
            .filter_map(|port| text(port, &mut self.buffer).trim().parse::<u64>().ok());
        let rdma = words.fold(0_u64, |sum, words| sum.wrapping_add(words.wrapping_mul(4)));

        let (from_ms, before, rdma_before) = self.last.replace((now_ms, devices.clone(), rdma))?;
        let busiest =
            devices.iter().zip(&before).map(|(now, before)| now.saturating_sub(*before)).max();
        let bytes = busiest.unwrap_or(0).max(rdma.saturating_sub(rdma_before));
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
