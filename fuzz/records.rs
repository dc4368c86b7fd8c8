//! Derived records cross each shuffle unchanged, and as keys they agree with `Eq` and `Ord`.
#![no_main]

use arbitrary::Arbitrary;
use sortless::{Copyable, Key, Record};
use sortless_fuzz::split_at;

#[derive(Arbitrary, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Key)]
enum Row {
    Empty,
    Text(String, i8),
    Bytes(Box<[u8]>, Option<Point>),
    Nested { lists: Vec<Vec<String>>, either: Result<u128, [Point; 2]> },
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Copyable, Key)]
struct Point(i16, char, bool);

libfuzzer_sys::fuzz_target!(|rows: Vec<Row>| {
    let (cx, mut expected) = (split_at(50), rows.clone());
    expected.sort();
    assert_eq!(cx.slice(&rows).order_by_ref(|&row| row.into()).collect().unwrap(), expected);
    expected.dedup();
    let mut distinct = cx.slice(&rows).distinct().collect().unwrap();
    distinct.sort();
    assert_eq!(distinct, expected);
});
