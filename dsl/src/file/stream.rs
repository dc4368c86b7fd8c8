//! Sequential input: pipes, compressed files, encodings other than UTF-8, and small files.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use sortless_core::exec::{Job, TaskResult};
use sortless_core::metrics::{self, Phase};

use super::format::{Chunk, Format, Origin, count_lines};
use super::{InputFile, compression};

/// How far to read past a chunk's nominal end, which usually includes the end of its last row.
pub(super) const OVERREAD_BYTES: usize = 2 << 10;

/// Splits a stream into chunks of complete rows.
pub(super) struct Stream<'f, L> {
    file: &'f InputFile,
    input: Box<dyn Read + Send>,
    is_at_end: bool,
    /// The bytes that were read beyond the last chunk.
    carry: Vec<u8>,
    line_count: u64,
    layout: Arc<L>,
}

/// Describes the chunk in a thread's buffer.
pub(super) struct LoadedChunk<'f, L> {
    file: &'f InputFile,
    lines_before: u64,
    pub(super) layout: Arc<L>,
}

impl<L> LoadedChunk<'_, L> {
    pub(super) fn chunk<'c>(&'c self, buffer: &'c [u8]) -> Chunk<'c> {
        Chunk { bytes: buffer, file: self.file, origin: Origin::Line(self.lines_before) }
    }
}

/// Transcodes `input` to UTF-8, from the encoding of its byte order mark or else from `encoding`.
fn transcode(
    input: Box<dyn Read + Send>,
    encoding: Option<&'static Encoding>,
) -> io::Result<Box<dyn Read + Send>> {
    // The decoder waits for three bytes, which an idle pipe may not have.
    let (head, input) = compression::peek(input, <[u8]>::is_empty)?;
    if encoding.is_none() && head.first().is_none_or(u8::is_ascii) {
        return Ok(input);
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(input)))
}

impl<'f, L: Default> Stream<'f, L> {
    /// Opens `file` and reads its layout. If `may_stop_early` is set and a pipe goes idle, the layout is
    /// inferred from the rows received so far. Otherwise it does not depend on the timing of the input.
    pub(super) fn open<F: Format<Layout = L>>(
        job: &Job,
        file: &'f InputFile,
        format: &F,
        may_stop_early: bool,
    ) -> TaskResult<Self> {
        let encoding = format.encoding().filter(|&encoding| encoding != UTF_8);
        let input = match F::DECODES_TEXT {
            true => file.open_sequential(move |input| transcode(input, encoding)),
            false => file.bytes(),
        };
        let mut stream = Self {
            file,
            input: input.map_err(|cause| file.error(cause))?,
            is_at_end: false,
            carry: Vec::new(),
            line_count: 0,
            layout: Arc::default(),
        };

        let mut head = Vec::new();
        let (layout, rows_start) = loop {
            let previous_len = head.len();
            if stream.fill(job, &mut head, F::HEAD_BYTES)? {
                break format.layout(&stream.chunk(&head), stream.is_at_end)?;
            }
            if may_stop_early
                && let Some(newline) = memchr::memrchr(b'\n', &head[previous_len..])
                && let lines = &head[..=previous_len + newline]
                && let Ok((layout, rows_start)) = format.layout(&stream.chunk(lines), false)
                && rows_start < lines.len()
            {
                break (layout, rows_start);
            }
        };
        stream.line_count = count_lines(&head[..rows_start]);
        head.drain(..rows_start);
        Ok(Self { carry: head, layout: Arc::new(layout), ..stream })
    }

    /// Puts the next rows in `buffer`: `min_len` bytes and the rest of the row that they end in, or fewer
    /// rows if the input is idle.
    pub(super) fn next<F: Format<Layout = L>>(
        &mut self,
        job: &Job,
        (format, state): (&F, &mut F::State),
        buffer: &mut Vec<u8>,
        min_len: usize,
    ) -> TaskResult<Option<LoadedChunk<'f, L>>> {
        buffer.clear();
        buffer.append(&mut self.carry);
        let mut target_len = min_len + OVERREAD_BYTES.min(min_len);
        let mut searched_len = 0;
        let len = loop {
            if self.fill(job, buffer, target_len)? {
                target_len = match format.frame(&self.layout, state, buffer, min_len) {
                    Some(len) => break len,
                    None if self.is_at_end => break buffer.len(),
                    None => {
                        let chunk = self.chunk(buffer);
                        chunk.extend_open_row(job, (format, &*self.layout, state), min_len)?
                    }
                };
            } else if std::mem::replace(&mut searched_len, buffer.len()) < buffer.len() {
                // The last row may be incomplete, so look for a row end in ever shorter prefixes.
                let mut prefix_lens =
                    std::iter::successors(Some(buffer.len()), |&len| (len > 1).then_some(len / 2));
                if let Some(len) =
                    prefix_lens.find_map(|len| format.frame(&self.layout, state, buffer, len))
                {
                    break len;
                }
            }
        };
        self.carry.extend(buffer.drain(len..));
        let lines_before = self.line_count;
        self.line_count += count_lines(buffer);
        let layout = Arc::clone(&self.layout);
        Ok((len > 0).then_some(LoadedChunk { file: self.file, lines_before, layout }))
    }

    /// Reads until `buffer` has `len` bytes or the input ends. Returns `false` if the input went idle first.
    fn fill(&mut self, job: &Job, buffer: &mut Vec<u8>, len: usize) -> TaskResult<bool> {
        let previous_len = buffer.len();
        if self.is_at_end || previous_len >= len {
            return Ok(true);
        }
        let _phase = Phase::Read.enter();
        let result = self.input.by_ref().take((len - previous_len) as u64).read_to_end(buffer);
        metrics::count(|counts| counts.file_bytes += (buffer.len() - previous_len) as u64);
        match result {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => job.check().map(|()| false),
            Err(cause) => Err(self.file.error(cause).into()),
            Ok(_) => {
                self.is_at_end = buffer.len() < len;
                Ok(true)
            }
        }
    }

    fn chunk<'c>(&'c self, bytes: &'c [u8]) -> Chunk<'c> {
        Chunk { bytes, file: self.file, origin: Origin::Line(self.line_count) }
    }
}
