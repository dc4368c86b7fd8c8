//! A listed input file, and the ways to read it.

use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use sortless_core::exec::Job;
use sortless_storage::{
    BackgroundReader, FileKind, FileReader, FileStatus, FileSystem, ListedFile, PrefetchPolicy,
    RandomAccessFile, StreamLease,
};

use super::compression;
use crate::Error;
use crate::storage::Storage;

/// A file and its identity when it was listed. Every read is verified against that identity.
#[derive(Clone)]
pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    pub(crate) status: FileStatus,
    /// `None` for a pipe or a device.
    pub(crate) len: Option<u64>,
    /// The range to read, or `None` for the whole file.
    pub(crate) piece: Option<FileRange>,
    file_system: Arc<dyn FileSystem>,
    /// The largest decompression window that the budget allows.
    max_window_bytes: usize,
    /// Set once a stream has been opened.
    lease: Arc<Mutex<Option<StreamLease>>>,
}

/// The range of a file that one distributed task reads. The task outputs the rows that start in it.
#[derive(Clone)]
pub(crate) struct FileRange {
    pub(crate) span: Range<u64>,
    /// The number of lines between the header and `span`, if the ranges are aligned to row boundaries.
    pub(crate) lines_before: u64,
}

impl InputFile {
    pub(crate) fn new(
        storage: &Storage,
        file_system: Arc<dyn FileSystem>,
        file: ListedFile,
    ) -> Self {
        Self {
            len: (file.status.kind == FileKind::File).then_some(file.status.len),
            path: file.path,
            status: file.status,
            piece: None,
            file_system,
            max_window_bytes: storage.max_window_bytes,
            lease: Arc::default(),
        }
    }

    /// The byte range to read.
    pub(crate) fn span(&self) -> Range<u64> {
        self.piece.as_ref().map_or(0..self.len.unwrap_or(0), |piece| piece.span.clone())
    }

    /// The length of [`InputFile::span`], if it is known.
    pub(crate) fn span_len(&self) -> Option<u64> {
        self.len.map(|_| self.span().end - self.span().start)
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.len.is_none()
    }

    pub(crate) fn error(&self, cause: io::Error) -> Error {
        Error::io("read", &self.path, cause)
    }

    /// Opens the file for random access. Reads in `range` are expected in roughly ascending order.
    pub(crate) fn open(
        &self,
        range: Range<u64>,
        policy: PrefetchPolicy,
    ) -> io::Result<Arc<dyn RandomAccessFile>> {
        if self.is_stream() {
            let problem = "it is a pipe or a device, and this format needs a seekable file";
            return Err(io::Error::new(io::ErrorKind::NotSeekable, problem));
        }
        Ok(self.file_system.open(&self.path, &self.status)?.prefetch(range, policy))
    }

    /// Whether this is an uncompressed regular file, which can be read in splits.
    pub(super) fn is_splittable(&self) -> io::Result<bool> {
        Ok(!self.is_stream()
            && compression::is_plain(
                &self.path,
                Box::new(FileReader::new(self.open(0..0, PrefetchPolicy::OneThread)?, 0)),
            )?)
    }

    /// Opens the file for sequential reading, decompressed. Reads of an idle stream time out with
    /// [`io::ErrorKind::WouldBlock`].
    pub(crate) fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        self.open_sequential(Ok)
    }

    /// As [`InputFile::bytes`], with `transform` applied to the blocking reader of decompressed bytes.
    pub(super) fn open_sequential(
        &self,
        transform: impl FnOnce(Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>>
        + Send
        + 'static,
    ) -> io::Result<Box<dyn Read + Send>> {
        let (path, max_window_bytes) = (self.path.clone(), self.max_window_bytes);
        let decode =
            move |stored| transform(compression::open_decoded(&path, stored, max_window_bytes)?);
        if let Some(len) = self.len {
            return decode(Box::new(FileReader::new(
                self.open(0..len, PrefetchPolicy::OneThread)?,
                0,
            )));
        }
        let open = self.lease.lock().insert(StreamLease::acquire(&self.path)?).get_opener();
        Ok(Box::new(BackgroundReader::spawn(move || decode(open()?))?))
    }

    /// Records that a job has consumed the whole stream, so that a named pipe may be opened again.
    pub(super) fn complete_stream(&self) {
        self.lease.lock().take().into_iter().for_each(StreamLease::complete);
    }

    /// As [`InputFile::bytes`], with reads that wait for an idle stream until `job` stops.
    pub(crate) fn open_blocking<'j>(&self, job: &'j Job) -> io::Result<Box<dyn Read + Send + 'j>> {
        Ok(Box::new(BlockingReader { input: self.bytes()?, job }))
    }
}

struct BlockingReader<'j> {
    input: Box<dyn Read + Send>,
    job: &'j Job,
}

impl Read for BlockingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.input.read(buffer) {
                // The scheduler discards the error of a task that has been stopped.
                Err(error)
                    if error.kind() == io::ErrorKind::WouldBlock && self.job.check().is_ok() => {}
                result => return result,
            }
        }
    }
}
