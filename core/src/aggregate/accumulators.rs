//! The typed loops of an aggregation, behind traits that the untyped operator calls once per batch.

use std::marker::PhantomData;
use std::ops::Range;

use sortless_kernels::{KeyTable, KeyWidth};

use super::{Aggregate, State};
use crate::Result;
use crate::exec::{BatchSink, OwnedBatch, TaskResult};
use crate::key::{Key, KeyLookup, PairType, get_key, get_key_width, pack_keys, update_while_found};
use crate::record::{Record, Ref, RowBuffer, Rows, heap_bytes, row_len};

/// Up to this many keys, the table is sparse and fits in cache, so lookup and update are fused in one loop.
const FUSED_LOOP_MAX_KEYS: usize = 2048;

/// An [`Aggregate`] with its key, value and total types erased.
pub trait Aggregator: Send + Sync {
    /// The type of the `(key, total)` output rows.
    fn total_type(&self) -> &'static PairType;

    /// Creates the accumulators of an empty hash table.
    fn create_accumulators(&self) -> Box<dyn Accumulators + '_>;
}

/// What the second field of an input row is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    /// An input value that has not been aggregated.
    Values,
    /// A partial total.
    Totals,
}

/// The keys of an aggregation's hash table, and the size of its states' heap allocations.
pub struct GroupKeys {
    pub(super) table: KeyTable,
    pub(super) lookup: KeyLookup,
    /// The heap bytes of the states at the last measurement.
    pub(super) measured_heap_bytes: usize,
    /// The size of the values added since that measurement. The states may not have retained them all.
    pub(super) added_heap_bytes: usize,
}

/// The state of each key of a [`GroupKeys`], indexed by key ID.
pub trait Accumulators {
    /// Inserts the keys of `rows`, and adds each row to its key's state.
    fn update(&mut self, keys: &mut GroupKeys, kind: InputKind, rows: Rows<'_>) -> Result<()>;

    /// Emits to `sink` the totals of the keys in `ids`, which has at most `BATCH_ROWS` IDs.
    fn emit(
        &self,
        table: &KeyTable,
        ids: Range<usize>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;

    /// Converts each of `values` to a single-value total, and emits those to `sink`.
    fn pass_through(
        &mut self,
        values: Rows<'_>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;

    /// The inline size of all the states.
    fn inline_bytes(&self) -> usize;

    /// The heap bytes owned by the states whose IDs are `first_id` or greater.
    fn measure_heap(&self, first_id: usize) -> usize;

    /// The encoded size of the largest total.
    fn max_total_bytes(&self) -> usize;

    /// Removes all the states.
    fn clear(&mut self);
}

/// Implements [`Aggregator`] for the aggregate `A` on keys of `K`.
pub struct TypedAggregator<K, A>(pub A, pub PhantomData<K>);

impl<K: Key, A: Aggregate + Send> Aggregator for TypedAggregator<K, A> {
    fn total_type(&self) -> &'static PairType {
        PairType::of::<K, A::Total>()
    }

    fn create_accumulators(&self) -> Box<dyn Accumulators + '_> {
        let (states, totals) = (Vec::new(), OwnedBatch::default());
        Box::new(TypedAccumulators::<K, A> { aggregate: &self.0, states, totals, key: PhantomData })
    }
}

struct TypedAccumulators<'a, K, A: Aggregate> {
    aggregate: &'a A,
    states: Vec<A::State>,
    totals: OwnedBatch<A::Total>,
    key: PhantomData<K>,
}

