//! Replaces a local directory of parts, by exchanging it with a staged one where that is possible.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::attributes::Attributes;
use super::file_output::check_writable;
use super::links::resolve_target;
use super::staging_directory::{StagingDirectory, remove_abandoned};
use super::writer::sync_directory;
use super::{add_context, ignore_missing};
use crate::names::{self, STAGING_PREFIX};
use crate::{StagedPart, StagingArea};

/// The subdirectory of the staging directory that becomes the output. Only committed parts are moved
/// into it, so a speculative task that is still running cannot add to the output.
const OUTPUT_DIRECTORY: &str = "output";
const READABLE_BY_OTHERS: u32 = 0o004;

pub(super) struct LocalStagingArea {
    staging: StagingDirectory,
    target: PathBuf,
    /// The attributes of the directory and of its parts, if they exist.
    directory_attributes: Option<Attributes>,
    part_attributes: Option<Attributes>,
}

impl LocalStagingArea {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let (target, old) = resolve_target(path)?;
        let parent = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
        let mut directory_attributes = None;
        let mut part_attributes = None;
        if old.is_some() {
            check_writable(&target)?;
            directory_attributes = Some(Attributes::read(&target)?);
            part_attributes = read_part_attributes(&target)?;
            remove_abandoned(&target);
        }
        // Staged parts must be no more exposed than those they replace. Otherwise the umask decides,
        // so that Spark's executors can write them as another user.
        let is_private = [&directory_attributes, &part_attributes]
            .into_iter()
            .flatten()
            .any(|attributes| attributes.mode & READABLE_BY_OTHERS == 0);
        let mode = if is_private { 0o700 } else { 0o777 };
        let can_stage_outside =
            old.is_none() || (check_writable(parent).is_ok() && is_on_same_mount(&target, parent));
        remove_abandoned(parent);
        let staging =
            StagingDirectory::create(if can_stage_outside { parent } else { &target }, mode)?;
        Ok(Self { staging, target, directory_attributes, part_attributes })
    }

    /// Moves `parts` into a new directory under their final names, and returns that directory.
    fn assemble_output(&self, parts: &mut [StagedPart], sync: bool) -> io::Result<PathBuf> {
        let output = self.staging.path().join(OUTPUT_DIRECTORY);
        fs::create_dir(&output)?;
        for part in parts {
            let path = output.join(&part.name);
            fs::rename(self.staging.path().join(&part.staged_path), &path)?;
            part.staged_path = Path::new(OUTPUT_DIRECTORY).join(&part.name);
            finalize(&path, self.part_attributes.as_ref(), sync)?;
        }
        finalize(&output, self.directory_attributes.as_ref(), false)?;
        if sync {
            sync_directory(&output)?;
        }
        Ok(output)
    }

    /// Whether the target directory can be replaced by another without disturbing anyone: it is not the
    /// working directory, and holds no entry that a commit must preserve.
    fn is_exchangeable(&self) -> io::Result<bool> {
        if std::env::current_dir().is_ok_and(|directory| directory == self.target) {
            return Ok(false);
        }
        for entry in fs::read_dir(&self.target)? {
            if names::is_preserved(&entry?.file_name()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl StagingArea for LocalStagingArea {
    fn path(&self) -> &Path {
        self.staging.path()
    }

    fn try_publish_atomically(&mut self, parts: &mut [StagedPart], sync: bool) -> io::Result<bool> {
        let output = self.assemble_output(parts, sync)?;
        // After an exchange the staging directory holds the old parts, and dropping it removes them.
        // NFS and the lower layers of an overlay refuse the exchange.
        let is_published = match ignore_missing(self.is_exchangeable())? {
            None => fs::rename(&output, &self.target).map(|()| true)?,
            Some(false) => false,
            Some(true) => {
                renameat_with(CWD, &output, CWD, &self.target, RenameFlags::EXCHANGE).is_ok()
            }
        };
        if is_published && sync {
            sync_directory(self.staging.parent())?;
        }
        // The marker protects only the staging directories beside it from cleanup.
        if !is_published && self.staging.parent() != self.target {
            self.staging.move_to(&self.target)?;
        }
        Ok(is_published)
    }

    fn retain(&mut self) {
        self.staging.is_retained = true;
    }
}

/// The attributes of the first part in `directory`, with only the permissions that all parts have.
fn read_part_attributes(directory: &Path) -> io::Result<Option<Attributes>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        paths.extend(names::is_part(&entry.file_name()).then(|| entry.path()));
    }
    paths.sort_unstable();
    let parts = paths.iter().filter_map(|path| Attributes::read(path).ok());
    Ok(parts.reduce(|mut common, part| {
        common.mode &= part.mode;
        common
    }))
}

fn finalize(path: &Path, attributes: Option<&Attributes>, sync: bool) -> io::Result<()> {
    if attributes.is_none() && !sync {
        return Ok(());
    }
    let file = File::open(path)?;
    if let Some(attributes) = attributes {
        attributes.apply(&file).map_err(|cause| add_context(cause, "cannot keep its mode"))?;
    }
    if sync { file.sync_all() } else { Ok(()) }
}

/// Device numbers do not reveal a bind mount. A rename between mounts fails with `EXDEV` even if its
/// source does not exist, so this probe changes nothing.
fn is_on_same_mount(first: &Path, second: &Path) -> bool {
    let name = format!("{STAGING_PREFIX}{:016x}", fastrand::u64(..));
    let probe = fs::rename(first.join(&name), second.join(&name));
    !probe.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
}
