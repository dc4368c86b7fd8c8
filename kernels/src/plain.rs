//! The fast path for the simple numbers and dates that fill most files. It parses a column at a time, and
//! leaves any other syntax to a full parser.
//!
//! A cell is loaded as the 16 bytes that end at its end, so that its last digit is at a fixed offset. Parsing
//! uses no branches or lookup tables, so the compiler vectorizes it across cells.

use std::ops::Range;

use crate::cpu::Isa;
use crate::scan::{Operations, Scan};
use crate::{BATCH_ROWS, FieldIndex};

/// The number of rows in a tile, which is parsed column by column while its text stays in the L1 cache.
pub(crate) const TILE_ROWS: usize = 64;

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const ZEROS: u64 = ONES * b'0' as u64;

/// The expected syntax of a column's cells.
#[derive(Clone, Copy, Debug)]
pub enum FieldKind {
    /// An integer of up to 16 bytes, including an optional minus sign.
    Whole,
    /// Up to 15 digits, with an optional minus sign, and optionally this decimal mark in the last eight
    /// bytes.
    Decimal(u8),
    /// A date such as 2025-04-03.
    Date,
    /// One ASCII character, whose code is read as an integer.
    Letter,
}

/// The untagged value of a cell. Read it with the accessor for the `FieldKind` that it was parsed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parsed(pub(crate) u64);

impl Parsed {
    /// The sentinel for a cell that the fast path cannot parse.
    pub const NONE: Self = Self(u64::MAX >> 1);

    #[inline(always)]
    fn new(bits: u64, is_plain: bool) -> Self {
        if is_plain { Self(bits) } else { Self::NONE }
    }

    /// The value as an integer.
    #[inline(always)]
    pub fn whole(self) -> Option<i64> {
        (self != Self::NONE).then_some(self.0 as i64)
    }

    /// The value as a float. It is correctly rounded, because it comes from one division of exact operands.
    #[inline(always)]
    pub fn decimal(self) -> Option<f64> {
        (self != Self::NONE).then_some(f64::from_bits(self.0))
    }

    /// A year, month and day, which may be out of range.
    #[inline(always)]
    pub fn date(self) -> Option<(i16, i8, i8)> {
        (self != Self::NONE).then_some((self.0 as i16, (self.0 >> 32) as i8, (self.0 >> 48) as i8))
    }

    /// Parses `text` as a single date.
    #[inline(always)]
    pub fn of_date(text: &[u8]) -> Self {
        let &[a, b, ref rest @ ..] = text else { return Self::NONE };
        let Ok(rest) = rest.try_into() else { return Self::NONE };
        Cell {
            high: u64::from_le_bytes([0, 0, 0, 0, 0, 0, a, b]),
            low: u64::from_le_bytes(rest),
            len: 10,
        }
        .date()
    }
}

/// A cell's text: the last `len` of the 16 bytes in `high` and `low`.
#[derive(Clone, Copy)]
struct Cell {
    high: u64,
    low: u64,
    len: u64,
}

/// A mask of the last `len` bytes of a word, or of the whole word if `len` is 8 or more.
#[inline(always)]
fn last_bytes(len: u64) -> u64 {
    !u64::MAX.unbounded_shr(8 * len.min(8) as u32)
}

/// Whether each byte is from 0 to 9.
#[inline(always)]
fn are_digits(word: u64) -> bool {
    (word | word.wrapping_add(ONES * 0x76)) & (ONES * 0x80) == 0
}

