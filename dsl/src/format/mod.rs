//! Typed file formats. Each is a visitor of a record's fields, and knows no record type.

mod bad_row;
mod columns;
mod csv;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod saved;
mod text;

pub use bad_row::{BadRow, BadRowRef};
pub use csv::Csv;

#[cfg(feature = "parquet")]
pub use self::parquet::Parquet;

/// Snappy cannot exceed this compression ratio, so input that claims to is refused before any allocation.
const MAX_SNAPPY_EXPANSION: usize = 32;
