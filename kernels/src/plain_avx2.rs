//! The AVX2 version of [`crate::plain`]: parses a full tile of one column, four cells at a time.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use crate::plain::{Column, FieldKind, Parsed, TILE_ROWS};

/// Four cells: the 16 bytes that end at each cell's end, and each cell's length in bits.
#[derive(Clone, Copy)]
struct Cells {
    high: __m256i,
    low: __m256i,
    bits: __m256i,
}

/// Four numbers as digit values, one in each byte, left-padded with zeros. `minus` and `fits` are lane masks.
struct Digits {
    high: Option<__m256i>,
    low: __m256i,
    /// The length in bits, excluding any minus sign.
    bits: __m256i,
    minus: __m256i,
    fits: __m256i,
}

/// Returns `false` if the caller must fall back to the portable parser: the tile is not full, a row lacks the
/// field, or a cell ends within the first 15 bytes of the text.
#[target_feature(enable = "avx2")]
pub(crate) fn parse(column: Column<'_>, plain: FieldKind, out: &mut [Parsed; TILE_ROWS]) -> bool {
    let mut tile = [Cells { high: word(0), low: word(0), bits: word(0) }; TILE_ROWS / 4];
    let Some(is_long) = gather(column, &mut tile) else { return false };
    // Each parser returns the values, and a mask whose sign bit is set in each lane that parsed.
    macro_rules! each {
        ($parse:expr) => {
            for (&cells, out) in tile.iter().zip(out.as_chunks_mut::<4>().0) {
                let (values, is_plain) = $parse(cells);
                let none = cast(word(Parsed::NONE.0));
                *out = cast::<_, [u64; 4]>(_mm256_blendv_pd(none, cast(values), cast(is_plain)))
                    .map(Parsed);
            }
        };
    }
    match plain {
        FieldKind::Whole if is_long => each!(|cells| whole(unsigned::<true>(cells))),
        FieldKind::Whole => each!(|cells| whole(unsigned::<false>(cells))),
        FieldKind::Decimal(mark) if is_long => {
            each!(|cells| decimal(unsigned::<true>(cells), mark))
        }
        FieldKind::Decimal(mark) => each!(|cells| decimal(unsigned::<false>(cells), mark)),
        FieldKind::Date => each!(date),
        FieldKind::Letter => each!(|Cells { low, bits, .. }| {
            let is_one = _mm256_cmpeq_epi64(bits, word(8));
            (_mm256_srli_epi64::<56>(low), _mm256_andnot_si256(low, is_one))
        }),
    }
    true
}

/// Loads the cells into `tile`, and returns whether any is longer than eight bytes.
#[target_feature(enable = "avx2")]
#[inline]
fn gather(
    Column { bytes, rows, ends, .. }: Column<'_>,
    tile: &mut [Cells; TILE_ROWS / 4],
) -> Option<bool> {
    let cell = |entry: u32| {
        let edges = ends.get(entry as usize..entry as usize + 2)?;
        let start = edges[1].wrapping_sub(16) as usize;
        let text = bytes.get(start..start + 16)?;
        Some((pod_read_unaligned::<__m128i>(text), pod_read_unaligned::<i64>(cast_slice(edges))))
    };
    let mut longest = word(0);
    for (rows, cells) in rows.first_chunk::<TILE_ROWS>()?.as_chunks::<4>().0.iter().zip(tile) {
        let (a, b, c, d) = (cell(rows[0])?, cell(rows[1])?, cell(rows[2])?, cell(rows[3])?);
        let (even, odd) = (_mm256_setr_m128i(a.0, c.0), _mm256_setr_m128i(b.0, d.0));
        let edges = _mm256_setr_epi64x(a.1, b.1, c.1, d.1);
        let len =
            _mm256_add_epi32(_mm256_srli_epi64::<32>(edges), _mm256_xor_si256(edges, each(!0)));
        longest = _mm256_max_epu32(longest, len);
        *cells = Cells {
            high: _mm256_unpacklo_epi64(even, odd),
            low: _mm256_unpackhi_epi64(even, odd),
            bits: _mm256_mul_epu32(len, word(8)),
        };
    }
    Some(cast::<_, [u64; 4]>(longest).iter().any(|&len| len as u32 > 8))
}

#[target_feature(enable = "avx2")]
#[inline]
fn whole(digits: Digits) -> (__m256i, __m256i) {
    let (size, are_digits) = size(&digits, word(100_000_000));
    let is_plain = _mm256_and_si256(are_digits, _mm256_cmpgt_epi64(digits.bits, word(0)));
    (_mm256_sub_epi64(_mm256_xor_si256(size, digits.minus), digits.minus), is_plain)
}

