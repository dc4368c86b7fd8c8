//! What is inferred from the start of a file: its header, its quoting, and how each column formats
//! numbers and dates. [`super::verify`] and [`super::scalars`] check the inference on every row.

use std::borrow::Cow;

use bumpalo::Bump;
use sortless_kernels::FieldSpans;

use super::dates::{self, DateOrders, Order, Style};
use super::header::{Header, HeaderSearch};
use super::numbers::{self, DecimalMark};
use super::quoting::{Sample, unquote};
use super::scalars::{CellFormat, is_number, is_temporal};
use super::verify::{find_decimal_comma, is_blank_field};
use crate::Result;
use crate::format::columns::{Column, Kind};
use crate::record::ScalarKind;

/// The decimal mark and the order of dates are inferred from this many rows.
const SAMPLE_ROWS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub(super) header: Header,
    /// One for each column of the record.
    pub(super) formats: Vec<CellFormat>,
    /// Whether a number such as `1.250` is read with a decimal point by default alone.
    pub(super) assumes_decimal_point: bool,
    /// Whether a sampled date such as `03.04.2025` is read day first by default alone.
    pub(super) assumes_day_first: bool,
}

impl Layout {
    pub(super) fn infer(search: &HeaderSearch<'_>) -> Result<Self> {
        let mut header = search.find_header()?;
        let data = &search.head.bytes[header.data_start..];
        let sample = Sample::new(header.dialect.clone(), data, search.is_whole)
            .infer_quoting(search.csv, header.cell_count)
            .map_err(|offset| {
                let problem = "a backslash may escape its quotes, or they may be text; `Csv::escape` or `Csv::quote` decides";
                search.head.error(header.data_start + offset, problem)
            })?;
        header.dialect = sample.dialect.clone();

        // The cells of a row with too many are not in their columns.
        let is_aligned = |row: &FieldSpans<'_>| {
            let extra = || header.dialect.fields(data, *row).skip(header.cell_count);
            !row.span().is_empty()
                && (row.count() <= header.cell_count || extra().all(is_blank_field))
        };
        let rows = sample.index.rows().filter(is_aligned).take(SAMPLE_ROWS).collect();
        let inference = FormatInference {
            search,
            header: &header,
            sample: &sample,
            rows,
            scratch: Bump::new(),
        };
        let (marks, assumes_decimal_point) = inference.infer_decimal_marks();
        let (orders, assumes_day_first) = inference.infer_date_orders();
        let formats = (marks.into_iter().zip(orders))
            .map(|(decimal_mark, date_orders)| CellFormat { decimal_mark, date_orders })
            .collect();
        Ok(Self { header, formats, assumes_decimal_point, assumes_day_first })
    }
}

struct FormatInference<'i> {
    search: &'i HeaderSearch<'i>,
    header: &'i Header,
    sample: &'i Sample<'i>,
    rows: Vec<FieldSpans<'i>>,
    scratch: Bump,
}

