//! One column of a row group, decoded a batch at a time.

use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;
use sortless_kernels::BATCH_ROWS;

use super::chunk::ChunkPages;
use super::logical_type::LogicalType;
use super::page::{Dictionary, PageDecoder, Word};
use super::values::ColumnBatch;

pub(super) struct Cursor<'b> {
    pages: ChunkPages<'b>,
    column: ColumnDescPtr,
    logical_type: LogicalType,
    dictionary: Dictionary,
    page: Option<PageDecoder>,
    /// The rows of the row group that follow the current page.
    unloaded_rows: u64,
    words: [Word; BATCH_ROWS],
    nulls: [bool; BATCH_ROWS],
}

impl<'b> Cursor<'b> {
    pub(super) fn new(
        pages: ChunkPages<'b>,
        column: ColumnDescPtr,
        logical_type: LogicalType,
        row_count: u64,
    ) -> Self {
        Self {
            pages,
            column,
            logical_type,
            dictionary: Dictionary::default(),
            page: None,
            unloaded_rows: row_count,
            words: [0; BATCH_ROWS],
            nulls: [false; BATCH_ROWS],
        }
    }

    /// Advances to a page that has rows left, and returns their number.
    pub(super) fn load_page(&mut self) -> Result<usize> {
        loop {
            match self.page.as_ref().filter(|page| page.remaining_rows > 0) {
                Some(page) => return Ok(page.remaining_rows),
                // This frees the page's buffer for reuse.
                None => self.page = None,
            }
            let page = self.pages.next_page()?;
            if page.is_dictionary_page() {
                self.dictionary = Dictionary::new(&self.column, page)?;
                continue;
            }
            let (page_rows, unloaded_rows) = (page.num_values(), self.unloaded_rows);
            self.unloaded_rows = unloaded_rows.checked_sub(page_rows.into()).ok_or_else(|| {
                ParquetError::General(format!(
                    "a page claims {page_rows} rows, but its row group has {unloaded_rows} left"
                ))
            })?;
            self.page = Some(PageDecoder::new(&self.column, page, &self.dictionary)?);
        }
    }

    /// Decodes `row_count` rows: at most `BATCH_ROWS`, and at most what [`Self::load_page`] returned.
    pub(super) fn decode(&mut self, row_count: usize) -> Result<ColumnBatch<'_>> {
        let Self { column, dictionary, words, nulls, .. } = self;
        let page = self.page.as_mut().expect("`load_page` was called");
        page.read(column, dictionary, &mut words[..row_count], &mut nulls[..row_count])?;
        let (physical, bytes) = (column.physical_type(), page.bytes(dictionary));
        Ok(ColumnBatch { logical_type: self.logical_type, physical, words, nulls, bytes })
    }
}
