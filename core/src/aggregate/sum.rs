//! The aggregates of `sum_by_key`.

use std::marker::PhantomData;

use super::Aggregate;
use crate::Result;
use crate::record::{PartialSum, Summable};

/// Sums values that contain no signed integer. Whether such a sum overflows does not depend on the order of
/// the values, so the total needs no carry and has the value's type.
pub struct Sum<V>(pub PhantomData<V>);

impl<V: Summable> Aggregate for Sum<V> {
    type Value = V;
    type Total = V;
    type State = V;
    const VALUES_ARE_TOTALS: bool = !V::HAS_FLOAT_EXTREME;

    #[inline(always)]
    fn first(&self, value: V) -> V {
        value.canonicalize_extremes()
    }

    #[inline(always)]
    fn add(&self, total: &mut V, value: V) -> Result<()> {
        total.plus(value).map(|sum| *total = sum)
    }

    #[inline(always)]
    fn merge(&self, total: &mut V, other: V) -> Result<()> {
        self.add(total, other)
    }
}

/// Sums values that contain a signed integer, whose partial sums may overflow although the total fits.
pub struct SignedSum<V>(pub PhantomData<V>);

impl<V: Summable> Aggregate for SignedSum<V> {
    type Value = V;
    type Total = PartialSum<V>;
    type State = PartialSum<V>;

    #[inline(always)]
    fn first(&self, value: V) -> PartialSum<V> {
        value.start_sum()
    }

    #[inline(always)]
    fn add(&self, (sum, carry): &mut PartialSum<V>, value: V) -> Result<()> {
        sum.add_with_carry(carry, value)
    }

    #[inline(always)]
    fn merge(&self, total: &mut PartialSum<V>, other: PartialSum<V>) -> Result<()> {
        V::merge_sums(total, other)
    }
}
