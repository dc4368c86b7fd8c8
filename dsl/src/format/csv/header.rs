//! Finds a file's separator and header, and binds the record's columns to the file's.

use std::ops::Range;

use bumpalo::Bump;
use sortless_kernels::{Dialect, FieldIndex, Padding};

use super::quoting::unquote;
use super::titles::find_data_row;
use super::verify::is_blank;
use super::{Csv, SEPARATORS};
use crate::Result;
use crate::file::Chunk;
use crate::format::columns::{Column, Unmatched, are_named, bind_columns};
use crate::format::text::shown;

/// The most rows that may precede the header.
const MAX_TITLE_ROWS: usize = 100;
/// The rows that are compared to choose the separator of a file that is read by position.
const POSITIONAL_SAMPLE_ROWS: usize = 20;
/// A cell of up to this many symbols between all columns may be the middle of a long separator.
const MAX_FILLER_BYTES: usize = 3;

/// The columns of a file.
#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) dialect: Dialect,
    /// For each column of the record, its position in the file.
    pub(super) positions: Vec<usize>,
    /// The file's column names. It is empty if columns are read by position.
    pub(super) names: Vec<String>,
    /// The number of cells in a full row.
    pub(super) cell_count: usize,
    /// A longer separator that the header could have instead, such as `||` for `a||b`.
    pub(super) long_separator: Option<String>,
    /// The offset of the first data row.
    pub(super) data_start: usize,
}

/// A row near the start of a file that is not blank.
pub(super) struct HeadRow {
    pub(super) span: Range<usize>,
    /// The offset of the next row.
    pub(super) next_start: usize,
    /// Unquoted and trimmed, without the empty cells at the end of the row.
    pub(super) cells: Vec<String>,
    /// The number of cells, with those at the end.
    pub(super) field_count: usize,
    pub(super) padding: Padding,
    pub(super) has_padded_quote: bool,
}

/// The start of a file, and what is to be read from it.
pub(super) struct HeaderSearch<'h> {
    pub(super) csv: &'h Csv,
    pub(super) columns: &'h [Column],
    pub(super) head: &'h Chunk<'h>,
    /// Whether `head` is the whole file.
    pub(super) is_whole: bool,
}

