//! Runs user code with throttling and retries. A failed attempt's rows and counter updates are discarded.

use super::counter::CounterScope;
use super::{BatchProducer, BatchSink, Interrupt, Job, TaskResult, Throttle};
use crate::memory::BlockList;
use crate::record::{RowBuffer, RowType};
use crate::{ErrorKind, metrics};

/// The retry and throttle settings for an operator's calls to user code.
#[derive(Clone, Debug, Default)]
pub struct CallPolicy {
    /// The maximum number of retries after a user error.
    pub retries: usize,
    /// The throttle from which each attempt must acquire a permit.
    pub throttle: Option<Throttle>,
}

impl CallPolicy {
    /// Runs `attempt`, retrying up to `retries` times on a user error, and sends the last attempt's rows to
    /// `sink`.
    pub fn run(
        &self,
        job: &Job,
        row_type: &'static RowType,
        sink: &mut BatchSink<'_>,
        attempt: &mut BatchProducer<'_>,
    ) -> TaskResult {
        if self.retries == 0 && self.throttle.is_none() {
            attempt(sink)
        } else {
            self.run_buffered(job, row_type, sink, attempt)
        }
    }

    /// Buffers each attempt's rows in spillable blocks, and defers its counter updates, until it ends. A
    /// failed attempt can then be discarded, and an attempt never blocks on `sink` while it holds a permit.
    fn run_buffered(
        &self,
        job: &Job,
        row_type: &'static RowType,
        sink: &mut BatchSink<'_>,
        attempt: &mut BatchProducer<'_>,
    ) -> TaskResult {
        for left in (0..=self.retries).rev() {
            if left == 0 && self.throttle.is_none() {
                break;
            }
            let permit =
                self.throttle.as_ref().map(|throttle| throttle.acquire(job)).transpose()?;
            let (counter_scope, mut rows) = (CounterScope::begin(), BlockList::default());
            let outcome =
                attempt(&mut |more| job.check().and_then(|()| Ok(rows.push(job.pool(), more)?)));
            drop(permit);
            if left > 0
                && matches!(&outcome, Err(Interrupt::Failed(error)) if matches!(error.kind(), ErrorKind::User(_)))
            {
                counter_scope.discard();
                metrics::count(|counts| counts.retries += 1);
                continue;
            }
            drop(counter_scope);
            return rows.consume(row_type, &mut RowBuffer::default(), sink).and(outcome);
        }
        attempt(sink)
    }
}
