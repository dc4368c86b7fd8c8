//! The batch functions through which sorts read the keys of rows without knowing their type.

use std::marker::PhantomData;

use sortless_kernels::{ByteList, prefetch_item, prefix_of};

use super::{SortKey, key_fits_prefix};
use crate::memory::Scatterer;
use crate::record::{Record, RowType, Rows};

/// A top-n tests rows against its bound in groups of this many, so that the loop is unrolled.
pub(crate) const GROUP_ROWS: usize = 4;
/// The top-n scan interleaves this many regions of a batch. On uncached rows, that is 25% faster than one.
const STREAM_COUNT: usize = 4;
/// Each region is prefetched this many groups ahead.
const PREFETCH_GROUPS: usize = 32;

/// The sort keys of consecutive rows. Keys of up to eight bytes are integers, and all others are byte
/// strings. Both compare as their keys do.
#[derive(Default)]
pub struct KeyColumn {
    pub(crate) words: Vec<u64>,
    pub(crate) strings: ByteList,
}

impl KeyColumn {
    pub(crate) fn clear(&mut self) {
        self.words.clear();
        self.strings.clear();
    }

    /// Replaces the keys with those of `rows`.
    pub(crate) fn load(&mut self, keys: &dyn SortKeys, rows: Rows<'_>) -> &Self {
        self.clear();
        keys.append_keys(rows, self);
        self
    }

    fn extend_words(&mut self, count: usize) -> &mut [u64] {
        let start = self.words.len();
        self.words.resize(start + count, 0);
        &mut self.words[start..]
    }

    /// The key at `index`, as a value that compares as the key does.
    #[inline]
    pub(crate) fn get(&self, index: usize) -> (u64, &[u8]) {
        match self.words.get(index) {
            Some(&word) => (word, &[]),
            None => (prefix_of(&self.strings[index]), &self.strings[index]),
        }
    }

    /// Calls `f` with the ordered bytes of the key at `index`.
    pub(crate) fn with_bytes<R>(&self, index: usize, f: impl FnOnce(&[u8]) -> R) -> R {
        match self.words.get(index) {
            Some(word) => f(&word.to_be_bytes()),
            None => f(&self.strings[index]),
        }
    }
}

/// A [`SortKey`] with its row type erased.
pub trait SortKeys: Send + Sync {
    /// The type of the rows.
    fn row_type(&self) -> &'static RowType;

    /// The encoded size of every key, if all have one size.
    fn fixed_key_bytes(&self) -> Option<usize>;

    /// Whether keys are integers in a [`KeyColumn`].
    fn has_word_keys(&self) -> bool;

    /// Appends the key of each of `rows`.
    fn append_keys(&self, rows: Rows<'_>, keys: &mut KeyColumn);
}

/// What a total order needs beyond [`SortKeys`]: range partitioning and top-n.
pub trait TotalOrder: SortKeys {
    /// The function table that writes the rows to range partitions.
    fn scatterer(&self) -> Scatterer;

    /// Sets `prefixes` to the first 16 ordered bytes of each key, unless keys are words.
    fn get_wide_prefixes(&self, rows: Rows<'_>, prefixes: &mut [u128]);

    /// Appends, in any order, the index of each group of `GROUP_ROWS` rows in which a key's first eight
    /// ordered bytes are at most `bound`. Returns how many leading groups it has tested.
    fn find_candidate_groups(&self, rows: Rows<'_>, bound: u64, groups: &mut Vec<usize>) -> usize;
}

/// Implements the erased traits for the sort key `S` on rows of `T`.
pub struct TypedSortKeys<T, S>(S, PhantomData<fn(T)>);

impl<T, S> TypedSortKeys<T, S> {
    /// Wraps `sort_key`.
    pub const fn new(sort_key: S) -> Self {
        Self(sort_key, PhantomData)
    }
}

impl<T: Record, S: SortKey<T> + Send> SortKeys for TypedSortKeys<T, S> {
    fn row_type(&self) -> &'static RowType {
        RowType::of::<T>()
    }

    fn fixed_key_bytes(&self) -> Option<usize> {
        S::Key::FIXED_BYTES
    }

    fn has_word_keys(&self) -> bool {
        const { key_fits_prefix::<S::Key>() }
    }

    fn append_keys(&self, rows: Rows<'_>, keys: &mut KeyColumn) {
        rows.with::<T, _>(|rows| {
            if const { key_fits_prefix::<S::Key>() } {
                for (word, &row) in keys.extend_words(rows.len()).iter_mut().zip(rows) {
                    *word = self.0.prefix(row);
                }
            } else {
                for &row in rows {
                    keys.strings.push_with(|key| self.0.append(row, key));
                }
            }
        });
    }
}

impl<T: Record, S: SortKey<T> + Send> TotalOrder for TypedSortKeys<T, S> {
    fn scatterer(&self) -> Scatterer {
        Scatterer::of::<T>()
    }

    fn get_wide_prefixes(&self, rows: Rows<'_>, prefixes: &mut [u128]) {
        if const { !key_fits_prefix::<S::Key>() } {
            rows.with::<T, _>(|rows| {
                for (prefix, &row) in prefixes.iter_mut().zip(rows) {
                    *prefix = self.0.prefix_as(row);
                }
            });
        }
    }

    fn find_candidate_groups(&self, rows: Rows<'_>, bound: u64, found: &mut Vec<usize>) -> usize {
        rows.with::<T, _>(|rows| {
            let groups = rows.as_chunks::<GROUP_ROWS>().0;
            let stream_len = groups.len() / STREAM_COUNT;
            let streams: [_; STREAM_COUNT] =
                std::array::from_fn(|stream| &groups[stream * stream_len..][..stream_len]);
            for index in 0..stream_len {
                for (stream_index, stream) in streams.iter().enumerate() {
                    prefetch_item(stream, index + PREFETCH_GROUPS);
                    if stream[index].iter().any(|&row| self.0.prefix(row) <= bound) {
                        std::hint::cold_path();
                        found.push(stream_index * stream_len + index);
                    }
                }
            }
            STREAM_COUNT * stream_len
        })
    }
}
