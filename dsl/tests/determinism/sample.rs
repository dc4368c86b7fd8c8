//! One seed gives one sample.

use std::cmp::Reverse;

use sortless::{Context, Dataset};

use crate::settings::{in_each_context, sorted};

type Job = dyn Fn(&Context) -> Vec<u64>;

/// Asserts that `job` returns the same rows in every context, and returns them.
fn assert_same_everywhere(job: &Job) -> Vec<u64> {
    let expected = job(&Context::builder().threads(8).partitions(5).build().unwrap());
    in_each_context(|cx| assert_eq!(job(cx), expected));
    expected
}

/// Asserts that `count` is within five standard deviations of a binomial distribution's mean.
#[track_caller]
fn assert_binomial(count: usize, trials: usize, fraction: f64) {
    let mean = trials as f64 * fraction;
    let deviation = (mean * (1.0 - fraction)).sqrt();
    assert!((count as f64 - mean).abs() < 5.0 * deviation, "{count} of {trials} at {fraction}");
}

/// The numbers below `len` in no order, from a shuffled or a broadcast join.
fn join_numbers(cx: &Context, len: u64) -> Dataset<'static, (u64, (u64, u64))> {
    cx.range(0..len).key_by(|n| n % 100).join(cx.range(0..100).key_by(|n| n))
}

#[test]
fn every_ordered_source_gives_the_same_sample() {
    let directory = tempfile::tempdir().unwrap();
    let (path, numbers) = (directory.path().join("numbers.txt"), Vec::from_iter(0..2000u64));
    std::fs::write(&path, String::from_iter(numbers.iter().map(|n| format!("{n}\n")))).unwrap();
    let expected =
        assert_same_everywhere(&|cx| cx.range(0..2000).sample(0.2, 1).collect().unwrap());
    assert_binomial(expected.len(), 2000, 0.2);
    in_each_context(|cx| {
        let shared = cx.range(0..4000).filter(|n| n < 2000);
        let sources = [
            cx.slice(&numbers),
            cx.items(0..2000),
            cx.lines(&path).map(|line| line.parse::<u64>().unwrap()),
            cx.range(0..700).chain(cx.items(700..2000)),
            cx.range(0..100).flat_map(|n| 20 * n..20 * n + 20),
            cx.range(0..2005).order_by(Reverse).skip(5).map(|n| 1999 - n),
            shared.clone(),
        ];
        for (index, source) in sources.into_iter().enumerate() {
            assert_eq!(source.sample(0.2, 1).collect().unwrap(), expected, "source {index}");
        }
    });
}

#[test]
fn shuffled_rows_give_the_same_sample() {
    let jobs: [&Job; 4] = [
        &|cx| sorted(cx.range(0..1500).distinct().sample(0.3, 2).collect().unwrap()),
        &|cx| sorted(join_numbers(cx, 1500).sample(0.3, 2).map(|row| row.1.0).collect().unwrap()),
        &|cx| sorted(join_numbers(cx, 1500).map(|row| row.1.0).sample(0.3, 2).collect().unwrap()),
        // The last bits of these sums vary, and must not change which keys are kept.
        &|cx| {
            let sums = cx.range(0..6000).map(|n| (n % 1500, 1.0 / (n + 1) as f64)).sum_by_key();
            sorted(sums.sample(0.3, 2).keys().collect().unwrap())
        },
    ];
    for job in jobs {
        assert_binomial(assert_same_everywhere(job).len(), 1500, 0.3);
    }
}

#[test]
fn equal_rows_are_sampled_independently() {
    let jobs: [&Job; 3] = [
        &|cx| cx.range(0..2000).map(|n| n % 2).sample(0.5, 3).collect().unwrap(),
        &|cx| sorted(join_numbers(cx, 2000).map(|row| row.0 % 2).sample(0.5, 3).collect().unwrap()),
        &|cx| {
            let partitioned = join_numbers(cx, 2000).map(|row| (row.0 % 2, ()));
            let partitioned = partitioned.partition_by(2, |key| key as usize);
            partitioned.sample(0.5, 3).keys().collect().unwrap()
        },
    ];
    for job in jobs {
        let sample = assert_same_everywhere(job);
        for value in [0, 1] {
            assert_binomial(sample.iter().filter(|&&row| row == value).count(), 1000, 0.5);
        }
    }
}

#[test]
fn ties_in_a_sort_of_shuffled_rows_do_not_change_the_sample() {
    let sample = assert_same_everywhere(&|cx| {
        let by_residue = join_numbers(cx, 1500).map(|row| row.1.0 % 700).order_by(|n| n % 3);
        let sample = by_residue.sample(0.4, 4).collect().unwrap();
        assert!(sample.is_sorted_by_key(|n| n % 3));
        sorted(sample)
    });
    assert_binomial(sample.len(), 1500, 0.4);
}

#[test]
fn counts_that_outgrow_the_budget_give_the_same_sample() {
    let job = |memory_bytes, threads| {
        let builder = Context::builder().memory_bytes(memory_bytes).threads(threads);
        let cx = builder.block_bytes(1024).split_bytes(8192).build().unwrap();
        let rows = join_numbers(&cx, 200_000).map(|row| row.1.0 % 90_000);
        (sorted(rows.sample(0.1, 5).collect().unwrap()), cx.peak_disk_bytes())
    };
    let ((expected, _), (spilled, disk_bytes)) = (job(1 << 30, 1), job(1 << 20, 3));
    assert_binomial(expected.len(), 200_000, 0.1);
    assert!(disk_bytes > 0);
    assert_eq!(spilled, expected);
}

#[test]
fn other_seeds_and_repeated_samples_are_independent() {
    let cx = Context::new().unwrap();
    let inputs = || [cx.range(0..4000), cx.range(0..4000).distinct()];
    for input in inputs() {
        assert_binomial(input.sample(0.5, 1).sample(0.5, 1).collect().unwrap().len(), 4000, 0.25);
    }
    for (first, second) in inputs().into_iter().zip(inputs()) {
        let union = first.sample(0.5, 1).chain(second.sample(0.5, 2)).distinct();
        assert_binomial(union.collect().unwrap().len(), 4000, 0.75);
    }
}

#[test]
fn a_limit_ends_a_sample_of_an_endless_source() {
    let expected =
        Context::new().unwrap().range(0..1000).sample(0.1, 6).limit(20).collect().unwrap();
    assert_eq!(expected.len(), 20);
    in_each_context(|cx| {
        let failing = cx.range(0..).try_map(|n| if n < 1000 { Ok(n) } else { Err("unneeded row") });
        for source in [cx.range(0..), cx.items(0..), cx.range(0..9).flat_map(|n| n..), failing] {
            assert_eq!(source.sample(0.1, 6).limit(20).collect().unwrap(), expected);
        }
    });
    let cx = Context::new().unwrap();
    assert_eq!(join_numbers(&cx, u64::MAX).sample(0.1, 6).limit(20).count().unwrap(), 20);
}
