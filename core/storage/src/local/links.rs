//! Resolves the symbolic links in an output path.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ignore_missing;

/// The limit of Linux on the links in one path.
const MAX_LINK_COUNT: usize = 40;

/// `path`, followed by the target of each symbolic link that its last component leads through.
fn follow_links(path: &Path) -> impl Iterator<Item = PathBuf> {
    // Collecting the components removes a trailing slash, which `read_link` would follow.
    let normalize = |path: &Path| path.components().collect::<PathBuf>();
    let read_link =
        move |link: &PathBuf| Some(normalize(&link.parent()?.join(fs::read_link(link).ok()?)));
    let first = std::path::absolute(path).ok().map(|path| normalize(&path));
    std::iter::successors(first, read_link).take(MAX_LINK_COUNT + 1)
}

/// The file descriptor that `path` names, as `/dev/stdout`, `/dev/fd/3` and `/proc/self/fd/1` do.
pub(crate) fn resolve_descriptor(path: &Path) -> Option<u32> {
    follow_links(path).find_map(|path| {
        let descriptor = path.file_name()?.to_str()?.parse().ok()?;
        let directory = fs::canonicalize(path.parent()?).ok()?;
        (directory == fs::canonicalize("/dev/fd").ok()?).then_some(descriptor)
    })
}

/// The absolute path that a write to `path` creates or replaces, and its metadata if it exists.
pub(super) fn resolve_target(path: &Path) -> io::Result<(PathBuf, Option<fs::Metadata>)> {
    if let Some(metadata) = ignore_missing(fs::metadata(path))? {
        return Ok((fs::canonicalize(path)?, Some(metadata)));
    }
    let target = follow_links(path).last().ok_or(io::ErrorKind::InvalidFilename)?;
    match target.parent() {
        Some(parent) if !fs::exists(parent)? => {
            let problem = format!("the directory {} does not exist", parent.display());
            Err(io::Error::new(io::ErrorKind::NotFound, problem))
        }
        _ => Ok((target, None)),
    }
}
