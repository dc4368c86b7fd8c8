//! Sampling by fingerprint, for rows whose positions depend on the configuration.
//!
//! Rows are streamed while their fingerprints fit in an [`OccurrenceCounter`]. Later rows are deferred in
//! blocks, which may spill, until all the rows that can equal them have been read.

use std::sync::OnceLock;

use parking_lot::{Condvar, Mutex};

use super::filter::{Fingerprint, Fingerprinter, RowFilter};
use super::occurrences::OccurrenceCounter;
use super::{
    FingerprintEntry, PositionSet, Sampler, Selection, UniquePart, sample_by_position,
    select_positions,
};
use crate::Result;
use crate::exec::{
    BatchSink, CachedPartitions, Job, MaterializedRows, Partitioning, Pipeline, PipelineCallback,
    PlanProperties, Reader, TaskResult, TwoPhase, TwoPhaseOperator, adapted, by_task,
    expect_uninterrupted,
};
use crate::memory::BlockList;
use crate::record::{RowBuffer, RowType, Rows};

/// The shared counter has at least this capacity under any budget, so that a `limit` can end an
/// endless input.
const MIN_SHARED_COUNTER_BYTES: usize = 4 << 20;

/// Calls `callback` with a sample of `input`, in which no two rows have the same `part`.
///
/// # Errors
/// If the input or `callback` fails.
pub fn sample_unique(
    input: &dyn Pipeline,
    fingerprinter: Fingerprinter,
    sampler: Sampler,
    part: UniquePart,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let PlanProperties { row_type, partitioning, .. } = input.properties();
    callback(&adapted(input, row_type, partitioning, RowFilter::default, |filter, rows, sink| {
        filter.compute_fingerprints(fingerprinter, rows, part);
        filter.mask.clear();
        filter.mask.extend(filter.fingerprints.iter().map(|it| sampler.keeps_occurrence(it.0, 0)));
        filter.apply_mask(rows, sink)
    }))
}

/// Calls `callback` with a sample of `input`, which may have equal rows. If `is_ordered`, equal rows are
/// numbered in their order, and the sample keeps that order.
///
/// # Errors
/// If the input, spilling or `callback` fails.
pub fn sample_by_content(
    job: &Job,
    input: &dyn Pipeline,
    fingerprinter: Fingerprinter,
    sampler: Sampler,
    is_ordered: bool,
    callback: &mut PipelineCallback<'_>,
) -> Result<()> {
    let PlanProperties { row_type, partitioning, .. } = input.properties();
    if partitioning.has_keys_together() {
        // Equal rows have equal keys, so each task needs only its own counts.
        return callback(&by_task(
            input,
            row_type,
            partitioning,
            RowFilter::default,
            |filter, _, reader, sink| {
                let state = CountingState::new(
                    job,
                    row_type,
                    fingerprinter,
                    sampler,
                    job.budget().table_bytes(),
                );
                state.read_task(filter, reader, sink)?;
                state.select_deferred()?;
                state.emit_deferred(filter, sink)
            },
        ));
    }
    if is_ordered {
        let rows = CachedPartitions::gather(job, input)?;
        let entries = fingerprint_rows(job, &rows.pipeline(false), fingerprinter, 0)?;
        let mut positions = PositionSet::default();
        select_positions(job, sampler, entries, &mut |position| {
            positions.insert(position);
            Ok(())
        })?;
        let selection = Selection::Listed(positions);
        return sample_by_position(job, &rows.pipeline(false), &selection, 0, callback);
    }
    let capacity_bytes = job.budget().shared_bytes().max(MIN_SHARED_COUNTER_BYTES);
    let state = CountingState::new(job, row_type, fingerprinter, sampler, capacity_bytes);
    let streamed =
        by_task(input, row_type, partitioning, RowFilter::default, |filter, _, reader, sink| {
            state.read_task(filter, reader, sink)
        });
    callback(&TwoPhase::new(job, &streamed, row_type, &state))
}

/// A [`FingerprintEntry`] for each row of `input`, in order, with positions from `first_position`.
///
/// # Errors
/// If the input or spilling fails.
pub fn fingerprint_rows(
    job: &Job,
    input: &dyn Pipeline,
    fingerprinter: Fingerprinter,
    first_position: u64,
) -> Result<BlockList> {
    let fingerprints = adapted(
        input,
        RowType::of::<Fingerprint>(),
        Partitioning::Unknown,
        RowFilter::default,
        |filter, rows, sink| {
            filter.compute_fingerprints(fingerprinter, rows, UniquePart::Row);
            sink(Rows::new::<Fingerprint>(&filter.fingerprints))
        },
    );
    assign_positions(job, MaterializedRows::gather(job, &fingerprints)?.split(1), first_position)
}

