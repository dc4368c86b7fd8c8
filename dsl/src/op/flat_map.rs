//! `flat_map`: outputs any number of owned values for each input row.

use std::convert::Infallible;

use sortless_core::exec::{BatchSink, OwnedBatch, TaskResult};
use sortless_core::record::RowBuffer;

use super::ClosureKind;
use crate::plan::OperatorKind;
use crate::{Dataset, Error, Record, Ref, UserError};

impl<'env, T: Record> Dataset<'env, T> {
    /// Turns each row into the items of an iterator, which cannot borrow from the row:
    /// [`emit`](Self::emit) is for that. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(1..4).flat_map(|n| 0..n).collect()?, [0, 0, 1, 0, 1, 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn flat_map<U: Record, I: IntoIterator<Item = U>>(
        self,
        f: impl Fn(Ref<'_, T>) -> I + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.flat_map_owned(
            "flat_map",
            (OperatorKind::RowWise, ClosureKind::Infallible),
            move |row| Ok::<_, Infallible>(f(row)),
        )
    }

    /// As [`flat_map`](Self::flat_map), but an error stops the job and comes out of its action. It keeps
    /// the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let counts = cx.items(["2", "1"].map(String::from));
    /// let numbers = counts.try_flat_map(|text| text.parse::<u64>().map(|n| 0..n));
    /// assert_eq!(numbers.collect()?, [0, 1, 0]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_flat_map<U: Record, I: IntoIterator<Item = U>, E: Into<UserError>>(
        self,
        f: impl Fn(Ref<'_, T>) -> Result<I, E> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.flat_map_owned("try_flat_map", (OperatorKind::RowWise, ClosureKind::Fallible), f)
    }

    /// Implements the operators whose closures return any number of owned values, or an error.
    pub(super) fn flat_map_owned<U: Record, I: IntoIterator<Item = U>, E: Into<UserError>>(
        self,
        name: &'static str,
        kind: (OperatorKind, ClosureKind),
        f: impl Fn(Ref<'_, T>) -> Result<I, E> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.transform::<U, OwnedRows<U>>(name, kind, move |output, rows, sink| {
            for &row in rows {
                match f(row) {
                    Ok(values) => {
                        values.into_iter().try_for_each(|value| output.push(value, sink))?
                    }
                    // Output the rows before the error first, because a limit may need only those.
                    Err(error) => return output.send(sink).and(Err(Error::user(error).into())),
                }
            }
            output.send(sink)
        })
    }
}

/// Buffers owned values until they are sent as a batch.
pub(super) struct OwnedRows<U: Record> {
    values: OwnedBatch<U>,
    buffer: RowBuffer,
}

impl<U: Record> Default for OwnedRows<U> {
    fn default() -> Self {
        Self { values: OwnedBatch::default(), buffer: RowBuffer::default() }
    }
}

impl<U: Record> OwnedRows<U> {
    #[inline]
    fn push(&mut self, value: U, sink: &mut BatchSink<'_>) -> TaskResult {
        if self.values.push(value) { self.send(sink) } else { Ok(()) }
    }

    fn send(&mut self, sink: &mut BatchSink<'_>) -> TaskResult {
        self.values.drain(|values| self.buffer.send_views(values, sink))
    }

    /// Sends the result of `f` for each of `rows` to `sink`.
    #[inline]
    pub(super) fn map<R: Copy>(
        &mut self,
        rows: &[R],
        f: impl FnMut(R) -> U,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        self.values.for_each_run(rows, f, |_, values| self.buffer.send_views(values, sink))
    }
}
