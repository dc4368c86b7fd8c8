//! The outcome of looking up one batch in a [`KeyTable`](crate::KeyTable).
//!
//! No loop here branches on the data: hits and misses come at random, and a mispredicted branch
//! costs more than a whole lookup.

use crate::selection::Flags;
use crate::{BATCH_ROWS, Selection};

/// A row of a batch, and the ID of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    /// The row's index in the batch.
    pub row: usize,
    /// The key's ID in the table.
    pub id: usize,
}

/// The hits and misses of one batch lookup.
#[derive(Debug)]
pub struct Matches {
    /// For each row, its key's home slot.
    pub(crate) homes: [u32; BATCH_ROWS],
    /// For each row whose key is in the table, the key's entry index, which is its ID plus one.
    pub(crate) places: [u32; BATCH_ROWS],
    hits: Flags,
    needs_probe: Flags,
    rows: usize,
    missing: Selection,
    /// The rows that hit. It is filled only if `missing` is not empty.
    found: Selection,
}

/// The result of probing only a key's home slot.
pub(crate) struct FirstProbe {
    pub(crate) hit: bool,
    /// The key may be in a later slot, so it needs a full probe.
    pub(crate) needs_probe: bool,
}

impl Matches {
    /// Allocates the result buffers for one batch.
    pub fn new() -> Box<Self> {
        let (zeros, none, (missing, found)) =
            ([0; BATCH_ROWS], [false; BATCH_ROWS], Default::default());
        Box::new(Self {
            homes: zeros,
            places: zeros,
            hits: none,
            needs_probe: none,
            rows: 0,
            missing,
            found,
        })
    }

    /// The rows whose key was in the table, in batch order.
    #[inline]
    pub fn found(&self) -> impl ExactSizeIterator<Item = Match> {
        static ALL: [u16; BATCH_ROWS] = {
            let (mut all, mut row) = ([0; BATCH_ROWS], 0);
            while row < BATCH_ROWS {
                (all[row], row) = (row as u16, row + 1);
            }
            all
        };
        let rows =
            if self.missing.rows().is_empty() { &ALL[..self.rows] } else { self.found.rows() };
        let places = &self.places;
        rows.iter().map(move |&row| {
            let row = usize::from(row) % BATCH_ROWS;
            Match { row, id: (places[row] as usize).wrapping_sub(1) }
        })
    }

    /// The rows whose key was not in the table, in batch order. An insert gives their keys consecutive new
    /// IDs.
    #[inline]
    pub fn missing(&self) -> impl ExactSizeIterator<Item = usize> {
        self.missing.rows().iter().map(|&row| row.into())
    }

    /// Each row's entry index (key ID plus one), after an insert.
    pub(crate) fn places(&self) -> &[u32] {
        &self.places[..self.rows]
    }

    /// Calls `first_probe` with each key and its element of `places`, and lists in `missing` the rows that
    /// need a full probe. With `INSERT`, those are all the rows that did not hit.
    #[inline(always)]
    pub(crate) fn first_probe<K, const INSERT: bool>(
        &mut self,
        keys: &[K],
        first_probe: impl Fn(&K, &mut u32) -> FirstProbe,
    ) {
        let flags = self.hits.iter_mut().zip(&mut self.needs_probe);
        for ((key, place), (hit, needs_probe)) in keys.iter().zip(&mut self.places).zip(flags) {
            let seen = first_probe(key, place);
            *hit = seen.hit;
            if !INSERT {
                *needs_probe = seen.needs_probe;
            }
        }
        self.rows = keys.len();
        self.missing.list(if INSERT { &self.hits } else { &self.needs_probe }, self.rows, !INSERT);
    }

    /// Calls `probe` with the index and home slot of each row that needs a full probe. `probe` returns the
    /// key's entry index, and whether the key was already in the table.
    #[inline(always)]
    pub(crate) fn settle(&mut self, mut probe: impl FnMut(usize, usize) -> (u32, bool)) {
        for row in self.missing.rows().iter().map(|&row| usize::from(row) % BATCH_ROWS) {
            (self.places[row], self.hits[row]) = probe(row, self.homes[row] as usize);
        }
    }

    /// Expands the result for the first row of each run of equal keys to all the rows of that run. If the
    /// keys were `inserted`, every row after the first of its run is a hit.
    pub(crate) fn spread(&mut self, starts_run: &[bool], inserted: bool) {
        let mut runs = std::mem::replace(&mut self.rows, starts_run.len());
        for (row, &starts_run) in starts_run.iter().enumerate().rev() {
            let (row, run) = (row % BATCH_ROWS, runs.wrapping_sub(1) % BATCH_ROWS);
            let (place, hit) = (self.places[run], self.hits[run]);
            (self.places[row], self.hits[row]) = (place, hit | (!starts_run & inserted));
            runs -= usize::from(starts_run);
        }
    }

    /// Builds the `missing` and `found` selections from `hits`.
    pub(crate) fn build_selections(&mut self) {
        self.missing.list(&self.hits, self.rows, false);
        if !self.missing.rows().is_empty() {
            self.found.list(&self.hits, self.rows, true);
        }
    }
}
