//! The storage layer of [sortless](https://docs.rs/sortless). Depend on that crate, not on this one.
//!
//! It knows bytes and paths, and nothing of rows, formats or jobs.
//!
//! | Item | Purpose |
//! |---|---|
//! | [`FileSystem`] | The operations that the local disk, S3 and Hadoop's file systems each implement |
//! | [`FileSystemRegistry`] | Selects the file system for a path |
//! | [`list_files`] | Expands a file, directory or glob, with the same rules on every file system |
//! | [`RandomAccessFile`] | An open input, which verifies on every read that it is still the listed version |
//! | [`OutputCommitter`] | Validates an output, stages its files, and publishes all of them or none |
//! | [`StreamLease`], [`BackgroundReader`] | Pipes and standard input, which can be read only once and may block |

mod committer;
mod file_system;
mod listing;
mod local;
mod names;
mod read_ahead;
mod registry;
#[cfg(feature = "s3")]
mod s3;
mod staging;
mod stream;

pub use committer::{Durability, OutputCommitter, create_part, get_part_name};
pub use file_system::{
    DirectoryEntry, FileKind, FileReader, FileStatus, FileSystem, FileWriter, PathFilter,
    RandomAccessFile, changed_error,
};
pub use listing::{ListedFile, list_files};
pub use read_ahead::{PrefetchPolicy, RangeFetcher, RemoteFile, TransferBudget};
pub use registry::{FileSystemRegistry, is_url};
pub use staging::{StagedPart, StagingArea};
pub use stream::{BackgroundReader, STANDARD_STREAM, StreamLease, is_stream};
