//! How a stage runs.
//!
//! A [`Pipeline`] is a source and the row-wise operators fused onto it, divided into numbered tasks.
//! [`Job::run_stage`] gives each thread a [`Worker`], which claims tasks in ascending order and pushes
//! their rows, one batch at a time, into the stage's sink. Rows are ordered by task, and then by position
//! within the task.
//!
//! An operator forwards even an empty batch, because the sink checks for cancellation and limits on each
//! batch.

mod adapters;
mod batch;
mod batch_filter;
mod buffered_prefix;
mod cache;
mod call_policy;
mod cancel;
mod counter;
mod executor;
mod job;
mod materialized;
mod owned;
mod pipeline;
mod reorder_buffer;
mod row_counter;
mod run_sink;
mod runtime;
mod scheduler;
mod semaphore;
mod throttle;
mod two_phase;
mod worker_pool;

pub(crate) use adapters::zipped;
pub use adapters::{adapted, by_task, described, numbered};
pub use batch::Batch;
pub(crate) use batch::{PREFETCH_BATCHES, get_uncached_batch_len};
pub use batch_filter::BatchFilter;
pub(crate) use buffered_prefix::BufferedPrefix;
pub use cache::CachedPartitions;
pub use call_policy::CallPolicy;
pub use cancel::Cancel;
pub use counter::Counter;
pub use executor::Worker;
pub use job::{Job, JobRequirements, STOP_POLL};
pub use materialized::MaterializedRows;
pub use owned::OwnedBatch;
pub use pipeline::{
    BatchProducer, BatchSink, Interrupt, Partitioning, Pipeline, PipelineBuilder, PipelineCallback,
    PlanProperties, Reader, TaskResult, expect_uninterrupted, with_pipeline,
};
pub use reorder_buffer::ReorderBuffer;
pub use row_counter::RowCounter;
pub use run_sink::{Blocks, ChunkEncoder, run_sink};
pub use runtime::Runtime;
pub use semaphore::{Permit, Semaphore};
pub use throttle::Throttle;
pub(crate) use two_phase::{TwoPhase, TwoPhaseOperator};
