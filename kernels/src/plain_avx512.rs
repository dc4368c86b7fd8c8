//! Parses a full tile of one column in AVX-512, in half the time of the auto-vectorized portable parser.
//!
//! Cells are loaded from the text into registers with no intermediate store. A cell is assumed to start after
//! the last separator or line end before its end. A quoted cell may break that assumption, but it ends in a
//! quote, and so is rejected anyway.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::plain::{Column, FieldKind, Parsed, TILE_ROWS};

/// Returns `false` if the caller must fall back to the portable parser: the tile is not full, a cell ends
/// within the first 15 bytes of the text or has 16 bytes or more, or the separator could be part of a date.
#[target_feature(enable = "avx512bw,avx512cd,avx512dq,avx512vl")]
pub(crate) fn parse(column: Column<'_>, plain: FieldKind, out: &mut [Parsed; TILE_ROWS]) -> bool {
    let Column { bytes, rows, ends, separator } = column;
    let (Some(rows), Some(ends)) = (rows.first_chunk::<TILE_ROWS>(), ends.get(1..)) else {
        return false;
    };
    if separator == b'-' || separator.is_ascii_digit() {
        return false;
    }
    let (each, word) =
        (|byte: u8| _mm512_set1_epi8(byte as i8), |word: u64| _mm512_set1_epi64(word as i64));
    let (ones, even) = (word(u64::MAX), _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14));
    let odd = _mm512_add_epi64(even, word(1));
    let starts = bytes.len().saturating_sub(15);
    let four = |rows: &[u32]| {
        let text = |index: usize| {
            let start = (*ends.get(rows[index] as usize)? as usize).wrapping_sub(16);
            // SAFETY: `start < starts`, so 16 bytes from `start` are in bounds. Safe slicing needed three
            // checks and took 20% longer.
            (start < starts)
                .then(|| unsafe { _mm_loadu_si128(bytes.as_ptr().wrapping_add(start).cast()) })
        };
        let two = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(text(0)?), text(1)?);
        Some(_mm512_inserti32x4::<3>(_mm512_inserti32x4::<2>(two, text(2)?), text(3)?))
    };
    // The number of bits in each word after its last separator or line end.
    let bits_after_end = |text| {
        let is = |byte| _mm512_cmpeq_epi8_mask(text, each(byte));
        _mm512_lzcnt_epi64(_mm512_movm_epi8(is(separator) | is(b'\n') | is(b'\r')))
    };
    let last = |text, bits| {
        _mm512_andnot_si512(_mm512_srlv_epi64(ones, bits), _mm512_xor_si512(text, each(b'0')))
    };
    let are_digits = |digits| _mm512_testn_epi64_mask(_mm512_subs_epu8(digits, each(9)), ones);
    let pairs = |digits| _mm512_maddubs_epi16(digits, _mm512_set1_epi16(1 << 8 | 10));
    let value = |digits| {
        let quads = _mm512_madd_epi16(pairs(digits), _mm512_set1_epi32(1 << 16 | 100));
        _mm512_add_epi64(_mm512_mul_epu32(quads, word(10_000)), _mm512_srli_epi64::<32>(quads))
    };
    // Clears a leading minus sign in the lanes selected by `start`, and returns a mask of those that had one.
    let unsigned = |digits, bits, start: __mmask8| {
        let first = _mm512_sub_epi64(word(64), bits);
        let without =
            _mm512_xor_si512(digits, _mm512_sllv_epi64(word((b'-' ^ b'0').into()), first));
        let had =
            _mm512_mask_testn_epi64_mask(start, without, _mm512_sllv_epi64(word(0xff), first));
        (_mm512_mask_mov_epi64(digits, had, without), had)
    };
    // Returns the high and low words of digits, each cell's length in bits, and a mask of negative cells.
    let number = |high, low| {
        let low_bits = bits_after_end(low);
        let is_long = _mm512_cmpeq_epi64_mask(low_bits, word(64));
        let low = last(low, low_bits);
        if is_long == 0 {
            let (low, minus) = unsigned(low, low_bits, _mm512_test_epi64_mask(low_bits, ones));
            return Some((None, low, low_bits, minus));
        }
        let high_bits = _mm512_maskz_mov_epi64(is_long, bits_after_end(high));
        let has_high = _mm512_test_epi64_mask(high_bits, ones);
        let (high, high_minus) = unsigned(last(high, high_bits), high_bits, has_high);
        let (low, minus) =
            unsigned(low, low_bits, _mm512_mask_test_epi64_mask(!has_high, low_bits, ones));
        let have_starts = _mm512_cmpeq_epi64_mask(high_bits, word(64)) == 0;
        have_starts.then_some((
            Some(high),
            low,
            _mm512_add_epi64(low_bits, high_bits),
            minus | high_minus,
        ))
    };
    let join = |high: Option<__m512i>, scale, low, is_plain: __mmask8| match high {
        Some(high) => (
            _mm512_add_epi64(_mm512_mul_epu32(value(high), scale), value(low)),
            is_plain & are_digits(high),
        ),
        None => (value(low), is_plain),
    };
    macro_rules! for_eights {
        (|$high:ident, $low:ident| $parse:expr) => {
            for (rows, out) in rows.as_chunks::<8>().0.iter().zip(out.as_chunks_mut::<8>().0) {
                let (Some(a), Some(b)) = (four(&rows[..4]), four(&rows[4..])) else { return false };
                let ($high, $low) =
                    (_mm512_permutex2var_epi64(a, even, b), _mm512_permutex2var_epi64(a, odd, b));
                let (values, is_plain) = $parse;
                let values: [u64; 8] =
                    cast(_mm512_mask_mov_epi64(word(Parsed::NONE.0), is_plain, values));
                *out = values.map(Parsed);
            }
        };
    }
    match plain {
        FieldKind::Whole => for_eights!(|high, low| {
            let Some((high, low, bits, minus)) = number(high, low) else { return false };
            let is_plain = are_digits(low)
                & _mm512_cmpgt_epu64_mask(bits, _mm512_maskz_mov_epi64(minus, word(8)));
            let (size, is_plain) = join(high, word(100_000_000), low, is_plain);
            (_mm512_mask_sub_epi64(size, minus, word(0), size), is_plain)
        }),
        FieldKind::Decimal(mark) => for_eights!(|high, low| {
            let Some((high, low, bits, minus)) = number(high, low) else { return false };
            let fraction_bits = _mm512_lzcnt_epi64(_mm512_movm_epi8(_mm512_cmpeq_epi8_mask(
                low,
                each(mark ^ b'0'),
            )));
            let has_mark = _mm512_cmplt_epu64_mask(fraction_bits, word(64));
            // Removes the decimal mark by shifting the digits before it up one byte.
            let low = _mm512_ternarylogic_epi64::<0xca>(
                _mm512_srlv_epi64(ones, fraction_bits),
                _mm512_slli_epi64::<8>(low),
                low,
            );
            let others = _mm512_add_epi64(
                _mm512_maskz_mov_epi64(minus, word(8)),
                _mm512_maskz_mov_epi64(has_mark, word(8)),
            );
            let scale = _mm512_mask_mov_epi64(word(100_000_000), has_mark, word(10_000_000));
            let (size, is_plain) =
                join(high, scale, low, are_digits(low) & _mm512_cmpgt_epu64_mask(bits, others));
            let powers = _mm512_setr_pd(1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7);
            let divisor = _mm512_permutexvar_pd(_mm512_srli_epi64::<3>(fraction_bits), powers);
            let size = _mm512_castpd_si512(_mm512_div_pd(_mm512_cvtepi64_pd(size), divisor));
            (_mm512_mask_or_epi64(size, minus, size, word(1 << 63)), is_plain)
        }),
        FieldKind::Date => for_eights!(|high, low| {
            let year = _mm512_or_si512(
                _mm512_srli_epi64::<48>(high),
                _mm512_slli_epi64::<16>(_mm512_and_si512(low, word(0xffff))),
            );
            let month = _mm512_slli_epi64::<8>(_mm512_and_si512(low, word(0xff_ff00_0000)));
            let digits = _mm512_ternarylogic_epi64::<0xfe>(
                year,
                month,
                _mm512_and_si512(low, word(0xffff << 48)),
            );
            let digits = _mm512_xor_si512(digits, each(b'0'));
            let dashes = _mm512_cmpeq_epi64_mask(
                _mm512_and_si512(low, word(0xff00_00ff_0000)),
                word(0x2d00_002d_0000),
            );
            let is_plain = are_digits(digits)
                & dashes
                & _mm512_cmpeq_epi64_mask(bits_after_end(high), word(16));
            (
                _mm512_mask_madd_epi16(
                    pairs(digits),
                    0x5555,
                    pairs(digits),
                    _mm512_set1_epi32(1 << 16 | 100),
                ),
                is_plain,
            )
        }),
        FieldKind::Letter => for_eights!(|_high, low| {
            let is_one = _mm512_cmpeq_epi64_mask(bits_after_end(low), word(8));
            let letter = _mm512_srli_epi64::<56>(low);
            (
                letter,
                is_one
                    & _mm512_cmplt_epu64_mask(letter, word(128))
                    & _mm512_cmpneq_epi64_mask(letter, word(b'"'.into())),
            )
        }),
    }
    true
}
