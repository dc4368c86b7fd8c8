//! For each rule, a job that triggers it, and a twin that follows the advice and gets none.

use sortless::metrics::Rule;
use sortless::{Context, ContextBuilder, Result, Shuffle};
use tempfile::tempdir;

use crate::metrics::measure;

/// Large is 64 KiB here.
fn small() -> ContextBuilder {
    Context::builder().threads(2).block_bytes(64).split_bytes(4000)
}

fn rules<R>(builder: ContextBuilder, job: impl FnOnce(&Context) -> Result<R>) -> Vec<Rule> {
    let job = measure(builder, job);
    assert_eq!(job.error, None);
    job.advice.iter().map(|advice| advice.rule).collect()
}

#[test]
fn skew() {
    let job = |cx: &Context, keep_missing: bool| {
        let rows = cx.range(0..40_000).key_by(|n| (n % 5 == 0).then_some(n));
        rows.filter(move |(key, _)| keep_missing || key.is_some()).group_by_key().ungroup().count()
    };
    assert_eq!(rules(small(), |cx| job(cx, true)), [Rule::Skew]);
    assert_eq!(rules(small(), |cx| job(cx, false)), []);
}

#[test]
fn repeated_spilling() {
    let (tight, job) =
        (small().memory_bytes(256 << 10), |cx: &Context| cx.range(0..90_000).distinct().count());
    assert_eq!(rules(tight.clone().partitions(2), job), [Rule::RepeatedSpilling]);
    assert_eq!(rules(tight, job), []);
}

#[test]
fn a_budget_far_from_the_need() {
    let job = |bytes| {
        rules(small().memory_bytes(bytes), |cx| cx.range(0..50_000).order_by(|n| !n).collect())
    };
    assert_eq!(job(1 << 30), [Rule::BudgetTooLarge]);
    assert!(job(32 << 10).contains(&Rule::BudgetTooSmall));
    assert_eq!(job(1 << 20), []);
}

#[test]
fn tasks_too_small_or_too_large() {
    let job = |bytes| rules(small().split_bytes(bytes), |cx| cx.range(0..20_000).sum());
    assert_eq!((job(8), job(4000)), (vec![Rule::TasksTooSmall], vec![]));

    struct Table(usize);
    impl sortless::Source for Table {
        type Row = u64;
        fn splits(&self) -> Result<usize, sortless::UserError> {
            Ok(self.0)
        }
        fn read(
            &self,
            _: usize,
            out: &mut sortless::Out<'_, '_, u64>,
        ) -> Result<(), sortless::UserError> {
            out.extend(0..100_000 / self.0 as u64);
            Ok(())
        }
    }
    let job = |splits| rules(small(), |cx| cx.source(Table(splits)).sum());
    assert_eq!((job(1), job(8)), (vec![Rule::TasksTooLarge], vec![]));
}

#[test]
fn an_input_that_cannot_be_split() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let [a, b] = ["a.gz", "b.gz"].map(|name| directory.path().join(name));
    [&a, &b]
        .iter()
        .for_each(|path| cx.range(0..30_000).map(|n| n.to_string()).write_lines(path).unwrap());
    assert_eq!(rules(small(), |cx| cx.lines(&a).count()), [Rule::UnsplittableInput]);
    assert_eq!(rules(small(), |cx| cx.lines([&a, &b]).count()), []);
}

#[test]
fn a_sort_that_nobody_needed() {
    let pairs = |cx: &Context| cx.range(0..900).key_by(|n| n % 9);
    let sorted = |cx: &Context| pairs(cx).order_by(|row| !row.1);
    assert_eq!(
        rules(small(), |cx| sorted(cx).filter(|_| true).sum_by_key().collect()),
        [Rule::NeedlessSort]
    );
    assert_eq!(rules(small(), |cx| sorted(cx).count()), [Rule::NeedlessSort]);
    assert_eq!(
        rules(small().shuffle(Shuffle::Sort), |cx| pairs(cx).sum_by_key().collect()),
        [Rule::NeedlessSort]
    );
    assert_eq!(rules(small(), |cx| pairs(cx).sum_by_key().collect()), []);
    assert_eq!(rules(small(), |cx| sorted(cx).limit(5).sum_by_key().count()), []);
    assert_eq!(rules(small(), |cx| sorted(cx).order_by(|row| row.0).collect()), []);
}

#[test]
fn a_group_that_could_have_been_a_reduce() {
    let pairs = |cx: &Context| cx.range(0..20_000).key_by(|n| n % 500);
    let sums =
        |cx: &Context| pairs(cx).group_by_key().map_values(|all| all.iter().sum::<u64>()).collect();
    let medians = |cx: &Context| {
        pairs(cx).group_by_key().order_by(|n| n).map_values(|all| all.get(20)).collect()
    };
    assert_eq!(rules(small(), sums), [Rule::GroupCouldReduce]);
    assert_eq!(rules(small(), |cx| pairs(cx).sum_by_key().collect()), []);
    assert_eq!(rules(small(), medians), []);
}
