//! Encodes rows as the columns of one row group.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};
use sortless_core::memory::Loaded;
use sortless_core::record::{RowBuffer, RowType, Rows};
use sortless_kernels::BATCH_ROWS;

use super::EPOCH_DATE;
use super::column::Cells;
use super::time_format::TimeFormat;
use crate::file::PartFile;
use crate::format::columns::{Column, Kind, names_to_write, width};
use crate::format::text::write_value;
use crate::record::{FieldWriter, Scalar, ScalarKind, Value, Variant};
use crate::{List, Record, Ref, Result};

/// The most digits of a 16-byte decimal.
const DECIMAL_DIGITS: u32 = 38;

/// The encoded columns of a row group.
pub(super) type Group = Vec<(Bytes, ColumnCloseResult)>;

pub(super) fn append(
    writer: &mut SerializedFileWriter<PartFile>,
    group: Group,
) -> Result<(), ParquetError> {
    let mut group_writer = writer.next_row_group()?;
    group.into_iter().try_for_each(|(bytes, column)| group_writer.append_column(&bytes, column))?;
    group_writer.close().map(drop)
}

pub(super) struct Layout {
    schema: SchemaDescriptor,
    optional: Vec<bool>,
    time_format: TimeFormat,
}

impl Layout {
    pub(super) fn new(columns: &[Column], time_format: TimeFormat) -> Result<Self, ParquetError> {
        let field = |(column, name): (&Column, String)| {
            let (physical, logical) = get_stored_type(column.kind, time_format.unit);
            let mut field =
                Type::primitive_type_builder(&name, physical).with_logical_type(logical);
            if physical == Physical::FIXED_LEN_BYTE_ARRAY {
                field = field.with_length(16).with_precision(DECIMAL_DIGITS as i32).with_scale(0);
            }
            field
                .with_repetition(if column.optional {
                    Repetition::OPTIONAL
                } else {
                    Repetition::REQUIRED
                })
                .build()
                .map(Arc::new)
        };
        let fields =
            columns.iter().zip(names_to_write(columns)).map(field).collect::<Result<_, _>>()?;
        let root = Type::group_type_builder("row").with_fields(fields).build()?;
        Ok(Self {
            schema: SchemaDescriptor::new(root.into()),
            optional: columns.iter().map(|column| column.optional).collect(),
            time_format,
        })
    }

    pub(super) fn writer(
        &self,
        file: PartFile,
    ) -> Result<SerializedFileWriter<PartFile>, ParquetError> {
        SerializedFileWriter::new(file, self.schema.root_schema_ptr(), Arc::default())
    }

    pub(super) fn encode(
        &self,
        rows: &Loaded<'_>,
        shredder: Shredder,
    ) -> Result<Group, ParquetError> {
        let mut buffer = RowBuffer::default();
        let mut columns: Vec<_> = self.optional.iter().map(|_| Cells::default()).collect();
        for block in rows.blocks() {
            let mut writer = RowWriter {
                columns: &mut columns,
                optional: &self.optional,
                time_format: self.time_format,
                column: 0,
                rejected: None,
            };
            let (mut bytes, row_count) = (block.bytes(), block.row_count());
            for start in (0..row_count).step_by(BATCH_ROWS) {
                let mut rest = bytes;
                let rows = shredder.row_type.decode(
                    &mut rest,
                    BATCH_ROWS.min(row_count - start),
                    &mut buffer,
                );
                bytes = &bytes[bytes.len() - rest.len()..];
                (shredder.write_rows)(rows, &mut writer);
            }
            if let Some((column, value)) = writer.rejected {
                return Err(self.create_value_error(column, value));
            }
            columns.iter_mut().for_each(|cells| cells.offer_page_end(false));
        }
        let encode = |(mut cells, column): (Cells, _)| {
            cells.offer_page_end(true);
            cells.encode(column)
        };
        columns.into_iter().zip(self.schema.columns()).map(encode).collect()
    }

    #[cold]
    fn create_value_error(&self, column: usize, value: Value) -> ParquetError {
        let limit = match value {
            Value::Unsigned(_) | Value::Signed(_) => {
                format!("it has over {DECIMAL_DIGITS} digits, the precision of a 128-bit decimal")
            }
            _ => self.time_format.describe_limit(),
        };
        let mut text = Vec::new();
        write_value(value, &mut text);
        let (column, value) = (self.schema.column(column), String::from_utf8_lossy(&text));
        ParquetError::General(format!("column `{}` cannot hold {value}: {limit}", column.name()))
    }
}

/// Splits rows of one type into columns.
#[derive(Clone, Copy)]
pub(super) struct Shredder {
    row_type: &'static RowType,
    write_rows: fn(Rows<'_>, &mut RowWriter<'_>),
}

impl Shredder {
    pub(super) fn of<T: Record>() -> Self {
        Self {
            row_type: RowType::of::<T>(),
            write_rows: |rows, writer| {
                rows.with::<T, _>(|rows| {
                    for &row in rows {
                        writer.column = 0;
                        T::write(row, writer);
                    }
                });
            },
        }
    }
}

