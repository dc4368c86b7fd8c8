//! The CSV sources.

use std::ops::Range;

use bumpalo::Bump;
use encoding_rs::Encoding;
use smallvec::SmallVec;
use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::RowType;
use sortless_kernels::{BATCH_ROWS, FieldIndex, FieldKind, Padding, Parsed};

use super::Csv;
use super::cells::Cells;
use super::header::{Header, HeaderSearch};
use super::layout::Layout;
use super::quoting::unquote;
use super::verify::{RowVerifier, is_blank};
use crate::file::{Chunk, FileFormat, Format, TextFormat};
use crate::format::bad_row::{Lenient, ParseBuffers, Policy, Rejection, RowParser, Strict};
use crate::format::columns::{Column, Kind, RecordInfo, are_named, list_columns, width};
use crate::format::text::shown;
use crate::record::{ScalarKind, Schema};
use crate::{BadRow, Context, Dataset, ErrorKind, Paths, Record, Ref, Result};

impl Context {
    /// The rows of CSV files, in order. Fields are matched to columns by name, and other columns are
    /// not parsed. An empty cell is an `Option`'s `None`. A bad row fails the job.
    ///
    /// The separator, the header row, the quoting and the format of numbers and dates are inferred
    /// from the start of each file and verified on every row. Where two readings remain, the error
    /// names the [`Csv`] setting that decides. [`Paths`] says what can be named.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("stock.csv");
    /// #[derive(sortless::Record)]
    /// struct Stock { item: String, unit_price: f64 }
    ///
    /// std::fs::write(&path, "Stock in May\nShelf;Unit Price;Item\n4;1.250,50;saw\n")?;
    /// let prices = cx.csv::<Stock>(&path).emit(|stock, out| out.push((stock.item, stock.unit_price)));
    /// assert_eq!(prices.collect()?, [("saw".to_owned(), 1250.5)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn csv<T: Record>(&self, paths: impl Into<Paths>) -> Dataset<'static, T> {
        self.csv_with(paths, Csv::new())
    }

    /// As [`Context::csv`], with settings.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// use sortless::Csv;
    ///
    /// std::fs::write(&path, "1,2\n")?;
    /// assert_eq!(cx.csv_with::<(u8, u8)>(&path, Csv::new().header(false)).collect()?, [(1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn csv_with<T: Record>(&self, paths: impl Into<Paths>, csv: Csv) -> Dataset<'static, T> {
        self.read_files("csv", paths.into(), create_reader(csv, CsvRecord::of::<T, Strict>()))
    }

    /// As [`Context::csv`], but a bad row is a value. See [`Dataset::split_results`].
    ///
    /// A row that contradicts the inferred quoting, decimal mark or date order still fails the job,
    /// because other rows may have been misread. With the [`Csv`] setting given, it is a bad row.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// #[derive(sortless::Record)]
    /// struct Person { age: u8 }
    ///
    /// std::fs::write(&path, "age\n31\nold\n")?;
    /// assert_eq!(cx.try_csv::<Person>(&path).map(|row| row.is_ok()).collect()?, [true, false]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_csv<T: Record>(
        &self,
        paths: impl Into<Paths>,
    ) -> Dataset<'static, Result<T, BadRow>> {
        self.try_csv_with(paths, Csv::new())
    }

    /// As [`Context::try_csv`], with settings.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// use sortless::Csv;
    ///
    /// std::fs::write(&path, "31\nold\n")?;
    /// let ages = cx.try_csv_with::<(u8,)>(&path, Csv::new().header(false));
    /// assert_eq!(ages.filter_map(|row| row.ok()).collect()?, [(31,)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_csv_with<T: Record>(
        &self,
        paths: impl Into<Paths>,
        csv: Csv,
    ) -> Dataset<'static, Result<T, BadRow>> {
        self.read_files("try_csv", paths.into(), create_reader(csv, CsvRecord::of::<T, Lenient>()))
    }
}

