//! Top-n: keeps the rows with the smallest keys, in memory that does not grow with the input.

use crate::{ByteList, Sorter, prefix_of};

/// The minimum number of candidates added between prunings, so that a small `n` does not prune often.
const MIN_SLACK: usize = 256;

/// The first `n` rows by key. Ties go to the earlier row.
///
/// Candidates accumulate to about `2 * n` and are then pruned, which has a constant amortized cost per row
/// even if the input is in descending order.
#[derive(Debug)]
pub struct TopN {
    n: usize,
    keys: ByteList,
    rows: ByteList,
    /// The key of the n-th row at the last pruning.
    bound: Option<Vec<u8>>,
    sorter: Sorter,
    keep: Vec<bool>,
}

impl TopN {
    /// Keeps `n` rows.
    pub fn new(n: usize) -> Self {
        let (keys, rows, sorter) = Default::default();
        Self { n, keys, rows, bound: None, sorter, keep: Vec::new() }
    }

    /// The prefix of the current bound. No key with a greater prefix can be among the first `n`.
    #[inline]
    pub fn bound_prefix(&self) -> u64 {
        self.bound.as_deref().map_or(u64::MAX, prefix_of)
    }

    /// The memory of the candidates, including the scratch space for pruning them.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.rows.bytes() + self.keys.len() * 3 * size_of::<crate::SortEntry>()
    }

    /// Adds a candidate if `key` is below the bound. Only then is `write_row` called, to append the row's
    /// bytes.
    #[inline]
    pub fn offer(&mut self, key: &[u8], write_row: impl FnOnce(&mut Vec<u8>)) {
        if self.bound.as_deref().is_some_and(|bound| key >= bound) {
            return;
        }
        self.keys.push(key);
        self.rows.push_with(write_row);
        if self.keys.len().saturating_sub(self.n) >= self.n.max(MIN_SLACK) {
            self.prune();
        }
    }

    /// The first `n` rows by key, in input order.
    pub fn finish(mut self) -> ByteList {
        if self.keys.len() > self.n {
            self.prune();
        }
        self.rows
    }

    fn prune(&mut self) {
        let best = &self.sorter.sort_bytes(&self.keys)[..self.n];
        self.keep.clear();
        self.keep.resize(self.keys.len(), false);
        for ranked in best {
            self.keep[ranked.row] = true;
        }
        let bound = self.bound.get_or_insert_default();
        bound.clear();
        bound.extend_from_slice(best.last().map_or(&[], |last| &self.keys[last.row]));
        self.keys.retain(&self.keep);
        self.rows.retain(&self.keep);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn keeps_the_first_of_a_stable_sort(keys in crate::terminated_keys(1200), n in 0..400usize) {
            let mut top = TopN::new(n);
            for (row, key) in keys.iter().enumerate() {
                top.offer(key, |out| out.extend(row.to_le_bytes()));
                prop_assert!(top.keys.len() < n + n.max(MIN_SLACK));
            }
            let mut expected: Vec<usize> = (0..keys.len()).collect();
            expected.sort_by_key(|&row| &keys[row]);
            expected.truncate(n);
            expected.sort();
            let kept: Vec<_> = top.finish().iter().map(|row| usize::from_le_bytes(row.try_into().unwrap())).collect();
            prop_assert_eq!(kept, expected);
        }
    }
}
