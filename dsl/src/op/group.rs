//! Groups values by key: `group_by_key`, `cogroup` and `Groups`.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use sortless_core::aggregate::Top;
use sortless_core::exec::PipelineCallback;
use sortless_core::group::{Cogroup, GroupType, cogroup, group};
use sortless_core::key::{ByValue, SortKey, SortKeys, TypedSortKeys, Unordered};
use sortless_core::sample::UniquePart;

use super::order_by::{BorrowedKey, OwnedKey};
use crate::dataset::{UntypedDataset, get_type_id};
use crate::operator::Operator;
use crate::plan::OperatorKind;
use crate::run::OperatorContext;
use crate::{Borrowed, Dataset, Key, List, Out, Record, Ref, Result};

/// The largest per-key limit that uses a heap. A larger heap might exceed the budget, and would gain
/// little over sorting the group.
const MAX_HEAP_VALUES: usize = 1024;

impl<'env, K: Record, V: Record> Dataset<'env, (K, V)> {
    /// Brings the values of each key together. It shuffles and holds every row, so where a total is
    /// all that is needed, [`reduce_by_key`](Self::reduce_by_key) is cheaper. Keys come in no order,
    /// and so do each key's values unless [`Groups::order_by`] gives them one.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let times = cx.items([('a', 9), ('a', 2), ('a', 5)]).group_by_key().order_by(|time| time);
    /// assert_eq!(times.lists().collect()?, [('a', vec![2, 5, 9])]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn group_by_key(self) -> Groups<'env, K, V>
    where
        K: Key,
    {
        Groups { rows: self, order: None }
    }

    /// Each key of either side, with its values from both. It shuffles and holds every row. Neither
    /// its rows nor their values have an order.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let both = cx.items([(1, 'a')]).cogroup(cx.items([(1, 70), (1, 80), (2, 90)]));
    /// let sizes = both.map_values(|(names, scores)| (names.len(), scores.len()));
    /// assert_eq!(sizes.order_by(|(key, _)| key).collect()?, [(1, (1, 2)), (2, (0, 1))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn cogroup<W: Record>(self, right: Dataset<'env, (K, W)>) -> Dataset<'env, Cogroup<K, V, W>>
    where
        K: Key,
    {
        let group_type = GroupType::of_cogroups::<K, V, W>();
        let operator = CogroupOperator { inputs: [self.untyped, right.untyped], group_type };
        Dataset::from_builtin("cogroup", OperatorKind::Keyed, Operator::Cogroup(operator))
            .with_unique_part(Some(UniquePart::Key))
    }
}

/// The values of each key, from [`Dataset::group_by_key`]. Closures see them as a [`List`], which is
/// read in place as often as you like. One that is too large for memory streams from disk.
#[must_use = "groups do nothing until they become a dataset and an action runs it"]
pub struct Groups<'env, K: Key, V: Record> {
    rows: Dataset<'env, (K, V)>,
    order: Option<Box<dyn ValueOrder<'env, K, V> + 'env>>,
}

/// The order of a group's values, with the type of its closure erased.
trait ValueOrder<'env, K: Key, V: Record>: Send + Sync {
    fn select_first(&self, rows: Dataset<'env, (K, V)>, count: usize) -> Dataset<'env, (K, V)>;

    /// Returns the sort keys, and the type ID of the closure.
    fn create_sort_keys(&self) -> (Box<dyn SortKeys + 'env>, TypeId);
}

impl<'env, K: Key, V: Record, S: SortKey<V> + Send + 'env> ValueOrder<'env, K, V> for Arc<S> {
    fn select_first(&self, rows: Dataset<'env, (K, V)>, count: usize) -> Dataset<'env, (K, V)> {
        select_first(rows, Arc::clone(self), count)
    }

    fn create_sort_keys(&self) -> (Box<dyn SortKeys + 'env>, TypeId) {
        (Box::new(TypedSortKeys::<(K, V), _>::new(ByValue(Arc::clone(self)))), get_type_id(self))
    }
}

/// The first `count` values of each key.
fn select_first<'env, K: Key, V: Record>(
    rows: Dataset<'env, (K, V)>,
    order: Arc<impl SortKey<V> + Send + 'env>,
    count: usize,
) -> Dataset<'env, (K, V)> {
    rows.aggregate(&format!("top {count} of each key"), Top::new(count, order))
}

