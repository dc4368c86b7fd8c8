//! Parquet as another writer lays it out: each encoding, page version and codec, whole and damaged.

use std::fs::{self, File};
use std::panic;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96, Int96Type,
};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use proptest::prelude::*;
use proptest::sample::select;
use sortless::jiff::Timestamp;
use sortless::{Context, ErrorKind, Record};
use tempfile::tempdir;

use crate::settings::seeded;

const SCHEMA: &str = "message row {
    required int32 small; optional int32 unsigned (UINT_32); required float ratio; optional double price;
    optional boolean flag; optional binary text (UTF8); optional int96 at;
    required fixed_len_byte_array(3) cents (DECIMAL(6, 0)); optional group outer { optional int64 deep; }
}";

#[derive(Debug, PartialEq, Record)]
struct Row {
    small: i32,
    unsigned: Option<u32>,
    ratio: f32,
    price: Option<f64>,
    flag: Option<bool>,
    text: Option<String>,
    at: Option<Timestamp>,
    cents: i16,
    #[record(rename = "outer.deep")]
    deep: Option<i64>,
}

/// Rows of so many `distinct` values, in runs of `run`, and with nulls in so many eighths of those.
fn rows(count: u64, distinct: u64, run: u64, null_eighths: u64) -> Vec<Row> {
    let row = |n: u64| {
        let random = (n / run).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (random % distinct).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let some = |field: u64| (random >> (40 + 3 * field) & 7 >= null_eighths).then_some(bits);
        Row {
            small: bits as i32,
            unsigned: some(0).map(|bits| bits as u32),
            ratio: bits as f32,
            price: some(1).map(|bits| bits as f64 / -7.0),
            flag: some(2).map(|bits| bits % 3 == 0),
            text: some(3).map(|bits| format!("é{bits}").repeat(bits as usize % 4)),
            at: some(4).map(|bits| Timestamp::from_nanosecond((bits as i64).into()).unwrap()),
            cents: bits as i16,
            deep: some(5).map(|bits| bits as i64),
        }
    };
    (0..count).map(row).collect()
}

fn int96(at: Timestamp) -> Int96 {
    const DAY: i128 = 86_400_000_000_000;
    let (days, nanos) = (at.as_nanosecond().div_euclid(DAY), at.as_nanosecond().rem_euclid(DAY));
    vec![nanos as u32, (nanos >> 32) as u32, (days + 2_440_588) as u32].into()
}

fn write_column<D: DataType>(
    group: &mut SerializedRowGroupWriter<'_, File>,
    rows: &[Row],
    cell: impl Fn(&Row) -> Option<D::T>,
) {
    let mut column = group.next_column().unwrap().unwrap();
    let full = column.typed::<D>().get_descriptor().max_def_level();
    let level = |row| if cell(row).is_some() { full } else { (full - 1) * (row.cents & 1) };
    let (values, levels): (Vec<_>, Vec<_>) =
        (rows.iter().filter_map(&cell).collect(), rows.iter().map(level).collect());
    column.typed::<D>().write_batch(&values, Some(&levels), None).unwrap();
    column.close().unwrap();
}

fn write(path: &Path, rows: &[Row], properties: WriterProperties) {
    let (file, schema) = (File::create(path).unwrap(), parse_message_type(SCHEMA).unwrap());
    let mut writer = SerializedFileWriter::new(file, schema.into(), properties.into()).unwrap();
    for rows in rows.chunks(1500) {
        let mut group = writer.next_row_group().unwrap();
        write_column::<Int32Type>(&mut group, rows, |row| Some(row.small));
        write_column::<Int32Type>(&mut group, rows, |row| Some(row.unsigned? as i32));
        write_column::<FloatType>(&mut group, rows, |row| Some(row.ratio));
        write_column::<DoubleType>(&mut group, rows, |row| row.price);
        write_column::<BoolType>(&mut group, rows, |row| row.flag);
        write_column::<ByteArrayType>(&mut group, rows, |row| Some(row.text.as_deref()?.into()));
        write_column::<Int96Type>(&mut group, rows, |row| row.at.map(int96));
        write_column::<FixedLenByteArrayType>(&mut group, rows, |row| {
            Some(i32::from(row.cents).to_be_bytes()[1..].to_vec().into())
        });
        write_column::<Int64Type>(&mut group, rows, |row| row.deep);
        group.close().unwrap();
    }
    writer.close().unwrap();
}

/// A dictionary that outgrows its limit gives way to another encoding in mid-column.
fn layouts() -> impl Strategy<Value = WriterProperties> {
    use Encoding::*;
    let version = select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]);
    let codec = select(vec![
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::BROTLI(Default::default()),
    ]);
    let numbers = select(vec![PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]);
    let texts = select(vec![PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY]);
    let sizes = (select(vec![0, 500, 1 << 20]), select(vec![60, 4000, 1 << 20]));
    (version, codec, numbers, texts, sizes).prop_map(
        |(version, codec, numbers, texts, (dictionary_bytes, page_bytes))| {
            WriterProperties::builder()
                .set_writer_version(version)
                .set_compression(codec)
                .set_column_encoding("unsigned".into(), numbers)
                .set_column_encoding("text".into(), texts)
                .set_dictionary_enabled(dictionary_bytes > 0)
                .set_dictionary_page_size_limit(dictionary_bytes)
                .set_data_page_size_limit(page_bytes)
                .set_write_batch_size(37)
                .build()
        },
    )
}

/// The number of panics in the reader's own source files since the first call. The panic hook sees
/// those that `catch_unwind` contains too.
fn count_reader_panics() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_reader = info.location().is_some_and(|it| it.file().contains("format/parquet/"));
            COUNT.fetch_add(is_reader.into(), Relaxed);
            previous_hook(info);
        }));
    });
    COUNT.load(Relaxed)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_layout_is_read_and_damage_never_panics(
        layout in layouts(),
        count in 1..3500u64,
        distinct in select(vec![1, 2, 300, u64::MAX]),
        run in select(vec![1, 20, 700]),
        null_eighths in select(vec![0, 3, 8]),
        damage in proptest::collection::vec(any::<(prop::sample::Index, u8)>(), 12),
    ) {
        let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
        let (path, rows) = (directory.path().join("a"), rows(count, distinct, run, null_eighths));
        write(&path, &rows, layout);
        prop_assert!(cx.parquet::<Row>(&path).collect().unwrap() == rows);

        let (intact, panic_count) = (fs::read(&path).unwrap(), count_reader_panics());
        for (index, byte) in damage {
            let mut bytes = intact.clone();
            *index.get_mut(&mut bytes) = byte;
            fs::write(&path, &bytes).unwrap();
            match cx.try_parquet::<Row>(&path).count() {
                Ok(row_count) => prop_assert_eq!(row_count, count),
                Err(error) => prop_assert!(matches!(error.kind(), ErrorKind::Io { .. }), "{error}"),
            }
            prop_assert_eq!(count_reader_panics(), panic_count);
        }
    }
}
