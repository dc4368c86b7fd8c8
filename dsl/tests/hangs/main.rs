//! Jobs that could block for ever. Each runs under a watchdog, so a hang fails its test.

mod cancel;
mod items;
mod nested;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sortless::Context;

const TIMEOUT: Duration = Duration::from_secs(120);
const THREAD_COUNTS: [usize; 3] = [1, 2, 5];

/// Runs `test` with a context of each thread count, and panics if it does not finish.
fn run_with_watchdog(test: fn(&Context)) {
    run_with_thread_count(move |cx, _| test(cx));
}

/// As [`run_with_watchdog`], for a `test` that is also given the thread count.
fn run_with_thread_count(test: impl Fn(&Context, usize) + Copy + Send + 'static) {
    for threads in THREAD_COUNTS {
        let (finished, watchdog) = mpsc::channel::<()>();
        let runner = std::thread::spawn(move || {
            let _finished = finished;
            let builder = Context::builder().threads(threads).block_bytes(256).split_bytes(80);
            test(&builder.memory_bytes(1 << 20).build().unwrap(), threads);
        });
        let outcome = watchdog.recv_timeout(TIMEOUT);
        assert_eq!(outcome, Err(RecvTimeoutError::Disconnected), "a hang on {threads} threads");
        runner.join().unwrap();
    }
}
