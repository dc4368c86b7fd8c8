//! Groups one partition in memory: a hash table assigns key IDs, and a counting sort on those IDs
//! brings each key's values together. Keys are never compared.

use sortless_kernels::{BATCH_ROWS, CountingSort, KeyTable};

use super::group_type::{GroupSide, GroupType, ValueLists};
use super::huge::group_one_key;
use crate::exec::{BatchSink, Job, TaskResult};
use crate::key::{KeyLookup, SortKeys};
use crate::memory::BlockList;
use crate::metrics::Phase;
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{RowSorter, Subpartition, split_to_fit};

/// One thread's buffers.
pub(super) struct Grouper<'g> {
    group_type: GroupType,
    /// The order of the left input's values within each group.
    value_order: Option<&'g dyn SortKeys>,
    keys: KeyIds,
    lists: [ValueLists; 2],
    sorter: RowSorter,
    buffer: RowBuffer,
}

struct KeyIds {
    table: KeyTable,
    lookup: KeyLookup,
    ids: Vec<u32>,
    rows_by_key: CountingSort,
}

impl KeyIds {
    /// Inserts the keys of `rows`, and appends their values to the empty `lists`.
    fn group_values(&mut self, side: GroupSide, rows: Rows<'_>, lists: &mut ValueLists) {
        self.ids.clear();
        for batch in rows.chunks(BATCH_ROWS) {
            self.lookup.load(side.pair_type, batch).assign_ids(&mut self.table, &mut self.ids);
        }
        if !rows.is_empty() {
            self.rows_by_key.sort(self.table.len(), &self.ids);
            (side.append_lists)(rows, &self.rows_by_key, self.table.len(), lists);
        }
    }
}

/// Estimates the memory needed to group `blocks`.
fn estimate_bytes(side: GroupSide, blocks: &BlockList, order: Option<&dyn SortKeys>) -> usize {
    let (bytes, row_count) = (blocks.bytes(), blocks.row_count());
    let input_bytes =
        order.map_or(bytes, |order| RowSorter::estimate_bytes(order, bytes, row_count));
    input_bytes + bytes + side.pair_type.estimate_table_bytes(bytes, row_count)
}

impl<'g> Grouper<'g> {
    pub(super) fn new(group_type: GroupType, value_order: Option<&'g dyn SortKeys>) -> Self {
        let (lookup, ids, rows_by_key, lists, sorter, buffer) = Default::default();
        let table = group_type.sides[0].pair_type.create_table();
        let keys = KeyIds { table, lookup, ids, rows_by_key };
        Self { group_type, value_order, keys, lists, sorter, buffer }
    }

    /// Emits the groups of one partition to `sink`.
    pub(super) fn group(
        &mut self,
        job: &Job,
        sides: (BlockList, BlockList),
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let _phase = Phase::Reduce.enter();
        let (group_type, order) = (self.group_type, self.value_order);
        let [left_side, right_side] = group_type.sides;
        let estimate_both = |left: &BlockList, right: &BlockList| {
            (estimate_bytes(left_side, left, order), estimate_bytes(right_side, right, None))
        };
        let types = (left_side.pair_type, right_side.pair_type);
        split_to_fit(job, types, sides, &estimate_both, &mut |subpartition| match subpartition {
            Subpartition::Fits(left, right) => self.group_in_memory([left, right], sink),
            Subpartition::OneKey(left, right) => {
                group_one_key(job, &group_type, (left, right), order, sink)
            }
        })
    }

    fn group_in_memory(&mut self, inputs: [BlockList; 2], sink: &mut BatchSink<'_>) -> TaskResult {
        self.keys.table.clear();
        for (index, blocks) in inputs.into_iter().enumerate() {
            let (side, lists) = (self.group_type.sides[index], &mut self.lists[index]);
            lists.bytes.clear();
            lists.ends.clear();
            match self.value_order.filter(|_| index == 0) {
                // The counting sort is stable, so one sort of the partition orders every group.
                Some(order) => {
                    self.sorter.sort_in_batches(&blocks, order, usize::MAX, &mut |rows| {
                        self.keys.group_values(side, rows, lists);
                        Ok(())
                    })?
                }
                None => {
                    let loaded = blocks.load()?;
                    let rows = loaded.decode_all(side.pair_type.row_type, &mut self.buffer);
                    self.keys.group_values(side, rows, lists);
                }
            }
        }
        let table = &self.keys.table;
        (0..=table.len()).step_by(BATCH_ROWS).try_for_each(|start| {
            let ids = start..table.len().min(start + BATCH_ROWS);
            sink((self.group_type.assemble)(table, ids, &self.lists, &mut self.buffer))
        })
    }
}