fn create_lists<'env, K: Key, V: Record>(
    rows: Dataset<'env, (K, V)>,
    order: Option<&(dyn ValueOrder<'env, K, V> + 'env)>,
) -> Dataset<'env, (K, Vec<V>)> {
    let (value_order, closure_type) = order.map(ValueOrder::create_sort_keys).unzip();
    let value_order = value_order.filter(|keys| keys.fixed_key_bytes() != Some(0));
    let name = if value_order.is_some() { "ordered group_by_key" } else { "group_by_key" };
    let group_type = GroupType::of_groups::<K, V>();
    let operator = Operator::Group(GroupOperator { input: rows.untyped, group_type, value_order });
    Dataset::from_operator(
        name,
        OperatorKind::Keyed,
        closure_type.unwrap_or(TypeId::of::<V>()),
        operator,
    )
    .with_unique_part(Some(UniquePart::Key))
}

pub(crate) struct GroupOperator<'env> {
    pub(crate) input: UntypedDataset<'env>,
    pub(crate) group_type: GroupType,
    pub(crate) value_order: Option<Box<dyn SortKeys + 'env>>,
}

impl GroupOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (input, value_order) = (&context.upstream(&self.input), self.value_order.as_deref());
        context.keyed(|keyed| group(keyed, self.group_type, input, value_order, callback))
    }
}

pub(crate) struct CogroupOperator<'env> {
    pub(crate) inputs: [UntypedDataset<'env>; 2],
    pub(crate) group_type: GroupType,
}

impl CogroupOperator<'_> {
    pub(crate) fn execute(
        &self,
        context: OperatorContext<'_>,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let (left, right) = (&context.upstream(&self.inputs[0]), &context.second(&self.inputs[1]));
        context.keyed(|keyed| cogroup(keyed, self.group_type, left, right, callback))
    }
}

impl<'env, K: Key, V: Record> Groups<'env, K, V> {
    fn with_order(self, order: impl SortKey<V> + Send + 'env) -> Self {
        Self { rows: self.rows, order: Some(Box::new(Arc::new(order))) }
    }

