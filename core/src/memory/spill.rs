//! Spill files.
//!
//! Each temporary directory has a few spill files. They are unlinked, so none remains however the process
//! exits. Writers allocate extents at the end of a file, and an extent is hole-punched when its last block
//! is dropped. A file holds only block contents; lengths and checksums stay in memory.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::shard_index::shard_index;
use super::{Block, Pool};
use crate::metrics::{self, Phase};
use crate::{Config, Error, Result};

/// Extents are page-aligned, so that hole-punching frees a whole extent.
const PAGE_BYTES: u64 = 4 << 10;
/// A new file is created once a file reaches this offset, which every file system supports.
const MAX_FILE_BYTES: u64 = 1 << 40;
/// Snappy compression and decompression take about 3 ns per byte and halve most rows, so they save time
/// once writing takes twice as long as that.
const SLOW_NANOS_PER_BYTE: u64 = 6;
/// Write throughput is estimated over about this many recently written bytes.
const THROUGHPUT_WINDOW_BYTES: u64 = 64 << 20;

/// The kernel serializes writes to one file, so threads are sharded over up to this many files.
const FILES_PER_DIRECTORY: usize = 4;
/// The size of each write. Large writes let the page cache store the data in far fewer pieces.
const WRITE_BYTES: usize = 256 << 10;

thread_local! {
    /// A reusable buffer for blocks in their on-disk form, which may be compressed.
    static PACKED: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Manages a pool's spill files and tracks their size.
pub(super) struct DiskManager {
    directories: Vec<PathBuf>,
    compress: Option<bool>,
    state: Mutex<State>,
    held_bytes: AtomicU64,
    peak_bytes: AtomicU64,
}

struct State {
    /// For each directory, its files (open while they contain an extent) and each file's next free offset.
    files: Vec<[(Weak<File>, u64); FILES_PER_DIRECTORY]>,
    turn: usize,
    /// Exponentially decayed totals of recent writes, for estimating throughput.
    written_bytes: u64,
    written_nanos: u64,
}

impl DiskManager {
    pub(super) fn new(config: &Config) -> Self {
        let files = vec![Default::default(); config.temp_dirs.len()];
        let state = Mutex::new(State {
            files,
            turn: 0,
            written_bytes: THROUGHPUT_WINDOW_BYTES,
            written_nanos: 0,
        });
        Self {
            directories: config.temp_dirs.clone(),
            compress: config.compress_spill,
            state,
            held_bytes: 0.into(),
            peak_bytes: 0.into(),
        }
    }

    /// The current and the peak number of bytes on disk.
    pub(super) fn usage(&self) -> (u64, u64) {
        (self.held_bytes.load(Relaxed), self.peak_bytes.load(Relaxed))
    }

    fn should_compress(&self) -> bool {
        let state = self.state.lock();
        self.compress.unwrap_or(state.written_nanos > SLOW_NANOS_PER_BYTE * state.written_bytes)
    }

    fn record_write(&self, bytes: u64, began: Instant) {
        self.peak_bytes.fetch_max(self.held_bytes.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        let mut state = self.state.lock();
        let decay = u32::from(state.written_bytes > THROUGHPUT_WINDOW_BYTES);
        state.written_bytes = (state.written_bytes >> decay) + bytes;
        state.written_nanos = (state.written_nanos >> decay) + began.elapsed().as_nanos() as u64;
    }
}

/// A contiguous range of a spill file.
pub(super) struct Extent {
    pool: Pool,
    directory: usize,
    pub(super) file: Arc<File>,
    pub(super) start: u64,
    capacity: u64,
    written: AtomicU64,
}

impl Extent {
    /// Allocates an extent of at least `bytes`. Directories are used round-robin.
    pub(super) fn new(pool: &Pool, bytes: usize) -> Result<Self> {
        let (disk, capacity) = (pool.disk(), (bytes as u64).next_multiple_of(PAGE_BYTES));
        let mut state = disk.state.lock();
        let directory = state.turn;
        state.turn = (directory + 1) % disk.directories.len();
        let (open, end) = &mut state.files[directory][shard_index(FILES_PER_DIRECTORY)];
        let file = match open.upgrade().filter(|_| *end < MAX_FILE_BYTES) {
            Some(file) => file,
            None => {
                let path = &disk.directories[directory];
                let file = Arc::new(
                    tempfile::tempfile_in(path)
                        .map_err(|cause| Error::io("spill to", path, cause))?,
                );
                // The unlinked file is already unreachable, except through `/proc`.
                _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
                (*open, *end) = (Arc::downgrade(&file), 0);
                file
            }
        };
        *end =
            end.next_multiple_of(capacity.next_power_of_two().min(WRITE_BYTES as u64)) + capacity;
        Ok(Self {
            pool: pool.clone(),
            directory,
            file,
            start: *end - capacity,
            capacity,
            written: 0.into(),
        })
    }

    /// The bytes that have been written.
    pub(super) fn len(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// Writes `bytes` after the previously written bytes.
    pub(super) fn append(&self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let (offset, len, began) = (self.len(), bytes.len() as u64, Instant::now());
        assert!(offset + len <= self.capacity, "an extent has room for what it was made for");
        self.file
            .write_all_at(bytes, self.start + offset)
            .map_err(|cause| self.error("spill to", cause))?;
        self.written.store(offset + len, Relaxed);
        self.pool.disk().record_write(len, began);
        Ok(())
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(out, self.start + offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.corrupt(),
            _ => self.error("read a spill file in", cause),
        })
    }

    pub(super) fn corrupt(&self) -> Error {
        self.error(
            "read a spill file in",
            io::Error::new(io::ErrorKind::InvalidData, "it is corrupt"),
        )
    }

    pub(super) fn error(&self, action: &'static str, cause: io::Error) -> Error {
        Error::io(action, &self.pool.disk().directories[self.directory], cause)
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.pool.disk().held_bytes.fetch_sub(self.len(), Relaxed);
        // Without hole-punching support, the space is freed when the file is closed.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            _ = fallocate(
                &self.file,
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                self.start,
                self.capacity,
            );
        }
    }
}

