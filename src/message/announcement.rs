//! What one job's leader tells its neighbours' leaders, in one UDP datagram. The manual calls it a
//! notice.
//!
//! ```text
//! 0..4  "stgr"     4  the version, 1     then, each in four little-endian bytes:
//! job and number as integers; rank and lasts_ms as floats
//! ```
//!
//! A later release may add bytes at the end. Any other change needs a new version.

const START: &[u8; 5] = b"stgr\x01";
const LONGEST_MS: f32 = 60_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Announcement {
    pub job: u32,
    /// It counts up, so that one that was overtaken can be ignored.
    pub number: u32,
    /// The lowest goes first.
    pub rank: f32,
    /// For how long the job is to be taken as sending; 0 if it is silent.
    pub lasts_ms: f32,
}

impl Announcement {
    pub fn bytes(&self) -> Vec<u8> {
        let words =
            [self.job, self.number, self.rank.to_bits(), self.lasts_ms.min(LONGEST_MS).to_bits()];
        [START, words.map(u32::to_le_bytes).as_flattened()].concat()
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words = bytes.strip_prefix(START)?.as_chunks().0.first_chunk()?;
        let [job, number, rank, lasts_ms] = words.map(u32::from_le_bytes);
        let [rank, lasts_ms] = [rank, lasts_ms].map(f32::from_bits);
        let sound = rank.is_finite() && (0.0..=LONGEST_MS).contains(&lasts_ms);
        sound.then_some(Self { job, number, rank, lasts_ms })
    }
}
