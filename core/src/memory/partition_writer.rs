//! Appends single rows to many block lists, through a raw cursor into the last block of each list. Using
//! the `BlockList` methods or a counting sort takes twice as long.
//!
//! Invariants:
//! 1. The `left` bytes at a cursor's `next` are the tail of the spare capacity of its list's last block.
//! 2. A block list is accessed only after `Cursor::settle`, which resets its cursor to zero capacity.
#![allow(unsafe_code)]

use sortless_kernels::{LINE_BYTES, prefetch_item};

use super::{BlockList, Pool};
use crate::Result;
use crate::metrics::Phase;
use crate::record::{Record, Ref, RowType, Rows, encode_row, row_len};

/// The prefetch distance ahead of a cursor's write position.
const AHEAD_BYTES: usize = 2 * LINE_BYTES;

/// Called with a partition ID and its block list after a new last block is appended to the list.
pub(crate) type BlockAddedCallback<'g> = dyn FnMut(usize, &mut BlockList) -> Result<()> + 'g;

/// The loop that encodes rows of one type into the open blocks of their partitions.
#[derive(Clone, Copy)]
pub struct Scatterer {
    pub(crate) row_type: &'static RowType,
    scatter: fn(
        &mut PartitionWriter,
        &Pool,
        Rows<'_>,
        &[u32],
        &mut BlockAddedCallback<'_>,
    ) -> Result<()>,
}

impl Scatterer {
    /// The loop for rows of `T`.
    pub const fn of<T: Record>() -> Self {
        Self { row_type: RowType::of::<T>(), scatter: PartitionWriter::scatter_by_id::<T> }
    }
}

/// One block list for each partition, each with an open last block.
#[derive(Default)]
pub(crate) struct PartitionWriter {
    block_lists: Vec<BlockList>,
    cursors: Vec<Cursor>,
}

#[derive(Clone, Copy)]
struct Cursor {
    next: *mut u8,
    left: u32,
    /// The rows that have been written but not yet committed to the block list.
    rows: u32,
}

const EMPTY_CURSOR: Cursor = Cursor { next: std::ptr::dangling_mut(), left: 0, rows: 0 };

// SAFETY: by invariant 1 the cursors point only into blocks that the writer owns.
unsafe impl Send for PartitionWriter {}

impl PartitionWriter {
    pub(crate) fn new(count: usize) -> Self {
        Self {
            block_lists: (0..count).map(|_| BlockList::default()).collect(),
            cursors: vec![EMPTY_CURSOR; count],
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.block_lists.len()
    }

    /// Appends each row to the partition whose ID is at its index in `partition_ids`.
    pub(crate) fn scatter(
        &mut self,
        pool: &Pool,
        scatterer: Scatterer,
        rows: Rows<'_>,
        partition_ids: &[u32],
        grown: &mut BlockAddedCallback<'_>,
    ) -> Result<()> {
        assert_eq!(rows.len(), partition_ids.len(), "each row has one partition ID");
        (scatterer.scatter)(self, pool, rows, partition_ids, grown)
    }

    fn scatter_by_id<T: Record>(
        &mut self,
        pool: &Pool,
        rows: Rows<'_>,
        partition_ids: &[u32],
        grown: &mut BlockAddedCallback<'_>,
    ) -> Result<()> {
        self.scatter_with::<T>(pool, rows, grown, |index, _| partition_ids[index] as usize)
    }

    /// Appends each row to the partition that `get_partition_id` returns for its index and the row.
    #[inline(always)]
    pub(crate) fn scatter_with<T: Record>(
        &mut self,
        pool: &Pool,
        rows: Rows<'_>,
        grown: &mut BlockAddedCallback<'_>,
        get_partition_id: impl Fn(usize, Ref<'_, T>) -> usize,
    ) -> Result<()> {
        let (block_lists, cursors) = (&mut self.block_lists[..], &mut self.cursors[..]);
        rows.with::<T, _>(|rows| {
            for (index, &row) in rows.iter().enumerate() {
                let partition_id = get_partition_id(index, row);
                let (cursor, len) = (&mut cursors[partition_id], row_len::<T>(row));
                // Zero-sized rows never fill a block, so they are committed before `cursor.rows` overflows.
                if (cursor.left as usize) < len.max(1) || (len == 0 && cursor.rows == u32::MAX) {
                    cursor.renew(
                        pool,
                        (partition_id, &mut block_lists[partition_id]),
                        len,
                        grown,
                    )?;
                }
                // SAFETY: by invariants 1 and 2 these bytes are in a live block, and are not aliased.
                let spare =
                    unsafe { std::slice::from_raw_parts_mut(cursor.next, cursor.left as usize) };
                *cursor = Cursor {
                    next: cursor.next.wrapping_add(len),
                    left: cursor.left - len as u32,
                    rows: cursor.rows + 1,
                };
                prefetch_item(spare, len + AHEAD_BYTES);
                if len > LINE_BYTES {
                    prefetch_wide_row(spare, len);
                }
                encode_row::<T>(row, spare);
            }
            Ok(())
        })
    }

    /// As [`PartitionWriter::scatter`], and spills full blocks under memory pressure.
    pub(crate) fn scatter_and_spill(
        &mut self,
        pool: &Pool,
        scatterer: Scatterer,
        rows: Rows<'_>,
        partition_ids: &[u32],
    ) -> Result<()> {
        self.scatter(pool, scatterer, rows, partition_ids, &mut |_, block_list| {
            block_list.spill_full_blocks(pool)
        })
    }

    /// Commits all written rows, and returns the block lists.
    pub(crate) fn block_lists(&mut self) -> &mut [BlockList] {
        self.cursors
            .iter_mut()
            .zip(&mut self.block_lists)
            .for_each(|(cursor, block_list)| cursor.settle(block_list));
        &mut self.block_lists
    }

    pub(crate) fn into_block_lists(mut self) -> Vec<BlockList> {
        self.block_lists();
        self.block_lists
    }
}

/// Prefetches the destination of the next row, after a row of `len` bytes at the start of `spare`.
#[inline]
fn prefetch_wide_row(spare: &[u8], len: usize) {
    let mut offset = len + AHEAD_BYTES;
    while offset < 2 * len + AHEAD_BYTES {
        prefetch_item(spare, offset);
        offset += LINE_BYTES;
    }
}

impl Cursor {
    fn settle(&mut self, block_list: &mut BlockList) {
        let Self { left, rows, .. } = std::mem::replace(self, EMPTY_CURSOR);
        if rows > 0 {
            block_list.commit_with_remaining(left as usize, rows as usize);
        }
    }

    /// Commits the written rows, and points the cursor at spare capacity of at least `len` bytes.
    #[cold]
    fn renew(
        &mut self,
        pool: &Pool,
        (partition_id, block_list): (usize, &mut BlockList),
        len: usize,
        grown: &mut BlockAddedCallback<'_>,
    ) -> Result<()> {
        let _phase = Phase::Partition.enter();
        self.settle(block_list);
        let blocks = block_list.block_handles().len();
        block_list.room(pool, len)?;
        if block_list.block_handles().len() > blocks {
            grown(partition_id, block_list)?;
        }
        let spare = block_list.room(pool, len)?;
        assert!(spare.len() >= len);
        (self.left, self.next) =
            (spare.len().try_into().expect("no row is so large"), spare.as_mut_ptr());
        Ok(())
    }
}