/// Appends `bytes` to `out` in compressed form if that saves over an eighth. Returns whether it did.
fn append_compressed(bytes: &[u8], out: &mut Vec<u8>) -> bool {
    let start = out.len();
    out.resize(start + snap::raw::max_compress_len(bytes.len()), 0);
    let len = snap::raw::Encoder::new()
        .compress(bytes, &mut out[start..])
        .expect("there is room for the worst case");
    let pays = len < bytes.len() - bytes.len() / 8;
    out.truncate(if pays { start + len } else { start });
    pays
}

/// A block that has been spilled to disk.
pub struct Spilled {
    extent: Arc<Extent>,
    offset: u64,
    /// Less than `len` if the block is compressed.
    stored_len: u32,
    pub(super) len: u32,
    checksum: u32,
    pub(super) rows: usize,
}

impl Spilled {
    /// Writes `blocks` contiguously to one new extent.
    pub(super) fn write_all<'b>(
        pool: &Pool,
        blocks: impl Iterator<Item = &'b Block> + Clone,
    ) -> Result<Vec<Self>> {
        let _phase = Phase::Spill.enter();
        let extent =
            Arc::new(Extent::new(pool, blocks.clone().map(|block| block.bytes().len()).sum())?);
        let (compress, mut packed, mut spilled) =
            (pool.disk().should_compress(), PACKED.take(), Vec::new());
        packed.clear();
        for block in blocks {
            let (bytes, start) = (block.bytes(), packed.len());
            if !(compress && append_compressed(bytes, &mut packed)) {
                packed.extend_from_slice(bytes);
            }
            spilled.push(Self {
                extent: Arc::clone(&extent),
                offset: extent.len() + start as u64,
                stored_len: (packed.len() - start) as u32,
                len: bytes.len() as u32,
                checksum: crc32fast::hash(&packed[start..]),
                rows: block.row_count(),
            });
            extent.append(packed.drain(..packed.len() / WRITE_BYTES * WRITE_BYTES).as_slice())?;
        }
        extent.append(&packed)?;
        PACKED.set(packed);
        metrics::count(|counts| {
            counts.spilled_bytes += spilled.iter().map(|block| u64::from(block.len)).sum::<u64>()
        });
        Ok(spilled)
    }

    pub(super) fn read(&self) -> Result<Block> {
        let _phase = Phase::Spill.enter();
        let (len, mut packed) = (self.len as usize, PACKED.take());
        let mut block = Block::new(&self.extent.pool, len)?;
        let out = &mut block.spare()[..len];
        let is_whole = if self.stored_len == self.len {
            self.extent.read(self.offset, out)?;
            crc32fast::hash(out) == self.checksum
        } else {
            packed.resize(self.stored_len as usize, 0);
            self.extent.read(self.offset, &mut packed)?;
            crc32fast::hash(&packed) == self.checksum
                && snap::raw::Decoder::new().decompress(&packed, out) == Ok(len)
        };
        PACKED.set(packed);
        block.commit(len, self.rows);
        if is_whole { Ok(block) } else { Err(self.extent.corrupt()) }
    }
}
