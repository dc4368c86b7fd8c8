//! A list that is too large for memory, read in place from a memory-mapped spill file.
//!
//! Invariants:
//! 1. The mapping covers bytes of one extent that were all written before the mapping was created. The file
//!    is unlinked and the extent lives as long as the mapping, so those bytes are never modified or freed.
//! 2. The mapping is shared and file-backed, so a released page has the same contents when it is read
//!    again.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

use super::Pool;
use super::spill::Extent;
use crate::Result;

/// Reading is tracked in windows of this size.
const WINDOW_BYTES: usize = 256 << 10;
/// All pages are released each time this many windows have been entered. Releasing only the pages behind a
/// cursor is not enough, because reading a borrowed row can fault any page back in.
const WINDOWS_PER_SWEEP: usize = 8;

/// Writes the bytes of a [`Mapped`].
pub(crate) struct MappedWriter {
    extent: Extent,
    checksum: crc32fast::Hasher,
}

impl MappedWriter {
    pub(crate) fn new(pool: &Pool, most_bytes: usize) -> Result<Self> {
        Ok(Self { extent: Extent::new(pool, most_bytes)?, checksum: crc32fast::Hasher::new() })
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.extent.append(bytes)
    }

    /// Verifies the checksum and maps the bytes. Verification uses `read` calls, which can return an I/O
    /// error, unlike reads through a mapping.
    pub(crate) fn finish(self) -> Result<Mapped> {
        let (extent, mut checksum) = (self.extent, crc32fast::Hasher::new());
        let len = extent.len() as usize;
        let mut window = vec![0; len.min(WINDOW_BYTES)];
        for offset in (0..len).step_by(WINDOW_BYTES) {
            let window = &mut window[..WINDOW_BYTES.min(len - offset)];
            extent.read(offset as u64, window)?;
            checksum.update(window);
        }
        if checksum.finalize() != self.checksum.finalize() {
            return Err(extent.corrupt());
        }
        // SAFETY: invariant 1. The writer is consumed here, so nothing more is written.
        let map = unsafe { MmapOptions::new().offset(extent.start).len(len).map(&*extent.file) };
        let map = map.map_err(|cause| extent.error("map a spill file in", cause))?;
        Ok(Mapped { map, recent: Default::default(), entered: 0.into(), _extent: extent })
    }
}

/// Memory-mapped bytes on disk. Only recently read pages stay resident.
pub(crate) struct Mapped {
    map: Mmap,
    /// The most recently entered windows. There are several, because several cursors may be reading.
    recent: [AtomicUsize; 4],
    entered: AtomicUsize,
    _extent: Extent,
}

impl Mapped {
    pub(crate) fn len(&self) -> usize {
        self.map.len()
    }

    /// The bytes from `offset` to the end. Only the window at `offset` is tracked, so read only the first
    /// few.
    #[inline]
    pub(crate) fn bytes_from(&self, offset: usize) -> &[u8] {
        let window = offset / WINDOW_BYTES;
        if !self.recent.iter().any(|recent| recent.load(Relaxed) == window) {
            self.enter(window);
        }
        &self.map[offset..]
    }

    #[cold]
    fn enter(&self, window: usize) {
        let entered = self.entered.fetch_add(1, Relaxed);
        self.recent[entered % self.recent.len()].store(window, Relaxed);
        if entered.is_multiple_of(WINDOWS_PER_SWEEP) {
            // SAFETY: invariant 2. The call is only advisory, so a failure can be ignored.
            _ = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}
