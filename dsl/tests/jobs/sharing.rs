//! Jobs that run at once on one context, and the caps on them. A test that would hang fails instead.

use std::sync::{Condvar, Mutex};
use std::thread::scope;
use std::time::Duration;

use proptest::prelude::*;
use sortless::{Cancel, Context, ContextBuilder, Throttle};

use crate::metrics::measure;
use crate::settings::seeded;

fn threads(count: usize) -> ContextBuilder {
    Context::builder().threads(count).block_bytes(256).split_bytes(80)
}

/// The calls that are running now, and the most that have been.
#[derive(Default)]
struct Gauge(Mutex<(usize, usize)>, Condvar);

impl Gauge {
    /// A call that goes on until `ready`, given those two.
    fn call_until(&self, ready: impl Fn(usize, usize) -> bool) {
        let mut calls = self.0.lock().unwrap();
        *calls = (calls.0 + 1, calls.1.max(calls.0 + 1));
        drop(calls);
        self.1.notify_all();
        std::thread::yield_now();
        self.wait(ready);
        self.0.lock().unwrap().0 -= 1;
    }

    fn wait(&self, ready: impl Fn(usize, usize) -> bool) {
        let waited =
            self.1.wait_timeout_while(self.0.lock().unwrap(), Duration::from_secs(60), |calls| {
                !ready(calls.0, calls.1)
            });
        assert!(!waited.unwrap().1.timed_out());
    }

    /// Lets every call that waits for some peak go on.
    fn open(&self) {
        self.0.lock().unwrap().1 = usize::MAX;
        self.1.notify_all();
    }

    fn peak(&self) -> usize {
        self.0.lock().unwrap().1
    }
}

#[test]
fn each_cap_is_reached_and_never_passed() {
    let cx = threads(6).memory_bytes(1 << 20).build().unwrap();
    let ([tasks, calls, admitted], throttle) = (<[Gauge; 3]>::default(), Throttle::new(3));
    let job = |gauge: &'_ Gauge,
               cap: &dyn Fn(sortless::Dataset<'_, ()>) -> sortless::Dataset<'_, ()>,
               most| {
        cap(cx.range(0..3000).map(|_| gauge.call_until(|_, peak| peak >= most))).count().unwrap()
    };
    job(&tasks, &|rows| rows.max_tasks(4), 4);
    // These two hold across jobs.
    scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| job(&calls, &|rows| rows.throttle(&throttle), 3)))
    });
    scope(|scope| {
        (0..3).for_each(|_| {
            _ = scope.spawn(|| job(&admitted, &|rows| rows.task_memory_bytes(150 << 10), 2))
        })
    });
    assert_eq!([tasks, calls, admitted].map(|gauge| gauge.peak()), [4, 3, 2]);
}

