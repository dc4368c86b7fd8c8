//! Finds the fields and rows of delimited text, 64 bytes at a time.

use crate::Dialect;
use crate::cpu::Isa;
use crate::plain::Column;
use crate::quotes::Quoting;
use crate::scan::{Operations, Scan};

/// Blocks of 64 bytes are scanned this many at a time.
const GROUP_BLOCKS: usize = 64;

/// The end offsets of the fields and rows of a text. A row ends at `\n` or `\r`, so `\r\n` adds an empty row.
#[derive(Debug, Default)]
pub struct FieldIndex {
    /// `u32::MAX` (offset -1), then the offset of the byte after each field, then spare entries.
    ends: Vec<u32>,
    fields: usize,
    /// Zero, then the index in `ends` of each row's last field, then spare entries.
    row_ends: Vec<u32>,
    rows: usize,
    in_quotes: bool,
    has_irregular_quotes: bool,
    separator: u8,
}

impl FieldIndex {
    /// Indexes `bytes`, which start with a row, up to the first row that ends at or after `min_len`.
    /// Returns that end, or `None` if the bytes ran out first.
    ///
    /// # Panics
    /// If there are 4 GiB of bytes or more.
    pub fn scan(&mut self, bytes: &[u8], dialect: &Dialect, min_len: usize) -> Option<usize> {
        self.scan_on(dialect.is_vectorizable(bytes).then(Isa::best), bytes, dialect, min_len)
    }

    /// As [`FieldIndex::scan`], for the first row alone. Its cost does not depend on what follows.
    pub fn scan_first_row(&mut self, bytes: &[u8], dialect: &Dialect) -> Option<usize> {
        self.scan_on(None, bytes, dialect, 1)
    }

    /// `isa` is `None` for the scalar tokenizer.
    fn scan_on(
        &mut self,
        isa: Option<Isa>,
        bytes: &[u8],
        dialect: &Dialect,
        min_len: usize,
    ) -> Option<usize> {
        assert!(bytes.len() < u32::MAX as usize - 64, "offsets are 32 bits wide");
        (self.fields, self.rows, self.separator) = (0, 0, dialect.separator[0]);
        reserve_entries(&mut self.ends, 0, 2)[0] = u32::MAX;
        reserve_entries(&mut self.row_ends, 0, 2)[0] = 0;
        match isa {
            Some(isa) => isa.run(FieldScan { index: self, bytes, quote: dialect.quote, min_len }),
            None => self.scan_scalar(bytes, dialect, min_len),
        }
        let end_of = |&last: &u32| self.ends[last as usize] as usize + 1;
        let row_ends = &self.row_ends[1..=self.rows];
        let before = row_ends.partition_point(|last| end_of(last) < min_len);
        let end = end_of(row_ends.get(before)?);
        let crlf = bytes[end - 1] == b'\r' && *bytes.get(end)? == b'\n';
        (self.rows, self.fields, self.in_quotes) = (before + 1, row_ends[before] as usize, false);
        Some(end + usize::from(crlf))
    }

    fn scan_scalar(&mut self, bytes: &[u8], dialect: &Dialect, min_len: usize) {
        (self.in_quotes, self.has_irregular_quotes) = (false, false);
        let mut start = 0;
        while let Some((len, has_trailing_text)) = dialect.measure_field(&bytes[start..]) {
            self.has_irregular_quotes |= has_trailing_text;
            let end = start + len;
            let Some(&terminator) = bytes.get(end) else { return };
            self.fields += 1;
            reserve_entries(&mut self.ends, self.fields, 1)[0] = end as u32;
            if terminator == self.separator {
                start = end + dialect.separator.len();
                continue;
            }
            self.rows += 1;
            reserve_entries(&mut self.row_ends, self.rows, 1)[0] = self.fields as u32;
            start = end + 1;
            if start >= min_len {
                return;
            }
        }
        self.in_quotes = true;
    }

    /// `false` guarantees that no indexed field has text after its closing quote.
    pub fn has_irregular_quotes(&self) -> bool {
        self.has_irregular_quotes
    }

