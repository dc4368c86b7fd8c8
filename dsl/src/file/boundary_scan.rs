//! Finds row boundaries in a file whose rows may contain newlines. Its ranges are read on different
//! machines, so a range cannot wait for the previous one to report where it ended.
//!
//! After a newline, a parser is either between rows or inside a quoted field. Each range is scanned from
//! both states, and the results are then chained from the start of the file.

use encoding_rs::Encoding;
use sortless_core::exec::{BatchSink, Job, TaskResult};

use super::format::{Origin, count_lines};
use super::split::SplitFile;
use super::{Chunk, FileRange, Format, InputFile};
use crate::{Copyable, Result};

/// The result of scanning the lines that start in one file range.
#[derive(Clone, Copy, Default, Copyable)]
pub(crate) struct RecordBoundaryScan {
    lines: u64,
    /// The results if the range starts between rows (index 0), and inside a quoted field (index 1).
    cases: [Case; 2],
}

#[derive(Clone, Copy, Default, Copyable)]
struct Case {
    /// The file offset of the first row, and the number of lines before it in the range.
    first_row: Option<(u64, u64)>,
    ends_open: bool,
}

impl RecordBoundaryScan {
    /// Whether ranges of a file in `format` need a boundary scan.
    pub(crate) fn is_needed<F: Format>(format: &F) -> bool {
        F::MULTILINE_ROWS || format.needs_line_numbers()
    }

    /// Scans the range of `file`. Returns `None` if the file is not splittable, or on an error, which is
    /// better reported when the file is parsed.
    pub(crate) fn of<F: Format>(job: &Job, file: &InputFile, format: F) -> Option<Self> {
        let lines = Lines(format);
        let opened = SplitFile::open(file, file.len?, &lines).ok()??;
        let (mut state, mut buffer, step) =
            (Reading::default(), Vec::new(), job.config().split_bytes);
        state.boundary_scan.cases[1].ends_open = true;
        for start in opened.span.clone().step_by(step) {
            let split = start..opened.span.end.min(start + step as u64);
            opened.read(job, (&lines, &mut state), &mut buffer, split, &mut |_| Ok(())).ok()?;
        }
        Some(state.boundary_scan)
    }

    /// Given the scans of all the ranges of a file of `len` bytes, returns the same number of ranges,
    /// aligned to row boundaries.
    pub(crate) fn align_ranges(boundary_scans: &[Option<Self>], len: u64) -> Vec<FileRange> {
        let (mut is_open, mut lines) = (false, 0);
        let are_whole = boundary_scans.iter().all(Option::is_some);
        let first_row = |boundary_scan: &Option<Self>| {
            let boundary_scan = boundary_scan.filter(|_| are_whole)?;
            let case = boundary_scan.cases[usize::from(is_open)];
            let first_row = case.first_row.map(|(offset, more)| (offset, lines + more));
            (is_open, lines) = (case.ends_open, lines + boundary_scan.lines);
            first_row
        };
        let mut starts: Vec<_> = boundary_scans.iter().map(first_row).collect();
        starts[0] = Some((0, 0));
        let mut end = len;
        let piece = |start: Option<(u64, u64)>| {
            let (start, lines_before) = start.unwrap_or((end, 0));
            FileRange { span: start..std::mem::replace(&mut end, start), lines_before }
        };
        let mut pieces: Vec<_> = starts.into_iter().rev().map(piece).collect();
        pieces.reverse();
        pieces
    }
}

/// Wraps the format `F` so that chunks may end at any newline, and scans them instead of parsing rows.
struct Lines<F>(F);

#[derive(Default)]
struct Reading<S> {
    boundary_scan: RecordBoundaryScan,
    framing: S,
    reopened: Vec<u8>,
}

impl<F: Format> Format for Lines<F> {
    type Layout = F::Layout;
    type State = Reading<F::State>;
    const HEAD_BYTES: usize = F::HEAD_BYTES;

    fn encoding(&self) -> Option<&'static Encoding> {
        self.0.encoding()
    }

    fn layout(&self, head: &Chunk<'_>, whole: bool) -> Result<(F::Layout, usize)> {
        self.0.layout(head, whole)
    }

    fn parse(
        &self,
        layout: &F::Layout,
        state: &mut Self::State,
        chunk: &Chunk<'_>,
        _: &mut BatchSink<'_>,
    ) -> TaskResult {
        let (Reading { boundary_scan, framing, reopened }, bytes) = (state, chunk.bytes);
        let Origin::Offset(start) = chunk.origin else {
            unreachable!("lines are not numbered here")
        };
        // Without a quote in the chunk, neither case changes state.
        let quote = self.0.quote(layout).filter(|&quote| memchr::memchr(quote, bytes).is_some());
        for case in &mut boundary_scan.cases {
            if !case.ends_open {
                case.first_row.get_or_insert((start, boundary_scan.lines));
                case.ends_open =
                    quote.is_some() && self.0.frame(layout, framing, bytes, bytes.len()).is_none();
            } else if let Some(quote) = quote {
                reopened.clear();
                reopened.push(quote);
                reopened.extend_from_slice(bytes);
                case.first_row = case.first_row.or_else(|| {
                    let len = self.0.frame(layout, framing, reopened, 1)? - 1;
                    Some((start + len as u64, boundary_scan.lines + count_lines(&bytes[..len])))
                });
                case.ends_open = self.0.frame(layout, framing, reopened, reopened.len()).is_none();
            }
        }
        boundary_scan.lines += count_lines(bytes);
        Ok(())
    }
}
