//! What the fuzz targets share.

use std::io::Write;

use sortless::jiff::civil::Date;
use sortless::{Context, Key, Record};
use tempfile::NamedTempFile;

/// A record with one of each kind of part.
#[derive(Debug, PartialEq, Record, Key)]
pub struct Everything {
    pub name: String,
    pub day: Option<Date>,
    pub shapes: Vec<Shape>,
    pub odds: (bool, char, i128, Box<[u8]>),
}

#[derive(Debug, PartialEq, Record, Key)]
pub enum Shape {
    Dot,
    Line([u16; 2]),
    Path { labels: Vec<String> },
}

/// A temporary file that holds `bytes`.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// One thread, so that a finding repeats.
pub fn split_at(bytes: usize) -> Context {
    Context::builder().threads(1).block_bytes(64).split_bytes(bytes).build().unwrap()
}
