//! Staging areas, which hold the parts of a directory until they are committed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::names::{STAGING_PREFIX, UNFINISHED_MARKER};
use crate::{Durability, FileSystem};

/// A part that has been written to a [`StagingArea`].
#[derive(Clone, Debug)]
pub struct StagedPart {
    /// Its path relative to the staging area.
    pub staged_path: PathBuf,
    /// Its file name in the output directory.
    pub name: String,
}

/// A hidden directory for the next parts of one output directory. Dropping it removes it.
pub trait StagingArea: Send {
    /// Where parts are created.
    fn path(&self) -> &Path;

    /// Replaces the output directory with `parts` in one step, and flushes them to disk if `sync`.
    /// Returns `false` if that is not possible. The parts are then ready for the marker protocol, at
    /// their updated `staged_path`.
    fn try_publish_atomically(&mut self, parts: &mut [StagedPart], sync: bool) -> io::Result<bool>;

    /// Keeps the staged files when this is dropped.
    fn retain(&mut self);
}

impl dyn StagingArea {
    /// A staging area inside `directory`, for a file system that has no locks and renames only files.
    ///
    /// # Errors
    /// If a file cannot be created, renamed and removed there, as the commit will need to.
    pub fn remote(file_system: Arc<dyn FileSystem>, directory: &Path) -> io::Result<Box<Self>> {
        let name = format!("{}{}-{:016x}", *HOST_PREFIX, std::process::id(), fastrand::u64(..));
        let path = directory.join(name);
        let probe_path = path.join("probe");
        let renamed_path = path.join("renamed-probe");
        let staging = RemoteStagingArea { file_system, path, is_retained: false };
        staging.file_system.create(&probe_path, Durability::Never)?.finish()?;
        staging.file_system.rename(&probe_path, &renamed_path)?;
        Ok(Box::new(staging))
    }
}

/// Starts the names of this host's remote staging areas. It identifies the running kernel and the
/// process ID namespace, within which a process ID shows whether the owner is alive. Where those are
/// unknown it is random, so that no staging area is taken for abandoned.
static HOST_PREFIX: LazyLock<String> = LazyLock::new(|| {
    let get_host_id = || -> io::Result<String> {
        use std::os::unix::fs::MetadataExt;
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let namespace = std::fs::metadata("/proc/self/ns/pid")?.ino();
        Ok(format!("{}-{namespace:x}", boot_id.trim().replace('-', "")))
    };
    let host_id = get_host_id().unwrap_or_else(|_| format!("{:016x}", fastrand::u64(..)));
    format!("{STAGING_PREFIX}{host_id}-")
});

struct RemoteStagingArea {
    file_system: Arc<dyn FileSystem>,
    path: PathBuf,
    is_retained: bool,
}

impl RemoteStagingArea {
    /// Removes the staging areas beside this one whose processes ran on this host and have ended,
    /// unless an unfinished commit refers to them.
    fn remove_abandoned(&self) -> io::Result<()> {
        let directory = self.path.parent().unwrap_or(&self.path);
        let entries = self.file_system.list(directory, &|_| true)?;
        let names: BTreeSet<&OsStr> =
            entries.iter().filter_map(|entry| entry.relative_path.iter().next()).collect();
        if names.contains(OsStr::new(UNFINISHED_MARKER)) {
            return Ok(());
        }
        let mut abandoned = names.into_iter().filter(|name| is_abandoned(name));
        abandoned.try_for_each(|name| self.file_system.remove(&directory.join(name)))
    }
}

fn is_abandoned(name: &OsStr) -> bool {
    let get_owner = || {
        let (process_id, _) = name.to_str()?.strip_prefix(&*HOST_PREFIX)?.split_once('-')?;
        Pid::from_raw(process_id.parse().ok()?)
    };
    get_owner().is_some_and(|owner| test_kill_process(owner) == Err(Errno::SRCH))
}

impl StagingArea for RemoteStagingArea {
    fn path(&self) -> &Path {
        &self.path
    }

    fn try_publish_atomically(&mut self, _: &mut [StagedPart], _: bool) -> io::Result<bool> {
        Ok(false)
    }

    fn retain(&mut self) {
        self.is_retained = true;
    }
}

impl Drop for RemoteStagingArea {
    fn drop(&mut self) {
        if !self.is_retained {
            _ = self.file_system.remove(&self.path).and_then(|()| self.remove_abandoned());
        }
    }
}
