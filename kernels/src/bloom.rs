//! A Bloom filter that costs one load for each key.
//!
//! The high bits of a hash choose both its word and its partition. Each partition therefore owns a contiguous
//! range of words, which is filled in cache and without a lock.

use std::convert::Infallible;

use crate::cpu::Isa;
use crate::mix::SLOT_FACTOR;
use crate::{BATCH_ROWS, Selection};

/// With three bits set for each key, the false positive rate is about 1 in 30.
const BITS_PER_KEY: usize = 12;
/// Gather instructions take signed 32-bit indices.
const MAX_WORDS: usize = i32::MAX as usize;

/// An approximate set of `u64` values, with false positives but no false negatives.
#[derive(Debug)]
pub struct BloomFilter {
    pub(crate) words: Vec<u32>,
    partition_words: usize,
    /// The multiplier that hashes a value. It is 1 if the values are already hashes.
    pub(crate) factor: u64,
}

/// The range of words of a [`BloomFilter`] that one partition's hashes map to.
#[derive(Debug)]
pub struct BloomPart<'f> {
    words: &'f mut [u32],
    start: usize,
    total: usize,
}

impl BloomFilter {
    /// The approximate size in bytes of a filter for `keys` keys.
    pub fn bytes_for(keys: usize) -> usize {
        keys * BITS_PER_KEY / 8
    }

    /// An empty filter for the hashes of `keys` keys in total, divided into `partitions` parts.
    pub fn new(keys: usize, partitions: usize) -> Self {
        let partition_words =
            (keys * BITS_PER_KEY / 32 / partitions).clamp(1, MAX_WORDS / partitions);
        Self { words: vec![0; partition_words * partitions], partition_words, factor: 1 }
    }

    /// A filter of a small set of `numbers`, which need not be hashes. It is sparse enough to have almost no
    /// false positives. Adversarial collisions only raise the false positive rate.
    pub fn from_values(numbers: impl ExactSizeIterator<Item = u64>) -> Self {
        let mut filter = Self { factor: SLOT_FACTOR, ..Self::new(2 * numbers.len(), 1) };
        let mut all = filter.parts().next().expect("it has one");
        numbers.for_each(|number| all.insert(number.wrapping_mul(SLOT_FACTOR)));
        filter
    }

    /// The part of each partition, in partition order.
    pub fn parts(&mut self) -> impl Iterator<Item = BloomPart<'_>> {
        let (total, starts) = (self.words.len(), (0..).step_by(self.partition_words));
        self.words
            .chunks_mut(self.partition_words)
            .zip(starts)
            .map(move |(words, start)| BloomPart { words, start, total })
    }

    /// False only if `number` was never inserted.
    #[inline(always)]
    pub fn may_contain(&self, number: u64) -> bool {
        let hash = number.wrapping_mul(self.factor);
        self.words[scale(hash, self.words.len())] & get_bit_mask(hash) == get_bit_mask(hash)
    }

    /// Sets `passed` to the indices of the `numbers` that may be in the filter. `numbers` is at most a batch.
    pub fn select(&self, numbers: &[u64], passed: &mut Selection) {
        Isa::best().select_from_bloom(self, numbers, passed);
    }

    pub(crate) fn select_portable(&self, numbers: &[u64], passed: &mut Selection) {
        let test = |&number: &u64| Ok::<_, Infallible>(self.may_contain(number));
        let Ok(()) = passed.select(numbers, &mut [false; BATCH_ROWS], test);
    }
}

impl BloomPart<'_> {
    /// Adds a hash.
    ///
    /// # Panics
    /// If `hash` belongs to another partition.
    #[inline(always)]
    pub fn insert(&mut self, hash: u64) {
        self.words[scale(hash, self.total) - self.start] |= get_bit_mask(hash);
    }
}

/// Maps `hash` to `0..count` by its high bits, so that each result covers an equal range of hashes.
#[inline(always)]
pub fn scale(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}

/// Each of `SHAPES` combines one of `NEAR_BITS` with one of `FAR_BITS`. No two shapes have the same gaps
/// between their bits, so none is a rotation of another.
pub(crate) const NEAR_BITS: [u32; 8] =
    [0b11, 0b101, 0b1001, 0b1_0001, 0b11, 0b101, 0b1001, 0b1_0001];
pub(crate) const FAR_BITS: [u32; 8] =
    [1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24];
/// A key's three-bit mask is a rotation of one of these shapes. The table fills two AVX-512 registers.
pub(crate) const SHAPES: [u32; 32] = {
    let (mut shapes, mut index) = ([0; 32], 0);
    while index < shapes.len() {
        shapes[index] = NEAR_BITS[index % 8] | FAR_BITS[index / 4];
        index += 1;
    }
    shapes
};
/// The ten hash bits from this one up choose the shape and its rotation. The lower bits of a multiplicative
/// hash are poorly mixed.
pub(crate) const PATTERN_SHIFT: u32 = 22;

/// The bit mask of `hash`. A table lookup is one load, whereas computing the mask takes several instructions.
#[inline(always)]
fn get_bit_mask(hash: u64) -> u32 {
    static PATTERNS: [u32; 1024] = {
        let (mut patterns, mut index) = ([0; 1024], 0);
        while index < patterns.len() {
            patterns[index] =
                SHAPES[index % SHAPES.len()].rotate_left((index / SHAPES.len()) as u32);
            index += 1;
        }
        patterns
    };
    PATTERNS[(hash as u32 >> PATTERN_SHIFT) as usize]
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hash::BuildHasher;

    #[test]
    fn holds_every_key_and_few_others() {
        let (hasher, mut filter) = (crate::PartitionHash::seeded(1), BloomFilter::new(10_000, 7));
        let hashes = |keys: std::ops::Range<u64>| keys.map(|key| hasher.hash_one(key));
        let mut parts: Vec<_> = filter.parts().collect();
        hashes(0..10_000).for_each(|hash| parts[scale(hash, 7)].insert(hash));
        assert!(hashes(0..10_000).all(|hash| filter.may_contain(hash)));
        assert!(hashes(10_000..20_000).filter(|&hash| filter.may_contain(hash)).count() < 1500);
    }

    #[test]
    fn every_instruction_set_selects_what_it_may_hold() {
        let hashes = Vec::from_iter(
            (0..BATCH_ROWS as u64).map(|n| crate::PartitionHash::seeded(1).hash_one(n)),
        );
        let mut filter = BloomFilter::new(50, 1);
        filter
            .parts()
            .for_each(|mut all| hashes.iter().step_by(5).for_each(|&hash| all.insert(hash)));
        let from_values = BloomFilter::from_values(hashes.iter().copied().step_by(5));
        for (isa, len) in
            Isa::available().flat_map(|isa| (0..=BATCH_ROWS).map(move |len| (isa, len)))
        {
            let filter = if len % 3 == 0 { &from_values } else { &filter };
            let mut passed = Selection::default();
            isa.select_from_bloom(filter, &hashes[..len], &mut passed);
            assert!(
                passed
                    .rows()
                    .iter()
                    .map(|&row| usize::from(row))
                    .eq((0..len).filter(|&row| filter.may_contain(hashes[row])))
            );
        }
    }
}
