//! The format in which Spark transfers blocks. Rows are never decoded in transit.
//!
//! ```text
//! shuffle block  the task's index (4 bytes) and a sequence number within the task (4); then blocks
//! block          rows (8), length (8), bytes
//! ```

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sortless_core::exec::{
    Job, MaterializedRows, Partitioning, PipelineBuilder, adapted, with_pipeline,
};
use sortless_core::memory::BlockList;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::connection::{Connection, failure};
use crate::Result;
use crate::op::first_rows;

/// Even when exceeded by one block, this is below the humongous object threshold of the JVM's collector.
const SHUFFLE_BLOCK_BYTES: usize = 256 << 10;
/// Rows for the driver are split into partitions of `FETCH_BYTES`, which it fetches one at a time. With
/// up to `FETCHES_PER_TASK` partitions, Spark writes each directly to a file.
pub(super) const FETCH_BYTES: u64 = 16 << 20;
pub(super) const FETCHES_PER_TASK: usize = 200;

/// Writes one task's output rows to Spark.
pub(super) struct ShuffleWriter<'w> {
    connection: &'w mut Connection,
    next_sequence_number: u64,
    shuffle_block: Vec<u8>,
    pub(super) rows: u64,
    pub(super) bytes: u64,
    /// A hash of the rows and of each partition's row count.
    pub(super) digest: u64,
}

impl<'w> ShuffleWriter<'w> {
    pub(super) fn new(connection: &'w mut Connection, task: usize) -> Self {
        Self {
            connection,
            next_sequence_number: (task as u64) << 32,
            shuffle_block: Vec::new(),
            rows: 0,
            bytes: 0,
            digest: 0,
        }
    }

    fn note(&mut self, number: u64) {
        self.digest = xxh3_64_with_seed(&number.to_le_bytes(), self.digest);
    }

    /// Calls `read` with `rows`, and adds every row that it reads to the digest.
    pub(super) fn read_with_digest<R>(
        &mut self,
        rows: &PipelineBuilder<'_>,
        read: impl FnOnce(&PipelineBuilder<'_>) -> Result<R>,
    ) -> Result<R> {
        let sum = AtomicU64::new(0);
        let made = read(&|callback| {
            rows(&mut |pipeline| {
                let row_type = pipeline.properties().row_type;
                callback(&adapted(
                    pipeline,
                    row_type,
                    Partitioning::Unknown,
                    || (),
                    |(), rows, sink| {
                        sum.fetch_add(rows.digest(), Relaxed);
                        sink(rows)
                    },
                ))
            })
        })?;
        self.note(sum.into_inner());
        Ok(made)
    }

    /// Materializes `rows`, and adds them to the digest.
    pub(super) fn gather(
        &mut self,
        job: &Job,
        rows: &PipelineBuilder<'_>,
    ) -> Result<MaterializedRows> {
        self.read_with_digest(rows, |rows| {
            with_pipeline(rows, |pipeline| MaterializedRows::gather(job, pipeline))
        })
    }

    /// Writes `rows` without repartitioning them. If `first` is set, writes only that many leading rows.
    pub(super) fn keep(
        &mut self,
        job: &Job,
        rows: &PipelineBuilder<'_>,
        first: Option<usize>,
    ) -> Result<()> {
        let rows = match first {
            None => self.gather(job, rows)?,
            Some(count) => self.gather(job, &|callback| {
                let (row_type, first) = with_pipeline(rows, |pipeline| {
                    Ok((pipeline.properties().row_type, first_rows(job, pipeline, count)?))
                })?;
                callback(&MaterializedRows::pipeline(
                    row_type,
                    first.into_splits(job),
                    Partitioning::Unknown,
                ))
            })?,
        };
        self.send(0, rows)
    }

    pub(super) fn send(&mut self, partition: usize, rows: MaterializedRows) -> Result<()> {
        self.send_blocks(rows, |_| partition, false)
    }

    /// Sends each element of `partitions` to the shuffle partition with the same index.
    pub(super) fn send_all(
        &mut self,
        partitions: impl IntoIterator<Item = BlockList>,
    ) -> Result<()> {
        partitions
            .into_iter()
            .enumerate()
            .try_for_each(|(number, rows)| self.send(number, rows.into()))
    }

    /// Splits `rows` into one partition per fetch. If there are several, their contents depend on the row
    /// order, so the digest includes that order.
    pub(super) fn send_to_driver(&mut self, rows: MaterializedRows) -> Result<()> {
        let is_cut = rows.bytes() as u64 >= FETCH_BYTES;
        self.send_blocks(
            rows,
            |before| ((before / FETCH_BYTES) as usize).min(FETCHES_PER_TASK - 1),
            is_cut,
        )
    }

    /// `choose` returns the partition of each shuffle block, given the number of bytes sent before it.
    fn send_blocks(
        &mut self,
        rows: MaterializedRows,
        choose: impl Fn(u64) -> usize,
        digest_includes_order: bool,
    ) -> Result<()> {
        self.note(rows.row_count() as u64);
        let mut block_handles = rows.into_handles().into_iter().peekable();
        while block_handles.peek().is_some() {
            let partition = choose(self.bytes);
            self.shuffle_block.clear();
            self.shuffle_block.extend(self.next_sequence_number.to_le_bytes());
            while let Some(block_handle) =
                block_handles.next_if(|_| self.shuffle_block.len() < SHUFFLE_BLOCK_BYTES)
            {
                let block = block_handle.into_block()?;
                let (rows, bytes) = (block.row_count() as u64, block.bytes().len() as u64);
                self.shuffle_block.extend([rows, bytes].map(u64::to_le_bytes).as_flattened());
                self.shuffle_block.extend_from_slice(block.bytes());
                (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
            }
            if digest_includes_order {
                self.digest = xxh3_64_with_seed(&self.shuffle_block, self.digest);
            }
            self.connection
                .put("parcel")?
                .put_number(partition as u64)?
                .put(&self.shuffle_block)?;
            self.next_sequence_number += 1;
        }
        Ok(())
    }
}

/// Reads shuffle blocks until an empty one, and returns their rows in the order that they were sent.
pub(super) fn receive(job: &Job, connection: &mut Connection) -> Result<MaterializedRows> {
    fn word(bytes: &mut &[u8]) -> Option<usize> {
        Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?) as usize)
    }
    let (mut shuffle_block, mut shuffle_blocks) = (Vec::new(), Vec::new());
    loop {
        connection.bytes_into(&mut shuffle_block)?;
        let (mut rest, mut rows) = (&shuffle_block[..], BlockList::default());
        let Some(place) = word(&mut rest) else {
            return Ok(MaterializedRows::from_tasks(shuffle_blocks));
        };
        while let Some(count) = word(&mut rest) {
            let block = word(&mut rest).and_then(|len| rest.split_off(..len));
            rows.push_encoded(
                job.pool(),
                block.ok_or_else(|| failure("rows from Spark are damaged"))?,
                count,
            )?;
        }
        rows.rest(job.pool())?;
        shuffle_blocks.push((place, rows));
    }
}
