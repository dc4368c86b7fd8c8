//! A counting sort by partition ID, for rows whose partitions have no open blocks.
//!
//! Rows are encoded once, into a staging buffer that fits in the CPU cache. When the buffer is full, the
//! row indices are sorted by partition, and each partition's encoded rows are copied to the end of its
//! block list.

use sortless_kernels::CountingSort;

use crate::Result;
use crate::exec::Job;
use crate::memory::{BlockList, Pool};
use crate::metrics::Phase;
use crate::record::Rows;

/// The bytes per staged row besides its encoding: its entries in `labels`, `bounds` and `sort`.
const ROW_OVERHEAD: usize = 12;
/// A row of up to this size is copied with a fixed-size copy that overruns it, to avoid branching on its
/// length.
const SHORT_ROW_BYTES: usize = 64;

/// The prefetch distance in partitions. Copying this many runs takes about as long as a cache miss.
const PREFETCH_AHEAD: usize = 3;

/// A staging buffer of encoded rows that have not yet been copied to their partitions.
pub(super) struct StagingBuffer {
    /// Kept longer than `used`, so that it is zeroed only when it grows.
    bytes: Vec<u8>,
    used: usize,
    capacity: usize,
    /// The start offset of each row, followed by the end offset of the last row.
    bounds: Vec<u32>,
    pub(super) labels: Vec<u32>,
    sort: CountingSort,
    /// The offsets of one run's rows, gathered in advance so that no copy stalls on loading its length.
    spans: Vec<[u32; 2]>,
    pool: Pool,
    /// The encoded size of each row of the current batch.
    lengths: Vec<usize>,
}

impl StagingBuffer {
    pub(super) fn new(job: &Job) -> Self {
        let (bytes, labels, sort, spans) = Default::default();
        let capacity = job.budget().staging_bytes();
        Self {
            bytes,
            used: 0,
            capacity,
            bounds: vec![0],
            labels,
            sort,
            spans,
            pool: job.pool().clone(),
            lengths: Vec::new(),
        }
    }

    pub(super) fn staged_bytes(&self) -> usize {
        self.used
    }

    pub(super) fn staged_rows(&self) -> usize {
        self.labels.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.used.max(ROW_OVERHEAD * self.labels.len()) >= self.capacity
    }

    /// Encodes a prefix of `rows` until the buffer is full, and returns that prefix. The caller must then
    /// append a hash or partition ID to `labels` for each staged row.
    pub(super) fn stage<'r>(&mut self, rows: Rows<'r>) -> Result<Rows<'r>> {
        self.lengths.resize(rows.len(), 0);
        rows.measure(&mut self.lengths);
        let (start, mut count) = (self.used, 0);
        while count < rows.len() && self.used < self.capacity {
            self.room(self.lengths[count])?;
            self.bounds.push(self.used as u32);
            count += 1;
        }
        let staged = rows.slice(0..count);
        staged.encode(&mut self.bytes[start..]);
        Ok(staged)
    }

    /// Allocates the next `len` bytes of the buffer.
    #[inline(always)]
    fn room(&mut self, len: usize) -> Result<&mut [u8]> {
        let start = self.used;
        if self.bytes.len() < start + len + SHORT_ROW_BYTES {
            self.grow(len)?;
        }
        self.used += len;
        Ok(&mut self.bytes[start..start + len])
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        self.pool.check_row_size(len)?;
        self.bytes
            .resize((2 * self.used).min(self.capacity).max(self.used + len) + SHORT_ROW_BYTES, 0);
        Ok(())
    }

    /// Converts the hashes in `labels` to partition IDs. The high bits of a hash decide, so one of `n`
    /// partitions equals a consecutive range of whole partitions when the count is a multiple of `n`.
    pub(super) fn hashes_to_partition_ids(&mut self, partitions: usize) {
        for label in &mut self.labels {
            *label = ((u64::from(*label) * u64::from(partitions as u32)) >> 32) as u32;
        }
    }

    /// Appends each staged row to the block list that its entry in `labels` selects, preserving row order.
    /// Calls `grown` with the index and the list for each list that received rows.
    pub(super) fn flush(
        &mut self,
        block_lists: &mut [BlockList],
        mut grown: impl FnMut(usize, &mut BlockList) -> Result<()>,
    ) -> Result<()> {
        let _phase = Phase::Partition.enter();
        self.sort.sort(block_lists.len(), &self.labels);
        let mean_row_bytes = self.used.div_ceil(self.labels.len().max(1));
        for partition in 0..block_lists.len() {
            // The tail of a block list is no longer in cache, so prefetch it.
            let ahead = partition + PREFETCH_AHEAD;
            if let Some(block_list) = block_lists.get_mut(ahead) {
                block_list.prefetch(self.sort.bucket(ahead).len() * mean_row_bytes);
            }
            let mut run = self.sort.bucket(partition);
            self.spans.clear();
            self.spans
                .extend(run.iter().map(|&row| [0, 1].map(|end| self.bounds[row as usize + end])));
            while let Some(&first) = run.first() {
                block_lists[partition].write(&self.pool, self.span(first).len(), |room| {
                    let (bytes, rows) = self.gather(run, room);
                    run = &run[rows..];
                    (bytes, rows)
                })?;
            }
            if !self.sort.bucket(partition).is_empty() {
                grown(partition, &mut block_lists[partition])?;
            }
        }
        self.used = 0;
        self.bounds.truncate(1);
        self.labels.clear();
        Ok(())
    }

    /// As [`StagingBuffer::flush`], for block lists that retain their rows. Spills them under memory pressure.
    pub(super) fn flush_and_spill(
        &mut self,
        job: &Job,
        block_lists: &mut [BlockList],
    ) -> Result<()> {
        let crowded = job.budget().exceeds_block_budget(job.config().threads * block_lists.len());
        self.flush(block_lists, |_, block_list| {
            if crowded {
                block_list.spill_if_needed(job.pool())
            } else {
                block_list.spill_full_blocks(job.pool())
            }
        })
    }

    #[inline(always)]
    fn span(&self, row: u32) -> std::ops::Range<usize> {
        let row = row as usize;
        self.bounds[row] as usize..self.bounds[row + 1] as usize
    }

    /// Copies the leading rows of `run` that fit in `room`. Returns their byte count and row count.
    #[inline(always)]
    fn gather(&self, run: &[u32], room: &mut [u8]) -> (usize, usize) {
        let bytes = &self.bytes[..];
        let mut used = 0;
        let spans = &self.spans[self.spans.len() - run.len()..];
        for (count, span) in
            spans.iter().map(|&[start, end]| start as usize..end as usize).enumerate()
        {
            let (len, out) = (span.len(), &mut room[used..]);
            if len <= SHORT_ROW_BYTES && out.len() >= SHORT_ROW_BYTES {
                out[..SHORT_ROW_BYTES].copy_from_slice(&bytes[span.start..][..SHORT_ROW_BYTES]);
            } else if let Some(out) = out.get_mut(..len) {
                out.copy_from_slice(&bytes[span]);
            } else {
                return (used, count);
            }
            used += len;
        }
        (used, run.len())
    }
}
