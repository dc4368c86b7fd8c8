//! Formatted numbers: with a decimal comma, thousands separators, a currency sign, or an accounting
//! minus.

use smallvec::SmallVec;

use crate::format::bad_row::Rejection;
use crate::format::text::{expected_for, parse_value};
use crate::record::{ScalarKind, Value};

/// Besides a point or a comma, these may separate thousands.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const CURRENCY_SIGNS: [char; 12] = ['$', '£', '€', '¥', '₹', '₩', '₽', '₺', '₪', '₫', '₱', '฿'];
/// Amounts with these signs have a decimal point by default.
const POINT_CURRENCY_SIGNS: &[char] = CURRENCY_SIGNS.split_at(2).0;
const MINUS_SIGNS: [char; 2] = ['-', '−'];

/// The decimal mark of a column, and how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    /// From `Csv::decimal_mark`. A number with the other mark is a bad row.
    Configured(u8),
    /// From the sample. A number with the other mark fails the job, here and below.
    Inferred(u8),
    /// The sample of a comma-separated file has decimal commas, but no point that must separate
    /// thousands. `1.659` may then still be the plain number that it appears to be.
    InferredUngroupedComma,
    /// The sample has no evidence, and the file's separator suggests a point.
    DefaultPoint,
    /// Only numbers that have one reading are accepted.
    Unknown,
}

impl DecimalMark {
    /// The mark of a number that has only digits and that mark.
    pub(super) fn as_byte(self) -> Option<u8> {
        match self {
            Self::Configured(mark) | Self::Inferred(mark) => Some(mark),
            Self::InferredUngroupedComma => Some(b','),
            Self::DefaultPoint => Some(b'.'),
            Self::Unknown => None,
        }
    }
}

/// A number in Rust's syntax.
type Normalized = SmallVec<[u8; 32]>;

/// The decimal mark, if `text` is a number under only one of the two, and that number fits `kind`.
pub(super) fn detect_mark(kind: ScalarKind, text: &str) -> Option<u8> {
    match (normalize(text, b'.'), normalize(text, b',')) {
        (Some(number), None) => convert(kind, &number).map(|_| b'.'),
        (None, Some(number)) => convert(kind, &number).map(|_| b','),
        _ => None,
    }
}

/// Whether `cell` has a comma, and is a number only if that is its decimal mark.
pub(super) fn has_decimal_comma(cell: &[u8]) -> bool {
    cell.contains(&b',')
        && str::from_utf8(cell)
            .is_ok_and(|text| detect_mark(ScalarKind::Float(8), text.trim()) == Some(b','))
}

/// Whether the value of `text` depends on the decimal mark.
pub(super) fn is_ambiguous(text: &str) -> bool {
    normalize(text, b'.').zip(normalize(text, b',')).is_some_and(|(point, comma)| point != comma)
}

/// Parses a trimmed number. The error's message completes a sentence that starts with `text`.
pub(super) fn parse(
    kind: ScalarKind,
    text: &str,
    decimal_mark: DecimalMark,
    is_comma_separated: bool,
) -> Result<Value, Box<Rejection>> {
    const AMBIGUOUS: &str =
        "may have a decimal mark or a thousands separator; `Csv::decimal_mark` decides";
    let to_value = |number: &[u8]| {
        convert(kind, number).ok_or_else(|| {
            let expected = expected_for(kind, &String::from_utf8_lossy(number));
            Rejection::bad_row(format!("is not {expected}"))
        })
    };
    let fits = |number: &[u8]| convert(kind, number).is_some();
    let (number, mark) = match (normalize(text, b'.'), normalize(text, b',')) {
        (None, None) => return to_value(text.as_bytes()),
        (Some(number), None) => (number, b'.'),
        (None, Some(number)) => (number, b','),
        (Some(point), Some(comma)) if point == comma => return to_value(&point),
        (Some(point), Some(comma)) => {
            let has_point = text.contains('.');
            return match decimal_mark {
                DecimalMark::Configured(mark) | DecimalMark::Inferred(mark) => {
                    to_value(if mark == b'.' { &point } else { &comma })
                }
                DecimalMark::InferredUngroupedComma if has_point && fits(&point) => {
                    Err(Rejection::fatal(AMBIGUOUS))
                }
                DecimalMark::InferredUngroupedComma => to_value(&comma),
                // `2.500` is a whole number only if `1.000` in another row was not 1.
                DecimalMark::DefaultPoint if has_point && !fits(&point) && fits(&comma) => {
                    Err(Rejection::fatal(AMBIGUOUS))
                }
                DecimalMark::DefaultPoint if defaults_to_point(kind, text, is_comma_separated) => {
                    to_value(&point)
                }
                _ => Err(Rejection::bad_row(AMBIGUOUS)),
            };
        }
    };
    let value = to_value(&number)?;
    let Some(column_mark) = decimal_mark.as_byte().filter(|&other| other != mark) else {
        return Ok(value);
    };
    let column_mark = char::from(column_mark);
    Err(if let DecimalMark::Configured(_) = decimal_mark {
        Rejection::bad_row(format!("is not a number if `Csv::decimal_mark` is {column_mark:?}"))
    } else {
        Rejection::fatal(format!(
            "needs the decimal mark {:?}, but this column is read with {column_mark:?}; `Csv::decimal_mark` decides",
            char::from(mark)
        ))
    })
}

