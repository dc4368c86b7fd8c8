//! One group that is too large for memory. A closure may retain every value that it has seen, so the
//! values are written to a spill file and borrowed from a memory mapping.

use sortless_kernels::CountingSort;

use super::group_type::{GroupSide, GroupType, ValueLists};
use crate::exec::{BatchSink, Job, TaskResult};
use crate::key::SortKeys;
use crate::memory::{BlockList, MappedWriter};
use crate::record::{RowBuffer, Rows};
use crate::shuffle::{RowSorter, get_middle_key};

/// Emits to `sink` the single group of `left` and `right`, whose rows must all have the same key.
pub(super) fn group_one_key(
    job: &Job,
    group_type: &GroupType,
    (left, right): (BlockList, BlockList),
    value_order: Option<&dyn SortKeys>,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let [left_side, right_side] = group_type.sides;
    let left_key = get_middle_key(left_side.pair_type, &left)?;
    let Some(key) = left_key.or(get_middle_key(right_side.pair_type, &right)?) else {
        return Ok(());
    };
    let lists =
        [map_values(job, left_side, left, value_order)?, map_values(job, right_side, right, None)?];
    sink((group_type.assemble)(&key, 0..1, &lists, &mut RowBuffer::default()))
}

fn map_values(
    job: &Job,
    side: GroupSide,
    blocks: BlockList,
    order: Option<&dyn SortKeys>,
) -> TaskResult<ValueLists> {
    let (mut writer, row_count) =
        (MappedWriter::new(job.pool(), blocks.bytes())?, blocks.row_count());
    let (mut pending, mut one_bucket, mut zeros) =
        (ValueLists::default(), CountingSort::default(), Vec::new());
    let mut write = |rows: Rows<'_>| {
        zeros.resize(rows.len(), 0);
        one_bucket.sort(1, &zeros);
        (side.append_lists)(rows, &one_bucket, 1, &mut pending);
        pending.ends.clear();
        if pending.bytes.len() >= job.budget().io_bytes() {
            writer.append(pending.bytes.drain(..).as_slice())?;
        }
        job.check()
    };
    match order {
        None => blocks.consume(side.pair_type.row_type, &mut RowBuffer::default(), &mut write)?,
        Some(order) => RowSorter::default().sort_external(job, blocks, order, &mut write)?,
    }
    writer.append(&pending.bytes)?;
    Ok(ValueLists { mapped: Some((row_count, writer.finish()?)), ..ValueLists::default() })
}
