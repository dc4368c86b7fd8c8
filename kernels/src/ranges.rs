//! Range partitioning: splits the key space at the quantiles of a sample.

use crate::cpu::vectorised;
use crate::{ByteList, Sorter, load_short};

/// The directory has up to this many cells for each bound, so that most cells contain no bound.
const CELLS_PER_BOUND: usize = 16;
/// The initial capacity of the buffer for a full key. Most keys fit, so it is seldom reallocated.
const KEY_BYTES: usize = 512;

/// The leading bytes of a key, padded with zeros, as an integer that compares as the bytes do. A `u64` prefix
/// must be the whole key.
pub trait Prefix: Copy + Ord + Default {
    /// The prefix that consists of the most significant bytes of `bits`.
    fn leading(bits: u128) -> Self;
    /// The first eight bytes of the prefix.
    fn word(self) -> u64;
}

impl Prefix for u64 {
    #[inline(always)]
    fn leading(bits: u128) -> Self {
        bits.word()
    }
    #[inline(always)]
    fn word(self) -> u64 {
        self
    }
}

impl Prefix for u128 {
    #[inline(always)]
    fn leading(bits: u128) -> Self {
        bits
    }
    #[inline(always)]
    fn word(self) -> u64 {
        (self >> 64) as u64
    }
}

/// Consecutive ranges of byte-string keys, none of which is a prefix of another. A key equal to a
/// bound belongs to the range after it.
#[derive(Debug)]
pub struct Ranges<P> {
    bounds: ByteList,
    /// For each range, whether just one key can fall in it.
    single: Vec<bool>,
    /// The prefix of each bound, padded with maximum values so that no binary search goes out of bounds.
    prefixes: Vec<P>,
    /// For each equal-width cell between the first and last prefix, the number of bounds before that cell.
    directory: Vec<u32>,
    min: u64,
    shift: u32,
    /// The number of binary search steps for the cell with the most bounds.
    steps: u32,
}

impl<P: Prefix> Ranges<P> {
    /// Builds at most `ranges` ranges. A hot key, which spans more than one quantile, gets its own range. The
    /// exception is a key of `truncated_key_bytes` or more, which may be the truncated prefix of many keys.
    pub fn from_sample(sample: &ByteList, ranges: usize, truncated_key_bytes: usize) -> Self {
        let mut sorter = Sorter::default();
        let sorted = sorter.sort_bytes(sample);
        let quantiles: Vec<_> = (1..ranges)
            .filter_map(|range| Some(&sample[sorted.get(range * sorted.len() / ranges)?.row]))
            .collect();
        let (mut bounds, mut single) = (ByteList::default(), vec![false]);
        for same in quantiles.chunk_by(|a, b| a == b) {
            let (key, is_hot) = (same[0], same.len() > 1 && same[0].len() < truncated_key_bytes);
            bounds.push(key);
            single.push(is_hot);
            // The hot key's range ends at its successor: the key up to its last byte below 0xff, plus one.
            if let Some(last) = key.iter().rposition(|&byte| byte < u8::MAX).filter(|_| is_hot) {
                bounds.push(&[&key[..last], &[key[last] + 1]].concat());
                single.push(false);
            }
        }

        let mut prefixes: Vec<_> =
            bounds.iter().map(|bound| P::leading(load_short(bound).swap_bytes())).collect();
        let min = prefixes.first().map_or(0, |first| first.word());
        let span = prefixes.last().map_or(0, |last| last.word() - min);
        let cell_bits = (CELLS_PER_BOUND * (prefixes.len() + 1)).ilog2();
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(cell_bits);
        let before =
            |cell| prefixes.partition_point(|prefix| (prefix.word() - min) >> shift < cell) as u32;
        let directory: Vec<_> = (0..=(span >> shift) + 1).map(before).collect();
        let fullest = directory.windows(2).map(|cell| cell[1] - cell[0]).max().unwrap_or(0);
        let steps = u32::BITS - fullest.leading_zeros();
        prefixes.resize(prefixes.len() + (1 << steps), P::leading(u128::MAX));
        Self { bounds, single, prefixes, directory, min, shift, steps }
    }

    /// The number of ranges.
    pub fn count(&self) -> usize {
        self.single.len()
    }

    /// Whether all the keys of `range` are equal.
    pub fn has_one_key(&self, range: usize) -> bool {
        self.single[range]
    }

