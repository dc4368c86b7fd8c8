//! Selection vectors: the indices of a batch's rows that pass a predicate, built without branching on it.
//!
//! The usual loop, `list[len] = row; len += passed`, stores to an address that depends on the predicate. If
//! speculative store bypass is disabled, as under many hypervisors, each row then waits for the previous
//! row's cache misses. So predicates only set flags, which are converted to indices eight at a time.

use crate::BATCH_ROWS;
use crate::cpu::Isa;

/// A flag for each row of a batch.
pub type Flags = [bool; BATCH_ROWS];

/// For each byte, the positions of its set bits.
pub(crate) static POSITIONS: [[u16; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < table.len() {
        let (mut bits, mut index) = (byte, 0);
        while bits != 0 {
            table[byte][index] = bits.trailing_zeros() as u16;
            (bits, index) = (bits & (bits - 1), index + 1);
        }
        byte += 1;
    }
    table
};

/// The indices of the selected rows of a batch, in ascending order.
#[derive(Debug)]
pub struct Selection {
    pub(crate) rows: [u16; BATCH_ROWS],
    pub(crate) len: usize,
}

impl Default for Selection {
    fn default() -> Self {
        Self { rows: [0; BATCH_ROWS], len: 0 }
    }
}

impl Selection {
    /// Selects those of `rows` that pass `test`, up to its first error. `flags` is scratch space.
    ///
    /// # Errors
    /// The first error from `test`.
    #[inline(always)]
    pub(crate) fn select<R, E>(
        &mut self,
        rows: &[R],
        flags: &mut Flags,
        mut test: impl FnMut(&R) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut tested = 0;
        let outcome = flags[..rows.len()].iter_mut().zip(rows).try_for_each(|(flag, row)| {
            (*flag, tested) = (test(row)?, tested + 1);
            Ok(())
        });
        self.list(flags, tested, true);
        outcome
    }

    /// Selects each index below `rows` whose flag equals `requested`.
    pub fn list(&mut self, flags: &Flags, rows: usize, requested: bool) {
        Isa::best().list(flags, rows, requested, self);
    }

    #[inline(always)]
    pub(crate) fn select_flags_portable(&mut self, flags: &Flags, rows: usize, requested: bool) {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        let flip = if requested { 0 } else { ONES };
        let eights = &flags.as_chunks::<8>().0[..rows.div_ceil(8)];
        let bytes = |eight: [bool; 8]| bytemuck::cast::<_, u64>(eight) ^ flip;
        // Often no flag matches, which is much cheaper to detect than to list.
        let is_any = eights.iter().fold(0, |any, &eight| any | bytes(eight)) != 0;
        self.select_bits(if is_any { rows } else { 0 }, |index| low_bits(bytes(eights[index])));
    }

    /// Selects each index below `rows` whose bit is set. `bits(n)` returns the mask of the n-th eight rows.
    #[inline(always)]
    pub(crate) fn select_bits(&mut self, rows: usize, bits: impl Fn(usize) -> u8) {
        let mut len = 0;
        for index in 0..rows.div_ceil(8) {
            let bits = usize::from(bits(index));
            self.rows[len..len + 8]
                .copy_from_slice(&POSITIONS[bits].map(|row| 8 * index as u16 + row));
            len += bits.count_ones() as usize;
        }
        while self.rows[..len].last().is_some_and(|&row| usize::from(row) >= rows) {
            len -= 1;
        }
        self.len = len;
    }

    /// The indices of the selected rows.
    #[inline]
    pub fn rows(&self) -> &[u16] {
        &self.rows[..self.len]
    }
}

/// Packs eight bytes, each 0 or 1, into the bits of one byte.
#[inline(always)]
pub(crate) fn low_bits(bytes: u64) -> u8 {
    (bytes.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lists_the_wanted_flags_of_just_the_first_rows(
            flags in vec(any::<bool>(), BATCH_ROWS), rows in 0..=BATCH_ROWS, requested: bool
        ) {
            let mut selection = Selection::default();
            let expected: Vec<_> = (0..rows as u16).filter(|&row| flags[row as usize] == requested).collect();
            for isa in Isa::available() {
                isa.list(flags[..].try_into().unwrap(), rows, requested, &mut selection);
                prop_assert_eq!(selection.rows(), &expected);
            }
        }
    }
}
