//! Distinguishes title rows above a header from data rows, which must never be skipped.

use std::ops::Range;

use sortless_kernels::Padding;

use super::header::{HeadRow, Header, HeaderSearch};
use super::scalars::{is_null_marker, is_valid_in_any_format};
use crate::format::columns::{Column, Kind, bind_columns, variant_named};
use crate::record::ScalarKind;

/// The span of a row between `start` and `header_row` that may be part of a table.
pub(super) fn find_data_row(
    search: &HeaderSearch<'_>,
    header: &Header,
    start: usize,
    header_row: &HeadRow,
) -> Option<Range<usize>> {
    let header_start = header_row.span.start;
    if header_start == start {
        return None;
    }
    let rows_above = search.read_rows(&header.dialect, start);
    let titles: Vec<_> = rows_above.take_while(|row| row.span.start < header_start).collect();
    // In a file of one text column, only a blank line can set a title apart from data.
    let is_set_apart = header.cell_count == 1 && titles.last()?.next_start < header_start;
    let classifier = TitleClassifier { search, header, is_set_apart };
    let is_table_row = |&(index, row): &(usize, &HeadRow)| {
        classifier.is_record(row)
            || titles.get(index + 1).is_some_and(|next| classifier.is_other_header(row, next))
    };
    let table_row = titles.iter().enumerate().find(is_table_row);
    table_row.map(|(_, row)| row.span.clone()).or_else(|| classifier.find_other_table(&titles))
}

/// What a cell would be if it were read as one of the record's columns.
#[derive(Clone, Copy, PartialEq)]
enum CellClass {
    Missing,
    Text,
    /// A valid number, date, boolean or variant.
    Typed,
    Invalid,
}

struct TitleClassifier<'c> {
    search: &'c HeaderSearch<'c>,
    header: &'c Header,
    is_set_apart: bool,
}

impl TitleClassifier<'_> {
    fn classify_cell(&self, column: &Column, row: &HeadRow, position: usize) -> CellClass {
        let cell = row.cells.get(position).map_or("", String::as_str);
        let csv = self.search.csv;
        let is_null = is_null_marker(cell.as_bytes()) || csv.is_null_value(cell.as_bytes());
        match column.kind {
            Kind::Text | Kind::Bytes | Kind::Scalar(ScalarKind::Char) => CellClass::Text,
            _ if is_null && column.optional => CellClass::Missing,
            Kind::Scalar(kind) if is_valid_in_any_format(kind, cell, csv) => CellClass::Typed,
            Kind::Choice(variants) if variant_named(cell, variants).is_ok() => CellClass::Typed,
            _ => CellClass::Invalid,
        }
    }

    /// Whether `row` has text in each of the header's columns, and is not a comment or a sentence
    /// whose commas are followed by spaces.
    fn fills_every_column(&self, row: &HeadRow) -> bool {
        let is_sentence =
            row.padding != Padding::None && self.header.dialect.padding == Padding::None;
        count_filled_cells(row) == self.header.cell_count
            && row.cells.len() == self.header.cell_count
            && !row.cells[0].starts_with('#')
            && !is_sentence
            && !self.is_set_apart
    }

    /// Whether `row` would be a valid record below the header.
    fn is_record(&self, row: &HeadRow) -> bool {
        let columns = self.search.columns.iter().zip(&self.header.positions);
        let classes: Vec<_> =
            columns.map(|(column, &position)| self.classify_cell(column, row, position)).collect();
        let has_typed_value = classes.contains(&CellClass::Typed)
            && row.field_count >= self.header.cell_count
            && count_filled_cells(row) >= self.header.cell_count.min(2);
        !classes.contains(&CellClass::Invalid) && (has_typed_value || self.fills_every_column(row))
    }

    /// Whether `row` names some of the record's columns, and `next` is a row of that table.
    fn is_other_header(&self, row: &HeadRow, next: &HeadRow) -> bool {
        let columns = self.search.columns;
        let is_all_names = self.fills_every_column(row)
            && row.cells.iter().all(|cell| cell.contains(char::is_alphabetic));
        let heads_values = |(column, position): (&Column, Result<usize, _>)| {
            position.is_ok_and(|position| {
                is_all_names || self.classify_cell(column, next, position) == CellClass::Typed
            })
        };
        row.cells.len() > 1
            && columns.iter().zip(bind_columns(columns, &row.cells)).any(heads_values)
    }

    /// The last of `titles`, if another separator splits it and the header into equally many cells.
    /// The header may then be a data row whose text happens to contain the column names.
    fn find_other_table(&self, titles: &[HeadRow]) -> Option<Range<usize>> {
        let last = titles.last()?;
        let dialects = self.search.list_dialects();
        let mut others = dialects.iter().filter(|it| it.separator != self.header.dialect.separator);
        let forms_table = others.any(|dialect| {
            let mut rows = self.search.read_rows(dialect, last.span.start);
            rows.next().zip(rows.next()).is_some_and(|(above, below)| {
                above.field_count > 1
                    && above.field_count == below.field_count
                    && above.padding == Padding::None
            })
        });
        forms_table.then(|| last.span.clone())
    }
}

fn count_filled_cells(row: &HeadRow) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}
