//! A sequence of rows, held as a list of blocks.

use sortless_kernels::prefetch;

use super::spill::Spilled;
use super::{Block, BlockHandle, Loaded, Pool};
use crate::Result;
use crate::exec::{BatchSink, TaskResult};
use crate::record::{RowBuffer, RowType, Rows};

/// Rows in order: a partition, a sorted run, or the output of a task.
#[derive(Default)]
pub struct BlockList {
    block_handles: Vec<BlockHandle>,
    /// All blocks before this index are on disk.
    spilled: usize,
    bytes: usize,
    rows: usize,
}

impl BlockList {
    /// The size of the encoded rows.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Whether this list has spilled any blocks itself.
    pub(crate) fn has_spilled(&self) -> bool {
        self.spilled > 0
    }

    /// Adds the size of the spilled blocks to the `respilled_bytes` metric. For parts of an oversized
    /// partition.
    pub(crate) fn count_as_respilled(&self) {
        let spilled =
            self.block_handles.iter().filter(|block_handle| block_handle.resident().is_none());
        crate::metrics::count(|counts| {
            counts.respilled_bytes += spilled.map(BlockHandle::bytes).sum::<usize>() as u64
        });
    }

    /// The blocks in order.
    pub fn block_handles(&self) -> &[BlockHandle] {
        &self.block_handles
    }

    /// Converts the list into its block handles, in order.
    pub fn into_handles(self) -> std::vec::IntoIter<BlockHandle> {
        self.block_handles.into_iter()
    }

    /// Encodes and appends `rows`. Under memory pressure, full blocks are spilled.
    ///
    /// # Errors
    /// If a row is too large, or allocating or spilling a block fails.
    pub fn push(&mut self, pool: &Pool, mut rows: Rows<'_>) -> Result<()> {
        while !rows.is_empty() {
            self.write(pool, rows.row_bytes(0), |spare| {
                let (bytes, row_count) = rows.encode(spare);
                rows = rows.skip(row_count);
                (bytes, row_count)
            })?;
            self.spill_full_blocks(pool)?;
        }
        Ok(())
    }

    /// Appends `bytes`, which holds `rows` rows that were encoded by this program, possibly in another
    /// process.
    ///
    /// # Errors
    /// If `bytes` exceeds the row size limit, or allocating a block fails.
    pub fn push_encoded(&mut self, pool: &Pool, bytes: &[u8], rows: usize) -> Result<()> {
        self.write(pool, bytes.len(), |spare| {
            spare[..bytes.len()].copy_from_slice(bytes);
            (bytes.len(), rows)
        })
    }

    /// The last block, if it is resident and therefore writable.
    #[inline]
    fn open_block(&mut self) -> Option<&mut Block> {
        if let Some(BlockHandle::Resident(block)) = self.block_handles.last_mut() {
            Some(block)
        } else {
            None
        }
    }

    /// Calls `fill` with at least `min_bytes` of spare capacity. `fill` returns the byte count and the row
    /// count that it wrote.
    #[inline]
    pub(crate) fn write(
        &mut self,
        pool: &Pool,
        min_bytes: usize,
        fill: impl FnOnce(&mut [u8]) -> (usize, usize),
    ) -> Result<()> {
        let capacity = self.room(pool, min_bytes)?;
        let (bytes, rows) = fill(capacity);
        let left = capacity.len() - bytes;
        self.commit_with_remaining(left, rows);
        Ok(())
    }

    /// The spare capacity of the last block. Appends a new block first if fewer than `min_bytes` are
    /// available.
    #[inline]
    pub(super) fn room(&mut self, pool: &Pool, min_bytes: usize) -> Result<&mut [u8]> {
        if self.open_block().is_none_or(|last| last.spare().len() < min_bytes) {
            self.block_handles.push(BlockHandle::Resident(Block::new(pool, min_bytes)?));
        }
        Ok(self.open_block().expect("a block with room was found or added").spare())
    }

    /// Commits `rows` rows that fill the slice from [`BlockList::room`], except for its last `left` bytes.
    #[inline]
    pub(super) fn commit_with_remaining(&mut self, left: usize, rows: usize) {
        let last = self.open_block().expect("a block was reserved");
        let bytes = last.spare().len() - left;
        last.commit(bytes, rows);
        self.bytes += bytes;
        self.rows += rows;
    }

    /// Warms the cache for a write of `bytes`.
    #[inline]
    pub(crate) fn prefetch(&mut self, bytes: usize) {
        if let Some(spare) = self.open_block().map(Block::spare) {
            prefetch(&spare[..bytes.min(spare.len())]);
        }
    }

