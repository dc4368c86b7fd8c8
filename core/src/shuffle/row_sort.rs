//! Sorts rows that fit in memory.

use sortless_kernels::{BATCH_ROWS, SortEntry, Sorter};

use crate::exec::{BatchSink, TaskResult};
use crate::key::{KeyColumn, SortKeys};
use crate::memory::BlockList;
use crate::metrics::Phase;
use crate::record::{RowBuffer, Rows};

/// One thread's buffers for stable sorts.
#[derive(Default)]
pub(crate) struct RowSorter {
    sorter: Sorter,
    keys: KeyColumn,
    decoded: RowBuffer,
    output: RowBuffer,
}

impl RowSorter {
    /// Estimates the memory to sort `row_count` rows totalling `bytes`, assuming that each key is part of
    /// its row.
    pub(crate) fn estimate_bytes(keys: &dyn SortKeys, bytes: usize, row_count: usize) -> usize {
        let key_bytes = match keys.fixed_key_bytes() {
            _ if keys.has_word_keys() => 0,
            Some(key_bytes) => key_bytes * row_count,
            None => bytes + bytes / 7 + 4 * row_count,
        };
        let bytes_per_row =
            keys.row_type().view_bytes + size_of::<u64>() + 2 * size_of::<SortEntry>();
        bytes + key_bytes + row_count * bytes_per_row
    }

    /// Sends the rows of `blocks` to `sink`, sorted by `keys`, in batches of `batch_len`.
    pub(crate) fn sort_in_batches(
        &mut self,
        blocks: &BlockList,
        keys: &dyn SortKeys,
        batch_len: usize,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let loaded = blocks.load()?;
        let phase = Phase::Sort.enter();
        let rows: Rows<'_> = loaded.decode_all(keys.row_type(), &mut self.decoded);
        let column = self.keys.load(keys, rows);
        let order = match keys.has_word_keys() {
            true => self.sorter.sort_words(column.words.iter().copied()),
            false => self.sorter.sort_bytes(&column.strings),
        };
        drop(phase);
        order.chunks(batch_len).try_for_each(|entries| {
            sink(self.output.gather(rows, entries.iter().map(|entry| entry.row)))
        })
    }

    /// Sends the rows of `blocks` to `sink`, sorted by `keys`.
    pub(crate) fn sort(
        &mut self,
        blocks: &BlockList,
        keys: &dyn SortKeys,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        self.sort_in_batches(blocks, keys, BATCH_ROWS, sink)
    }
}
