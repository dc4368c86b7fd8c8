//! `map` and its variants.

use std::convert::Infallible;

use super::ClosureKind;
use super::flat_map::OwnedRows;
use crate::plan::OperatorKind;
use crate::{Dataset, Record, Ref, UserError};

impl<'env, T: Record> Dataset<'env, T> {
    /// Turns each row into an owned value. For a value that borrows from the row, use
    /// [`emit`](Self::emit). It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(1..4).map(|n| n * n).collect()?, [1, 4, 9]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn map<U: Record>(
        self,
        f: impl Fn(Ref<'_, T>) -> U + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        let kind = (OperatorKind::OneToOne, ClosureKind::Infallible);
        self.transform::<U, OwnedRows<U>>("map", kind, move |output, rows, sink| {
            output.map(rows, &f, sink)
        })
    }

    /// As [`map`](Self::map), but an error stops the job and comes out of its action. It keeps the order,
    /// holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let numbers = cx.items(["7", "x"].map(String::from)).try_map(|text| text.parse::<u64>());
    /// assert_eq!(numbers.sum().unwrap_err().to_string(), "invalid digit found in string");
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn try_map<U: Record, E: Into<UserError>>(
        self,
        f: impl Fn(Ref<'_, T>) -> Result<U, E> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.flat_map_owned(
            "try_map",
            (OperatorKind::OneToOne, ClosureKind::Fallible),
            move |row| f(row).map(Some),
        )
    }

    /// As [`map`](Self::map), with state that `f` may change, such as a buffer or a connection. Each thread
    /// makes its own with `init`, so the result should not depend on which rows share one. It keeps the
    /// order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let digits = cx.range(9..11).map_init(String::new, |text, n| {
    ///     text.clear();
    ///     std::fmt::write(text, format_args!("{n}")).map_or(0, |()| text.len())
    /// });
    /// assert_eq!(digits.collect()?, [1, 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn map_init<S, U: Record>(
        self,
        init: impl Fn() -> S + Send + Sync + 'env,
        f: impl Fn(&mut S, Ref<'_, T>) -> U + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.transform::<U, (Option<S>, OwnedRows<U>)>(
            "map_init",
            (OperatorKind::OneToOne, ClosureKind::Stateful),
            move |(state, output), rows, sink| {
                output.map(rows, |row| f(state.get_or_insert_with(&init), row), sink)
            },
        )
    }

    /// Keeps the value of each row for which `f` gives one. It keeps the order, holds one batch and
    /// does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let numbers = cx.items(["7", "x"].map(String::from)).filter_map(|text| text.parse::<u64>().ok());
    /// assert_eq!(numbers.collect()?, [7]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn filter_map<U: Record>(
        self,
        f: impl Fn(Ref<'_, T>) -> Option<U> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.flat_map_owned(
            "filter_map",
            (OperatorKind::FilterMap, ClosureKind::Infallible),
            move |row| Ok::<_, Infallible>(f(row)),
        )
    }

    /// As [`filter_map`](Self::filter_map), but an error stops the job and comes out of its action. It
    /// keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let cells = cx.items(["7", ""].map(String::from));
    /// let numbers = cells.try_filter_map(|cell| (!cell.is_empty()).then(|| cell.parse::<u8>()).transpose());
    /// assert_eq!(numbers.collect()?, [7]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_filter_map<U: Record, E: Into<UserError>>(
        self,
        f: impl Fn(Ref<'_, T>) -> Result<Option<U>, E> + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.flat_map_owned("try_filter_map", (OperatorKind::FilterMap, ClosureKind::Fallible), f)
    }
}
