//! The paths that a file source reads.

use std::fmt;
use std::path::{Path, PathBuf};

use sortless_storage::{FileKind, FileStatus, ListedFile, STANDARD_STREAM, is_stream, list_files};

use super::InputFile;
use crate::plan::Node;
use crate::storage::Storage;
use crate::{Error, Result};

/// The files that a source reads: one path, or a list of them, read in the order given.
///
/// | Path | Files |
/// |---|---|
/// | A file or a pipe | Itself, even if its name holds `*`, `?` or `[` |
/// | A directory | The files in it and below it, sorted by name, except hidden ones |
/// | A glob, such as `logs/**/*.txt` | Its matches, sorted by name; a wildcard skips hidden names |
/// | `-` | Standard input |
/// | `s3://bucket/key`, or on Spark a Hadoop URL | A file, a directory or a glob there |
///
/// A name is hidden if it starts with `.` or `_`, unless it is a partition directory such as `_day=1`.
/// A path that gives no file is an error. Compressed files are decompressed. In text, a byte order mark
/// is dropped, and UTF-16 that has one is decoded.
///
/// A source lists its files when it is first read. If one has changed by the time that the source or
/// a clone of it reads that file, the job fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths(Vec<PathBuf>);

impl Paths {
    /// The plan node for a source of these files.
    pub(crate) fn node(&self, source: &str) -> Node {
        Node::source(format!("{source}({self})"), !self.0.iter().any(|path| is_stream(path)))
    }

    pub(super) fn list(
        &self,
        storage: &Storage,
        skips_empty_files: bool,
    ) -> Result<Vec<InputFile>> {
        let mut files = Vec::new();
        for path in &self.0 {
            let to_error = |cause| Error::io("read", path, cause);
            let file_system = storage.file_systems.resolve(path).map_err(to_error)?;
            let mut listed = if path == Path::new(STANDARD_STREAM) {
                let status = FileStatus { kind: FileKind::Stream, ..FileStatus::default() };
                vec![ListedFile { path: path.clone(), status }]
            } else {
                list_files(&*file_system, path).map_err(to_error)?
            };
            listed.retain(|file| {
                let is_empty = file.status.kind == FileKind::File && file.status.len == 0;
                !(skips_empty_files && is_empty && file.path != *path)
            });
            files.extend(
                listed.into_iter().map(|file| InputFile::new(storage, file_system.clone(), file)),
            );
        }
        Ok(files)
    }
}

impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => Ok(()),
            [only] => write!(f, "{}", only.display()),
            [first, rest @ ..] => write!(f, "{} and {} more", first.display(), rest.len()),
        }
    }
}

impl<P: AsRef<Path>> FromIterator<P> for Paths {
    fn from_iter<I: IntoIterator<Item = P>>(names: I) -> Self {
        Self(names.into_iter().map(|name| name.as_ref().to_owned()).collect())
    }
}

macro_rules! paths_from {
    (one: $($name:ty),*) => {$(
        impl From<$name> for Paths {
            fn from(name: $name) -> Self {
                Self(vec![name.into()])
            }
        }
    )*};
    (many: $($list:ty $([const $len:ident])?),*) => {$(
        impl<P: AsRef<Path> $(, const $len: usize)?> From<$list> for Paths {
            fn from(names: $list) -> Self {
                names.into_iter().collect()
            }
        }
    )*};
}
paths_from!(one: &str, String, &String, &Path, PathBuf, &PathBuf);
paths_from!(many: Vec<P>, &Vec<P>, &[P], [P; N] [const N], &[P; N] [const N]);
