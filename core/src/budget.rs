//! The division of the memory budget, and every size that is derived from it.
//!
//! ```text
//! | buffered blocks: they spill past this | thread 1 | thread 2 | .. | 1/8 for the allocator |
//!                                        '- a thread's share is divided among the job's operators
//! ```
//!
//! The first region is the block budget, for buffered blocks. No running task waits for memory, so none can
//! deadlock on it: an operator that exceeds its share splits its input into parts that fit, and buffers the
//! pending parts as blocks. Every size is a multiple of the block size or a fraction of the budget, so a
//! test that shrinks both can trigger fills, flushes, spills, splits and merges with ten rows.

use crate::Config;
use crate::record::MAX_ROW_BYTES;

/// The budget that each thread requires, in blocks. With a smaller budget, fewer threads run.
const BLOCKS_PER_THREAD: usize = 512;
/// Half of the 32 MiB by which the process may exceed its budget.
const GRACE_BYTES: usize = 16 << 20;
/// The cap on one thread's working memory. More brings no benefit.
const MAX_THREAD_BYTES: usize = 512 << 20;
/// Rows up to this size are accepted under any budget.
const MIN_ROW_LIMIT: usize = 1 << 20;

/// The memory limits and buffer sizes of one job.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    total: usize,
    block: usize,
    threads: usize,
    /// The working memory of one thread, and of one operator on it.
    thread: usize,
    operator: usize,
    row: usize,
}

impl Budget {
    pub(crate) fn new(total: usize, config: &Config) -> Self {
        let block = config.block_bytes;
        let threads = (total.saturating_add(GRACE_BYTES) / (BLOCKS_PER_THREAD * block))
            .clamp(1, config.threads);
        let thread = (total / 8 * 3 / threads).min(MAX_THREAD_BYTES);
        let row = config.row_bytes.unwrap_or((thread / 4).clamp(MIN_ROW_LIMIT, MAX_ROW_BYTES));
        Self { total, block, threads, thread, operator: thread / 2, row }
    }

    /// The budget for a job in which `operators` operators buffer rows, in addition to its readers and
    /// writer.
    pub(crate) fn shared_by(self, operators: usize) -> Self {
        Self { operator: (self.thread / (operators + 1)).max(8 * self.block), ..self }
    }

    /// The whole budget.
    pub fn total_bytes(self) -> usize {
        self.total
    }

    /// The number of threads that the budget allows.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The block budget: the bytes of blocks that may be in memory before any is spilled.
    pub(crate) fn block_budget_bytes(self) -> usize {
        self.total - self.total / 8 - self.threads * self.thread
    }

    /// The part of the block budget that complete block lists may use. The remainder is for running
    /// shuffles.
    pub(crate) fn materialized_budget_bytes(self) -> usize {
        self.block_budget_bytes() - (self.block_budget_bytes() / 3 * 2).min(8192 * self.block)
    }

    /// The part of the block budget that tasks may reserve for their declared memory.
    pub fn declared_bytes(self) -> usize {
        self.block_budget_bytes() / 4 * 3
    }

    /// How many free blocks a thread takes or returns at once. All caches hold a small part of the block
    /// budget.
    pub(crate) fn thread_cache_blocks(self) -> usize {
        (self.block_budget_bytes() / self.block / self.threads / 128).clamp(1, 16)
    }

    /// The maximum row size. An operator may hold a few copies of a row.
    pub fn row_bytes(self) -> usize {
        self.row
    }

    /// The size limit of one thread's hash table or sort. It is half an operator's share, as buffers
    /// double.
    pub(crate) fn table_bytes(self) -> usize {
        self.operator / 2
    }

    /// The size limit of a structure that all threads share.
    pub(crate) fn shared_bytes(self) -> usize {
        self.threads * self.table_bytes()
    }

    /// How many partitions a thread can keep a block open for. It is a power of two.
    pub(crate) fn open_blocks(self) -> usize {
        1 << (self.operator / self.block).max(2).ilog2()
    }

    /// Whether `open_blocks` blocks would exceed the whole block budget.
    pub(crate) fn exceeds_block_budget(self, open_blocks: usize) -> bool {
        open_blocks * self.block > self.block_budget_bytes()
    }

    /// The fan-out of a repartitioning, or the fan-in of a merge, for blocks of `block_bytes`.
    pub(crate) fn fan(self, block_bytes: usize) -> usize {
        (self.operator / 4 / block_bytes.max(self.block)).clamp(2, 64)
    }

    /// The size of `count` blocks, capped at `1 / part` of an operator's share, and at least one block.
    fn blocks(self, count: usize, part: usize) -> usize {
        (count * self.block).min(self.operator / part).max(self.block)
    }

    /// The size of one file read or write. It fits in the L2 cache.
    pub fn io_bytes(self) -> usize {
        self.blocks(8, 8)
    }

    /// The bytes that one thread may have in flight to or from a remote file.
    pub fn transfer_bytes(self) -> usize {
        self.thread / 4
    }

    /// The maximum size of the rows that a columnar writer buffers before it encodes them.
    pub fn row_group_bytes(self) -> usize {
        self.blocks(512, 4)
    }

    /// The size of the staging buffer for one counting sort. It fits in the L2 cache.
    pub(crate) fn staging_bytes(self) -> usize {
        self.blocks(16, 4)
    }

    /// The target partition size, at which a partition's hash table or sort fits in the CPU cache.
    pub(crate) fn partition_bytes(self) -> usize {
        self.blocks(16, 8)
    }

    /// The number of keys that a map-side combiner holds before it is flushed.
    pub(crate) fn combiner_keys(self) -> usize {
        self.block
    }

    /// The minimum row count at which a skewed partition is worth splitting among threads.
    pub(crate) fn min_hot_rows(self) -> usize {
        self.block / 4
    }

    /// The minimum backlog that a reducer consumes while map tasks are still running.
    pub(crate) fn min_backlog_bytes(self) -> usize {
        4 * self.block
    }

    /// The maximum size of the build side of a broadcast join.
    pub(crate) fn broadcast_bytes(self) -> usize {
        128 * self.block
    }

    /// The map output that the sort-based shuffle buffers before it sorts.
    pub(crate) fn sort_buffer_bytes(self) -> usize {
        self.blocks(1024, 2)
    }
}
