//! The `testing` feature passes sound jobs, and catches each kind of unsound one.

use sortless::testing::Checker;
use sortless::{Context, Dataset};

fn pairs(cx: &Context) -> Dataset<'static, (u64, u64)> {
    cx.range(0..200).key_by(|n| n * n % 7)
}

#[track_caller]
fn is_caught<T: std::fmt::Debug>(outcome: sortless::Result<T>, text: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(text), "{error}");
}

#[test]
fn sound_jobs_pass() {
    let check = Checker::new();
    let sums = |cx: &Context| pairs(cx).map_values(|n| n as f64 / 3.0).sum_by_key();
    assert_eq!(check.rows(|cx| Ok(sums(cx).join(pairs(cx)))).unwrap().len(), 200);
    assert_eq!(
        check
            .rows(|cx| Ok(pairs(cx).group_by_key().order_by(|n| n).limit(2).lists()))
            .unwrap()
            .len(),
        4
    );
    assert_eq!(
        check.value(|cx| pairs(cx).values().map(|n| n).task_memory_bytes(1 << 20).sum()).unwrap(),
        19_900
    );
    assert!(check.value(|cx| cx.items([f64::NAN, f64::INFINITY]).collect()).is_ok());
    is_caught(check.tolerance(0.0).rows(|cx| Ok(sums(cx))), "runs differ");
}

#[test]
fn combiners_that_depend_on_order_or_grouping_are_caught() {
    let check = Checker::new();
    is_caught(
        check.rows(|cx| Ok(pairs(cx).reduce_by_key(|last, n| *last = n))),
        "input backwards: it gave (0, 0) for (0, 196)",
    );
    is_caught(
        check.rows(|cx| {
            Ok(pairs(cx).fold_by_key(|| 1, |sum, n| *sum += n, |sum, more| *sum += more))
        }),
        "runs differ",
    );
    is_caught(check.value(|cx| pairs(cx).values().reduce(|count, _| *count += 1)), "runs differ");
}

#[test]
fn orders_that_were_not_promised_are_caught() {
    let check = Checker::new();
    is_caught(
        check.rows(|cx| Ok(pairs(cx).group_by_key().map_values(|values| values.get(0)))),
        "runs differ",
    );
    is_caught(check.rows(|cx| Ok(pairs(cx).values().distinct().limit(3))), "runs differ");
    is_caught(check.rows(|cx| Ok(pairs(cx).values().distinct().order_by(|n| n % 2))), " as row ");
}

#[test]
fn a_failure_is_the_jobs_own_or_a_difference() {
    let check = Checker::new();
    assert_eq!(
        check
            .value(|cx| cx.range(0..1).try_map(|_| Err::<(), _>("no")).count())
            .unwrap_err()
            .to_string(),
        "no"
    );
    let rising = |cx: &Context| {
        Ok(pairs(cx)
            .group_by_key()
            .lists()
            .try_map(|(_, values)| values.iter().is_sorted().then_some(()).ok_or("not rising")))
    };
    is_caught(check.rows(rising), "it failed: not rising");
}
