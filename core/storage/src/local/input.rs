//! Lists and reads local files.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::add_context;
use crate::{
    DirectoryEntry, FileKind, FileStatus, PathFilter, PrefetchPolicy, RandomAccessFile,
    changed_error,
};

fn get_status(metadata: &Metadata) -> FileStatus {
    let kind = match metadata.file_type() {
        file_type if file_type.is_file() => FileKind::File,
        file_type if file_type.is_dir() => FileKind::Directory,
        _ => FileKind::Stream,
    };
    FileStatus {
        kind,
        len: metadata.len(),
        version: format!("{}.{}", metadata.mtime(), metadata.mtime_nsec()),
        inode: Some((metadata.dev(), metadata.ino())),
    }
}

pub(super) fn list_tree(root: &Path, filter: &PathFilter<'_>) -> io::Result<Vec<DirectoryEntry>> {
    // The root of the glob `*.csv` is empty.
    let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
    let metadata = fs::metadata(root)?;
    let mut entries =
        vec![DirectoryEntry { relative_path: PathBuf::new(), status: Ok(get_status(&metadata)) }];
    if !metadata.is_dir() {
        return Ok(entries);
    }
    let relativize = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let walker = WalkDir::new(root).follow_links(true).min_depth(1).into_iter();
    for entry in walker.filter_entry(|entry| filter(&relativize(entry.path()))) {
        let (path, metadata) = match entry {
            Ok(entry) => (entry.path().to_owned(), entry.metadata()),
            Err(error) => (error.path().unwrap_or(root).to_owned(), Err(error)),
        };
        let relative_path = relativize(&path);
        let status = metadata.map(|metadata| get_status(&metadata)).map_err(|error| {
            let cause = error.into_io_error();
            let cause =
                cause.unwrap_or_else(|| io::Error::other("its symbolic links form a cycle"));
            add_context(cause, path.display())
        });
        match status {
            // An unreadable directory could hide any number of files.
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                if path == root || filter(&relative_path) {
                    return Err(error);
                }
            }
            status => entries.push(DirectoryEntry { relative_path, status }),
        }
    }
    Ok(entries)
}

/// An open local file. It is read with `pread`, because truncating a mapped file kills the process.
pub(super) struct LocalFile {
    file: File,
    /// The metadata at the time of opening, which matched the listing.
    metadata: Metadata,
}

impl LocalFile {
    pub(super) fn open(path: &Path, listed: &FileStatus) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // The files of /proc claim to be empty, and their inode and time are not stable.
        if (listed.len > 0 || metadata.len() > 0) && get_status(&metadata) != *listed {
            return Err(changed_error());
        }
        Ok(Self { file, metadata })
    }
}

impl RandomAccessFile for LocalFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.file.read_at(buffer, offset)?;
        // A write updates the modification time before the data, so the check follows the read.
        let current = self.file.metadata()?;
        if current.len() < self.metadata.len() {
            return Err(io::Error::other("it shrank while it was being read"));
        }
        if current.len() > self.metadata.len()
            || (current.len() > 0 && current.modified()? != self.metadata.modified()?)
        {
            return Err(changed_error());
        }
        Ok(len)
    }

    /// The kernel reads ahead by itself.
    fn prefetch(self: Arc<Self>, _: Range<u64>, _: PrefetchPolicy) -> Arc<dyn RandomAccessFile> {
        self
    }
}