    /// Adds `fields` newly scanned fields, of which `rows` end a row, and records those in `row_ends`.
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], separator: u8, fields: usize, rows: usize) {
        let (first_field, first_row) = (self.fields + 1, self.rows + 1);
        (self.fields, self.rows) = (self.fields + fields, self.rows + rows);
        reserve_entries(&mut self.row_ends, first_row, rows + 1);
        let (ends, (known, new)) =
            (&self.ends[..=self.fields], self.row_ends.split_at_mut(first_row));
        let ends_row = |entry: usize| {
            ends.get(entry)
                .and_then(|&end| bytes.get(end as usize))
                .is_some_and(|&byte| byte != separator)
        };
        // Fast path: a row nearly always has as many fields as the row two before it, even with `\r\n`.
        if let &mut [.., a, b, c] = known {
            let (period, mut last_two) = (c - a, (b, c));
            let guess = |row_end: &mut u32| {
                *row_end = last_two.0.saturating_add(period);
                last_two = (last_two.1, *row_end);
                ends_row(*row_end as usize)
            };
            if new[..rows].iter_mut().all(guess) {
                return;
            }
        }
        let mut row = 0;
        for entry in first_field..=self.fields {
            new[row] = entry as u32;
            row += usize::from(ends_row(entry));
        }
    }

    /// Completes a final row that has no line terminator, in a text of `len` bytes.
    ///
    /// # Errors
    /// If the last field has an unclosed quote. The error is that field's offset.
    pub fn finish(&mut self, len: usize) -> Result<(), usize> {
        let start_after = |entry: usize| self.ends[entry].wrapping_add(1) as usize;
        if self.in_quotes {
            return Err(start_after(self.fields));
        }
        if start_after(self.row_ends[self.rows] as usize) < len {
            (self.fields, self.rows) = (self.fields + 1, self.rows + 1);
            self.ends[self.fields] = len as u32;
            self.row_ends[self.rows] = self.fields as u32;
        }
        Ok(())
    }

    /// The column at index `field`, for `rows` of the text `bytes`.
    #[inline(always)]
    pub(crate) fn column<'c>(
        &'c self,
        bytes: &'c [u8],
        rows: std::ops::Range<usize>,
        field: usize,
    ) -> Column<'c> {
        let ends = self.ends.get(field..).unwrap_or_default();
        Column { bytes, rows: &self.row_ends[rows], ends, separator: self.separator }
    }

    /// The fields of the row at index `row`.
    #[inline(always)]
    pub fn row(&self, row: usize) -> FieldSpans<'_> {
        FieldSpans(&self.ends[self.row_ends[row] as usize..=self.row_ends[row + 1] as usize])
    }

    /// Whether each of `rows` has exactly `fields` fields.
    pub fn all_have_field_count(&self, rows: std::ops::Range<usize>, fields: usize) -> bool {
        let pairs = self.row_ends[rows.clone()].iter().zip(&self.row_ends[rows.start + 1..]);
        pairs.fold(0, |odd, (start, end)| odd | (end - start) ^ fields as u32) == 0
    }

    /// The fields of each complete row.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = FieldSpans<'_>> + Clone {
        (0..self.rows).map(|row| self.row(row))
    }
}

struct FieldScan<'s> {
    index: &'s mut FieldIndex,
    bytes: &'s [u8],
    quote: Option<u8>,
    min_len: usize,
}

impl Scan for FieldScan<'_> {
    #[inline(always)]
    fn run(
        self,
        operations: Operations<impl Fn(&[u8; 64], u8) -> u64, impl Fn(u64, u32, &mut [u32; 64])>,
    ) {
        let (Self { index, bytes, quote, min_len }, Operations { equal, positions }) =
            (self, operations);
        let (blocks, rest) = bytes.as_chunks::<64>();
        let mut last_block = [0; 64];
        last_block[..rest.len()].copy_from_slice(rest);
        let separator = index.separator;
        let quote_byte = quote.unwrap_or_default();
        let (mut quoting, mut done) = (Quoting::START, 0);
        let [mut quotes, mut ends, mut line_ends, mut inside] = [[0; GROUP_BLOCKS]; 4];
        for group in blocks.chunks(GROUP_BLOCKS).chain([std::slice::from_ref(&last_block)]) {
            for (at, block) in group.iter().enumerate().take(GROUP_BLOCKS) {
                line_ends[at] = equal(block, b'\n') | equal(block, b'\r');
                ends[at] = equal(block, separator) | line_ends[at];
                quotes[at] = equal(block, quote_byte);
            }
            if quote.is_none() {
                quotes.fill(0);
            }
            quoting.mark(&quotes, &ends, &mut inside, group.len());
            let mut new_rows = 0;
            for at in 0..group.len().min(GROUP_BLOCKS) {
                ends[at] &= !inside[at];
                new_rows += u64::from((line_ends[at] & !inside[at]).count_ones());
            }

            let (all_ends, mut new_fields) =
                (reserve_entries(&mut index.ends, index.fields + 1, 64 * group.len()), 0);
            for (&ends, base) in ends[..group.len()].iter().zip((done as u32..).step_by(64)) {
                let out = all_ends
                    .get_mut(new_fields..new_fields + 64)
                    .and_then(<[u32]>::first_chunk_mut);
                positions(ends, base, out.expect("a block has 64 bytes"));
                new_fields += ends.count_ones() as usize;
            }
            index.add(bytes, separator, new_fields, new_rows as usize);
            if done >= min_len && new_rows > 0 {
                break;
            }
            done += 64 * group.len();
        }
        index.in_quotes = quoting.is_inside();
        index.has_irregular_quotes = quoting.has_trailing_text();
    }
}

/// Grows `entries` if needed, and returns `len` entries from `start`. At least one spare entry follows them.
#[inline(always)]
fn reserve_entries(entries: &mut Vec<u32>, start: usize, len: usize) -> &mut [u32] {
    if entries.len() <= start + len {
        std::hint::cold_path();
        entries.resize(2 * start + len + 1, 0);
    }
    &mut entries[start..start + len]
}

