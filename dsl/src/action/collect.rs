//! Collects all the rows into a `Vec`.

use sortless_core::exec::{Job, MaterializedRows, Partitioning, Pipeline};
use sortless_core::memory::{BlockList, fill_vec};
use sortless_core::record::Rows;

use crate::plan::ActionKind;
use crate::{Dataset, Record, Result};

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and returns its rows as owned values, in their order if they have one. The result is
    /// outside the memory budget.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(0..3).collect()?, [0, 1, 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails.
    pub fn collect(self) -> Result<Vec<T>> {
        self.untyped.execute(ActionKind::Collect, &mut |job, pipeline| {
            let mut result = Vec::new();
            with_row_counts(job, pipeline, &mut |pipeline, row_counts| {
                // The row count of each task is known, so threads fill disjoint sections of the result.
                result = fill_vec(row_counts, |sections| {
                    read_tasks(job, pipeline, &|task, rows| {
                        let mut section = sections[task].lock();
                        rows.with::<T, _>(|rows| {
                            section.extend(rows.iter().map(|&row| T::own(row)))
                        });
                    })
                })?;
                Ok(())
            })?;
            Ok(result)
        })
    }
}

type CountedRowsCallback<'c> = dyn FnMut(&dyn Pipeline, &[usize]) -> Result<()> + 'c;

/// Calls `callback` with the rows of `pipeline` and the row count of each task. If those are unknown, the
/// rows are materialised first.
fn with_row_counts(
    job: &Job,
    pipeline: &dyn Pipeline,
    callback: &mut CountedRowsCallback<'_>,
) -> Result<()> {
    if let Some(row_counts) = pipeline.row_counts() {
        return callback(pipeline, &row_counts);
    }
    let splits = MaterializedRows::gather(job, pipeline)?.into_splits(job);
    let row_counts: Vec<_> = splits.iter().map(BlockList::row_count).collect();
    callback(
        &MaterializedRows::pipeline(pipeline.properties().row_type, splits, Partitioning::Unknown),
        &row_counts,
    )
}

/// Calls `consume` on every thread with each batch and the index of its task.
fn read_tasks(
    job: &Job,
    pipeline: &dyn Pipeline,
    consume: &(dyn Fn(usize, Rows<'_>) + Sync),
) -> Result<()> {
    let results = job.run_stage(pipeline, |worker| {
        while let Some(task) = worker.claim()? {
            worker.read(&mut |rows| {
                consume(task, rows);
                Ok(())
            })?;
        }
        Ok(())
    });
    results.map(drop)
}
