//! The file that a gate and its follower share. The Python hook's `_gate.py` reads and writes it too.
//!
//! ```text
//! bytes   0..512   the follower's notice: JSON, padded with spaces, replaced in one write
//! bytes 512..544   the gate's pulse: four little-endian doubles
//! ```
//!
//! It is a file in the follower's memory, and its path is `/proc/PID/fd/N`. On another node, or once
//! the follower has gone, that path may name anything. So a gate opens it only if the kernel says
//! that it is such a file, and uses it only if the notice names the gate's own job and node.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Lease;

pub const SLOT_FILE: &str = "STAGGER_SLOT_FILE";
pub const NAME: &CStr = c"stagger-slot";
const LINK: &str = "/memfd:stagger-slot (deleted)";
const NOTICE_BYTES: usize = 512;

/// `None` unless `path` is a slot file.
pub(crate) fn open(path: &Path) -> Option<File> {
    let is_one = |path: &Path| path.read_link().is_ok_and(|link| link.as_os_str() == LINK);
    // Merely opening a FIFO or a device has effects. The second look is at what was opened.
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = is_one(path).then(|| options.open(path).ok())??;
    is_one(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref()).then_some(file)
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Notice {
    pub job: u32,
    pub lease: Option<Lease>,
    /// The gate is to keep to the lease.
    pub closed: bool,
    /// The gate's times are being used, so they must be the device's and not the host's.
    pub timed: bool,
    /// For the job's output, once.
    pub say: Option<String>,
    /// The follower's node, if it knows.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pulse {
    pub count: f64,
    pub arrived_ms: f64,
    pub released_ms: f64,
    pub missed: f64,
}

impl Notice {
    pub fn write(&self, file: &File) -> io::Result<()> {
        let mut bytes = [b' '; NOTICE_BYTES];
        serde_json::to_writer(&mut bytes[..], self)?;
        file.write_all_at(&bytes, 0)
    }

    pub fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; NOTICE_BYTES];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl Pulse {
    pub fn write(&self, file: &File) -> io::Result<()> {
        let numbers = [self.count, self.arrived_ms, self.released_ms, self.missed];
        file.write_all_at(numbers.map(f64::to_le_bytes).as_flattened(), NOTICE_BYTES as u64)
    }

    pub fn read(file: &File) -> Option<Self> {
        let mut bytes = [[0; 8]; 4];
        file.read_exact_at(bytes.as_flattened_mut(), NOTICE_BYTES as u64).ok()?;
        let numbers @ [count, arrived_ms, released_ms, missed] = bytes.map(f64::from_le_bytes);
        let sound = numbers.iter().all(|number| (0.0..1e15).contains(number));
        sound.then_some(Self { count, arrived_ms, released_ms, missed })
    }
}