/// Combines each pair of adjacent digits into one 16-bit number.
#[inline(always)]
fn pairs(digits: u64) -> u64 {
    (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff
}

#[inline(always)]
fn value(digits: u64) -> u64 {
    let quads = (pairs(digits).wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(10_000 << 32 | 1) >> 32
}

impl Cell {
    /// Returns whether the cell starts with a minus sign, and its other bytes as zero-padded digit values.
    #[inline(always)]
    fn unsigned(self) -> (bool, Self) {
        let first =
            if self.len > 8 { self.high } else { self.low } >> (self.len.wrapping_neg() % 8 * 8);
        let is_negative = (first as u8 == b'-') & (self.len > 0);
        let len = self.len - u64::from(is_negative);
        let (high, low) = (
            (self.high ^ ZEROS) & last_bytes(len.saturating_sub(8)),
            (self.low ^ ZEROS) & last_bytes(len),
        );
        (is_negative, Self { high, low, len })
    }

    #[inline(always)]
    fn whole(self) -> Parsed {
        let (is_negative, Self { high, low, len }) = self.unsigned();
        let size = value(high) * 100_000_000 + value(low);
        let is_plain = are_digits(high) & are_digits(low) & (len > 0) & (self.len <= 16);
        Parsed::new(if is_negative { size.wrapping_neg() } else { size }, is_plain)
    }

    #[inline(always)]
    fn decimal(self, mark: u8) -> Parsed {
        let (is_negative, Self { high, low, len }) = self.unsigned();
        let difference = low ^ (ONES * u64::from(mark ^ b'0'));
        let marks = difference.wrapping_sub(ONES) & !difference & (ONES * 0x80);
        // Removes the decimal mark by shifting the digits before it up one byte.
        let (moved, scale) =
            if marks == 0 { (0, 100_000_000) } else { (marks ^ marks.wrapping_sub(1), 10_000_000) };
        let low = low & !moved | (low << 8) & moved;
        let factor = |places: u64, factor: f64| if marks & places == 0 { 1.0 } else { factor };
        let divisor = factor(0x00ff_00ff_00ff_00ff, 1e1)
            * factor(0x0000_ffff_0000_ffff, 1e2)
            * factor(0xffff_ffff, 1e4);
        let size = (value(high) * scale + value(low)) as i64 as f64 / divisor;
        let is_plain = are_digits(high)
            & are_digits(low)
            & (len > u64::from(marks != 0))
            & (len <= 15)
            & (self.len <= 16);
        Parsed::new(size.to_bits() | u64::from(is_negative) << 63, is_plain)
    }

    #[inline(always)]
    fn date(self) -> Parsed {
        let Self { high, low, len } = self;
        let digits =
            (high >> 48 | (low & 0xffff) << 16 | (low & 0xff_ff00_0000) << 8 | low >> 48 << 48)
                ^ ZEROS;
        let (pairs, has_dashes) = (pairs(digits), low & 0xff00_00ff_0000 == 0x2d00_002d_0000);
        let year = 100 * (pairs & 0xff) + (pairs >> 16 & 0xff);
        Parsed::new(pairs >> 32 << 32 | year, are_digits(digits) & has_dashes & (len == 10))
    }
}

impl FieldIndex {
    /// Parses `fields`, each a position and a kind, for up to a batch of `rows` of the text `bytes`. If a row
    /// lacks a field, that value is arbitrary.
    pub fn parse(
        &self,
        bytes: &[u8],
        rows: Range<usize>,
        fields: &[Option<(usize, FieldKind)>],
        out: &mut [[Parsed; BATCH_ROWS]],
    ) {
        let isa = Isa::best();
        for (tile, start) in rows.clone().step_by(TILE_ROWS).enumerate() {
            for (&field, out) in fields.iter().zip(&mut *out) {
                let Some((position, plain)) = field else { continue };
                let column = self.column(bytes, start..rows.end.min(start + TILE_ROWS), position);
                isa.parse(column, plain, &mut out.as_chunks_mut().0[tile]);
            }
        }
    }
}

/// One field of a range of rows.
#[derive(Clone, Copy)]
pub(crate) struct Column<'c> {
    pub(crate) bytes: &'c [u8],
    /// For each row, the index in `ends` of the offset of the delimiter before the field. The next entry is
    /// the field's end offset. If a row lacks the field, the index is arbitrary and may be out of bounds.
    pub(crate) rows: &'c [u32],
    pub(crate) ends: &'c [u32],
    pub(crate) separator: u8,
}

/// The arguments of the portable parser: a column, the kind of its cells, and the output buffer.
pub(crate) struct Tile<'t>(
    pub(crate) Column<'t>,
    pub(crate) FieldKind,
    pub(crate) &'t mut [Parsed; TILE_ROWS],
);

