//! The batch functions through which keyed operators hash, look up and scatter `(key, value)` rows.

use sortless_kernels::{KeyBatch, KeyTable, KeyWidth, Matches, PartitionHash, scale};

use super::identity::{get_key_width, hash_key, pack_keys};
use super::{ByKey, Key, SortKeys, TypedSortKeys, get_partition_hasher};
use crate::Result;
use crate::memory::{BlockAddedCallback, PartitionWriter, Pool, Scatterer};
use crate::record::{Record, RowType, Rows};

/// The memory per row to assign its key an ID in a hash table, and to sort the row by that ID.
const TABLE_BYTES_PER_ROW: usize = 56;

/// The type-erased function table for rows of `(K, V)`.
pub struct PairType {
    /// Encodes and decodes the rows.
    pub row_type: &'static RowType,
    /// Writes the rows to partitions.
    pub scatterer: Scatterer,
    pub(crate) key_width: KeyWidth,
    pub(crate) has_fixed_key: bool,
    /// Sorts the rows by key, for the sort-based shuffle.
    pub(crate) key_order: &'static dyn SortKeys,
    pub(crate) scatter_by_hash:
        fn(&mut PartitionWriter, &Pool, Rows<'_>, &mut BlockAddedCallback<'_>) -> Result<()>,
    hash_keys: fn(Rows<'_>, &PartitionHash, &mut [u64]),
    pack_keys: fn(Rows<'_>, &mut KeyBatch),
}

impl PairType {
    /// The function table for `(K, V)`.
    pub const fn of<K: Key, V: Record>() -> &'static Self {
        &const {
            Self {
                row_type: RowType::of::<(K, V)>(),
                scatterer: Scatterer::of::<(K, V)>(),
                key_width: get_key_width::<K>(),
                has_fixed_key: K::FIXED_BYTES.is_some(),
                key_order: &const { TypedSortKeys::<(K, V), _>::new(ByKey) },
                scatter_by_hash: scatter_by_hash::<K, V>,
                hash_keys: hash_keys::<K, V>,
                pack_keys: pack_keys::<K, V>,
            }
        }
    }

    /// Sets `hashes` to the hash of each row's key.
    pub(crate) fn hash_keys(&self, rows: Rows<'_>, hasher: &PartitionHash, hashes: &mut Vec<u64>) {
        hashes.resize(rows.len(), 0);
        (self.hash_keys)(rows, hasher, hashes);
    }

    /// Replaces `batch` with the keys of `rows`.
    pub(crate) fn pack_keys(&self, rows: Rows<'_>, batch: &mut KeyBatch) {
        (self.pack_keys)(rows, batch);
    }

    /// Calls `f` with bytes that identify the key of each row of a batch, on any machine.
    pub fn for_each_key(&self, rows: Rows<'_>, f: impl FnMut(&[u8])) {
        let mut batch = KeyBatch::default();
        self.pack_keys(rows, &mut batch);
        batch.keys(self.key_width).for_each(f);
    }

    /// An empty hash table for these keys.
    pub(crate) fn create_table(&self) -> KeyTable {
        KeyTable::new(self.key_width)
    }

    /// An upper bound on the memory to index rows of `bytes` in total, and to hold their borrowed forms.
    pub(crate) fn estimate_table_bytes(&self, bytes: usize, row_count: usize) -> usize {
        let long_key_bytes = if self.key_width == KeyWidth::Any { bytes } else { 0 };
        row_count * (TABLE_BYTES_PER_ROW + self.row_type.view_bytes) + long_key_bytes
    }
}

/// Hashing inside the scatter loop is free, because the loop is memory-bound. A separate pass costs 20% more.
fn scatter_by_hash<K: Key, V: Record>(
    writer: &mut PartitionWriter,
    pool: &Pool,
    rows: Rows<'_>,
    grown: &mut BlockAddedCallback<'_>,
) -> Result<()> {
    let (hasher, partition_count) = (get_partition_hasher(), writer.len());
    writer.scatter_with::<(K, V)>(pool, rows, grown, |_, row| {
        scale(hash_key::<K>(row.0, hasher), partition_count)
    })
}

fn hash_keys<K: Key, V: Record>(rows: Rows<'_>, hasher: &PartitionHash, hashes: &mut [u64]) {
    rows.with::<(K, V), _>(|rows| {
        for (hash, row) in hashes.iter_mut().zip(rows) {
            *hash = hash_key::<K>(row.0, hasher);
        }
    });
}

/// One thread's buffers for looking up a batch of keys in a [`KeyTable`]. The keys are loaded first.
pub(crate) struct KeyLookup {
    pub(crate) keys: KeyBatch,
    matches: Box<Matches>,
}

impl Default for KeyLookup {
    fn default() -> Self {
        Self { keys: KeyBatch::default(), matches: Matches::new() }
    }
}

impl KeyLookup {
    /// Loads the keys of one batch.
    pub(crate) fn load(&mut self, pair_type: &PairType, rows: Rows<'_>) -> &mut Self {
        pair_type.pack_keys(rows, &mut self.keys);
        self
    }

    /// Looks up the loaded keys.
    pub(crate) fn find(&mut self, table: &KeyTable) -> &Matches {
        table.find(&mut self.keys, &mut self.matches);
        &self.matches
    }

    /// Looks up the loaded keys, and inserts the new ones.
    pub(crate) fn insert(&mut self, table: &mut KeyTable) -> &Matches {
        table.insert(&mut self.keys, &mut self.matches);
        &self.matches
    }

    /// As [`KeyLookup::insert`], and appends the ID of each key to `ids`.
    pub(crate) fn assign_ids(&mut self, table: &mut KeyTable, ids: &mut Vec<u32>) {
        table.number(&mut self.keys, &mut self.matches, ids);
    }
}
