//! Builds selection vectors in AVX-512, 32 rows at a time.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::{Flags, Selection};

/// Selects each index below `rows` whose flag equals `requested`.
#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi2,bmi2,popcnt")]
pub(crate) fn list_flags(flags: &Flags, rows: usize, requested: bool, selection: &mut Selection) {
    let (flags, requested) = (flags.as_chunks::<32>().0, _mm256_set1_epi8(requested.into()));
    list(rows, |index| _mm256_cmpeq_epi8_mask(cast(flags[index]), requested), selection);
}

/// Selects each index below `rows` whose bit is set. `bits(n)` returns the mask of the n-th 32 rows.
#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi2,bmi2,popcnt")]
#[inline]
pub(crate) fn list(rows: usize, bits: impl Fn(usize) -> u32, selection: &mut Selection) {
    let mut numbers: __m512i = cast(std::array::from_fn::<u16, 32, _>(|row| row as u16));
    let mut len = 0;
    for index in 0..rows.div_ceil(32) {
        let bits = _bzhi_u32(bits(index), (rows - 32 * index).min(32) as u32);
        let packed: [u16; 32] = cast(_mm512_mask_compress_epi16(numbers, bits, numbers));
        selection.rows[len..][..32].copy_from_slice(&packed);
        len += bits.count_ones() as usize;
        numbers = _mm512_add_epi16(numbers, _mm512_set1_epi16(32));
    }
    selection.len = len;
}
