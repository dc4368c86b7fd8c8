//! Replaces one local file atomically, or writes directly to a pipe, device or inherited descriptor.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::add_context;
use super::attributes::Attributes;
use super::links::{resolve_descriptor, resolve_target};
use super::staging_directory::{STICKY_BIT, StagingDirectory};
use super::writer::{LocalWriter, sync_directory};
use crate::{Durability, FileWriter, STANDARD_STREAM};

const STAGED_FILE: &str = "data";

pub(super) fn create(path: &Path, durability: Durability) -> io::Result<Box<dyn FileWriter>> {
    match open_stream(path)? {
        Some(file) => Ok(Box::new(LocalWriter::new(file, false))),
        None => Ok(Box::new(StagedFile::create(path, durability)?)),
    }
}

/// Opens `path` for direct writing, unless it is a regular file that can be replaced.
fn open_stream(path: &Path) -> io::Result<Option<File>> {
    let is_standard_output = path == Path::new(STANDARD_STREAM);
    // A duplicate shares the offset and the append mode that the shell has set.
    Ok(Some(match if is_standard_output { Some(1) } else { resolve_descriptor(path) } {
        Some(1) => {
            io::stdout().flush()?;
            io::stdout().as_fd().try_clone_to_owned()?.into()
        }
        Some(2) => io::stderr().as_fd().try_clone_to_owned()?.into(),
        Some(_) => File::options().append(true).open(path)?,
        None if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) => {
            File::options().write(true).open(path)?
        }
        None => return Ok(None),
    }))
}

/// Fails unless the process may write to the existing `path`.
pub(super) fn check_writable(path: &Path) -> Result<(), Errno> {
    accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)
}

/// Whether the sticky bit of `parent` forbids this user to replace the entry that has `metadata`.
fn is_protected(parent: &Path, metadata: &Metadata) -> io::Result<bool> {
    let parent = fs::metadata(parent)?;
    let user_id = geteuid().as_raw();
    Ok(parent.mode() & STICKY_BIT != 0 && ![parent.uid(), metadata.uid()].contains(&user_id))
}

struct StagedFile {
    writer: LocalWriter,
    staging: StagingDirectory,
    target: PathBuf,
    sync: bool,
}

impl StagedFile {
    fn create(path: &Path, durability: Durability) -> io::Result<Self> {
        let (target, old) = resolve_target(path)?;
        let parent = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
        let is_writable = match (&old, check_writable(&target)) {
            (None, _) => false,
            (Some(_), Ok(())) => true,
            // A rename replaces a read-only file, but not an immutable one or a read-only mount.
            (Some(old), Err(Errno::ACCESS)) if !is_protected(parent, old)? => false,
            (Some(_), Err(error)) => return Err(error.into()),
        };
        let staging = match StagingDirectory::create(parent, 0o700) {
            Err(error) if is_writable && is_read_only(&error) => {
                StagingDirectory::create(&std::env::temp_dir(), 0o700)?
            }
            staging => staging?,
        };
        let file = File::create_new(staging.path().join(STAGED_FILE))?;
        if old.is_some() {
            Attributes::read(&target)?.apply(&file)?;
        }
        let sync = durability.requires_sync(old.is_some_and(|old| old.len() > 0));
        Ok(Self { writer: LocalWriter::new(file, sync), staging, target, sync })
    }
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for StagedFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { writer, mut staging, target, sync } = *self;
        let staged_path = staging.path().join(STAGED_FILE);
        if sync {
            writer.file.sync_all()?;
        }
        writer.close()?;
        match fs::rename(&staged_path, &target) {
            Ok(()) => target.parent().filter(|_| sync).map_or(Ok(()), sync_directory),
            // The file is a mount point, or its directory cannot be changed.
            Err(error)
                if is_read_only(&error)
                    || matches!(Errno::from_io_error(&error), Some(Errno::BUSY | Errno::XDEV)) =>
            {
                let mut source = File::open(&staged_path)?;
                let destination = File::options().write(true).truncate(true).open(&target)?;
                overwrite(&mut source, destination, sync).map_err(|cause| {
                    staging.is_retained = true;
                    let path = staged_path.display();
                    add_context(cause, format_args!("it is incomplete, and {path} has the output"))
                })
            }
            Err(error) => Err(error),
        }
    }
}

fn overwrite(source: &mut File, mut destination: File, sync: bool) -> io::Result<()> {
    io::copy(source, &mut destination)?;
    if sync {
        destination.sync_all()?;
    }
    LocalWriter::new(destination, false).close()
}
