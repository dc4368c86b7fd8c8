//! Operators on the keys or the values of pairs.

use sortless_core::exec::OwnedBatch;
use sortless_core::record::RowBuffer;

use super::ClosureKind;
use crate::plan::OperatorKind;
use crate::{Dataset, Record, Ref};

impl<'env, K: Record, V: Record> Dataset<'env, (K, V)> {
    /// The key of each row, repeats included. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([('a', 1), ('a', 2)]).keys().collect()?, ['a', 'a']);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn keys(self) -> Dataset<'env, K> {
        let kind = (OperatorKind::OneToOne, ClosureKind::Infallible);
        self.transform::<K, RowBuffer>("keys", kind, |buffer, rows, sink| {
            sink(buffer.collect::<K>(rows.len(), rows.iter().map(|row| row.0)))
        })
    }

    /// The value of each row. It keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([('a', 1), ('a', 2)]).values().collect()?, [1, 2]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn values(self) -> Dataset<'env, V> {
        let kind = (OperatorKind::OneToOne, ClosureKind::Infallible);
        self.transform::<V, RowBuffer>("values", kind, |buffer, rows, sink| {
            sink(buffer.collect::<V>(rows.len(), rows.iter().map(|row| row.1)))
        })
    }

    /// Turns each value into an owned one, under the same key. It keeps the order, holds one batch and
    /// does not shuffle. Unlike [`map`](Self::map) it keeps a partitioning too, so a later join or
    /// aggregation may need no shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([('a', 4)]).map_values(|n| n * n).collect()?, [('a', 16)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn map_values<U: Record>(
        self,
        f: impl Fn(Ref<'_, V>) -> U + Send + Sync + 'env,
    ) -> Dataset<'env, (K, U)> {
        self.transform::<(K, U), (OwnedBatch<U>, RowBuffer)>(
            "map_values",
            (OperatorKind::MapValues, ClosureKind::Infallible),
            move |(values, buffer), rows, sink| {
                values.for_each_run(
                    rows,
                    |row| f(row.1),
                    |rows, values| {
                        let pairs = rows.iter().zip(values);
                        let pairs = pairs.map(|(row, value)| (K::shorten(row.0), value.view()));
                        sink(buffer.collect::<(K, U)>(rows.len(), pairs))
                    },
                )
            },
        )
    }
}
