//! Reads a file's metadata, and diagnoses a file that has none.

use std::io::{self, Read};
use std::sync::Arc;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::{catch_crate_panic, to_io_error};
use crate::file::InputFile;
use sortless_storage::{FileReader, PrefetchPolicy};

/// A file starts and ends with these bytes.
pub(super) const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The length of the metadata, and the magic bytes.
const TAIL_BYTES: u64 = 8;

pub(super) fn read_metadata(file: &InputFile) -> io::Result<ParquetMetaData> {
    let (handle, file_len) = (file.open(0..0, PrefetchPolicy::OneThread)?, file.len.unwrap_or(0));
    let read_range = |start: u64, len: u64| {
        let mut bytes = vec![0; len.min(file_len - start) as usize];
        FileReader::new(Arc::clone(&handle), start).read_exact(&mut bytes).map(|()| bytes)
    };
    let tail_start = file_len.saturating_sub(TAIL_BYTES);
    let problem = match read_range(tail_start, TAIL_BYTES)?.split_first_chunk() {
        Some((&len, MAGIC)) => {
            let len = u32::from_le_bytes(len).into();
            match tail_start.checked_sub(len) {
                Some(start) => return decode_metadata(&read_range(start, len)?),
                None => &format!("its footer claims {len} bytes, but the file has {file_len}"),
            }
        }
        Some((_, ENCRYPTED_MAGIC)) => "it is encrypted, which is not supported",
        _ if file_len == 0 => "it is empty, or is a stream, which cannot seek to a Parquet footer",
        _ if read_range(0, MAGIC.len() as u64)? == MAGIC => {
            "it was cut short, or is still being written"
        }
        _ => "it is not a Parquet file",
    };
    Err(io::Error::other(problem))
}

fn decode_metadata(bytes: &[u8]) -> io::Result<ParquetMetaData> {
    catch_crate_panic(|| ParquetMetaDataReader::decode_metadata(bytes))
        .map_err(|error| io::Error::other(format!("its footer is invalid: {}", to_io_error(error))))
}
