//! The destination of a file writer.

use std::io;
use std::path::{Path, PathBuf};

use sortless_storage::Durability;

use super::Compression;
use crate::Error;

/// Where a writer puts its rows. Any path converts into one: a directory of parts if it ends in `/`,
/// standard output if it is `-`, and otherwise a file. An extension such as `.gz` selects compression.
///
/// Rows are staged under a hidden name, and replace the old file or parts only once the job has
/// succeeded. So a job may overwrite its own input. The replacement keeps the old mode and, where the
/// process may set it, the owner. A pipe, a device or a path such as `/dev/stdout` is written directly.
///
/// A URL is written as [`Paths`](crate::Paths) reads one. Where a directory cannot be replaced in one
/// step, as on S3 or at a mount point, its parts are moved one by one, and sources refuse to read it
/// until that has ended.
///
/// ```
/// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
/// # let path = directory.path().join("numbers.gz");
/// cx.range(0..3).map(|n| n.to_string()).write_lines(sortless::Output::folder(&path).sync(true))?;
/// assert!(path.join("part-000000.txt.gz").exists());
/// assert_eq!(cx.lines(&path).collect()?, ["0", "1", "2"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Output {
    pub(super) path: PathBuf,
    pub(crate) is_directory: bool,
    pub(super) part_bytes: u64,
    pub(super) durability: Durability,
}

impl Output {
    /// One file.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            is_directory: false,
            part_bytes: 128 << 20,
            durability: Durability::WhenReplacing,
        }
    }

    /// A directory of parts, whose names are in the order of their rows. It may replace only a directory
    /// that holds nothing but the parts and markers that sortless, Spark or Hadoop write.
    pub fn folder(path: impl AsRef<Path>) -> Self {
        Self { is_directory: true, ..Self::file(path) }
    }

    /// The size past which a directory's next part is started, 128 MiB by default.
    pub fn part_bytes(self, bytes: u64) -> Self {
        Self { part_bytes: bytes, ..self }
    }

    /// Whether to wait until the output would survive a power failure. By default a writer waits only
    /// if it replaces existing data, because the old and the new version could otherwise both be lost.
    pub fn sync(self, sync: bool) -> Self {
        Self { durability: if sync { Durability::Always } else { Durability::Never }, ..self }
    }

    pub(crate) fn compression(&self) -> Option<Compression> {
        Compression::of(&self.path)
    }

    pub(crate) fn error(&self, cause: io::Error) -> Error {
        Error::io("write", &self.path, cause)
    }
}

impl<P: AsRef<Path>> From<P> for Output {
    fn from(path: P) -> Self {
        if path.as_ref().as_os_str().as_encoded_bytes().ends_with(b"/") {
            Self::folder(path)
        } else {
            Self::file(path)
        }
    }
}
