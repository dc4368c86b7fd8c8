//! Corrupt Parquet files give an error or rows: never a panic, a hang or a huge allocation.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parquet::basic::{Compression, Encoding};
use parquet::data_type::ByteArrayType;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use sortless::{ErrorKind, Record};

use crate::assert_error;
use crate::fixture::Fixture;

/// No test in this program needs a larger allocation.
const MAX_ALLOCATION_BYTES: usize = 64 << 20;
/// The largest `i32`, as the zigzag varint of Thrift. As a plain varint, it is nearly 2^32.
const HUGE_VARINT: [u8; 5] = [0xfe, 0xff, 0xff, 0xff, 0x0f];

static LARGEST_ALLOCATION: AtomicUsize = AtomicUsize::new(0);

struct TrackingAllocator;

// SAFETY: every call is forwarded to the system allocator unchanged.
unsafe impl GlobalAlloc for TrackingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller upholds the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with this `layout`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: TrackingAllocator = TrackingAllocator;

const WORDS: [&str; 5] = ["apple", "apply", "", "apple", "banana"];

fn write_words(codec: Compression, encoding: Option<Encoding>, version: WriterVersion) -> Fixture {
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_writer_version(version)
        .set_dictionary_enabled(encoding.is_none())
        .set_encoding(encoding.unwrap_or(Encoding::PLAIN))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_created_by(String::new());
    let (field, values) = ("optional binary x (UTF8)", WORDS.map(Into::into));
    Fixture::from_column_with::<ByteArrayType>(field, &values, properties.build())
}

/// `bytes`, with `replacement` for the byte at `offset`. The footer's length is kept right.
fn replace_byte(bytes: &[u8], offset: usize, replacement: &[u8]) -> Vec<u8> {
    let (body, tail) = bytes.split_at(bytes.len() - 8);
    let mut footer_len = u32::from_le_bytes(*tail.first_chunk().unwrap());
    if offset >= body.len() - footer_len as usize {
        footer_len += replacement.len() as u32 - 1;
    }
    [&body[..offset], replacement, &body[offset + 1..], &footer_len.to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_huge_or_invalid_number_at_any_offset_is_contained() {
    use WriterVersion::{PARQUET_1_0, PARQUET_2_0};
    let layouts = [
        (Compression::UNCOMPRESSED, None, PARQUET_1_0),
        (Compression::UNCOMPRESSED, Some(Encoding::DELTA_LENGTH_BYTE_ARRAY), PARQUET_1_0),
        (Compression::UNCOMPRESSED, Some(Encoding::DELTA_BYTE_ARRAY), PARQUET_2_0),
        (Compression::SNAPPY, None, PARQUET_1_0),
        (Compression::LZ4_RAW, Some(Encoding::PLAIN), PARQUET_2_0),
        (Compression::ZSTD(Default::default()), None, PARQUET_1_0),
        (Compression::BROTLI(Default::default()), None, PARQUET_1_0),
    ];
    for (codec, encoding, version) in layouts {
        let fixture = write_words(codec, encoding, version);
        assert_eq!(fixture.read::<String>().unwrap(), WORDS);
        let intact = fs::read(&fixture.path).unwrap();
        for offset in 0..intact.len() - 8 {
            let mut overwritten = intact.clone();
            overwritten[offset..][..HUGE_VARINT.len()].copy_from_slice(&HUGE_VARINT);
            let replacements: [&[u8]; 4] = [&HUGE_VARINT, &[0], &[1], &[0x7f]];
            let replaced = replacements.map(|bytes| replace_byte(&intact, offset, bytes));
            for bytes in replaced.into_iter().chain([overwritten]) {
                fs::write(&fixture.path, bytes).unwrap();
                let case = format!("{codec}, {encoding:?}, offset {offset}");
                match fixture.cx.try_parquet::<String>(&fixture.path).count() {
                    Ok(row_count) => assert_eq!(row_count, WORDS.len() as u64, "{case}"),
                    Err(error) => {
                        assert!(matches!(error.kind(), ErrorKind::Io { .. }), "{case}: {error}")
                    }
                }
                assert!(LARGEST_ALLOCATION.load(Relaxed) <= MAX_ALLOCATION_BYTES, "{case}");
            }
        }
    }
}

#[test]
fn a_corrupt_row_count_does_not_produce_endless_nulls() {
    #[derive(Record)]
    struct Other {
        other: Option<u8>,
    }
    let with_column = Fixture::from_rows(&[Other { other: None }]);
    let fixture = write_words(Compression::UNCOMPRESSED, None, WriterVersion::PARQUET_1_0);
    let intact = fs::read(&fixture.path).unwrap();
    // The last `i64` field with this value is the row group's row count.
    let row_count_field = [0x16, 2 * WORDS.len() as u8];
    let offset = intact.windows(2).rposition(|bytes| bytes == row_count_field).unwrap() + 1;
    fs::write(&fixture.path, replace_byte(&intact, offset, &HUGE_VARINT)).unwrap();
    let outcome = fixture.cx.parquet::<Other>([&fixture.path, &with_column.path]).count();
    assert_error(outcome, &["row group 1 is corrupt", "2147483647"]);
}

/// The sample was written by pyarrow, uncompressed and with `write_page_checksum=True`.
#[test]
fn a_page_with_a_wrong_checksum_is_rejected() {
    let (fixture, mut bytes) =
        (Fixture::new(), fs::read("tests/samples/page-checksum.parquet").unwrap());
    fs::write(&fixture.path, &bytes).unwrap();
    assert_eq!(fixture.read::<String>().unwrap(), ["first", "second", "third"]);

    let offset = bytes.windows(6).position(|bytes| bytes == b"second").unwrap();
    bytes[offset] = b'S';
    fs::write(&fixture.path, &bytes).unwrap();
    let expected = ["a.parquet", "row group 1, column \"word\"", "checksum"];
    assert_error(fixture.read::<String>(), &expected);
    assert_error(fixture.cx.try_parquet::<String>(&fixture.path).count(), &expected);
}

#[test]
fn an_unusable_footer_is_diagnosed() {
    let fixture = Fixture::new();
    let cases: [(&[u8], _); 4] = [
        (b"PAR1\xff\xff\xff\xffPAR1", "claims 4294967295 bytes"),
        (b"PAR1\0\0\0\0PAR1", "its footer is invalid"),
        (b"PARE\0\0\0\0PARE", "encrypted"),
        (b"PA", "not a Parquet file"),
    ];
    for (bytes, expected) in cases {
        fs::write(&fixture.path, bytes).unwrap();
        assert_error(fixture.read::<u8>(), &[expected]);
    }
}