impl HeaderSearch<'_> {
    pub(super) fn find_header(&self) -> Result<Header> {
        let start = self.skip_lines()?;
        if self.csv.header != Some(false) && are_named(self.columns) {
            self.bind_by_name(start)
        } else {
            self.bind_by_position(start)
        }
    }

    /// The offset after the lines of [`Csv::skip_lines`].
    fn skip_lines(&self) -> Result<usize> {
        let bytes = self.head.bytes;

        let Some(last_line) = self.csv.skip_lines.and_then(|count| count.checked_sub(1)) else {
            return Ok(0);
        };
        let end = find_line_ends(bytes).nth(last_line).map(|index| index + 1);
        end.or(self.is_whole.then_some(bytes.len())).ok_or_else(|| {
            let limit = bytes.len();
            self.head.error(0, format!("`Csv::skip_lines` can skip at most {limit} bytes"))
        })
    }

    /// One dialect for each separator that the file may have.
    pub(super) fn list_dialects(&self) -> Vec<Dialect> {
        let configured = self.csv.to_dialect();
        if self.csv.separator.is_some() {
            return vec![configured];
        }
        SEPARATORS.map(|byte| Dialect { separator: vec![byte], ..configured.clone() }).into()
    }

    /// The rows from `start` on that are not blank. The padding is not yet known, so a quote opens a
    /// cell after spaces too.
    pub(super) fn read_rows(
        &self,
        dialect: &Dialect,
        mut start: usize,
    ) -> impl Iterator<Item = HeadRow> {
        let can_be_padded = !dialect.separator.contains(&b' ');
        let padding = if can_be_padded { Padding::Leading } else { Padding::None };
        let padded = Dialect { padding, ..dialect.clone() };
        let unpadded = Dialect { padding: Padding::None, ..dialect.clone() };
        let mut index = FieldIndex::default();
        let scratch = Bump::new();
        std::iter::from_fn(move || {
            loop {
                let bytes = &self.head.bytes[start..];
                let len = index.scan_first_row(bytes, &padded).or_else(|| {
                    (self.is_whole && index.finish(bytes.len()).is_ok()).then_some(bytes.len())
                })?;
                let row = index.rows().next()?;
                let span = start..start + row.span().end;
                start += len;
                if is_blank(&padded, bytes, row) {
                    continue;
                }
                let to_text = |field| {
                    String::from_utf8_lossy(unquote(&padded, field, &scratch)).trim().to_owned()
                };
                let mut cells: Vec<_> = padded.fields(bytes, row).map(to_text).collect();
                while cells.pop_if(|cell| cell.is_empty()).is_some() {}
                let fields: Vec<_> = unpadded.fields(bytes, row).take(cells.len()).collect();
                let padding = if can_be_padded { detect_padding(&fields) } else { Padding::None };
                let has_padded_quote = padding != Padding::None
                    && fields[1..].iter().any(|field| padded.is_quoted(field.trim_ascii_start()));
                let field_count = row.count();
                let next_start = start;
                return Some(HeadRow {
                    span,
                    next_start,
                    cells,
                    field_count,
                    padding,
                    has_padded_quote,
                });
            }
        })
    }

    /// The header is the first row that names every column under some separator.
    fn bind_by_name(&self, start: usize) -> Result<Header> {
        let row_limit = if self.csv.skip_lines.is_some() { 1 } else { MAX_TITLE_ROWS + 1 };
        let mut matches: Vec<(HeadRow, Dialect, Vec<usize>)> = Vec::new();
        // The row that names the most columns, with their number, if no row names all.
        let mut best_partial: Option<(usize, HeadRow)> = None;
        for dialect in self.list_dialects() {
            let max_start = matches.iter().map(|(row, ..)| row.span.start).min();
            for row in self.read_rows(&dialect, start).take(row_limit) {
                let bound = bind_columns(self.columns, &row.cells);
                if bound.iter().all(Result::is_ok) {
                    matches.push((row, dialect.clone(), bound.into_iter().flatten().collect()));
                    break;
                }
                if max_start.is_some_and(|max_start| row.span.start >= max_start) {
                    break;
                }
                let is_named = |bound: &&_| !matches!(bound, Err(Unmatched::Missing));
                let named_count = bound.iter().filter(is_named).count();
                if best_partial.as_ref().is_none_or(|(best_count, _)| named_count > *best_count) {
                    best_partial = Some((named_count, row));
                }
            }
        }

        // An earlier row wins, then more exact names, and then a row that the separator splits.
        let rank = |(row, _, positions): &(HeadRow, Dialect, Vec<usize>)| {
            let pairs = self.columns.iter().zip(positions);
            let loose = pairs.filter(|&(column, &position)| column.name != row.cells[position]);
            (row.span.start, loose.count(), row.field_count == 1)
        };
        matches.sort_by_key(rank);
        if let [best, second, ..] = &matches[..]
            && rank(best) == rank(second)
            && best.0.field_count > 1
        {
            return Err(self.head.error(best.0.span.start, describe_tie(&best.1, &second.1)));
        }
        let Some((row, dialect, positions)) = matches.into_iter().next() else {
            return self.handle_missing_header(start, best_partial);
        };
        let header = Header {
            long_separator: self.find_long_separator(&dialect, &row),
            dialect: Dialect { padding: row.padding, ..dialect },
            positions,
            cell_count: row.cells.len(),
            names: row.cells.clone(),
            data_start: row.next_start,
        };
        let Some(data_row) = find_data_row(self, &header, start, &row) else { return Ok(header) };
        let header_line = find_line_ends(&self.head.bytes[..row.span.start]).count() + 1;
        let text = shown(&self.head.bytes[data_row.clone()]);
        let problem = format!(
            "{text} may belong to a table, but the first row that names every column is on line {header_line}; `Csv::skip_lines({})` skips the lines above it, and `#[record(rename = \"..\")]` matches another name",
            header_line - 1
        );
        Err(self.head.error(data_row.start, problem))
    }

    /// An empty file has no rows. Any other file with no header is an error.
    fn handle_missing_header(
        &self,
        start: usize,
        best_partial: Option<(usize, HeadRow)>,
    ) -> Result<Header> {
        let bytes = self.head.bytes;
        let Some((named_count, row)) = best_partial else {
            if self.is_whole && bytes[start..].trim_ascii().is_empty() {
                let positions = vec![0; self.columns.len()];
                return Ok(Header { positions, data_start: bytes.len(), ..Header::default() });
            }
            let problem = "no header was found; is a line end or a closing quote missing?";
            return Err(self.head.error(start, problem));
        };
        let (name, unmatched) = (self.columns.iter().zip(bind_columns(self.columns, &row.cells)))
            .find_map(|(column, bound)| Some((&column.name, bound.err()?)))
            .expect("the row does not name every column");
        let problem = match unmatched {
            Unmatched::Twice(first, second) => {
                format!("columns {} and {} are both named `{name}`", first + 1, second + 1)
            }
            Unmatched::Missing if named_count > 0 => {
                let names: Vec<_> = row.cells.iter().map(|name| shown(name.as_bytes())).collect();
                let advice = suggest_rename(name, &row.cells).unwrap_or_default();
                format!("the header has no column `{name}`; it has {}{advice}", names.join(", "))
            }
            Unmatched::Missing => format!(
                "no header names the column `{name}`, and the first row is {}; see `#[record(rename = \"..\")]`, `Csv::header`, `Csv::separator`, `Csv::separator_str` and `Csv::encoding`",
                shown(&bytes[row.span.clone()])
            ),
        };
        Err(self.head.error(row.span.start, problem))
    }

    /// The separator is the one that splits the first row into as many cells as there are columns.
    fn bind_by_position(&self, start: usize) -> Result<Header> {
        let column_count = self.columns.len();
        let read_sample = |dialect: &Dialect| -> Vec<_> {
            self.read_rows(dialect, start).take(POSITIONAL_SAMPLE_ROWS).collect()
        };
        let mut candidates: Vec<_> =
            self.list_dialects().into_iter().map(|it| (read_sample(&it), it)).collect();
        let count_fields = |rows: &[HeadRow]| rows.first().map_or(0, |row| row.field_count);
        let rank = |(rows, _): &(Vec<HeadRow>, Dialect)| {
            let count = count_fields(rows);
            let is_ragged = column_count > 1
                && count >= column_count
                && rows.iter().any(|row| row.field_count != count);
            (count < column_count, count != column_count, is_ragged)
        };
        // The sort is stable, so the order of `SEPARATORS` breaks ties.
        candidates.sort_by_key(rank);
        if let [best, second, ..] = &candidates[..]
            && column_count > 1
            && count_fields(&best.0) >= column_count
            && rank(best) == rank(second)
        {
            return Err(self.head.error(start, describe_tie(&best.1, &second.1)));
        }
        let (rows, mut dialect) = candidates.swap_remove(0);
        let cell_count = count_fields(&rows).max(column_count);

        if let Some(separator) =
            rows.first().and_then(|row| self.find_long_separator(&dialect, row))
            && cell_count > column_count
            && separator != ",,"
            && rows.iter().all(|row| {
                let bytes = &self.head.bytes[row.span.clone()];
                memchr::memmem::find(bytes, separator.as_bytes()).is_some()
            })
        {
            return Err(self.head.error(start, describe_long_separator(&dialect, &separator)));
        }

        let header_row = rows.first().filter(|_| self.csv.header == Some(true));
        // Without a header, only a quote after a space shows that the spaces are not text.
        let is_padded = rows.iter().all(|row| row.padding != Padding::None || row.cells.len() < 2)
            && rows.iter().any(|row| row.has_padded_quote);
        let default_padding = if is_padded { Padding::Leading } else { Padding::None };
        dialect.padding = header_row.map_or(default_padding, |row| row.padding);
        Ok(Header {
            dialect,
            positions: (0..column_count).collect(),
            cell_count,
            data_start: header_row.map_or(start, |row| row.next_start),
            ..Header::default()
        })
    }

    /// The longer separator that `row` has if every second cell is the same filler, as in `a|~|b`.
    fn find_long_separator(&self, dialect: &Dialect, row: &HeadRow) -> Option<String> {
        let filler = row.cells.get(1).filter(|_| self.csv.separator.is_none())?;
        let separator = char::from(dialect.separator[0]);
        let is_filler = filler.len() <= MAX_FILLER_BYTES && !filler.contains(char::is_alphanumeric);
        let alternates = row.cells.iter().skip(1).step_by(2).all(|cell| cell == filler);
        (is_filler && alternates && row.cells.len() % 2 == 1 && row.field_count % 2 == 1)
            .then(|| format!("{separator}{filler}{separator}"))
    }
}

