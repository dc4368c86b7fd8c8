//! Each line is accepted or rejected as serde_json does, with the same values, and nested records
//! have one outcome at any split size and read back as they were written.
#![no_main]

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use sortless::{Context, Record};
use sortless_fuzz::{Everything, file, split_at};

/// The fields are flat, so lines after the first are read through a template.
#[derive(Debug, PartialEq, Record)]
struct Flat {
    a: Option<i64>,
    b: Option<f64>,
    c: Option<String>,
    d: Option<bool>,
}

/// serde_json finds the values, and rejects duplicate keys.
#[derive(serde::Deserialize)]
struct RawFlat<'a> {
    #[serde(borrow)]
    a: Option<&'a RawValue>,
    b: Option<&'a RawValue>,
    c: Option<&'a RawValue>,
    d: Option<&'a RawValue>,
}

/// It binds every field to its exact key, so similar keys are ignored, as serde ignores them.
const FIRST_LINE: &[u8] = b"{\"a\":1,\"b\":0.5,\"c\":\"x\",\"d\":true}\n";
/// Up to here an `f64` distinguishes every integer from its neighbours.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Converts an optional value with `from_json`, or with `from_string` if it is a string. The outer
/// `None` means that the value is invalid.
fn convert<T>(
    value: Option<&RawValue>,
    from_json: impl Fn(&str) -> Option<T>,
    from_string: impl Fn(String) -> Option<T>,
) -> Option<Option<T>> {
    let Some(text) = value.map(RawValue::get) else { return Some(None) };
    if text.starts_with('"') {
        from_string(serde_json::from_str(text).ok()?).map(Some)
    } else {
        from_json(text).map(Some)
    }
}

/// The row that `line` must give, or `None` if it must be a bad row.
fn parse_reference(line: &[u8]) -> Option<Flat> {
    let line = str::from_utf8(line).ok()?;
    // A derived struct would accept an array too.
    serde_json::from_str::<BTreeMap<String, &RawValue>>(line).ok()?;
    let raw: RawFlat<'_> = serde_json::from_str(line).ok()?;
    let parse_integer = |text: &str| {
        serde_json::from_str(text).ok().or_else(|| {
            let float: f64 = serde_json::from_str(text).ok()?;
            (float.fract() == 0.0 && float.abs() < MAX_EXACT_INTEGER).then_some(float as i64)
        })
    };
    let parse_float_string = |text: String| {
        let float: f64 = text.trim().parse().ok()?;
        (!float.is_infinite() || !text.bytes().any(|byte| byte.is_ascii_digit())).then_some(float)
    };
    let is_number =
        |text: &str| text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    Some(Flat {
        a: convert(raw.a, parse_integer, |text| text.trim().parse().ok())?,
        b: convert(raw.b, |text| serde_json::from_str(text).ok(), parse_float_string)?,
        c: convert(raw.c, |text| is_number(text).then(|| text.to_owned()), Some)?,
        d: convert(raw.d, |text| text.parse().ok(), |text| text.trim().parse().ok())?,
    })
}

fn assert_matches_reference(cx: &Context, bytes: &[u8]) {
    let content = [FIRST_LINE, bytes].concat();
    let rows = cx.try_json_lines::<Flat>(file(&content).path()).collect().unwrap();
    let lines = content.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    assert_eq!(rows.len(), lines.clone().count());
    for (row, line) in rows.into_iter().zip(lines) {
        let expected = parse_reference(line);
        // These are accepted outside strings too, which serde_json does not do.
        let text = String::from_utf8_lossy(line);
        if expected.is_some() || !(text.contains("NaN") || text.contains("Infinity")) {
            // Debug output makes NaN equal to itself.
            assert_eq!(format!("{:?}", row.ok()), format!("{expected:?}"), "{text}");
        }
    }
}

/// Lines with the keys of `FIRST_LINE`, in which each line of `bytes` replaces one value.
fn embed_values(bytes: &[u8]) -> Vec<u8> {
    let mut lines = Vec::new();
    for value in bytes.split(|&byte| byte == b'\n') {
        for original in [&b"1"[..], b"0.5", b"\"x\"", b"true"] {
            let start = FIRST_LINE.windows(original.len()).position(|it| it == original).unwrap();
            let (before, after) = (&FIRST_LINE[..start], &FIRST_LINE[start + original.len()..]);
            lines.extend([before, value, after].concat());
        }
    }
    lines
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (split_bytes, bytes) = input;
    let cx = split_at(usize::from(split_bytes) + 1);
    let unsplit = split_at(1 << 20);
    assert_matches_reference(&cx, bytes);
    assert_matches_reference(&unsplit, &embed_values(bytes));

    let input = file(bytes);
    let read = |cx: &Context| {
        cx.try_json_lines::<Everything>(input.path()).collect().map_err(|error| error.to_string())
    };
    let outcome = read(&cx);
    assert_eq!(outcome, read(&unsplit));

    let rows: Vec<_> = outcome.into_iter().flatten().flatten().collect();
    if !rows.is_empty() {
        cx.slice(&rows).write_json_lines(input.path()).unwrap();
        assert_eq!(cx.json_lines::<Everything>(input.path()).collect().unwrap(), rows);
    }
});
