//! The Parquet sources: a task for each row group, which reads only the record's columns.

use std::io;

use sortless_core::exec::{PipelineCallback, PlanProperties, numbered};
use sortless_core::record::RowType;

use super::binding::describe_missing_column;
use super::rows::{SendBatch, send_batch};
use super::scan::{ParquetFile, ScanState};
use crate::file::{FileFormat, FileSource, InputFile, Splitting};
use crate::format::bad_row::{Lenient, Policy, Strict};
use crate::format::columns::{Column, RecordInfo, list_columns};
use crate::run::OperatorContext;
use crate::{BadRow, Context, Dataset, Paths, Record, Ref, Result};

impl Context {
    /// The rows of Parquet files, in order. Fields are matched to columns by name, or a tuple's by
    /// position, and no other column is read. Row groups are read in parallel.
    ///
    /// An `Option` field is `None` in a file that lacks its column, provided that another of the files
    /// has it. A value that its field cannot take fails the job with its file, row and column.
    ///
    /// A decimal can be read as the nearest float, as a `String` with every digit, or as an integer if
    /// it is whole. A timestamp that is adjusted to UTC can be read as a `Timestamp`, or as a `DateTime`
    /// in UTC. One that is not adjusted can be read only as a `DateTime`.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("rows");
    /// cx.items([(1u8, 2.5)]).write_parquet(&path)?;
    /// assert_eq!(cx.parquet::<(u64, f64)>(&path).collect()?, [(1, 2.5)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn parquet<T: Record>(&self, paths: impl Into<Paths>) -> Dataset<'static, T> {
        self.scan_parquet::<T, Strict>("parquet", paths.into())
    }

    /// As [`Context::parquet`], but a row with a value that its field cannot take is a [`BadRow`], whose
    /// `line` is the row's number in its file. A corrupt file, a missing column or a column of the wrong
    /// type still fails the job.
    ///
    /// ```
    /// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
    /// # let path = directory.path().join("counts.parquet");
    /// cx.items([7, 300, 9]).write_parquet(&path)?;
    /// let (counts, rejects) = cx.try_parquet::<u8>(&path).split_results();
    /// assert_eq!(counts.collect()?, [7, 9]);
    /// assert_eq!(rejects.map(|bad| bad.line).collect()?, [2]);
    /// # anyhow::Ok(())
    /// ```
    pub fn try_parquet<T: Record>(
        &self,
        paths: impl Into<Paths>,
    ) -> Dataset<'static, Result<T, BadRow>> {
        self.scan_parquet::<T, Lenient>("try_parquet", paths.into())
    }

    fn scan_parquet<T: Record, P: Policy<T>>(
        &self,
        source_name: &str,
        paths: Paths,
    ) -> Dataset<'static, P::Row> {
        let format = ParquetFormat {
            record: RecordInfo::of::<T>(),
            row_type: RowType::of::<P::Row>(),
            row_bytes: T::FIXED_BYTES.unwrap_or(size_of::<Ref<'_, T>>()),
            send_batch: send_batch::<T, P>,
        };
        self.read_files(source_name, paths, Box::new(format))
    }
}

struct ParquetFormat {
    record: RecordInfo,
    row_type: &'static RowType,
    /// An estimate of the size of a row.
    row_bytes: usize,
    send_batch: SendBatch,
}

impl FileFormat for ParquetFormat {
    fn scan(
        &self,
        context: OperatorContext<'_>,
        source: &FileSource,
        callback: &mut PipelineCallback<'_>,
    ) -> Result<()> {
        let columns = list_columns(self.record, "Parquet")?;
        source.read(context, |inputs| {
            let files = open_files(context, source, inputs, &columns)?;
            let groups: Vec<_> = files.iter().flat_map(ParquetFile::list_row_groups).collect();
            let row_count =
                groups.iter().fold(0, |count: u64, group| count.saturating_add(group.row_count()));
            callback(&numbered(
                PlanProperties::new(
                    self.row_type,
                    groups.len(),
                    row_count.checked_mul(self.row_bytes as u64),
                ),
                ScanState::default,
                |state, task, sink| groups[task].scan(self.send_batch, state, sink),
            ))
        })
    }

    fn get_splitting(&self) -> Result<Splitting> {
        Ok(Splitting::AtAnyByte)
    }
}

/// Opens `inputs`, and checks that each of the record's `columns` is in some file of the source.
fn open_files<'f>(
    context: OperatorContext<'_>,
    source: &FileSource,
    inputs: &'f [InputFile],
    columns: &'f [Column],
) -> Result<Vec<ParquetFile<'f>>> {
    let files: Vec<_> =
        inputs.iter().map(|input| ParquetFile::open(input, columns)).collect::<Result<_>>()?;
    let mut missing: Vec<usize> = (0..columns.len()).collect();
    missing.retain(|&position| !files.iter().any(|file| file.has_column(position)));
    if !missing.is_empty() && !files.is_empty() && context.assigned_files().is_some() {
        // Newer files tend to sort last, and to have the most columns.
        for input in source.list(&context.cx.storage)?.iter().rev() {
            let file = ParquetFile::open(input, columns)?;
            missing.retain(|&position| !file.has_column(position));
            if missing.is_empty() {
                break;
            }
        }
    }
    match (files.first(), missing.first()) {
        (Some(file), Some(&position)) => {
            let problem = describe_missing_column(columns, position, file.get_schema());
            Err(inputs[0].error(io::Error::other(format!(
                "{problem}. An `Option` field needs its column in at least one file of the source"
            ))))
        }
        _ => Ok(files),
    }
}
