//! Dates and times as people type them: with slashes, dots or month names, and on either clock.

use std::borrow::Cow;

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use smallvec::SmallVec;

use crate::format::bad_row::Rejection;
use crate::format::text::{expected, parse_value};
use crate::record::{ScalarKind, Value};

/// Which comes first in a date such as 03/04/2025.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    DayFirst,
    MonthFirst,
}

/// How the parts of a numeric date are separated. Each style has its own order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// With slashes, hyphens or spaces.
    Slashed,
    Dotted,
}

impl Style {
    pub(super) fn of(text: &str) -> Self {
        // A point after a colon starts the fraction of a second.
        let first = text.bytes().find(|&byte| byte == b'.' || byte == b':');
        if first == Some(b'.') { Self::Dotted } else { Self::Slashed }
    }
}

/// The order of a column's dates in each [`Style`]. Where it is `None`, only a date that has one
/// reading is accepted.
#[derive(Clone, Copy, Debug)]
pub(in crate::format) struct DateOrders {
    pub(super) slashed: Option<Order>,
    pub(super) dotted: Option<Order>,
}

impl DateOrders {
    /// The orders when there is no evidence.
    pub(in crate::format) const DEFAULT: Self =
        Self { slashed: None, dotted: Some(Order::DayFirst) };
}

/// What a date can mean.
enum Reading {
    One(Date),
    /// The year is last, and the day and the month are both numbers.
    ByOrder {
        day_first: Option<Date>,
        month_first: Option<Date>,
    },
    ShortYear,
}

/// `None` unless the reading of `text` depends on the order. `Some(None)` if both orders are valid.
pub(super) fn detect_order(text: &str) -> Option<Option<Order>> {
    let Reading::ByOrder { day_first, month_first } = read_date(&split_date_time(text).0)? else {
        return None;
    };
    match (day_first, month_first) {
        (Some(_), None) => Some(Some(Order::DayFirst)),
        (None, Some(_)) => Some(Some(Order::MonthFirst)),
        _ => (day_first != month_first).then_some(None),
    }
}

/// Whether `text` is a valid date in both orders, and has no order by default.
pub(in crate::format) fn is_ambiguous(text: &str) -> bool {
    Style::of(text) == Style::Slashed && detect_order(text) == Some(None)
}

/// Parses a trimmed date or time. The error's message completes a sentence that starts with `text`.
/// A date that is valid only in the opposite of `orders` is a fatal error.
pub(in crate::format) fn parse(
    kind: ScalarKind,
    text: &str,
    format: Option<&str>,
    orders: DateOrders,
) -> Result<Value, Box<Rejection>> {
    let invalid = || Rejection::bad_row(format!("is not {}", expected(kind)));
    if let Some(value) = parse_value(kind, text).filter(|_| format.is_none()) {
        return Ok(value);
    }
    if kind == ScalarKind::Time {
        return parse_clock(text)
            .filter(|(_, offset)| offset.is_none())
            .map(|(time, _)| Value::Time(time))
            .ok_or_else(invalid);
    }
    let (date, (time, offset)) = if let Some(format) = format {
        let Some(parts) = parse_with_format(text, format) else {
            let mismatch = || format!("does not have the date format {format:?}");
            return parse_value(kind, text).ok_or_else(|| Rejection::bad_row(mismatch()));
        };
        if parts.0.year() < 1000 && has_short_year(text, format) {
            return Err(Rejection::bad_row(format!(
                "has no four-digit year for the `Csv::date_format` {format:?}; `%y` reads a two-digit year"
            )));
        }
        parts
    } else {
        let (date, time) = split_date_time(text);
        let order = if Style::of(text) == Style::Dotted { orders.dotted } else { orders.slashed };
        let date = read_date(&date).map_or(Ok(None), |reading| resolve_order(reading, order))?;
        let date = date.ok_or_else(|| match kind {
            ScalarKind::Date => invalid(),
            _ => Rejection::bad_row("does not start with a day of the calendar"),
        })?;
        (date, parse_clock(time).ok_or_else(invalid)?)
    };
    match (kind, offset) {
        (ScalarKind::Date, None) if time == Time::midnight() => Ok(Value::Date(date)),
        (ScalarKind::DateTime, None) => Ok(Value::DateTime(date.to_datetime(time))),
        (ScalarKind::Timestamp, Some(offset)) => {
            offset.to_timestamp(date.to_datetime(time)).map(Value::Timestamp).map_err(|_| invalid())
        }
        _ => Err(invalid()),
    }
}

