//! The contexts that tests run under.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sortless::{Context, ContextBuilder, Shuffle};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Any settings, with sizes so small that a few rows fill, flush, fold, spill, split and merge.
pub(crate) fn any_settings() -> impl Strategy<Value = ContextBuilder> {
    let shuffle = select(vec![Shuffle::Auto, Shuffle::Auto, Shuffle::Sort]);
    let (blocks, splits) =
        (select(vec![1, 2, 7, 40, 300, 32 << 10]), select(vec![1, 50, 700, 1 << 20]));
    let budgets = prop_oneof![Just(usize::MAX), 1..400usize, 400..100_000usize];
    (
        1..5usize,
        shuffle,
        any::<[bool; 2]>(),
        proptest::option::of(1..20usize),
        blocks,
        splits,
        budgets,
    )
        .prop_map(
            |(
                threads,
                shuffle,
                [pipelined, compress],
                partitions,
                block_bytes,
                split_bytes,
                budget,
            )| {
                let builder = Context::builder()
                    .threads(threads)
                    .shuffle(shuffle)
                    .slow_start(if pipelined { 0.0 } else { 1.0 });
                let builder = builder.block_bytes(block_bytes).split_bytes(split_bytes);
                let builder = builder
                    .memory_bytes(budget)
                    .compress_spill(compress)
                    .retries(usize::from(compress));
                partitions.into_iter().fold(builder, ContextBuilder::partitions)
            },
        )
}

/// Calls `test` under each shuffle, on one thread and on three, with tiny sizes and with the default.
/// No memory or disk may be in use afterwards.
pub(crate) fn in_each_context(test: impl Fn(&Context)) {
    for shuffle in [Shuffle::Auto, Shuffle::Sort] {
        for threads in [1, 3] {
            let builder = Context::builder().shuffle(shuffle).threads(threads);
            for builder in [
                builder.clone().block_bytes(1).split_bytes(1),
                builder.clone().block_bytes(48).split_bytes(200),
                builder.clone().block_bytes(100).split_bytes(500).memory_bytes(20_000),
                builder,
            ] {
                let cx = builder.build().unwrap();
                println!("{cx:?}");
                test(&cx);
                assert_eq!((cx.held_memory_bytes(), cx.held_disk_bytes()), (0, 0));
            }
        }
    }
}

pub(crate) fn sorted<T: Ord>(mut rows: Vec<T>) -> Vec<T> {
    rows.sort();
    rows
}
