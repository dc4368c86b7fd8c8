//! Assembles rows from a batch of decoded columns.

use std::path::Path;

use bumpalo::Bump;
use sortless_core::exec::{BatchSink, TaskResult};
use sortless_core::record::RowBuffer;
use sortless_kernels::{BATCH_ROWS, as_text};

use super::page::Word;
use super::values::ColumnBatch;
use crate::format::bad_row::{Policy, create_row_error};
use crate::format::columns::{variant_named, width};
use crate::format::text::{expected, shown};
use crate::record::{FieldReader, Malformed, Scalar, ScalarKind, Variant};
use crate::{BadRowRef, List, Record, Ref};

/// A value that its field cannot take.
pub(super) struct BadValue {
    /// The index in the batch.
    pub(super) row: usize,
    /// The index among the record's columns.
    pub(super) column: usize,
    pub(super) problem: String,
}

/// Up to `BATCH_ROWS` rows of the file at `path`, as decoded columns.
#[derive(Clone, Copy)]
pub(super) struct DecodedBatch<'a> {
    pub(super) columns: &'a [ColumnBatch<'a>],
    pub(super) row_count: usize,
    pub(super) scratch: &'a Bump,
    pub(super) path: &'a Path,
    pub(super) create_bad_row: &'a dyn Fn(BadValue) -> BadRowRef<'a>,
}

pub(super) type SendBatch =
    for<'a> fn(DecodedBatch<'a>, &'a mut RowBuffer, &mut BatchSink<'_>) -> TaskResult;

/// Assembles the rows of `batch`, and gives them to `sink`.
pub(super) fn send_batch<'a, T: Record, P: Policy<T>>(
    batch: DecodedBatch<'a>,
    buffer: &'a mut RowBuffer,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    let (columns, scratch) = (&batch.columns[..const { width(&T::SCHEMA) }], batch.scratch);
    let (mut rows, mut problem) = (buffer.create_writer::<P::Row>(), String::new());
    for row in 0..batch.row_count.min(BATCH_ROWS) {
        let mut reader = RowReader { columns, scratch, row, column: 0, problem: &mut problem };
        match T::read(&mut reader) {
            Ok(value) => rows.push(P::good(value)),
            Err(Malformed) => {
                let column = reader.column.saturating_sub(1);
                let problem = std::mem::take(&mut problem);
                let bad_row = (batch.create_bad_row)(BadValue { row, column, problem });
                let Some(row) = P::bad(bad_row) else {
                    // The rows before a bad one still count: a limit may need no more than those.
                    sink(rows.as_rows())?;
                    return Err(create_row_error(batch.path, bad_row).into());
                };
                rows.push(row);
            }
        }
    }
    sink(rows.as_rows())
}

/// One row of the current batch, as the fields of a record.
struct RowReader<'a, 'p> {
    columns: &'a [ColumnBatch<'a>],
    scratch: &'a Bump,
    row: usize,
    column: usize,
    /// Borrowed, so that there is nothing to drop and the rest stays in registers.
    problem: &'p mut String,
}

impl<'a> RowReader<'a, '_> {
    #[inline(always)]
    fn next_word(&mut self) -> Result<(&'a ColumnBatch<'a>, Word), Malformed> {
        let column = &self.columns[self.column];
        self.column += 1;
        if column.nulls[self.row] {
            return Err(self.fail("it is null; make the field an `Option` to allow that".into()));
        }
        Ok((column, column.words[self.row]))
    }

    #[inline(always)]
    fn fail(&mut self, problem: String) -> Malformed {
        *self.problem = problem;
        Malformed
    }
}

#[cold]
fn describe_bad_scalar(column: &ColumnBatch<'_>, word: Word, kind: ScalarKind) -> String {
    let value = column.format_value(word);
    match kind {
        ScalarKind::Char => {
            format!(
                "{} is not {}",
                shown(column.get_bytes(word).unwrap_or_default()),
                expected(kind)
            )
        }
        ScalarKind::Signed(_) | ScalarKind::Unsigned(_) => {
            format!("{value} is not {}", expected(kind))
        }
        ScalarKind::Timestamp if column.get_value(word, ScalarKind::DateTime).is_some() => {
            format!("{value} is out of range for `Timestamp`; a `DateTime` field reads it, in UTC")
        }
        _ => format!("{value} is out of range for `{kind}`"),
    }
}

#[cold]
fn describe_bad_length(column: &ColumnBatch<'_>, word: Word) -> String {
    let len = column.get_bytes(word).map_or(0, <[u8]>::len);
    format!("a value of {len} bytes is not a valid {:?}", column.logical_type)
}

impl<'a> FieldReader<'a> for RowReader<'a, '_> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed> {
        let (column, word) = self.next_word()?;
        let value = column.get_value(word, S::KIND).and_then(S::from_value);
        value.ok_or_else(|| self.fail(describe_bad_scalar(column, word, S::KIND)))
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&'a str, Malformed> {
        let (column, word) = self.next_word()?;
        let bytes = column.get_text(word, self.scratch);
        let bytes = bytes.ok_or_else(|| self.fail(describe_bad_length(column, word)))?;
        as_text(bytes).ok_or_else(|| self.fail(format!("{} is not UTF-8", shown(bytes))))
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let (column, word) = self.next_word()?;
        column.get_bytes(word).ok_or_else(|| self.fail(describe_bad_length(column, word)))
    }

    #[inline(always)]
    fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed> {
        let columns = self.column..self.column + const { width(&T::SCHEMA) };
        if self.columns[columns.clone()].iter().all(|column| column.nulls[self.row]) {
            self.column = columns.end;
            return Ok(None);
        }
        T::read(self).map(Some)
    }

    fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed> {
        unreachable!("a record with a list is refused before any row is read")
    }

    #[inline(always)]
    fn variant(&mut self, variants: &'static [Variant]) -> Result<u8, Malformed> {
        let name = self.text()?;
        variant_named(name, variants)
            .map_err(|problem| self.fail(format!("{} {problem}", shown(name.as_bytes()))))
    }
}
