//! Writes, flushes and closes local files, and reports every error of those calls.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;

use crate::FileWriter;

/// Writeback is started after this many bytes, so that it overlaps the job and the final `fsync` is short.
const WRITEBACK_BYTES: u64 = 8 << 20;

pub(super) struct LocalWriter {
    pub(super) file: File,
    will_sync: bool,
    len: u64,
    /// The bytes before this offset have been submitted for writeback.
    writeback_offset: u64,
}

impl LocalWriter {
    pub(super) fn new(file: File, will_sync: bool) -> Self {
        Self { file, will_sync, len: 0, writeback_offset: 0 }
    }

    /// On Linux this advice starts writing dirty pages without waiting, and keeps them cached.
    fn start_writeback(&mut self) {
        #[cfg(target_os = "linux")]
        {
            let len = std::num::NonZero::new(self.len - self.writeback_offset);
            let advice = rustix::fs::Advice::DontNeed;
            _ = rustix::fs::fadvise(&self.file, self.writeback_offset, len, advice);
        }
        self.writeback_offset = self.len;
    }

    /// Closes the file. `File`'s `drop` ignores errors, and NFS reports failed writes only here.
    #[allow(unsafe_code)]
    pub(super) fn close(self) -> io::Result<()> {
        // SAFETY: `into_raw_fd` transfers ownership of an open descriptor, which is closed once.
        match unsafe { libc::close(self.file.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Write for LocalWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        self.len += len as u64;
        if self.will_sync && self.len - self.writeback_offset >= WRITEBACK_BYTES {
            self.start_writeback();
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for LocalWriter {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.close()
    }
}

pub(super) fn sync_directory(directory: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(directory).and_then(|directory| directory.sync_all()) {
        // A write-only directory cannot be opened, and some network file systems cannot sync one.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        result => result,
    }
}
