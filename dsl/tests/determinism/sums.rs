//! An integer sum is its true total if that fits, and otherwise the overflow error.

use std::fmt::Debug;

use sortless::{ErrorKind, Max, Min, Result, Summable};

use crate::settings::{in_each_context, sorted};

/// The sum, or the name of the type that overflowed.
fn to_outcome<T>(result: Result<T>) -> Result<T, &'static str> {
    result.map_err(|error| match error.kind() {
        ErrorKind::Overflow(name) => *name,
        _ => panic!("unexpected error: {error}"),
    })
}

/// Checks `sum` and `sum_by_key` of `values`, with zeros between them so that they are in different tasks.
fn assert_sum<T: Summable + Default + PartialEq + Debug>(values: &[T], expected: Result<T, &str>) {
    let padded = Vec::from_iter(
        values.iter().flat_map(|&value| std::iter::once(value).chain([T::default(); 30])),
    );
    in_each_context(|cx| {
        assert_eq!(to_outcome(cx.slice(&padded).sum()), expected, "sum of {values:?}");
        let by_key = cx.slice(&padded).key_by(|_| 0u8).sum_by_key().collect();
        assert_eq!(to_outcome(by_key), expected.map(|sum| vec![(0, sum)]), "{values:?} by key");
    });
}

#[test]
fn a_signed_sum_overflows_only_if_its_total_does() {
    const MAX: i64 = i64::MAX;
    const MIN: i64 = i64::MIN;
    assert_sum(&[MAX, 1, -1], Ok(MAX));
    assert_sum(&[MIN, -1, 1], Ok(MIN));
    assert_sum(&[MAX, MAX, MAX, MAX, MIN, MIN, MIN, MIN], Ok(-4));
    assert_sum(&[MAX, -1, 2], Err("i64"));
    assert_sum(&[MIN, MIN, MIN, MIN], Err("i64"));
}

#[test]
fn every_part_of_a_tuple_or_array_has_its_own_range() {
    let large = (1u64, i128::MAX, [isize::MIN, isize::MAX]);
    let (step, back) = ((1, 1, [-1, 1]), (1, -1, [1, -1]));
    assert_sum(&[large, step, back], Ok((3, i128::MAX, [isize::MIN, isize::MAX])));
    assert_sum(&[large, (0, 1, [0, 0])], Err("i128"));
    assert_sum(&[large, (0, 0, [-1, 1])], Err("isize"));
    assert_sum(&[large, (u64::MAX, 0, [0, 0])], Err("u64"));
}

#[test]
fn carries_survive_spills_and_a_hot_key() {
    // Each key gets `i64::MAX` twice before it gets the negation twice. Key 0 has half of the rows.
    let row = |n: u64| {
        let (key, round) = (n % 1000 * (n % 2), n / 1000);
        (key as u8, [i64::MAX, i64::MAX, -i64::MAX, 1 - i64::MAX][round as usize])
    };
    let mut totals = std::collections::BTreeMap::<u8, i128>::new();
    (0..4000)
        .map(row)
        .for_each(|(key, value)| *totals.entry(key).or_default() += i128::from(value));
    let expected = Vec::from_iter(totals.into_iter().map(|(key, total)| (key, total as i64)));
    in_each_context(|cx| {
        assert_eq!(sorted(cx.range(0..4000).map(row).sum_by_key().collect().unwrap()), expected);
    });
}

#[test]
fn min_and_max_give_one_form_of_zero_and_nan() {
    let negative_nan = f64::from_bits(0xfff8_0000_0000_0001);
    let groups = [vec![0.0, -0.0], vec![-0.0, 0.0], vec![-0.0], vec![negative_nan, f64::NAN]];
    let rows = groups
        .iter()
        .zip(0u8..)
        .flat_map(|(values, key)| values.iter().map(move |&value| (key, (Min(value), Max(value)))));
    let nan = f64::NAN.abs().to_bits();
    in_each_context(|cx| {
        let extremes = cx.items(rows.clone()).sum_by_key().collect().unwrap();
        let bits =
            extremes.iter().map(|(key, (min, max))| (*key, min.0.to_bits(), max.0.to_bits()));
        assert_eq!(sorted(bits.collect()), [(0, 0, 0), (1, 0, 0), (2, 0, 0), (3, nan, nan)]);
    });
}
