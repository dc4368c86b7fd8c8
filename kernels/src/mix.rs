//! Hashes a word with one multiplication. ahash needs two and a rotation, which took a quarter of the time of
//! a small group-by, so it is used only for long strings.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;

use crate::short::hash_string;

/// The golden ratio, which spreads consecutive keys most evenly over a table.
pub(crate) const SLOT_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
/// The digits of pi. It is unrelated to `SLOT_FACTOR`, so one partition's keys still spread over all slots.
const PARTITION_FACTOR: u64 = 0x243f_6a88_85a3_08d3;

/// A folded multiply: the XOR of the halves of the 128-bit product. The high bits are the best mixed.
#[inline(always)]
pub(crate) fn mix(word: u64, factor: u64) -> u64 {
    let product = u128::from(word) * u128::from(factor);
    product as u64 ^ (product >> 64) as u64
}

/// A seeded hash whose high bits choose a partition.
#[derive(Clone, Debug)]
pub struct PartitionHash {
    state: u64,
    strings: RandomState,
}

impl PartitionHash {
    /// A hash with a constant seed, for uses in which adversarial collisions cost little.
    pub const FIXED: Self =
        Self { state: SLOT_FACTOR, strings: RandomState::with_seeds(1, 2, 3, 4) };

    /// A hash that is the same in every process with the same build and `seed`.
    pub fn seeded(seed: u64) -> Self {
        let strings = RandomState::with_seeds(
            seed,
            mix(seed, SLOT_FACTOR),
            mix(seed, PARTITION_FACTOR),
            !seed,
        );
        Self { state: strings.hash_one(0), strings }
    }
}

impl BuildHasher for PartitionHash {
    type Hasher = Self;

    #[inline(always)]
    fn build_hasher(&self) -> Self {
        self.clone()
    }
}

impl Hasher for PartitionHash {
    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        self.state = mix(self.state ^ word, PARTITION_FACTOR);
    }

    #[inline(always)]
    fn write_u128(&mut self, words: u128) {
        self.write_u64(words as u64);
        self.write_u64((words >> 64) as u64);
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        if bytes.len() < 64 {
            return self.write_u64(hash_string(bytes, self.state).wrapping_add(bytes.len() as u64));
        }
        let mut hasher = self.strings.build_hasher();
        hasher.write(bytes);
        self.write_u64(hasher.finish());
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.state
    }
}
