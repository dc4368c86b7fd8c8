//! Decodes one data page, a batch at a time, into a word for each row.
//!
//! Plain and dictionary pages are decoded here, as the `parquet` crate counts a reference for each string,
//! which takes longer than Snappy. It decodes all other pages.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::delta::has_valid_counts;
use super::runs::Runs;
use super::transcode::{self, Transcode};

/// A stored value: a number's bits, or for any other type where its bytes start and end.
pub(super) type Word = u64;

/// The part of `bytes` that `word` stands for.
#[inline(always)]
pub(super) fn span_of(word: Word, bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(word as u32 as usize..(word >> 32) as usize)
}

/// Fills `words` from the plain values that start at `offset` in `bytes`, and advances `offset`.
fn read_plain(
    column: &ColumnDescriptor,
    bytes: &[u8],
    offset: &mut usize,
    words: &mut [Word],
) -> Option<()> {
    fn numbers<const N: usize>(bytes: &[u8], words: &mut [Word]) -> Option<usize> {
        let numbers = bytes.as_chunks::<N>().0.get(..words.len())?;
        for (word, number) in words.iter_mut().zip(numbers) {
            let mut wide = [0; 8];
            wide[..N].copy_from_slice(number);
            *word = Word::from_le_bytes(wide);
        }
        Some(N * numbers.len())
    }
    let spans = |words: &mut [Word], fixed_len: Option<usize>| {
        let mut end = *offset;
        for word in words {
            let (start, len) = match fixed_len {
                Some(len) => (end, len),
                None => (end + 4, u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?) as usize),
            };
            end = start + len;
            *word = (end << 32 | start) as Word;
        }
        (end <= bytes.len().min(u32::MAX as usize)).then(|| end - *offset)
    };
    *offset += match column.physical_type() {
        Physical::BOOLEAN => numbers::<1>(&bytes[*offset..], words),
        Physical::INT32 | Physical::FLOAT => numbers::<4>(&bytes[*offset..], words),
        Physical::INT64 | Physical::DOUBLE => numbers::<8>(&bytes[*offset..], words),
        Physical::INT96 => spans(words, Some(12)),
        Physical::FIXED_LEN_BYTE_ARRAY => spans(words, Some(column.type_length().try_into().ok()?)),
        Physical::BYTE_ARRAY => spans(words, None),
    }?;
    Some(())
}

#[cold]
fn create_page_error(part: &str) -> ParquetError {
    ParquetError::General(format!("the {part} of a page are corrupt"))
}

/// The values that a column's pages may refer to by number.
#[derive(Default)]
pub(super) struct Dictionary {
    page: Option<Page>,
    words: Vec<Word>,
}

impl Dictionary {
    pub(super) fn new(column: &ColumnDescriptor, page: Page) -> Result<Self> {
        let (count, bytes) = (page.num_values() as usize, page.buffer());
        let mut words = Vec::new();
        let is_valid = match column.physical_type() {
            // Booleans are bit-packed, and the `parquet` crate decodes them.
            Physical::BOOLEAN => count <= 8 * bytes.len(),
            // Only a zero-length `FIXED_LEN_BYTE_ARRAY` takes no bytes, and it has one distinct value.
            _ if count > bytes.len().max(1) => false,
            _ => {
                words.resize(count, 0);
                read_plain(column, bytes, &mut 0, &mut words).is_some()
            }
        };
        if !is_valid {
            return Err(create_page_error("dictionary values"));
        }
        Ok(Self { page: Some(page), words })
    }
}

/// The undecoded part of a data page.
pub(super) struct PageDecoder {
    pub(super) remaining_rows: usize,
    levels: Option<Runs>,
    values: Values,
}

enum Values {
    Plain { bytes: Bytes, offset: usize },
    Indices(Runs),
    Other { decoder: Box<dyn Transcode>, plain: Vec<u8> },
}

/// The bits of a definition level.
fn get_level_bits(column: &ColumnDescriptor) -> usize {
    column.max_def_level().checked_ilog2().map_or(0, |top_bit| top_bit as usize + 1)
}