/// The part of the reader that depends on the record type.
#[derive(Clone, Copy)]
struct CsvRecord {
    info: RecordInfo,
    row_type: &'static RowType,
    needs_line_numbers: bool,
    parse_chunk:
        fn(&mut CsvParser<'_>, &mut ParseBuffers, &Chunk<'_>, &mut BatchSink<'_>) -> TaskResult,
}

impl CsvRecord {
    fn of<T: Record, P: Policy<T>>() -> Self {
        Self {
            info: RecordInfo::of::<T>(),
            row_type: RowType::of::<P::Row>(),
            needs_line_numbers: P::NUMBERS_LINES,
            parse_chunk: |parser, buffers, chunk, sink| {
                let rows = 0..parser.index.rows().len();
                buffers.send::<T, P, _>(parser, chunk, rows, sink)
            },
        }
    }
}

fn create_reader(csv: Csv, record: CsvRecord) -> Box<dyn FileFormat> {
    let create_format = move || CsvFormat::new(&csv, record);
    Box::new(TextFormat { row_type: record.row_type, create_format })
}

struct CsvFormat {
    csv: Csv,
    columns: Vec<Column>,
    record: CsvRecord,
}

impl CsvFormat {
    fn new(csv: &Csv, record: CsvRecord) -> Result<Self> {
        csv.validate()?;
        let columns = list_columns(record.info, "CSV")?;
        if csv.header.is_none() && !are_named(&columns) {
            let record = record.info.name;
            let advice =
                "read a struct, or say with `Csv::header` whether the first row is a header";
            return Err(ErrorKind::Invalid(format!(
                "`{record}` has no field names to find a header by: {advice}"
            ))
            .into());
        }
        Ok(Self { csv: csv.clone(), columns, record })
    }
}

impl Format for CsvFormat {
    type Layout = Layout;
    type State = (FieldIndex, Vec<[Parsed; BATCH_ROWS]>, ParseBuffers);
    const MULTILINE_ROWS: bool = true;
    const HEAD_BYTES: usize = 256 << 10;

    fn needs_line_numbers(&self) -> bool {
        self.record.needs_line_numbers
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        self.csv.text_encoding()
    }

    fn layout(&self, head: &Chunk<'_>, whole: bool) -> Result<(Layout, usize)> {
        let search = HeaderSearch { csv: &self.csv, columns: &self.columns, head, is_whole: whole };
        let layout = Layout::infer(&search)?;
        let data_start = layout.header.data_start;
        Ok((layout, data_start))
    }

    fn quote(&self, layout: &Layout) -> Option<u8> {
        layout.header.dialect.quote
    }

    fn frame(
        &self,
        layout: &Layout,
        (index, ..): &mut Self::State,
        bytes: &[u8],
        min_len: usize,
    ) -> Option<usize> {
        index.scan(bytes, &layout.header.dialect, min_len)
    }

