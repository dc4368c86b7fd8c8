//! Aggregation by key.

mod accumulators;
mod combiner;
mod hash_table;
mod hashed;
mod reducer;
mod sorted;
mod sum;
mod top;

pub use accumulators::{Aggregator, TypedAggregator};
pub use hashed::{aggregate_by_hash, merge_totals};
pub use sorted::aggregate_by_sort;
pub use sum::{SignedSum, Sum};
pub use top::Top;

use std::marker::PhantomData;

use crate::Result;
use crate::record::{Record, Ref};

/// How the values of one key are combined into a total. The order and grouping of the values are unspecified.
pub trait Aggregate: Sync {
    /// The value type of the input pairs.
    type Value: Record;
    /// The type of partial and final results, which is shuffled and output.
    type Total: Record;
    /// The accumulator for each key. It is the total itself, unless a key has several totals, as in a top-n.
    type State: State<Self::Total>;
    /// Whether each value is already its own total. Only [`Aggregate::merge`] is then compiled.
    const VALUES_ARE_TOTALS: bool = false;

    /// The total of one value.
    fn first(&self, value: Ref<'_, Self::Value>) -> Self::Total;

    /// Adds a value to a total.
    fn add(&self, total: &mut Self::State, value: Ref<'_, Self::Value>) -> Result<()>;

    /// Merges the partial total `other` into `total`.
    fn merge(&self, total: &mut Self::State, other: Ref<'_, Self::Total>) -> Result<()>;
}

/// The accumulator of one key: one or more totals.
pub trait State<T> {
    /// Whether the state always has exactly one total.
    const SINGLE: bool;

    /// Creates the state from a key's first total.
    fn start(total: T) -> Self;

    /// The totals in the state.
    fn totals(&self) -> &[T];
}

impl<T> State<T> for T {
    const SINGLE: bool = true;

    #[inline(always)]
    fn start(total: T) -> T {
        total
    }

    #[inline(always)]
    fn totals(&self) -> &[T] {
        std::slice::from_ref(self)
    }
}

/// An aggregate whose values and totals have the same type, and are combined by one function.
pub struct Reduce<V, F>(F, PhantomData<V>);

impl<V: Record, F: Fn(&mut V, Ref<'_, V>) -> Result<()> + Sync> Reduce<V, F> {
    /// Reduces with `merge`.
    pub fn new(merge: F) -> Self {
        Self(merge, PhantomData)
    }
}

impl<V: Record, F: Fn(&mut V, Ref<'_, V>) -> Result<()> + Sync> Aggregate for Reduce<V, F> {
    type Value = V;
    type Total = V;
    type State = V;
    const VALUES_ARE_TOTALS: bool = true;

    #[inline(always)]
    fn first(&self, value: Ref<'_, V>) -> V {
        V::own(value)
    }

    #[inline(always)]
    fn add(&self, total: &mut V, value: Ref<'_, V>) -> Result<()> {
        self.0(total, value)
    }

    #[inline(always)]
    fn merge(&self, total: &mut V, other: Ref<'_, V>) -> Result<()> {
        self.0(total, other)
    }
}
