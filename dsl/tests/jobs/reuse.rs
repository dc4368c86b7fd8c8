//! Shared rows, remembered partitions, loops, and what a join chooses.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use sortless::metrics::{Side, Strategy};
use sortless::{Context, Dataset};

use crate::settings::in_each_context;

/// What the keyed operators of `job`'s last action chose, where 512 pairs are no longer small.
fn chosen(job: impl FnOnce(&Context) -> sortless::Result<u64>) -> Vec<Strategy> {
    let last = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&last);
    let builder = Context::builder().block_bytes(64).split_bytes(1000).partitions(8);
    let builder = builder.on_metrics(move |metrics| {
        *seen.lock().unwrap() = metrics.stages.iter().filter_map(|stage| stage.strategy).collect()
    });
    job(&builder.build().unwrap()).unwrap();
    last.lock().unwrap().clone()
}

fn pairs(cx: &Context, rows: u64) -> Dataset<'static, (u64, u64)> {
    cx.range(0..rows).key_by(|n| n)
}

#[test]
fn a_join_shares_a_small_side_and_filters_a_large_one() {
    let join = |left, right| chosen(|cx| pairs(cx, left).join(pairs(cx, right)).count());
    assert_eq!(join(10, 9000), [Strategy::SharedTable(Side::Left)]);
    assert_eq!(join(9000, 10), [Strategy::SharedTable(Side::Right)]);
    assert_eq!(join(9000, 8000), [Strategy::Shuffled]);

    let sparse = chosen(|cx| {
        pairs(cx, 900)
            .map(|(n, _)| (50 * n, ()))
            .chain(pairs(cx, 900).map(|(n, _)| (!n, ())))
            .join(pairs(cx, 45_000))
            .count()
    });
    assert_eq!(sparse, [Strategy::Filtered(Side::Right)]);
}

#[test]
fn a_partitioning_survives_filter_map_values_clone_and_keyed_operators() {
    use Strategy::*;
    let sums = |cx: &Context| pairs(cx, 9000).sum_by_key();
    let kept = chosen(|cx| {
        let sums = sums(cx).filter(|(n, _)| n > 5).map_values(|n| n + 1);
        sums.clone().join(sums).count_by_key().group_by_key().lists().count()
    });
    assert_eq!(kept, [Shuffled, InPlace, InPlace, InPlace]);
    assert_eq!(chosen(|cx| sums(cx).map(|row| row).count_by_key().count()), [Shuffled; 2]);
    assert_eq!(
        chosen(|cx| sums(cx).join(pairs(cx, 8000)).count()),
        [Shuffled, ShuffledOnly(Side::Right)]
    );
    assert_eq!(
        chosen(|cx| pairs(cx, 9000).join(pairs(cx, 8000)).count_by_key().count()),
        [Shuffled, InPlace]
    );
}

#[test]
fn what_a_loop_does_not_change_is_partitioned_once() {
    for (fixed, changing) in [(9000, 2000), (2000, 9000)] {
        let second_round = chosen(|cx| {
            let fixed = pairs(cx, fixed);
            fixed.clone().left_join(pairs(cx, changing)).count()?;
            fixed.clone().full_join(pairs(cx, changing)).count()
        });
        assert_eq!(second_round, [Strategy::ShuffledOnly(Side::Right)]);
    }
}

#[test]
fn a_counter_counts_each_row_once_though_the_rows_are_shared_and_sorted() {
    in_each_context(|cx| {
        let seen = cx.counter("seen");
        let rows = cx.range(0..900).map(|n| {
            seen.add(1);
            n
        });
        assert_eq!(rows.clone().order_by(|n| n).chain(rows.clone()).count().unwrap(), 1800);
        assert_eq!((rows.count().unwrap(), cx.counter("seen").get()), (900, 900));
    });
}

#[test]
fn every_reader_of_a_shared_float_sum_gets_one_value() {
    let cx = Context::builder().threads(3).split_bytes(64).build().unwrap();
    let sum = cx.range(1..9000).map(|n| ((), 1.0 / n as f64)).sum_by_key().values();
    let read = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| sum.clone().collect().unwrap()))
            .map(|reader| reader.join().unwrap())
    });
    assert!(read.iter().all(|one| *one == read[0]));
}

#[test]
fn a_shared_dataset_that_failed_runs_again_or_says_why_not() {
    let (cx, broken) = (Context::new().unwrap(), AtomicBool::new(true));
    let check = |n| if broken.load(SeqCst) { Err("broken") } else { Ok(n) };
    let (from_range, from_iterator) =
        (cx.range(0..9).try_map(check), cx.items(0..9u64).try_map(check));
    assert!(from_range.clone().count().is_err() && from_iterator.clone().count().is_err());
    broken.store(false, SeqCst);
    assert_eq!(from_range.count().unwrap(), 9);
    assert!(from_iterator.count().unwrap_err().to_string().contains("used up"));
}

#[test]
fn a_thousand_rounds_grow_neither_the_plan_nor_the_memory() {
    let cx = Context::new().unwrap();
    let (fixed, mut state, mut sizes) = (pairs(&cx, 50), pairs(&cx, 50), Vec::new());
    for round in 1..=1000 {
        state = state.join(fixed.clone()).map_values(|(sum, n)| sum + n).sum_by_key();
        assert_eq!(state.clone().values().sum().unwrap(), (round + 1) * 49 * 25);
        sizes.push((state.explain().unwrap().to_string(), cx.held_memory_bytes()));
    }
    assert_eq!(sizes[999], sizes[9]);
}

#[test]
fn a_very_deep_plan_is_planned_run_and_dropped() {
    let cx = Context::new().unwrap();
    let row_wise = || (0..20_000).fold(cx.range(0..9), |rows, _| rows.map(|n| n + 1));
    assert_eq!(row_wise().sum().unwrap(), 36 + 9 * 20_000);
    drop(row_wise());
    let keyed = (0..1000).fold(pairs(&cx, 9), |rows, _| rows.semi_join(pairs(&cx, 9)).sum_by_key());
    assert_eq!(keyed.count().unwrap(), 9);
    let shared = (0..2000).fold(pairs(&cx, 9), |rows, _| rows.clone().semi_join(rows));
    assert_eq!(shared.count().unwrap(), 9);
}