    fn parse(
        &self,
        layout: &Layout,
        (index, parsed, parsing): &mut Self::State,
        chunk: &Chunk<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let finished = index.finish(
            chunk.bytes.strip_suffix(b"\r\n").map_or(chunk.bytes.len(), |rows| rows.len() + 1),
        );
        let Header { dialect, positions, cell_count, .. } = &layout.header;
        let select_kernel = |(index, column): (usize, &Column)| match column.kind {
            Kind::Scalar(kind) => {
                Some((positions[index], layout.formats[index].select_kernel(kind, &self.csv)?))
            }
            _ => None,
        };
        let kernels: SmallVec<[_; 16]> =
            self.columns.iter().enumerate().map(select_kernel).collect();
        parsed.resize(self.columns.len(), [Parsed::NONE; BATCH_ROWS]);
        let unparsed = parsed.iter_mut().zip(&kernels).filter(|(_, kernel)| kernel.is_none());
        unparsed.for_each(|(column, _)| column.fill(Parsed::NONE));
        let needs_value = |column: &Column| {
            !column.optional
                && matches!(column.kind, Kind::Scalar(kind) if kind != ScalarKind::Char)
        };
        let has_fast_path = dialect.separator.len() == 1
            && dialect.padding == Padding::None
            && matches!(dialect.quote, None | Some(b'"'));
        let verifier = RowVerifier { csv: &self.csv, layout, columns: &self.columns };
        let special_byte = if dialect.quote.is_none() { Some(b'"') } else { dialect.escape };
        let mut parser = CsvParser {
            special_byte: special_byte.filter(|&byte| memchr::memchr(byte, chunk.bytes).is_some()),
            verifier,
            index,
            fast_path_cell_count: if has_fast_path { *cell_count } else { 0 },
            accepts_blank_rows: !self.columns.iter().any(needs_value),
            needs_verification: verifier.is_needed(chunk.bytes, index),
            kernels,
            parsed,
        };
        (self.record.parse_chunk)(&mut parser, parsing, chunk, sink)?;
        let problem = "a quote opens here and is never closed; `Csv::quote` and `Csv::escape` decide how quotes are read";
        Ok(finished.map_err(|offset| chunk.error(offset, problem))?)
    }
}

struct CsvParser<'p> {
    verifier: RowVerifier<'p>,
    index: &'p FieldIndex,
    /// The number of cells in a row that may take the fast path, or zero if no row may.
    fast_path_cell_count: usize,
    /// Whether the record could be read from a blank row, so that those must be detected.
    accepts_blank_rows: bool,
    /// See [`RowVerifier::is_needed`].
    needs_verification: bool,
    /// A byte of this chunk that RFC 4180 reads differently from the file's dialect.
    special_byte: Option<u8>,
    /// For each column, its position and its kernel, if it has one.
    kernels: SmallVec<[Option<(usize, FieldKind)>; 16]>,
    /// The kernels' output for each column of the current batch.
    parsed: &'p mut [[Parsed; BATCH_ROWS]],
}

impl<T: Record> RowParser<T> for CsvParser<'_> {
    /// The row's index in the chunk.
    type Position = usize;

    fn span(&self, row: usize) -> Range<usize> {
        self.index.row(row).span()
    }

    fn prepare(&mut self, bytes: &[u8], first: usize) {
        let rows = first..self.index.rows().len().min(first + BATCH_ROWS);
        self.index.parse(bytes, rows, &self.kernels, self.parsed);
    }

    #[inline(always)]
    fn parse_clean<'a>(
        &mut self,
        bytes: &'a [u8],
        first: usize,
        scratch: &'a Bump,
        mut push: impl FnMut(Ref<'a, T>),
    ) -> usize {
        let Self { verifier, index, fast_path_cell_count, .. } = *self;
        let accepts_blank_rows = self.accepts_blank_rows;
        let RowVerifier { csv, layout, .. } = verifier;
        let parsed = &self.parsed[..const { width(&T::SCHEMA) }];
        let rows = first..index.rows().len().min((first + 1).next_multiple_of(BATCH_ROWS));
        let has_row_checks =
            self.needs_verification || self.special_byte.is_some() || !csv.null_values.is_empty();
        let all_eligible = first.is_multiple_of(BATCH_ROWS)
            && !accepts_blank_rows
            && !has_row_checks
            && index.all_have_field_count(rows.clone(), fast_path_cell_count);
        for row in rows.clone() {
            let is_eligible = || {
                index.row(row).count() == fast_path_cell_count
                    && !(accepts_blank_rows && self.may_be_blank(bytes, row))
                    && (!has_row_checks || self.passes_row_checks(bytes, row))
            };
            let mut cells = Cells::<true> {
                csv,
                layout,
                bytes,
                index,
                row,
                parsed,
                scratch,
                column: 0,
                rejection: None,
            };
            match (all_eligible || is_eligible()).then(|| T::read(&mut cells)) {
                Some(Ok(row)) => push(row),
                None if is_rest_of_line_end(bytes, index.row(row).span()) => {}
                _ => return row - first,
            }
        }
        rows.len()
    }

    #[cold]
    #[inline(never)]
    fn parse<'a>(
        &mut self,
        bytes: &'a [u8],
        row: usize,
        scratch: &'a Bump,
    ) -> Result<Option<Ref<'a, T>>, Box<Rejection>> {
        if !self.should_read(bytes, row)? {
            return Ok(None);
        }
        let mut cells = Cells::<false> {
            csv: self.verifier.csv,
            layout: self.verifier.layout,
            bytes,
            index: self.index,
            row,
            parsed: &[],
            scratch,
            column: 0,
            rejection: None,
        };
        T::read(&mut cells).map(Some).map_err(|_| self.explain_failure(cells))
    }
}

