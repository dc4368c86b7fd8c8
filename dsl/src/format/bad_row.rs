//! What becomes of a row that cannot be read: an error, or a value.

use std::fmt;

use bumpalo::Bump;
use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::RowBuffer;
use sortless_kernels::BATCH_ROWS;

use crate::file::{Chunk, LineCounter};
use crate::{Error, ErrorKind, Key, Record, Ref, Result};

/// A row of a file that could not be read, as the `try_` sources give it. It prints as the error
/// would that another source fails with.
#[derive(Clone, Debug, PartialEq, Eq, Record, Key)]
pub struct BadRow {
    /// The file.
    pub path: String,
    /// The line that the row starts on, counted from one.
    pub line: u64,
    /// The name of the field at fault, if one is.
    pub column: Option<String>,
    /// What is wrong, with the value at fault.
    pub problem: String,
    /// The whole row, as it stands in the file.
    pub text: String,
}

impl fmt::Display for BadRowRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, column, problem) =
            (self.path.into(), self.column.map(Into::into), self.problem.into());
        ErrorKind::BadRow { path, line: self.line, column, problem }.fmt(f)
    }
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// What is wrong with a row.
pub(super) struct Problem {
    pub(super) column: Option<String>,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn of_row(message: String) -> Self {
        Self { column: None, message }
    }
}

/// Why a row of a text file was not read.
pub(super) struct Rejection {
    pub(super) problem: Problem,
    /// Whether the row contradicts what was inferred about its file. Other rows may then have been
    /// misread, so the job fails under every [`Policy`].
    pub(super) is_fatal: bool,
}

impl Rejection {
    /// A fault of one row alone.
    pub(super) fn bad_row(message: impl Into<String>) -> Box<Self> {
        Box::new(Self { problem: Problem::of_row(message.into()), is_fatal: false })
    }

    /// See [`Rejection::is_fatal`].
    pub(super) fn fatal(message: impl Into<String>) -> Box<Self> {
        Box::new(Self { problem: Problem::of_row(message.into()), is_fatal: true })
    }
}

/// Whether a source of `T` gives bad rows as values.
pub(super) trait Policy<T: Record>: Send + Sync + 'static {
    type Row: Record;
    /// Whether many rows may need their line numbers.
    const NUMBERS_LINES: bool;

    fn good<'a>(row: Ref<'a, T>) -> Ref<'a, Self::Row>;

    /// `None` if a bad row fails the job.
    fn bad(row: BadRowRef<'_>) -> Option<Ref<'_, Self::Row>>;
}

pub(super) struct Strict;
pub(super) struct Lenient;

impl<T: Record> Policy<T> for Strict {
    type Row = T;
    const NUMBERS_LINES: bool = false;

    #[inline(always)]
    fn good<'a>(row: Ref<'a, T>) -> Ref<'a, T> {
        row
    }

    fn bad(_: BadRowRef<'_>) -> Option<Ref<'_, T>> {
        None
    }
}

impl<T: Record> Policy<T> for Lenient {
    type Row = Result<T, BadRow>;
    const NUMBERS_LINES: bool = true;

    #[inline(always)]
    fn good<'a>(row: Ref<'a, T>) -> Ref<'a, Self::Row> {
        Ok(row)
    }

    fn bad(row: BadRowRef<'_>) -> Option<Ref<'_, Self::Row>> {
        Some(Err(row))
    }
}

/// One thread's buffers for turning text into batches.
#[derive(Default)]
pub(super) struct ParseBuffers {
    scratch: Bump,
    rows: RowBuffer,
}

/// Reads one row of a chunk.
pub(super) trait RowParser<T: Record> {
    /// Where a row lies.
    type Position: Copy;

    fn span(&self, position: Self::Position) -> std::ops::Range<usize>;

    /// Called before each batch, with its first row.
    fn prepare(&mut self, _bytes: &[u8], _first: Self::Position) {}

    /// Gives `push` some rows of the batch from `first` on, while a quick look is enough, and returns how
    /// many rows it has consumed. It is apart from [`RowParser::parse`] so that a row can go from
    /// registers to its batch.
    fn parse_clean<'a>(
        &mut self,
        bytes: &'a [u8],
        first: Self::Position,
        scratch: &'a Bump,
        push: impl FnMut(Ref<'a, T>),
    ) -> usize;

    /// `None` for a row that is to be skipped. Strings that are not in `bytes` go in `scratch`.
    fn parse<'a>(
        &mut self,
        bytes: &'a [u8],
        position: Self::Position,
        scratch: &'a Bump,
    ) -> Result<Option<Ref<'a, T>>, Box<Rejection>>;
}

impl ParseBuffers {
    /// Parses the rows at `positions`, and gives them to `sink`.
    #[inline]
    pub(super) fn send<T: Record, P: Policy<T>, F: RowParser<T>>(
        &mut self,
        parser: &mut F,
        chunk: &Chunk<'_>,
        positions: impl Iterator<Item = F::Position>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (mut positions, mut lines) = (positions.peekable(), chunk.line_counter());
        while let Some(&first) = positions.peek() {
            parser.prepare(chunk.bytes, first);
            self.scratch.reset();
            let (scratch, mut rows) = (&self.scratch, self.rows.create_writer::<P::Row>());
            let mut batch = positions.by_ref().take(BATCH_ROWS);
            while let Some(position) = batch.next() {
                let clean = parser
                    .parse_clean(chunk.bytes, position, scratch, |row| rows.push(P::good(row)));
                if clean > 0 {
                    _ = clean.checked_sub(2).and_then(|more| batch.nth(more));
                    continue;
                }
                let rejection = match parser.parse(chunk.bytes, position, scratch) {
                    Ok(Some(row)) => {
                        rows.push(P::good(row));
                        continue;
                    }
                    Ok(None) => continue,
                    Err(rejection) => rejection,
                };
                let is_fatal = rejection.is_fatal;
                let bad_row =
                    create_bad_row(rejection, chunk, parser.span(position), &mut lines, scratch)?;
                let Some(row) = P::bad(bad_row).filter(|_| !is_fatal) else {
                    // The rows before it still count: a limit may need no more than those.
                    sink(rows.as_rows())?;
                    return Err(create_row_error(&chunk.file.path, bad_row).into());
                };
                rows.push(row);
            }
            sink(rows.as_rows())?;
        }
        Ok(())
    }
}

/// Describes the rejected row at `span` of `chunk`.
#[cold]
#[expect(clippy::boxed_local, reason = "the generic caller then needs no code to drop it")]
fn create_bad_row<'a>(
    rejection: Box<Rejection>,
    chunk: &Chunk<'_>,
    span: std::ops::Range<usize>,
    lines: &mut LineCounter<'_>,
    scratch: &'a Bump,
) -> Result<BadRowRef<'a>> {
    let Problem { column, message } = &rejection.problem;
    Ok(BadRowRef {
        path: scratch.alloc_str(&chunk.file.path.to_string_lossy()),
        line: lines.line_at(span.start)?,
        column: column.as_deref().map(|column| &*scratch.alloc_str(column)),
        problem: scratch.alloc_str(message),
        text: scratch.alloc_str(&String::from_utf8_lossy(&chunk.bytes[span])),
    })
}

/// The error with which `bad_row` of the file at `path` fails a job.
#[cold]
pub(super) fn create_row_error(path: &std::path::Path, bad_row: BadRowRef<'_>) -> Error {
    Error::from(ErrorKind::BadRow {
        path: path.to_owned(),
        line: bad_row.line,
        column: bad_row.column.map(str::to_owned),
        problem: bad_row.problem.to_owned(),
    })
}
