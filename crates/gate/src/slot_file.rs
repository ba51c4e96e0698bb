//! The file that a gate and its follower share. The Python hook's `_gate.py` reads and writes it too.
//!
//! ```text
//! bytes   0..512   the follower's notice: JSON, padded with spaces, replaced in one write
//! bytes 512..544   the gate's pulse: four little-endian doubles
//! bytes 544..576   the follower's bells: four little-endian u64
//! bytes 576..4096  the board
//! bytes 4096..     the tally, if the NCCL plugin is loaded
//! ```
//!
//! It is a file in the follower's memory, and its path is `/proc/PID/fd/N`. On another node, or once
//! the follower has gone, that path may name anything. So a gate opens it only if the kernel says
//! that it is such a file, and uses it only if the notice names the gate's own job and node.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::Lease;

pub const SLOT_FILE: &str = "STAGGER_SLOT_FILE";
pub const NAME: &CStr = c"stagger-slot";
pub(crate) const LINK: &str = "/memfd:stagger-slot (deleted)";
const NOTICE_BYTES: usize = 512;
const BELLS_AT: u64 = 544;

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
    /// The job has neighbours to yield to, so the gate is to use the board.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pieces: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pulse {
    pub count: f64,
    pub arrived_ms: f64,
    pub released_ms: f64,
    pub missed: f64,
}

/// Of each pipe, the follower's descriptor and the inode.
#[derive(Clone, Copy, Debug)]
pub struct Bells {
    pub marks: [u64; 2],
    pub holds: [u64; 2],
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
        let [count, arrived_ms, released_ms, missed] = bytes.map(f64::from_le_bytes);
        Some(Self { count, arrived_ms, released_ms, missed }).filter(Self::is_sound)
    }

    pub fn is_sound(&self) -> bool {
        let numbers = [self.count, self.arrived_ms, self.released_ms, self.missed];
        numbers.iter().all(|number| (0.0..1e15).contains(number))
    }
}

impl Bells {
    pub fn write(&self, file: &File) -> io::Result<()> {
        let bytes = [self.marks, self.holds].map(|pipe| pipe.map(u64::to_le_bytes));
        file.write_all_at(bytes.as_flattened().as_flattened(), BELLS_AT)
    }

    pub(crate) fn read(file: &File) -> Option<Self> {
        let mut bytes = [[[0; 8]; 2]; 2];
        file.read_exact_at(bytes.as_flattened_mut().as_flattened_mut(), BELLS_AT).ok()?;
        let [marks, holds] = bytes.map(|pipe| pipe.map(u64::from_le_bytes));
        Some(Self { marks, holds })
    }
}
