//! Faults with limits and order that other engines have shipped, and what a limit saves.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use sortless::Context;

use crate::settings::in_each_context;

#[test]
fn skip_then_limit_of_a_descending_order() {
    in_each_context(|cx| {
        assert_eq!(cx.range(0..=3).order_by(Reverse).skip(1).limit(2).collect().unwrap(), [2, 1])
    });
}

#[test]
fn the_first_of_a_slice_are_those_of_a_stable_sort() {
    let rows = Vec::from_iter((0..5003u64).map(|at| (at * 7919 % 211, at)));
    let mut sorted = rows.clone();
    sorted.sort_by_key(|row| Reverse(row.0));
    in_each_context(|cx| {
        for n in [1, 30, 600] {
            let first = cx.slice(&rows).order_by(|row| Reverse(row.0)).limit(n).collect();
            assert_eq!(first.unwrap(), sorted[..n]);
        }
    });
}

#[test]
fn a_limit_is_not_moved_past_an_operator_that_adds_rows() {
    in_each_context(|cx| {
        assert_eq!(cx.range(0..100).limit(10).flat_map(|n| [n, n]).limit(50).count().unwrap(), 20);
        assert_eq!(
            cx.range(0..100).order_by(|n| n).filter(|n| n >= 90).limit(2).collect().unwrap(),
            [90, 91]
        );
    });
}

#[test]
fn a_limit_is_applied_before_a_later_join() {
    in_each_context(|cx| {
        let first_two = cx.range(1..=5).order_by(|n| n).limit(2).key_by(|n| n);
        assert_eq!(first_two.join(cx.items([(3u64, ())])).count().unwrap(), 0);
    });
}

#[test]
fn a_limit_ends_endless_sources_and_closures() {
    in_each_context(|cx| {
        assert_eq!(cx.range(0..).filter(|n| n < 3).limit(3).collect().unwrap(), [0, 1, 2]);
        assert_eq!(cx.items(0u64..).skip(5).limit(2).collect().unwrap(), [5, 6]);
        assert_eq!(cx.range(7..99).flat_map(|n| n..).limit(2).collect().unwrap(), [7, 8]);
        assert_eq!(
            cx.range(7..99).emit(|n, out| out.extend(n..)).limit(2).collect().unwrap(),
            [7, 8]
        );
    });
}

#[test]
fn a_limit_stops_the_maps_of_a_join() {
    let cx = Context::new().unwrap();
    let joined = cx.range(0..).key_by(|n| n % 10).join(cx.range(0..10).key_by(|n| n));
    assert_eq!(joined.limit(5).count().unwrap(), 5);
}

#[test]
fn a_limit_of_zero_runs_nothing() {
    let (cx, calls) = (Context::new().unwrap(), AtomicU64::new(0));
    let rows = cx.range(0..9).map(|_| calls.fetch_add(1, SeqCst)).distinct().limit(0).count();
    assert_eq!((rows.unwrap(), calls.into_inner()), (0, 0));
}

#[test]
fn only_an_error_before_the_limit_counts() {
    in_each_context(|cx| {
        let rows = |limit| {
            cx.range(0..5000)
                .try_map(|n| if n < 40 { Ok(n) } else { Err(format!("row {n}")) })
                .limit(limit)
        };
        assert_eq!(rows(40).count().unwrap(), 40);
        assert_eq!(rows(41).count().unwrap_err().to_string(), "row 40");
    });
}

#[test]
fn a_sort_runs_the_closures_before_it_once_for_each_row() {
    in_each_context(|cx| {
        let calls = AtomicU64::new(0);
        let sorted =
            cx.range(0..500).map(|_| calls.fetch_add(1, SeqCst)).order_by(|n| n).collect().unwrap();
        assert_eq!(sorted, (0..500).collect::<Vec<_>>());
    });
}

#[test]
fn a_sort_key_that_changes_loses_no_row() {
    in_each_context(|cx| {
        let calls = AtomicU64::new(0);
        let shuffled = cx
            .range(0..500)
            .order_by(|_| calls.fetch_add(1, SeqCst).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        assert_eq!(
            crate::settings::sorted(shuffled.collect().unwrap()),
            (0..500).collect::<Vec<_>>()
        );
    });
}

#[test]
fn skipping_rows_that_have_no_order_is_refused() {
    let error =
        Context::new().unwrap().range(0..9).distinct().map(|n| n).skip(1).count().unwrap_err();
    let expected = "`skip(1)` needs ordered rows, and `distinct` gives them in no order: call `order_by` before it";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn ranges_reach_both_ends_of_u64() {
    in_each_context(|cx| {
        assert_eq!(cx.range(u64::MAX - 1..).collect().unwrap(), [u64::MAX - 1, u64::MAX]);
        assert_eq!(cx.range(..).limit(2).collect().unwrap(), [0, 1]);
        assert_eq!(cx.range(5..5).count().unwrap(), 0);
    });
}

#[test]
fn a_limit_is_not_moved_into_the_sides_of_a_full_join() {
    in_each_context(|cx| {
        let [up, down] =
            [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]].map(|keys| cx.items(keys).key_by(|n| n));
        let matched = up.full_join(down).limit(2).filter(|(_, (a, b))| a.is_some() && a == b);
        assert_eq!(matched.count().unwrap(), 2);
    });
}

#[test]
fn a_limit_is_not_moved_into_rows_that_are_shared() {
    in_each_context(|cx| {
        let sorted = cx.range(0..900).order_by(Reverse);
        assert_eq!(sorted.clone().limit(1).collect().unwrap(), [899]);
        assert_eq!(sorted.count().unwrap(), 900);
    });
}

#[test]
fn rows_that_are_in_order_but_for_one_are_sorted() {
    let cx = sortless::Context::builder().block_bytes(64).partitions(3).build().unwrap();
    for stray in 0..100 {
        let key = |n: u64| if n == stray { 0 } else { n };
        let mut expected = Vec::from_iter(0..2000);
        expected.sort_by_key(|&n| key(n));
        assert_eq!(cx.range(0..2000).order_by(key).collect().unwrap(), expected);
    }
}
