//! Reverses a keyed operator's input. Keyed operators guarantee no order, so results must not change.

use sortless_core::exec::{
    Job, MaterializedRows, Partitioning, PipelineBuilder, PipelineCallback, with_pipeline,
};
use sortless_core::memory::BlockList;
use sortless_core::record::{RowBuffer, RowType};

use crate::Result;

pub(crate) fn backwards(
    job: &Job,
    row_type: &'static RowType,
    input: &PipelineBuilder<'_>,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let store = with_pipeline(input, |pipeline| MaterializedRows::gather(job, pipeline))?;
    let (mut reversed, mut buffer) = (BlockList::default(), RowBuffer::default());
    for block_handle in store.into_handles().into_iter().rev() {
        let block = block_handle.into_block()?;
        let rows = row_type.decode(&mut block.bytes(), block.row_count(), &mut buffer);
        for index in (0..rows.len()).rev() {
            reversed.push(job.pool(), rows.slice(index..index + 1))?;
        }
    }
    callback(&MaterializedRows::pipeline(
        row_type,
        MaterializedRows::from(reversed).into_splits(job),
        Partitioning::Unknown,
    ))
}
