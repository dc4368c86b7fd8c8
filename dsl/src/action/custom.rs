//! Writes rows to a user-defined sink.

use std::marker::PhantomData;

use sortless_core::exec::{ChunkEncoder, TaskResult, run_sink};
use sortless_core::record::Rows;

use crate::plan::ActionKind;
use crate::{Dataset, Error, Record, Ref, Result, UserError};

/// A typical efficient row count for one database insert.
const BATCH_ROWS: usize = 8192;

/// Takes the rows of a job. Every thread prepares batches, and they are written one at a time, in
/// the order of the rows if those have one. If the job fails, the sink is dropped uncommitted.
///
/// ```
/// use std::sync::Mutex;
/// use sortless::{Sink, UserError};
///
/// struct Table(Mutex<String>);
///
/// impl Sink<u64> for Table {
///     type Batch = String;
///     type Outcome = String;
///
///     fn add(&self, batch: &mut String, row: u64) -> Result<(), UserError> {
///         Ok(*batch += &format!("({row})"))
///     }
///
///     fn write(&self, batch: String) -> Result<(), UserError> {
///         Ok(*self.0.lock().unwrap() += &batch)
///     }
///
///     fn commit(self) -> Result<String, UserError> {
///         Ok(self.0.into_inner()?)
///     }
/// }
///
/// let cx = sortless::Context::new()?;
/// assert_eq!(cx.range(1..4).write_to(Table(Mutex::default()))?, "(1)(2)(3)");
/// # Ok::<_, sortless::Error>(())
/// ```
pub trait Sink<T: Record>: Sync {
    /// Some thousands of rows, ready to be written.
    type Batch: Default + Send;
    /// What the action returns. It is a record so that it can be sent to the executors on Spark.
    type Outcome: Record;

    /// Adds a row to a batch.
    ///
    /// # Errors
    /// Any, to fail the job.
    fn add(&self, batch: &mut Self::Batch, row: Ref<'_, T>) -> Result<(), UserError>;

    /// Writes a batch.
    ///
    /// # Errors
    /// Any, to fail the job.
    fn write(&self, batch: Self::Batch) -> Result<(), UserError>;

    /// Called once, after the last batch.
    ///
    /// # Errors
    /// Any, to fail the action.
    fn commit(self) -> Result<Self::Outcome, UserError>;
}

impl<T: Record> Dataset<'_, T> {
    /// Runs the job into a [`Sink`]. The trait has an example.
    ///
    /// # Errors
    /// If the job or the sink fails.
    pub fn write_to<S: Sink<T>>(self, sink: S) -> Result<S::Outcome> {
        let (cx, ordered) = (self.untyped.cx.clone(), self.is_ordered());
        self.untyped.execute(ActionKind::WriteToSink, &mut |job, pipeline| {
            run_sink(job, pipeline, ordered, &Batches(&sink, PhantomData), &mut |_, batch| {
                sink.write(batch).map_err(Error::user)
            })
        })?;
        drop(self);
        cx.on_driver("a sink's commit", || sink.commit().map_err(Error::user))
    }
}

struct Batches<'s, T, S>(&'s S, PhantomData<fn(T)>);

impl<T: Record, S: Sink<T>> ChunkEncoder for Batches<'_, T, S> {
    type Open = (S::Batch, usize);
    type Chunk = S::Batch;
    const AHEAD: usize = 8;

    fn add(&self, (batch, len): &mut Self::Open, rows: Rows<'_>) -> TaskResult<bool> {
        rows.with::<T, _>(|rows| rows.iter().try_for_each(|&row| self.0.add(batch, row)))
            .map_err(Error::user)?;
        *len += rows.len();
        Ok(*len >= BATCH_ROWS)
    }

    fn seal(&self, open: &mut Self::Open) -> Result<S::Batch> {
        Ok(std::mem::take(open).0)
    }
}
