//! Aggregations by key, including `distinct`.

use std::marker::PhantomData;

use sortless_core::aggregate::{Aggregate, Reduce, SignedSum, State, Sum, TypedAggregator};
use sortless_core::record::{PartialSum, RowType};
use sortless_core::sample::UniquePart;

use super::aggregate::{AggregateOperator, Projection};
use crate::dataset::get_type_id;
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::{Dataset, Key, Record, Ref, Result, Summable};

impl<'env, K: Record, V: Record> Dataset<'env, (K, V)> {
    /// Merges the values of each key into one. They are merged in no fixed order or grouping, so `f` must
    /// be commutative and associative.
    ///
    /// It shuffles, after combining on each thread where that is beneficial. Its memory is proportional
    /// to the number of keys, and its rows have no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let best = cx.items([('a', 3u8), ('a', 8)]).reduce_by_key(|best, score| *best = score.max(*best));
    /// assert_eq!(best.collect()?, [('a', 8)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn reduce_by_key(self, f: impl Fn(&mut V, Ref<'_, V>) + Send + Sync + 'env) -> Self
    where
        K: Key,
    {
        let merge = Reduce::new(move |total: &mut V, value| {
            f(total, value);
            Ok(())
        });
        self.aggregate("reduce_by_key", merge)
    }

    /// As [`reduce_by_key`](Self::reduce_by_key), into an accumulator of another type. A key may get
    /// several, each made by `init` and given some of its values by `add`; `merge` then joins them. It
    /// shuffles, holds one total for each key, and gives its rows in no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let by_parity = cx.range(0..5).key_by(|_| 'a').fold_by_key(
    ///     || [0u32; 2],
    ///     |counts, n| counts[n as usize % 2] += 1,
    ///     |counts, [even, odd]| *counts = [counts[0] + even, counts[1] + odd],
    /// );
    /// assert_eq!(by_parity.collect()?, [('a', [3, 2])]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn fold_by_key<A: Record>(
        self,
        init: impl Fn() -> A + Send + Sync + 'env,
        add: impl Fn(&mut A, Ref<'_, V>) + Send + Sync + 'env,
        merge: impl Fn(&mut A, Ref<'_, A>) + Send + Sync + 'env,
    ) -> Dataset<'env, (K, A)>
    where
        K: Key,
    {
        self.aggregate("fold_by_key", Fold { init, add, merge, value: PhantomData })
    }

    /// Sums the values of each key, as [`reduce_by_key`](Self::reduce_by_key) would. A tuple is summed part
    /// by part, so with [`Min`](crate::Min) and [`Max`](crate::Max) one pass gives several aggregates.
    /// The job fails if a key's true total does not fit its integer type, and the last bits of a float sum
    /// may differ from run to run. It shuffles, holds one total for each key, and gives its rows in no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// use sortless::Max;
    /// let sales = cx.items([('a', 2.5), ('a', 4.0)]).map_values(|price| (1u64, price, Max(price)));
    /// assert_eq!(sales.sum_by_key().collect()?, [('a', (2, 6.5, Max(4.0)))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn sum_by_key(self) -> Self
    where
        K: Key,
        V: Summable,
    {
        // The condition is constant, so only one of the two aggregations is compiled.
        if const { !V::HAS_SIGNED_INTEGER } {
            return self.aggregate("sum_by_key", Sum::<V>(PhantomData));
        }
        let check_and_remove_carry = Projection {
            output_type: RowType::of::<(K, V)>(),
            keeps_keys: true,
            project: |rows, buffer, sink| {
                rows.with::<(K, PartialSum<V>), _>(|rows| {
                    rows.iter().try_for_each(|(_, (_, carry))| carry.check_carry())?;
                    let sums = rows.iter().map(|&(key, (sum, _))| (key, sum));
                    sink(buffer.collect::<(K, V)>(rows.len(), sums))
                })
            },
        };
        let (sum, projections) =
            (SignedSum::<V>(PhantomData), [None, Some(check_and_remove_carry)]);
        self.add_aggregation::<K, _, _>("sum_by_key", sum, projections, UniquePart::Key)
    }

    /// Counts the rows of each key, as [`reduce_by_key`](Self::reduce_by_key) would. It shuffles, holds one
    /// total for each key, and gives its rows in no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([('a', 0.5), ('a', 9.0)]).count_by_key().collect()?, [('a', 2)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn count_by_key(self) -> Dataset<'env, (K, u64)>
    where
        K: Key,
    {
        self.aggregate("count_by_key", Count(PhantomData))
    }

    pub(super) fn aggregate<A: Aggregate<Value = V> + Send + 'env>(
        self,
        name: &str,
        aggregate: A,
    ) -> Dataset<'env, (K, A::Total)>
    where
        K: Key,
    {
        self.add_aggregation::<K, _, _>(name, aggregate, [None, None], UniquePart::Key)
    }
}