impl FormatInference<'_> {
    /// The sampled cells of `column` for which `prefilter` holds, if its kind satisfies `has_kind`.
    fn read_cells(
        &self,
        column: usize,
        has_kind: fn(ScalarKind) -> bool,
        prefilter: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (ScalarKind, Cow<'_, str>)> {
        let Sample { dialect, bytes, .. } = self.sample;
        let kind = match self.search.columns[column].kind {
            Kind::Scalar(kind) if has_kind(kind) => Some(kind),
            _ => None,
        };
        let rows = if kind.is_some() { &self.rows[..] } else { &[] };
        let position = self.header.positions[column];
        rows.iter()
            .filter(move |row| row.get(position).is_some_and(|span| prefilter(&bytes[span])))
            .filter_map(move |&row| dialect.field(bytes, row, position))
            .map(|field| unquote(dialect, field, &self.scratch))
            .filter(|cell| !self.search.csv.is_null_value(cell))
            .filter_map(move |cell| Some((kind?, String::from_utf8_lossy(cell))))
    }

    /// The decimal mark of each column, and [`Layout::assumes_decimal_point`].
    fn infer_decimal_marks(&self) -> (Vec<DecimalMark>, bool) {
        let columns = 0..self.search.columns.len();
        if let Some(mark) = self.search.csv.decimal_mark {
            return (vec![DecimalMark::Configured(mark as u8); columns.len()], false);
        }
        let has_mark = |field: &[u8]| field.iter().any(|&byte| byte == b'.' || byte == b',');
        let read_numbers = |column| self.read_cells(column, is_number, has_mark);
        let read_all_numbers = || columns.clone().flat_map(read_numbers);
        let detect = |(kind, cell): (_, Cow<'_, str>)| numbers::detect_mark(kind, cell.trim());
        let detected: Vec<_> =
            columns.clone().map(|column| read_numbers(column).find_map(detect)).collect();

        let Sample { dialect, bytes, .. } = self.sample;
        let is_comma_separated = dialect.separator == b",";
        let to_inferred = |mark: u8| {
            let groups_with_points =
                |cell: (_, Cow<'_, str>)| cell.1.contains('.') && detect(cell) == Some(b',');
            if mark == b',' && is_comma_separated && !read_all_numbers().any(groups_with_points) {
                DecimalMark::InferredUngroupedComma
            } else {
                DecimalMark::Inferred(mark)
            }
        };
        let has_decimal_comma = || {
            !is_comma_separated
                && memchr::memchr(b',', bytes).is_some()
                && self.rows.iter().any(|&row| find_decimal_comma(dialect, bytes, row).is_some())
        };
        // A column with no evidence of its own follows the others, if they agree.
        let fallback = match find_consensus(&detected) {
            Consensus::Agreed(mark) => to_inferred(mark),
            Consensus::Conflict => DecimalMark::Unknown,
            Consensus::NoVotes if dialect.separator == b";" || has_decimal_comma() => {
                DecimalMark::Unknown
            }
            Consensus::NoVotes => DecimalMark::DefaultPoint,
        };
        let is_float = |column: &Column| matches!(column.kind, Kind::Scalar(ScalarKind::Float(_)));
        let assumes_point = fallback == DecimalMark::DefaultPoint
            && !is_comma_separated
            && (self.search.columns.iter().any(is_float)
                || read_all_numbers().any(|(_, cell)| numbers::is_ambiguous(cell.trim())));
        (detected.iter().map(|mark| mark.map_or(fallback, to_inferred)).collect(), assumes_point)
    }

    /// The date orders of each column, and [`Layout::assumes_day_first`].
    fn infer_date_orders(&self) -> (Vec<DateOrders>, bool) {
        let columns = 0..self.search.columns.len();
        if self.search.csv.date_format.is_some() {
            return (vec![DateOrders::DEFAULT; columns.len()], false);
        }
        // ISO 8601 has a hyphen after a year of four digits.
        let is_not_iso =
            |field: &[u8]| !matches!(field, [_, b'0'..=b'9', b'0'..=b'9', _, b'-', ..]);
        let read_orders = |column, style| {
            self.read_cells(column, is_temporal, is_not_iso)
                .filter(move |(_, cell)| Style::of(cell) == style)
                .filter_map(|(_, cell)| dates::detect_order(cell.trim()))
        };
        let detect = |style| -> Vec<_> {
            columns.clone().map(|column| read_orders(column, style).flatten().next()).collect()
        };
        let (slashed, dotted) = (detect(Style::Slashed), detect(Style::Dotted));
        let slashed_fallback = match find_consensus(&slashed) {
            Consensus::Agreed(order) => Some(order),
            _ => None,
        };
        let (dotted_fallback, is_default) = match find_consensus(&dotted) {
            Consensus::Agreed(order) => (Some(order), false),
            Consensus::NoVotes if !slashed.contains(&Some(Order::MonthFirst)) => {
                (DateOrders::DEFAULT.dotted, true)
            }
            _ => (None, false),
        };
        let orders = slashed.iter().zip(&dotted).map(|(slashed, dotted)| DateOrders {
            slashed: slashed.or(slashed_fallback),
            dotted: dotted.or(dotted_fallback),
        });
        let has_dotted_date = |column| read_orders(column, Style::Dotted).next().is_some();
        (orders.collect(), is_default && columns.clone().any(has_dotted_date))
    }
}

enum Consensus<T> {
    NoVotes,
    Agreed(T),
    Conflict,
}

fn find_consensus<T: Copy + PartialEq>(votes: &[Option<T>]) -> Consensus<T> {
    let mut votes = votes.iter().flatten();
    match votes.next() {
        None => Consensus::NoVotes,
        Some(first) if votes.all(|vote| vote == first) => Consensus::Agreed(*first),
        Some(_) => Consensus::Conflict,
    }
}
