//! A local directory for uncommitted output, which a later job removes if its process is killed.
//!
//! ```text
//! parent/.sortless-<user id>/<random>/lock     locked for as long as the owner is alive
//! ```
//!
//! All the staging directories of one user share a root with a fixed name, so finding abandoned ones
//! does not scan `parent`.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::{add_context, ignore_missing};
use crate::names::{STAGING_PREFIX, UNFINISHED_MARKER};

const LOCK_FILE: &str = "lock";
/// An attempt fails if a concurrent cleanup removes a directory before it is locked.
const MAX_ATTEMPTS: usize = 100;
pub(super) const STICKY_BIT: u32 = 0o1000;

pub(super) struct StagingDirectory {
    path: PathBuf,
    /// Absent only while dropping. NFS cannot remove a directory that holds an open file.
    lock: Option<File>,
    pub(super) is_retained: bool,
}

impl StagingDirectory {
    /// Creates one below `parent`, with `mode` less the umask.
    pub(super) fn create(parent: &Path, mode: u32) -> io::Result<Self> {
        remove_abandoned(parent);
        let path_and_lock = create_in_root(parent, |path| {
            DirBuilder::new().mode(mode).create(path)?;
            lock(path)?.ok_or_else(|| io::ErrorKind::NotFound.into())
        });
        let (path, lock) = path_and_lock.map_err(|cause| {
            remove_abandoned(parent);
            add_context(cause, format_args!("cannot stage output in {}", parent.display()))
        })?;
        Ok(Self { path, lock: Some(lock), is_retained: false })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that it was created in or moved to.
    pub(super) fn parent(&self) -> &Path {
        self.path.ancestors().nth(2).expect("the path has a root and a random name")
    }

    /// Moves it below `parent`, which must be on the same mount.
    pub(super) fn move_to(&mut self, parent: &Path) -> io::Result<()> {
        let old_parent = self.parent().to_owned();
        self.path = create_in_root(parent, |path| fs::rename(&self.path, path))?.0;
        remove_abandoned(&old_parent);
        Ok(())
    }
}

impl Drop for StagingDirectory {
    fn drop(&mut self) {
        self.lock = None;
        if !self.is_retained {
            _ = fs::remove_dir_all(&self.path);
            remove_abandoned(self.parent());
        }
    }
}

fn get_root(parent: &Path) -> PathBuf {
    parent.join(format!("{STAGING_PREFIX}{}", geteuid().as_raw()))
}

/// Fails if the root is a link, or if another user has created it in a shared directory such as /tmp.
fn check_root(parent: &Path) -> io::Result<PathBuf> {
    let root = get_root(parent);
    let metadata = fs::symlink_metadata(&root)?;
    let is_shared = fs::metadata(parent)?.mode() & STICKY_BIT != 0;
    if !metadata.is_dir() || (is_shared && metadata.uid() != geteuid().as_raw()) {
        let problem = format!("{} is not a directory that this user owns", root.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
    }
    Ok(root)
}

/// Creates the root below `parent`, and calls `create` with a new path in it.
fn create_in_root<R>(
    parent: &Path,
    create: impl Fn(&Path) -> io::Result<R>,
) -> io::Result<(PathBuf, R)> {
    let attempt = || {
        match fs::create_dir(get_root(parent)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let name = format!("{}-{:016x}", std::process::id(), fastrand::u64(..));
        let path = check_root(parent)?.join(name);
        create(&path).map(|created| (path, created))
    };
    for _ in 1..MAX_ATTEMPTS {
        if let Some(created) = ignore_missing(attempt())? {
            return Ok(created);
        }
    }
    attempt()
}

/// Locks a staging directory for its owner. Returns `None` if a cleanup has taken or removed it.
fn lock(directory: &Path) -> io::Result<Option<File>> {
    let path = directory.join(LOCK_FILE);
    let file = File::create_new(&path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        // Where locks are not supported, a cleanup cannot take one either.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(fs::exists(&path)?.then_some(file)),
    }
}

/// Removes the unlocked staging directories below `parent`, and their root if it is then empty. It
/// keeps them while `parent` has an unfinished commit, whose marker refers to them.
pub(super) fn remove_abandoned(parent: &Path) {
    let Ok(root) = check_root(parent) else { return };
    if fs::remove_dir(&root).is_ok() || parent.join(UNFINISHED_MARKER).exists() {
        return;
    }
    for entry in fs::read_dir(&root).into_iter().flatten().flatten() {
        let path = entry.path();
        match File::options().write(true).open(path.join(LOCK_FILE)) {
            Ok(lock) if lock.try_lock().is_ok() => _ = fs::remove_dir_all(&path),
            Ok(_) => {}
            // An owner that has not yet created its lock file retries, so an empty directory can go.
            Err(_) => _ = fs::remove_dir(&path),
        }
    }
    _ = fs::remove_dir(&root);
}
