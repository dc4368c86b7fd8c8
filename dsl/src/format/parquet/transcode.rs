//! Turns a page of any encoding into plain values, through the `parquet` crate.

use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{AsBytes, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::catch_crate_panic;

/// A decoder for one physical type.
pub(super) trait Transcode {
    /// Decodes a row for each of `nulls`, and flags those below `max_level`. `plain` is left with
    /// the others in the plain encoding, except that a boolean takes a byte.
    fn read(&mut self, max_level: i16, nulls: &mut [bool], plain: &mut Vec<u8>) -> Result<()>;
}

/// The decoder of a data page, which comes after its dictionary if it has one.
pub(super) fn decoder(column: &ColumnDescPtr, pages: Vec<Page>) -> Box<dyn Transcode> {
    fn boxed<D: DataType>(reader: ColumnReaderImpl<D>) -> Box<dyn Transcode> {
        Box::new(Typed { reader, levels: Vec::new(), values: Vec::new() })
    }
    match get_column_reader(column.clone(), Box::new(BufferedPages(pages.into_iter()))) {
        ColumnReader::BoolColumnReader(reader) => boxed(reader),
        ColumnReader::Int32ColumnReader(reader) => boxed(reader),
        ColumnReader::Int64ColumnReader(reader) => boxed(reader),
        ColumnReader::Int96ColumnReader(reader) => boxed(reader),
        ColumnReader::FloatColumnReader(reader) => boxed(reader),
        ColumnReader::DoubleColumnReader(reader) => boxed(reader),
        ColumnReader::ByteArrayColumnReader(reader) => boxed(reader),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => boxed(reader),
    }
}

struct Typed<D: DataType> {
    reader: ColumnReaderImpl<D>,
    levels: Vec<i16>,
    values: Vec<D::T>,
}

impl<D: DataType> Transcode for Typed<D> {
    fn read(&mut self, max_level: i16, nulls: &mut [bool], plain: &mut Vec<u8>) -> Result<()> {
        let Self { reader, levels, values } = self;
        levels.clear();
        values.clear();
        let (row_count, ..) =
            catch_crate_panic(|| reader.read_records(nulls.len(), Some(levels), None, values))?;
        if row_count < nulls.len() {
            return Err(ParquetError::EOF("a page has fewer rows than its header says".into()));
        }
        nulls.iter_mut().zip(levels).for_each(|(null, level)| *null = *level != max_level);
        plain.clear();
        for value in values.iter().map(AsBytes::as_bytes) {
            if D::get_physical_type() == Physical::BYTE_ARRAY {
                plain.extend((value.len() as u32).to_le_bytes());
            }
            plain.extend_from_slice(value);
        }
        Ok(())
    }
}

/// Pages that have been read already, of a column with no lists.
struct BufferedPages(std::vec::IntoIter<Page>);

impl Iterator for BufferedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.0.next().map(Ok)
    }
}

impl PageReader for BufferedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.0.as_slice().first().map(|page| {
            let rows = Some(page.num_values() as usize);
            PageMetadata { num_rows: rows, num_levels: rows, is_dict: page.is_dictionary_page() }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.next();
        Ok(())
    }
}
