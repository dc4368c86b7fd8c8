//! The commit protocol for outputs: validate first, write to a staging area, then publish.
//!
//! A directory is published by one atomic rename where its file system allows that. Elsewhere the
//! *marker protocol* applies: write `_UNFINISHED`, move the parts one by one, remove stale parts, and
//! remove the marker. Listings refuse a directory that holds the marker.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::names::{self, PART_PREFIX, UNFINISHED_MARKER};
use crate::{FileKind, FileSystem, FileWriter, StagedPart, StagingArea};

/// How many parts are moved or removed concurrently.
const MAX_CONCURRENT_REQUESTS: usize = 16;

/// When a commit waits until the output would survive a power failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// If it replaces existing data, which could otherwise be lost together with the new data.
    #[default]
    WhenReplacing,
    /// Always.
    Always,
    /// Never.
    Never,
}

impl Durability {
    pub(crate) fn requires_sync(self, is_replacing: bool) -> bool {
        self == Self::Always || (self == Self::WhenReplacing && is_replacing)
    }
}

/// The name of the part at `index` in an output directory.
pub fn get_part_name(index: usize, extension: &str) -> String {
    format!("{PART_PREFIX}{index:06}.{extension}")
}

/// An output that is being written. Dropping it removes the staged files and leaves the old output.
pub struct OutputCommitter {
    file_system: Arc<dyn FileSystem>,
    path: PathBuf,
    durability: Durability,
    target: Target,
}

enum Target {
    /// The writer is absent between `open_file` and `close_file`.
    File(Option<Box<dyn FileWriter>>),
    Directory {
        staging: Box<dyn StagingArea>,
        will_sync: bool,
    },
}

impl OutputCommitter {
    /// Starts an output of one file.
    ///
    /// # Errors
    /// If the commit could not succeed.
    pub fn for_file(
        file_system: Arc<dyn FileSystem>,
        path: &Path,
        durability: Durability,
    ) -> io::Result<Self> {
        file_system.check_file_output(path)?;
        let target = Target::File(Some(file_system.create(path, durability)?));
        Ok(Self { file_system, path: path.to_owned(), durability, target })
    }

    /// Starts a directory of parts.
    ///
    /// # Errors
    /// If the directory holds anything but parts and their markers, or the commit could not succeed.
    pub fn for_directory(
        file_system: Arc<dyn FileSystem>,
        path: &Path,
        durability: Durability,
    ) -> io::Result<Self> {
        let will_sync =
            durability.requires_sync(!list_replaceable(&*file_system, path)?.is_empty());
        let staging = Arc::clone(&file_system).create_staging_area(path)?;
        let target = Target::Directory { staging, will_sync };
        Ok(Self { file_system, path: path.to_owned(), durability, target })
    }

    /// The directory in which parts are created, by this process or by others. `None` for a file.
    pub fn staging_path(&self) -> Option<&Path> {
        match &self.target {
            Target::File(_) => None,
            Target::Directory { staging, .. } => Some(staging.path()),
        }
    }

    /// Opens the output file or, for a directory, the staged part `staged_name`.
    pub fn open_file(&mut self, staged_name: &str) -> io::Result<Box<dyn FileWriter>> {
        match &mut self.target {
            Target::File(writer) => Ok(writer.take().expect("the output file is opened once")),
            Target::Directory { staging, will_sync } => {
                create_part(&*self.file_system, &staging.path().join(staged_name), *will_sync)
            }
        }
    }

    /// Takes back a writer from [`OutputCommitter::open_file`] that has been completely written.
    pub fn close_file(&mut self, writer: Box<dyn FileWriter>) -> io::Result<()> {
        match &mut self.target {
            Target::File(slot) => *slot = Some(writer),
            Target::Directory { .. } => writer.finish()?,
        }
        Ok(())
    }

    /// Publishes the file, or makes `parts` the only parts of the directory.
    pub fn commit(self, mut parts: Vec<StagedPart>) -> io::Result<()> {
        let mut staging = match self.target {
            Target::File(writer) => return writer.expect("the output file was closed").finish(),
            Target::Directory { staging, .. } => staging,
        };
        let old_names = list_replaceable(&*self.file_system, &self.path)?;
        let sync = self.durability.requires_sync(!old_names.is_empty());
        if staging.try_publish_atomically(&mut parts, sync)? {
            return Ok(());
        }
        let protocol =
            MarkerProtocol { file_system: &*self.file_system, directory: &self.path, sync };
        let marker = protocol.write_marker(staging.path(), &parts);
        let outcome = marker.and_then(|()| protocol.move_parts(staging.path(), &parts, old_names));
        if outcome.is_err() && protocol.may_have_marker() {
            // Old parts may be gone, so the staged parts are the only complete copy.
            staging.retain();
            return outcome.map_err(|cause| {
                let advice = format!(
                    "no new part is lost, and `{UNFINISHED_MARKER}` there lists the staged path of each"
                );
                io::Error::new(cause.kind(), format!("{cause}; {advice}"))
            });
        }
        outcome
    }
}

