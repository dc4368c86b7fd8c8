//! Scalars as plain text, which is how CSV and JSON both write them.

use std::io::Write;

use sortless_kernels::Parsed;

use crate::record::{ScalarKind, Value};

/// A value is cut short in a message after this many characters.
const SHOWN_CHARS: usize = 60;

/// Appends the shortest text that reads back as `value`. Dates and times follow ISO 8601.
#[inline(always)]
pub(super) fn write_value(value: Value, out: &mut Vec<u8>) {
    let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
    match value {
        Value::Bool(value) => put(if value { "true" } else { "false" }),
        Value::Char(value) => put(value.encode_utf8(&mut [0; 4])),
        Value::Unsigned(value) => match u64::try_from(value) {
            Ok(narrow) => put(itoa::Buffer::new().format(narrow)),
            Err(_) => put(itoa::Buffer::new().format(value)),
        },
        Value::Signed(value) => match i64::try_from(value) {
            Ok(narrow) => put(itoa::Buffer::new().format(narrow)),
            Err(_) => put(itoa::Buffer::new().format(value)),
        },
        Value::F32(value) => put(zmij::Buffer::new().format(value)),
        Value::F64(value) => put(zmij::Buffer::new().format(value)),
        Value::Date(date) if date.year() >= 0 => {
            let [a, b] = [date.year() / 100, date.year() % 100].map(|two| two as u8);
            let [[y0, y1], [y2, y3], [m0, m1], [d0, d1]] =
                [a, b, date.month() as u8, date.day() as u8]
                    .map(|two| [b'0' + two / 10, b'0' + two % 10]);
            out.extend_from_slice(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]);
        }
        Value::Date(value) => display(&value, out),
        Value::Time(value) => display(&value, out),
        Value::DateTime(value) => display(&value, out),
        Value::Timestamp(value) => display(&value, out),
    }
}

fn display(value: &dyn std::fmt::Display, out: &mut Vec<u8>) {
    write!(out, "{value}").expect("a `Vec` takes any write");
}

/// The date that a kernel has found, if there is such a day.
#[inline(always)]
pub(super) fn plain_date(parsed: Parsed) -> Option<Value> {
    let (year, month, day) = parsed.date()?;
    jiff::civil::Date::new(year, month, day).ok().map(Value::Date)
}

/// Reads what [`write_value`] writes.
pub(super) fn parse_value(kind: ScalarKind, text: &str) -> Option<Value> {
    Some(match kind {
        ScalarKind::Bool => Value::Bool(text.parse().ok()?),
        ScalarKind::Char => Value::Char(text.parse().ok()?),
        ScalarKind::Unsigned(_) | ScalarKind::Signed(_) => {
            text.parse().map(Value::Signed).or_else(|_| text.parse().map(Value::Unsigned)).ok()?
        }
        ScalarKind::Float(4) => Value::F32(parse_float(text.as_bytes())?),
        ScalarKind::Float(_) => Value::F64(parse_float(text.as_bytes())?),
        ScalarKind::Date if let Some(date) = plain_date(Parsed::of_date(text.as_bytes())) => date,
        // jiff would drop a time or an offset that the type has no room for.
        ScalarKind::Date if !text.contains(':') => Value::Date(text.parse().ok()?),
        ScalarKind::Time if !text.contains(['+', '-']) => Value::Time(text.parse().ok()?),
        ScalarKind::DateTime if !text.trim_start_matches(|c| c != ':').contains(['+', '-']) => {
            Value::DateTime(text.parse().ok()?)
        }
        ScalarKind::Timestamp => Value::Timestamp(text.parse().ok()?),
        _ => return None,
    })
}

/// The nearest float to `text`. `None` if `text` is not a number, or is finite and overflows `F`.
#[inline]
pub(super) fn parse_float<F: fast_float2::FastFloat + Into<f64>>(text: &[u8]) -> Option<F> {
    let value: F = fast_float2::parse(text).ok()?;
    // `inf` and `infinity` have no digit.
    (!value.into().is_infinite() || !text.iter().any(u8::is_ascii_digit)).then_some(value)
}

/// As [`expected`], for a `text` that was rejected. It names the type if a float overflowed.
pub(super) fn expected_for(kind: ScalarKind, text: &str) -> String {
    match kind {
        ScalarKind::Float(_) if text.parse::<f64>().is_ok() => {
            format!("a number that fits `{kind}`")
        }
        _ => expected(kind),
    }
}

/// What a value of this kind is, to finish "is not ...".
pub(super) fn expected(kind: ScalarKind) -> String {
    match kind {
        ScalarKind::Bool => "true or false".into(),
        ScalarKind::Char => "one character".into(),
        ScalarKind::Unsigned(_) | ScalarKind::Signed(_) => {
            format!("a whole number that fits `{kind}`")
        }
        ScalarKind::Float(_) => "a number".into(),
        ScalarKind::Date => "a date".into(),
        ScalarKind::Time => "a time of day".into(),
        ScalarKind::DateTime => {
            "a valid date and time with no offset (`Timestamp` takes one)".into()
        }
        ScalarKind::Timestamp => {
            "a valid date and time with an offset (`DateTime` takes none)".into()
        }
    }
}

/// A user's text, quoted and escaped for a message.
pub(super) fn shown(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * SHOWN_CHARS + 1)]);
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
