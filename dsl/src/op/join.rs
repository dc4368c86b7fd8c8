//! Joins two datasets by key.

use sortless_core::exec::PipelineCallback;
use sortless_core::join::{
    Anti, FullOuter, Inner, JoinKind, JoinType, LeftOuter, RightOuter, Semi, join_by_hash,
    join_by_sort,
};

use crate::dataset::UntypedDataset;
use crate::operator::Operator;
use crate::plan::{Exchange, OperatorKind};
use crate::run::OperatorContext;
use crate::{Dataset, Key, Record, Result};

type Either<V, W> = (Option<V>, Option<W>);

impl<'env, K: Record, V: Record> Dataset<'env, (K, V)> {
    /// A row for each pair of a left and a right row that have the same key. Its rows have no order.
    ///
    /// If either side turns out to be small, it is broadcast as one hash table and nothing is shuffled.
    /// Otherwise both are shuffled: the smaller is held whole, and the larger until it is worth probing.
    /// If few of the larger side's rows have a match, a filter drops the rest before the shuffle. A side
    /// that is already partitioned by key, or is shared and was joined before, is not shuffled again.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let names = cx.items([(1, 'a'), (2, 'b')]);
    /// let scores = cx.items([(2, 70), (3, 80)]);
    /// assert_eq!(names.join(scores).collect()?, [(2, ('b', 70))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn join<W: Record>(self, right: Dataset<'env, (K, W)>) -> Dataset<'env, (K, (V, W))>
    where
        K: Key,
    {
        self.join_as::<W, Inner>("join", right)
    }

    /// The matching pairs, and each unmatched left row. It runs as [`join`](Self::join) does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let joined = cx.items([(1, 'a'), (2, 'b')]).left_join(cx.items([(2, 70), (3, 80)]));
    /// assert_eq!(joined.order_by(|(key, _)| key).collect()?, [(1, ('a', None)), (2, ('b', Some(70)))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn left_join<W: Record>(
        self,
        right: Dataset<'env, (K, W)>,
    ) -> Dataset<'env, (K, (V, Option<W>))>
    where
        K: Key,
    {
        self.join_as::<W, LeftOuter>("left_join", right)
    }

    /// The matching pairs, and each unmatched right row. It runs as [`join`](Self::join) does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let joined = cx.items([(1, 'a'), (2, 'b')]).right_join(cx.items([(2, 70), (3, 80)]));
    /// assert_eq!(joined.order_by(|(key, _)| key).collect()?, [(2, (Some('b'), 70)), (3, (None, 80))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn right_join<W: Record>(
        self,
        right: Dataset<'env, (K, W)>,
    ) -> Dataset<'env, (K, (Option<V>, W))>
    where
        K: Key,
    {
        self.join_as::<W, RightOuter>("right_join", right)
    }

    /// The matching pairs, and each unmatched row of either side. It runs as [`join`](Self::join) does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let joined = cx.items([(1, 'a'), (2, 'b')]).full_join(cx.items([(2, 70), (3, 80)]));
    /// assert_eq!(joined.order_by(|(key, _)| key).collect()?, [
    ///     (1, (Some('a'), None)),
    ///     (2, (Some('b'), Some(70))),
    ///     (3, (None, Some(80))),
    /// ]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn full_join<W: Record>(
        self,
        right: Dataset<'env, (K, W)>,
    ) -> Dataset<'env, (K, Either<V, W>)>
    where
        K: Key,
    {
        self.join_as::<W, FullOuter>("full_join", right)
    }

    /// Each left row whose key `right` has, once. It runs as [`join`](Self::join) does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let joined = cx.items([(1, 'a'), (2, 'b')]).semi_join(cx.items([(2, 70), (3, 80)]));
    /// assert_eq!(joined.order_by(|(key, _)| key).collect()?, [(2, 'b')]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn semi_join<W: Record>(self, right: Dataset<'env, (K, W)>) -> Self
    where
        K: Key,
    {
        self.join_as::<W, Semi>("semi_join", right)
    }

    /// Each left row whose key `right` lacks. It runs as [`join`](Self::join) does.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let joined = cx.items([(1, 'a'), (2, 'b')]).anti_join(cx.items([(2, 70), (3, 80)]));
    /// assert_eq!(joined.order_by(|(key, _)| key).collect()?, [(1, 'a')]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn anti_join<W: Record>(self, right: Dataset<'env, (K, W)>) -> Self
    where
        K: Key,
    {
        self.join_as::<W, Anti>("anti_join", right)
    }

    fn join_as<W: Record, J: JoinKind<V, W>>(
        self,
        name: &'static str,
        right: Dataset<'env, (K, W)>,
    ) -> Dataset<'env, (K, J::Joined)>
    where
        K: Key,
    {
        let (inputs, join_type) = ([self.untyped, right.untyped], JoinType::of::<K, V, W, J>());
        Dataset::from_builtin(
            name,
            OperatorKind::Keyed,
            Operator::Join(JoinOperator { inputs, join_type }),
        )
    }
}

pub(crate) struct JoinOperator<'env> {
    pub(crate) inputs: [UntypedDataset<'env>; 2],
    pub(crate) join_type: JoinType,
}

impl JoinOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (left, right) = (&context.upstream(&self.inputs[0]), &context.second(&self.inputs[1]));
        context.keyed(|keyed| match context.exchange() {
            Some(Exchange::Sorted) => join_by_sort(keyed, self.join_type, left, right, callback),
            _ => join_by_hash(keyed, self.join_type, left, right, callback),
        })
    }
}
