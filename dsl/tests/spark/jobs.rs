//! Operators and actions give what they give locally.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use sortless::{Context, ContextBuilder, Dataset, Metrics, Out, Sink, Source, UserError};

use crate::pipeline::{Both, Mixed, RETRIES, Stands, build, pipelines};
use crate::settings::{seeded, sorted};
use crate::{cluster, fails_with};

/// A context, and the metrics that it has given. On a worker there are none.
fn watched(builder: ContextBuilder) -> (Context, Arc<Mutex<Vec<Metrics>>>) {
    let all = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&all);
    (
        builder
            .on_metrics(move |metrics| seen.lock().unwrap().push(metrics.clone()))
            .build()
            .unwrap(),
        all,
    )
}

pub(crate) fn pipelines_equal_their_models(cx: &Context) {
    fn check<K: Stands>(cx: &Context, runner: &mut TestRunner) {
        let pipeline = pipelines(2).new_tree(runner).unwrap().current();
        let Both { data, rows, ordered } = build::<K>(cx, &pipeline);
        let settled = |rows| if ordered { rows } else { sorted(rows) };
        let found = data.map(|(key, value)| (K::id(key), value)).collect().unwrap();
        assert_eq!(settled(found), settled(rows), "{pipeline:?}");
    }
    let cases = cx
        .once(|| {
            Ok(std::env::var("SORTLESS_TEST_CASES").map_or(Ok(18usize), |cases| cases.parse())?)
        })
        .unwrap();
    let (mut runner, mut strategies) = (TestRunner::new(seeded(1)), BTreeSet::new());
    for case in 0..cases {
        let builder = Context::builder()
            .spark(cluster().task_input_bytes([3000, 1 << 20][case % 2]))
            .retries(RETRIES)
            .block_bytes(100)
            .split_bytes(300);
        let (cx, metrics) = watched(match case % 3 {
            0 => builder.partitions(3),
            1 => builder.memory_bytes(20_000),
            _ => builder,
        });
        check::<String>(&cx, &mut runner);
        check::<Mixed>(&cx, &mut runner);
        let stages = metrics
            .lock()
            .unwrap()
            .drain(..)
            .flat_map(|metrics| metrics.stages)
            .collect::<Vec<_>>();
        strategies.extend(stages.iter().filter_map(|stage| Some(stage.strategy?.to_string())));
    }
    let seen = cx.once(|| Ok(Vec::from_iter(strategies))).unwrap();
    assert!(seen.len() >= 5, "{seen:?}");
}

pub(crate) fn a_loop_decides_on_the_driver(cx: &Context) {
    let halved = cx.counter("halved");
    let (mut numbers, mut rounds) = (cx.range(0..1000).key_by(|n| n % 7), 0);
    while numbers.clone().values().reduce(|most, n| *most = n.max(*most)).unwrap() > Some(60) {
        let so_far = halved.get();
        assert_eq!(so_far, 1000 * rounds);
        let halved = &halved;
        numbers = numbers.map_values(move |n| {
            halved.add(1);
            n / 2 + (so_far - 1000 * rounds)
        });
        rounds += 1;
    }
    assert_eq!(rounds, 5);
    assert_eq!(numbers.values().sum().unwrap(), (0..1000).map(|n| n >> 5).sum::<u64>());
    assert_eq!(halved.get(), 5000);
}

pub(crate) fn limits_stop_early_and_forgive_later_rows(_: &Context) {
    let cx = Context::builder().spark(cluster().task_input_bytes(800)).build().unwrap();
    assert_eq!(
        cx.range(0..).filter(|n| n % 150 == 0).skip(1).limit(3).collect().unwrap(),
        [150, 300, 450]
    );
    let upto = |limit| {
        cx.range(0..1000)
            .try_map(|n| if n < 130 { Ok(n) } else { Err("too far") })
            .limit(limit)
            .sum()
    };
    assert_eq!(upto(130).unwrap(), (0..130).sum::<u64>());
    fails_with(upto(131), "too far");
}

