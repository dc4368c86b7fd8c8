//! The unhappy endings. Each frees its memory, which `in_each_context` checks.

use std::num::ParseIntError;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;
use sortless::{Context, Dataset, ErrorKind, Result};

use crate::settings::in_each_context;

/// A job in which `check` sees each number at one of these places.
const PLACES: usize = 7;

fn job_with<'env>(
    cx: &Context,
    place: usize,
    check: impl Fn(u64) -> Result<(), &'static str> + Copy + Send + Sync + 'env,
) -> Result<()> {
    let at = |here, rows: Dataset<'env, u64>| {
        rows.try_filter(move |n| if here == place { check(n).map(|()| true) } else { Ok(true) })
    };
    let (left, right) = (at(0, cx.range(0..3000)).skip(1), at(1, cx.items(0..1000u64)));
    let joined = at(2, left.key_by(|n| n % 1000).join(right.key_by(|n| n)).map(|(n, _)| n));
    let ordered = at(4, at(3, joined.distinct()).order_by(|n| n));
    at(5, ordered.limit(900)).try_for_each(|n| if place == 6 { check(n) } else { Ok(()) })
}

#[test]
fn an_error_anywhere_reaches_the_caller_and_the_context_goes_on() {
    in_each_context(|cx| {
        for place in 0..PLACES {
            let error = job_with(cx, place, |n| if n == 700 { Err("bad row") } else { Ok(()) })
                .unwrap_err();
            assert_eq!((error.to_string().as_str(), cx.held_memory_bytes()), ("bad row", 0));
        }
        job_with(cx, 0, |_| Ok(())).unwrap();
    });
}

#[test]
fn a_panic_anywhere_reaches_the_caller_and_the_context_goes_on() {
    in_each_context(|cx| {
        for place in 0..PLACES {
            let check = |n| if n == 700 { std::panic::resume_unwind(Box::new(n)) } else { Ok(()) };
            let payload =
                catch_unwind(AssertUnwindSafe(|| job_with(cx, place, check))).unwrap_err();
            assert_eq!((payload.downcast_ref(), cx.held_memory_bytes()), (Some(&700u64), 0));
        }
        job_with(cx, 0, |_| Ok(())).unwrap();
    });
}

#[test]
fn an_error_stops_other_threads_that_would_never_end() {
    let cx = Context::builder().threads(3).build().unwrap();
    let endless = cx.range(0..3).try_flat_map(|n| if n == 2 { Err("stop") } else { Ok(0u64..) });
    assert_eq!(endless.filter(|_| false).count().unwrap_err().to_string(), "stop");
}

#[test]
fn a_users_error_can_be_taken_back_out() {
    let cx = Context::new().unwrap();
    let error = cx
        .items(["x".to_owned()])
        .try_filter_map(|text| text.parse::<u8>().map(Some))
        .count()
        .unwrap_err();
    assert!(error.downcast_ref::<ParseIntError>().is_some());
    assert_eq!(format!("{:#}", anyhow::Error::from(error)), "invalid digit found in string");
}

#[test]
fn overflow_is_an_error() {
    in_each_context(|cx| {
        let halves = || cx.range(0..2).map(|_| ((), 1u64 << 63));
        for error in [halves().sum_by_key().count(), halves().map(|((), half)| half).sum()]
            .map(Result::unwrap_err)
        {
            assert!(matches!(error.kind(), ErrorKind::Overflow("u64")), "{error}");
        }
    });
}

#[test]
fn a_setting_of_zero_is_refused_by_name() {
    let error = Context::builder().threads(0).build().unwrap_err().to_string();
    assert!(error.starts_with("`threads` is 0, and must be from 1 to "), "{error}");
}

#[test]
fn a_closure_may_use_rayon_or_run_another_job() {
    for threads in [1, 2, 4] {
        let cx = Context::builder().threads(threads).block_bytes(8).split_bytes(8).build().unwrap();
        let inner = |n| {
            cx.range(0..n).key_by(|n| n % 3).count_by_key().map(|(_, count)| count).sum().unwrap()
        };
        let outer = cx
            .range(0..200)
            .map(|n| inner(n) + (0..4).into_par_iter().map(|_| inner(n)).sum::<u64>());
        let mut expected = (0..200).map(|n| 5 * n);
        outer.for_each(|n| assert_eq!(Some(n), expected.next())).unwrap();
        assert_eq!(expected.next(), None);
    }
}
