//! What a job says about itself.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use sortless::metrics::Strategy;
use sortless::metrics::{Phase, Report};
use sortless::{Context, ContextBuilder, Metrics, Result};
use tempfile::tempdir;

use crate::files::file;

/// The metrics of the last action of `job`.
pub(crate) fn measure<R>(
    builder: ContextBuilder,
    job: impl FnOnce(&Context) -> Result<R>,
) -> Metrics {
    let (send, metrics) = mpsc::channel();
    _ = job(&builder.on_metrics(move |action| send.send(action.clone()).unwrap()).build().unwrap());
    metrics.try_iter().last().unwrap()
}

#[test]
fn each_stage_has_its_rows_and_its_tasks_add_up_to_them() {
    for threads in [1, 3] {
        let builder = Context::builder().threads(threads).block_bytes(256).split_bytes(4000);
        let job = measure(builder, |cx| {
            let (seen, even) = (cx.counter("seen"), cx.range(0..50).map(|n| (2 * n, ())));
            let pairs = cx.range(0..9000).filter(move |n| {
                seen.add(1);
                n % 3 > 0
            });
            pairs.map(|n| (n % 100, n)).sum_by_key().semi_join(even).order_by(|row| row.1).collect()
        });
        let rows: Vec<_> = job
            .stages
            .iter()
            .map(|stage| (stage.shuffled_rows, stage.counts.rows_in, stage.counts.rows_out))
            .collect();
        assert_eq!(
            rows,
            [(0, 9000, 6000), (6000, 100, 100), (0, 50, 50), (150, 50, 50), (50, 50, 50)]
        );
        let [maps, sums, ..] = &job.stages[..] else { unreachable!() };
        assert_eq!((maps.counts.bytes_in, maps.counts.bytes_out, maps.tasks), (72_000, 96_000, 18));
        assert_eq!(
            (job.input_bytes(), job.counters["seen"], sums.strategy),
            (72_400, 9000, Some(Strategy::Shuffled))
        );
        let partials = sums.partition_bytes.iter().sum::<u64>() / 16;
        assert_eq!(sums.combiner_hit_rate, Some((6000 - partials) as f64 / 6000.0));

        let tasks = job.tasks.iter().filter(|task| task.stage == 1);
        assert_eq!(tasks.map(|task| task.counts.rows_out).sum::<u64>(), 6000);
        assert!(job.tasks.iter().all(|task| task.thread < threads
            && task.start <= task.end
            && task.end <= job.seconds));
        assert!(
            job.to_string()
                .contains("\n  9,000 rows in (70.3 KiB), 6,000 out (93.8 KiB)\n  18 tasks: "),
            "{job}"
        );
        assert_eq!(serde_json::to_value(&job).unwrap()["stages"][1]["shuffled_rows"], 6000);
    }
}

#[test]
fn spills_retries_and_reducers_among_the_maps_are_counted() {
    let builder = Context::builder().threads(2).block_bytes(64).partitions(8).retries(1);
    let (failed, keys) = (AtomicBool::new(false), 2000);
    let job = |cx: &Context| {
        let flaky = |n| if failed.swap(true, SeqCst) { Ok(n % keys) } else { Err("once") };
        cx.range(0..100_000).try_map(flaky).distinct().count()
    };
    let (roomy, tight) = (measure(builder.clone(), job), measure(builder.memory_bytes(8000), job));
    let (maps, spilled) = (&roomy.stages[0], tight.stages[0].counts.spilled_bytes);
    assert_eq!(
        (maps.counts.retries, maps.counts.rows_out, maps.counts.spilled_bytes),
        (1, 100_000, 0)
    );
    assert!(maps.phases.seconds(Phase::Reduce) > 0.0 && roomy.peak_memory_bytes >= 8 * keys);
    assert!(
        spilled > 8 * keys
            && tight.peak_disk_bytes > 0
            && tight.stages[0].phases.seconds(Phase::Spill) > 0.0
    );
}

#[test]
fn very_many_tasks_take_a_bounded_number_of_records() {
    let job = measure(Context::builder().split_bytes(8), |cx| cx.range(0..50_000).count());
    assert!((2000..9000).contains(&job.tasks.len()));
    assert_eq!(job.tasks.iter().map(|task| task.tasks).sum::<u64>(), 50_000);
}

#[test]
fn a_job_that_a_closure_starts_is_not_counted_in_the_outer_one() {
    let inner = Context::builder().memory_bytes(2000).block_bytes(64).build().unwrap();
    let job = measure(Context::builder(), |cx| {
        cx.range(0..3).try_map(|_| inner.range(0..900).distinct().count()).sum()
    });
    assert_eq!((job.stages[0].counts.rows_in, job.stages[0].counts.spilled_bytes), (3, 0));
    assert!(inner.peak_disk_bytes() > 0);
}

#[test]
fn progress_names_the_stage_and_its_tasks() {
    let (send, seen) = mpsc::channel();
    let builder = Context::builder()
        .threads(1)
        .split_bytes(800)
        .on_progress(move |now| send.send(*now).unwrap());
    builder.build().unwrap().range(0..1000).distinct().count().unwrap();
    let first = seen.recv().unwrap();
    assert_eq!((first.stage, first.stages, first.tasks_done, first.tasks), (1, 2, 1, Some(10)));
}

#[test]
fn a_subscriber_gets_a_span_for_each_task_on_every_thread() {
    let log = Arc::new(tempfile::NamedTempFile::new().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE)
        .with_writer(Mutex::new(log.reopen().unwrap()));
    let cx = Context::builder().threads(3).split_bytes(800).build().unwrap();
    tracing::subscriber::with_default(subscriber.finish(), || cx.range(0..5000).count().unwrap());
    let log = std::fs::read_to_string(log.path()).unwrap();
    let is_task = |line: &&str| {
        line.contains(r#"job{action="count" stages=1}:stage"#) && line.contains("rows_in=100 ")
    };
    assert_eq!(log.lines().filter(is_task).count(), 50, "{log}");
}

#[test]
fn labels_paths_and_errors_stay_text_in_a_report() {
    let (directory, hostile) = (tempdir().unwrap(), "<script>&\"'<img src=x>");
    let path = file(&directory, hostile, "a\nb\n");
    let good = measure(Context::builder(), |cx| {
        cx.counter(hostile).add(1);
        cx.lines(&path).label(hostile).order_by(|line| line.len()).label(hostile).count()
    });
    let bad =
        measure(Context::builder(), |cx| cx.range(0..1).try_map(|_| Err::<u8, _>(hostile)).count());
    assert_eq!((good.advice.len(), bad.error.as_deref()), (1, Some(hostile)));
    let page = Report::new(&[good, bad]).to_string();
    assert!(page.contains("&lt;script&gt;&amp;") && page.matches("<svg").count() >= 6);
    assert!(["<script", "<img", "http", "NaN"].iter().all(|part| !page.contains(part)));
}