#[target_feature(enable = "avx2")]
#[inline]
fn decimal(mut digits: Digits, mark: u8) -> (__m256i, __m256i) {
    const TWO_TO_THE_52: f64 = (1u64 << 52) as f64;
    /// The low 32 bits of each of these floats are zero, so a 32-bit permute can look them up.
    const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let marks = _mm256_and_si256(_mm256_cmpeq_epi8(digits.low, each(mark ^ b'0')), each(0x80));
    let has_none = _mm256_cmpeq_epi64(marks, word(0));
    // Removes the decimal mark by shifting the digits before it up one byte.
    let moved =
        _mm256_andnot_si256(has_none, _mm256_xor_si256(marks, _mm256_add_epi64(marks, each(!0))));
    digits.low = _mm256_blendv_epi8(digits.low, _mm256_slli_epi64::<8>(digits.low), moved);
    let (size, are_digits) =
        size(&digits, _mm256_blendv_epi8(word(10_000_000), word(100_000_000), has_none));

    let places = _mm256_sad_epu8(_mm256_andnot_si256(moved, each(1)), word(0));
    let powers = cast(POWERS.map(|power| (power.to_bits() >> 32) as u32));
    let divisor = _mm256_slli_epi64::<32>(_mm256_permutevar8x32_epi32(powers, places));
    // AVX2 cannot convert a 64-bit integer to a float, but 15 digits fit in the mantissa of 2^52.
    let base = _mm256_set1_pd(TWO_TO_THE_52);
    let size = _mm256_div_pd(_mm256_sub_pd(_mm256_or_pd(cast(size), base), base), cast(divisor));
    let has_digits = _mm256_cmpgt_epi64(digits.bits, _mm256_andnot_si256(has_none, word(8)));
    let is_exact = _mm256_cmpgt_epi64(word(128), digits.bits);
    (
        _mm256_or_si256(cast(size), _mm256_slli_epi64::<63>(digits.minus)),
        _mm256_and_si256(are_digits, _mm256_and_si256(has_digits, is_exact)),
    )
}

#[target_feature(enable = "avx2")]
#[inline]
fn date(Cells { high, low, bits }: Cells) -> (__m256i, __m256i) {
    const NOTHING: u8 = 0x80;
    let first = u64::from_le_bytes([NOTHING, NOTHING, 0, 1, 3, 4, 6, 7]);
    let second = first + u64::from_ne_bytes([8; 8]);
    let rest = _mm256_shuffle_epi8(low, cast([first, second, first, second]));
    let digits = _mm256_xor_si256(_mm256_or_si256(_mm256_srli_epi64::<48>(high), rest), each(b'0'));
    let dashes =
        _mm256_cmpeq_epi64(_mm256_and_si256(low, word(0xff00_00ff_0000)), word(0x2d00_002d_0000));
    let is_plain = _mm256_and_si256(dashes, _mm256_cmpeq_epi64(bits, word(80)));
    (
        _mm256_blend_epi32::<0x55>(pairs(digits), quads(digits)),
        _mm256_and_si256(is_plain, are_digits(digits)),
    )
}

#[target_feature(enable = "avx2")]
#[inline]
fn unsigned<const LONG: bool>(Cells { high, low, bits }: Cells) -> Digits {
    let digits_of = |text, bits| {
        let digits = _mm256_andnot_si256(
            _mm256_srlv_epi64(each(!0), bits),
            _mm256_xor_si256(text, each(b'0')),
        );
        let (start, sign) = (_mm256_sub_epi64(word(64), bits), word((b'-' ^ b'0').into()));
        let minus = _mm256_cmpeq_epi64(
            _mm256_and_si256(_mm256_srlv_epi64(digits, start), word(0xff)),
            sign,
        );
        (_mm256_xor_si256(digits, _mm256_sllv_epi64(_mm256_and_si256(minus, sign), start)), minus)
    };
    let (low, mut minus) = digits_of(low, bits);
    let (is_long, mut fits) = (_mm256_cmpgt_epi64(bits, word(64)), each(!0));
    let high = LONG.then(|| {
        let (high, high_minus) =
            digits_of(high, _mm256_and_si256(is_long, _mm256_sub_epi64(bits, word(64))));
        (minus, fits) = (_mm256_or_si256(minus, high_minus), _mm256_cmpgt_epi64(word(129), bits));
        high
    });
    Digits { high, low, bits: _mm256_add_epi64(bits, _mm256_slli_epi64::<3>(minus)), minus, fits }
}

/// The magnitudes, `high * scale + low`, and a mask of the lanes that contain only digits.
#[target_feature(enable = "avx2")]
#[inline]
fn size(&Digits { high, low, fits, .. }: &Digits, scale: __m256i) -> (__m256i, __m256i) {
    let value = |digits| {
        _mm256_add_epi64(
            _mm256_mul_epu32(quads(digits), word(10_000)),
            _mm256_srli_epi64::<32>(quads(digits)),
        )
    };
    match high {
        None => (value(low), are_digits(low)),
        Some(high) => (
            _mm256_add_epi64(_mm256_mul_epu32(value(high), scale), value(low)),
            _mm256_and_si256(fits, are_digits(_mm256_max_epu8(high, low))),
        ),
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn are_digits(digits: __m256i) -> __m256i {
    _mm256_cmpeq_epi64(_mm256_subs_epu8(digits, each(9)), word(0))
}

#[target_feature(enable = "avx2")]
#[inline]
fn pairs(digits: __m256i) -> __m256i {
    _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10))
}

#[target_feature(enable = "avx2")]
#[inline]
fn quads(digits: __m256i) -> __m256i {
    _mm256_madd_epi16(pairs(digits), _mm256_set1_epi32(1 << 16 | 100))
}

#[inline(always)]
fn each(byte: u8) -> __m256i {
    cast([byte; 32])
}

#[inline(always)]
fn word(word: u64) -> __m256i {
    cast([word; 4])
}
