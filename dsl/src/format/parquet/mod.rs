//! Parquet. The `parquet` crate handles metadata, most codecs and the rarer encodings. Plain and
//! dictionary pages are decoded here, and all pages are encoded here.

mod binding;
mod chunk;
mod column;
mod cursor;
mod decimal;
mod delta;
mod footer;
mod group;
mod logical_type;
mod packing;
mod page;
mod read;
mod rows;
mod runs;
mod scan;
mod settings;
mod time_format;
mod transcode;
mod values;
mod write;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::civil::{Date, DateTime, date};
use parquet::errors::ParquetError;
pub use settings::Parquet;

const EPOCH_DATE: Date = date(1970, 1, 1);
const EPOCH: DateTime = EPOCH_DATE.at(0, 0, 0, 0);
const NANOS_PER_SECOND: i64 = 1_000_000_000;

fn to_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        ParquetError::General(message) | ParquetError::EOF(message) => io::Error::other(message),
        other => io::Error::other(other),
    }
}

/// Makes one call into the `parquet` crate, which panics on some corrupt input. Decoding that is done
/// in this module stays outside `call`, so that a panic in it is reported as the bug that it is.
fn catch_crate_panic<R>(call: impl FnOnce() -> Result<R, ParquetError>) -> Result<R, ParquetError> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(payload.downcast_ref().copied()).unwrap_or_default();
        Err(ParquetError::General(format!(
            "corrupt data made the `parquet` crate panic: {message}"
        )))
    })
}
