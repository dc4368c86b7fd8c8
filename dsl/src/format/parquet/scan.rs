//! Scans the row groups of one file.

use std::io;
use std::sync::Arc;

use bumpalo::Bump;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescriptor;
use smallvec::SmallVec;
use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::RowBuffer;
use sortless_kernels::BATCH_ROWS;

use super::binding::{BoundColumn, bind_columns};
use super::chunk::{Buffer, ChunkPages, ChunkSource};
use super::cursor::Cursor;
use super::footer::read_metadata;
use super::logical_type::LogicalType;
use super::rows::{BadValue, DecodedBatch, SendBatch};
use super::to_io_error;
use super::values::ColumnBatch;
use crate::file::InputFile;
use crate::format::columns::Column;
use crate::{BadRowRef, Error, Result};

/// The buffers that a thread reuses from one row group to the next.
#[derive(Default)]
pub(super) struct ScanState {
    /// For a page as it is stored.
    compressed_page: Arc<Mutex<Buffer>>,
    /// For a decompressed page of each column.
    column_pages: Vec<Buffer>,
    scratch: Bump,
    rows: RowBuffer,
}

/// A file whose footer has been read, and whose columns are bound to those of a record.
pub(super) struct ParquetFile<'f> {
    input: &'f InputFile,
    metadata: ParquetMetaData,
    columns: &'f [Column],
    /// One for each of `columns`. `None` if the file lacks it.
    bindings: Vec<Option<BoundColumn>>,
}

impl<'f> ParquetFile<'f> {
    pub(super) fn open(input: &'f InputFile, columns: &'f [Column]) -> Result<Self> {
        let metadata = read_metadata(input).map_err(|cause| input.error(cause))?;
        let bindings = bind_columns(columns, metadata.file_metadata().schema_descr())
            .map_err(|problem| input.error(io::Error::other(problem)))?;
        Ok(Self { input, metadata, columns, bindings })
    }

    pub(super) fn get_schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    /// Whether the file has the record's column at `position`.
    pub(super) fn has_column(&self, position: usize) -> bool {
        self.bindings[position].is_some()
    }

    /// The row groups to read. A piece of a file takes a share of them equal to its share of the bytes.
    pub(super) fn list_row_groups(&self) -> impl Iterator<Item = RowGroup<'_>> {
        let (groups, span) = (self.metadata.row_groups(), self.input.span());
        let get_index_at = |offset| {
            let file_len = u128::from(self.input.len.unwrap_or(1));
            (groups.len() as u128 * u128::from(offset) / file_len) as usize
        };
        let all = groups.iter().enumerate().scan(0, |rows_before: &mut u64, (index, metadata)| {
            let group = RowGroup { file: self, metadata, index, rows_before: *rows_before };
            *rows_before = rows_before.saturating_add(group.row_count());
            Some(group)
        });
        all.take(get_index_at(span.end)).skip(get_index_at(span.start))
    }

    /// The file's name for the record's column at `position`, or else the record's.
    fn get_stored_name(&self, position: usize) -> String {
        match self.bindings[position] {
            Some(bound) => self.get_schema().column(bound.index).path().string(),
            None => self.columns[position].name.clone(),
        }
    }
}

pub(super) struct RowGroup<'f> {
    file: &'f ParquetFile<'f>,
    metadata: &'f RowGroupMetaData,
    index: usize,
    /// The number of rows in the file's earlier row groups.
    rows_before: u64,
}

/// One for each of the record's columns. `None` for a column that is absent or has the null type.
type Cursors<'b> = Vec<Option<Cursor<'b>>>;
type ColumnBatches<'c> = SmallVec<[ColumnBatch<'c>; 16]>;

