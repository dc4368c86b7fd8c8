//! Calls a closure with each row.

use std::convert::Infallible;

use sortless_core::exec::{Blocks, expect_uninterrupted, run_sink};
use sortless_core::record::{RowBuffer, Rows};

use crate::dataset::UntypedDataset;
use crate::plan::ActionKind;
use crate::{Dataset, Error, Record, Ref, Result, UserError};

impl<T: Record> Dataset<'_, T> {
    /// Runs the job on every thread, and calls `f` with one row at a time, in their order if they have
    /// one. For work that should itself be parallel, use [`map`](Self::map) first.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let mut seen = Vec::new();
    /// cx.range(0..3).for_each(|n| seen.push(n))?;
    /// assert_eq!(seen, [0, 1, 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the job fails. `f` may have seen some of its rows by then.
    pub fn for_each(self, mut f: impl FnMut(Ref<'_, T>) + Send) -> Result<()> {
        self.try_for_each(|row| {
            f(row);
            Ok::<_, Infallible>(())
        })
    }

    /// As [`for_each`](Self::for_each), but an error from `f` stops the job.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// use std::io::Write;
    ///
    /// let mut text = Vec::new();
    /// cx.range(0..3).try_for_each(|n| write!(text, "{n};"))?;
    /// assert_eq!(text, b"0;1;2;");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the job or `f` fails.
    pub fn try_for_each<E: Into<UserError>>(
        self,
        mut f: impl FnMut(Ref<'_, T>) -> Result<(), E> + Send,
    ) -> Result<()> {
        self.untyped.for_each_batch(&mut |rows| {
            rows.with::<T, _>(|rows| rows.iter().try_for_each(|&row| f(row))).map_err(Error::user)
        })
    }
}

impl UntypedDataset<'_> {
    fn for_each_batch(
        &self,
        consume: &mut (dyn FnMut(Rows<'_>) -> Result<()> + Send),
    ) -> Result<()> {
        let (row_type, mut buffer) = (self.row_type, RowBuffer::default());
        self.execute(ActionKind::ForEach, &mut |job, pipeline| {
            run_sink(job, pipeline, self.node.ordered, &Blocks(job), &mut |_, blocks| {
                expect_uninterrupted(
                    blocks.read(row_type, &mut buffer, &mut |rows| Ok(consume(rows)?)),
                )
            })
        })
    }
}
