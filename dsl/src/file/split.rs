//! Reads an uncompressed file in parallel splits. A split outputs the rows that start in it.
//!
//! A split speculates that its first row follows its first newline. If rows may contain newlines, it
//! reads and frames its bytes on that assumption, and only then waits for the previous split's actual
//! end. The speculation is therefore always verified, and the work is repeated only if it was wrong.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use parking_lot::{Condvar, Mutex};
use sortless_core::exec::{BatchSink, Job, TaskResult};
use sortless_core::metrics::{self, Phase};
use sortless_storage::{FileReader, PrefetchPolicy, RandomAccessFile};

use super::InputFile;
use super::format::{Chunk, Format, Origin, count_lines};
use super::stream::OVERREAD_BYTES;
use crate::Result;

/// An open file, and the row boundaries that its splits have found.
pub(super) struct SplitFile<'f, L> {
    file: &'f InputFile,
    handle: Arc<dyn RandomAccessFile>,
    /// The byte range of all the file's rows, after any byte order mark and header.
    rows: Range<u64>,
    /// Rows that start in this byte range are read.
    pub(super) span: Range<u64>,
    layout: L,
    /// Maps a split's nominal start to the offset of its first row and the number of preceding lines.
    starts: Mutex<BTreeMap<u64, (u64, u64)>>,
    changed: Condvar,
}

/// A byte range of a file in a thread's buffer. The buffer never shrinks, so that it is zeroed only once.
struct Window<'b> {
    buffer: &'b mut Vec<u8>,
    span: Range<u64>,
}

impl Window<'_> {
    fn from(&self, offset: u64) -> &[u8] {
        &self.buffer
            [(offset - self.span.start) as usize..(self.span.end - self.span.start) as usize]
    }
}

impl<'f, L: Default> SplitFile<'f, L> {
    /// `None` if the file is not UTF-8, and so has to be decoded from its start.
    pub(super) fn open<F: Format<Layout = L>>(
        file: &'f InputFile,
        len: u64,
        format: &F,
    ) -> Result<Option<Self>> {
        // The first split starts one byte early, and the last split reads past `span` to the end of a row.
        let (span, overread) = (file.span(), OVERREAD_BYTES as u64);
        let handle = file
            .open(span.start.saturating_sub(1)..span.end + overread, PrefetchPolicy::AllThreads);
        let handle = handle.map_err(|cause| file.error(cause))?;
        let (starts, changed, layout) = Default::default();
        let mut opened = Self { file, handle, rows: 0..len, span, layout, starts, changed };
        let mut head = Window { buffer: &mut Vec::new(), span: 0..0 };
        opened.extend(&mut head, (F::HEAD_BYTES + "\u{feff}".len()) as u64)?;
        let byte_order_mark = Encoding::for_bom(head.from(0)).filter(|_| F::DECODES_TEXT);
        let (encoding, mark_len) =
            byte_order_mark.unwrap_or((format.encoding().unwrap_or(UTF_8), 0));
        if encoding != UTF_8 {
            return Ok(None);
        }
        let text = head.from(mark_len as u64);
        let chunk =
            Chunk { bytes: &text[..text.len().min(F::HEAD_BYTES)], file, origin: Origin::Line(0) };
        let (layout, header_len) = format.layout(&chunk, text.len() < F::HEAD_BYTES)?;
        let start = (mark_len + header_len) as u64;
        let span = opened.span.start.max(start)..opened.span.end;
        let lines = count_lines(&chunk.bytes[..header_len])
            + file.piece.as_ref().map_or(0, |piece| piece.lines_before);
        opened.starts.get_mut().insert(span.start, (span.start, lines));
        Ok(Some(Self { rows: start..len, span, layout, ..opened }))
    }

    /// Sends the rows that start in `split` to `sink`.
    pub(super) fn read<F: Format<Layout = L>>(
        &self,
        job: &Job,
        (format, state): (&F, &mut F::State),
        buffer: &mut Vec<u8>,
        split: Range<u64>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let first = split.start.saturating_sub(1);
        let mut window = Window { buffer, span: first..first };
        self.extend(&mut window, split.end + (split.end - split.start).min(OVERREAD_BYTES as u64))?;
        let frame = |state: &mut F::State, window: &Window<'_>, start: u64| {
            if start >= split.end {
                return Some(start);
            }
            let len =
                format.frame(&self.layout, state, window.from(start), (split.end - start) as usize);
            len.map(|len| start + len as u64)
                .or((window.span.end == self.rows.end).then_some(self.rows.end))
        };

        let mut start = match memchr::memchr(b'\n', window.from(first)) {
            _ if split.start == self.rows.start => split.start,
            newline => newline.map_or(split.end, |index| first + index as u64 + 1),
        };
        let mut end = frame(state, &window, start);
        let (waits, mut lines) = (F::MULTILINE_ROWS || format.needs_line_numbers(), 0);
        if waits {
            let true_start;
            (true_start, lines) = self.wait_for_start(job, split.start)?;
            if true_start != start {
                (start, end) = (true_start, frame(state, &window, true_start));
            }
        }
        let is_file_start = F::HEAD_BYTES == 0 && start == self.rows.start;
        let origin = if format.needs_line_numbers() || is_file_start {
            Origin::Line(lines)
        } else {
            Origin::Offset(start)
        };
        let end = loop {
            if let Some(end) = end {
                break end;
            }
            let (open, min_len) = (
                Chunk { bytes: window.from(start), file: self.file, origin },
                (split.end - start) as usize,
            );
            let requested = open.extend_open_row(job, (format, &self.layout, state), min_len)?;
            self.extend(&mut window, start + requested as u64)?;
            end = frame(state, &window, start);
        };

        let bytes = if start < end { &window.from(start)[..(end - start) as usize] } else { &[] };
        if waits {
            let next =
                (end, lines + if format.needs_line_numbers() { count_lines(bytes) } else { 0 });
            self.starts.lock().insert(split.end, next);
            self.changed.notify_all();
        }
        if bytes.is_empty() {
            Ok(())
        } else {
            format.parse(&self.layout, state, &Chunk { bytes, file: self.file, origin }, sink)
        }
    }

    fn wait_for_start(&self, job: &Job, nominal: u64) -> TaskResult<(u64, u64)> {
        let mut starts = self.starts.lock();
        job.wait_until(&self.changed, &mut starts, |starts| starts.contains_key(&nominal))?;
        Ok(starts.remove(&nominal).expect("it was waited for"))
    }

    /// Extends `window` to the offset `end`, or to the end of the file.
    fn extend(&self, window: &mut Window<'_>, end: u64) -> Result<()> {
        let end = end.min(self.rows.end);
        let (held, len) =
            ((window.span.end - window.span.start) as usize, (end - window.span.start) as usize);
        if window.buffer.len() < len {
            window.buffer.resize(len, 0);
        }
        let _phase = Phase::Read.enter();
        metrics::count(|counts| counts.file_bytes += (len - held) as u64);
        let read = FileReader::new(Arc::clone(&self.handle), window.span.end)
            .read_exact(&mut window.buffer[held..len]);
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                self.file.error(io::Error::other("it shrank while it was being read"))
            }
            _ => self.file.error(cause),
        })?;
        window.span.end = end;
        Ok(())
    }
}
