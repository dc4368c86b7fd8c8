//! Sampling by a row's position in the whole pipeline.
//!
//! A task's first position is the prefix sum of the earlier tasks' row counts. A task streams once it
//! knows that position, and buffers its rows until then, so upstream operators still run in parallel.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex};

use super::Sampler;
use super::filter::RowFilter;
use crate::Result;
use crate::exec::{
    BatchSink, Interrupt, Job, Pipeline, PipelineCallback, Reader, TaskResult, by_task,
};
use crate::memory::BlockList;
use crate::record::{RowBuffer, RowType, Rows};

/// The positions whose rows are kept.
pub enum Selection {
    /// The positions that the sampler chooses.
    Random(Sampler),
    /// The positions in the set.
    Listed(PositionSet),
}

/// A set of positions, as a bitmap.
#[derive(Default)]
pub struct PositionSet(Vec<u64>);

impl PositionSet {
    /// Adds `position`.
    pub fn insert(&mut self, position: u64) {
        let word_index = (position / 64) as usize;
        if word_index >= self.0.len() {
            self.0.resize(word_index + 1, 0);
        }
        self.0[word_index] |= 1 << (position % 64);
    }

    fn contains(&self, position: u64) -> bool {
        self.0.get((position / 64) as usize).is_some_and(|word| word >> (position % 64) & 1 == 1)
    }
}

impl Selection {
    /// Sets `mask` for `row_count` rows from `position` on, and advances `position` past them.
    fn fill_mask(&self, position: &mut u64, row_count: usize, mask: &mut Vec<bool>) {
        let positions = (0..row_count as u64).map(|offset| position.wrapping_add(offset));
        mask.clear();
        match self {
            Self::Random(sampler) => mask.extend(positions.map(|it| sampler.keeps_position(it))),
            Self::Listed(set) => mask.extend(positions.map(|it| set.contains(it))),
        }
        *position = position.wrapping_add(row_count as u64);
    }

    /// Emits to `sink` the selected `rows`, which start at `position`, and advances `position`.
    fn filter_batch(
        &self,
        filter: &mut RowFilter,
        position: &mut u64,
        rows: Rows<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        self.fill_mask(position, rows.len(), &mut filter.mask);
        filter.apply_mask(rows, sink)
    }

    /// As [`Selection::filter_batch`], for buffered `rows`. Returns the position after them.
    pub(super) fn filter_buffered(
        &self,
        filter: &mut RowFilter,
        mut position: u64,
        (row_type, rows): (&'static RowType, BlockList),
        sink: &mut BatchSink<'_>,
    ) -> TaskResult<u64> {
        rows.consume(row_type, &mut RowBuffer::default(), &mut |rows| {
            self.filter_batch(filter, &mut position, rows, sink)
        })?;
        Ok(position)
    }
}

/// Calls `callback` with the rows of `input` that `selection` keeps. The first row is at `first_position`.
///
/// # Errors
/// If the input or `callback` fails.
pub fn sample_by_position(
    job: &Job,
    input: &dyn Pipeline,
    selection: &Selection,
    first_position: u64,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let row_type = input.properties().row_type;
    let offsets = TaskOffsets::new(job, first_position);
    let read = |filter: &mut RowFilter, task, reader: &mut dyn Reader, sink: &mut BatchSink<'_>| {
        let known_count = input.get_row_count(task);
        let mut position = None;
        if let Some(row_count) = known_count {
            offsets.publish_count(task, row_count as u64);
            position = Some(offsets.wait_for_start(task)?);
        }
        let (mut buffer, mut row_count) = (BlockList::default(), 0);
        let outcome = reader.read(&mut |rows| {
            row_count += rows.len() as u64;
            if position.is_none()
                && let Some(start) = offsets.poll_start(task, buffer.bytes())?
            {
                let buffered = std::mem::take(&mut buffer);
                position =
                    Some(selection.filter_buffered(filter, start, (row_type, buffered), sink)?);
            }
            match &mut position {
                Some(position) => selection.filter_batch(filter, position, rows, sink),
                None => {
                    buffer.push(job.pool(), rows)?;
                    sink(Rows::empty())
                }
            }
        });
        if outcome.is_ok() && known_count.is_none() {
            offsets.publish_count(task, row_count);
        }
        // Rows that precede a failure are emitted too, because a `limit` may need only those.
        if !buffer.is_empty() && !matches!(outcome, Err(Interrupt::Finished)) {
            selection.filter_buffered(
                filter,
                offsets.wait_for_start(task)?,
                (row_type, buffer),
                sink,
            )?;
        }
        offsets.remove_task(task);
        outcome
    };
    callback(&by_task(input, row_type, input.properties().partitioning, RowFilter::default, read))
}

/// The running prefix sum of the tasks' row counts.
struct TaskOffsets<'j> {
    job: &'j Job,
    state: Mutex<PrefixSum>,
    advanced: Condvar,
}

struct PrefixSum {
    /// The first task whose row count is unknown, and the position of its first row.
    next_task: usize,
    next_position: u64,
    /// The published row counts of tasks after `next_task`, and whether each task is still running.
    counts: BTreeMap<usize, (u64, bool)>,
    /// The first positions of the running tasks before `next_task`.
    starts: BTreeMap<usize, u64>,
}

impl PrefixSum {
    fn get_start(&self, task: usize) -> Option<u64> {
        (task == self.next_task).then_some(self.next_position).or(self.starts.get(&task).copied())
    }
}

impl<'j> TaskOffsets<'j> {
    fn new(job: &'j Job, first_position: u64) -> Self {
        let sum = PrefixSum {
            next_task: 0,
            next_position: first_position,
            counts: BTreeMap::new(),
            starts: BTreeMap::new(),
        };
        Self { job, state: Mutex::new(sum), advanced: Condvar::new() }
    }

    fn publish_count(&self, task: usize, row_count: u64) {
        let sum = &mut *self.state.lock();
        sum.counts.insert(task, (row_count, true));
        while let Some((row_count, is_running)) = sum.counts.remove(&sum.next_task) {
            sum.starts.extend(is_running.then_some((sum.next_task, sum.next_position)));
            sum.next_position = sum.next_position.wrapping_add(row_count);
            sum.next_task += 1;
        }
        self.advanced.notify_all();
    }

    /// The first position of `task`, if it is known. Blocks until it is if `buffered_bytes` exceeds the
    /// budget.
    fn poll_start(&self, task: usize, buffered_bytes: usize) -> TaskResult<Option<u64>> {
        if buffered_bytes > self.job.budget().table_bytes() {
            return self.wait_for_start(task).map(Some);
        }
        Ok(self.state.lock().get_start(task))
    }

    fn wait_for_start(&self, task: usize) -> TaskResult<u64> {
        let mut sum = self.state.lock();
        self.job.wait_until(&self.advanced, &mut sum, |sum| sum.get_start(task).is_some())?;
        Ok(sum.get_start(task).expect("the wait ends once the start is known"))
    }

    fn remove_task(&self, task: usize) {
        let mut sum = self.state.lock();
        sum.starts.remove(&task);
        if let Some((_, is_running)) = sum.counts.get_mut(&task) {
            *is_running = false;
        }
    }
}
