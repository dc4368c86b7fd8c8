//! Numbers the occurrences of each fingerprint, so that equal rows are sampled independently.
//!
//! Equal rows get occurrence numbers from 0 in any arrival order, so the number of them that is kept is
//! deterministic. Fingerprints that do not fit in the table are partitioned, and each partition is counted
//! later.

use sortless_kernels::KeyTable;

use super::filter::Fingerprint;
use super::{Sampler, split_mix};
use crate::Result;
use crate::exec::{Job, TaskResult};
use crate::key::{KeyLookup, PairType, pack_keys};
use crate::memory::BlockList;
use crate::record::{Copyable, RowBuffer, Rows};

/// The memory of one distinct fingerprint: its slot, its key and its count.
const BYTES_PER_FINGERPRINT: usize = 64;

/// A row's fingerprint and its position.
pub type FingerprintEntry = (u128, u64);

const ENTRY_TYPE: &PairType = PairType::of::<u128, u64>();

/// Receives the position of each row that is kept.
type PositionSink<'s> = dyn FnMut(u64) -> Result<()> + Send + 's;

/// Calls `keep` with the position of each of `entries` that `sampler` keeps, in no order.
///
/// # Errors
/// If spilling or `keep` fails, or `job` is cancelled.
pub fn select_positions(
    job: &Job,
    sampler: Sampler,
    entries: BlockList,
    keep: &mut PositionSink<'_>,
) -> Result<()> {
    job.for_each(vec![(entries, keep)], |(entries, keep)| {
        OccurrenceCounter::new(sampler, job.budget().table_bytes()).select(job, entries, keep)
    })
}

/// The number of times that each fingerprint has occurred.
pub(super) struct OccurrenceCounter {
    sampler: Sampler,
    table: KeyTable,
    lookup: KeyLookup,
    /// The occurrence count of each fingerprint, indexed by key ID.
    counts: Vec<u64>,
    ids: Vec<u32>,
    max_fingerprints: usize,
}

impl OccurrenceCounter {
    pub(super) fn new(sampler: Sampler, capacity_bytes: usize) -> Self {
        Self {
            sampler,
            table: ENTRY_TYPE.create_table(),
            lookup: KeyLookup::default(),
            counts: Vec::new(),
            ids: Vec::new(),
            max_fingerprints: (capacity_bytes / BYTES_PER_FINGERPRINT).max(1),
        }
    }

    fn is_full(&self) -> bool {
        self.table.len() >= self.max_fingerprints
    }

    /// Counts a batch and sets `mask` to whether each row is kept. If the table is full, it counts
    /// nothing and returns `false`.
    pub(super) fn try_count(&mut self, batch: &[Fingerprint], mask: &mut Vec<bool>) -> bool {
        !self.is_full() && {
            self.count_batch(batch, mask);
            true
        }
    }

    fn count_batch<V: Copyable>(&mut self, batch: &[(u128, V)], mask: &mut Vec<bool>) {
        self.ids.clear();
        pack_keys::<u128, V>(Rows::new::<(u128, V)>(batch), &mut self.lookup.keys);
        self.lookup.assign_ids(&mut self.table, &mut self.ids);
        self.counts.resize(self.table.len(), 0);
        mask.clear();
        mask.extend(batch.iter().zip(&self.ids).map(|(entry, &id)| {
            count_occurrence(self.sampler, entry.0, &mut self.counts[id as usize])
        }));
    }

    /// Counts `entries` after those counted so far, calls `keep` for those that are kept, and resets.
    pub(super) fn select(
        &mut self,
        job: &Job,
        entries: BlockList,
        keep: &mut PositionSink<'_>,
    ) -> TaskResult {
        let mut pending = vec![(0, entries)];
        while let Some((depth, entries)) = pending.pop() {
            for mut partition in self.count_partition(job, depth, entries, keep)? {
                partition.rest(job.pool())?;
                pending.extend((!partition.is_empty()).then_some((depth + 1, partition)));
            }
            self.table.clear();
            self.counts.clear();
        }
        Ok(())
    }

    /// Returns the entries that did not fit, partitioned by a hash that differs for each `depth`.
    fn count_partition(
        &mut self,
        job: &Job,
        depth: u64,
        entries: BlockList,
        keep: &mut PositionSink<'_>,
    ) -> TaskResult<Vec<BlockList>> {
        let mut overflow: Vec<_> = (0..job.budget().fan(0)).map(|_| BlockList::default()).collect();
        let mut mask = Vec::new();
        entries.consume(ENTRY_TYPE.row_type, &mut RowBuffer::default(), &mut |rows| {
            rows.with::<FingerprintEntry, _>(|batch| {
                if !self.is_full() {
                    self.count_batch(batch, &mut mask);
                    let mut kept = batch.iter().zip(&mask).filter(|(_, is_kept)| **is_kept);
                    kept.try_for_each(|(entry, _)| keep(entry.1))?;
                    return job.check();
                }
                let matches = self.lookup.load(ENTRY_TYPE, rows).find(&self.table);
                for found in matches.found() {
                    let (fingerprint, position) = batch[found.row];
                    if count_occurrence(self.sampler, fingerprint, &mut self.counts[found.id]) {
                        keep(position)?;
                    }
                }
                for entry in matches.missing().map(|row| batch[row]) {
                    let index = split_mix((entry.0 >> 64) as u64, depth) as usize % overflow.len();
                    overflow[index].push(job.pool(), Rows::new::<FingerprintEntry>(&[entry]))?;
                }
                job.check()
            })
        })?;
        Ok(overflow)
    }
}

/// Increments `count`, and returns whether that occurrence is kept.
#[inline]
fn count_occurrence(sampler: Sampler, fingerprint: u128, count: &mut u64) -> bool {
    *count += 1;
    sampler.keeps_occurrence(fingerprint, *count - 1)
}