    /// Appends a block without decoding it. Its bytes are copied if they fit in the last block; otherwise
    /// the handle is appended.
    pub fn push_handle(&mut self, block_handle: BlockHandle) {
        self.bytes += block_handle.bytes();
        self.rows += block_handle.row_count();
        if let Some((last, block)) = self.open_block().zip(block_handle.resident())
            && let Some(capacity) = last.spare().get_mut(..block.bytes().len())
        {
            capacity.copy_from_slice(block.bytes());
            last.commit(block.bytes().len(), block.row_count());
        } else {
            self.block_handles.push(block_handle);
        }
    }

    /// Appends the rows of `other` without decoding them.
    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else {
            other.into_handles().for_each(|block_handle| self.push_handle(block_handle));
        }
    }

    /// Under memory pressure, spills all resident blocks to one extent.
    #[inline]
    pub(crate) fn spill_if_needed(&mut self, pool: &Pool) -> Result<()> {
        self.spill_before(pool, self.block_handles.len())
    }

    /// As [`BlockList::spill_if_needed`], but the last block stays open.
    #[inline]
    pub(crate) fn spill_full_blocks(&mut self, pool: &Pool) -> Result<()> {
        self.spill_before(pool, self.block_handles.len().saturating_sub(1))
    }

    #[inline]
    fn spill_before(&mut self, pool: &Pool, end: usize) -> Result<()> {
        if end > self.spilled && pool.is_under_pressure() { self.spill(pool, end) } else { Ok(()) }
    }

    fn spill(&mut self, pool: &Pool, end: usize) -> Result<()> {
        let block_handles = &mut self.block_handles[self.spilled..end];
        let spilled =
            Spilled::write_all(pool, block_handles.iter().filter_map(BlockHandle::resident))?;
        let resident =
            block_handles.iter_mut().filter(|block_handle| block_handle.resident().is_some());
        resident
            .zip(spilled)
            .for_each(|(block_handle, spilled)| *block_handle = BlockHandle::Spilled(spilled));
        self.spilled = end;
        Ok(())
    }

    /// Reduces the memory of a complete list, which may be one of very many. Frees the unused capacity of
    /// the last block, or spills every block if `Pool::must_spill_materialized`. The memory that stays free lets a later
    /// shuffle spill in long sequential writes.
    ///
    /// # Errors
    /// If spilling fails.
    pub fn rest(&mut self, pool: &Pool) -> Result<()> {
        if self.block_handles.len() > self.spilled && pool.must_spill_materialized() {
            self.spill(pool, self.block_handles.len())?;
        }
        self.open_block().into_iter().for_each(Block::shrink);
        Ok(())
    }

    /// Whether there is any block before the last, open one.
    #[inline]
    pub(crate) fn has_full_blocks(&self) -> bool {
        self.block_handles.len() > 1
    }

    /// Moves every block except the last, which may have spare capacity, to the end of `other`.
    pub(crate) fn move_full_blocks(&mut self, other: &mut Self) {
        (self.bytes, self.rows) =
            self.block_handles.last().map_or((0, 0), |last| (last.bytes(), last.row_count()));
        self.spilled = 0;
        self.block_handles
            .drain(..self.block_handles.len().saturating_sub(1))
            .for_each(|block_handle| other.push_handle(block_handle));
    }

    /// Loads all blocks into memory. The caller must ensure that they fit in the budget.
    ///
    /// # Errors
    /// If a spilled block cannot be read.
    pub fn load(&self) -> Result<Loaded<'_>> {
        self.block_handles.iter().map(BlockHandle::load).collect::<Result<_>>().map(Loaded)
    }

    /// Sends the rows to `sink` in batches.
    pub fn read(
        &self,
        row_type: &'static RowType,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        for (index, block_handle) in self.block_handles.iter().enumerate() {
            let next = self.block_handles.get(index + 1).and_then(BlockHandle::resident);
            block_handle.load()?.read(next, row_type, buffer, sink)?;
        }
        Ok(())
    }

    /// As [`BlockList::read`], and frees each block as soon as it has been read.
    pub fn consume(
        self,
        row_type: &'static RowType,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let mut block_handles = self.into_handles();
        while let Some(block_handle) = block_handles.next() {
            let next = block_handles.as_slice().first().and_then(BlockHandle::resident);
            block_handle.into_block()?.read(next, row_type, buffer, sink)?;
        }
        Ok(())
    }
}

impl FromIterator<BlockHandle> for BlockList {
    fn from_iter<I: IntoIterator<Item = BlockHandle>>(block_handles: I) -> Self {
        let mut block_list = Self::default();
        block_handles.into_iter().for_each(|block_handle| block_list.push_handle(block_handle));
        block_list
    }
}