/// Creates a part at `path`, inside the staging area of an [`OutputCommitter`] in any process.
/// `will_sync` is true if the commit will flush it to disk.
pub fn create_part(
    file_system: &dyn FileSystem,
    path: &Path,
    will_sync: bool,
) -> io::Result<Box<dyn FileWriter>> {
    let inner = file_system.create_staged(path, will_sync)?;
    Ok(Box::new(PartWriter { inner, len: 0, max_len: file_system.max_rename_bytes() }))
}

/// Fails as soon as a part is too large for the commit to move.
struct PartWriter {
    inner: Box<dyn FileWriter>,
    len: u64,
    max_len: u64,
}

impl Write for PartWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.len + bytes.len() as u64 > self.max_len {
            let problem = format!(
                "a part exceeds the {} bytes that this file system can move; lower `part_bytes` or \
                 use more partitions",
                self.max_len
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        self.inner.write(bytes).inspect(|&len| self.len += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl FileWriter for PartWriter {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.inner.finish()
    }
}

/// The names in `directory` that a commit would delete. Fails if it holds any other data.
fn list_replaceable(
    file_system: &dyn FileSystem,
    directory: &Path,
) -> io::Result<BTreeSet<OsString>> {
    let entries = match file_system.list(directory, &|path| path.iter().count() == 1) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?,
    };
    let mut old_names = BTreeSet::new();
    for entry in entries {
        let is_directory = entry.status.is_ok_and(|status| status.kind == FileKind::Directory);
        let mut components = entry.relative_path.iter();
        match components.next() {
            None if is_directory => {}
            None => {
                let problem = "it is a file, and the output is a directory of parts";
                return Err(io::Error::new(io::ErrorKind::NotADirectory, problem));
            }
            Some(name) if names::is_preserved(name) => {}
            Some(name)
                if !is_directory && components.next().is_none() && names::is_replaceable(name) =>
            {
                old_names.insert(name.to_owned());
            }
            Some(_) => {
                let problem = format!(
                    "it holds {:?}, which is not a part and would be lost",
                    entry.relative_path
                );
                return Err(io::Error::new(io::ErrorKind::DirectoryNotEmpty, problem));
            }
        }
    }
    Ok(old_names)
}

struct MarkerProtocol<'p> {
    file_system: &'p dyn FileSystem,
    directory: &'p Path,
    sync: bool,
}

impl MarkerProtocol<'_> {
    fn marker_path(&self) -> PathBuf {
        self.directory.join(UNFINISHED_MARKER)
    }

    fn may_have_marker(&self) -> bool {
        match self.file_system.list(&self.marker_path(), &|_| false) {
            Ok(entries) => !entries.is_empty(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// The marker has a line for each part: its staged path, a tab, and its final name.
    fn write_marker(&self, staging_path: &Path, parts: &[StagedPart]) -> io::Result<()> {
        let durability = if self.sync { Durability::Always } else { Durability::Never };
        let mut marker = self.file_system.create(&self.marker_path(), durability)?;
        let format_line = |part: &StagedPart| {
            format!("{}\t{}\n", staging_path.join(&part.staged_path).display(), part.name)
        };
        marker.write_all(parts.iter().map(format_line).collect::<String>().as_bytes())?;
        marker.finish()
    }

    fn move_parts(
        &self,
        staging_path: &Path,
        parts: &[StagedPart],
        mut stale_names: BTreeSet<OsString>,
    ) -> io::Result<()> {
        let Self { file_system, directory, sync } = *self;
        let sync_directory = || if sync { file_system.sync_directory(directory) } else { Ok(()) };
        for name in parts.iter().map(|part| part.name.as_str()).chain([UNFINISHED_MARKER]) {
            stale_names.remove(OsStr::new(name));
        }
        run_concurrently(parts, |part| {
            file_system.rename(&staging_path.join(&part.staged_path), &directory.join(&part.name))
        })?;
        run_concurrently(&Vec::from_iter(stale_names), |name| {
            file_system.remove(&directory.join(name))
        })?;
        sync_directory()?;
        file_system.remove(&self.marker_path())?;
        sync_directory()
    }
}

fn run_concurrently<I: Sync>(
    items: &[I],
    request: impl Fn(&I) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let request = &request;
    std::thread::scope(|scope| {
        let spawn = |chunk| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || <[I]>::iter(chunk).try_for_each(request))
        };
        let chunk_len = items.len().div_ceil(MAX_CONCURRENT_REQUESTS).max(1);
        let threads: Vec<_> = items.chunks(chunk_len).map(spawn).collect();
        threads.into_iter().try_for_each(|thread| {
            thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
