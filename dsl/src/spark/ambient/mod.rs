//! Gives workers the ambient inputs that `main` read on the driver: the wall clock, environment
//! variables, and the seeds of `fastrand` and of the standard hash maps.
//!
//! Closures are opaque, so their captured values cannot be compared. The inputs of `main` can be made
//! equal instead, which covers every kind of closure. A *segment* is the code of `main` between two
//! calls into Spark. The driver records a [`Trace`] of each segment, and workers replay it.
//!
//! The system's entropy is not replayed, because keys and nonces must not be sent or reused. A segment
//! that reads it is a [`Violation`]. The monotonic clock is not replayed, because timeouts depend on it.

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static"),
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod interpose;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::connection::failure;
use crate::{Record, Result};

/// Bounds the memory of a trace, which a program also records if it never uses Spark.
const MAX_READS_PER_SEGMENT: usize = 100_000;
/// Each `RandomState` increments its thread's keys, and a worker can match the driver's keys only by
/// advancing. The driver skips this many keys before each segment, so that a worker is never ahead.
const HASH_KEY_SLACK: usize = 256;
/// The maximum number of keys that a worker skips to match the driver's.
const MAX_HASH_KEY_DISTANCE: usize = 1 << 28;

/// The ambient inputs of one segment, in the order that they were read.
#[derive(Record)]
pub(super) struct Trace {
    fastrand_seed: u64,
    /// The entropy that initialised the main thread's `RandomState`.
    hash_keys: Option<[u8; 16]>,
    /// A hash under the last `RandomState` before the segment, if it runs on the main thread.
    hash_fingerprint: Option<u64>,
    /// Seconds and nanoseconds.
    clock_readings: Vec<(i64, i64)>,
    variables: Vec<Variable>,
}

#[derive(Record)]
struct Variable {
    name: Box<[u8]>,
    /// Includes the terminating zero byte.
    value: Option<Box<[u8]>>,
}

impl Trace {
    const EMPTY: Self = Self {
        fastrand_seed: 0,
        hash_keys: None,
        hash_fingerprint: None,
        clock_readings: Vec::new(),
        variables: Vec::new(),
    };
}

/// Why the values in `main` may differ between the driver and a worker.
#[derive(Clone, Copy)]
enum Violation {
    Entropy,
    TooManyReads,
    ClockReadCount,
    HashKeys,
}

struct State {
    is_replaying: bool,
    /// During replay, the trace's lists are reversed, and each read pops an entry.
    trace: Trace,
    /// The thread whose `RandomState` has `hash_keys`.
    main_thread: usize,
    hash_keys: Option<[u8; 16]>,
    /// The first violation. It is never cleared, because any later closure could capture the value.
    violation: Option<Violation>,
}

static STATE: Mutex<State> = Mutex::new(State {
    is_replaying: false,
    trace: Trace::EMPTY,
    main_thread: 0,
    hash_keys: None,
    violation: None,
});
/// The thread that runs the current segment, or zero between segments.
static TRACED_THREAD: AtomicUsize = AtomicUsize::new(0);

fn get_thread_id() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

fn get_next_hash_fingerprint() -> u64 {
    RandomState::new().hash_one(())
}

/// On the driver, starts to record a segment on this thread.
pub(super) fn start_recording() {
    (0..HASH_KEY_SLACK).for_each(|_| _ = RandomState::new());
    let hash_fingerprint = get_next_hash_fingerprint();
    let mut state = STATE.lock();
    let hash_keys = state.hash_keys.filter(|_| state.main_thread == get_thread_id());
    state.trace = Trace {
        fastrand_seed: fastrand::get_seed(),
        hash_keys,
        hash_fingerprint: hash_keys.map(|_| hash_fingerprint),
        ..Trace::EMPTY
    };
    TRACED_THREAD.store(get_thread_id(), Relaxed);
}

/// On a worker, starts to replay `trace` on this thread.
pub(super) fn start_replay(mut trace: Trace) {
    fastrand::seed(trace.fastrand_seed);
    let has_same_hash_keys = trace.hash_fingerprint.is_none_or(|expected| {
        (0..MAX_HASH_KEY_DISTANCE).any(|_| get_next_hash_fingerprint() == expected)
    });
    trace.clock_readings.reverse();
    trace.variables.reverse();
    let mut state = STATE.lock();
    state.is_replaying = true;
    state.trace = trace;
    if !has_same_hash_keys {
        state.violation.get_or_insert(Violation::HashKeys);
    }
    TRACED_THREAD.store(get_thread_id(), Relaxed);
}

/// Ends the current segment, and returns its trace.
pub(super) fn end_segment() -> Trace {
    TRACED_THREAD.store(0, Relaxed);
    let mut state = STATE.lock();
    if state.is_replaying && !state.trace.clock_readings.is_empty() {
        state.violation.get_or_insert(Violation::ClockReadCount);
    }
    std::mem::replace(&mut state.trace, Trace::EMPTY)
}

/// A guard that excludes this thread from the trace until it is dropped. A local job needs one, because
/// the rows that its calling thread processes differ from run to run.
pub(crate) struct Untraced {
    was_traced: bool,
}

impl Untraced {
    pub(crate) fn enter() -> Self {
        Self {
            was_traced: TRACED_THREAD
                .compare_exchange(get_thread_id(), 0, Relaxed, Relaxed)
                .is_ok(),
        }
    }
}

impl Drop for Untraced {
    fn drop(&mut self) {
        if self.was_traced {
            _ = TRACED_THREAD.compare_exchange(0, get_thread_id(), Relaxed, Relaxed);
        }
    }
}

/// Fails if `main` has read an input that this process could not record or replay.
pub(super) fn check_violation() -> Result<()> {
    let cause = match STATE.lock().violation {
        None => return Ok(()),
        Some(Violation::Entropy) => "read random bytes from the system".to_owned(),
        Some(Violation::TooManyReads) => {
            format!("read the clock or the environment over {MAX_READS_PER_SEGMENT} times in a row")
        }
        Some(Violation::ClockReadCount) => {
            "read the clock more or less often on an executor than on the driver".to_owned()
        }
        Some(Violation::HashKeys) => {
            "created more hash maps on an executor than on the driver".to_owned()
        }
    };
    Err(failure(format!(
        "`main` {cause}, so a closure could capture another value on each executor. Move that code \
         into `Context::once` or a closure. If no job depends on it, turn `Spark::check_closures` off"
    )))
}
