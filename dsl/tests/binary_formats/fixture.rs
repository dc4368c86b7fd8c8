//! A Parquet file in a temporary directory, written by the `parquet` crate or by sortless.

use std::fs::File;
use std::path::PathBuf;

use parquet::data_type::DataType;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use sortless::{Context, Parquet, Record, Result};
use tempfile::TempDir;

pub(crate) struct Fixture {
    pub(crate) cx: Context,
    pub(crate) path: PathBuf,
    _directory: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let (cx, directory) = (Context::new().unwrap(), tempfile::tempdir().unwrap());
        Self { cx, path: directory.path().join("a.parquet"), _directory: directory }
    }

    /// A file with one leaf column and no nulls. `field` is in the syntax of Parquet schemas.
    pub(crate) fn from_column<D: DataType>(field: &str, values: &[D::T]) -> Self {
        Self::from_column_with::<D>(field, values, WriterProperties::default())
    }

    pub(crate) fn from_column_with<D: DataType>(
        field: &str,
        values: &[D::T],
        properties: WriterProperties,
    ) -> Self {
        let fixture = Self::new();
        let terminator = if field.ends_with('}') { "" } else { ";" };
        let schema = parse_message_type(&format!("message row {{ {field}{terminator} }}")).unwrap();
        let file = File::create(&fixture.path).unwrap();
        let mut writer = SerializedFileWriter::new(file, schema.into(), properties.into()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let max_level = column.typed::<D>().get_descriptor().max_def_level();
        let (definitions, repetitions) = (vec![max_level; values.len()], vec![0; values.len()]);
        column.typed::<D>().write_batch(values, Some(&definitions), Some(&repetitions)).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.close().unwrap();
        fixture
    }

    pub(crate) fn from_rows<T: Record>(rows: &[T]) -> Self {
        let fixture = Self::new();
        fixture.cx.slice(rows).write_parquet(&fixture.path).unwrap();
        fixture
    }

    pub(crate) fn read<T: Record>(&self) -> Result<Vec<T>> {
        self.cx.parquet(&self.path).collect()
    }

    /// Each row's value, or its problem.
    pub(crate) fn try_read<T: Record>(&self) -> Vec<Result<T, String>> {
        let rows = self.cx.try_parquet::<T>(&self.path).collect().unwrap();
        rows.into_iter().map(|row| row.map_err(|bad| bad.problem)).collect()
    }
}

pub(crate) fn round_trip<T: Record>(rows: &[T], settings: &Parquet) -> Result<Vec<T>> {
    let fixture = Fixture::new();
    fixture.cx.slice(rows).write_parquet_with(&fixture.path, settings.clone())?;
    fixture.read()
}