impl Scan for Tile<'_> {
    #[inline(always)]
    fn run(self, _: Operations<impl Fn(&[u8; 64], u8) -> u64, impl Fn(u64, u32, &mut [u32; 64])>) {
        let Self(Column { bytes, rows, ends, .. }, plain, out) = self;
        let [mut highs, mut lows, mut lens] = [[0u64; TILE_ROWS]; 3];
        let Some(last_start) = bytes.len().checked_sub(16) else {
            return out.fill(Parsed::NONE);
        };
        for at in 0..rows.len().min(TILE_ROWS) {
            let entry = rows[at] as usize;
            let [before, end] =
                if entry + 1 < ends.len() { [ends[entry], ends[entry + 1]] } else { [0, 0] };
            let start = (end as usize).wrapping_sub(16);
            if start > last_start {
                std::hint::cold_path();
                lens[at] = 0;
                continue;
            }
            [highs[at], lows[at]] = bytemuck::pod_read_unaligned(&bytes[start..][..16]);
            lens[at] = end.wrapping_sub(before).wrapping_sub(1).into();
        }
        macro_rules! each {
            ($parse:expr) => {
                for at in 0..TILE_ROWS {
                    out[at] = $parse(Cell { high: highs[at], low: lows[at], len: lens[at] });
                }
            };
        }
        // In most columns every cell fits in the low word, and the compiler then eliminates half the work.
        let is_short = lens.iter().fold(true, |all, &len| all & (len <= 8));
        let short = |cell: Cell| Cell { high: 0, len: cell.len.min(8), ..cell };
        match plain {
            FieldKind::Whole if is_short => each!(|cell| short(cell).whole()),
            FieldKind::Whole => each!(Cell::whole),
            FieldKind::Decimal(mark) if is_short => each!(|cell| short(cell).decimal(mark)),
            FieldKind::Decimal(mark) => each!(|cell: Cell| cell.decimal(mark)),
            FieldKind::Date => each!(Cell::date),
            FieldKind::Letter => {
                each!(|Cell { low, len, .. }| Parsed::new(low >> 56, (len == 1) & (low >> 63 == 0)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    /// Parses `cells`, repeated to fill a tile, with each available instruction set.
    fn parsed(cells: &[String], plain: FieldKind) -> impl Iterator<Item = (&str, Parsed)> {
        let tile = cells.iter().map(String::as_str).cycle().take(TILE_ROWS);
        let text: String = tile.clone().map(|cell| format!("1234567890123456;{cell}\n")).collect();
        let mut index = FieldIndex::default();
        let dialect = crate::Dialect { separator: vec![b';'], ..Default::default() };
        index.scan(text.as_bytes(), &dialect, text.len());
        Isa::available().flat_map(move |isa| {
            let mut out = [Parsed::NONE; TILE_ROWS];
            isa.parse(index.column(text.as_bytes(), 0..TILE_ROWS, 1), plain, &mut out);
            tile.clone().zip(out)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

        #[test]
        fn numbers_agree_with_the_standard_library(cells in vec("-?([0-9]{0,9}[./:-]?){1,2}", 1..5)) {
            for (cell, value) in parsed(&cells, FieldKind::Whole) {
                prop_assert_eq!(value.whole(), cell.parse().ok().filter(|_| cell.len() <= 16));
            }
            for (cell, value) in parsed(&cells, FieldKind::Decimal(b'.')) {
                let in_reach = cell.trim_start_matches('-').len() < 16 && cell.find('.').is_none_or(|at| cell.len() - at <= 8);
                prop_assert_eq!(value.decimal().map(f64::to_bits), cell.parse().ok().filter(|_| in_reach).map(f64::to_bits));
            }
        }

        #[test]
        fn letters_are_one_ascii_character(cells in vec("[a-cé]{0,2}|\"[a;]\"", 1..5)) {
            for (cell, value) in parsed(&cells, FieldKind::Letter) {
                prop_assert_eq!(value.whole(), (cell.len() == 1).then(|| cell.as_bytes()[0].into()));
            }
        }

        #[test]
        fn dates_agree_with_the_standard_library(cells in vec("[0-9:]{4}[-/][0-9]{2}-[0-9/]{2}", 1..5)) {
            for (cell, value) in parsed(&cells, FieldKind::Date) {
                let parts = || Some((cell[..4].parse().ok()?, cell[5..7].parse().ok()?, cell[8..].parse().ok()?));
                prop_assert_eq!(value.date(), parts().filter(|_| &cell[4..5] == "-"));
                prop_assert_eq!(value, Parsed::of_date(cell.as_bytes()));
            }
        }
    }
}