/// The index of the last byte of each LF, CRLF or CR.
fn find_line_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&index| !bytes[index..].starts_with(b"\r\n"))
}

/// The padding that every one of `fields` has.
fn detect_padding(fields: &[&[u8]]) -> Padding {
    let gaps = || fields.iter().zip(fields.iter().skip(1));
    if fields.len() < 2 || !gaps().all(|(_, after)| after.starts_with(b" ")) {
        Padding::None
    } else if gaps().all(|(before, _)| before.ends_with(b" ")) {
        Padding::Both
    } else {
        Padding::Leading
    }
}

/// Advice for a header name that contains the letters of `field_name`, as `Price %` does `price`.
fn suggest_rename(field_name: &str, names: &[String]) -> Option<String> {
    let keep_letters =
        |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let similar =
        names.iter().find(|name| keep_letters(name).contains(&keep_letters(field_name)))?;
    Some(format!("; `#[record(rename = {})]` reads that column", shown(similar.as_bytes())))
}

fn describe_tie(first: &Dialect, second: &Dialect) -> String {
    let [first, second] = [first, second].map(|dialect| char::from(dialect.separator[0]));
    format!("its cells may be separated by {first:?} or by {second:?}; `Csv::separator` decides")
}

pub(super) fn describe_long_separator(dialect: &Dialect, long_separator: &str) -> String {
    format!(
        "its cells may be separated by {:?} or by {long_separator:?}; `Csv::separator` or `Csv::separator_str` decides",
        char::from(dialect.separator[0])
    )
}
