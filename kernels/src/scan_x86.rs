//! The text scanners' operations in AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::scan::{Operations, Scan};
use crate::selection::POSITIONS;

/// [`POSITIONS`] with a byte for each position. An entry of eight bytes is addressed without a shift.
static PACKED_POSITIONS: [u64; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 8 * table.len() {
        table[index / 8] |= (POSITIONS[index / 8][index % 8] as u64) << (8 * (index % 8));
        index += 1;
    }
    table
};

#[target_feature(enable = "avx2,bmi1,popcnt,bmi2")]
pub(crate) fn scan_avx2(scan: impl Scan) {
    let equal = |block: &[u8; 64], byte: u8| {
        let half = |half| {
            u64::from(
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8))) as u32
            )
        };
        let [low, high]: [__m256i; 2] = cast(*block);
        half(low) | half(high) << 32
    };
    // A table lookup for each byte needs no branch, and the lookups are independent of each other.
    let positions = |bits: u64, base: u32, out: &mut [u32; 64]| {
        let (mut base, mut len) = (_mm256_set1_epi32(base as i32), 0);
        for byte in bits.to_le_bytes().map(usize::from) {
            let offsets = _mm256_cvtepu8_epi32(cast([PACKED_POSITIONS[byte], 0]));
            let eight: [u32; 8] = cast(_mm256_add_epi32(base, offsets));
            out[len..len + 8].copy_from_slice(&eight);
            base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
            len += byte.count_ones() as usize;
        }
    };
    scan.run(Operations { equal, positions });
}

#[target_feature(
    enable = "avx512bw,avx512cd,avx512dq,avx512vl,avx512vbmi2,avx512vpopcntdq,bmi1,bmi2,popcnt"
)]
pub(crate) fn scan_avx512(scan: impl Scan) {
    let equal = |block: &[u8; 64], byte: u8| {
        _mm512_cmpeq_epi8_mask(cast(*block), _mm512_set1_epi8(byte as i8))
    };
    let counting: __m512i = cast(std::array::from_fn::<u8, 64, _>(|at| at as u8));
    let positions = |bits: u64, base: u32, out: &mut [u32; 64]| {
        // The zero-masking form has a false dependency on its destination register on Zen 4 and 5.
        let packed: [__m128i; 4] = cast(_mm512_mask_compress_epi8(counting, bits, counting));
        let mut put = |quarter: usize| {
            let offsets = _mm512_cvtepu8_epi32(packed[quarter]);
            out.as_chunks_mut::<16>().0[quarter] =
                cast(_mm512_add_epi32(offsets, _mm512_set1_epi32(base as i32)));
        };
        put(0);
        if bits.count_ones() > 16 {
            (1..4).for_each(put);
        }
    };
    scan.run(Operations { equal, positions });
}