pub(crate) fn samples_and_sums_equal_local_runs(_: &Context) {
    fn join_numbers(cx: &Context) -> Dataset<'static, u64> {
        let joined = cx.range(0..400).key_by(|n| n % 20).join(cx.range(0..20).key_by(|n| n));
        joined.map(|(_, (n, _))| n % 150)
    }
    let jobs: [fn(&Context) -> Dataset<'static, u64>; 6] = [
        |cx| cx.range(0..600).filter(|n| n % 3 > 0).sample(0.5, 1).sample(0.5, 1),
        |cx| cx.range(0..).filter(|n| n % 3 > 0).sample(0.05, 1).limit(20),
        |cx| cx.range(0..200).sample(0.5, 1).chain(cx.range(0..300).sample(0.5, 2)),
        |cx| cx.range(0..400).distinct().sample(0.5, 1).order_by(|n| n),
        |cx| join_numbers(cx).sample(0.5, 1).order_by(|n| n),
        |cx| join_numbers(cx).order_by(|n| n).sample(0.5, 1),
    ];
    let local = Context::new().unwrap();
    let cx = Context::builder().spark(cluster().task_input_bytes(800)).build().unwrap();
    for (index, job) in jobs.into_iter().enumerate() {
        assert_eq!(job(&cx).collect().unwrap(), job(&local).collect().unwrap(), "job {index}");
    }

    // Each task's sum overflows, and the total is 400 times the `offset`.
    let values = |offset| {
        cx.range(0..400).map(move |n| if n < 200 { 1 << 62 } else { -1i64 << 62 } + offset)
    };
    assert_eq!(values(1).sum().unwrap(), 400);
    assert_eq!(values(1).key_by(|_| ()).sum_by_key().collect().unwrap(), [((), 400)]);
    fails_with(values(1 << 60).sum(), "overflowed `i64`");
    fails_with(values(1 << 60).key_by(|_| ()).sum_by_key().count(), "overflowed `i64`");
}

pub(crate) fn much_reaches_the_driver_in_order(_: &Context) {
    let (cx, metrics) = watched(Context::builder().spark(cluster()).memory_bytes(16 << 20));
    let (mut count, mut last) = (0u64, 0);
    let rows =
        cx.range(0..50_000).map(|n| (n * 7919 % 50_000 + 1, vec![n; 100])).order_by(|(key, _)| key);
    rows.for_each(|(key, _)| (count, last) = (count + u64::from(key == last + 1), key)).unwrap();
    let spilled =
        || metrics.lock().unwrap()[0].stages.iter().any(|stage| stage.counts.spilled_bytes > 0);
    assert_eq!(cx.once(|| Ok((count, spilled()))).unwrap(), (50_000, true));
}

pub(crate) fn sources_and_sinks_of_the_users_own(cx: &Context) {
    struct Squares;
    impl Source for Squares {
        type Row = u64;
        fn splits(&self) -> Result<usize, UserError> {
            Ok(5)
        }
        fn read<'a>(&'a self, split: usize, out: &mut Out<'a, '_, u64>) -> Result<(), UserError> {
            out.push(split.pow(2) as u64);
            Ok(())
        }
    }
    struct Text(Mutex<String>);
    impl Sink<u64> for Text {
        type Batch = String;
        type Outcome = String;
        fn add(&self, batch: &mut String, row: u64) -> Result<(), UserError> {
            *batch += &format!("{row} ");
            Ok(())
        }
        fn write(&self, batch: String) -> Result<(), UserError> {
            *self.0.lock().unwrap() += &batch;
            Ok(())
        }
        fn commit(self) -> Result<String, UserError> {
            Ok(self.0.into_inner()?)
        }
    }
    let text = cx.source(Squares).write_to(Text(Mutex::default())).unwrap();
    assert_eq!(cx.range(0..1).map(|_| text.clone()).collect().unwrap(), ["0 1 4 9 16 "]);

    let local = Context::new().unwrap().range(0..4).map(|n| n + 1);
    assert_eq!(local.clone().sum().unwrap(), 10);
    assert_eq!(cx.range(0..0).chain(local).sum().unwrap(), 10);
}

pub(crate) fn metrics_count_every_task(_: &Context) {
    let (cx, metrics) = watched(Context::builder().spark(cluster().task_input_bytes(20_000)));
    assert_eq!(cx.range(0..10_000).map(|n| n % 10).count_by_value().count().unwrap(), 10);
    let figures = cx.once(|| {
        let metrics = &metrics.lock().unwrap()[0];
        assert!(
            sortless::metrics::Report::new(std::slice::from_ref(metrics))
                .to_string()
                .contains("count_by_value")
        );
        Ok(Vec::from_iter(
            metrics.stages.iter().map(|it| (it.tasks, it.shuffled_rows, it.counts.rows_out)),
        ))
    });
    assert_eq!(figures.unwrap(), [(4, 0, 10_000), (2, 10_000, 10)]);
}
