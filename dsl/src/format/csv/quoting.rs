//! Removes the quotes from a field, and infers how a file quotes its fields.
//!
//! RFC 4180 is the default. A backslash escape, or no quoting at all, is inferred only from a sample
//! that is not valid RFC 4180.

use bumpalo::Bump;
use sortless_kernels::{Dialect, FieldIndex, FieldSpans};

use super::Csv;

/// The text of `field`, without its quotes. It is copied only if it contains a quote or an escape.
pub(super) fn unquote<'a>(dialect: &Dialect, field: &'a [u8], scratch: &'a Bump) -> &'a [u8] {
    let Some(quote) = dialect.quote.filter(|_| dialect.is_quoted(field)) else { return field };
    let escape = dialect.escape.unwrap_or(quote);
    let mut rest = &field[1..dialect.find_closing_quote(field).unwrap_or(field.len())];
    let mut text = bumpalo::collections::Vec::new_in(scratch);
    while let Some(index) = memchr::memchr2(quote, escape, rest) {
        // An escape before any other byte is text, as in `"C:\temp"`.
        let is_pair = rest.get(index + 1).is_some_and(|&next| next == quote || next == escape);
        let literal = index + usize::from(is_pair);
        text.reserve(rest.len());
        text.extend_from_slice_copy(&rest[..index]);
        text.push(rest[literal]);
        rest = &rest[literal + 1..];
    }
    if text.is_empty() {
        return rest;
    }
    text.extend_from_slice_copy(rest);
    text.into_bump_slice()
}

/// Whether anything but spaces follows the closing quote of `field`.
pub(super) fn has_trailing_text(dialect: &Dialect, field: &[u8]) -> bool {
    dialect.is_quoted(field)
        && dialect
            .find_closing_quote(field)
            .is_some_and(|closing| field[closing + 1..].iter().any(|&byte| byte != b' '))
}

/// Whether `field` contains the quote but does not start with it.
pub(super) fn has_stray_quote(dialect: &Dialect, field: &[u8]) -> bool {
    !dialect.is_quoted(field) && dialect.quote.is_some_and(|quote| field.contains(&quote))
}

/// Whether a backslash precedes the quote anywhere in `bytes`.
pub(super) fn has_escaped_quote(dialect: &Dialect, bytes: &[u8]) -> bool {
    let precedes_quote = |index: usize| dialect.is_quoted(&bytes[index + 1..]);
    memchr::memchr_iter(b'\\', bytes).any(precedes_quote)
}

/// Whether a `row` that was split with no quoting may have a quoted cell after all: a field is
/// enclosed in quotes, or the row has a quote and not `cell_count` fields.
pub(super) fn suggests_quoting(
    dialect: &Dialect,
    bytes: &[u8],
    row: FieldSpans<'_>,
    cell_count: usize,
) -> bool {
    dialect.fields(bytes, row).any(|field| match field {
        [b'"', .., b'"'] => true,
        [b'"', ..] | [.., b'"'] => row.count() != cell_count,
        _ => false,
    })
}

/// The first rows after the header, indexed under one dialect.
pub(super) struct Sample<'b> {
    pub(super) dialect: Dialect,
    pub(super) bytes: &'b [u8],
    pub(super) index: FieldIndex,
    /// Whether `bytes` reach the end of the file.
    is_whole: bool,
    /// Whether the file ends inside quotes.
    is_unclosed: bool,
}

impl<'b> Sample<'b> {
    pub(super) fn new(dialect: Dialect, bytes: &'b [u8], is_whole: bool) -> Self {
        let mut index = FieldIndex::default();
        index.scan(bytes, &dialect, bytes.len() + 1);
        let is_unclosed = is_whole && index.finish(bytes.len()).is_err();
        Self { dialect, bytes, index, is_whole, is_unclosed }
    }

    /// The rows in which `predicate` holds for a field.
    fn filter_rows(
        &self,
        predicate: fn(&Dialect, &[u8]) -> bool,
    ) -> impl Iterator<Item = FieldSpans<'_>> {
        self.index.rows().filter(move |&row| {
            self.dialect.fields(self.bytes, row).any(|field| predicate(&self.dialect, field))
        })
    }

    /// The offset of the first row that has text after a closing quote.
    fn find_trailing_text(&self) -> Option<usize> {
        let is_possible = self.index.has_irregular_quotes();
        Some(is_possible.then(|| self.filter_rows(has_trailing_text).next())??.span().start)
    }

    /// The same bytes with the quoting that they are valid under. If there is none the sample is
    /// unchanged, and the invalid row is reported when it is read.
    ///
    /// # Errors
    /// With the offset of a row, if the sample is valid both with and without a backslash escape.
    pub(super) fn infer_quoting(self, csv: &Csv, cell_count: usize) -> Result<Self, usize> {
        let reindex = |dialect| Self::new(dialect, self.bytes, self.is_whole);
        let trailing_text = self.find_trailing_text();
        let is_invalid = trailing_text.is_some() || self.is_unclosed;
        let count_stray_quotes = |sample: &Self| sample.filter_rows(has_stray_quote).count();

        let escaped = (csv.escape.is_none() && has_escaped_quote(&self.dialect, self.bytes))
            .then(|| reindex(Dialect { escape: Some(b'\\'), ..self.dialect.clone() }))
            .filter(|escaped| !escaped.is_unclosed && escaped.find_trailing_text().is_none())
            .filter(|escaped| {
                is_invalid || count_stray_quotes(escaped) < count_stray_quotes(&self)
            });

        // An unclosed quote alone is no evidence, because a truncated file has one too.
        let unquoted = (csv.quote.is_none() && csv.escape.is_none() && trailing_text.is_some())
            .then(|| reindex(Dialect { quote: None, ..self.dialect.clone() }))
            .filter(|Self { dialect, bytes, index, .. }| {
                !index.rows().any(|row| suggests_quoting(dialect, bytes, row, cell_count))
            });

        // A quote inside an unquoted cell is text, so rows of the right length have a valid reading.
        let stray_rows = || self.filter_rows(has_stray_quote);
        match (escaped, unquoted) {
            (Some(_), Some(_)) => Err(trailing_text.unwrap_or(0)),
            (Some(_), None) if !is_invalid && stray_rows().all(|row| row.count() == cell_count) => {
                Err(stray_rows().next().map_or(0, |row| row.span().start))
            }
            (escaped, unquoted) => Ok(escaped.or(unquoted).unwrap_or(self)),
        }
    }
}