impl<K: Key, A: Aggregate> TypedAccumulators<'_, K, A> {
    const OWNS_HEAP: bool = A::Total::FIXED_BYTES.is_none() || !A::State::SINGLE;

    /// Starts a total with `first` for each new key, and calls `add` for every other row.
    #[inline(always)]
    fn update_with<V: Record>(
        &mut self,
        keys: &mut GroupKeys,
        mut rows: Rows<'_>,
        first: impl Fn(Ref<'_, V>) -> A::Total,
        add: impl Fn(&mut A::State, Ref<'_, V>) -> Result<()>,
    ) -> Result<()> {
        if const { !Self::OWNS_HEAP && !matches!(get_key_width::<K>(), KeyWidth::Any) }
            && self.states.len() <= FUSED_LOOP_MAX_KEYS
        {
            let states = &mut self.states[..];
            rows = rows.skip(rows.with::<(K, V), _>(|rows| {
                update_while_found::<K, _, _>(&keys.table, rows, |id, &value| {
                    add(&mut states[id], value)
                })
            })?);
            if rows.is_empty() {
                return Ok(());
            }
        }
        pack_keys::<K, V>(rows, &mut keys.lookup.keys);
        let matches = keys.lookup.insert(&mut keys.table);
        rows.with::<(K, V), _>(|rows| {
            let old_len = self.states.len();
            self.states.extend(matches.missing().map(|row| A::State::start(first(rows[row].1))));
            if const { Self::OWNS_HEAP } {
                keys.measured_heap_bytes += self.measure_heap(old_len);
                for row in rows {
                    keys.added_heap_bytes += size_of::<V>().max(8) + heap_bytes::<V>(row.1);
                }
            }
            let states = &mut self.states[..];
            for found in matches.found() {
                add(&mut states[found.id], rows[found.row].1)?;
            }
            Ok(())
        })
    }
}

impl<K: Key, A: Aggregate> Accumulators for TypedAccumulators<'_, K, A> {
    fn update(&mut self, keys: &mut GroupKeys, kind: InputKind, rows: Rows<'_>) -> Result<()> {
        let aggregate = self.aggregate;
        if const { !A::VALUES_ARE_TOTALS } && kind == InputKind::Values {
            let add = |state: &mut A::State, value: Ref<'_, A::Value>| aggregate.add(state, value);
            return self.update_with::<A::Value>(keys, rows, |value| aggregate.first(value), add);
        }
        let merge = |state: &mut A::State, total: Ref<'_, A::Total>| aggregate.merge(state, total);
        self.update_with::<A::Total>(keys, rows, |total| A::Total::own(total), merge)
    }

    fn emit(
        &self,
        table: &KeyTable,
        ids: Range<usize>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let states = self.states[ids.clone()].iter().zip(ids);
        if const { A::State::SINGLE } {
            let len = states.len();
            let rows =
                states.map(|(state, id)| (get_key::<K>(table, id), state.totals()[0].view()));
            return sink(buffer.collect::<(K, A::Total)>(len, rows));
        }
        let rows = states.flat_map(|(state, id)| {
            let key = get_key::<K>(table, id);
            state.totals().iter().map(move |total| (key, total.view()))
        });
        buffer.send_all::<(K, A::Total)>(rows, sink)
    }

    fn pass_through(
        &mut self,
        values: Rows<'_>,
        buffer: &mut RowBuffer,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        if const { A::VALUES_ARE_TOTALS } {
            return sink(values);
        }
        values.with::<(K, A::Value), _>(|rows| {
            self.totals.for_each_run(
                rows,
                |row| self.aggregate.first(row.1),
                |rows, totals| {
                    let pairs = rows.iter().zip(totals);
                    let pairs = pairs.map(|(row, total)| (K::shorten(row.0), total.view()));
                    sink(buffer.collect::<(K, A::Total)>(rows.len(), pairs))
                },
            )
        })
    }

    fn inline_bytes(&self) -> usize {
        size_of_val(&self.states[..])
    }

    fn measure_heap(&self, first_id: usize) -> usize {
        let mut bytes = 0;
        if const { Self::OWNS_HEAP } {
            for state in &self.states[first_id..] {
                bytes += if A::State::SINGLE { 0 } else { size_of_val(state.totals()) };
                for total in state.totals() {
                    bytes += heap_bytes::<A::Total>(total.view());
                }
            }
        }
        bytes
    }

    fn max_total_bytes(&self) -> usize {
        let mut max_bytes = A::Total::FIXED_BYTES.unwrap_or(0);
        if const { A::Total::FIXED_BYTES.is_none() } {
            for state in &self.states {
                for total in state.totals() {
                    max_bytes = max_bytes.max(row_len::<A::Total>(total.view()));
                }
            }
        }
        max_bytes
    }

    fn clear(&mut self) {
        self.states.clear();
    }
}
