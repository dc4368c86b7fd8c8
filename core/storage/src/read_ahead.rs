//! Reads a remote file in large windows, several at once, ahead of the reader. A request takes tens of
//! milliseconds regardless of its size, and one connection cannot saturate a network.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::RandomAccessFile;

const MIN_WINDOW_BYTES: usize = 64 << 10;
/// The size that Amazon recommends for ranged reads.
const MAX_WINDOW_BYTES: usize = 8 << 20;
const WINDOWS_PER_THREAD: usize = 4;
const MAX_WINDOWS_PER_FILE: usize = 64;

/// The memory that transfers to and from remote files may use.
#[derive(Clone, Copy, Debug)]
pub struct TransferBudget {
    /// The threads of the context.
    pub thread_count: usize,
    /// The bytes that each of them may have in flight.
    pub bytes_per_thread: usize,
}

/// How a file is read, which determines how much of it may be in flight.
#[derive(Clone, Copy, Debug)]
pub enum PrefetchPolicy {
    /// One thread reads the range.
    OneThread,
    /// All threads read splits of the range.
    AllThreads,
    /// One thread reads this many ranges at once, as it does the columns of a row group.
    Among(usize),
}

/// Fetches a range of a remote file, and fails if the file is not the listed version.
pub type RangeFetcher = dyn Fn(Range<u64>) -> io::Result<Vec<u8>> + Send + Sync;

type Window = OnceLock<io::Result<Vec<u8>>>;

/// A [`RandomAccessFile`] over ranged requests.
pub struct RemoteFile {
    fetch: Arc<RangeFetcher>,
    len: u64,
    budget: TransferBudget,
    /// The range that is prefetched. Reads outside it are fetched on demand.
    range: Range<u64>,
    window_bytes: u64,
    /// How many windows are fetched ahead of a read, and cached behind it.
    window_count: u64,
    windows: Mutex<BTreeMap<u64, Arc<Window>>>,
}

impl RemoteFile {
    /// A file of `len` bytes, with no prefetching.
    pub fn new(
        len: u64,
        budget: TransferBudget,
        fetch: impl Fn(Range<u64>) -> io::Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        let fetch_exact = move |range: Range<u64>| match fetch(range.clone())? {
            bytes if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        };
        Self {
            fetch: Arc::new(fetch_exact),
            len,
            budget,
            range: 0..0,
            window_bytes: MIN_WINDOW_BYTES as u64,
            window_count: 0,
            windows: Mutex::default(),
        }
    }

    fn get_window_range(&self, index: u64) -> Range<u64> {
        let start = self.range.start + index * self.window_bytes;
        start..self.range.end.min(start + self.window_bytes)
    }

    /// Returns the window at `index`, requests those after it, and evicts those far before it.
    fn advance_to(&self, index: u64) -> Arc<Window> {
        let mut windows = self.windows.lock();
        windows.retain(|&cached, _| cached + self.window_count >= index);
        for next in index + 1..=index + self.window_count {
            let range = self.get_window_range(next);
            if range.is_empty() {
                break;
            }
            windows.entry(next).or_insert_with(|| {
                let window = Arc::<Window>::default();
                let fetch = Arc::clone(&self.fetch);
                let destination = Arc::clone(&window);
                // If the thread cannot be spawned, the first reader of the window fetches it.
                _ = std::thread::Builder::new()
                    .spawn(move || _ = destination.get_or_init(|| fetch(range)));
                window
            });
        }
        Arc::clone(windows.entry(index).or_default())
    }
}

impl RandomAccessFile for RemoteFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if !self.range.contains(&offset) {
            let end = self.len.min(offset.saturating_add(buffer.len() as u64));
            let bytes = if offset < end { (self.fetch)(offset..end)? } else { Vec::new() };
            return bytes.as_slice().read(buffer);
        }
        let index = (offset - self.range.start) / self.window_bytes;
        let range = self.get_window_range(index);
        match self.advance_to(index).get_or_init(|| (self.fetch)(range.clone())) {
            Ok(bytes) => (&bytes[(offset - range.start) as usize..]).read(buffer),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }

    fn prefetch(
        self: Arc<Self>,
        range: Range<u64>,
        policy: PrefetchPolicy,
    ) -> Arc<dyn RandomAccessFile> {
        let TransferBudget { thread_count, bytes_per_thread } = self.budget;
        let (window_count, capacity) = match policy {
            PrefetchPolicy::OneThread => (WINDOWS_PER_THREAD, bytes_per_thread),
            PrefetchPolicy::AllThreads => (
                MAX_WINDOWS_PER_FILE.min(WINDOWS_PER_THREAD * thread_count),
                bytes_per_thread * thread_count,
            ),
            PrefetchPolicy::Among(range_count) => (1, bytes_per_thread / range_count.max(1)),
        };
        let window_bytes = capacity / (2 * window_count + 1);
        Arc::new(Self {
            fetch: Arc::clone(&self.fetch),
            range: range.start..range.end.min(self.len),
            window_bytes: window_bytes.clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES) as u64,
            window_count: window_count as u64,
            windows: Mutex::default(),
            ..*self
        })
    }
}
