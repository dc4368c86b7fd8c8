//! Rows round-trip through Parquet, and any corrupt file gives rows or an error.
//!
//! No seed corpus is needed. One kind of input mutates a file that the writer made from its rows. The
//! other wraps arbitrary page bytes in valid metadata, to reach the types and encodings of other writers.
#![no_main]

use std::panic;
use std::path::Path;
use std::sync::LazyLock;

use arbitrary::{Arbitrary, Unstructured};
use sortless::jiff::civil::{Date, DateTime, Time};
use sortless::jiff::{SignedDuration, Timestamp, Unit};
use sortless::{Context, ErrorKind, Parquet, Record};
use sortless_fuzz::file;

/// Just over one batch. A few bytes of run-length encoding can validly hold billions of rows.
const MAX_ROWS: usize = 600;

/// One thread, so that a finding repeats.
static CONTEXT: LazyLock<Context> =
    LazyLock::new(|| Context::builder().threads(1).build().unwrap());

#[derive(Debug, Arbitrary)]
enum Input<'a> {
    Mutated {
        seeds: Vec<RowSeed<'a>>,
        repeats: u8,
        milliseconds: bool,
        mutations: Vec<Mutation<'a>>,
    },
    Assembled(Column<'a>),
}

#[derive(Debug, Arbitrary)]
struct RowSeed<'a> {
    number: i64,
    text: Option<&'a str>,
    flag: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Record)]
struct Row {
    integers: (u8, i32, u64, i128),
    floats: (f32, f64),
    text: Option<(String, Box<[u8]>)>,
    flag: Option<bool>,
    times: (Date, Time, DateTime, Timestamp),
}

fn create_row(&RowSeed { number, text, flag }: &RowSeed<'_>) -> Row {
    let local = DateTime::ZERO.saturating_add(SignedDuration::from_millis(number >> 15));
    let local =
        local.with().subsec_nanosecond(1_000_000 * i32::from(local.millisecond())).build().unwrap();
    Row {
        integers: (number as u8, number as i32, number as u64, i128::from(number) << 60),
        floats: (number as f32, number as f64 / 7.0),
        text: text.map(|text| (text.into(), text.as_bytes().into())),
        flag,
        times: (
            local.date(),
            local.time(),
            local,
            Timestamp::from_millisecond(number >> 16).unwrap(),
        ),
    }
}

/// Replaces `removed` bytes at `offset`.
#[derive(Debug, Arbitrary)]
struct Mutation<'a> {
    offset: u16,
    removed: u8,
    inserted: &'a [u8],
    keeps_length: bool,
}

