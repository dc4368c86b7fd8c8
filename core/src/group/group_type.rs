//! The typed loops of `group_by_key` and `cogroup`: encoding values as lists, and assembling output rows.

use std::ops::Range;

use sortless_kernels::{CountingSort, KeyTable};

use super::Cogroup;
use crate::key::{Key, PairType, get_key};
use crate::memory::Mapped;
use crate::record::{List, Record, RowBuffer, RowType, Rows, append_row};

/// One input's values, encoded in the order of their key IDs.
#[derive(Default)]
pub(super) struct ValueLists {
    pub(super) bytes: Vec<u8>,
    /// For each key ID, the number of its values and the offset at which they end.
    pub(super) ends: Vec<(usize, usize)>,
    /// Set only for a single group that is too large for memory: its value count and memory-mapped bytes.
    pub(super) mapped: Option<(usize, Mapped)>,
}

impl ValueLists {
    #[inline]
    fn get<V: Record>(&self, id: usize) -> List<'_, V> {
        if let Some((len, bytes)) = &self.mapped {
            return List::from_mapped(*len, bytes);
        }
        let (len, bytes) = self.get_encoded(id);
        List::from_own_encoding(len, bytes)
    }

    #[inline]
    fn get_encoded(&self, id: usize) -> (usize, &[u8]) {
        let Some(&(len, end)) = self.ends.get(id) else { return (0, &[]) };
        let start = id.checked_sub(1).map_or(0, |previous| self.ends[previous].1);
        (len, &self.bytes[start..end])
    }
}

/// One input of a grouping.
#[derive(Clone, Copy)]
pub struct GroupSide {
    /// The type of its rows.
    pub pair_type: &'static PairType,
    /// Given rows, their indices bucketed by key ID, and the key count, appends each key's list of values.
    pub(super) append_lists: fn(Rows<'_>, &CountingSort, usize, &mut ValueLists),
}

impl GroupSide {
    const fn of<K: Key, V: Record>() -> Self {
        Self { pair_type: PairType::of::<K, V>(), append_lists: append_lists::<K, V> }
    }
}

type Assemble =
    for<'b> fn(&'b KeyTable, Range<usize>, &'b [ValueLists; 2], &'b mut RowBuffer) -> Rows<'b>;

/// A grouping with its types erased.
#[derive(Clone, Copy)]
pub struct GroupType {
    /// The inputs. With one input, the second is a copy of the first and has no rows.
    pub sides: [GroupSide; 2],
    pub(super) output_type: &'static RowType,
    /// Builds the output rows for a batch of key IDs.
    pub(super) assemble: Assemble,
}

impl GroupType {
    /// Groups rows of `(K, V)` into rows of `(K, Vec<V>)`.
    pub const fn of_groups<K: Key, V: Record>() -> Self {
        Self {
            sides: [GroupSide::of::<K, V>(); 2],
            output_type: RowType::of::<(K, Vec<V>)>(),
            assemble: |table, ids, [values, _], buffer| {
                let rows = ids.clone().map(|id| (get_key::<K>(table, id), values.get::<V>(id)));
                buffer.collect::<(K, Vec<V>)>(ids.len(), rows)
            },
        }
    }

    /// Groups rows of `(K, L)` and `(K, R)` into rows of [`Cogroup`].
    pub const fn of_cogroups<K: Key, L: Record, R: Record>() -> Self {
        Self {
            sides: [GroupSide::of::<K, L>(), GroupSide::of::<K, R>()],
            output_type: RowType::of::<Cogroup<K, L, R>>(),
            assemble: |table, ids, [left, right], buffer| {
                let get_row =
                    |id| (get_key::<K>(table, id), (left.get::<L>(id), right.get::<R>(id)));
                buffer.collect::<Cogroup<K, L, R>>(ids.len(), ids.map(get_row))
            },
        }
    }
}

fn append_lists<K: Key, V: Record>(
    rows: Rows<'_>,
    rows_by_key: &CountingSort,
    key_count: usize,
    lists: &mut ValueLists,
) {
    rows.with::<(K, V), _>(|rows| {
        for id in 0..key_count {
            let group = rows_by_key.bucket(id);
            for &row in group {
                append_row::<V>(rows[row as usize].1, &mut lists.bytes);
            }
            lists.ends.push((group.len(), lists.bytes.len()));
        }
    });
}
