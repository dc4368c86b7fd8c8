//! A hash table that assigns dense IDs, from zero, to distinct keys, a batch at a time.
//!
//! Callers store each key's payload (an accumulator, a list of matches) in a `Vec` indexed by key ID, so one
//! non-generic table serves every operator and type.
//!
//! A batch takes two passes. The first probes only each key's home slot and has no data-dependent branch, so
//! its cache misses overlap. The second does a full probe for the few keys that the first left unresolved.
//! Each table has its own random hash seed, so neither the partitioning of the keys nor another table's
//! iteration order can cause clustering.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use ahash::RandomState;

use crate::cpu::prefetch_item;
use crate::key_batch::{IN_BATCH, NUMBER};
use crate::matches::FirstProbe;
use crate::mix::{PartitionHash, SLOT_FACTOR, mix};
use crate::short::bytes_equal;
use crate::{BATCH_ROWS, ByteList, KeyBatch, KeyWidth, Matches};

/// Tags a long key that is stored in the table.
const IN_TABLE: u64 = 0xff << 56;
/// Set in a slot if a key with that home slot is stored in a later slot. If it is clear, one probe suffices.
const OVERFLOWED: u32 = 1 << 31;
/// The minimum slot count, which is enough for one batch of new keys.
const MIN_SLOTS: usize = 4 * BATCH_ROWS;
/// Up to this many slots (128 KiB), a table keeps a very low load factor, because it still fits in cache.
const SPARSE_SLOTS: usize = 1 << 15;

/// Distinct keys, with IDs in insertion order.
#[derive(Debug)]
pub struct KeyTable {
    width: KeyWidth,
    largest_short_word: u64,
    seed: u64,
    /// Hashes long keys.
    hasher: PartitionHash,
    /// Linear probing. A slot holds a key's entry index in `words` (its ID plus one), or zero if it is empty.
    slots: Vec<u32>,
    /// A dummy entry, which empty slots point to, and then the words of each key.
    words: Vec<u64>,
    long: ByteList,
}

impl KeyTable {
    /// An empty table for keys of one width.
    pub fn new(width: KeyWidth) -> Self {
        let (slots, words) = (vec![0; MIN_SLOTS], vec![0; width.words()]);
        let largest_short_word = if width == KeyWidth::Any { IN_BATCH - 1 } else { u64::MAX };
        let random = RandomState::new();
        let (seed, hasher) = (random.hash_one(0), PartitionHash::seeded(random.hash_one(1)));
        Self { width, largest_short_word, seed, hasher, slots, words, long: ByteList::default() }
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len() / self.width.words() - 1
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An upper bound on the memory of the keys, including their share of the slots.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len() * (self.width.words() * size_of::<u64>() + size_of::<[u32; 8]>())
            + self.long.bytes()
    }

    /// Removes every key. The table stays sized for as many keys as it had.
    pub fn clear(&mut self) {
        let slots = get_slot_count(self.len()).min(self.slots.len());
        self.slots.truncate(slots);
        self.slots.fill(0);
        self.words.truncate(self.width.words());
        self.long.clear();
    }

    /// Reserves capacity for `keys` keys in total, to avoid repeated rehashing.
    pub fn reserve(&mut self, keys: usize) {
        if self.slots.len() < get_slot_count(keys) {
            self.words.reserve(keys.saturating_sub(self.len()) * self.width.words());
            match self.width {
                KeyWidth::OneWord => self.grow::<1>(keys),
                _ => self.grow::<2>(keys),
            }
        }
    }

    /// The bytes of the key with `id`, possibly padded with zeros. `width` must be the table's width, and is
    /// a parameter because callers have it as a constant.
    #[inline(always)]
    pub fn key(&self, width: KeyWidth, id: usize) -> &[u8] {
        debug_assert_eq!(width, self.width);
        let words = &self.words[(id + 1) * width.words()..][..width.words()];
        match words {
            &[_, last] if width == KeyWidth::Any && self.is_long(last) => {
                &self.long[(last & NUMBER) as usize]
            }
            _ => bytemuck::cast_slice(words),
        }
    }