impl<'env, T: Record> Dataset<'env, T> {
    /// Each distinct row with the number of times that it occurs. It shuffles and holds rows as
    /// [`reduce_by_key`](Dataset::reduce_by_key) does, and its rows have no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let counts = cx.items("abba".chars()).count_by_value().order_by(|(letter, _)| letter);
    /// assert_eq!(counts.collect()?, [('a', 2), ('b', 2)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn count_by_value(self) -> Dataset<'env, (T, u64)>
    where
        T: Key,
    {
        let (count, projections) = (Count::<()>(PhantomData), [Some(pair_with_unit::<T>()), None]);
        self.add_aggregation::<T, _, _>("count_by_value", count, projections, UniquePart::Key)
    }

    /// Each distinct row once. It shuffles and holds rows as
    /// [`reduce_by_key`](Dataset::reduce_by_key) does, and its rows have no order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([0.0, -0.0, f64::NAN, -f64::NAN]).distinct().count()?, 2);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn distinct(self) -> Self
    where
        T: Key,
    {
        let extract_keys = Projection {
            output_type: RowType::of::<T>(),
            keeps_keys: false,
            project: |rows, buffer, sink| {
                rows.with::<(T, ()), _>(|rows| {
                    sink(buffer.collect::<T>(rows.len(), rows.iter().map(|row| row.0)))
                })
            },
        };
        let keep_one = Reduce::<(), _>::new(|(), ()| Ok(()));
        let projections = [Some(pair_with_unit::<T>()), Some(extract_keys)];
        self.add_aggregation::<T, _, _>("distinct", keep_one, projections, UniquePart::Row)
    }

    /// Adds an aggregation by keys of type `K`, with optional projections before and after it.
    fn add_aggregation<K: Key, A: Aggregate + Send + 'env, U: Record>(
        self,
        name: &str,
        aggregate: A,
        [input_projection, output_projection]: [Option<Projection>; 2],
        unique_part: UniquePart,
    ) -> Dataset<'env, U> {
        let closure_type = get_type_id(&aggregate);
        let aggregator = Box::new(TypedAggregator::<K, A>(aggregate, PhantomData));
        let operator = AggregateOperator {
            input: self.untyped,
            input_projection,
            aggregator,
            output_projection,
        };
        Dataset::from_operator(
            name,
            OperatorKind::Keyed,
            closure_type,
            Operator::Aggregate(operator),
        )
        .with_unique_part(A::State::SINGLE.then_some(unique_part))
    }
}

/// Turns each row into a pair of that row, as a key, and `()`.
fn pair_with_unit<T: Record>() -> Projection {
    Projection {
        output_type: RowType::of::<(T, ())>(),
        keeps_keys: false,
        project: |rows, buffer, sink| {
            rows.with::<T, _>(|rows| {
                sink(buffer.collect::<(T, ())>(rows.len(), rows.iter().map(|&key| (key, ()))))
            })
        },
    }
}

struct Fold<V, I, F, M> {
    init: I,
    add: F,
    merge: M,
    value: PhantomData<V>,
}

impl<V: Record, A: Record, I, F, M> Aggregate for Fold<V, I, F, M>
where
    I: Fn() -> A + Sync,
    F: Fn(&mut A, Ref<'_, V>) + Sync,
    M: Fn(&mut A, Ref<'_, A>) + Sync,
{
    type Value = V;
    type Total = A;
    type State = A;

    #[inline(always)]
    fn first(&self, value: Ref<'_, V>) -> A {
        let mut total = (self.init)();
        (self.add)(&mut total, value);
        total
    }

    #[inline(always)]
    fn add(&self, total: &mut A, value: Ref<'_, V>) -> Result<()> {
        (self.add)(total, value);
        Ok(())
    }

    #[inline(always)]
    fn merge(&self, total: &mut A, other: Ref<'_, A>) -> Result<()> {
        (self.merge)(total, other);
        Ok(())
    }
}

struct Count<V>(PhantomData<V>);

impl<V: Record> Aggregate for Count<V> {
    type Value = V;
    type Total = u64;
    type State = u64;

    #[inline(always)]
    fn first(&self, _: Ref<'_, V>) -> u64 {
        1
    }

    #[inline(always)]
    fn add(&self, count: &mut u64, _: Ref<'_, V>) -> Result<()> {
        self.merge(count, 1)
    }

    #[inline(always)]
    fn merge(&self, count: &mut u64, other: u64) -> Result<()> {
        *count += other;
        Ok(())
    }
}