fn get_stored_type(kind: Kind, time_unit: TimeUnit) -> (Physical, Option<LogicalType>) {
    let integer = |bytes: u8, signed| match bytes {
        ..=4 => (Physical::INT32, Some(LogicalType::integer(8 * bytes as i8, signed))),
        8 => (Physical::INT64, Some(LogicalType::integer(64, signed))),
        _ => (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(0, DECIMAL_DIGITS as i32))),
    };
    match kind {
        Kind::Bytes => (Physical::BYTE_ARRAY, None),
        Kind::Text | Kind::Choice(_) | Kind::Scalar(ScalarKind::Char) => {
            (Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
        Kind::Scalar(ScalarKind::Bool) => (Physical::BOOLEAN, None),
        Kind::Scalar(ScalarKind::Unsigned(bytes)) => integer(bytes, false),
        Kind::Scalar(ScalarKind::Signed(bytes)) => integer(bytes, true),
        Kind::Scalar(ScalarKind::Float(4)) => (Physical::FLOAT, None),
        Kind::Scalar(ScalarKind::Float(_)) => (Physical::DOUBLE, None),
        Kind::Scalar(ScalarKind::Date) => (Physical::INT32, Some(LogicalType::Date)),
        Kind::Scalar(ScalarKind::Time) => {
            let is_narrow = time_unit == TimeUnit::MILLIS;
            let physical = if is_narrow { Physical::INT32 } else { Physical::INT64 };
            (physical, Some(LogicalType::time(false, time_unit)))
        }
        Kind::Scalar(ScalarKind::DateTime) => {
            (Physical::INT64, Some(LogicalType::timestamp(false, time_unit)))
        }
        Kind::Scalar(ScalarKind::Timestamp) => {
            (Physical::INT64, Some(LogicalType::timestamp(true, time_unit)))
        }
    }
}

#[inline(always)]
fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// Appends a value in its plain encoding, unless its column cannot hold it.
#[inline(always)]
fn put_value(
    kind: ScalarKind,
    value: Value,
    time_format: TimeFormat,
    out: &mut Vec<u8>,
) -> Option<()> {
    match value {
        Value::Bool(value) => out.push(value.into()),
        Value::Char(value) => put_bytes(value.encode_utf8(&mut [0; 4]).as_bytes(), out),
        Value::F32(value) => out.extend(value.to_le_bytes()),
        Value::F64(value) => out.extend(value.to_le_bytes()),
        Value::Unsigned(value) => put_integer(kind, value.try_into().ok()?, out)?,
        Value::Signed(value) => put_integer(kind, value, out)?,
        Value::Date(date) => {
            let days = date.duration_since(EPOCH_DATE).as_hours() / 24;
            out.extend((days as i32).to_le_bytes())
        }
        Value::Time(time) => {
            let ticks = time_format.encode_time(time)?;
            match time_format.unit {
                TimeUnit::MILLIS => out.extend((ticks as i32).to_le_bytes()),
                _ => out.extend(ticks.to_le_bytes()),
            }
        }
        Value::DateTime(local) => out.extend(time_format.encode_date_time(local)?.to_le_bytes()),
        Value::Timestamp(instant) => {
            out.extend(time_format.encode_timestamp(instant)?.to_le_bytes())
        }
    }
    Some(())
}

#[inline(always)]
fn put_integer(kind: ScalarKind, integer: i128, out: &mut Vec<u8>) -> Option<()> {
    match kind {
        ScalarKind::Unsigned(..=4) | ScalarKind::Signed(..=4) => {
            out.extend((integer as i32).to_le_bytes())
        }
        ScalarKind::Unsigned(8) | ScalarKind::Signed(8) => {
            out.extend((integer as i64).to_le_bytes())
        }
        _ if integer.unsigned_abs() >= 10u128.pow(DECIMAL_DIGITS) => return None,
        _ => out.extend(integer.to_be_bytes()),
    }
    Some(())
}

/// Appends each field of a row to its column.
struct RowWriter<'d> {
    columns: &'d mut [Cells],
    optional: &'d [bool],
    column: usize,
    time_format: TimeFormat,
    /// The first value that its column cannot hold, and that column's index.
    rejected: Option<(usize, Value)>,
}

impl RowWriter<'_> {
    /// Where the next field's value goes, if it is `present`.
    #[inline(always)]
    fn next(&mut self, present: bool) -> &mut Vec<u8> {
        let cells = &mut self.columns[self.column];
        if self.optional[self.column] {
            cells.present.push(present);
        }
        self.column += 1;
        &mut cells.plain
    }
}

impl FieldWriter for RowWriter<'_> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        if put_value(S::KIND, value.into_value(), self.time_format, self.next(true)).is_none() {
            self.rejected.get_or_insert((self.column - 1, value.into_value()));
        }
    }

    #[inline(always)]
    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, value: &[u8]) {
        put_bytes(value, self.next(true));
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        match value {
            Some(value) => T::write(value, self),
            None => (0..const { width(&T::SCHEMA) }).for_each(|_| _ = self.next(false)),
        }
    }

    fn list<T: Record>(&mut self, _: List<'_, T>) {
        unreachable!("a record with a list is refused before any row is written")
    }

    fn variant(&mut self, _: u8, variant: &'static Variant, _: impl FnOnce(&mut Self)) {
        self.text(variant.name);
    }
}
