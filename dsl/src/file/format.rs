//! The interface that a text format implements so that its files can be read in parallel.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::Encoding;
use sortless_core::exec::{BatchSink, Job, TaskResult};

use super::InputFile;
use crate::{Error, ErrorKind, Result};

/// The maximum row size in a text file. It stops an unclosed quote from exhausting memory.
const MAX_TEXT_ROW_BYTES: usize = 64 << 20;

/// A text format. The defaults describe one with a row on each line and no header.
pub(crate) trait Format: Send + Sync + 'static {
    /// Per-file metadata that is read from the start of the file, such as a header.
    type Layout: Default + Send + Sync;
    /// One thread's buffers.
    type State: Default;

    /// Whether a row may contain a newline. If so, each split gets the offset of its first row from the
    /// previous split.
    const MULTILINE_ROWS: bool = false;

    /// Whether each split also needs its starting line number, because many rows may need their line numbers.
    fn needs_line_numbers(&self) -> bool {
        false
    }

    /// The number of leading bytes passed to [`Format::layout`], or fewer if the file is shorter.
    const HEAD_BYTES: usize = 0;

    /// Whether a byte order mark is removed and selects the encoding. If `false`, rows are raw bytes.
    const DECODES_TEXT: bool = true;

    /// The encoding of files that have no byte order mark, if it is not UTF-8.
    fn encoding(&self) -> Option<&'static Encoding> {
        None
    }

    /// Parses the start of a file; `whole` is true if that is the entire file. Returns the layout and the
    /// offset of the first row.
    fn layout(&self, _head: &Chunk<'_>, _whole: bool) -> Result<(Self::Layout, usize)> {
        Ok((Self::Layout::default(), 0))
    }

    /// The quote byte, if any. A newline between quotes does not end a row.
    fn quote(&self, _layout: &Self::Layout) -> Option<u8> {
        None
    }

    /// Returns the end of the first row that ends at or after `min_len`, which is nonzero. `bytes` must
    /// start at a row boundary. `state` may cache results for [`Format::parse`].
    fn frame(
        &self,
        _layout: &Self::Layout,
        _state: &mut Self::State,
        bytes: &[u8],
        min_len: usize,
    ) -> Option<usize> {
        memchr::memchr(b'\n', bytes.get(min_len - 1..)?).map(|index| min_len + index)
    }

    /// Sends the rows of `chunk` to `sink`. The last call to [`Format::frame`] with this `state` was on
    /// bytes with the same start as `chunk`, and found the chunk's end or reached the end of the file.
    fn parse(
        &self,
        layout: &Self::Layout,
        state: &mut Self::State,
        chunk: &Chunk<'_>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult;
}

/// A byte range of a file that contains only complete rows.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'c> {
    pub(crate) bytes: &'c [u8],
    pub(crate) file: &'c InputFile,
    pub(super) origin: Origin,
}

/// Where a chunk starts.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// After this many lines.
    Line(u64),
    /// At this byte offset. The preceding lines are counted only if an error needs a line number.
    Offset(u64),
}

impl<'c> Chunk<'c> {
    /// Returns the chunk as text. If it has invalid UTF-8, returns the lines before the first invalid
    /// one, and the offset of the invalid byte.
    pub(crate) fn valid_lines(&self) -> (&'c str, Option<usize>) {
        match simdutf8::basic::from_utf8(self.bytes) {
            Ok(text) => (text, None),
            Err(_) => {
                let valid = self.bytes.utf8_chunks().next().map_or("", |part| part.valid());
                (&valid[..valid.rfind('\n').map_or(0, |index| index + 1)], Some(valid.len()))
            }
        }
    }

    /// Whether the chunk is a whole file that has no `\n`.
    pub(crate) fn is_only_line(&self) -> bool {
        matches!(self.origin, Origin::Line(0)) && !self.bytes.contains(&b'\n')
    }

    /// Returns a counter that maps nondecreasing offsets in the chunk to line numbers.
    pub(crate) fn line_counter(&self) -> LineCounter<'c> {
        LineCounter { chunk: *self, offset: 0 }
    }

    /// An error about the byte at `offset`.
    #[cold]
    pub(crate) fn error(&self, offset: usize, problem: impl Into<String>) -> Error {
        let bad_row = |line| ErrorKind::BadRow {
            path: self.file.path.clone(),
            line,
            column: None,
            problem: problem.into(),
        };
        self.line_counter().line_at(offset).map_or_else(|error| error, |line| bad_row(line).into())
    }

    /// For a row that starts in the first `min_len` bytes and does not end in this chunk, returns the
    /// chunk length to try next. Fails if the row already exceeds the size limit.
    pub(super) fn extend_open_row<F: Format>(
        &self,
        job: &Job,
        (format, layout, state): (&F, &F::Layout, &mut F::State),
        min_len: usize,
    ) -> Result<usize> {
        let limit = job.budget().row_bytes().min(MAX_TEXT_ROW_BYTES);
        if self.bytes.len() <= min_len + limit {
            return Ok((2 * self.bytes.len()).min(min_len + limit + 1));
        }
        let ends =
            |index: &usize| format.frame(layout, state, &self.bytes[..min_len], *index).is_some();
        let start = binary_search_last(min_len, ends);
        let cause = if limit < MAX_TEXT_ROW_BYTES { " that `memory_bytes` allows" } else { "" };
        let limit = limit >> 20;
        Err(self.error(start, format!("this row is over the limit of {limit} MiB{cause}; is a line end or a closing quote missing?")))
    }
}

/// See [`Chunk::line_counter`].
pub(crate) struct LineCounter<'c> {
    /// `chunk.origin` is updated to describe `offset`, not the start of the chunk.
    chunk: Chunk<'c>,
    offset: usize,
}

impl LineCounter<'_> {
    /// The number, from one, of the line that holds the byte at `offset`.
    pub(crate) fn line_at(&mut self, offset: usize) -> Result<u64> {
        let Chunk { bytes, file, origin } = self.chunk;
        let before = match origin {
            Origin::Line(lines) => lines,
            Origin::Offset(start) => {
                lines_before(file, start).map_err(|cause| file.error(cause))?
            }
        };
        let before = before + count_lines(&bytes[self.offset..offset]);
        (self.chunk.origin, self.offset) = (Origin::Line(before), offset);
        Ok(before + 1)
    }
}

/// Binary search for the greatest value in `1..=max` for which `holds` is true, or 0 if there is none.
/// `holds` must also be true for all smaller values.
fn binary_search_last(max: usize, mut holds: impl FnMut(&usize) -> bool) -> usize {
    let (mut low, mut high) = (0, max);
    while low < high {
        let middle = high - (high - low) / 2;
        if holds(&middle) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    low
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

fn lines_before(file: &InputFile, offset: u64) -> io::Result<u64> {
    let (mut input, mut lines) = (BufReader::with_capacity(1 << 18, file.bytes()?.take(offset)), 0);
    loop {
        let bytes = input.fill_buf()?;
        if bytes.is_empty() {
            return Ok(lines);
        }
        lines += count_lines(bytes);
        let len = bytes.len();
        input.consume(len);
    }
}
