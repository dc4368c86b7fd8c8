//! `skip`: drops the first rows.

use parking_lot::{Condvar, Mutex};
use sortless_core::exec::{BatchSink, Partitioning, PipelineCallback, Reader, by_task};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Dataset, Record, Result};

impl<T: Record> Dataset<'_, T> {
    /// Drops the first `rows` of ordered data. On data with no order the action fails, as there are
    /// no first rows. It holds nothing and does not shuffle; the dropped rows are read by one thread.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(0..100).skip(20).limit(2).collect()?, [20, 21]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn skip(self, rows: usize) -> Self {
        let operator = Operator::Skip(SkipOperator { input: self.untyped, row_count: rows });
        Self::from_builtin(&format!("skip({rows})"), OperatorKind::Skip(rows), operator)
    }
}

pub(crate) struct SkipOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    row_count: usize,
}

struct SkipState {
    rows_to_skip: usize,
    current_task: usize,
}

impl SkipOperator<'_> {
    /// Tasks run one at a time while rows remain to be skipped, and in parallel after that.
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let rows_to_skip = context.get_range(self.row_count as u128..u128::MAX).start as usize;
        let state = Mutex::new(SkipState { rows_to_skip, current_task: 0 });
        let (job, changed) = (context.job, Condvar::new());
        let read_task =
            |(): &mut (), task: usize, input: &mut dyn Reader, sink: &mut BatchSink<'_>| {
                let mut rows_to_skip = {
                    let mut state = state.lock();
                    job.wait_until(&changed, &mut state, |state| {
                        state.rows_to_skip == 0 || state.current_task == task
                    })?;
                    state.rows_to_skip
                };
                let start_next_task = |rows_to_skip| {
                    *state.lock() = SkipState { rows_to_skip, current_task: task + 1 };
                    changed.notify_all();
                };
                input.read(&mut |rows| {
                    let skipped = rows_to_skip.min(rows.len());
                    rows_to_skip -= skipped;
                    if skipped > 0 && rows_to_skip == 0 {
                        start_next_task(0);
                    }
                    sink(rows.skip(skipped))
                })?;
                if rows_to_skip > 0 {
                    start_next_task(rows_to_skip);
                }
                Ok(())
            };
        context.upstream(&self.input)(&mut |input| {
            callback(&by_task(input, self.input.row_type, Partitioning::Unknown, || (), read_task))
        })
    }
}