/// The date that `reading` has under `order`, or `None` if it has none under any order.
fn resolve_order(reading: Reading, order: Option<Order>) -> Result<Option<Date>, Box<Rejection>> {
    match (reading, order) {
        (Reading::One(date), _) => Ok(Some(date)),
        (Reading::ShortYear, _) => Err(Rejection::bad_row(
            "has no four-digit year; `Csv::date_format` says how to read it, with `%y` for a two-digit year",
        )),
        (Reading::ByOrder { day_first: date @ Some(_), .. }, Some(Order::DayFirst))
        | (Reading::ByOrder { month_first: date @ Some(_), .. }, Some(Order::MonthFirst)) => {
            Ok(date)
        }
        (Reading::ByOrder { day_first: None, month_first: None }, _) => Ok(None),
        (Reading::ByOrder { .. }, Some(order)) => {
            let (actual, assumed) =
                if order == Order::DayFirst { ("month", "day") } else { ("day", "month") };
            Err(Rejection::fatal(format!(
                "has its {actual} first, but this column is read with the {assumed} first; `Csv::date_format` decides"
            )))
        }
        (Reading::ByOrder { day_first: Some(a), month_first: Some(b) }, None) if a != b => Err(
            Rejection::bad_row("may have its day or its month first; `Csv::date_format` decides"),
        ),
        (Reading::ByOrder { day_first, month_first }, None) => Ok(day_first.or(month_first)),
    }
}

type Clock = (Time, Option<Offset>);

fn parse_with_format(text: &str, format: &str) -> Option<(Date, Clock)> {
    let (parts, len) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let rest = text.get(len..)?.trim_start_matches([' ', 'T']);
    let clock =
        if rest.is_empty() { (parts.to_time().ok()?, parts.offset()) } else { parse_clock(rest)? };
    Some((parts.to_date().ok()?, clock))
}

/// Whether `text` has fewer than four digits where `format` has a full year. jiff accepts those.
fn has_short_year(text: &str, format: &str) -> bool {
    let Some(index) = format.find("%Y").or(format.find("%F")) else { return false };
    BrokenDownTime::parse_prefix(&format[..index], text).is_ok_and(|(_, len)| {
        let year = text.as_bytes()[len..].trim_ascii_start();
        !year.starts_with(b"-") && year.iter().take_while(|byte| byte.is_ascii_digit()).count() < 4
    })
}

/// The date, and the time of day with its offset.
fn split_date_time(text: &str) -> (Cow<'_, str>, &str) {
    let Some(colon) = text.find(':') else { return (text.into(), "") };
    let hour_start = text[..colon].trim_end_matches(|digit: char| digit.is_ascii_digit()).len();
    // The Common Log Format joins them with a colon: `04/Dec/2005:04:47:44`.
    if is_year(&text[hour_start..colon]) {
        return (text[..colon].into(), &text[colon + 1..]);
    }
    let date = text[..hour_start].trim_end_matches([' ', ',', 'T']);
    match text[hour_start..].rsplit_once(' ') {
        // `asctime` puts the year last: `Sun Dec 04 04:47:44 2005`.
        Some((time, year)) if is_year(year) => (format!("{date} {year}").into(), time),
        _ => (date.into(), &text[hour_start..]),
    }
}

fn is_year(part: &str) -> bool {
    part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_clock(text: &str) -> Option<Clock> {
    if text.is_empty() {
        return Some((Time::midnight(), None));
    }
    let (time, offset) = match ["Z", "UTC", "GMT"].iter().find_map(|zone| text.strip_suffix(zone)) {
        Some(time) => (time, Some(Offset::UTC)),
        None => match text.find(['+', '-']) {
            Some(sign) => (
                &text[..sign],
                Some(["%:z", "%z", "%:::z"].iter().find_map(|format| {
                    BrokenDownTime::parse(format, &text[sign..]).ok()?.offset()
                })?),
            ),
            None => (text, None),
        },
    };
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    Some((formats.iter().find_map(|format| Time::strptime(format, time.trim_end()).ok())?, offset))
}

fn read_date(text: &str) -> Option<Reading> {
    let parts: SmallVec<[&str; 4]> =
        text.split(['/', '-', '.', ' ', ',']).filter(|part| !part.is_empty()).collect();
    let is_word = |part: &str| part.starts_with(char::is_alphabetic);
    let [a, b, c] = match parts[..] {
        [weekday, a, b, c]
            if ["%a", "%A"].iter().any(|format| BrokenDownTime::parse(format, weekday).is_ok()) =>
        {
            [a, b, c]
        }
        [a, b, c] => [a, b, c],
        _ => return None,
    };
    let date = |year: &str, month: &str, day: &str| {
        let month = if is_word(month) { parse_month_name(month)? } else { month.parse().ok()? };
        let day = ["st", "nd", "rd", "th"]
            .iter()
            .find_map(|suffix| day.strip_suffix(suffix))
            .unwrap_or(day);
        Date::new(year.parse().ok()?, month, day.parse().ok()?).ok()
    };
    match (is_year(a), is_year(c)) {
        (true, _) => date(a, b, c).map(Reading::One),
        (_, false) => c.parse::<u8>().ok().map(|_| Reading::ShortYear),
        _ if is_word(a) => date(c, a, b).map(Reading::One),
        _ if is_word(b) => date(c, b, a).map(Reading::One),
        _ => Some(Reading::ByOrder { day_first: date(c, b, a), month_first: date(c, a, b) }),
    }
}

/// An English month, by three or more of its first letters.
fn parse_month_name(name: &str) -> Option<i8> {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let starts = |month: &&str| {
        name.len() >= 3
            && month.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
    };
    MONTHS.iter().position(starts).map(|index| index as i8 + 1)
}
