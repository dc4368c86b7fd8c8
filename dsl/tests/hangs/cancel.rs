//! `Cancel` ends every wait. What the job waits for is released only after the job has returned.

use std::sync::{Barrier, mpsc};
use std::time::Duration;

use sortless::{Cancel, Dataset, ErrorKind, Throttle};

use crate::run_with_watchdog;

/// Gives the job time to start waiting. The outcome is the same if it has not.
const CANCEL_DELAY: Duration = Duration::from_millis(50);

fn assert_cancelled(rows: Dataset<'_, u64>) {
    let cancel = Cancel::new();
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(CANCEL_DELAY);
            cancel.cancel();
        });
        rows.cancel_on(&cancel).count().unwrap_err()
    });
    assert!(matches!(error.kind(), ErrorKind::Cancelled), "{error}");
}

/// A closure that meets the test twice: once it has started, and when it may end.
fn block_on(barrier: &Barrier) -> impl Fn(u64) -> u64 + Send + Sync {
    |n| {
        barrier.wait();
        barrier.wait();
        n
    }
}

/// Cancels `waiter` while `holder` is blocked on `barrier`. The holder's job must not be affected.
fn cancel_while_blocked(barrier: &Barrier, holder: Dataset<'_, u64>, waiter: Dataset<'_, u64>) {
    std::thread::scope(|scope| {
        let holder = scope.spawn(|| holder.count());
        barrier.wait();
        assert_cancelled(waiter);
        barrier.wait();
        assert_eq!(holder.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn cancel_ends_the_wait_for_a_clone() {
    run_with_watchdog(|cx| {
        let barrier = Barrier::new(2);
        let shared = cx.range(0..1).map(block_on(&barrier));
        // The limit leaves a cut-off behind, which must not end the wait in place of the `Cancel`.
        cancel_while_blocked(&barrier, shared.clone(), cx.range(0..).limit(1).chain(shared));
    });
}

#[test]
fn cancel_ends_the_wait_for_a_throttle() {
    run_with_watchdog(|cx| {
        let (barrier, throttle) = (Barrier::new(2), Throttle::new(1));
        let holder = cx.range(0..1).map(block_on(&barrier)).throttle(&throttle);
        cancel_while_blocked(&barrier, holder, cx.range(0..99).map(|n| n).throttle(&throttle));
    });
}

#[test]
fn cancel_ends_the_wait_for_task_memory() {
    run_with_watchdog(|cx| {
        let (barrier, bytes) = (Barrier::new(2), 300 << 10);
        let holder = cx.range(0..1).map(block_on(&barrier)).task_memory_bytes(bytes);
        cancel_while_blocked(&barrier, holder, cx.range(0..99).map(|n| n).task_memory_bytes(bytes));
    });
}

#[test]
#[expect(
    clippy::useless_conversion,
    reason = "`items` treats the iterator of a channel separately"
)]
fn cancel_ends_the_wait_for_an_idle_channel() {
    run_with_watchdog(|cx| {
        for sent_count in [0, 100] {
            let [first, second] = [(); 2].map(|()| mpsc::channel());
            (0..sent_count).try_for_each(|n| first.0.send(n).and(second.0.send(n))).unwrap();
            assert_cancelled(cx.items(first.1));
            assert_cancelled(cx.items(second.1.into_iter()).order_by(|n| n));
        }
    });
}

#[test]
fn cancel_stops_a_slow_iterator_at_its_next_item() {
    run_with_watchdog(|cx| {
        let (cancel, mut pulled_count) = (Cancel::new(), 0u64);
        let items = std::iter::from_fn(|| {
            pulled_count += 1;
            if pulled_count == 1003 {
                cancel.cancel();
            }
            Some(pulled_count)
        });
        let error = cx.items(items).cancel_on(&cancel).count().unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Cancelled), "{error}");
        assert_eq!(pulled_count, 1003);
    });
}
