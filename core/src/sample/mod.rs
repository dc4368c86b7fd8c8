//! Bernoulli sampling whose result depends only on the seed and the rows, never on the configuration.
//!
//! Each decision is a hash of the seed and of something that identifies the row:
//!
//! | Rows | Identified by | Function |
//! |---|---|---|
//! | In a deterministic order | Their position | [`sample_by_position`] |
//! | Unique, or with unique keys | The fingerprint of the row or the key | [`sample_unique`] |
//! | Any others | The row's fingerprint, and its occurrence number among equal rows | [`sample_by_content`] |

mod content;
mod filter;
mod occurrences;
mod position;

pub use content::{fingerprint_rows, sample_by_content, sample_unique};
pub use filter::{Fingerprinter, UniquePart};
pub use occurrences::{FingerprintEntry, select_positions};
pub use position::{PositionSet, Selection, sample_by_position};

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The number of hash bits that are compared with the threshold, which is the precision of an `f64`.
const PRECISION_BITS: u32 = f64::MANTISSA_DIGITS;

/// The random decisions of one `sample` operator.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    seed: u64,
    threshold: u64,
}

impl Sampler {
    /// Keeps rows with the probability `fraction`. Samplers with different values of `salt` are
    /// independent, even under one `seed`.
    pub fn new(fraction: f64, seed: u64, salt: u64) -> Self {
        let threshold = (fraction * (1u64 << PRECISION_BITS) as f64).ceil() as u64;
        Self { seed: xxh3_64_with_seed(&salt.to_le_bytes(), seed), threshold }
    }

    /// Whether the row with `fingerprint` is kept at its occurrence number `occurrence`.
    #[inline]
    fn keeps_occurrence(self, fingerprint: u128, occurrence: u64) -> bool {
        let hash = split_mix(self.seed ^ fingerprint as u64, occurrence);
        hash >> (u64::BITS - PRECISION_BITS) < self.threshold
    }

    /// Whether the row at `position` is kept.
    #[inline]
    fn keeps_position(self, position: u64) -> bool {
        self.keeps_occurrence(0, position)
    }
}

/// Output number `index` of the SplitMix64 generator that starts at `seed`.
#[inline]
fn split_mix(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}
