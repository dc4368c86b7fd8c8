//! Merges sorted runs with a loser tree. It compares precomputed keys, and copies encoded rows.

use sortless_kernels::{BATCH_ROWS, LoserTree};

use crate::Result;
use crate::exec::{BatchSink, Job, TaskResult};
use crate::key::{KeyColumn, SortKeys};
use crate::memory::{Block, BlockHandle, BlockList};
use crate::metrics::Phase;
use crate::record::RowBuffer;

/// The number of rows per run whose keys are extracted at once.
const CURSOR_ROWS: usize = 128;

/// Merges the sorted `runs` into `sink`. On equal keys, the earlier run comes first. One block of each run
/// is in memory, so more runs than the budget's fan-in take several passes.
pub fn merge_runs(
    job: &Job,
    mut runs: Vec<BlockList>,
    keys: &dyn SortKeys,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let _phase = Phase::Sort.enter();
    let max_block_bytes =
        runs.iter().flat_map(BlockList::block_handles).map(BlockHandle::bytes).max();
    let fan_in = job.budget().fan(max_block_bytes.unwrap_or(0));
    while runs.len() > fan_in {
        let mut remaining = std::mem::take(&mut runs).into_iter();
        while remaining.len() > 0 {
            let mut group: Vec<_> = remaining.by_ref().take(fan_in).collect();
            runs.push(job.keep(&mut |run| merge_once(job, std::mem::take(&mut group), keys, run))?);
        }
    }
    merge_once(job, runs, keys, sink)
}

/// A position in one run, with the keys and encoded lengths of the next rows.
struct RunCursor {
    later_blocks: std::vec::IntoIter<BlockHandle>,
    /// `None` once the run is exhausted.
    block: Option<Block>,
    /// The offset of the current row in `block`.
    offset: usize,
    /// The number of rows in `block` after those in `keys`.
    unread_count: usize,
    keys: KeyColumn,
    lengths: Vec<usize>,
    /// The index of the current row in `keys` and `lengths`.
    index: usize,
}

impl RunCursor {
    fn new(run: BlockList, keys: &dyn SortKeys, buffer: &mut RowBuffer) -> Result<Self> {
        let mut cursor = Self {
            later_blocks: run.into_handles(),
            block: None,
            offset: 0,
            unread_count: 0,
            keys: KeyColumn::default(),
            lengths: Vec::new(),
            index: 0,
        };
        cursor.load_next_rows(keys, buffer).map(|()| cursor)
    }

    fn load_next_rows(&mut self, keys: &dyn SortKeys, buffer: &mut RowBuffer) -> Result<()> {
        if self.unread_count == 0 {
            self.block = None;
            self.block = self.later_blocks.next().map(BlockHandle::into_block).transpose()?;
            (self.offset, self.unread_count) = (0, self.block.as_ref().map_or(0, Block::row_count));
        }
        if let Some(block) = &self.block {
            let count = self.unread_count.min(CURSOR_ROWS);
            let rows = keys.row_type().decode(&mut &block.bytes()[self.offset..], count, buffer);
            self.keys.load(keys, rows);
            self.lengths.resize(count, 0);
            rows.measure(&mut self.lengths);
            (self.index, self.unread_count) = (0, self.unread_count - count);
        }
        Ok(())
    }

    /// The first eight bytes of the current order-preserving key. An exhausted run sorts last.
    #[inline]
    fn get_prefix(&self) -> u64 {
        if self.block.is_some() { self.keys.get(self.index).0 } else { u64::MAX }
    }
}

/// Orders two runs whose current keys have equal prefixes.
#[inline]
fn precedes(cursors: &[RunCursor], first: usize, second: usize) -> bool {
    let get_rank = |run: usize| {
        let cursor = &cursors[run];
        let key = cursor.block.as_ref().map(|_| cursor.keys.get(cursor.index).1);
        (key.is_none(), key, run)
    };
    get_rank(first) < get_rank(second)
}

fn merge_once(
    job: &Job,
    runs: Vec<BlockList>,
    keys: &dyn SortKeys,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let mut buffer = RowBuffer::default();
    let cursors = runs.into_iter().map(|run| RunCursor::new(run, keys, &mut buffer));
    let mut cursors = cursors.collect::<Result<Vec<_>>>()?;
    if cursors.is_empty() {
        return Ok(());
    }
    let mut tree =
        LoserTree::new(cursors.iter().map(RunCursor::get_prefix), |a, b| precedes(&cursors, a, b));
    let (mut encoded, mut row_count) = (Vec::new(), 0);
    let max_batch_bytes = job.config().block_bytes;
    loop {
        let cursor = &mut cursors[tree.winner()];
        if cursor.block.is_none() || row_count == BATCH_ROWS || encoded.len() >= max_batch_bytes {
            sink(keys.row_type().decode(&mut &encoded[..], row_count, &mut buffer))?;
            encoded.clear();
            row_count = 0;
        }
        let Some(block) = &cursor.block else { return Ok(()) };
        let len = cursor.lengths[cursor.index];
        encoded.extend_from_slice(&block.bytes()[cursor.offset..][..len]);
        (cursor.offset, cursor.index, row_count) =
            (cursor.offset + len, cursor.index + 1, row_count + 1);
        if cursor.index == cursor.lengths.len() {
            cursor.load_next_rows(keys, &mut buffer)?;
        }
        tree.replay(cursor.get_prefix(), |a, b| precedes(&cursors, a, b));
    }
}
