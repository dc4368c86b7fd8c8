//! File I/O: lists input files, splits them into chunks of complete rows, and writes output part files.

mod boundary_scan;
mod compression;
mod format;
mod input;
mod output;
mod parts;
mod paths;
mod read;
mod source;
mod split;
mod stream;
mod write;

pub(crate) use boundary_scan::RecordBoundaryScan;
pub(crate) use compression::Compression;
pub(crate) use format::{Chunk, Format, LineCounter};
pub(crate) use input::FileRange;
pub(crate) use input::InputFile;
pub use output::Output;
pub(crate) use parts::{PartFile, PartWriter};
pub use paths::Paths;
pub(crate) use read::TextFormat;
pub(crate) use source::{FileFormat, FileScan, FileSource, Splitting};
pub(crate) use write::{Encoding, write_file};