    /// Orders each key's values, least first, in place of any order that they had. Values that tie come in
    /// no fixed order. `f` may be called several times for a value. The sort is part of the one shuffle,
    /// and holds no more than that.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let words = cx.items([(1, "pear"), (1, "fig")].map(|(key, word)| (key, word.to_owned())));
    /// let by_length = words.group_by_key().order_by(|word| word.len());
    /// assert_eq!(by_length.ungroup().values().collect()?, ["fig", "pear"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn order_by<O: Key>(self, f: impl Fn(Ref<'_, V>) -> O + Send + Sync + 'env) -> Self {
        self.with_order(OwnedKey(f, PhantomData))
    }

    /// As [`order_by`](Self::order_by), for a key that borrows from the value. End the closure with
    /// `.into()`.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let words = cx.items([(1, "pear"), (1, "fig")].map(|(key, word)| (key, word.to_owned())));
    /// let by_name = words.group_by_key().order_by_ref(|&word| word.into());
    /// assert_eq!(by_name.ungroup().values().collect()?, ["fig", "pear"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn order_by_ref<O: Key>(
        self,
        f: impl for<'a> Fn(&'a Ref<'a, V>) -> Borrowed<'a, O> + Send + Sync + 'env,
    ) -> Self {
        self.with_order(BorrowedKey(f, PhantomData))
    }

    /// Keeps the first `values` of each key, or any `values` of them if they have no order. Up to 1,024
    /// are selected in a bounded heap, before the shuffle where that is beneficial, so memory is
    /// proportional to the number of keys.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let best = cx.range(0..100).key_by(|n| n % 2).group_by_key().order_by(std::cmp::Reverse).limit(2);
    /// assert_eq!(best.lists().order_by(|(key, _)| key).collect()?, [(0, vec![98, 96]), (1, vec![99, 97])]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn limit(self, values: usize) -> Self {
        let rows = match values {
            0 => self.rows.limit(0),
            1..=MAX_HEAP_VALUES => match &self.order {
                Some(order) => order.select_first(self.rows, values),
                None => select_first(self.rows, Arc::new(Unordered), values),
            },
            _ => flatten(create_lists(self.rows, self.order.as_deref()), values),
        };
        Self { rows, order: self.order }
    }

    /// A row for each key, with its values. They are not copied until the row is stored. Keys come in no
    /// order. It shuffles and holds rows as [`Dataset::group_by_key`] says.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// assert_eq!(cx.items([('a', 1), ('a', 1)]).group_by_key().lists().collect()?, [('a', vec![1, 1])]);
    /// # anyhow::Ok(())
    /// ```
    pub fn lists(self) -> Dataset<'env, (K, Vec<V>)> {
        create_lists(self.rows, self.order.as_deref())
    }

    /// A row for each value, under its key. Each key's rows come in their order, and keys in none. It
    /// shuffles and holds rows as [`Dataset::group_by_key`] says.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let times = cx.items([('a', 9), ('a', 2), ('a', 5)]).group_by_key().order_by(|time| time);
    /// assert_eq!(times.limit(2).ungroup().collect()?, [('a', 2), ('a', 5)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn ungroup(self) -> Dataset<'env, (K, V)> {
        flatten(self.lists(), usize::MAX)
    }

    /// Calls `f` with each key, its values, and an [`Out`] to push rows into. Keys come in no order. It
    /// shuffles and holds rows as [`Dataset::group_by_key`] says.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let times = cx.items([('a', 9), ('a', 2), ('a', 5)]).group_by_key().order_by(|time| time);
    /// let gaps = times.emit(|key, times, out| {
    ///     out.extend(times.iter().zip(times.iter().skip(1)).map(|(a, b)| (key, b - a)));
    /// });
    /// assert_eq!(gaps.collect()?, [('a', 3), ('a', 4)]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn emit<U: Record>(
        self,
        f: impl for<'a> Fn(Ref<'a, K>, List<'a, V>, &mut Out<'a, 'env, U>) + Send + Sync + 'env,
    ) -> Dataset<'env, U> {
        self.lists().emit(move |(key, values), out| f(key, values, out))
    }

    /// Turns each key's values into one owned value. Keys come in no order. It shuffles and holds rows as
    /// [`Dataset::group_by_key`] says.
    ///
    /// ```
    /// # let cx = sortless::Context::new()?;
    /// let times = cx.items([('a', 9), ('a', 2), ('a', 5)]).group_by_key().order_by(|time| time);
    /// assert_eq!(times.map_values(|times| times.get(times.len() / 2)).collect()?, [('a', Some(5))]);
    /// # Ok::<_, sortless::Error>(())
    /// ```
    pub fn map_values<U: Record>(
        self,
        f: impl Fn(List<'_, V>) -> U + Send + Sync + 'env,
    ) -> Dataset<'env, (K, U)> {
        self.lists().map_values(f)
    }
}

/// A row for each of the first `limit` values of each list.
fn flatten<K: Record, V: Record>(
    lists: Dataset<'_, (K, Vec<V>)>,
    limit: usize,
) -> Dataset<'_, (K, V)> {
    lists.emit(move |(key, all), out| out.extend(all.iter().take(limit).map(|value| (key, value))))
}

impl<K: Key, V: Record> fmt::Debug for Groups<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Groups").field(&self.rows).finish()
    }
}