impl RowGroup<'_> {
    pub(super) fn row_count(&self) -> u64 {
        self.metadata.num_rows().try_into().unwrap_or(0)
    }

    pub(super) fn scan(
        &self,
        send_batch: SendBatch,
        state: &mut ScanState,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let ScanState { compressed_page, column_pages, scratch, rows } = state;
        self.validate_row_count()?;
        if self.row_count() == 0 {
            return Ok(());
        }
        let mut cursors = self.open_cursors(compressed_page, column_pages)?;
        let mut rows_done = 0;
        while rows_done < self.row_count() {
            let (count, columns) = self.decode_batch(&mut cursors, self.row_count() - rows_done)?;
            scratch.reset();
            let (columns, scratch, path) = (&columns[..], &*scratch, &*self.file.input.path);
            let create_bad_row = &|bad| self.create_bad_row(&bad, rows_done, columns, scratch);
            send_batch(
                DecodedBatch { columns, row_count: count, scratch, path, create_bad_row },
                rows,
                sink,
            )?;
            rows_done += count as u64;
        }
        Ok(())
    }

    /// A corrupt row count would drop rows, or produce endless nulls if no page is read. A column that
    /// is not repeated has one value for each row.
    fn validate_row_count(&self) -> Result<()> {
        let (row_count, chunks) = (self.metadata.num_rows(), self.metadata.columns());
        let mut bound = self.file.bindings.iter().flatten().peekable();
        let is_consistent = match bound.peek() {
            Some(_) => bound.all(|bound| {
                chunks.get(bound.index).is_some_and(|chunk| chunk.num_values() == row_count)
            }),
            None => row_count <= chunks.first().map_or(0, |chunk| chunk.num_values()),
        };
        if is_consistent && row_count >= 0 {
            return Ok(());
        }
        Err(self.file.input.error(io::Error::other(format!(
            "row group {} is corrupt: its row count, {row_count}, does not match its columns",
            self.index + 1
        ))))
    }

    fn open_cursors<'b>(
        &self,
        compressed_page: &Arc<Mutex<Buffer>>,
        column_pages: &'b mut Vec<Buffer>,
    ) -> Result<Cursors<'b>> {
        let ParquetFile { input, bindings, .. } = self.file;
        let source = ChunkSource::open(input, bindings.len(), compressed_page)
            .map_err(|cause| input.error(cause))?;
        column_pages.resize_with(bindings.len(), Buffer::default);
        let open_cursor = |(position, buffer): (usize, &'b mut Buffer)| {
            let bound = bindings[position].filter(|bound| bound.logical_type != LogicalType::Null);
            let Some(BoundColumn { index, logical_type }) = bound else { return Ok(None) };
            let chunk = self.metadata.column(index);
            let pages = ChunkPages::new(&source, chunk, buffer)
                .map_err(|cause| self.create_column_error(position, cause))?;
            Ok(Some(Cursor::new(pages, chunk.column_descr_ptr(), logical_type, self.row_count())))
        };
        column_pages.iter_mut().enumerate().map(open_cursor).collect()
    }

    /// Decodes as many rows as every column's current page has, up to `max_rows` and `BATCH_ROWS`.
    fn decode_batch<'c>(
        &self,
        cursors: &'c mut Cursors<'_>,
        max_rows: u64,
    ) -> Result<(usize, ColumnBatches<'c>)> {
        let mut row_count = max_rows.min(BATCH_ROWS as u64) as usize;
        for (position, cursor) in cursors.iter_mut().enumerate() {
            let available = cursor.as_mut().map_or(Ok(row_count), Cursor::load_page);
            row_count = row_count
                .min(available.map_err(|cause| self.create_column_error(position, cause))?);
        }
        let decode_column = |(position, cursor): (usize, &'c mut Option<Cursor<'_>>)| match cursor {
            Some(cursor) => {
                cursor.decode(row_count).map_err(|cause| self.create_column_error(position, cause))
            }
            None => Ok(ColumnBatch::ALL_NULL),
        };
        Ok((row_count, cursors.iter_mut().enumerate().map(decode_column).collect::<Result<_>>()?))
    }

    #[cold]
    fn create_column_error(&self, position: usize, cause: ParquetError) -> Error {
        let (name, cause) = (self.file.get_stored_name(position), to_io_error(cause));
        let problem = format!("row group {}, column {name:?}: {cause}", self.index + 1);
        self.file.input.error(io::Error::new(cause.kind(), problem))
    }

    /// `batch_start` is the index in the row group of the first row of `columns`.
    #[cold]
    fn create_bad_row<'a>(
        &self,
        bad: &BadValue,
        batch_start: u64,
        columns: &[ColumnBatch<'_>],
        scratch: &'a Bump,
    ) -> BadRowRef<'a> {
        let file = self.file;
        let format_column = |(position, column): (usize, &ColumnBatch<'_>)| {
            let value = match column.nulls[bad.row] {
                true => "null".to_owned(),
                false => column.format_value(column.words[bad.row]),
            };
            file.has_column(position).then(|| format!("{}={value}", file.get_stored_name(position)))
        };
        let values: Vec<_> = columns.iter().enumerate().filter_map(format_column).collect();
        let field_name = match file.columns[bad.column].name.as_str() {
            "" => &file.get_stored_name(bad.column),
            name => name,
        };
        let problem = match file.has_column(bad.column) {
            true => &bad.problem,
            false => "the file lacks this column, but has values for the rest of its `Option`",
        };
        BadRowRef {
            path: scratch.alloc_str(&file.input.path.to_string_lossy()),
            line: self.rows_before.saturating_add(batch_start + bad.row as u64 + 1),
            column: Some(scratch.alloc_str(field_name)),
            problem: scratch.alloc_str(problem),
            text: scratch.alloc_str(&values.join(", ")),
        }
    }
}
