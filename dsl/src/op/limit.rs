//! `limit`: outputs the first rows, and stops upstream work once it has them.

use std::collections::VecDeque;

use parking_lot::Mutex;
use sortless_core::exec::{
    Interrupt, Job, MaterializedRows, Partitioning, Pipeline, PipelineCallback, with_pipeline,
};
use sortless_core::memory::BlockList;

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Dataset, Record, Result};

impl<T: Record> Dataset<'_, T> {
    /// The first `rows` of ordered data, or any `rows` otherwise. Work upstream stops once they are
    /// found, and an error in a later row is ignored. It holds those rows and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(10..).limit(2).collect()?, [10, 11]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn limit(self, rows: usize) -> Self {
        let operator = Operator::Limit(LimitOperator { input: self.untyped, row_count: rows });
        Self::from_builtin(&format!("limit({rows})"), OperatorKind::Limit(rows), operator)
    }
}

pub(crate) struct LimitOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    row_count: usize,
}

impl LimitOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let row_count = context.plan.rows_read(context.node).unwrap_or(self.row_count);
        let store = match context.get_range(0..row_count as u128).end as usize {
            0 => MaterializedRows::from_tasks(Vec::new()),
            limit => with_pipeline(&context.upstream(&self.input), |pipeline| {
                first_rows(context.job, pipeline, limit)
            })?,
        };
        let splits = store.into_splits(context.job);
        callback(&MaterializedRows::pipeline(self.input.row_type, splits, Partitioning::Unknown))
    }
}

/// Runs `pipeline` until it has output its first `limit` rows, and returns them.
pub(crate) fn first_rows(
    job: &Job,
    pipeline: &dyn Pipeline,
    limit: usize,
) -> Result<MaterializedRows> {
    let progress =
        Mutex::new(Progress { remaining_rows: limit, first_open: 0, open: VecDeque::new() });
    let report = |task, rows, done| {
        let mut progress = progress.lock();
        match progress.update(task, rows, done) {
            Ok(last_needed) => job.cut_off(last_needed),
            Err(missing_rows) => job.lower_row_demand(missing_rows),
        }
    };
    job.lower_row_demand(limit);
    let outputs = job.run_stage(pipeline, |worker| {
        let mut outputs = Vec::new();
        loop {
            let task = match worker.claim() {
                Ok(Some(task)) => task,
                Ok(None) | Err(Interrupt::Finished) => return Ok(outputs),
                Err(failed) => return Err(failed),
            };
            let mut block_list = BlockList::default();
            let outcome = worker.read(&mut |rows| {
                if !rows.is_empty() {
                    block_list.push(job.pool(), rows)?;
                    report(task, block_list.row_count(), false);
                }
                Ok(())
            });
            report(task, block_list.row_count(), true);
            let outcome = outcome.and(block_list.rest(job.pool()).map_err(Interrupt::from));
            let stopped = outcome.is_err();
            outputs
                .extend((stopped || !block_list.is_empty()).then_some((task, block_list, outcome)));
            if stopped {
                return Ok(outputs);
            }
        }
    })?;

    let mut outputs: Vec<_> = outputs.into_iter().flatten().collect();
    outputs.sort_by_key(|&(task, ..)| task);
    let (mut kept, mut rows) = (Vec::new(), 0);
    for (task, block_list, outcome) in outputs {
        rows += block_list.row_count();
        kept.push((task, block_list));
        match outcome {
            _ if rows >= limit => break,
            Err(Interrupt::Failed(error)) => return Err(error),
            _ => {}
        }
    }
    let mut store = MaterializedRows::from_tasks(kept);
    store.truncate(pipeline.properties().row_type, limit)?;
    Ok(store)
}

/// The number of rows that each task has output so far.
struct Progress {
    /// The number of rows still needed after the tasks before `first_open`, which have all finished.
    remaining_rows: usize,
    first_open: usize,
    /// The row count of each task from `first_open` on, and whether it has finished.
    open: VecDeque<(usize, bool)>,
}

impl Progress {
    /// Records that `task` has output `rows` rows. Returns the first task at which the cumulative count
    /// reaches the limit: counts only grow, so no further row of that task or a later one can be needed.
    /// If there is no such task, returns `Err` with the number of missing rows.
    fn update(&mut self, task: usize, rows: usize, done: bool) -> Result<usize, usize> {
        let index = task - self.first_open;
        self.open.resize(self.open.len().max(index + 1), (0, false));
        self.open[index] = (rows, done);
        while let Some((rows, _)) =
            self.open.pop_front_if(|&mut (rows, done)| done && rows < self.remaining_rows)
        {
            self.remaining_rows -= rows;
            self.first_open += 1;
        }
        let mut total = 0;
        let enough = self.open.iter().position(|&(rows, _)| {
            total += rows;
            total >= self.remaining_rows
        });
        enough.map(|index| self.first_open + index).ok_or_else(|| self.remaining_rows - total)
    }
}
