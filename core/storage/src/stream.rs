//! Pipes and standard input: they can be read only once, and a read may block indefinitely.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::local::resolve_descriptor;

/// The path that names standard input or standard output.
pub const STANDARD_STREAM: &str = "-";
/// The capacity of a Linux pipe, which bounds what one read returns.
const BUFFER_BYTES: usize = 64 << 10;
const MAX_QUEUED_BUFFERS: usize = 8;
/// How long a read waits before it lets the caller check for cancellation.
const READ_TIMEOUT: Duration = Duration::from_millis(2);

/// Device, inode and creation time. The time tells a new FIFO from a deleted one with the same inode.
type StreamId = (u64, u64, Option<SystemTime>);

/// The streams that a job of this process is reading or has consumed.
static CONSUMED_STREAMS: Mutex<BTreeSet<StreamId>> = Mutex::new(BTreeSet::new());

/// Whether `path` names standard input, a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    // The shell's `<(..)` is recognised by name, because Spark's executors do not have the descriptor.
    path == Path::new(STANDARD_STREAM)
        || path.starts_with("/dev/fd")
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// The exclusive right to read a stream. A job reads ahead of the rows that it uses, so a second
/// reader would silently miss rows.
#[derive(Debug)]
pub struct StreamLease {
    path: PathBuf,
    /// Set for a named FIFO, which another writer may open after the first has finished.
    reusable_id: Option<StreamId>,
}

impl StreamLease {
    /// Reserves the stream at `path`.
    ///
    /// # Errors
    /// If this process has already read it.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let is_standard_input = path == Path::new(STANDARD_STREAM);
        let metadata: Metadata = if is_standard_input {
            File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata()?
        } else {
            fs::metadata(path)?
        };
        let id = (metadata.dev(), metadata.ino(), metadata.created().ok());
        let is_device =
            metadata.file_type().is_char_device() || metadata.file_type().is_block_device();
        if !is_device && !CONSUMED_STREAMS.lock().insert(id) {
            return Err(io::Error::other(
                "it is a stream that this process has already read; `clone` one dataset to use its \
                 rows twice",
            ));
        }
        let is_named = !is_standard_input && resolve_descriptor(path).is_none();
        Ok(Self { path: path.to_owned(), reusable_id: is_named.then_some(id) })
    }

    /// Returns a function that opens the stream. Opening a FIFO blocks until it has a writer.
    pub fn get_opener(&self) -> impl FnOnce() -> io::Result<Box<dyn Read + Send>> + Send + use<> {
        let path = self.path.clone();
        move || -> io::Result<Box<dyn Read + Send>> {
            // `Stdin` includes the bytes that the program's own reads have buffered.
            let is_standard_input = path == Path::new(STANDARD_STREAM);
            Ok(if is_standard_input { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
        }
    }

    /// Records that every row up to the end of the stream was used, so a named FIFO may be read again.
    pub fn complete(self) {
        if let Some(id) = self.reusable_id {
            CONSUMED_STREAMS.lock().remove(&id);
        }
    }
}

/// Reads on a detached thread, so that a job can stop while its input is idle. A read that times out
/// fails with [`io::ErrorKind::WouldBlock`], and may be repeated.
#[derive(Debug)]
pub struct BackgroundReader {
    buffers: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    is_at_end: bool,
}

impl BackgroundReader {
    /// Starts a thread that calls `open` and reads its result. The thread ends with the input, or at
    /// its next completed read after this is dropped.
    pub fn spawn(
        open: impl FnOnce() -> io::Result<Box<dyn Read + Send>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, buffers) = mpsc::sync_channel(MAX_QUEUED_BUFFERS);
        std::thread::Builder::new().name("sortless-stream".into()).spawn(move || {
            let forward = || {
                let mut input = open()?;
                let mut buffer = vec![0; BUFFER_BYTES];
                loop {
                    let len = match input.read(&mut buffer) {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        // The descriptor was inherited in non-blocking mode.
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                            std::thread::sleep(READ_TIMEOUT);
                            continue;
                        }
                        len => len?,
                    };
                    if len == 0 || sender.send(Ok(buffer[..len].to_vec())).is_err() {
                        return Ok(Vec::new());
                    }
                }
            };
            // An empty buffer marks the end, after the input has been closed.
            _ = sender.send(forward());
        })?;
        Ok(Self { buffers, current: Cursor::default(), is_at_end: false })
    }
}

impl Read for BackgroundReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 && !self.is_at_end {
            let bytes =
                self.buffers.recv_timeout(READ_TIMEOUT).map_err(|error| match error {
                    RecvTimeoutError::Timeout => io::ErrorKind::WouldBlock.into(),
                    RecvTimeoutError::Disconnected => io::Error::other("its reader thread failed"),
                })??;
            self.is_at_end = bytes.is_empty();
            self.current = Cursor::new(bytes);
        }
        self.current.read(buffer)
    }
}
