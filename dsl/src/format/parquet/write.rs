//! The Parquet writer. Rows are put in order and cut into row groups as blocks; whichever thread is
//! free then encodes a group, and the groups are put in order again.

use std::collections::VecDeque;

use parking_lot::Mutex;
use parquet::file::writer::SerializedFileWriter;
use sortless_core::exec::{
    Blocks, ChunkEncoder, Job, Pipeline, ReorderBuffer, TaskResult, run_sink,
};
use sortless_core::memory::BlockList;
use sortless_core::record::Rows;

use super::group::{Group, Layout, Shredder, append};
use super::{Parquet, to_io_error};
use crate::backend::WriteAction;
use crate::dataset::UntypedDataset;
use crate::file::{PartFile, PartWriter};
use crate::format::columns::{RecordInfo, list_columns};
use crate::plan::ActionKind;
use crate::{Dataset, Output, Record, Result};

/// The rows of a row group, which is about what DuckDB and Polars write.
const GROUP_ROWS: usize = 128 << 10;

impl<T: Record> Dataset<'_, T> {
    /// Runs the job and writes its rows as Parquet with Snappy, in their order if they have one.
    /// Nested fields become columns of their own. Times are stored in microseconds, and 128-bit
    /// integers as decimals of 38 digits; a value that needs more fails the job.
    /// [`write_parquet_with`](Self::write_parquet_with) can store nanoseconds, or round.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("out.parquet");
    /// #[derive(sortless::Record)]
    /// struct Stock { item: String, count: Option<u32> }
    ///
    /// cx.items([Stock { item: "saw".into(), count: Some(2) }]).write_parquet(&path)?;
    /// assert_eq!(cx.parquet::<Stock>(&path).map(|stock| stock.count).collect()?, [Some(2)]);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the record has a list or an enum with fields, or the job or a write fails. Whatever was at
    /// the [`Output`] is then left as it was.
    pub fn write_parquet(self, output: impl Into<Output>) -> Result<()> {
        self.write_parquet_with(output, Parquet::new())
    }

    /// As [`write_parquet`](Self::write_parquet), with settings.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("out.parquet");
    /// use sortless::{Parquet, jiff::{Timestamp, Unit}};
    ///
    /// let now = Timestamp::now();
    /// cx.items([now]).write_parquet_with(&path, Parquet::new().time_unit(Unit::Nanosecond))?;
    /// assert_eq!(cx.parquet::<Timestamp>(&path).collect()?, [now]);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// As `write_parquet`, or if a setting is invalid.
    pub fn write_parquet_with(self, output: impl Into<Output>, settings: Parquet) -> Result<()> {
        self.untyped.write_parquet(
            &output.into(),
            settings,
            RecordInfo::of::<T>(),
            Shredder::of::<T>(),
        )
    }
}

impl UntypedDataset<'_> {
    fn write_parquet(
        &self,
        output: &Output,
        settings: Parquet,
        record: RecordInfo,
        shredder: Shredder,
    ) -> Result<()> {
        let (columns, ordered) = (list_columns(record, "Parquet")?, self.node.ordered);
        let failed = |error| output.error(to_io_error(error));
        if output.compression().is_some() {
            return Err(output.error(std::io::Error::other(
                "Parquet compresses its own pages, so its name should end in `.parquet`",
            )));
        }
        let layout = Layout::new(&columns, settings.resolve_time_format()?).map_err(failed)?;
        let advance = |writer: &mut SerializedFileWriter<PartFile>,
                       parts: &mut PartWriter<'_>,
                       task|
         -> Result<()> {
            while parts.needs_next_part(
                writer.flushed_row_groups().last().map_or(0, |_| writer.bytes_written() as u64),
                task,
            ) {
                let next = layout.writer(parts.next_part()?).map_err(failed)?;
                parts.close(std::mem::replace(writer, next).into_inner().map_err(failed)?)?;
            }
            Ok(())
        };
        let write_parts = &|job: &Job, pipeline: &dyn Pipeline, parts: &mut PartWriter<'_>| {
            let mut writer = layout.writer(parts.next_part()?).map_err(failed)?;
            let group_for_each_task = parts.follow(pipeline.properties(), ordered);
            let encoded = ReorderBuffer::new(job, true, 1, |(task, group): (usize, Group)| {
                advance(&mut writer, parts, Some(task))?;
                append(&mut writer, group).map_err(failed)
            });
            let ready = Mutex::new(VecDeque::new());
            let encode_ready = || -> TaskResult {
                let take = || ready.lock().pop_front();
                while let Some((number, (task, rows))) = take() {
                    encoded.submit(
                        number,
                        (task, layout.encode(&BlockList::load(&rows)?, shredder).map_err(failed)?),
                    )?;
                    encoded.finish(number)?;
                }
                Ok(())
            };
            let (mut open, mut numbers) = ((0, BlockList::default()), 0..);
            let mut cut = |(task, rows): &mut (usize, BlockList)| {
                if !rows.is_empty() {
                    ready.lock().extend(numbers.next().zip(Some((*task, std::mem::take(rows)))));
                }
            };
            run_sink(
                job,
                pipeline,
                ordered,
                &CooperativeEncoder(Blocks(job), &encode_ready),
                &mut |task, rows| {
                    let is_full = open.1.row_count() >= GROUP_ROWS
                        || open.1.bytes() >= job.budget().row_group_bytes();
                    if is_full || (group_for_each_task && task != open.0) {
                        cut(&mut open);
                    }
                    open.0 = task;
                    open.1.append(rows);
                    Ok(())
                },
            )?;
            cut(&mut open);
            let left = ready.lock().len();
            job.for_each(vec![(); left], |()| encode_ready())?;
            drop(encoded);
            advance(&mut writer, parts, None)?;
            parts.close(writer.into_inner().map_err(failed)?)
        };
        self.cx.backend.write(
            self,
            &WriteAction {
                kind: ActionKind::WriteFiles("write_parquet"),
                output,
                extension: "parquet",
                write_parts,
            },
        )
    }
}

/// Packs rows into blocks, and between batches encodes any row group that is ready.
struct CooperativeEncoder<'h>(Blocks<'h>, &'h (dyn Fn() -> TaskResult + Sync));

impl ChunkEncoder for CooperativeEncoder<'_> {
    type Open = BlockList;
    type Chunk = BlockList;
    const AHEAD: usize = 64;

    fn add(&self, open: &mut BlockList, rows: Rows<'_>) -> TaskResult<bool> {
        self.1()?;
        self.0.add(open, rows)
    }

    fn seal(&self, open: &mut BlockList) -> Result<BlockList> {
        self.0.seal(open)
    }
}
