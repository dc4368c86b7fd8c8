//! Parses the text of one cell as a scalar, in the format of its column.

use sortless_kernels::{FieldKind, as_text};

use super::Csv;
use super::dates::{self, DateOrders, Order};
use super::numbers::{self, DecimalMark};
use crate::format::bad_row::Rejection;
use crate::format::text::{expected, parse_float, parse_value, shown};
use crate::record::{ScalarKind, Value};

/// What spreadsheets and databases write for a missing number or date.
const NULL_MARKERS: [&[u8]; 6] = [b"", b"NA", b"N/A", b"#N/A", b"NULL", b"\\N"];

/// How one column formats numbers and dates.
#[derive(Clone, Copy, Debug)]
pub(super) struct CellFormat {
    pub(super) decimal_mark: DecimalMark,
    pub(super) date_orders: DateOrders,
}

impl CellFormat {
    /// The kernel that can parse a column of this `kind`.
    pub(super) fn select_kernel(&self, kind: ScalarKind, csv: &Csv) -> Option<FieldKind> {
        match kind {
            ScalarKind::Unsigned(_) | ScalarKind::Signed(_) => Some(FieldKind::Whole),
            ScalarKind::Float(8) => self.decimal_mark.as_byte().map(FieldKind::Decimal),
            ScalarKind::Date if csv.date_format.is_none() => Some(FieldKind::Date),
            ScalarKind::Char => Some(FieldKind::Letter),
            _ => None,
        }
    }

    /// Parses a `cell` that is formatted as the writer formats it.
    #[inline(never)]
    pub(super) fn parse_canonical(
        &self,
        kind: ScalarKind,
        cell: &[u8],
        csv: &Csv,
    ) -> Option<Value> {
        match kind {
            ScalarKind::Float(_) if self.decimal_mark.as_byte() != Some(b'.') => None,
            ScalarKind::Float(4) => parse_float(cell).map(Value::F32),
            ScalarKind::Float(_) => parse_float(cell).map(Value::F64),
            ScalarKind::Unsigned(_) | ScalarKind::Signed(_) | ScalarKind::Bool => {
                parse_value(kind, as_text(cell)?)
            }
            _ => parse_value(kind, as_text(cell).filter(|_| csv.date_format.is_none())?),
        }
    }

    /// Parses an unquoted `cell` in any accepted format. The value fits `kind`.
    #[inline(never)]
    pub(super) fn parse(
        &self,
        kind: ScalarKind,
        cell: &[u8],
        csv: &Csv,
        is_comma_separated: bool,
    ) -> Result<Value, Box<Rejection>> {
        if let Some(value) = self.parse_canonical(kind, cell, csv).filter(|&it| kind.holds(it)) {
            return Ok(value);
        }
        let untrimmed = as_text(cell).ok_or_else(|| reject_encoding(cell))?;
        let text = untrimmed.trim();
        let parse_exact = |text| {
            parse_value(kind, text)
                .ok_or_else(|| Rejection::bad_row(format!("is not {}", expected(kind))))
        };
        let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let value = match kind {
            ScalarKind::Char if untrimmed.chars().count() == 1 => parse_exact(untrimmed),
            _ if text.is_empty() => {
                let problem = "the cell is empty; make the field an `Option` to allow that";
                return Err(Rejection::bad_row(problem));
            }
            ScalarKind::Bool if is_any(["true", "t", "yes", "y", "1"]) => Ok(Value::Bool(true)),
            ScalarKind::Bool if is_any(["false", "f", "no", "n", "0"]) => Ok(Value::Bool(false)),
            ScalarKind::Bool | ScalarKind::Char => parse_exact(text),
            _ if is_number(kind) => {
                numbers::parse(kind, text, self.decimal_mark, is_comma_separated)
            }
            _ => dates::parse(kind, text, csv.date_format.as_deref(), self.date_orders),
        };
        value.map_err(|mut rejection| {
            let message = &mut rejection.problem.message;
            *message = format!("{} {message}", shown(cell));
            if kind != ScalarKind::Char && !text.contains(char::is_alphanumeric) {
                message.push_str("; `Csv::null_values` makes it `None` in an `Option` field");
            }
            rejection
        })
    }
}

/// Whether `cell` is a value of `kind` under some decimal mark and date order.
pub(super) fn is_valid_in_any_format(kind: ScalarKind, cell: &str, csv: &Csv) -> bool {
    [(b'.', Order::MonthFirst), (b',', Order::DayFirst)].into_iter().any(|(mark, order)| {
        let date_orders = DateOrders { slashed: Some(order), dotted: Some(order) };
        let format = CellFormat { decimal_mark: DecimalMark::Configured(mark), date_orders };
        format.parse(kind, cell.as_bytes(), csv, false).is_ok()
    })
}

/// Whether an unquoted `cell` is a missing number, date or boolean with no setting.
pub(super) fn is_null_marker(cell: &[u8]) -> bool {
    NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell.trim_ascii()))
}

pub(super) fn is_number(kind: ScalarKind) -> bool {
    matches!(kind, ScalarKind::Unsigned(_) | ScalarKind::Signed(_) | ScalarKind::Float(_))
}

/// Whether a value of `kind` includes a date.
pub(super) fn is_temporal(kind: ScalarKind) -> bool {
    matches!(kind, ScalarKind::Date | ScalarKind::DateTime | ScalarKind::Timestamp)
}

#[cold]
pub(super) fn reject_encoding(cell: &[u8]) -> Box<Rejection> {
    Rejection::bad_row(format!(
        "{} is not UTF-8; `Csv::encoding` names another encoding, such as \"windows-1252\"",
        shown(cell)
    ))
}
