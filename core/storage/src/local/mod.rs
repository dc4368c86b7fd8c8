//! The local disk as a [`FileSystem`].

mod attributes;
mod directory_output;
mod file_output;
mod input;
mod links;
mod staging_directory;
mod writer;

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use links::resolve_descriptor;

use crate::{
    DirectoryEntry, Durability, FileStatus, FileSystem, FileWriter, PathFilter, RandomAccessFile,
    StagingArea,
};

pub(crate) struct LocalFileSystem;

impl FileSystem for LocalFileSystem {
    fn list(&self, root: &Path, filter: &PathFilter<'_>) -> io::Result<Vec<DirectoryEntry>> {
        input::list_tree(root, filter)
    }

    fn open(&self, path: &Path, status: &FileStatus) -> io::Result<Arc<dyn RandomAccessFile>> {
        Ok(Arc::new(input::LocalFile::open(path, status)?))
    }

    fn create(&self, path: &Path, durability: Durability) -> io::Result<Box<dyn FileWriter>> {
        file_output::create(path, durability)
    }

    fn create_staged(&self, path: &Path, will_sync: bool) -> io::Result<Box<dyn FileWriter>> {
        Ok(Box::new(writer::LocalWriter::new(File::create_new(path)?, will_sync)))
    }

    fn create_staging_area(self: Arc<Self>, directory: &Path) -> io::Result<Box<dyn StagingArea>> {
        Ok(Box::new(directory_output::LocalStagingArea::create(directory)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match ignore_missing(fs::symlink_metadata(path))? {
            Some(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
            Some(_) => fs::remove_file(path),
            None => Ok(()),
        }
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        writer::sync_directory(directory)
    }
}

fn ignore_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Prefixes the message of `cause` with `context`, and keeps its kind.
fn add_context(cause: io::Error, context: impl std::fmt::Display) -> io::Error {
    io::Error::new(cause.kind(), format!("{context}: {cause}"))
}