    /// Appends to `out` the range index of each key, given the keys' `prefixes`. If a prefix ties with that
    /// of a longer bound, `whole(index, buffer)` is called to append the full key to `buffer`.
    #[inline]
    pub fn locate(
        &self,
        prefixes: &[P],
        out: &mut Vec<u32>,
        mut whole: impl FnMut(usize, &mut Vec<u8>),
    ) {
        let start = out.len();
        vectorised(
            #[inline(always)]
            || self.search(prefixes, out),
        );
        if size_of::<P>() == size_of::<u64>() {
            return;
        }
        let mut key = Vec::with_capacity(KEY_BYTES);
        for (number, (range, &prefix)) in out[start..].iter_mut().zip(prefixes).enumerate() {
            let bound = (*range as usize).saturating_sub(1);
            if (*range > 0) & (self.prefixes[bound] == prefix)
                && self.bounds[bound].len() > size_of::<P>()
            {
                key.clear();
                whole(number, &mut key);
                *range = self.settle(&key, prefix, *range as usize) as u32;
            }
        }
    }

    /// Appends, for each of `keys`, the number of bounds whose prefix is less than or equal to it. The binary
    /// searches run in lockstep, so that consecutive loads are independent.
    #[inline(always)]
    fn search(&self, keys: &[P], out: &mut Vec<u32>) {
        let (min, shift, start) = (self.min, self.shift, out.len());
        // Proving that the slices are not empty lets the compiler omit bounds checks on clamped indices.
        let (directory @ [_, ..], prefixes @ [_, ..]) =
            (&self.directory[..self.directory.len() - 1], &self.prefixes[..])
        else {
            unreachable!("there is a cell, and a prefix after the bounds")
        };
        out.resize(start + keys.len(), 0);
        let passed = &mut out[start..];
        for (passed, key) in passed.iter_mut().zip(keys) {
            let cell = (key.word().saturating_sub(min) >> shift) as usize;
            *passed = directory[cell.min(directory.len() - 1)];
        }
        for step in (0..self.steps).rev() {
            let ahead = &prefixes[(1 << step) - 1..];
            let Some(last) = ahead.len().checked_sub(1) else { continue };
            for (passed, key) in passed.iter_mut().zip(keys) {
                *passed += u32::from(ahead[(*passed as usize).min(last)] <= *key) << step;
            }
        }
        let bounds = self.bounds.len() as u32;
        passed.iter_mut().for_each(|passed| *passed = bounds.min(*passed));
    }

    /// The range index of a `key` whose `prefix` ties with the bounds just before `high`, by comparing full
    /// keys.
    fn settle(&self, key: &[u8], prefix: P, mut high: usize) -> usize {
        let mut low = self.prefixes[..high].partition_point(|&bound| bound < prefix);
        while low < high {
            let middle = low.midpoint(high);
            if self.bounds[middle] <= *key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_follows_exactly_the_bounds_not_above_it(
            sample in crate::terminated_keys(80), keys in crate::terminated_keys(80), max in 1..40usize
        ) {
            let mut list = ByteList::default();
            sample.iter().for_each(|key| list.push(key));
            let ranges = Ranges::<u128>::from_sample(&list, max, usize::MAX);
            prop_assert!(ranges.count() <= max);
            let (keys, mut located) = ([keys, sample].concat(), Vec::new());
            let prefixes: Vec<_> = keys.iter().map(|key| load_short(key).swap_bytes()).collect();
            ranges.locate(&prefixes, &mut located, |number, key| key.extend(&keys[number]));
            for (key, range) in keys.iter().zip(located.iter().map(|&range| range as usize)) {
                prop_assert_eq!(range, ranges.bounds.iter().filter(|&bound| bound <= &key[..]).count());
                prop_assert!(!ranges.has_one_key(range) || ranges.bounds[range - 1] == key[..]);
            }
        }
    }

    fn located(words: &[u64], max: usize) -> (Ranges<u64>, Vec<u32>) {
        let (mut sample, mut located) = (ByteList::default(), Vec::new());
        words.iter().for_each(|word| sample.push(&word.to_be_bytes()));
        let ranges = Ranges::from_sample(&sample, max, usize::MAX);
        ranges.locate(words, &mut located, |_, _| unreachable!());
        (ranges, located)
    }

    #[test]
    fn an_even_sample_gives_even_ranges() {
        let words: Vec<_> = (0..1000).map(|n| n * (u64::MAX / 999)).collect();
        assert!(located(&words, 10).1.into_iter().eq((0..1000).map(|n| n / 100)));
    }

    #[test]
    fn a_hot_key_gets_a_range_to_itself() {
        for hot in [0, 255, 256, u64::MAX] {
            let words: Vec<_> = (0..1000).map(|n| if n % 2 == 0 { hot } else { n / 2 }).collect();
            let (ranges, located) = located(&words, 10);
            assert!(
                words
                    .iter()
                    .zip(located)
                    .all(|(&word, range)| ranges.has_one_key(range as usize) == (word == hot))
            );
        }
    }
}
