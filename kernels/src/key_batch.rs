//! A batch of keys, packed into words for a [`KeyTable`](crate::KeyTable).
//!
//! A key is a byte string, and no key equals another key followed by zeros. A short key is stored inline in
//! its words. A long key is stored in a separate list, and its two words hold its hash and its list index:
//!
//! ```text
//! short   [ bytes 0..8 ] [ bytes 8..15         | 0x00 ]
//! long    [ digest     ] [ its number in a list | mark ]
//! ```

use crate::{ByteList, Flags, Selection};

/// The most rows in a batch. Their keys, hashes and matches all stay in the first-level cache.
pub const BATCH_ROWS: usize = 512;

/// The number of leading keys that are sampled to detect runs of equal keys in a batch.
const RUN_SAMPLE_KEYS: usize = 16;

/// Tags a long key in a batch. It differs from the table's `IN_TABLE` tag, so their words are never equal.
pub(crate) const IN_BATCH: u64 = 0xfe << 56;
/// The bits of a long key's second word that hold its list index.
pub(crate) const NUMBER: u64 = u64::MAX >> 8;

/// The maximum encoded size of the keys of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyWidth {
    /// At most 8 bytes.
    OneWord,
    /// At most 16 bytes.
    TwoWords,
    /// Any size. Keys of up to [`KeyWidth::SHORT_BYTES`] are short, and are stored inline.
    Any,
}

impl KeyWidth {
    /// The maximum length of a key of [`KeyWidth::Any`] that is stored inline.
    pub const SHORT_BYTES: usize = 15;

    /// The width for keys of `fixed_bytes` bytes, which is `None` for variable-length keys.
    pub const fn of(fixed_bytes: Option<usize>) -> Self {
        match fixed_bytes {
            Some(0..=8) => Self::OneWord,
            Some(9..=16) => Self::TwoWords,
            _ => Self::Any,
        }
    }

    pub(crate) const fn words(self) -> usize {
        if matches!(self, Self::OneWord) { 1 } else { 2 }
    }
}

/// Up to [`BATCH_ROWS`] keys of one width.
#[derive(Debug, Default)]
pub struct KeyBatch {
    pub(crate) words: Vec<u64>,
    pub(crate) long: ByteList,
    /// The row index of each long key.
    pub(crate) long_rows: Box<Selection>,
}

impl KeyBatch {
    /// The words of the keys, which a lookup may overwrite. A key of [`KeyWidth::OneWord`] has one word.
    #[inline]
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The bytes of each key, valid only before a lookup. Short keys are padded with zeros.
    pub fn keys(&self, width: KeyWidth) -> impl Iterator<Item = &[u8]> {
        self.words.chunks_exact(width.words()).map(move |words| match words {
            &[_, last] if width == KeyWidth::Any && last & !NUMBER == IN_BATCH => {
                &self.long[(last & NUMBER) as usize]
            }
            _ => bytemuck::cast_slice(words),
        })
    }

    /// If equal keys are mostly adjacent, as in sorted rows, keeps only the first key of each run. Returns a
    /// flag for each row that starts a run, and the original row count.
    pub(crate) fn collapse_runs<const N: usize>(&mut self) -> Option<(Flags, usize)> {
        let keys = self.words.as_chunks_mut::<N>().0;
        let repeats = keys
            .first_chunk::<RUN_SAMPLE_KEYS>()?
            .windows(2)
            .filter(|two| two[0] == two[1])
            .count();
        if repeats < RUN_SAMPLE_KEYS / 2 || !self.long.is_empty() {
            return None;
        }
        let (rows, mut starts_run, mut firsts) =
            (keys.len(), [true; BATCH_ROWS], Selection::default());
        starts_run[1..]
            .iter_mut()
            .zip(keys.windows(2))
            .for_each(|(starts, two)| *starts = two[0] != two[1]);
        firsts.list(&starts_run, rows, true);
        firsts.rows().iter().enumerate().for_each(|(run, &row)| keys[run] = keys[usize::from(row)]);
        self.words.truncate(N * firsts.rows().len());
        Some((starts_run, rows))
    }

    /// Replaces the batch with `word_count` words of keys of a fixed width, which the caller then writes.
    ///
    /// # Panics
    /// If `word_count` exceeds `2 * BATCH_ROWS`.
    pub fn resize_words(&mut self, word_count: usize) -> &mut [u64] {
        assert!(word_count <= 2 * BATCH_ROWS);
        self.words.resize(word_count, 0);
        &mut self.words
    }

    /// Replaces the batch with `keys`, which are of `width`.
    pub fn fill_from_bytes(&mut self, width: KeyWidth, keys: &[&[u8]]) {
        if width == KeyWidth::Any {
            let load = |key: &&[u8]| (crate::load_string(key), key.len());
            return self.fill_any_width(keys, load, |key, out| crate::copy_string(key, out));
        }
        let words = self.resize_words(keys.len() * width.words());
        for (words, key) in words.chunks_exact_mut(width.words()).zip(keys) {
            let bits = crate::load_string(key);
            words[0] = bits as u64;
            words[1..].fill((bits >> 64) as u64);
        }
    }

    /// Replaces the batch with the keys of `rows`, which are of [`KeyWidth::Any`].
    ///
    /// `short` returns a row's key as little-endian bits, which are used only if the key is short, and its
    /// length. `long` is called only for long keys, and writes the whole key at the start of the given
    /// buffer.
    #[inline(always)]
    pub fn fill_any_width<R>(
        &mut self,
        rows: &[R],
        short: impl Fn(&R) -> (u128, usize),
        long: impl Fn(&R, &mut [u8]),
    ) {
        self.resize_words(2 * rows.len());
        let words = self.words.as_chunks_mut::<2>().0;
        // This loop only flags long keys. A branch would mispredict, as they occur at random in real text.
        let mut is_long = [false; BATCH_ROWS];
        for ((words, is_long), row) in words.iter_mut().zip(&mut is_long).zip(rows) {
            let (bits, len) = short(row);
            (*words, *is_long) = ([bits as u64, (bits >> 64) as u64], len > KeyWidth::SHORT_BYTES);
        }
        self.long_rows.list(&is_long, rows.len(), true);
        self.long.clear();
        for (number, index) in
            self.long_rows.rows().iter().map(|&index| usize::from(index)).enumerate()
        {
            let len = short(&rows[index]).1;
            long(&rows[index], self.long.push_for_overwrite(len));
            words[index][1] = IN_BATCH | number as u64;
        }
    }
}
