//! Encodes one column of a row group as pages. The `parquet` crate's own column writers count a
//! reference for each string, and took four times as long.
//!
//! | Values | Encoding |
//! |---|---|
//! | few distinct ones | a dictionary, and its numbers in as few bits as they need |
//! | other integers | their differences, likewise, which leaves Snappy little to read |
//! | anything else | plain |

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, SortOrder, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use sortless_kernels::{BATCH_ROWS, KeyBatch, KeyTable, KeyWidth, Matches};

use super::packing::{put_bits, put_deltas, put_run};

/// A page ends once its plain values and their flags take this much.
const PAGE_BYTES: usize = 256 << 10;
/// A dictionary that has grown past this is not paying for its lookups.
const MAX_DICTIONARY_BYTES: usize = 64 << 10;

/// The cells of one column.
#[derive(Default)]
pub(super) struct Cells {
    /// For each row, whether it has a value. A required column has no flags.
    pub(super) present: Vec<bool>,
    /// The values in Parquet's plain encoding, but with a byte for each boolean.
    pub(super) plain: Vec<u8>,
    /// The flags and the bytes up to the end of each page.
    page_ends: Vec<(usize, usize)>,
}

impl Cells {
    /// Ends a page here if it is full, or if this is the `last` row.
    pub(super) fn offer_page_end(&mut self, last: bool) {
        let (start, end) = (
            self.page_ends.last().copied().unwrap_or_default(),
            (self.present.len(), self.plain.len()),
        );
        if (end.0 - start.0) + (end.1 - start.1) >= if last { 1 } else { PAGE_BYTES } {
            self.page_ends.push(end);
        }
    }

