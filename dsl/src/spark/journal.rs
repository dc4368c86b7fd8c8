//! A log of the outcome of every driver step, for workers to replay. It is process-wide, because a worker
//! must replay all the contexts that precede the one whose tasks it runs.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::ambient::{self, Trace};
use super::connection::{decode, encode, failure, write_bytes};
use super::fault::SerializedError;
use super::worker::{Serve, Worker};
use crate::context::Counters;
use crate::{Error, ErrorKind, Record, Result};

/// The suffix of every error message about a replay that diverged from the driver.
pub(super) const ADVICE: &str = "Each executor runs `main` again, and must come to the same jobs: put whatever may \
    differ there, such as a file, a process ID or a measured duration, in `Context::once`";

/// Written instead of an [`Entry`] to indicate that the value is a [`Trace`].
const TRACE_ENTRY: &[u8] = b"";

static HAS_READ_TRACE: AtomicBool = AtomicBool::new(false);
static JOURNAL: Mutex<Journal> =
    Mutex::new(Journal { steps: 0, closure_hash: 0, file: None, len: 0 });

struct Journal {
    steps: u64,
    /// A hash of the closures that have been planned so far.
    closure_hash: u64,
    /// On the driver, the entries in the wire format that workers read.
    file: Option<File>,
    len: u64,
}

#[derive(Record)]
struct Entry {
    what: String,
    closure_hash: u64,
    counts: Vec<(String, u64)>,
    /// `None` if the step succeeded, in which case its value follows the entry.
    fault: Option<SerializedError>,
}

/// Adds an operator's closure type to the journal's hash. Plans with equal text may have different closures.
pub(super) fn record_closure(closure_type: std::any::TypeId) {
    let mut journal = JOURNAL.lock();
    journal.closure_hash =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((journal.closure_hash, closure_type));
}

/// The number of completed steps, which serves as a unique step ID.
pub(super) fn position() -> u64 {
    JOURNAL.lock().steps
}

/// On the driver, runs `work` and records its outcome. On a worker, returns the recorded outcome, after
/// calling `serve` for any tasks that arrive before it. `what` describes the step, and must be equal on
/// both.
pub(super) fn step<R: Record>(
    what: &str,
    counters: &Counters,
    serve: Option<&Serve<'_>>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let mut work = Some(work);
    decode(&step_encoded(what, counters, serve, &mut || {
        work.take().expect("a step runs once")().map(|value| encode::<R>(value.view()))
    })?)
}

/// As [`step`], for an outcome that is already encoded.
pub(super) fn step_encoded(
    what: &str,
    counters: &Counters,
    serve: Option<&Serve<'_>>,
    work: &mut dyn FnMut() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    if let Some(worker) = Worker::get() {
        return replay(worker, what, counters, serve);
    }
    let outcome = work();
    record(what, counters, outcome.as_deref())?;
    // Convert through `SerializedError` so that the driver and workers see the same error kind. A user error is
    // exempt, and keeps its type on the driver.
    outcome.map_err(|error| {
        if matches!(error.kind(), ErrorKind::User(_)) {
            error
        } else {
            SerializedError::from(&error).into()
        }
    })
}

fn record(what: &str, counters: &Counters, outcome: Result<&[u8], &Error>) -> Result<()> {
    let (closure_hash, counts) =
        (JOURNAL.lock().closure_hash, counters.counts().into_iter().collect());
    let fault = outcome.as_ref().err().map(|&error| error.into());
    let entry =
        encode::<Entry>(Entry { what: what.to_owned(), closure_hash, counts, fault }.view());
    append(&entry, outcome.unwrap_or_default())?;
    JOURNAL.lock().steps += 1;
    Ok(())
}

fn append(entry: &[u8], value: &[u8]) -> Result<()> {
    let write = |journal: &mut Journal| {
        let file = journal.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = journal.file.insert(file);
        file.seek(SeekFrom::Start(journal.len))?;
        [b"entry", entry, value].iter().try_for_each(|field| write_bytes(file, field))?;
        journal.len = file.stream_position()?;
        Ok(())
    };
    write(&mut JOURNAL.lock())
        .map_err(|cause| Error::io("keep a journal in", &std::env::temp_dir(), cause))
}

/// Runs `work`, which performs journal steps, between two segments of `main`. The driver first writes the
/// trace of the segment that has ended, and a worker afterwards reads the trace of the next segment.
pub(super) fn run_between_segments<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    struct StartNextSegment;
    impl Drop for StartNextSegment {
        fn drop(&mut self) {
            match Worker::get() {
                Some(worker) => ambient::start_replay(read_trace(worker)),
                None => ambient::start_recording(),
            }
        }
    }

    let trace = ambient::end_segment();
    match Worker::get() {
        None => append(TRACE_ENTRY, &encode::<Trace>(trace.view()))?,
        // On a platform with no hook before `main`, the first trace has not been read.
        Some(worker) if !HAS_READ_TRACE.load(Relaxed) => drop(read_trace(worker)),
        Some(_) => {}
    }
    let _next_segment = StartNextSegment;
    work()
}

pub(super) fn read_trace(worker: &Worker) -> Trace {
    HAS_READ_TRACE.store(true, Relaxed);
    match worker.next_entry(None) {
        (entry, value) if entry == TRACE_ENTRY => decode(&value),
        _ => Err(failure(format!("an executor has ended a step before the driver. {ADVICE}"))),
    }
    .unwrap_or_else(|error| worker.fail(&error))
}

fn replay(
    worker: &Worker,
    what: &str,
    counters: &Counters,
    serve: Option<&Serve<'_>>,
) -> Result<Vec<u8>> {
    let (entry, value) = worker.next_entry(serve);
    if entry == TRACE_ENTRY {
        worker.fail(&failure(format!(
            "an executor came to {what}, and the driver did not. {ADVICE}"
        )));
    }
    let entry: Entry = decode(&entry).unwrap_or_else(|error| worker.fail(&error));
    let mut journal = JOURNAL.lock();
    if entry.what != what {
        let (driver, own) = (entry.what.trim_end(), what.trim_end());
        worker.fail(&failure(format!(
            "where the driver came to\n{driver}\nan executor came to\n{own}\n{ADVICE}"
        )));
    }
    if entry.closure_hash != journal.closure_hash {
        worker.fail(&failure(format!(
            "an executor has other closures than the driver in {what}. {ADVICE}"
        )));
    }
    journal.steps += 1;
    counters.set(&entry.counts.into_iter().collect());
    entry.fault.map_or(Ok(value), |fault| Err(fault.into()))
}

/// Reads up to `max` bytes of the journal, starting at `offset`.
pub(super) fn read(offset: u64, max: u64) -> Result<Vec<u8>> {
    let journal = JOURNAL.lock();
    let mut bytes = vec![0; max.min(journal.len - offset) as usize];
    let read = journal.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, offset));
    read.map(|()| bytes)
        .map_err(|cause| Error::io("read the journal in", &std::env::temp_dir(), cause))
}
