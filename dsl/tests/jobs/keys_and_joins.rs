//! Faults with keys and joins that other engines have shipped.

use sortless::Context;

use crate::claims::{REMAINING_HASHES, Watched};
use crate::settings::{in_each_context, sorted};

#[test]
fn zeros_are_one_key_and_so_are_nans() {
    let floats = [0.0, -0.0, f64::NAN, f64::from_bits(0xfff8_0000_0000_0001)];
    in_each_context(|cx| {
        assert_eq!(cx.slice(&floats).count_by_value().map(|(_, n)| n).collect().unwrap(), [2, 2]);
        let in_tuples = || {
            cx.slice(&floats)
                .key_by(|x| ("long enough to leave the table".to_owned(), x as f32, vec![x]))
        };
        assert_eq!(in_tuples().count_by_key().map(|(_, n)| n).collect().unwrap(), [2, 2]);
        assert_eq!(in_tuples().join(in_tuples()).count().unwrap(), 8);
    });
}

#[test]
fn none_joins_none_under_every_strategy() {
    in_each_context(|cx| {
        // Rows that match nothing make either side, or both, too large to share.
        for (left_extra, right_extra) in [(0, 0), (900, 0), (0, 900), (900, 2000), (2000, 900)] {
            let left = [Some(1), None]
                .into_iter()
                .chain((0..left_extra).map(|n| Some(-1 - n)))
                .zip(0u32..);
            let right = [None, Some(1)]
                .into_iter()
                .chain((0..right_extra).map(|n| Some(2 + n)))
                .zip(0u32..);
            let joined = cx.items(left).join(cx.items(right)).collect().unwrap();
            assert_eq!(sorted(joined), [(None, (1, 0)), (Some(1), (0, 1))]);
        }
    });
}

#[test]
fn a_key_that_repeats_on_both_sides_gives_every_pair() {
    in_each_context(|cx| {
        let joined = cx.range(0..700).key_by(|_| ()).join(cx.range(0..40).key_by(|_| ()));
        assert_eq!(
            joined.map(|((), (a, b))| (1u64, a * b)).sum().unwrap(),
            (700 * 40, 699 * 350 * 39 * 20)
        );
    });
}

/// A partition that outgrows its table is split again. If that split reused hash bits, it would separate
/// no keys, and the work would not be bounded. `kernels` bounds the probe lengths within one table.
#[test]
fn keys_in_one_tables_order_take_bounded_work_in_the_next() {
    const MAX_HASHES_PER_ROW: u64 = 24;
    for partitions in [1, 256, 8192] {
        let builder = Context::builder().threads(1).partitions(partitions).block_bytes(1024);
        let cx = builder.memory_bytes(1 << 20).build().unwrap();
        for row_count in [10_000, 100_000] {
            REMAINING_HASHES.set(MAX_HASHES_PER_ROW * row_count);
            let keys = cx.range(0..row_count).map(Watched).distinct().distinct();
            assert_eq!(keys.count().unwrap(), row_count);
            let hashes_per_row = MAX_HASHES_PER_ROW - REMAINING_HASHES.get() / row_count;
            println!("{partitions} partitions, {row_count} rows: {hashes_per_row} hashes per row");
            assert!(hashes_per_row >= 4, "each `distinct` partitions a key and looks it up");
        }
    }
}

#[test]
fn a_row_larger_than_every_buffer_crosses_each_shuffle() {
    let rows = ["a".repeat(900 << 10), "b".to_owned(), "a".repeat(900 << 10)];
    in_each_context(|cx| {
        let counts = cx.slice(&rows).count_by_value().order_by_ref(|&(row, _)| row.into());
        assert_eq!(
            counts.map(|(row, n)| (row.len(), n)).collect().unwrap(),
            [(900 << 10, 2), (1, 1)]
        );
    });
}

#[test]
fn a_left_join_with_a_hot_key_gives_each_unmatched_row_once() {
    in_each_context(|cx| {
        let hot = || cx.range(0..3000).key_by(|n| if n % 3 == 0 { n } else { 1 });
        let others = || cx.range(0..900).key_by(|n| 3 * n + 1);
        assert_eq!(
            hot().left_join(others()).filter(|(_, (_, other))| other.is_none()).count().unwrap(),
            1000
        );
        assert_eq!(
            others().left_join(hot()).filter(|(_, (_, other))| other.is_none()).count().unwrap(),
            899
        );
    });
}

#[test]
fn several_aggregates_take_one_pass() {
    use sortless::{Max, Min};
    in_each_context(|cx| {
        let values = cx.items([2.0, f64::NAN, -1.0]).map(|x| ((), (1u64, Min(x), Max(x))));
        let (count, least, most) = values.sum_by_key().values().collect().unwrap()[0];
        assert!((count, least) == (3, Min(-1.0)) && most.0.is_nan());
    });
}

#[test]
fn a_partitioner_that_strays_is_refused() {
    let error = Context::new()
        .unwrap()
        .range(0..4)
        .key_by(|n| n)
        .partition_by(3, |n| n as usize)
        .count()
        .unwrap_err();
    assert!(error.to_string().ends_with("numbered from 0, and its closure chose 3"), "{error}");
}
