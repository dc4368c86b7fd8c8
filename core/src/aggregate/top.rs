//! The first n values of each key, in a bounded heap.

use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{Aggregate, State};
use crate::Result;
use crate::key::SortKey;
use crate::record::{Record, Ref};

/// The aggregate that keeps the `n` smallest values of each key, in unspecified order.
pub struct Top<V, S> {
    n: usize,
    by: Arc<S>,
    value: PhantomData<V>,
}

impl<V, S> Top<V, S> {
    /// Keeps the first `n` values in the order of `by`. `n` must not be zero.
    pub fn new(n: usize, by: Arc<S>) -> Self {
        Self { n, by, value: PhantomData }
    }
}

/// A max-heap once it has `n` values, and unordered until then.
pub struct Heap<V>(SmallVec<[V; 4]>);

impl<V> State<V> for Heap<V> {
    const SINGLE: bool = false;

    #[inline(always)]
    fn start(value: V) -> Self {
        Self(smallvec![value])
    }

    #[inline(always)]
    fn totals(&self) -> &[V] {
        &self.0
    }
}

impl<V: Record, S: SortKey<V>> Top<V, S> {
    #[inline]
    fn sift_down(&self, heap: &mut [V], mut index: usize) {
        let is_less = |a: &V, b: &V| self.by.compare(a.view(), b.view()).is_lt();
        while let Some(left) = heap.get(2 * index + 1) {
            let child = 2 * index
                + 1
                + usize::from(heap.get(2 * index + 2).is_some_and(|right| is_less(left, right)));
            if !is_less(&heap[index], &heap[child]) {
                return;
            }
            heap.swap(index, child);
            index = child;
        }
    }
}

impl<V: Record, S: SortKey<V> + Send> Aggregate for Top<V, S> {
    type Value = V;
    type Total = V;
    type State = Heap<V>;
    const VALUES_ARE_TOTALS: bool = true;

    #[inline(always)]
    fn first(&self, value: Ref<'_, V>) -> V {
        V::own(value)
    }

    #[inline(always)]
    fn add(&self, Heap(heap): &mut Heap<V>, value: Ref<'_, V>) -> Result<()> {
        if heap.len() < self.n {
            heap.push(V::own(value));
            if heap.len() == self.n {
                (0..self.n / 2).rev().for_each(|index| self.sift_down(heap, index));
            }
        } else if self.by.compare(value, heap[0].view()).is_lt() {
            heap[0] = V::own(value);
            self.sift_down(heap, 0);
        }
        Ok(())
    }

    #[inline(always)]
    fn merge(&self, heap: &mut Heap<V>, value: Ref<'_, V>) -> Result<()> {
        self.add(heap, value)
    }
}
