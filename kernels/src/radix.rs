//! A stable radix sort, most significant digit first, on eight bytes of the key at a time.
//!
//! Each pass distributes its rows over the range from their minimum to their maximum word, with about one
//! bucket per row. Uniform keys are nearly sorted after one pass, and an insertion sort finishes them.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::counting_sort::{count, distribute, exclusive_prefix_sum};
use crate::cpu::vectorised;
use crate::{ByteList, prefix_of};

/// Runs of up to this many rows are left to insertion sort.
const INSERTION_ROWS: usize = 24;
/// At most 2^16 buckets in a pass, so that their counts stay in the second-level cache.
const MAX_DIGIT_BITS: u32 = 16;

/// One element of a sorted permutation: a row index and eight bytes of the row's key.
#[derive(Clone, Copy, Debug, Default)]
pub struct SortEntry {
    word: u64,
    /// The row's index in the input.
    pub row: usize,
}

/// Sorts row indices by their keys.
#[derive(Debug, Default)]
pub struct Sorter {
    ranked: Vec<SortEntry>,
    passes: Passes,
    /// Ranges of `ranked` that remain to be sorted, each with the length of its keys' common prefix.
    ties: Vec<(Range<usize>, usize)>,
}

impl Sorter {
    /// Sorts rows whose whole key is one word.
    #[inline]
    pub fn sort_words(&mut self, words: impl Iterator<Item = u64>) -> &[SortEntry] {
        self.ranked.clear();
        self.ranked.extend(words.enumerate().map(|(row, word)| SortEntry { word, row }));
        self.passes.sort(&mut self.ranked);
        &self.ranked
    }

    /// Sorts rows by byte strings, none of which is a proper prefix of another.
    pub fn sort_bytes(&mut self, keys: &ByteList) -> &[SortEntry] {
        self.ranked.clear();
        self.ranked.extend((0..keys.len()).map(|row| SortEntry { word: 0, row }));
        self.ties.push((0..keys.len(), 0));
        while let Some((span, depth)) = self.ties.pop() {
            let mut start = span.start;
            let run = &mut self.ranked[span];
            for ranked in run.iter_mut() {
                ranked.word = prefix_of(&keys[ranked.row][depth..]);
            }
            self.passes.sort(run);
            for tie in run.chunk_by(|a, b| a.word == b.word) {
                // Keys are prefix-free, so if one tied key ends within this word, all the tied keys are
                // equal.
                if tie.len() > 1 && keys[tie[0].row].len() > depth + 8 {
                    self.ties.push((start..start + tie.len(), depth + 8));
                }
                start += tie.len();
            }
        }
        &self.ranked
    }
}

/// The scratch space for sorting by one word.
#[derive(Debug, Default)]
struct Passes {
    spare: Vec<SortEntry>,
    counts: Vec<u32>,
    pending: Vec<Range<usize>>,
}

impl Passes {
    fn sort(&mut self, rows: &mut [SortEntry]) {
        if rows.len() > INSERTION_ROWS {
            assert!(u32::try_from(rows.len()).is_ok(), "bucket counts are 32 bits wide");
            self.pending.push(0..rows.len());
            while let Some(span) = self.pending.pop() {
                vectorised(
                    #[inline(always)]
                    || self.spread(span.start, &mut rows[span]),
                );
            }
        }
        insertion_sort(rows);
    }

    /// One counting sort pass. Buckets over `INSERTION_ROWS` whose words may differ are queued for another
    /// pass.
    #[inline(always)]
    fn spread(&mut self, offset: usize, rows: &mut [SortEntry]) {
        if rows.is_sorted_by_key(|row| row.word) {
            return;
        }
        let (min, max) = rows
            .iter()
            .fold((u64::MAX, 0), |(min, max), row| (min.min(row.word), max.max(row.word)));
        let digit_bits = (rows.len().ilog2() + 1).min(MAX_DIGIT_BITS);
        let shift = ((max - min).ilog2() + 1).saturating_sub(digit_bits);
        let digit = |word: u64| ((word - min) >> shift) as usize;

        self.counts.clear();
        self.counts.resize(digit(max) + 1, 0);
        let counts = &mut self.counts[..];
        self.spare.clear();
        self.spare.extend_from_slice(rows);
        count(rows, counts, |row| digit(row.word));
        let largest = counts.iter().fold(0, |largest, &count| count.max(largest));
        exclusive_prefix_sum(counts);
        distribute(&self.spare, counts, |row| digit(row.word), rows, |_, row| row);
        if shift > 0 && largest as usize > INSERTION_ROWS {
            let mut start = offset;
            for end in counts.iter().map(|&end| offset + end as usize) {
                if end - start > INSERTION_ROWS {
                    self.pending.push(start..end);
                }
                start = end;
            }
        }
    }
}

/// Most misplaced rows are off by one position, so the first swap of each insertion is branchless.
fn insertion_sort(rows: &mut [SortEntry]) {
    let Some(&(mut greatest)) = rows.first() else { return };
    for next in 1..rows.len() {
        let (mut index, new) = (next - 1, rows[next]);
        let pick = |a: SortEntry, b: SortEntry| {
            let is_before = new.word < greatest.word;
            SortEntry {
                word: select_unpredictable(is_before, a.word, b.word),
                row: select_unpredictable(is_before, a.row, b.row),
            }
        };
        let row = pick(new, greatest);
        greatest = pick(greatest, new);
        while index > 0 && rows[index - 1].word > row.word {
            rows[index] = rows[index - 1];
            index -= 1;
        }
        rows[index] = row;
    }
    rows[rows.len() - 1] = greatest;
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    fn stable_order<K: Ord>(keys: &[K]) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..keys.len()).collect();
        rows.sort_by_key(|&row| &keys[row]);
        rows
    }

    fn rows(ranked: &[SortEntry]) -> Vec<usize> {
        ranked.iter().map(|ranked| ranked.row).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn words_of_every_magnitude_sort_stably(
            words in vec((any::<u64>(), 0..64u32).prop_map(|(word, shift)| word >> shift), 0..600)
        ) {
            prop_assert_eq!(rows(Sorter::default().sort_words(words.iter().copied())), stable_order(&words));
        }

        #[test]
        fn byte_strings_sort_stably(keys in crate::terminated_keys(600)) {
            let mut list = ByteList::default();
            keys.iter().for_each(|key| list.push(key));
            prop_assert_eq!(rows(Sorter::default().sort_bytes(&list)), stable_order(&keys));
        }
    }
}
