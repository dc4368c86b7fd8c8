//! Finds the lines of a buffer, 64 bytes at a time.

use std::ops::Range;

use crate::cpu::Isa;
use crate::scan::{Operations, Scan};

/// One scan stops after this many line ends, or after `BYTES_AHEAD` bytes.
const ENDS_AHEAD: usize = 256;
const BYTES_AHEAD: usize = 64 << 10;

/// The byte range of each line of `bytes`, without its `\n` or `\r\n`. The last line needs no terminator.
#[inline]
pub fn line_spans(bytes: &[u8]) -> LineSpans<'_> {
    let ends = [0; ENDS_AHEAD + 64];
    LineSpans { isa: Isa::best(), bytes, start: 0, scanned: 0..0, ends, unread: 0..0 }
}

/// The iterator of [`line_spans`].
#[derive(Clone, Debug)]
pub struct LineSpans<'a> {
    isa: Isa,
    bytes: &'a [u8],
    start: usize,
    /// The byte range of the latest scan. The offsets in `ends` are relative to its start.
    scanned: Range<usize>,
    ends: [u32; ENDS_AHEAD + 64],
    unread: Range<usize>,
}

impl Scan for &mut LineSpans<'_> {
    #[inline(always)]
    fn run(
        self,
        operations: Operations<impl Fn(&[u8; 64], u8) -> u64, impl Fn(u64, u32, &mut [u32; 64])>,
    ) {
        let rest = &self.bytes[self.scanned.end..];
        let (blocks, rest) = rest[..rest.len().min(BYTES_AHEAD)].as_chunks::<64>();
        let mut last_block = [0; 64];
        last_block[..rest.len()].copy_from_slice(rest);
        let (mut len, mut found) = (0, 0);
        for block in if blocks.is_empty() { std::slice::from_ref(&last_block) } else { blocks } {
            let Some(capacity) = self.ends[found..].first_chunk_mut() else { break };
            let newlines = (operations.equal)(block, b'\n');
            (operations.positions)(newlines, len as u32, capacity);
            (len, found) = (len + 64, found + newlines.count_ones() as usize);
        }
        (self.scanned, self.unread) = (self.scanned.end..self.scanned.end + len, 0..found);
    }
}

impl Iterator for LineSpans<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let end = loop {
            if let Some(index) = self.unread.next() {
                break self.scanned.start + self.ends[index] as usize;
            }
            if self.scanned.end >= self.bytes.len() {
                let start = std::mem::replace(&mut self.start, self.bytes.len());
                return (start < self.bytes.len()).then_some(start..self.bytes.len());
            }
            self.isa.run(&mut *self);
        };
        let start = std::mem::replace(&mut self.start, end + 1);
        // The byte before an empty line is the newline that ended the line before it.
        let carriage_return = self.bytes.get(end.wrapping_sub(1)) == Some(&b'\r');
        Some(start..end - usize::from(carriage_return))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lines_are_those_of_the_standard_library(text in "([a\r\n]|b{70}|\n{150}|é){0,40}") {
            for isa in Isa::available() {
                let spans = LineSpans { isa, ..line_spans(text.as_bytes()) };
                prop_assert!(spans.map(|span| &text[span]).eq(text.lines()));
            }
        }
    }
}
