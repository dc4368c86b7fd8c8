//! The interface between sortless and a file system or object store.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Durability, PrefetchPolicy, StagingArea};

/// A file system or a bucket. Calls block, and may be made from many threads at once. The paths of a
/// remote file system are URLs.
pub trait FileSystem: Send + Sync {
    /// Lists `root` if it is a file, and otherwise the tree below it, in any order. A `root` that
    /// does not exist gives no entries or [`io::ErrorKind::NotFound`].
    ///
    /// `filter` is a hint: an entry that it rejects may be omitted, together with its subtree.
    fn list(&self, root: &Path, filter: &PathFilter<'_>) -> io::Result<Vec<DirectoryEntry>>;

    /// Opens the version of the file that `status` describes.
    fn open(&self, path: &Path, status: &FileStatus) -> io::Result<Arc<dyn RandomAccessFile>>;

    /// Starts a file that is invisible until [`FileWriter::finish`] atomically replaces `path`.
    fn create(&self, path: &Path, durability: Durability) -> io::Result<Box<dyn FileWriter>>;

    /// Starts a new file inside a [`StagingArea`], where it need not be hidden. `will_sync` is true
    /// if the commit will flush the file to disk.
    fn create_staged(&self, path: &Path, _will_sync: bool) -> io::Result<Box<dyn FileWriter>> {
        self.create(path, Durability::Never)
    }

    /// Fails if a file from [`FileSystem::create`] could not be finished. Only a file system whose
    /// `create` does not detect that needs to implement it.
    fn check_file_output(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Creates the staging area for the next parts of `directory`, and removes those of dead processes.
    fn create_staging_area(self: Arc<Self>, directory: &Path) -> io::Result<Box<dyn StagingArea>>;

    /// Moves a file, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// The size of the largest file that [`FileSystem::rename`] can move.
    fn max_rename_bytes(&self) -> u64 {
        u64::MAX
    }

    /// Removes a file or a whole tree. It succeeds if `path` does not exist.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes earlier renames and removals in `directory` survive a power failure.
    fn sync_directory(&self, _directory: &Path) -> io::Result<()> {
        Ok(())
    }

    /// The hosts that store the byte at `offset`, for locality-aware scheduling.
    fn get_block_hosts(&self, _path: &Path, _offset: u64) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Takes a path relative to the listed root, and returns whether it or its subtree may be needed.
pub type PathFilter<'f> = dyn Fn(&Path) -> bool + 'f;

/// One result of [`FileSystem::list`].
#[derive(Debug)]
pub struct DirectoryEntry {
    /// The path below the listed root. It is empty for the root itself.
    pub relative_path: PathBuf,
    /// An error for a dangling symbolic link, which matters only if the entry is selected.
    pub status: io::Result<FileStatus>,
}

/// The type of a directory entry, after symbolic links are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file or an object.
    #[default]
    File,
    /// A directory. Object stores list none.
    Directory,
    /// A pipe, a socket or a device.
    Stream,
}

/// The identity of a file at the time it was listed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStatus {
    /// Its type.
    pub kind: FileKind,
    /// Its length in bytes.
    pub len: u64,
    /// A modification time or entity tag, which changes on every write and is equal on all machines.
    pub version: String,
    /// The device and inode numbers of a local file, which change when it is replaced.
    pub inode: Option<(u64, u64)>,
}

impl FileStatus {
    /// The status of a file in a remote file system.
    pub fn remote(len: u64, version: String) -> Self {
        Self { kind: FileKind::File, len, version, inode: None }
    }
}

/// The error for an input that differs from its listed [`FileStatus`].
pub fn changed_error() -> io::Error {
    io::Error::other("it changed while it was being read, or since its source was first read")
}

/// An open input file.
pub trait RandomAccessFile: Send + Sync {
    /// Reads like `pread`, and fails unless the bytes belong to the version that was opened.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// The same file, for reads that will cover `range` in roughly ascending order.
    fn prefetch(
        self: Arc<Self>,
        range: Range<u64>,
        policy: PrefetchPolicy,
    ) -> Arc<dyn RandomAccessFile>;
}

/// Reads a [`RandomAccessFile`] sequentially.
pub struct FileReader {
    file: Arc<dyn RandomAccessFile>,
    offset: u64,
}

impl FileReader {
    /// Starts at `offset`.
    pub fn new(file: Arc<dyn RandomAccessFile>, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&len| self.offset += len as u64)
    }
}

/// A file that is being written. Dropping it discards the file.
pub trait FileWriter: Write + Send {
    /// Closes the file and makes it visible.
    fn finish(self: Box<Self>) -> io::Result<()>;
}
