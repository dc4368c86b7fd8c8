//! Valid CSV is never refused, its cells agree with the `csv` crate's, and typed reading has one
//! outcome at any split size.
#![no_main]

use std::sync::LazyLock;

use regex::bytes::Regex;
use sortless::jiff::{Timestamp, civil::Date};
use sortless::{Context, Csv, Record};
use sortless_fuzz::{file, split_at};

type Cells = [Box<[u8]>; 4];

#[derive(Debug, Record)]
struct Untyped {
    a: Box<[u8]>,
    b: Box<[u8]>,
    c: Box<[u8]>,
    d: Box<[u8]>,
}

#[derive(Debug, Record)]
struct Typed {
    a: Option<i32>,
    b: f64,
    c: Option<Date>,
    d: Option<Timestamp>,
}

const HEADER: &[u8] = b"a,b,c,d\n";

/// Matches lines that are empty or have four fields, each quoted or matching `unquoted_field`.
fn compile_grammar(unquoted_field: &str) -> Regex {
    let field = format!(r#"(?:"(?:[^"]|"")*"|{unquoted_field})"#);
    let line = format!("(?:{field}(?:,{field}){{3}})?");
    Regex::new(&format!(r"(?s-u)\A{line}(?:[\r\n]{line})*\z")).unwrap()
}

static RFC_4180: LazyLock<Regex> = LazyLock::new(|| compile_grammar(r#"[^",\r\n]*"#));
/// RFC 4180, with quotes allowed inside an unquoted field.
static WITH_LITERAL_QUOTES: LazyLock<Regex> =
    LazyLock::new(|| compile_grammar(r#"(?:[^",\r\n][^,\r\n]*)?"#));

/// Removes the rows that have only spaces and tabs, which the reader skips unless they are quoted.
fn remove_blank_rows(mut rows: Vec<Cells>) -> Vec<Cells> {
    rows.retain(|row| row.iter().flatten().any(|byte| !b" \t".contains(byte)));
    rows
}

/// Asserts that `content`, which is valid under `settings`, has the cells that the `csv` crate finds.
fn assert_matches_reference(cx: &Context, content: &[u8], settings: Csv) {
    let to_cells = |record: csv::ByteRecord| std::array::from_fn(|index| record[index].into());
    let records = csv::Reader::from_reader(content).into_byte_records();
    let expected = records.map(|record| to_cells(record.unwrap())).collect();
    let rows = cx.csv_with::<Untyped>(file(content).path(), settings).collect();
    let rows = rows.expect("valid CSV was refused").into_iter();
    let actual = rows.map(|Untyped { a, b, c, d }| [a, b, c, d]).collect();
    assert_eq!(remove_blank_rows(actual), remove_blank_rows(expected));
}

/// A valid file whose cells are the parts of `bytes` between zeros, so that every input gives one.
fn encode_cells(bytes: &[u8]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(HEADER.to_vec());
    let cells: Vec<_> = bytes.split(|&byte| byte == 0).collect();
    for row in cells.chunks(4) {
        writer.write_record(row.iter().cycle().take(4)).unwrap();
    }
    writer.into_inner().unwrap()
}

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (split_bytes, bytes) = input;
    let cx = split_at(usize::from(split_bytes) + 1);
    let content = [HEADER, bytes].concat();

    assert_matches_reference(&cx, &encode_cells(bytes), Csv::new());
    if RFC_4180.is_match(&content) {
        assert_matches_reference(&cx, &content, Csv::new());
    } else if WITH_LITERAL_QUOTES.is_match(&content) {
        assert_matches_reference(&cx, &content, Csv::new().escape('"'));
    }

    let unsplit = split_at(1 << 20);
    for input in [file(&content), file(bytes)] {
        let read = |cx: &Context| format!("{:?}", cx.try_csv::<Typed>(input.path()).collect());
        assert_eq!(read(&cx), read(&unsplit));
    }
});