    pub(super) fn encode(&self, column: &ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let (physical, mut out) = (column.physical_type(), TrackedWrite::new(Vec::new()));
        let mut pages =
            Pages { writer: SerializedPageWriter::new(&mut out), plain_bytes: 0, bytes: 0 };
        let dictionary = Dictionary::of(physical, &self.plain);
        let encoding = match physical {
            _ if dictionary.is_some() => Encoding::RLE_DICTIONARY,
            Physical::INT32 | Physical::INT64 => Encoding::DELTA_BINARY_PACKED,
            _ => Encoding::PLAIN,
        };
        if let Some(Dictionary { plain, len, .. }) = &dictionary {
            pages.write(plain, |buf| Page::DictionaryPage {
                buf,
                num_values: *len,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?;
        }

        let (data_offset, mut page, mut start, mut rows, mut values) =
            (pages.bytes, Vec::new(), (0, 0), 0, 0);
        for &end in &self.page_ends {
            let (present, plain) = (&self.present[start.0..end.0], &self.plain[start.1..end.1]);
            let count = spans(physical, plain).count();
            page.clear();
            if !present.is_empty() {
                page.extend([0; 4]);
                put_run(present, 1, &mut page);
                let len = page.len() as u32 - 4;
                page[..4].copy_from_slice(&len.to_le_bytes());
            }
            match (&dictionary, physical) {
                (Some(Dictionary { len, numbers, .. }), _) => {
                    let bits = (len - 1).max(1).ilog2() + 1;
                    page.push(bits as u8);
                    put_run(&numbers[values..values + count], bits, &mut page);
                }
                (_, Physical::INT32) => put_deltas(
                    plain.as_chunks().0,
                    |bytes| i32::from_le_bytes(bytes).into(),
                    &mut page,
                ),
                (_, Physical::INT64) => {
                    put_deltas(plain.as_chunks().0, i64::from_le_bytes, &mut page)
                }
                (_, Physical::BOOLEAN) => put_bits(plain, 1, &mut page),
                _ => page.extend_from_slice(plain),
            }
            let (num_values, levels) = (count.max(present.len()) as u32, Encoding::RLE);
            pages.write(&page, |buf| Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: levels,
                rep_level_encoding: levels,
                statistics: None,
            })?;
            (start, rows, values) = (end, rows + u64::from(num_values), values + count);
        }

        let mut metadata = ColumnChunkMetaData::builder(Arc::clone(column))
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(pages.bytes as i64)
            .set_total_uncompressed_size(pages.plain_bytes as i64)
            .set_dictionary_page_offset(dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(data_offset as i64);
        let distinct = dictionary.as_ref().map_or(&self.plain, |dictionary| &dictionary.plain);
        if let Some(statistics) = statistics(column, distinct, rows - values as u64) {
            metadata = metadata.set_statistics(statistics);
        }
        let (bytes_written, metadata) = (pages.bytes, metadata.build()?);
        let closed = ColumnCloseResult {
            bytes_written,
            rows_written: rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((out.into_inner()?.into(), closed))
    }
}

/// Where each plain value lies.
#[inline(always)]
fn spans(physical: Physical, plain: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (width, mut index) = (width_of(physical), 0);
    std::iter::from_fn(move || {
        let len = width
            .or_else(|| Some(4 + u32::from_le_bytes(*plain[index..].first_chunk()?) as usize))?;
        index += len;
        (index <= plain.len()).then_some(index - len..index)
    })
}

fn width_of(physical: Physical) -> Option<usize> {
    match physical {
        Physical::BOOLEAN => Some(1),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(16),
        Physical::BYTE_ARRAY => None,
    }
}

struct Pages<'o> {
    writer: SerializedPageWriter<'o, Vec<u8>>,
    /// The size so far, before and after compression.
    plain_bytes: u64,
    bytes: u64,
}

impl Pages<'_> {
    fn write(&mut self, bytes: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let packed = snap::raw::Encoder::new()
            .compress_vec(bytes)
            .map_err(|cause| ParquetError::External(cause.into()))?;
        let written =
            self.writer.write_page(CompressedPage::new(page(packed.into()), bytes.len()))?;
        self.plain_bytes += written.uncompressed_size as u64;
        self.bytes += written.bytes_written;
        Ok(())
    }
}

struct Dictionary {
    /// The distinct values, and how many there are.
    plain: Vec<u8>,
    len: u32,
    /// The number of each of the column's values.
    numbers: Vec<u32>,
}

impl Dictionary {
    /// `None` unless the values are few and repeat.
    fn of(physical: Physical, values: &[u8]) -> Option<Self> {
        let width = KeyWidth::of(width_of(physical));
        let (mut table, mut keys, mut matches) =
            (KeyTable::new(width), KeyBatch::default(), Matches::new());
        let (mut plain, mut numbers, mut batch) = (Vec::new(), Vec::new(), Vec::new());
        let mut all = spans(physical, values).map(|span| &values[span]).peekable();
        while all.peek().is_some() {
            batch.clear();
            batch.extend(all.by_ref().take(BATCH_ROWS));
            keys.fill_from_bytes(width, &batch);
            table.number(&mut keys, &mut matches, &mut numbers);
            matches.missing().for_each(|row| plain.extend_from_slice(batch[row]));
            if plain.len() > MAX_DICTIONARY_BYTES || physical == Physical::BOOLEAN {
                return None;
            }
        }
        (2 * table.len() < numbers.len()).then_some(Self {
            plain,
            len: table.len() as u32,
            numbers,
        })
    }
}

/// The least and greatest of a column of numbers. Those of strings seldom let a reader skip anything.
fn statistics(column: &ColumnDescPtr, plain: &[u8], nulls: u64) -> Option<Statistics> {
    /// `None` if any is NaN, as readers disagree on where that lies.
    fn range<const N: usize, T: Copy + PartialOrd>(
        plain: &[u8],
        read: impl Fn([u8; N]) -> T,
    ) -> Option<[T; 2]> {
        let mut values = plain.as_chunks().0.iter().map(|&bytes| read(bytes));
        let first = values.clone().next()?;
        values.try_fold([first; 2], |[min, max], value| {
            value.partial_cmp(&value)?;
            Some([if value < min { value } else { min }, if value > max { value } else { max }])
        })
    }
    fn of<T>([min, max]: [T; 2], nulls: u64) -> ValueStatistics<T> {
        ValueStatistics::new(Some(min), Some(max), None, Some(nulls), false)
    }
    // The format asks for a least of zero as -0, and a greatest as +0.
    macro_rules! float {
        ($type:ty) => {
            range(plain, <$type>::from_le_bytes).map(|[min, max]| [-(0.0 - min), max + 0.0])?
        };
    }
    Some(match (column.physical_type(), column.sort_order() == SortOrder::UNSIGNED) {
        (Physical::INT32, false) => Statistics::Int32(of(range(plain, i32::from_le_bytes)?, nulls)),
        (Physical::INT32, true) => {
            Statistics::Int32(of(range(plain, u32::from_le_bytes)?.map(u32::cast_signed), nulls))
        }
        (Physical::INT64, false) => Statistics::Int64(of(range(plain, i64::from_le_bytes)?, nulls)),
        (Physical::INT64, true) => {
            Statistics::Int64(of(range(plain, u64::from_le_bytes)?.map(u64::cast_signed), nulls))
        }
        (Physical::FLOAT, _) => Statistics::Float(of(float!(f32), nulls)),
        (Physical::DOUBLE, _) => Statistics::Double(of(float!(f64), nulls)),
        _ => return None,
    })
}
