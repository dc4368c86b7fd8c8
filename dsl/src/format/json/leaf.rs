//! Converts the text of one JSON value to a scalar or a string.
//!
//! Numbers are parsed from their text, so a `String` keeps every digit and an `f32` is rounded once.

use serde::de::{Error, Unexpected};

use super::tokens::{RowState, Token};
use crate::format::csv::dates::{self, DateOrders};
use crate::format::text::{expected_for, parse_value, shown};
use crate::record::{ScalarKind, Schema, Value};

pub(super) const NULL_PROBLEM: &str = "it is null; make the field an `Option` to allow that";

/// `text` is one valid JSON value, or `NaN`, `Infinity` or `-Infinity`. `schema` is a scalar or text.
pub(super) fn parse_leaf<'a, E: Error>(
    schema: Schema,
    text: &'a str,
    state: &RowState<'a>,
) -> Result<Token<'a>, E> {
    let kind = if let Schema::Scalar(kind) = schema { Some(kind) } else { None };
    let describe_expected = || kind.map_or("a string".into(), |kind| expected_for(kind, text));
    let invalid_type = |actual| Err(E::invalid_type(actual, &describe_expected().as_str()));
    match (text.as_bytes().first(), kind) {
        (Some(b'"'), None) => unescape(text, state).map(Token::Text),
        (Some(b'"'), Some(kind)) => parse_string(kind, unescape(text, state)?, state),
        (Some(b'n'), _) => Err(E::custom(NULL_PROBLEM)),
        (Some(b't' | b'f'), Some(ScalarKind::Bool)) => {
            Ok(Token::Scalar(Value::Bool(text == "true")))
        }
        (Some(b't' | b'f'), _) => invalid_type(Unexpected::Bool(text == "true")),
        (Some(b'['), _) => invalid_type(Unexpected::Seq),
        (Some(b'{'), _) => invalid_type(Unexpected::Map),
        (_, None) => Ok(Token::Text(text)),
        (_, Some(kind)) => parse_number(kind, text).map(Token::Scalar).ok_or_else(|| {
            let is_integer = text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
            let noun = if is_integer { "integer" } else { "number" };
            let actual = format!("{noun} `{}`", shown(text.as_bytes()).replace('"', ""));
            E::invalid_value(Unexpected::Other(&actual), &describe_expected().as_str())
        }),
    }
}

fn parse_number(kind: ScalarKind, text: &str) -> Option<Value> {
    match kind {
        ScalarKind::Float(_) => parse_value(kind, text),
        // An integer may be written as `12.0` or `1e3`.
        ScalarKind::Unsigned(_) | ScalarKind::Signed(_) => parse_value(kind, text)
            .or_else(|| parse_value(ScalarKind::Float(8), text))
            .filter(|&value| kind.holds(value)),
        _ => None,
    }
}

/// Parses the contents of a JSON string as a scalar.
pub(super) fn parse_string<'a, E: Error>(
    kind: ScalarKind,
    text: &str,
    state: &RowState<'_>,
) -> Result<Token<'a>, E> {
    let parsed = parse_value(kind, text)
        .map_or_else(|| dates::parse(kind, text.trim(), None, DateOrders::DEFAULT), Ok);
    let is_date = matches!(kind, ScalarKind::Date | ScalarKind::DateTime | ScalarKind::Timestamp);
    match parsed {
        Ok(value) if kind.holds(value) => Ok(Token::Scalar(value)),
        Err(rejection) if rejection.is_fatal && is_date => {
            state.is_fatal.set(true);
            Err(E::custom(format!(
                "{} has its month first, but dates with dots are read with the day first; read the field as a `String` and parse it",
                shown(text.as_bytes())
            )))
        }
        _ if is_date && dates::is_ambiguous(text.trim()) => Err(E::custom(format!(
            "{} may have its day or its month first; read the field as a `String` and parse it",
            shown(text.as_bytes())
        ))),
        _ => {
            let expected = expected_for(kind, text);
            Err(E::invalid_value(Unexpected::Other(&shown(text.as_bytes())), &expected.as_str()))
        }
    }
}

/// The contents of the JSON string `quoted`. It is copied only if it has an escape.
fn unescape<'a, E: Error>(quoted: &'a str, state: &RowState<'a>) -> Result<&'a str, E> {
    let contents = &quoted[1..quoted.len() - 1];
    if memchr::memchr(b'\\', contents.as_bytes()).is_none() {
        return Ok(contents);
    }
    let text: String = serde_json::from_str(quoted).map_err(|error| {
        E::custom(super::syntax::describe_lone_surrogate(quoted).unwrap_or(error.to_string()))
    })?;
    Ok(state.scratch.alloc_str(&text))
}
