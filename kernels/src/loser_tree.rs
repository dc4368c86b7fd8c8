//! A loser tree, which merges k sorted runs with one comparison per level for each row.

use std::hint::select_unpredictable;

#[derive(Clone, Copy, Debug)]
struct Head {
    prefix: u64,
    run: usize,
}

/// Tracks which of several sorted runs has the smallest head (next row).
///
/// The tree holds each head's key prefix. On equal prefixes it calls `precedes(a, b)`, which returns whether
/// the head of run `a` sorts before that of run `b`. An exhausted run has the prefix `u64::MAX` and must not
/// precede any run.
#[derive(Debug)]
pub struct LoserTree {
    /// The overall winner, then the loser of each internal node's comparison, in heap order.
    nodes: Vec<Head>,
}

impl LoserTree {
    /// Builds the tree from the key prefix of each run's first row. There must be at least one run.
    pub fn new(
        prefixes: impl Iterator<Item = u64>,
        precedes: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut nodes: Vec<Head> =
            prefixes.enumerate().map(|(run, prefix)| Head { prefix, run }).collect();
        let mut winners = [&nodes[..], &nodes[..]].concat();
        for node in (1..nodes.len()).rev() {
            (winners[node], nodes[node]) =
                compare_heads(winners[2 * node], winners[2 * node + 1], &precedes);
        }
        nodes[0] = winners[1];
        Self { nodes }
    }

    /// The index of the run with the smallest head.
    #[inline]
    pub fn winner(&self) -> usize {
        self.nodes[0].run
    }

    /// Updates the tree after the winning run has advanced to a head with the key prefix `prefix`.
    #[inline]
    pub fn replay(&mut self, prefix: u64, precedes: impl Fn(usize, usize) -> bool) {
        let mut winner = Head { prefix, run: self.winner() };
        let mut node = (self.nodes.len() + winner.run) / 2;
        while node > 0 {
            (winner, self.nodes[node]) = compare_heads(winner, self.nodes[node], &precedes);
            node /= 2;
        }
        self.nodes[0] = winner;
    }
}

/// Compares two heads, and returns `(winner, loser)`.
#[inline(always)]
fn compare_heads(a: Head, b: Head, precedes: &impl Fn(usize, usize) -> bool) -> (Head, Head) {
    let b_wins = if a.prefix == b.prefix { precedes(b.run, a.run) } else { b.prefix < a.prefix };
    let pick = |first: Head, second: Head| Head {
        prefix: select_unpredictable(b_wins, first.prefix, second.prefix),
        run: select_unpredictable(b_wins, first.run, second.run),
    };
    (pick(b, a), pick(a, b))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, sample::select};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn merges_stably(mut runs in vec(vec(select(vec![0, 1, 2, 3, u64::MAX]), 0..20), 1..12)) {
            let mut expected: Vec<_> =
                runs.iter().enumerate().flat_map(|(run, keys)| keys.iter().map(move |&key| (key, run))).collect();
            expected.sort();
            runs.iter_mut().for_each(|run| run.sort_by(|a, b| b.cmp(a)));

            let prefix = |run: &Vec<u64>| run.last().copied().unwrap_or(u64::MAX);
            let precedes = |runs: &[Vec<u64>], a: usize, b: usize| (runs[a].is_empty(), a) < (runs[b].is_empty(), b);
            let mut tree = LoserTree::new(runs.iter().map(prefix), |a, b| precedes(&runs, a, b));
            let mut merged = Vec::new();
            while let Some(key) = runs[tree.winner()].pop() {
                merged.push((key, tree.winner()));
                tree.replay(prefix(&runs[tree.winner()]), |a, b| precedes(&runs, a, b));
            }
            prop_assert_eq!(merged, expected);
        }
    }
}
