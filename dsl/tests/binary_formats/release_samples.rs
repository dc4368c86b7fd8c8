//! Files that sortless 0.1.0 wrote. They are never regenerated: every later version must read them.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};
use sortless::jiff::Timestamp;
use sortless::jiff::civil::{Date, DateTime, Time, date, time};
use sortless::{Context, Dataset, Record, Serde};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Payment {
    Cash,
    Card { last_digits: u16 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u128,
    note: Option<Option<String>>,
    quantities: BTreeMap<(u8, i32), f64>,
    payment: Payment,
    host: Ipv6Addr,
}

/// Postcard stores `[u8; 32]` verbatim, so this type's encoding can start with any bytes.
type Blob = ([u8; 32], Vec<u8>);

#[derive(Record)]
struct SerdeRow {
    order: Serde<Order>,
    blob: Serde<Blob>,
    unit: Serde<()>,
}

fn create_serde_values() -> Vec<(Order, Blob)> {
    let create_value = |n: u8| {
        let order = Order {
            id: u128::MAX >> (40 * n),
            note: [None, Some(None), Some(Some("é,\"\n".into()))][usize::from(n % 3)].clone(),
            quantities: (0..n).map(|key| ((key, -i32::from(n)), f64::from(key) / 3.0)).collect(),
            payment: if n < 2 { Payment::Cash } else { Payment::Card { last_digits: 1234 } },
            host: Ipv6Addr::from_bits(u128::from(n) << 70),
        };
        let digest =
            std::array::from_fn(|index| if index < 11 * usize::from(n) { 0xff } else { n });
        (order, (digest, vec![0xff; 100 * usize::from(n)]))
    };
    (0..4).map(create_value).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Record)]
enum Side {
    Buy,
    Sell,
}

type OtherFields = (bool, char, String, Box<[u8]>, Side);

#[derive(Debug, PartialEq, Record)]
struct ScalarRow {
    numbers: (u8, i16, u32, u64, i128, u128, f32, f64),
    others: Option<OtherFields>,
    date: Date,
    time: Time,
    local: DateTime,
    instant: Timestamp,
}

fn create_scalar_rows() -> Vec<ScalarRow> {
    let create_row = |n: u8| ScalarRow {
        numbers: (
            255 - n,
            i16::MIN + i16::from(n),
            u32::MAX - u32::from(n),
            u64::MAX - u64::from(n),
            -i128::from(n) << 100,
            u128::from(n) << 120,
            [f32::MAX, f32::INFINITY, 0.1][usize::from(n % 3)],
            f64::from(n) / 7.0,
        ),
        others: (n != 1).then(|| {
            let side = if n == 0 { Side::Buy } else { Side::Sell };
            (n > 2, 'é', "ø".repeat(n.into()), [n, 255].into(), side)
        }),
        date: date(-9999 + 4999 * i16::from(n / 2) * 2, 12, 31),
        time: time(23, 59, 59, 999_999_000 - 1000 * i32::from(n)),
        local: date(1 + 2000 * i16::from(n), 2, 3).at(4, 5, 6, 789_012_000),
        instant: Timestamp::from_microsecond((i64::from(n) - 2) * 999_999_999_999_937).unwrap(),
    };
    (0..5).map(create_row).collect()
}

#[test]
fn postcard_values_are_read_from_every_format() {
    let cx = Context::new().unwrap();
    let sources = [
        cx.load::<SerdeRow>("tests/samples/serde-0.1.0.sortless"),
        cx.parquet("tests/samples/serde-0.1.0.parquet"),
        cx.csv("tests/samples/serde-0.1.0.csv"),
        cx.json_lines("tests/samples/serde-0.1.0.jsonl"),
    ];
    for source in sources {
        assert_eq!(deserialize_rows(source), create_serde_values());
    }
}

#[test]
fn postcard_and_tagged_values_can_share_a_file() {
    let (cx, directory) = (Context::new().unwrap(), tempfile::tempdir().unwrap());
    let serialize_row = |(order, blob): &(Order, Blob)| SerdeRow {
        order: Serde::new(order).unwrap(),
        blob: Serde::new(blob).unwrap(),
        unit: Serde::new(&()).unwrap(),
    };
    let mut rows = cx.load::<SerdeRow>("tests/samples/serde-0.1.0.sortless").collect().unwrap();
    rows.extend(create_serde_values().iter().map(serialize_row));
    let expected = Vec::from_iter(create_serde_values().into_iter().chain(create_serde_values()));

    let path = directory.path().join("mixed");
    cx.slice(&rows).save(&path).unwrap();
    assert_eq!(deserialize_rows(cx.load(&path)), expected);
    cx.slice(&rows).write_parquet(&path).unwrap();
    assert_eq!(deserialize_rows(cx.parquet(&path)), expected);
    cx.slice(&rows).write_csv(&path).unwrap();
    assert_eq!(deserialize_rows(cx.csv(&path)), expected);
    cx.slice(&rows).write_json_lines(&path).unwrap();
    assert_eq!(deserialize_rows(cx.json_lines(&path)), expected);
}

fn deserialize_rows(source: Dataset<'_, SerdeRow>) -> Vec<(Order, Blob)> {
    let deserialize_row = |row: &SerdeRow| {
        row.unit.get().unwrap();
        (row.order.get().unwrap(), row.blob.get().unwrap())
    };
    source.collect().unwrap().iter().map(deserialize_row).collect()
}

#[test]
fn every_scalar_type_is_read_from_parquet() {
    let source =
        Context::new().unwrap().parquet::<ScalarRow>("tests/samples/scalars-0.1.0.parquet");
    assert_eq!(source.collect().unwrap(), create_scalar_rows());
}
