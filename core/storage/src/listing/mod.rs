//! Expands a file, directory or glob to a sorted list of files, on any [`FileSystem`].

mod pattern;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use pattern::PathPattern;

use crate::names::{self, TABLE_LOGS, UNFINISHED_MARKER};
use crate::{DirectoryEntry, FileKind, FileStatus, FileSystem, get_part_name};

/// How often a directory of parts is listed again before it is reported as changing.
const MAX_RELIST_COUNT: usize = 4;

/// A file and its identity at the time it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedFile {
    /// The path, starting with the one that was listed.
    pub path: PathBuf,
    /// The identity that every later read is verified against.
    pub status: FileStatus,
}

/// The files that `path` names, sorted by path. A path that exists is taken literally, and any other
/// as a glob. Directories and wildcards skip hidden names.
///
/// # Errors
/// If no file is found, or a selected directory has an unfinished commit or a transaction log.
pub fn list_files(file_system: &dyn FileSystem, path: &Path) -> io::Result<Vec<ListedFile>> {
    let mut files = list_once(file_system, path)?;
    if files.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "no files were found"));
    }
    let is_part =
        |file: &ListedFile| file.path != path && file.path.file_name().is_some_and(names::is_part);
    if !files.iter().any(is_part) {
        return Ok(files);
    }
    // A listing is not atomic, so a concurrent commit could give it the names of one version and the
    // statuses of another. Two equal listings in a row describe one version.
    for _ in 0..MAX_RELIST_COUNT {
        let previous = std::mem::replace(&mut files, list_once(file_system, path)?);
        if previous == files {
            return Ok(files);
        }
    }
    Err(io::Error::other("its parts kept changing while they were being listed"))
}

fn list_once(file_system: &dyn FileSystem, path: &Path) -> io::Result<Vec<ListedFile>> {
    let literal = Listing::read(file_system, path.to_owned(), PathPattern::default());
    let is_missing = literal.as_ref().map_or_else(is_not_found, |it| it.entries.is_empty());
    let listing = match PathPattern::parse(path).filter(|_| is_missing).transpose()? {
        None => literal?,
        Some((root, pattern)) => match Listing::read(file_system, root, pattern) {
            Err(error) if is_not_found(&error) => return Ok(Vec::new()),
            listing => listing?,
        },
    };
    listing.check_markers()?;
    listing.check_enclosing_table(file_system)?;
    listing.into_files()
}

fn is_not_found(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Whether `name` makes the files of its parent directory unsafe to read.
fn is_marker(name: &OsStr) -> bool {
    name == UNFINISHED_MARKER || names::get_table_format(name).is_some()
}

/// The entries below `root`, and the pattern that selects among them.
struct Listing {
    root: PathBuf,
    pattern: PathPattern,
    entries: Vec<DirectoryEntry>,
}

impl Listing {
    fn read(file_system: &dyn FileSystem, root: PathBuf, pattern: PathPattern) -> io::Result<Self> {
        let filter =
            |path: &Path| pattern.may_select(path) || path.file_name().is_some_and(is_marker);
        let entries = file_system.list(&root, &filter)?;
        Ok(Self { root, pattern, entries })
    }

    fn is_selected(&self, entry: &DirectoryEntry) -> bool {
        !entry.status.as_ref().is_ok_and(|status| status.kind == FileKind::Directory)
            && self.pattern.selects_file(&entry.relative_path)
    }

    /// Fails if a selected file lies in a directory that has a marker.
    fn check_markers(&self) -> io::Result<()> {
        // An object store lists no directories, so markers are found among the ancestors of files.
        let paths = self.entries.iter().flat_map(|entry| entry.relative_path.ancestors());
        let markers: BTreeSet<&Path> =
            paths.filter(|path| path.file_name().is_some_and(is_marker)).collect();
        for marker in markers {
            let directory = marker.parent().unwrap_or(marker);
            let has_selected_file = self.entries.iter().any(|entry| {
                let path = &entry.relative_path;
                path.starts_with(directory) && !path.starts_with(marker) && self.is_selected(entry)
            });
            let absolute_directory = self.root.join(directory);
            match marker.file_name().and_then(names::get_table_format) {
                Some(format) if has_selected_file => {
                    return Err(table_error(&absolute_directory, format));
                }
                // A commit may have moved no part into the directory yet.
                None if has_selected_file
                    || self.pattern.selects_file(&directory.join(get_part_name(0, "txt"))) =>
                {
                    return Err(io::Error::other(format!(
                        "{} holds `{UNFINISHED_MARKER}`: a job is replacing the parts there, or \
                         stopped while it did so",
                        absolute_directory.join("").display()
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if the root is a partition directory of a table that has a transaction log.
    fn check_enclosing_table(&self, file_system: &dyn FileSystem) -> io::Result<()> {
        let is_partition =
            |path: &Path| path.file_name().is_some_and(names::is_partition_directory);
        let table = self.root.ancestors().find(|ancestor| !is_partition(ancestor));
        let Some(table) = table.filter(|&table| table != self.root) else { return Ok(()) };
        // The caller may lack permission to list anything outside the root.
        let exists = |log: &str| {
            file_system.list(&table.join(log), &|_| false).is_ok_and(|entries| !entries.is_empty())
        };
        let log = TABLE_LOGS.into_iter().find(|(log, _)| exists(log));
        log.map_or(Ok(()), |(_, format)| Err(table_error(table, format)))
    }

    fn into_files(mut self) -> io::Result<Vec<ListedFile>> {
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain(|entry| self.is_selected(entry));
        entries.sort_unstable_by(|a, b| a.relative_path.cmp(&b.relative_path));
        let into_file = |DirectoryEntry { relative_path, status }| {
            let is_root = relative_path.as_os_str().is_empty();
            let path = if is_root { self.root.clone() } else { self.root.join(relative_path) };
            Ok(ListedFile { path, status: status? })
        };
        entries.into_iter().map(into_file).collect()
    }
}

fn table_error(directory: &Path, format: &str) -> io::Error {
    let problem = format!(
        "{} is a table in the {format} format, which is not supported: its files include deleted \
         rows. Name the files of one snapshot instead",
        directory.display()
    );
    io::Error::new(io::ErrorKind::Unsupported, problem)
}