/// Turns consecutive lists of fingerprints into one list of [`FingerprintEntry`].
fn assign_positions(job: &Job, lists: Vec<BlockList>, mut position: u64) -> Result<BlockList> {
    let (mut entries, mut batch) = (BlockList::default(), Vec::new());
    for list in lists {
        let assign = &mut |rows: Rows<'_>| {
            batch.clear();
            rows.with::<Fingerprint, _>(|rows| {
                batch.extend(rows.iter().map(|it| it.0).zip(position..))
            });
            position += batch.len() as u64;
            Ok(entries.push(job.pool(), Rows::new::<FingerprintEntry>(&batch))?)
        };
        expect_uninterrupted(list.read(
            RowType::of::<Fingerprint>(),
            &mut RowBuffer::default(),
            assign,
        ))?;
    }
    Ok(entries)
}

/// The occurrence counts and deferred rows of tasks that may share equal rows.
struct CountingState<'j> {
    job: &'j Job,
    row_type: &'static RowType,
    fingerprinter: Fingerprinter,
    counter: Mutex<OccurrenceCounter>,
    deferred: Mutex<DeferredRows>,
    /// Which deferred rows are kept, once the input has ended.
    selection: OnceLock<Selection>,
    selected: Condvar,
}

#[derive(Default)]
struct DeferredRows {
    /// The deferred rows of each task, with the position of the first among all deferred rows.
    rows: Vec<(u64, BlockList)>,
    fingerprints: Vec<BlockList>,
    row_count: u64,
}

impl<'j> CountingState<'j> {
    fn new(
        job: &'j Job,
        row_type: &'static RowType,
        fingerprinter: Fingerprinter,
        sampler: Sampler,
        capacity_bytes: usize,
    ) -> Self {
        Self {
            job,
            row_type,
            fingerprinter,
            counter: Mutex::new(OccurrenceCounter::new(sampler, capacity_bytes)),
            deferred: Mutex::default(),
            selection: OnceLock::new(),
            selected: Condvar::new(),
        }
    }

    /// Samples one task's rows until the counter is full, and defers the rest.
    fn read_task(
        &self,
        filter: &mut RowFilter,
        reader: &mut dyn Reader,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (mut deferred_rows, mut fingerprints) = (BlockList::default(), BlockList::default());
        reader.read(&mut |rows| {
            filter.compute_fingerprints(self.fingerprinter, rows, UniquePart::Row);
            if self.counter.lock().try_count(&filter.fingerprints, &mut filter.mask) {
                return filter.apply_mask(rows, sink);
            }
            deferred_rows.push(self.job.pool(), rows)?;
            fingerprints.push(self.job.pool(), Rows::new::<Fingerprint>(&filter.fingerprints))?;
            sink(Rows::empty())
        })?;
        self.defer_rows(deferred_rows, fingerprints)
    }

    fn defer_rows(&self, mut rows: BlockList, mut fingerprints: BlockList) -> TaskResult {
        if !rows.is_empty() {
            rows.rest(self.job.pool())?;
            fingerprints.rest(self.job.pool())?;
            let deferred = &mut *self.deferred.lock();
            let first_position = deferred.row_count;
            deferred.row_count += rows.row_count() as u64;
            deferred.rows.push((first_position, rows));
            deferred.fingerprints.push(fingerprints);
        }
        Ok(())
    }

    /// Decides which deferred rows are kept. Every task must have been read.
    fn select_deferred(&self) -> TaskResult {
        let fingerprints = std::mem::take(&mut self.deferred.lock().fingerprints);
        let entries = assign_positions(self.job, fingerprints, 0)?;
        let mut positions = PositionSet::default();
        self.counter.lock().select(self.job, entries, &mut |position| {
            positions.insert(position);
            Ok(())
        })?;
        self.selection.get_or_init(|| Selection::Listed(positions));
        self.selected.notify_all();
        Ok(())
    }

    /// Waits for [`CountingState::select_deferred`], then emits kept rows to `sink` until no deferred rows
    /// remain.
    fn emit_deferred(&self, filter: &mut RowFilter, sink: &mut BatchSink<'_>) -> TaskResult {
        let is_selected = |_: &DeferredRows| self.selection.get().is_some();
        self.job.wait_until(&self.selected, &mut self.deferred.lock(), is_selected)?;
        let selection = self.selection.wait();
        std::iter::from_fn(|| self.deferred.lock().rows.pop()).try_for_each(|(position, rows)| {
            selection.filter_buffered(filter, position, (self.row_type, rows), sink).map(drop)
        })
    }
}

/// Passes the streamed rows through, and emits the deferred rows in a closing task for each thread.
impl TwoPhaseOperator for CountingState<'_> {
    type State<'s>
        = ()
    where
        Self: 's;

    fn state(&self) {}

    fn push(&self, (): &mut (), rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult {
        sink(rows)
    }

    fn publish(&self, (): &mut ()) -> TaskResult {
        Ok(())
    }

    fn closing_tasks(&self) -> usize {
        self.job.config().threads
    }

    fn close(&self, (): &mut (), task: usize, sink: &mut BatchSink<'_>) -> TaskResult {
        if task == 0 {
            self.select_deferred()?;
        }
        self.emit_deferred(&mut RowFilter::default(), sink)
    }
}