/// Mutates the pages and the metadata. The footer's length is updated, so that the metadata is parsed.
fn mutate_file(bytes: &[u8], mutations: &[Mutation<'_>]) -> Vec<u8> {
    let (body, tail) = bytes.split_at(bytes.len() - 8);
    let metadata_len = u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize;
    let (pages, metadata) = body.split_at(body.len() - metadata_len);
    let mut parts = [pages.to_vec(), metadata.to_vec()];
    for &Mutation { offset, removed, inserted, keeps_length } in mutations {
        let part = &mut parts[usize::from(offset % 2)];
        let start = usize::from(offset / 2) % (part.len() + 1);
        let removed = if keeps_length { inserted.len() } else { removed.into() };
        part.splice(start..part.len().min(start + removed), inserted.iter().copied());
    }
    join_file(&parts[0], &parts[1])
}

fn join_file(pages: &[u8], metadata: &[u8]) -> Vec<u8> {
    [pages, metadata, &(metadata.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

/// A file's only column.
#[derive(Debug, Arbitrary)]
struct Column<'a> {
    /// An index into [`COLUMN_TYPES`], modulo its length.
    type_index: u8,
    decimal_scale: u8,
    is_optional: bool,
    /// A value that is not a codec stands for no compression, as few inputs decompress.
    codec: u8,
    first_page: Page<'a>,
    other_pages: Vec<Page<'a>>,
}

/// The values are those of `Type` in `parquet.thrift`.
#[derive(Clone, Copy)]
enum Physical {
    Boolean,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Binary,
    Fixed,
}

#[derive(Clone, Copy)]
enum Annotation {
    Absent,
    /// A value of `ConvertedType`.
    Converted(usize),
    /// A field id of `LogicalType`.
    Logical(u8),
    /// A decimal of this precision.
    Decimal(usize),
}

/// A physical type, its length if that is fixed, its annotation, and a check with a field that can read it.
type ColumnType = (Physical, usize, Annotation, fn(&Path));

const COLUMN_TYPES: &[ColumnType] = {
    use Annotation::{Absent, Converted, Decimal, Logical};
    use Physical::{Binary, Boolean, Double, Fixed, Float, Int32, Int64, Int96};
    const DATE: Annotation = Converted(6);
    const TIME_MICROS: Annotation = Converted(8);
    const TIMESTAMP_MILLIS: Annotation = Converted(9);
    const UUID: Annotation = Logical(14);
    const FLOAT16: Annotation = Logical(15);
    &[
        (Boolean, 0, Absent, check_sources_agree::<bool>),
        (Int32, 0, Absent, check_sources_agree::<Option<i16>>),
        (Int32, 0, DATE, check_sources_agree::<Date>),
        (Int64, 0, TIME_MICROS, check_sources_agree::<Time>),
        (Int64, 0, TIMESTAMP_MILLIS, check_sources_agree::<Timestamp>),
        (Int64, 0, Decimal(18), check_sources_agree::<f32>),
        (Int96, 0, Absent, check_sources_agree::<DateTime>),
        (Float, 0, Absent, check_sources_agree::<u128>),
        (Double, 0, Absent, check_sources_agree::<f32>),
        (Binary, 0, Absent, check_sources_agree::<Option<String>>),
        (Binary, 0, Absent, check_sources_agree::<char>),
        (Binary, 0, Decimal(76), check_sources_agree::<String>),
        (Fixed, 0, Absent, check_sources_agree::<Box<[u8]>>),
        (Fixed, 2, FLOAT16, check_sources_agree::<f64>),
        (Fixed, 16, UUID, check_sources_agree::<String>),
        (Fixed, 16, Decimal(38), check_sources_agree::<f64>),
        (Fixed, 32, Decimal(76), check_sources_agree::<u128>),
    ]
};

#[derive(Debug, Arbitrary)]
struct Page<'a> {
    kind: PageKind,
    #[arbitrary(with = generate_value_count)]
    value_count: usize,
    #[arbitrary(with = generate_encoding)]
    encoding: usize,
    bytes: &'a [u8],
}

/// Mostly small, so that a page's bytes suffice for its values.
fn generate_value_count(input: &mut Unstructured<'_>) -> arbitrary::Result<usize> {
    input.choose(&[1, 1, 1, 2, 2, 3, 9, 0, 130, 65_535]).copied()
}

/// A value of `Encoding`, most often `PLAIN`.
fn generate_encoding(input: &mut Unstructured<'_>) -> arbitrary::Result<usize> {
    input.choose(&[0, 0, 0, 2, 3, 4, 5, 6, 7, 8, 9]).copied()
}

#[derive(Debug, Arbitrary, PartialEq)]
enum PageKind {
    Dictionary,
    Data { has_deprecated_levels: bool },
    DataV2 { level_bytes: u8 },
}

/// A value in Thrift's compact protocol.
enum Thrift {
    I32(usize),
    I64(usize),
    Name,
    /// The field ids rise by at most 15.
    Struct(Vec<(u8, Thrift)>),
    /// One to 14 items.
    List(Vec<Thrift>),
}

impl Thrift {
    fn get_type_code(&self) -> u8 {
        match self {
            Self::I32(_) => 5,
            Self::I64(_) => 6,
            Self::Name => 8,
            Self::List(_) => 9,
            Self::Struct(_) => 12,
        }
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::I32(number) | Self::I64(number) => {
                let mut zigzag = 2 * number;
                while zigzag >= 0x80 {
                    out.push(zigzag as u8 | 0x80);
                    zigzag >>= 7;
                }
                out.push(zigzag as u8);
            }
            Self::Name => out.extend([1, b'x']),
            Self::List(items) => {
                out.push((items.len() as u8) << 4 | items[0].get_type_code());
                out.extend(items.iter().flat_map(Self::encode));
            }
            Self::Struct(fields) => {
                let mut last_id = 0;
                for (id, value) in fields {
                    out.push((id - last_id) << 4 | value.get_type_code());
                    out.extend(value.encode());
                    last_id = *id;
                }
                out.push(0);
            }
        }
        out
    }
}

/// The field ids and enum values here and below are those of `parquet.thrift`.
fn encode_page(page: &Page<'_>) -> Vec<u8> {
    use Thrift::{I32, Struct};
    let count = || I32(page.value_count);
    let encoding = I32(page.encoding);
    let (page_type, header_id, header) = match page.kind {
        PageKind::Dictionary => (2, 7, vec![count(), I32(0)]),
        PageKind::Data { has_deprecated_levels } => {
            (0, 5, vec![count(), encoding, I32(3 + usize::from(has_deprecated_levels)), I32(3)])
        }
        PageKind::DataV2 { level_bytes } => (
            3,
            8,
            vec![count(), I32(0), count(), encoding, I32(usize::from(level_bytes % 8)), I32(0)],
        ),
    };
    let (len, header) = (page.bytes.len(), Struct((1..).zip(header).collect()));
    let header =
        Struct(vec![(1, I32(page_type)), (2, I32(len)), (3, I32(len)), (header_id, header)]);
    [&header.encode(), page.bytes].concat()
}

fn assemble_file(column: &Column<'_>, (physical, length, annotation, _): ColumnType) -> Vec<u8> {
    use Thrift::{I32, I64, List, Name, Struct};
    let physical_type = || I32(physical as usize);
    let mut leaf = vec![
        (1, physical_type()),
        (2, I32(length)),
        (3, I32(column.is_optional.into())),
        (4, Name),
    ];
    leaf.extend(match annotation {
        Annotation::Absent => vec![],
        Annotation::Converted(code) => vec![(6, I32(code))],
        Annotation::Logical(id) => vec![(10, Struct(vec![(id, Struct(vec![]))]))],
        Annotation::Decimal(precision) => {
            let scale = usize::from(column.decimal_scale) % (precision + 1);
            vec![(6, I32(5)), (7, I32(scale)), (8, I32(precision))]
        }
    });

    let all_pages = std::iter::once(&column.first_page).chain(&column.other_pages);
    let pages: Vec<u8> = all_pages.clone().flat_map(encode_page).collect();
    let data_pages = all_pages.filter(|page| page.kind != PageKind::Dictionary);
    let row_count = data_pages.map(|page| page.value_count).sum();
    let chunk_metadata = Struct(vec![
        (1, physical_type()),
        (2, List(vec![I32(0)])),
        (3, List(vec![Name])),
        (4, I32(if column.codec < 8 { column.codec.into() } else { 0 })),
        (5, I64(row_count)),
        (6, I64(pages.len())),
        (7, I64(pages.len())),
        (9, I64(4)),
    ]);
    let chunk = Struct(vec![(2, I64(4)), (3, chunk_metadata)]);
    let row_group =
        Struct(vec![(1, List(vec![chunk])), (2, I64(pages.len())), (3, I64(row_count))]);
    let schema = List(vec![Struct(vec![(4, Name), (5, I32(1))]), Struct(leaf)]);
    let metadata =
        Struct(vec![(1, I32(1)), (2, schema), (3, I64(row_count)), (4, List(vec![row_group]))]);
    join_file(&[b"PAR1", &pages[..]].concat(), &metadata.encode())
}

/// The strict source fails exactly where `try_parquet` gives its first bad row, or its error.
fn check_sources_agree<T: Record>(path: &Path) {
    let strict = CONTEXT.parquet::<T>(path).limit(MAX_ROWS).count();
    let rows = CONTEXT.try_parquet::<T>(path).limit(MAX_ROWS);
    match rows.map(|row| row.err().map(|bad| bad.to_string())).collect() {
        Ok(problems) => {
            let expected =
                problems.iter().flatten().next().cloned().map_or(Ok(problems.len() as u64), Err);
            assert_eq!(strict.map_err(|error| error.to_string()), expected);
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Io { .. }), "{error}");
            assert!(strict.is_err(), "only `try_parquet` failed: {error}");
        }
    }
}

