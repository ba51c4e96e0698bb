//! The file that a gate and its follower share. `python/stagger/_gate.py` reads and writes it too.
//!
//! ```text
//! bytes   0..512   the follower's notice: JSON, padded with spaces, replaced in one write
//! bytes 512..544   the gate's pulse: four little-endian doubles
//! ```

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::slurm::token::Lease;

pub(super) const SLOT_FILE: &str = "STAGGER_SLOT_FILE";
const NOTICE_BYTES: usize = 512;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Notice {
    pub job: u32,
    pub lease: Option<Lease>,
    /// The gate is to keep to the lease.
    pub closed: bool,
    /// The gate's times are being used, so they must be the device's and not the host's.
    pub timed: bool,
    /// For the job's output, once.
    pub say: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Pulse {
    pub count: f64,
    pub arrived_ms: f64,
    pub released_ms: f64,
    pub missed: f64,
}

impl Notice {
    pub fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(format!("{:NOTICE_BYTES$}", serde_json::to_string(self)?).as_bytes(), 0)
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
        Some(Self { count, arrived_ms, released_ms, missed })
    }
}