#[test]
fn a_cap_that_cannot_be_kept_is_refused_with_the_reason() {
    let cx = threads(2).memory_bytes(1 << 20).build().unwrap();
    let hungry = || cx.range(0..9).map(|n| n).task_memory_bytes(300 << 10);
    let errors = [
        (
            cx.range(0..9).map(|n| n).task_memory_bytes(1 << 20).count(),
            "`memory_bytes` leaves room for",
        ),
        (cx.range(0..9).distinct().throttle(&Throttle::new(1)).count(), "`distinct` is neither"),
        (hungry().try_map(|_| hungry().count()).count(), "cannot wait"),
    ];
    for (outcome, expected) in errors {
        assert!(
            outcome.as_ref().is_err_and(|error| error.to_string().contains(expected)),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_small_job_finishes_in_memory_while_a_large_one_is_held() {
    let (held, sent) = (Gauge::default(), std::sync::mpsc::channel());
    let builder =
        threads(3).memory_bytes(1 << 20).on_metrics(move |job| sent.0.send(job.clone()).unwrap());
    let cx = builder.build().unwrap();
    scope(|scope| {
        // By then it has filled the budget, and it stops on every thread.
        let rows = cx.range(0..120_000).map(|n| {
            if n >= 110_000 {
                held.call_until(|_, peak| peak == usize::MAX);
            }
            n
        });
        let large = scope.spawn(|| rows.key_by(|n| n).group_by_key().lists().count());
        held.wait(|calls, _| calls == 3);
        assert!(cx.held_disk_bytes() > 0);
        assert_eq!(cx.range(0..300).distinct().count().unwrap(), 300);
        assert!(sent.1.recv().unwrap().stages.iter().all(|stage| stage.counts.spilled_bytes == 0));
        held.open();
        assert_eq!(large.join().unwrap().unwrap(), 120_000);
    });
}

#[test]
fn a_second_job_gets_its_share_of_the_threads_and_gives_them_back() {
    let (cx, stop) = (threads(5).build().unwrap(), [Cancel::new(), Cancel::new()]);
    // For each job, the thread that ran each of its tasks.
    let (seen, changed) = (Mutex::new([Vec::new(), Vec::new()]), Condvar::new());
    let run = |job: usize| {
        let note = |n: u64| {
            if n.is_multiple_of(10) {
                seen.lock().unwrap()[job].push(std::thread::current().id());
                changed.notify_all();
                std::thread::yield_now();
            }
        };
        cx.range(0..).map(note).cancel_on(&stop[job]).count().unwrap_err()
    };
    let await_threads = |job: usize, count: usize| {
        let mut seen = seen.lock().unwrap();
        seen[job].clear();
        let lacks = |seen: &mut [Vec<_>; 2]| {
            seen[job].iter().rev().take(200).collect::<std::collections::HashSet<_>>().len() < count
        };
        changed
            .wait_timeout_while(seen, Duration::from_secs(60), lacks)
            .is_ok_and(|(_, waited)| !waited.timed_out())
    };
    let reached = scope(|scope| {
        scope.spawn(|| run(0));
        let alone = await_threads(0, 5);
        scope.spawn(|| run(1));
        let shared = await_threads(1, 3);
        stop[0].cancel();
        let alone_again = await_threads(1, 5);
        stop[1].cancel();
        [alone, shared, alone_again]
    });
    assert_eq!(reached, [true; 3]);
}

#[test]
fn slow_start_holds_reducers_back_until_that_share_of_the_maps_has_ended() {
    let first_reduce = |share| {
        let builder = Context::builder()
            .threads(1)
            .block_bytes(64)
            .split_bytes(8000)
            .partitions(8)
            .slow_start(share);
        let job = measure(builder, |cx| cx.range(0..100_000).map(|n| n % 2000).distinct().count());
        let mut maps = job.tasks.iter().filter(|task| task.stage == 1);
        maps.position(|task| task.phases.seconds(sortless::metrics::Phase::Reduce) > 0.0)
    };
    assert!(first_reduce(0.0).expect("a reducer starts while maps run") < 10);
    assert_eq!([0.5, 1.0].map(first_reduce), [Some(50), None]);
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Each job passes two throttles in either order, into operators whose tasks wait for each other.
    #[test]
    fn no_mix_of_caps_deadlocks_or_loses_a_row(
        count in 1..6usize,
        jobs in prop::collection::vec((any::<[bool; 2]>(), 1..6usize, [0..20_000usize, 0..20_000], 0..3u8), 1..5),
    ) {
        let (cx, throttles) = (threads(count).block_bytes(32).memory_bytes(128 << 10).build().unwrap(), [1, 2].map(Throttle::new));
        let (send, results) = std::sync::mpsc::channel();
        for &(order, tasks, bytes, shape) in &jobs {
            let (cx, send, [a, b]) = (cx.clone(), send.clone(), order.map(|at| throttles[usize::from(at)].clone()));
            std::thread::spawn(move || {
                let rows = cx.range(0..2000).emit(|n, out| out.extend([n, n])).throttle(&a).task_memory_bytes(bytes[0]);
                let rows = rows.map(|n| (n, 1u64)).throttle(&b).task_memory_bytes(bytes[1]).max_tasks(tasks);
                let rows = match shape {
                    0 => rows.skip(1).chain(cx.items([(0, 1)])),
                    1 => rows.sum_by_key().order_by(|row| row.0),
                    _ => rows.right_join(cx.range(0..2000).key_by(|n| n)).map_values(|(one, _)| one.unwrap_or(0)),
                };
                let mut total = 0;
                send.send(rows.for_each(|row| total += row.1).map(|()| total).ok())
            });
        }
        for _ in &jobs {
            prop_assert_eq!(results.recv_timeout(Duration::from_secs(60)), Ok(Some(4000)));
        }
    }
}
