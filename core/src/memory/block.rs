//! A buffer of whole encoded rows.

use sortless_kernels::prefetch;

use super::pool::{Buffer, Pool};
use crate::Result;
use crate::exec::{BatchSink, PREFETCH_BATCHES, TaskResult, get_uncached_batch_len};
use crate::record::{RowBuffer, RowType};

const PAGE_BYTES: usize = 4 << 10;

/// Complete encoded rows, stored contiguously. A block has no header and no row type, so the concatenation
/// of two blocks is a valid block.
pub struct Block {
    buffer: Buffer,
    len: usize,
    rows: usize,
}

impl Block {
    /// An empty block with capacity for at least one row of `row_bytes`.
    pub(super) fn new(pool: &Pool, row_bytes: usize) -> Result<Self> {
        pool.check_row_size(row_bytes)?;
        Ok(Self { buffer: pool.lease(row_bytes)?, len: 0, rows: 0 })
    }

    /// The encoded rows.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// The unused capacity after the rows.
    #[inline]
    pub(super) fn spare(&mut self) -> &mut [u8] {
        &mut self.buffer[self.len..]
    }

    /// Commits `rows` rows that were written to the first `bytes` bytes of `spare()`.
    #[inline]
    pub(super) fn commit(&mut self, bytes: usize, rows: usize) {
        self.len += bytes;
        self.rows += rows;
    }

    /// Keeps only the first `row_count` rows, which must exist.
    pub(crate) fn truncate(&mut self, row_type: &'static RowType, row_count: usize) {
        let (mut buffer, mut rest) = (RowBuffer::default(), self.bytes());
        row_type.decode(&mut rest, row_count, &mut buffer);
        (self.len, self.rows) = (self.len - rest.len(), row_count);
    }

    /// If less than half of the buffer is used, copies the rows to an exact-size buffer and frees the
    /// original.
    pub(super) fn shrink(&mut self) {
        if self.len < self.buffer.len() / 2 {
            self.buffer = self.buffer.copy_front(self.len);
        }
    }

    /// Sends the rows to `sink` in batches. Prefetching continues into the `next` block.
    pub(crate) fn read(
        &self,
        next: Option<&Self>,
        row_type: &'static RowType,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let row_bytes = self.len.div_ceil(self.rows.max(1));
        let batch_len = get_uncached_batch_len(row_bytes);
        let stretch_bytes = (batch_len * row_bytes).max(1);
        let next_bytes = next.map_or(&[][..], Self::bytes);
        let stretches = self.bytes().chunks(stretch_bytes).chain(next_bytes.chunks(stretch_bytes));
        let mut ahead = stretches.skip(PREFETCH_BATCHES);
        // Prefetching one cache line of each page loads its TLB entry well before it is needed.
        next_bytes.chunks(PAGE_BYTES).for_each(|page| prefetch(&page[..1]));
        let (mut offset, mut remaining) = (0, self.rows);
        while remaining > 0 {
            prefetch(ahead.next().unwrap_or_default());
            let (count, mut bytes) = (batch_len.min(remaining), &self.bytes()[offset..]);
            let rows = row_type.decode(&mut bytes, count, buffer);
            (offset, remaining) = (self.len - bytes.len(), remaining - count);
            sink(rows)?;
        }
        Ok(())
    }
}
