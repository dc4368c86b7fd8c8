//! `order_by`: sorts a whole dataset.

use std::marker::PhantomData;

use sortless_core::exec::PipelineCallback;
use sortless_core::key::{SortKey, TotalOrder, TypedSortKeys};
use sortless_core::shuffle::sort;

use crate::dataset::{UntypedDataset, get_type_id};
use crate::operator::Operator;
use crate::plan::{Exchange, OperatorKind};
use crate::run::OperatorContext;
use crate::{Borrowed, Dataset, Key, Record, Ref, Result};

impl<'env, T: Record> Dataset<'env, T> {
    /// Orders the rows by a key, least first; wrap a part in `Reverse` for greatest first. Rows with
    /// equal keys keep their order. `f` may be called several times for a row.
    ///
    /// It shuffles by range and holds every row. With a [`limit`](Self::limit) of n after it, each
    /// thread holds only about 2n.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// use std::cmp::Reverse;
    /// assert_eq!(cx.range(0..5).order_by(|n| Reverse(n % 2)).collect()?, [1, 3, 0, 2, 4]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn order_by<K: Key>(self, f: impl Fn(Ref<'_, T>) -> K + Send + Sync + 'env) -> Self {
        self.sort("order_by", OwnedKey(f, PhantomData))
    }

    /// As [`order_by`](Self::order_by), for a key that borrows from the row. End the closure with
    /// `.into()`. It shuffles and holds rows as that does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let words = cx.items(["pear", "fig", "kiwi"].map(String::from));
    /// let sorted = words.order_by_ref(|&word| (word.len(), word).into());
    /// assert_eq!(sorted.collect()?, ["fig", "kiwi", "pear"]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn order_by_ref<K: Key>(
        self,
        f: impl for<'a> Fn(&'a Ref<'a, T>) -> Borrowed<'a, K> + Send + Sync + 'env,
    ) -> Self {
        self.sort("order_by_ref", BorrowedKey(f, PhantomData))
    }

    fn sort(self, name: &'static str, by: impl SortKey<T> + Send + 'env) -> Self {
        let (closure_type, order) = (get_type_id(&by), Box::new(TypedSortKeys::<T, _>::new(by)));
        let operator = Operator::Sort(SortOperator { input: self.untyped, order });
        Self::from_operator(name, OperatorKind::Order, closure_type, operator)
    }
}

pub(crate) struct SortOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    pub(crate) order: Box<dyn TotalOrder + 'env>,
}

impl SortOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let limit = if let Some(Exchange::TopN(n)) = context.exchange() { Some(n) } else { None };
        sort(context.job, &context.upstream(&self.input), &*self.order, limit, callback)
    }
}

pub(super) struct OwnedKey<K, F>(pub(super) F, pub(super) PhantomData<K>);

impl<T: Record, K: Key, F: Fn(Ref<'_, T>) -> K + Sync> SortKey<T> for OwnedKey<K, F> {
    type Key = K;

    #[inline(always)]
    fn with_key<R>(&self, row: Ref<'_, T>, f: impl FnOnce(Ref<'_, K>) -> R) -> R {
        f(self.0(row).view())
    }
}

pub(super) struct BorrowedKey<K, F>(pub(super) F, pub(super) PhantomData<K>);

impl<T: Record, K: Key, F> SortKey<T> for BorrowedKey<K, F>
where
    F: for<'a> Fn(&'a Ref<'a, T>) -> Borrowed<'a, K> + Sync,
{
    type Key = K;

    #[inline(always)]
    fn with_key<R>(&self, row: Ref<'_, T>, f: impl FnOnce(Ref<'_, K>) -> R) -> R {
        f(self.0(&T::shorten(row)).0)
    }
}
