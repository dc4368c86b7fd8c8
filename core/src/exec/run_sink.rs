//! The sink of a stage whose output goes to one consumer: a file, a closure or an accumulator.

use parking_lot::Mutex;

use super::{Job, Pipeline, ReorderBuffer, TaskResult};
use crate::Result;
use crate::memory::BlockList;
use crate::record::Rows;

/// How threads encode rows into chunks, for [`run_sink`].
pub trait ChunkEncoder: Sync {
    /// A chunk that one thread is filling.
    type Open: Default;
    /// A finished chunk.
    type Chunk: Send;

    /// How many undelivered chunks may be buffered per thread.
    const AHEAD: usize;

    /// Appends `rows`, which is not empty, to `open`. Returns whether the chunk is full.
    fn add(&self, open: &mut Self::Open, rows: Rows<'_>) -> TaskResult<bool>;

    /// Finishes a non-empty chunk, and resets `open` for reuse.
    fn seal(&self, open: &mut Self::Open) -> Result<Self::Chunk>;
}

type Consumer<'c, C> = dyn FnMut(usize, C) -> Result<()> + Send + 'c;

/// Encodes the rows of `pipeline` in parallel, and calls `consume` with one chunk at a time. If `ordered`,
/// chunks arrive in order, and each holds rows of a single task, whose index is passed with it.
///
/// # Errors
/// If the pipeline, the encoder or `consume` fails.
pub fn run_sink<P: ChunkEncoder>(
    job: &Job,
    pipeline: &dyn Pipeline,
    ordered: bool,
    encoder: &P,
    consume: &mut Consumer<'_, P::Chunk>,
) -> Result<()> {
    let consume = &Mutex::new(consume);
    let create_chunk = || Box::new(TypedChunk { encoder, consume, open: P::Open::default() }) as _;
    run_erased_sink(job, pipeline, ordered, P::AHEAD, &create_chunk)
}

/// Passes one finished chunk to the consumer.
type Delivery<'d> = Box<dyn FnOnce() -> Result<()> + Send + 'd>;

/// One thread's chunk, with its type erased so that the reordering is compiled once.
trait OpenChunk<'d> {
    fn add(&mut self, rows: Rows<'_>) -> TaskResult<bool>;
    fn seal(&mut self, task: usize) -> Result<Delivery<'d>>;
}

struct TypedChunk<'d, 'r, 'c, P: ChunkEncoder> {
    encoder: &'d P,
    consume: &'d Mutex<&'r mut Consumer<'c, P::Chunk>>,
    open: P::Open,
}

impl<'d, P: ChunkEncoder> OpenChunk<'d> for TypedChunk<'d, '_, '_, P> {
    fn add(&mut self, rows: Rows<'_>) -> TaskResult<bool> {
        self.encoder.add(&mut self.open, rows)
    }

    fn seal(&mut self, task: usize) -> Result<Delivery<'d>> {
        let (chunk, consume) = (self.encoder.seal(&mut self.open)?, self.consume);
        Ok(Box::new(move || consume.lock()(task, chunk)))
    }
}

fn run_erased_sink<'d>(
    job: &Job,
    pipeline: &dyn Pipeline,
    ordered: bool,
    chunks_per_thread: usize,
    create_chunk: &(dyn Fn() -> Box<dyn OpenChunk<'d> + 'd> + Sync),
) -> Result<()> {
    let deliveries =
        ReorderBuffer::new(job, ordered, chunks_per_thread, |deliver: Delivery<'d>| deliver());
    let result = job.run_stage(pipeline, |worker| {
        let (mut chunk, mut has_rows) = (create_chunk(), false);
        let flush = |task, chunk: &mut dyn OpenChunk<'d>, has_rows: &mut bool| {
            if std::mem::take(has_rows) {
                deliveries.submit(task, chunk.seal(task)?)
            } else {
                Ok(())
            }
        };
        while let Some(task) = worker.claim()? {
            worker.read(&mut |rows| {
                has_rows |= !rows.is_empty();
                if !rows.is_empty() && chunk.add(rows)? {
                    flush(task, &mut *chunk, &mut has_rows)?;
                }
                Ok(())
            })?;
            if ordered {
                flush(task, &mut *chunk, &mut has_rows)?;
                deliveries.finish(task)?;
            }
        }
        flush(0, &mut *chunk, &mut has_rows)
    });
    result.map(drop)
}

/// Encodes rows in the engine's own format, a few blocks at a time.
pub struct Blocks<'j>(pub &'j Job);

impl ChunkEncoder for Blocks<'_> {
    type Open = BlockList;
    type Chunk = BlockList;
    const AHEAD: usize = 8;

    fn add(&self, open: &mut Self::Open, rows: Rows<'_>) -> TaskResult<bool> {
        open.push(self.0.pool(), rows)?;
        Ok(open.bytes() >= self.0.budget().io_bytes() / 2)
    }

    fn seal(&self, open: &mut Self::Open) -> Result<Self::Chunk> {
        Ok(std::mem::take(open))
    }
}
