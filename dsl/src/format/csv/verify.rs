//! Checks a whole row, with the columns that are not read, against the layout of its file.
//!
//! Every check depends on the row alone, so the outcome is the same wherever the file is split.

use bumpalo::Bump;
use sortless_kernels::{Dialect, FieldIndex, FieldSpans, as_text};

use super::dates::{self, Order, Style};
use super::header::{Header, describe_long_separator};
use super::layout::Layout;
use super::quoting::{
    has_escaped_quote, has_stray_quote, has_trailing_text, suggests_quoting, unquote,
};
use super::{Csv, SEPARATORS, numbers};
use crate::format::bad_row::Rejection;
use crate::format::columns::Column;
use crate::format::text::shown;

#[derive(Clone, Copy)]
pub(super) struct RowVerifier<'v> {
    pub(super) csv: &'v Csv,
    pub(super) layout: &'v Layout,
    pub(super) columns: &'v [Column],
}

impl RowVerifier<'_> {
    /// Whether [`Self::verify_inference`] can fail for a row of `bytes` that has a full row's cells.
    pub(super) fn is_needed(&self, bytes: &[u8], index: &FieldIndex) -> bool {
        let contains = |byte| memchr::memchr(byte, bytes).is_some();
        index.has_irregular_quotes()
            || self.layout.assumes_day_first
            || (self.layout.assumes_decimal_point && contains(b','))
            || (self.is_inferred_unquoted() && contains(b'"'))
    }

    fn is_inferred_unquoted(&self) -> bool {
        self.layout.header.dialect.quote.is_none() && self.csv.quote.is_none()
    }

    /// Fails if `row` is not validly quoted, or contradicts what was inferred from the sample.
    #[inline(never)]
    pub(super) fn verify_inference(
        &self,
        bytes: &[u8],
        row: FieldSpans<'_>,
    ) -> Result<(), Box<Rejection>> {
        self.verify_quoting(bytes, row)?;
        let dialect = &self.layout.header.dialect;
        if self.layout.assumes_decimal_point
            && let Some(field) = find_decimal_comma(dialect, bytes, row)
        {
            return Err(Rejection::fatal(format!(
                "{} has a decimal comma, so the points in this file's numbers may separate thousands; `Csv::decimal_mark` decides",
                shown(field)
            )));
        }
        if self.layout.assumes_day_first {
            let scratch = Bump::new();
            let is_month_first = |field: &&[u8]| {
                as_text(unquote(dialect, field, &scratch)).is_some_and(|cell| {
                    Style::of(cell) == Style::Dotted
                        && dates::detect_order(cell.trim()) == Some(Some(Order::MonthFirst))
                })
            };
            if let Some(field) = dialect.fields(bytes, row).find(is_month_first) {
                return Err(Rejection::fatal(format!(
                    "{} has its month first, so this file's other dates may too; `Csv::date_format` decides",
                    shown(field)
                )));
            }
        }
        Ok(())
    }

    fn verify_quoting(&self, bytes: &[u8], row: FieldSpans<'_>) -> Result<(), Box<Rejection>> {
        let Header { dialect, cell_count, .. } = &self.layout.header;
        let text = &bytes[row.span()];
        if self.is_inferred_unquoted() && suggests_quoting(dialect, bytes, row, *cell_count) {
            return Err(Rejection::fatal(format!(
                "{} may have a quoted cell, but the quotes in this file's first rows are text; `Csv::quote` decides",
                shown(text)
            )));
        }
        let is_escape_default = self.csv.escape.is_none() && dialect.escape.is_none();
        let may_have_escape = || is_escape_default && has_escaped_quote(dialect, text);
        let mut fields = dialect.fields(bytes, row);
        if let Some(field) = fields.clone().find(|field| has_trailing_text(dialect, field)) {
            let problem = format!(
                "{} has text after its closing quote; `Csv::quote` and `Csv::escape` decide how quotes are read",
                shown(field)
            );
            let is_inferred = self.csv.quote.is_none()
                || may_have_escape()
                || (self.csv.escape.is_none() && dialect.escape.is_some());
            return Err(if is_inferred { Rejection::fatal } else { Rejection::bad_row }(problem));
        }
        // If `\"` was taken for a closing quote, the real one is left in a later cell of the row, or
        // in the first cell of a later row.
        if row.count() != *cell_count
            && is_escape_default
            && let Some(position) = fields.position(|field| has_stray_quote(dialect, field))
            && (may_have_escape() || (position == 0 && row.count() < *cell_count))
        {
            return Err(Rejection::fatal(format!(
                "{} has an unmatched quote and {} cells, not {cell_count}; `Csv::escape` decides whether a backslash escapes a quote",
                shown(text),
                row.count()
            )));
        }
        Ok(())
    }

    /// A long row may only end in empty cells. A short row may only lack columns that are optional or
    /// not read.
    pub(super) fn verify_length(
        &self,
        bytes: &[u8],
        row: FieldSpans<'_>,
    ) -> Result<(), Box<Rejection>> {
        let Header { dialect, positions, cell_count, long_separator, .. } = &self.layout.header;
        let field_count = row.count();
        if field_count == *cell_count {
            return Ok(());
        }
        let text = &bytes[row.span()];
        let fields = dialect.fields(bytes, row);
        if let Some(long_separator) = long_separator {
            let filler = &long_separator.as_bytes()[1..long_separator.len() - 1];
            let mut fillers = fields.clone().take(*cell_count).skip(1).step_by(2);
            // Each long separator adds two cells, so an odd surplus is part of a cell's text.
            let has_extra_text = field_count.saturating_sub(*cell_count) % 2 == 1
                || !fields.clone().skip(*cell_count).all(is_blank_field);
            let is_shifted = has_extra_text || fillers.any(|field| field.trim_ascii() != filler);
            if is_shifted && memchr::memmem::find(text, long_separator.as_bytes()).is_some() {
                return Err(Rejection::bad_row(describe_long_separator(dialect, long_separator)));
            }
        }
        let advice = if field_count > *cell_count {
            if fields.skip(*cell_count).all(is_blank_field) {
                return Ok(());
            }
            let separator = match dialect.separator[..] {
                [byte] => format!("{:?}", char::from(byte)),
                _ => shown(&dialect.separator),
            };
            format!("; a cell that holds {separator} needs quotes")
        } else if let Some(separator) = self.find_other_separator(text, row) {
            format!("; it is separated by {separator:?}, unlike the header")
        } else {
            let mut columns = self.columns.iter().zip(positions);
            if columns.all(|(column, &position)| position < field_count || column.optional) {
                return Ok(());
            }
            String::new()
        };
        Err(Rejection::bad_row(format!(
            "{cell_count} cells were expected, and {} has {field_count}{advice}",
            shown(text)
        )))
    }

    /// The separator that would split a row of one unquoted cell into a full row.
    fn find_other_separator(&self, text: &[u8], row: FieldSpans<'_>) -> Option<char> {
        let Header { dialect, cell_count, .. } = &self.layout.header;
        let gives_full_row =
            |&byte: &u8| memchr::memchr_iter(byte, text).count() + 1 == *cell_count;
        let is_unsplit =
            row.count() == 1 && !dialect.is_quoted(text) && self.csv.separator.is_none();
        SEPARATORS.into_iter().filter(|_| is_unsplit).find(gives_full_row).map(char::from)
    }
}

/// Whether `row` has only separators, spaces and tabs.
#[inline]
pub(super) fn is_blank(dialect: &Dialect, bytes: &[u8], row: FieldSpans<'_>) -> bool {
    dialect.fields(bytes, row).all(is_blank_field)
}

#[inline]
pub(super) fn is_blank_field(field: &[u8]) -> bool {
    field.iter().all(|&byte| byte == b' ' || byte == b'\t')
}

/// A field of `row` that is a number only with a decimal comma. A quoted field is text, unless every
/// field of the row is quoted.
pub(super) fn find_decimal_comma<'b>(
    dialect: &Dialect,
    bytes: &'b [u8],
    row: FieldSpans<'_>,
) -> Option<&'b [u8]> {
    let fields = dialect.fields(bytes, row);
    let quotes_all = fields.clone().all(|field| dialect.is_quoted(field));
    let scratch = Bump::new();
    fields
        .filter(|field| quotes_all || !dialect.is_quoted(field))
        .find(|field| numbers::has_decimal_comma(unquote(dialect, field, &scratch)))
}
