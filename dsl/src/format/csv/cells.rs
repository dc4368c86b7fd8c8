//! The cells of one row, as the fields of a record. Only the columns that it names are parsed.
//!
//! Kernels have already parsed plain numbers and dates, a column at a time. A row is first read on
//! the fast path, which assumes that every cell is present and in its canonical format. Only a row
//! that fails there is read again on the general path.

use bumpalo::Bump;
use sortless_kernels::{BATCH_ROWS, FieldIndex, Parsed, as_text, has_byte};

use super::Csv;
use super::layout::Layout;
use super::quoting::unquote;
use super::scalars::{is_null_marker, reject_encoding};
use crate::format::bad_row::Rejection;
use crate::format::columns::{variant_named, width};
use crate::format::text::{plain_date, shown};
use crate::record::{FieldReader, Malformed, Scalar, ScalarKind, Schema, Value, Variant};
use crate::{List, Record, Ref};

/// With `FAST_PATH`, a cell that is not canonical is `Malformed`, and no rejection is recorded. The
/// fast path requires a row that RFC 4180 quoting reads correctly, with a one-byte separator, no
/// padding, and none of `Csv::null_values`.
pub(super) struct Cells<'a, 'r, const FAST_PATH: bool> {
    pub(super) csv: &'r Csv,
    pub(super) layout: &'r Layout,
    /// The whole chunk.
    pub(super) bytes: &'a [u8],
    pub(super) index: &'r FieldIndex,
    pub(super) row: usize,
    /// For each column, the values of the row's batch.
    pub(super) parsed: &'r [[Parsed; BATCH_ROWS]],
    pub(super) scratch: &'a Bump,
    /// The number of the record's columns that have been read.
    pub(super) column: usize,
    /// Why the last of those was rejected.
    pub(super) rejection: Option<Box<Rejection>>,
}

impl<'a, const FAST_PATH: bool> Cells<'a, '_, FAST_PATH> {
    /// The field of `column`, with its quotes. The fields that a short row lacks are empty.
    #[inline(always)]
    fn field(&self, column: usize) -> &'a [u8] {
        let header = &self.layout.header;
        let (row, position) = (self.index.row(self.row), header.positions[column]);
        if FAST_PATH {
            &self.bytes[row.get(position).unwrap_or(0..0)]
        } else {
            header.dialect.field(self.bytes, row, position).unwrap_or_default()
        }
    }

    /// The text of `column`, without quotes.
    #[inline(always)]
    fn cell(&self, column: usize) -> &'a [u8] {
        match self.field(column) {
            [b'"', inside @ .., b'"'] if FAST_PATH && !has_byte(inside, b'"') => inside,
            field if FAST_PATH && field.first() != Some(&b'"') => field,
            field => unquote(&self.layout.header.dialect, field, self.scratch),
        }
    }

    /// Parses `column` on the general path.
    pub(super) fn parse_scalar(
        &self,
        kind: ScalarKind,
        column: usize,
    ) -> Result<Value, Box<Rejection>> {
        let is_comma_separated = self.layout.header.dialect.separator == b",";
        self.layout.formats[column].parse(kind, self.cell(column), self.csv, is_comma_separated)
    }

    /// Whether `column` is missing, in an `Option` of `schema`.
    #[inline(always)]
    pub(super) fn is_null(&self, schema: Schema, column: usize) -> bool {
        let field = self.field(column);
        let is_configured_null = |cell| !FAST_PATH && self.csv.is_null_value(cell);
        match schema {
            Schema::Scalar(kind) if kind != ScalarKind::Char => {
                !(FAST_PATH && field.first().is_some_and(u8::is_ascii_digit)) && {
                    let cell = self.cell(column);
                    is_null_marker(cell) || is_configured_null(cell)
                }
            }
            Schema::Scalar(_) | Schema::Enum(_) => {
                field.trim_ascii().is_empty()
                    || is_configured_null(field)
                    || (field.len() > 1 && self.cell(column).is_empty())
            }
            _ => field.is_empty() || is_configured_null(field),
        }
    }

    #[inline(always)]
    fn record_rejection<V>(&mut self, result: Result<V, Box<Rejection>>) -> Result<V, Malformed> {
        result.map_err(|rejection| {
            self.rejection = Some(rejection);
            Malformed
        })
    }
}

impl<'a, const FAST_PATH: bool> FieldReader<'a> for Cells<'a, '_, FAST_PATH> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed> {
        let column = self.column;
        self.column += 1;
        if !FAST_PATH {
            let value = self.parse_scalar(S::KIND, column);
            return S::from_value(self.record_rejection(value)?).ok_or(Malformed);
        }
        let parsed = self.parsed[column][self.row % BATCH_ROWS];
        let value = match S::KIND {
            ScalarKind::Unsigned(_) | ScalarKind::Signed(_) => {
                parsed.whole().map(|whole| Value::Signed(whole.into()))
            }
            ScalarKind::Float(8) => parsed.decimal().map(Value::F64),
            ScalarKind::Date => plain_date(parsed),
            ScalarKind::Char => parsed.whole().map(|code| Value::Char(char::from(code as u8))),
            _ => None,
        };
        let value = match value {
            Some(value) => S::from_value(value),
            None => {
                std::hint::cold_path();
                let format = &self.layout.formats[column];
                format
                    .parse_canonical(S::KIND, self.field(column), self.csv)
                    .and_then(S::from_value)
            }
        };
        value.ok_or(Malformed)
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&'a str, Malformed> {
        let cell = self.bytes()?;
        if FAST_PATH {
            as_text(cell).ok_or(Malformed)
        } else {
            self.record_rejection(as_text(cell).ok_or_else(|| reject_encoding(cell)))
        }
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        self.column += 1;
        Ok(self.cell(self.column - 1))
    }

    #[inline(always)]
    fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed> {
        let columns = self.column..self.column + const { width(&T::SCHEMA) };
        if columns.clone().all(|column| self.is_null(T::SCHEMA, column)) {
            self.column = columns.end;
            return Ok(None);
        }
        T::read(self).map(Some)
    }

    fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed> {
        unreachable!("a record with a list is refused before any row is read")
    }

    fn variant(&mut self, variants: &'static [Variant]) -> Result<u8, Malformed> {
        let name = self.text()?;
        let reject = |problem| Rejection::bad_row(format!("{} {problem}", shown(name.as_bytes())));
        self.record_rejection(variant_named(name, variants).map_err(reject))
    }
}
