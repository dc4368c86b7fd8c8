//! Closures that wait for rayon or for another job.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};

use rayon::prelude::*;
use sortless::{Context, Throttle};

use crate::{run_with_thread_count, run_with_watchdog};

/// Runs `work` as a rayon job, and blocks until it returns.
fn spawn_and_wait(work: impl FnOnce() -> u64 + Send + 'static) -> u64 {
    let (sender, receiver) = mpsc::channel();
    rayon::spawn(move || sender.send(work()).unwrap());
    receiver.recv().unwrap()
}

/// Calls `work` once on every thread of `cx` at the same time, and sums the results.
fn sum_on_every_thread(cx: &Context, threads: usize, work: &(dyn Fn() -> u64 + Sync)) -> u64 {
    let barrier = Barrier::new(threads);
    let results = cx.range(0..threads as u64).map(|_| {
        barrier.wait();
        work()
    });
    results.sum().unwrap()
}

#[test]
fn a_closure_may_wait_for_rayon_jobs() {
    run_with_thread_count(|cx, threads| {
        let scoped = || {
            let (sender, receiver) = mpsc::channel();
            rayon::in_place_scope(|scope| {
                scope.spawn(move |_| sender.send(7).unwrap());
                receiver.recv().unwrap()
            })
        };
        let joined = || <[u64; 2]>::from(rayon::join(|| 3, || 4)).iter().sum();
        let parallel = || (0..7).into_par_iter().map(|_| 1).sum();
        let nested_job = || {
            let cx = cx.clone();
            spawn_and_wait(move || cx.range(0..7).count().unwrap())
        };
        let closures: [&(dyn Fn() -> u64 + Sync); 5] =
            [&|| spawn_and_wait(|| 7), &scoped, &joined, &parallel, &nested_job];
        for work in closures {
            assert_eq!(sum_on_every_thread(cx, threads, work), 7 * threads as u64);
        }
    });
}

#[test]
fn a_throttled_closure_may_run_jobs_under_the_same_throttle() {
    run_with_watchdog(|cx| {
        for capacity in [1, 2] {
            let (throttle, running) = (Throttle::new(capacity), AtomicUsize::new(0));
            let call = |n| {
                assert!(running.fetch_add(1, SeqCst) < capacity);
                std::thread::yield_now();
                running.fetch_sub(1, SeqCst);
                n
            };
            let run_inner = |_| cx.range(0..40).map(call).throttle(&throttle).sum();
            let run_middle = |_| cx.range(0..6).try_map(run_inner).throttle(&throttle).sum();
            let total = cx.range(0..6).try_map(run_middle).throttle(&throttle).sum();
            assert_eq!(total.unwrap(), 6 * 6 * 780);
        }
    });
}

#[test]
fn a_cycle_through_two_throttles_fails_one_job() {
    run_with_watchdog(|cx| {
        let (throttles, barrier) = ([1, 1].map(Throttle::new), Barrier::new(2));
        let run_job = |outer: usize| {
            let nested = cx.range(0..1).try_map(|_| {
                barrier.wait();
                cx.range(0..40).map(|n| n).throttle(&throttles[1 - outer]).sum()
            });
            nested.throttle(&throttles[outer]).sum().map_err(|error| error.to_string())
        };
        let mut outcomes = std::thread::scope(|scope| {
            [0, 1].map(|outer| scope.spawn(move || run_job(outer))).map(|job| job.join().unwrap())
        });
        outcomes.sort();
        assert_eq!(outcomes[0], Ok(780));
        assert!(outcomes[1].as_ref().is_err_and(|it| it.starts_with("deadlock")), "{outcomes:?}");
    });
}

#[test]
fn throttles_that_nest_in_one_order_never_fail() {
    run_with_watchdog(|cx| {
        let [outer, inner] = [3, 1].map(Throttle::new);
        let run_inner = |_| cx.range(0..40).map(|n| n).throttle(&inner).sum();
        assert_eq!(cx.range(0..50).try_map(run_inner).throttle(&outer).sum().unwrap(), 50 * 780);
    });
}

#[test]
fn a_cycle_through_a_throttle_and_a_shared_dataset_fails_one_job() {
    run_with_watchdog(|cx| {
        let (throttle, barrier, calls) = (Throttle::new(1), Barrier::new(2), AtomicUsize::new(0));
        // The first computation meets the other job's closure, which holds the throttle by then.
        let shared =
            cx.range(0..1).map(|_| calls.fetch_add(1, SeqCst) == 0 && barrier.wait().is_leader());
        let shared = shared.map(|_| 1u64).throttle(&throttle);
        let reader = cx.range(0..1).try_map(|_| {
            barrier.wait();
            shared.clone().sum()
        });
        let mut outcomes = std::thread::scope(|scope| {
            let computing = scope.spawn(|| shared.clone().sum());
            [reader.throttle(&throttle).sum(), computing.join().unwrap()]
        })
        .map(|outcome| outcome.map_err(|error| error.to_string()));
        outcomes.sort();
        assert_eq!(outcomes[0], Ok(1));
        assert!(outcomes[1].as_ref().is_err_and(|it| it.starts_with("deadlock")), "{outcomes:?}");
    });
}
