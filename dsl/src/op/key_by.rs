//! Pairs each row with a key.

use bumpalo::Bump;
use sortless_core::exec::OwnedBatch;
use sortless_core::record::RowBuffer;

use super::ClosureKind;
use crate::plan::OperatorKind;
use crate::{Dataset, Key, Record, Ref, View};

/// A closure's result that borrows from the row. Make it with `.into()`.
pub struct Borrowed<'a, T: Record>(pub(super) Ref<'a, T>);

impl<T: Record> std::fmt::Debug for Borrowed<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Borrowed<{}>", std::any::type_name::<T>())
    }
}

impl<'a, V: View<'a>> From<V> for Borrowed<'a, V::Record> {
    #[inline(always)]
    fn from(view: V) -> Self {
        Self(view.into_ref())
    }
}

impl<'env, T: Record> Dataset<'env, T> {
    /// Pairs each row with an owned key, for a join or an aggregation. It keeps the order, holds one
    /// batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.range(4..6).key_by(|n| n % 2).collect()?, [(0, 4), (1, 5)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn key_by<K: Key>(
        self,
        f: impl Fn(Ref<'_, T>) -> K + Send + Sync + 'env,
    ) -> Dataset<'env, (K, T)> {
        self.transform::<(K, T), (OwnedBatch<K>, RowBuffer)>(
            "key_by",
            (OperatorKind::OneToOne, ClosureKind::Infallible),
            move |(keys, buffer), rows, sink| {
                keys.for_each_run(rows, &f, |rows, keys| {
                    let pairs =
                        keys.iter().zip(rows).map(|(key, &row)| (key.view(), T::shorten(row)));
                    sink(buffer.collect::<(K, T)>(rows.len(), pairs))
                })
            },
        )
    }

    /// As [`key_by`](Self::key_by), for a key that borrows from the row. End the closure with `.into()`. It
    /// keeps the order, holds one batch and does not shuffle.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let by_initial = cx.items(["ant".to_owned()]).key_by_ref(|word| word[..1].into());
    /// assert_eq!(by_initial.collect()?, [("a".to_owned(), "ant".to_owned())]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn key_by_ref<K: Key>(
        self,
        // The outer reference is required: a lifetime that appears only inside `Ref` cannot be used in
        // the return type (E0582).
        f: impl for<'a> Fn(&'a Ref<'a, T>) -> Borrowed<'a, K> + Send + Sync + 'env,
    ) -> Dataset<'env, (K, T)> {
        self.transform::<(K, T), (Bump, RowBuffer)>(
            "key_by_ref",
            (OperatorKind::OneToOne, ClosureKind::Infallible),
            move |(scratch, buffer), rows, sink| {
                // `f` needs each row to live exactly as long as the borrow of it, which an arena allows.
                scratch.reset();
                let rows = scratch.alloc_slice_fill_iter(rows.iter().map(|&row| T::shorten(row)));
                sink(buffer.collect::<(K, T)>(rows.len(), rows.iter().map(|row| (f(row).0, *row))))
            },
        )
    }
}