/// Whether an ambiguous `text` is read with a decimal point when the sample has no evidence.
fn defaults_to_point(kind: ScalarKind, text: &str, is_comma_separated: bool) -> bool {
    let has_point_currency = text.contains(POINT_CURRENCY_SIGNS);
    if text.contains('.') {
        has_point_currency || !text.contains(CURRENCY_SIGNS)
    } else {
        is_comma_separated && (has_point_currency || !matches!(kind, ScalarKind::Float(_)))
    }
}

/// The value of a normalized `number`. An integer may have a fraction of zeros.
fn convert(kind: ScalarKind, number: &[u8]) -> Option<Value> {
    let number = str::from_utf8(number).ok()?;
    let whole = number.split_once('.').filter(|(_, fraction)| {
        !matches!(kind, ScalarKind::Float(_)) && fraction.bytes().all(|digit| digit == b'0')
    });
    parse_value(kind, whole.map_or(number, |(whole, _)| whole)).filter(|&value| kind.holds(value))
}

/// Removes at most one sign and one currency sign, in either order. Returns whether the sign was a
/// minus or parentheses, and the rest of `text`.
fn strip_signs(text: &str) -> (bool, &str) {
    fn strip_currency(text: &str) -> Option<&str> {
        text.strip_prefix(CURRENCY_SIGNS).or(text.strip_suffix(CURRENCY_SIGNS)).map(str::trim)
    }
    let outside_currency = strip_currency(text);
    let signed = outside_currency.unwrap_or(text);
    let negated = (signed.strip_prefix(MINUS_SIGNS))
        .or(signed.strip_suffix(MINUS_SIGNS))
        .or(signed.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map(str::trim));
    let unsigned = negated.or(signed.strip_prefix('+')).unwrap_or(signed);
    let digits = strip_currency(unsigned).filter(|_| outside_currency.is_none());
    (negated.is_some(), digits.unwrap_or(unsigned))
}

/// `text` in Rust's syntax, if it is a number whose decimal mark is `mark`.
fn normalize(text: &str, mark: u8) -> Option<Normalized> {
    let (is_negative, unsigned) = strip_signs(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa
        .split_once(char::from(mark))
        .map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));

    let other_mark = if mark == b'.' { ',' } else { '.' };
    let groups: SmallVec<[&str; 8]> =
        whole.split(|letter| letter == other_mark || GROUP_SEPARATORS.contains(&letter)).collect();
    // With a decimal point, groups before the last may have two digits, as in India.
    let min_group_len = if mark == b'.' { 2 } else { 3 };
    if let [first, middle @ .., last] = &groups[..]
        && (!(1..=3).contains(&first.len())
            || first.starts_with('0')
            || last.len() != 3
            || middle.iter().any(|group| !(min_group_len..=3).contains(&group.len())))
    {
        return None;
    }
    let is_digits = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !mantissa.contains(|letter: char| letter.is_ascii_digit())
        || !groups.iter().chain(&fraction).all(is_digits)
    {
        return None;
    }
    let sign = if is_negative { "-" } else { "" };
    let point = if fraction.is_some() { "." } else { "" };
    let parts = [sign].into_iter().chain(groups).chain([point, fraction.unwrap_or(""), exponent]);
    Some(parts.flat_map(str::bytes).collect())
}
