//! Parquet, written and read here. `.ci/interop.py` trades files with DuckDB and Polars.

use sortless::jiff::civil::{Date, DateTime, Time, date, time};
use sortless::jiff::{Timestamp, Unit};
use sortless::{Context, Output, Parquet, Record};
use tempfile::tempdir;

use crate::files::file;
use crate::settings::in_each_context;

#[derive(Clone, Debug, PartialEq, Record)]
struct Trade {
    id: u64,
    note: Option<String>,
    day: Date,
    at: Option<Timestamp>,
    price: f64,
    cents: i128,
}

fn trades() -> Vec<Trade> {
    let trade = |n: u16| Trade {
        id: u64::MAX - u64::from(n),
        note: (n % 3 == 1).then(|| "é".repeat(usize::from(n % 5 * 9))),
        day: date(1000 + n as i16, 1, 2),
        at: (n % 4 < 3)
            .then(|| Timestamp::from_microsecond(i64::from(n) * 999_999_937 - 7e9 as i64).unwrap()),
        price: f64::from(n) / 7.0,
        cents: -i128::from(n) << 90,
    };
    (0..1500).map(trade).collect()
}

#[test]
fn rows_read_back_in_order_and_by_any_of_their_columns() {
    #[derive(Record)]
    struct Few {
        #[record(rename = "PRICE")]
        cost: f64,
    }
    in_each_context(|cx| {
        let (directory, rows) = (tempdir().unwrap(), trades());
        for output in [Output::file, |path| Output::folder(path).part_bytes(9000)] {
            let path = tempfile::tempdir_in(&directory).unwrap().keep().join("a");
            cx.slice(&rows).write_parquet(output(path.clone())).unwrap();
            assert_eq!(cx.parquet::<Trade>(&path).collect().unwrap(), rows);
            assert_eq!(
                cx.parquet::<Few>(&path).map(|few| few.cost).skip(7).limit(1).collect().unwrap(),
                [1.0]
            );
        }
    });
}

#[test]
fn every_encoding_reads_back_over_several_pages() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    for distinct in [1, 300, u64::MAX] {
        let row = |n: u64| {
            let random = (n / 2).wrapping_mul(0x9e37_79b9_7f4a_7c15) % distinct;
            let sparse =
                (n > 100 && n % 7 < 5).then_some((random as i32, random.is_multiple_of(3)));
            (random, n as u32, sparse, format!("{random:017}"), random as f32, None::<i128>)
        };
        let (rows, path) = (Vec::from_iter((0..70_001).map(row)), directory.path().join("a"));
        cx.slice(&rows).write_parquet(&path).unwrap();
        assert!(cx.parquet(&path).collect().is_ok_and(|read| rows == read));
    }
}

#[test]
fn a_null_a_wrong_type_and_a_damaged_file_are_named() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let path = directory.path().join("a.parquet");
    cx.items([Some(1u8), None].map(|n| (n,))).write_parquet(&path).unwrap();
    let errors = [
        (cx.parquet::<u8>(&path).count(), "row 2"),
        (cx.parquet::<Date>(&path).count(), "a field of type `Date` cannot take"),
        (
            cx.parquet::<u8>(file(&directory, "b.parquet", "PAR1 and no more")).count(),
            "b.parquet: it was cut short",
        ),
        (
            cx.parquet::<u8>(file(&directory, "c.parquet", "a,b\n1,2\n")).count(),
            "not a Parquet file",
        ),
        (cx.parquet::<u8>(file(&directory, "d.parquet", "")).count(), "it is empty"),
        (cx.parquet::<(u8, u8)>(&path).count(), "no column for field 2;"),
    ];
    for (outcome, expected) in errors {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "`.ci/interop.py` runs it"]
fn files_are_traded_with_duckdb_and_polars() {
    #[derive(Debug, Default, PartialEq, Record)]
    struct Theirs {
        id: Option<i64>,
        note: Option<String>,
        price: Option<f64>,
        exact: Option<String>,
        day: Option<Date>,
        at: Option<Timestamp>,
        expires: Option<DateTime>,
        amount: Option<f64>,
        token: Option<String>,
    }
    let (cx, directory) =
        (Context::new().unwrap(), std::path::PathBuf::from(std::env::var_os("INTEROP").unwrap()));
    let (day, at) = (Some(date(1969, 2, 3)), "1969-02-03T04:05:06.789012Z".parse().ok());
    let exact = Some("-12345678901234567890.0500".into());
    let expected = [
        Theirs {
            id: Some(-7),
            note: Some("é".into()),
            price: Some(19.99),
            exact,
            day,
            at,
            expires: Some(date(9999, 12, 31).at(23, 59, 59, 0)),
            amount: Some(2805.0),
            token: Some("00112233-4455-6677-8899-aabbccddeeff".into()),
        },
        Theirs::default(),
    ];
    for name in ["duckdb.parquet", "polars.parquet"] {
        assert_eq!(
            cx.parquet::<Theirs>(directory.join(name)).collect().unwrap(),
            expected,
            "{name}"
        );
    }
    cx.slice(&trades()).write_parquet(directory.join("sortless.parquet")).unwrap();

    let precise = cx.items([(Timestamp::constant(1_700_000_000, 123_456_789), time(0, 0, 1, 1))]);
    let settings = Parquet::new().time_unit(Unit::Nanosecond);
    precise.write_parquet_with(directory.join("nanoseconds.parquet"), settings).unwrap();
    let latest = cx.items([(DateTime::MAX, Time::MAX)]);
    let settings = Parquet::new().time_unit(Unit::Millisecond).round_times(true);
    latest.write_parquet_with(directory.join("milliseconds.parquet"), settings).unwrap();
}