/// Whether a row is the empty one between `\r` and `\n`.
#[inline(always)]
fn is_rest_of_line_end(bytes: &[u8], row: Range<usize>) -> bool {
    row.is_empty() && bytes[..row.start].ends_with(b"\r") && bytes[row.start..].starts_with(b"\n")
}

impl CsvParser<'_> {
    /// [`is_blank`] for the fast path, where the separator is one byte.
    #[inline(always)]
    fn may_be_blank(&self, bytes: &[u8], row: usize) -> bool {
        let separator = self.verifier.layout.header.dialect.separator[0];
        let text = &bytes[self.index.row(row).span()];
        text.iter().all(|&byte| byte == separator || byte == b' ' || byte == b'\t')
    }

    /// Whether a full row may take the fast path, in a chunk where not every row may.
    #[inline(never)]
    fn passes_row_checks(&self, bytes: &[u8], row: usize) -> bool {
        let RowVerifier { csv, layout, .. } = self.verifier;
        let row = self.index.row(row);
        let is_null_value = |&position: &usize| {
            let field = &bytes[row.get(position).unwrap_or(0..0)];
            csv.is_null_value(unquote(&layout.header.dialect, field, &Bump::new()))
        };
        self.special_byte.is_none_or(|byte| !bytes[row.span()].contains(&byte))
            && (csv.null_values.is_empty() || !layout.header.positions.iter().any(is_null_value))
            && (!self.needs_verification || self.verifier.verify_inference(bytes, row).is_ok())
    }

    /// Whether a row, which may be blank, short or long, is read, skipped or rejected.
    #[inline(never)]
    fn should_read(&self, bytes: &[u8], row: usize) -> Result<bool, Box<Rejection>> {
        let RowVerifier { layout, columns, .. } = self.verifier;
        let row = self.index.row(row);
        if is_rest_of_line_end(bytes, row.span()) {
            return Ok(false);
        }
        if is_blank(&layout.header.dialect, bytes, row) {
            let is_full = row.count() >= layout.header.cell_count;
            return Ok(is_full && columns.iter().all(|column| column.optional));
        }
        if self.needs_verification || row.count() != layout.header.cell_count {
            self.verifier.verify_inference(bytes, row)?;
            self.verifier.verify_length(bytes, row)?;
        }
        Ok(true)
    }

    /// Why `cells` could not be read. A fatal rejection of a later cell takes precedence, because
    /// reading stops at the first bad cell.
    #[cold]
    fn explain_failure(&self, mut cells: Cells<'_, '_, false>) -> Box<Rejection> {
        let RowVerifier { layout, columns, .. } = self.verifier;
        let first = cells.rejection.take();
        let find_fatal = |index: usize| {
            let Kind::Scalar(kind) = columns[index].kind else { return None };
            let rejection = cells.parse_scalar(kind, index).err()?;
            (rejection.is_fatal && !cells.is_null(Schema::Scalar(kind), index))
                .then_some((index, rejection))
        };
        let Some(last_read) = cells.column.checked_sub(1) else {
            return Rejection::bad_row("the record refused this row");
        };
        let (index, mut rejection) = (last_read..columns.len()).find_map(find_fatal).unwrap_or((
            last_read,
            first.unwrap_or_else(|| Rejection::bad_row("the record refused this value")),
        ));
        let name = &columns[index].name;
        let problem = &mut rejection.problem;
        problem.column = Some(if name.is_empty() { (index + 1).to_string() } else { name.clone() });
        if let Some(header_name) = layout.header.names.get(layout.header.positions[index])
            && header_name != name
        {
            problem.message += &format!(" (header {})", shown(header_name.as_bytes()));
        }
        rejection
    }
}
