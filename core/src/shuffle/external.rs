//! Sorts rows of any size: in memory if they fit, and otherwise by merging sorted runs.

use super::merge::merge_runs;
use super::row_sort::RowSorter;
use crate::exec::{BatchSink, Job, TaskResult};
use crate::key::SortKeys;
use crate::memory::BlockList;

impl RowSorter {
    /// Sends the rows of `blocks` to `sink`, sorted by `keys`, within the job's memory budget.
    pub(crate) fn sort_external(
        &mut self,
        job: &Job,
        blocks: BlockList,
        keys: &dyn SortKeys,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let fits = |bytes, row_count| {
            Self::estimate_bytes(keys, bytes, row_count) <= job.budget().table_bytes()
        };
        if fits(blocks.bytes(), blocks.row_count()) {
            return self.sort(&blocks, keys, sink);
        }
        let (mut handles, mut runs) = (blocks.into_handles().peekable(), Vec::new());
        while let Some(first) = handles.next() {
            let mut unsorted = BlockList::from_iter([first]);
            while let Some(handle) = handles.next_if(|handle| {
                fits(unsorted.bytes() + handle.bytes(), unsorted.row_count() + handle.row_count())
            }) {
                unsorted.push_handle(handle);
            }
            runs.push(job.keep(&mut |run| self.sort(&unsorted, keys, run))?);
        }
        runs.iter().for_each(BlockList::count_as_respilled);
        merge_runs(job, runs, keys, sink)
    }
}