/// The fields of one row, with their quotes.
#[derive(Clone, Copy, Debug)]
pub struct FieldSpans<'i>(&'i [u32]);

impl FieldSpans<'_> {
    /// The number of fields, which is at least one.
    #[inline]
    pub fn count(self) -> usize {
        self.0.len() - 1
    }

    /// The byte range of the field at index `field`.
    #[inline(always)]
    pub fn get(self, field: usize) -> Option<std::ops::Range<usize>> {
        let end = *self.0.get(field + 1)?;
        Some(self.0[field].wrapping_add(1) as usize..end as usize)
    }

    /// The byte range of the row, without its line terminator.
    #[inline]
    pub fn span(self) -> std::ops::Range<usize> {
        self.0[0].wrapping_add(1) as usize..self.0[self.count()] as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[derive(Debug, Default, PartialEq)]
    struct Tokenized<'t> {
        rows: Vec<Vec<&'t [u8]>>,
        is_unclosed: bool,
    }

    /// A byte-by-byte state machine for `;`. It also returns whether text follows a closing quote.
    fn tokenize_reference(text: &[u8], quote: Option<u8>) -> (Tokenized<'_>, bool) {
        let (mut rows, mut row) = (vec![], vec![]);
        let mut start = 0;
        let (mut inside, mut may_open) = (false, true);
        let (mut follows_closing_quote, mut has_trailing_text) = (false, false);
        for (index, &byte) in text.iter().enumerate() {
            let is_quote = Some(byte) == quote && (inside || may_open);
            inside ^= is_quote;
            let is_end = !inside && b";\r\n".contains(&byte);
            may_open = is_quote || is_end;
            has_trailing_text |= follows_closing_quote && !may_open;
            follows_closing_quote = is_quote && !inside;
            if is_end {
                row.push(&text[std::mem::replace(&mut start, index + 1)..index]);
                rows.extend((byte != b';').then(|| std::mem::take(&mut row)));
            }
        }
        if !inside && (start < text.len() || !row.is_empty()) {
            row.push(&text[start..]);
            rows.push(row);
        }
        (Tokenized { rows, is_unclosed: inside }, has_trailing_text)
    }

    fn tokenize<'t>(isa: Option<Isa>, text: &'t [u8], dialect: &Dialect) -> (Tokenized<'t>, bool) {
        let mut index = FieldIndex::default();
        assert_eq!(index.scan_on(isa, text, dialect, text.len() + 1), None);
        let is_unclosed = index.finish(text.len()).is_err();
        let rows = index.rows().map(|row| dialect.fields(text, row).collect()).collect();
        (Tokenized { rows, is_unclosed }, index.has_irregular_quotes())
    }

    fn semicolon_dialect() -> Dialect {
        Dialect { separator: vec![b';'], ..Dialect::default() }
    }

    #[test]
    fn text_after_a_closing_quote_is_detected_at_every_offset() {
        for offset in (0..130).chain(4080..4110).chain(8180..8200) {
            for (suffix, expected) in [("", false), ("x", true)] {
                let text = format!("\"{}\"{suffix};{}\n", "a".repeat(offset), "b".repeat(5000));
                for isa in Isa::available().map(Some).chain([None]) {
                    let (_, is_irregular) = tokenize(isa, text.as_bytes(), &semicolon_dialect());
                    assert_eq!(is_irregular, expected, "offset {offset}, {isa:?}");
                }
            }
        }
    }

    #[test]
    fn the_scalar_tokenizer_handles_escapes_padding_and_long_separators() {
        let dialect = Dialect {
            separator: b"||".to_vec(),
            escape: Some(b'\\'),
            padding: crate::Padding::Leading,
            ..Dialect::default()
        };
        let (tokenized, _) = tokenize(None, br#"a|b||  "c\"||\\"||  d"#, &dialect);
        assert_eq!(tokenized.rows, [[&b"a|b"[..], br#""c\"||\\""#, b" d"]]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_instruction_set_agrees_with_a_state_machine(
            text in "(([a;;\"\r\n]|b{50}|;{40}){0,30}((a{0,90};\"[b;\n]{0,9}\";c\n){0,200}|(a{0,30};b\r\n){0,300})){0,4}",
            quote in proptest::sample::select(vec![Some(b'"'), Some(b'"'), Some(b'c'), None]),
        ) {
            let (expected, has_trailing_text) = tokenize_reference(text.as_bytes(), quote);
            let dialect = Dialect { quote, ..semicolon_dialect() };
            for isa in Isa::available().map(Some).chain([None]) {
                let (tokenized, is_irregular) = tokenize(isa, text.as_bytes(), &dialect);
                prop_assert_eq!(&tokenized, &expected, "{:?}", isa);
                prop_assert!(is_irregular || !has_trailing_text, "{:?}", isa);
            }
        }
    }
}