    /// Returns a function that looks up the ID of one fixed-width key of `N` words. It is faster than a batch
    /// lookup while the table fits in the L1 cache and contains every key.
    #[inline(always)]
    pub fn finder<const N: usize>(&self) -> impl Fn([u64; N]) -> Option<usize> {
        assert!(self.width != KeyWidth::Any && self.width.words() == N);
        let (slots, keys) = (&self.slots[..], &self.words.as_chunks::<N>().0[1..]);
        let (seed, shift) = (self.seed, slots.len().leading_zeros() + 1);
        move |key| {
            let home = (hash(seed, &key) >> shift) as usize;
            let id = ((slots[home] % OVERFLOWED) as usize).wrapping_sub(1);
            if keys.get(id).is_some_and(|held| same(held, &key)) {
                Some(id)
            } else {
                self.find_by_probing(key, home)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn find_by_probing<const N: usize>(&self, key: [u64; N], home: usize) -> Option<usize> {
        Some(self.probe(&key, home, &self.long).ok()? as usize - 1)
    }

    /// Looks up each key of `batch`. The batch is overwritten, and must be refilled before it is used again.
    pub fn find(&self, batch: &mut KeyBatch, matches: &mut Matches) {
        match self.width {
            KeyWidth::OneWord => self.find_words::<1>(batch, matches),
            _ => self.find_words::<2>(batch, matches),
        }
    }

    /// Looks up each key of `batch`, and adds those that are missing. Of several rows with one new
    /// key, the first is missing and the rest are found.
    ///
    /// # Panics
    /// If the table grows past about a billion keys.
    pub fn insert(&mut self, batch: &mut KeyBatch, matches: &mut Matches) {
        match self.width {
            KeyWidth::OneWord => self.insert_words::<1>(batch, matches),
            _ => self.insert_words::<2>(batch, matches),
        }
    }

    /// As [`KeyTable::insert`], and appends the ID of each key to `ids`.
    pub fn number(&mut self, batch: &mut KeyBatch, matches: &mut Matches, ids: &mut Vec<u32>) {
        self.insert(batch, matches);
        ids.extend(matches.places().iter().map(|place| place - 1));
    }

    fn find_words<const N: usize>(&self, batch: &mut KeyBatch, matches: &mut Matches) {
        let runs = batch.collapse_runs::<N>();
        self.first_probe::<N, false>(batch, matches);
        let keys = batch.words.as_chunks::<N>().0;
        matches.settle(|row, home| {
            self.probe(&keys[row], home, &batch.long).map_or((0, false), |place| (place, true))
        });
        runs.iter().for_each(|(starts_run, rows)| matches.spread(&starts_run[..*rows], false));
        matches.build_selections();
    }

    fn insert_words<const N: usize>(&mut self, batch: &mut KeyBatch, matches: &mut Matches) {
        if self.slots.len() < get_slot_count(self.len()) {
            self.grow::<N>(2 * self.len());
        }
        let runs = batch.collapse_runs::<N>();
        self.first_probe::<N, true>(batch, matches);
        let keys = batch.words.as_chunks::<N>().0;
        matches.settle(|row, home| {
            self.probe(&keys[row], home, &batch.long).map(|place| (place, true)).unwrap_or_else(
                |slot| {
                    let mut key = keys[row];
                    if N == 2 && self.is_long(key[N - 1]) {
                        self.long.push(&batch.long[(key[N - 1] & NUMBER) as usize]);
                        key[N - 1] = IN_TABLE | (self.long.len() - 1) as u64;
                    }
                    self.occupy(home, slot, self.words.len() / N);
                    self.words.extend_from_slice(&key);
                    ((self.words.len() / N - 1) as u32, false)
                },
            )
        });
        runs.iter().for_each(|(starts_run, rows)| matches.spread(&starts_run[..*rows], true));
        matches.build_selections();
    }

    /// Finds the keys that are in their home slots. Each loop has only one load that may miss the cache.
    #[inline(never)]
    fn first_probe<const N: usize, const INSERT: bool>(
        &self,
        batch: &mut KeyBatch,
        matches: &mut Matches,
    ) {
        for (&row, bytes) in batch.long_rows.rows().iter().zip(batch.long.iter()) {
            let mut digest = self.hasher.build_hasher();
            digest.write(bytes);
            batch.words[N * usize::from(row)] = digest.finish();
        }
        let (keys, words) = (batch.words.as_chunks::<N>().0, self.words.as_chunks::<N>().0);
        let rows = keys.iter().zip(matches.homes.iter_mut().zip(&mut matches.places));
        if self.slots.len() <= SPARSE_SLOTS {
            for (key, (home, slot)) in rows {
                *home = self.home(key) as u32;
                *slot = self.slots[*home as usize];
            }
        } else {
            // A prefetch retires without waiting for its data, so more misses overlap than with loads.
            for (key, (home, _)) in rows {
                *home = self.home(key) as u32;
                prefetch_item(&self.slots, *home as usize);
            }
            for (&home, slot) in matches.homes.iter().zip(&mut matches.places).take(keys.len()) {
                *slot = self.slots[home as usize];
                prefetch_item(words, (*slot % OVERFLOWED) as usize);
            }
        }
        matches.first_probe::<_, INSERT>(keys, |key, slot| {
            let overflowed = *slot >= OVERFLOWED;
            *slot %= OVERFLOWED;
            let held = &words[*slot as usize];
            let hit = (*slot != 0) & same(held, key);
            let same_digest = N == 2 && held[0] == key[0];
            FirstProbe { hit, needs_probe: !hit & (overflowed | same_digest) }
        });
    }

    #[inline(always)]
    fn occupy(&mut self, home: usize, slot: usize, place: usize) {
        self.slots[home] |= OVERFLOWED;
        self.slots[slot] = place as u32;
    }

    /// Returns the key's entry index, or as `Err` the empty slot in which to insert it.
    #[inline(always)]
    fn probe<const N: usize>(
        &self,
        key: &[u64; N],
        home: usize,
        long: &ByteList,
    ) -> Result<u32, usize> {
        let mut slot = home;
        loop {
            let place = self.slots[slot] % OVERFLOWED;
            if place == 0 {
                return Err(slot);
            }
            let held = &self.words.as_chunks::<N>().0[place as usize];
            let (last, held_last) = (key[N - 1], held[N - 1]);
            if held[0] == key[0]
                && (held_last == last
                    || (self.is_long(last)
                        && self.is_long(held_last)
                        && bytes_equal(
                            &self.long[(held_last & NUMBER) as usize],
                            &long[(last & NUMBER) as usize],
                        )))
            {
                return Ok(place);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn grow<const N: usize>(&mut self, keys: usize) {
        let len = get_slot_count(keys);
        assert!(u32::try_from(len - 1).is_ok(), "a table holds at most a billion keys");
        self.slots.clear();
        self.slots.resize(len, 0);
        for place in 1..=self.len() {
            let home = self.home(&self.words.as_chunks::<N>().0[place]);
            let mut slot = home;
            while self.slots[slot] != 0 {
                slot = (slot + 1) & (len - 1);
            }
            self.occupy(home, slot, place);
        }
    }

    #[inline(always)]
    fn home<const N: usize>(&self, key: &[u64; N]) -> usize {
        let mut key = *key;
        if N == 2 {
            key[N - 1] = select_unpredictable(self.is_long(key[N - 1]), 0, key[N - 1]);
        }
        (hash(self.seed, &key) >> (self.slots.len().leading_zeros() + 1)) as usize
    }

    #[inline(always)]
    fn is_long(&self, last_word: u64) -> bool {
        last_word > self.largest_short_word
    }
}

#[inline(always)]
fn hash<const N: usize>(seed: u64, key: &[u64; N]) -> u64 {
    key.iter().fold(seed, |hash, word| mix(hash ^ word, SLOT_FACTOR))
}

/// Array equality with no branch.
#[inline(always)]
fn same<const N: usize>(a: &[u64; N], b: &[u64; N]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}

/// The slot count for `keys` keys. A key outside its home slot costs a mispredicted branch on every lookup,
/// and a slot costs only four bytes, so the load factor is at most 1/4.
fn get_slot_count(keys: usize) -> usize {
    (16 * keys).clamp(MIN_SLOTS, SPARSE_SLOTS).max(4 * keys).next_power_of_two()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use std::collections::HashMap;
    use std::hash::BuildHasher;

    fn batch_of(width: KeyWidth, keys: &[Vec<u8>]) -> KeyBatch {
        let mut batch = KeyBatch::default();
        batch.fill_from_bytes(width, &Vec::from_iter(keys.iter().map(Vec::as_slice)));
        batch
    }

    fn check_against_a_map(width: KeyWidth, keys: &[Vec<u8>]) {
        let (mut table, mut matches) = (KeyTable::new(width), Matches::new());
        for _round in 0..2 {
            let mut model: HashMap<&[u8], usize> = HashMap::new();
            for keys in keys.chunks(BATCH_ROWS) {
                table.find(&mut batch_of(width, keys), &mut matches);
                let known = keys.iter().filter(|key| model.contains_key(&key[..])).count();
                assert_eq!(
                    (matches.found().len(), matches.missing().len()),
                    (known, keys.len() - known)
                );

                table.insert(&mut batch_of(width, keys), &mut matches);
                for row in matches.missing() {
                    assert_eq!(model.insert(&keys[row], model.len()), None);
                }
                assert!(matches.found().all(|m| model[&keys[m.row][..]] == m.id));
                assert_eq!(matches.found().len() + matches.missing().len(), keys.len());
            }
            assert_eq!(table.len(), model.len());
            assert!(model.iter().all(|(key, &id)| table.key(width, id).starts_with(key)));
            table.clear();
        }
    }

    /// Other engines have had quadratic probing costs when a table chose slots by the hash bits that chose
    /// the partition, or was filled in another table's iteration order.
    #[test]
    fn probes_stay_short_for_the_keys_of_one_partition_in_another_tables_order() {
        let partitioner = crate::PartitionHash::seeded(1);
        for (stride, partition_bits) in [(1, 0), (1, 8), (1 << 32, 4), (1000, 8), (1, 13)] {
            let in_partition =
                |key: &u64| partitioner.hash_one(key).unbounded_shr(64 - partition_bits) == 0;
            let mut keys: Vec<u64> = (0..)
                .map(|n| n * stride)
                .filter(in_partition)
                .take(80_000 >> (partition_bits / 2))
                .collect();
            for _table in 0..2 {
                let (mut table, mut matches) = (KeyTable::new(KeyWidth::OneWord), Matches::new());
                for keys in keys.chunks(BATCH_ROWS) {
                    let keys: Vec<_> = keys.iter().map(|key| key.to_le_bytes().to_vec()).collect();
                    table.insert(&mut batch_of(KeyWidth::OneWord, &keys), &mut matches);
                }
                let held = table.slots.iter().enumerate().filter(|(_, slot)| **slot != 0);
                let held =
                    held.map(|(index, slot)| (index, table.words[(slot % OVERFLOWED) as usize]));
                let steps: usize = held
                    .clone()
                    .map(|(index, key)| index.wrapping_sub(table.home(&[key])) % table.slots.len())
                    .sum();
                assert!(steps < 2 * keys.len(), "{steps} steps for {} keys", keys.len());
                keys = held.map(|(_, key)| key).collect();
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        #[test]
        fn numbers_keys_of_any_length(keys in crate::terminated_keys(3000)) {
            check_against_a_map(KeyWidth::Any, &keys);
        }

        #[test]
        fn numbers_fixed_keys_whatever_their_bits(keys in vec(-2000..2000i64, 0..5000)) {
            let narrow: Vec<_> = keys.iter().map(|key| key.to_le_bytes().to_vec()).collect();
            check_against_a_map(KeyWidth::OneWord, &narrow);
            let runs: Vec<_> = narrow.iter().flat_map(|key| vec![key.clone(); 1 + key[0] as usize % 7]).collect();
            check_against_a_map(KeyWidth::OneWord, &runs);
            let wide: Vec<_> = keys.iter().map(|&key| i128::from(key).to_be_bytes().to_vec()).collect();
            check_against_a_map(KeyWidth::TwoWords, &wide);
        }
    }
}