/// libFuzzer's panic hook aborts even if the panic is then caught, and the reader does catch those of the
/// `parquet` crate. So the hook is skipped for a panic that is raised outside this repository. If such a
/// panic is not caught, it unwinds to `fuzz_target!`, which aborts.
fn allow_caught_dependency_panics() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let path = info.location().map_or("", |location| location.file());
        if !path.contains("/registry/src/") && !path.starts_with("/rustc/") {
            abort(info);
        }
    }));
}

fn check_input(input: Input<'_>) {
    match input {
        Input::Mutated { seeds, repeats, milliseconds, mutations } => {
            // Repeated rows get a dictionary. Long files are rare, as they are slow.
            let repeats = if repeats == u8::MAX { MAX_ROWS } else { 1 + usize::from(repeats % 4) };
            let rows = seeds.iter().cycle().take(MAX_ROWS.min(repeats * seeds.len()));
            let rows: Vec<Row> = rows.map(create_row).collect();
            let unit = if milliseconds { Unit::Millisecond } else { Unit::Microsecond };
            let intact = file(b"");
            CONTEXT
                .slice(&rows)
                .write_parquet_with(intact.path(), Parquet::new().time_unit(unit))
                .unwrap();
            assert_eq!(CONTEXT.parquet::<Row>(intact.path()).collect().unwrap(), rows);

            let mutated = file(&mutate_file(&std::fs::read(intact.path()).unwrap(), &mutations));
            check_sources_agree::<Row>(mutated.path());
        }
        Input::Assembled(column) => {
            let column_type @ (.., check_file) =
                COLUMN_TYPES[usize::from(column.type_index) % COLUMN_TYPES.len()];
            check_file(file(&assemble_file(&column, column_type)).path());
        }
    }
}

libfuzzer_sys::fuzz_target!(init: allow_caught_dependency_panics(), |input: Input<'_>| check_input(input));
