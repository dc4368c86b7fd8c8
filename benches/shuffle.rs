//! Each of the shuffle's four ideas, against what it replaces.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode};
use serde::{Deserialize, Serialize};
use sortless::{Context, ContextBuilder, Copyable, Serde, Shuffle};
use sortless_core::Config;
use sortless_core::exec::{Job, Runtime};
use sortless_core::key::{ByKey, TypedSortKeys};
use sortless_core::memory::BlockList;
use sortless_core::record::{RowBuffer, RowType, Rows};
use sortless_core::shuffle::merge_runs;

type Pair = (u64, u64);

/// Rows and keys: small and large inputs, with few and many keys.
const SHAPES: [(u64, u64); 5] = [
    (10_000, 100),
    (10_000, 5_000),
    (20_000_000, 100),
    (20_000_000, 500_000),
    (20_000_000, 10_000_000),
];
/// The map outputs that one reducer merges.
const RUNS: usize = 16;

struct Input {
    name: String,
    pairs: Vec<Pair>,
    /// One row for each key.
    unique: Vec<Pair>,
}

/// SplitMix64's finalizer, which scatters numbers one to one.
fn scatter(mut n: u64) -> u64 {
    n = (n ^ (n >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    n = (n ^ (n >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    n ^ (n >> 31)
}

fn time<R>(
    criterion: &mut Criterion,
    group: &str,
    name: String,
    mut job: impl FnMut() -> sortless::Result<R>,
) {
    let mut group = criterion.benchmark_group(group);
    group
        .sampling_mode(SamplingMode::Flat)
        .bench_function(name, |bencher| bencher.iter(|| job().expect("the job runs")));
}

fn context(builder: ContextBuilder) -> Context {
    builder.build().expect("the settings are valid")
}

fn sort_against_no_sort(criterion: &mut Criterion, Input { name, pairs, unique }: &Input) {
    for (side, shuffle) in [("sort-free", Shuffle::Auto), ("sorted", Shuffle::Sort)] {
        let cx = context(Context::builder().shuffle(shuffle));
        time(criterion, "sum", format!("{name}/{side}"), || cx.slice(pairs).sum_by_key().count());
        time(criterion, "join", format!("{name}/{side}"), || {
            cx.slice(pairs).join(cx.slice(unique)).count()
        });
    }
}

fn pipelined_against_barrier(criterion: &mut Criterion, Input { name, pairs, .. }: &Input) {
    for (side, slow_start) in [("pipelined", 0.0), ("barrier", 1.0)] {
        let cx = context(Context::builder().slow_start(slow_start));
        time(criterion, "overlap", format!("{name}/{side}"), || {
            cx.slice(pairs).sum_by_key().count()
        });
        if cx.peak_memory_bytes() > 0 {
            println!(
                "overlap/{name}/{side} peak: {:.1} MiB of blocks\n",
                cx.peak_memory_bytes() as f64 / f64::from(1 << 20)
            );
        }
    }
}

/// One thread merges the runs and reads each row once. Sorting the runs is not timed.
fn byte_merge_against_merge_sort(criterion: &mut Criterion, Input { name, pairs, .. }: &Input) {
    let runtime = Runtime::new(Config::default()).expect("the settings are valid");
    let job = Job::new(runtime.into(), Default::default(), None);
    let mut rows = pairs.clone();
    rows.chunks_mut(pairs.len() / RUNS).for_each(<[Pair]>::sort_unstable);
    let runs = || -> Vec<BlockList> {
        let run = |rows| {
            let mut run = BlockList::default();
            run.push(job.pool(), Rows::new::<Pair>(rows)).expect("there is memory");
            run
        };
        rows.chunks(pairs.len() / RUNS).map(run).collect()
    };
    let mut read = |rows: Rows<'_>| {
        black_box(rows);
        Ok(())
    };
    let (mut group, mut buffer) = (criterion.benchmark_group("merge"), RowBuffer::default());
    group.sampling_mode(SamplingMode::Flat).bench_function(format!("{name}/bytes"), |bencher| {
        let merge = |runs: Vec<BlockList>| {
            runs.into_iter().flat_map(BlockList::into_handles).collect::<BlockList>()
        };
        bencher.iter_batched(
            runs,
            |runs| merge(runs).consume(RowType::of::<Pair>(), &mut buffer, &mut read),
            BatchSize::PerIteration,
        );
    });
    group.bench_function(format!("{name}/merge-sort"), |bencher| {
        bencher.iter_batched(
            runs,
            |runs| merge_runs(&job, runs, &TypedSortKeys::<Pair, _>::new(ByKey), &mut read),
            BatchSize::PerIteration,
        );
    });
}

#[derive(Clone, Copy, Copyable, Serialize, Deserialize)]
struct Trade {
    shares: u32,
    price: f64,
    is_sale: bool,
}

fn copyable_against_serde(criterion: &mut Criterion, Input { name, pairs, unique }: &Input) {
    let cx = context(Context::builder());
    let trade = |n: u64| Trade { shares: n as u32, price: n as f64, is_sale: n.is_multiple_of(2) };
    time(criterion, "record", format!("{name}/copyable"), || {
        let trades = cx.slice(pairs).map(|(key, n)| (key, trade(n)));
        trades.join(cx.slice(unique)).map(|(_, (trade, _))| trade.price).sum()
    });
    time(criterion, "record", format!("{name}/serde"), || {
        let trades =
            cx.slice(pairs).try_map(|(key, n)| Serde::new(&trade(n)).map(|trade| (key, trade)));
        trades
            .join(cx.slice(unique))
            .try_map(|(_, (trade, _))| trade.get().map(|trade| trade.price))
            .sum()
    });
}

fn main() {
    let quick = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(300));
    let mut criterion = quick.measurement_time(Duration::from_secs(1)).configure_from_args();
    for (rows, keys) in SHAPES {
        let input = Input {
            name: format!("{rows} rows, {keys} keys"),
            pairs: (0..rows).map(|n| (scatter(scatter(n) % keys), n % 1000)).collect(),
            unique: (0..keys).map(|n| (scatter(n), n)).collect(),
        };
        sort_against_no_sort(&mut criterion, &input);
        pipelined_against_barrier(&mut criterion, &input);
        byte_merge_against_merge_sort(&mut criterion, &input);
        copyable_against_serde(&mut criterion, &input);
    }
    criterion.final_summary();
}