/// The range of a data page that holds its definition levels. The values follow it.
fn locate_levels(column: &ColumnDescriptor, page: &Page) -> Option<Range<usize>> {
    let (start, len) = match *page {
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            (rep_levels_byte_len as usize, def_levels_byte_len as usize)
        }
        _ if column.max_def_level() == 0 => (0, 0),
        Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
            (4, u32::from_le_bytes(*page.buffer().first_chunk()?) as usize)
        }
        // The deprecated `BIT_PACKED` encoding has no length prefix.
        _ => (0, (page.num_values() as usize * get_level_bits(column)).div_ceil(8)),
    };
    (start + len <= page.buffer().len()).then_some(start..start + len)
}

impl PageDecoder {
    pub(super) fn new(column: &ColumnDescPtr, page: Page, dictionary: &Dictionary) -> Result<Self> {
        let remaining_rows = page.num_values() as usize;
        let level_range =
            locate_levels(column, &page).ok_or_else(|| create_page_error("levels"))?;
        let bytes = page.buffer().slice(level_range.end..);
        let has_indices =
            matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
        let has_deprecated_levels = column.max_def_level() > 0
            && matches!(page, Page::DataPage { def_level_encoding, .. } if def_level_encoding != Encoding::RLE);
        let is_common = has_indices || page.encoding() == Encoding::PLAIN;
        if !is_common || has_deprecated_levels || column.physical_type() == Physical::BOOLEAN {
            if !has_valid_counts(page.encoding(), &bytes, page.num_values().into()) {
                return Err(create_page_error("string lengths"));
            }
            let pages = dictionary.page.iter().filter(|_| has_indices).cloned().chain([page]);
            let decoder = transcode::decoder(column, pages.collect());
            let values = Values::Other { decoder, plain: Vec::new() };
            return Ok(Self { remaining_rows, levels: None, values });
        }

        let levels = match get_level_bits(column) {
            0 => None,
            bits => Runs::new(page.buffer().slice(level_range), bits),
        };
        let values = match bytes.first() {
            Some(&bits) if has_indices => Values::Indices(
                Runs::new(bytes.slice(1..), bits.into())
                    .ok_or_else(|| create_page_error("dictionary indices"))?,
            ),
            _ => Values::Plain { bytes, offset: 0 },
        };
        Ok(Self { remaining_rows, levels, values })
    }

    /// Decodes as many rows as `words` and `nulls` have room for.
    pub(super) fn read(
        &mut self,
        column: &ColumnDescriptor,
        dictionary: &Dictionary,
        words: &mut [Word],
        nulls: &mut [bool],
    ) -> Result<()> {
        self.remaining_rows -= words.len();
        let max_level = column.max_def_level() as usize;
        if let Values::Other { decoder, plain } = &mut self.values {
            decoder.read(column.max_def_level(), nulls, plain)?;
        } else if let Some(levels) = &mut self.levels {
            levels
                .fill(nulls, |level| (level <= max_level).then_some(level < max_level))
                .ok_or_else(|| create_page_error("levels"))?;
        }

        let mut count = usize::from(nulls.iter().map(|&null| u16::from(!null)).sum::<u16>());
        let values = &mut words[..count];
        match &mut self.values {
            Values::Plain { bytes, offset } => read_plain(column, bytes, offset, values),
            Values::Indices(runs) => {
                runs.fill(values, |index| dictionary.words.get(index).copied())
            }
            Values::Other { plain, .. } => read_plain(column, plain, &mut 0, values),
        }
        .ok_or_else(|| create_page_error("values"))?;

        // Nulls are not stored, so the values are moved up to their rows.
        if count < words.len() {
            for (row, &null) in nulls.iter().enumerate().rev() {
                count -= usize::from(!null);
                words[row] = words[count];
            }
        }
        Ok(())
    }

    /// What the words that were read last refer to.
    pub(super) fn bytes<'a>(&'a self, dictionary: &'a Dictionary) -> &'a [u8] {
        match &self.values {
            Values::Plain { bytes, .. } => bytes,
            Values::Indices(_) => dictionary.page.as_ref().map_or(&[], |page| page.buffer()),
            Values::Other { plain, .. } => plain,
        }
    }
}
