//! Filters rows by a predicate.

use std::convert::Infallible;

use sortless_core::exec::BatchFilter;
use sortless_core::record::{RowBuffer, Rows};

use super::ClosureKind;
use crate::plan::OperatorKind;
use crate::{Dataset, Error, Record, Ref, UserError};

impl<'env, T: Record> Dataset<'env, T> {
    /// Keeps the rows for which `f` is true. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(0..7).filter(|n| n % 3 == 0).collect()?, [0, 3, 6]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn filter(self, f: impl Fn(Ref<'_, T>) -> bool + Send + Sync + 'env) -> Self {
        self.filter_with("filter", ClosureKind::Infallible, move |row| Ok::<_, Infallible>(f(row)))
    }

    /// As [`filter`](Self::filter), but an error stops the job and comes out of its action. It keeps the
    /// order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let words = cx.items(["7", "12"].map(String::from));
    /// let large = words.try_filter(|word| word.parse::<u8>().map(|n| n > 9));
    /// assert_eq!(large.collect()?, ["12"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_filter<E: Into<UserError>>(
        self,
        f: impl Fn(Ref<'_, T>) -> Result<bool, E> + Send + Sync + 'env,
    ) -> Self {
        self.filter_with("try_filter", ClosureKind::Fallible, f)
    }

    /// Outputs the borrowed value that `f` returns for each row, and drops the rows for which it is `None`.
    pub(super) fn project<U: Record>(
        self,
        name: &'static str,
        kind: OperatorKind,
        f: impl for<'a> Fn(&'a (), Ref<'a, T>) -> Option<Ref<'a, U>> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        let kind = (kind, ClosureKind::Infallible);
        self.transform::<U, RowBuffer>(name, kind, move |buffer, rows, sink| {
            let parts = rows.iter().filter_map(|&row| f(&(), T::shorten(row)));
            sink(buffer.collect::<U>(rows.len(), parts))
        })
    }

    fn filter_with<E: Into<UserError>>(
        self,
        name: &'static str,
        closure_kind: ClosureKind,
        predicate: impl Fn(Ref<'_, T>) -> Result<bool, E> + Send + Sync + 'env,
    ) -> Self {
        self.transform::<T, BatchFilter>(
            name,
            (OperatorKind::Filter, closure_kind),
            move |filter, rows, sink| {
                for (index, (is_selected, &row)) in filter.mask.iter_mut().zip(rows).enumerate() {
                    match predicate(row) {
                        Ok(result) => *is_selected = result,
                        Err(error) => {
                            // Output the rows before the error first, because a limit may need only those.
                            filter.send_selected(Rows::new::<T>(&rows[..index]), sink)?;
                            return Err(Error::user(error).into());
                        }
                    }
                }
                filter.send_selected(Rows::new::<T>(rows), sink)
            },
        )
    }
}
