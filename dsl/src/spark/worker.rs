//! A worker process, started by an executor. It never returns to `main` from its last step, because the
//! executor terminates it.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::connection::{Connection, Line, encode, failure};
use super::fault::SerializedError;
use super::journal::ADVICE;
use crate::{Error, ErrorKind, Record, Result};

/// The environment variable with a worker's process ID, which distinguishes it from its child processes.
pub(super) const PROCESS_ID_VARIABLE: &str = "SORTLESS_WORKER_PROCESS_ID";

/// The usual stack size of a main thread.
const TASK_STACK_BYTES: usize = 8 << 20;

/// Runs the task with the given index: reads its input, and writes its shuffle blocks and its report.
pub(super) type Serve<'s> = dyn Fn(usize, &mut Connection) -> Result<()> + Sync + 's;

pub(super) struct Worker {
    pub(super) line: Arc<Line>,
    /// Carries the journal and the tasks.
    control: Mutex<Connection>,
    /// Identifies this worker in metrics.
    pub(super) id: u64,
}

impl Worker {
    /// `None` on the driver.
    pub(super) fn get() -> Option<&'static Self> {
        static WORKER: LazyLock<Option<Worker>> = LazyLock::new(|| {
            let line = Line::new(std::env::var_os("SORTLESS_EXECUTOR")?.into());
            Some(Worker::connect(line).unwrap_or_else(|error| {
                eprintln!("{error}");
                std::process::exit(1)
            }))
        });
        WORKER.as_ref()
    }

    fn connect(line: Line) -> Result<Self> {
        let (control, mut lifeline) = (line.connect()?, line.connect()?);
        // Nothing is ever sent on `lifeline`, so the read returns only when the executor exits, even
        // mid-task.
        std::thread::spawn(move || {
            _ = lifeline.number();
            std::process::exit(1)
        });
        Ok(Self { line: Arc::new(line), control: Mutex::new(control), id: fastrand::u64(..) })
    }

    /// Returns the next journal entry and its value. Calls `serve` for each task that arrives before it.
    pub(super) fn next_entry(&self, serve: Option<&Serve<'_>>) -> (Vec<u8>, Vec<u8>) {
        let read = || {
            let mut connection = self.control.lock();
            while connection.bytes()? == b"task" {
                let (index, astray) = (connection.number()?, || {
                    failure(format!("an executor is out of step. {ADVICE}"))
                });
                serve.ok_or_else(astray)?(index as usize, &mut connection)?;
            }
            Ok((connection.bytes()?, connection.bytes()?))
        };
        // Tasks run on their own thread, so that they neither share nor advance the random generators
        // of `main`, which are the driver's.
        let read_on_task_thread = || {
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().stack_size(TASK_STACK_BYTES);
                let thread = thread.spawn_scoped(scope, read);
                let thread =
                    thread.map_err(|cause| ErrorKind::Resource { what: "threads", cause })?;
                thread.join().unwrap_or_else(|panic| Err(panicked(&*panic)))
            })
        };
        let outcome = if serve.is_some() { read_on_task_thread() } else { read() };
        outcome.unwrap_or_else(|error| self.fail(&error))
    }

    /// Reports `error` as the failure of the current task, and exits the process.
    pub(super) fn fail(&self, error: &Error) -> ! {
        let (mut connection, fault) =
            (self.control.lock(), encode::<SerializedError>(SerializedError::from(error).view()));
        _ = connection
            .put("failed")
            .and_then(|connection| connection.put(error.to_string())?.put(fault)?.flush());
        // Drain the input, because the executor reads the failure only after it has sent all of it.
        _ = std::io::copy(&mut connection.input, &mut std::io::sink());
        std::process::exit(1)
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    failure(format!("a task panicked: {}", message.unwrap_or("it gave no message")))
}
