//! Key equality and hashing. Two keys are equal exactly when their canonical encodings are.

use std::hash::{BuildHasher, Hasher};

use sortless_kernels::{KeyBatch, KeyTable, KeyWidth, load_short, load_string};

use super::Key;
use crate::record::{Encoder, Output, Record, Ref, Rows, decode_unpadded};

/// The hash that chooses a key's partition.
#[inline(always)]
pub(super) fn hash_key<K: Key>(key: Ref<'_, K>, hasher: &impl BuildHasher) -> u64 {
    Encoder::<_, true>::encode::<K>(key, Hashing(hasher.build_hasher())).0.finish()
}

struct Hashing<H>(H);

impl<H: Hasher> Output for Hashing<H> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        bytes.chunks(8).for_each(|word| self.0.write_u64(load_short(word) as u64));
    }

    #[inline(always)]
    fn put_string(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }
}

#[cold]
fn length_bytes(length: usize) -> usize {
    length.ilog2() as usize / 7 + 1
}

/// The full length of an encoding, and its bytes, which are valid only if the length is at most 16.
#[derive(Default)]
struct PackedKey {
    bits: u128,
    len: usize,
}

impl PackedKey {
    #[inline(always)]
    fn add(&mut self, bits: u128, len: usize) {
        self.bits |= bits.unbounded_shl(8 * self.len.min(16) as u32);
        self.len += len;
    }
}

impl Output for PackedKey {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.add(load_short(bytes), bytes.len());
    }

    #[inline(always)]
    fn put_string(&mut self, bytes: &[u8]) {
        // With 128 bytes or more the key is long and `bits` is unused, so only the varint's size matters.
        let length_bytes = if bytes.len() < 0x80 { 1 } else { length_bytes(bytes.len()) };
        self.add(
            load_string(bytes) << 8 | u128::from(bytes.len() as u8),
            length_bytes + bytes.len(),
        );
    }
}

/// How a [`KeyTable`] stores keys of `K`.
pub(crate) const fn get_key_width<K: Key>() -> KeyWidth {
    KeyWidth::of(K::FIXED_BYTES)
}

/// The key with `id` in `table`, in its canonical form.
#[inline(always)]
pub(crate) fn get_key<K: Key>(table: &KeyTable, id: usize) -> Ref<'_, K> {
    decode_unpadded::<K>(table.key(const { get_key_width::<K>() }, id))
}

/// Replaces `batch` with the keys of `rows`.
#[inline(never)]
pub(crate) fn pack_keys<K: Key, V: Record>(rows: Rows<'_>, batch: &mut KeyBatch) {
    rows.with::<(K, V), _>(|rows| {
        if const { matches!(get_key_width::<K>(), KeyWidth::OneWord) } {
            for (word, row) in batch.resize_words(rows.len()).iter_mut().zip(rows) {
                *word = pack_key::<K>(row.0).bits as u64;
            }
        } else if const { matches!(get_key_width::<K>(), KeyWidth::TwoWords) } {
            for (words, row) in
                batch.resize_words(2 * rows.len()).as_chunks_mut().0.iter_mut().zip(rows)
            {
                let bits = pack_key::<K>(row.0).bits;
                *words = [bits as u64, (bits >> 64) as u64];
            }
        } else {
            batch.fill_any_width(
                rows,
                #[inline(always)]
                |row| {
                    let PackedKey { bits, len } = pack_key::<K>(row.0);
                    (bits, len)
                },
                #[inline(always)]
                |row, out| {
                    Encoder::<_, true>::encode::<K>(row.0, out);
                },
            );
        }
    });
}

#[inline(always)]
fn pack_key<K: Key>(key: Ref<'_, K>) -> PackedKey {
    Encoder::<_, true>::encode::<K>(key, PackedKey::default())
}

/// Calls `update` with the key ID and the value of each leading row whose key is in `table`, and returns
/// how many rows it has processed. The keys must have a fixed width.
#[inline(always)]
pub(crate) fn update_while_found<K: Key, V, E>(
    table: &KeyTable,
    rows: &[(Ref<'_, K>, V)],
    update: impl FnMut(usize, &V) -> Result<(), E>,
) -> Result<usize, E> {
    if const { matches!(get_key_width::<K>(), KeyWidth::OneWord) } {
        update_with_words::<K, V, E, 1>(table, rows, update)
    } else {
        update_with_words::<K, V, E, 2>(table, rows, update)
    }
}

#[inline(always)]
fn update_with_words<K: Key, V, E, const WORD_COUNT: usize>(
    table: &KeyTable,
    rows: &[(Ref<'_, K>, V)],
    mut update: impl FnMut(usize, &V) -> Result<(), E>,
) -> Result<usize, E> {
    /// This many keys are looked up before any is updated, so that lookups do not wait for stores.
    const GROUP_LEN: usize = 4;
    let find_words = table.finder::<WORD_COUNT>();
    let find = |row: &(Ref<'_, K>, V)| {
        let bits = pack_key::<K>(row.0).bits;
        let mut words = [bits as u64; WORD_COUNT];
        if WORD_COUNT > 1 {
            words[WORD_COUNT - 1] = (bits >> 64) as u64;
        }
        find_words(words)
    };
    let mut remaining = rows;
    'groups: while let Some((group, rest)) = remaining.split_first_chunk::<GROUP_LEN>() {
        let mut ids = [0; GROUP_LEN];
        for index in 0..GROUP_LEN {
            let Some(id) = find(&group[index]) else { break 'groups };
            ids[index] = id;
        }
        for index in 0..GROUP_LEN {
            update(ids[index], &group[index].1)?;
        }
        remaining = rest;
    }
    while let [row, rest @ ..] = remaining
        && let Some(id) = find(row)
    {
        update(id, &row.1)?;
        remaining = rest;
    }
    Ok(rows.len() - remaining.len())
}
