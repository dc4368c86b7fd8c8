//! Bloom filter probes in AVX2 and AVX-512.
//!
//! Invariant: a word's index is `(hash >> 32) * len >> 32`, which is below `len`.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::bloom::{FAR_BITS, NEAR_BITS, PATTERN_SHIFT, SHAPES};
use crate::selection_avx512::list;
use crate::{BATCH_ROWS, BloomFilter, Selection};

#[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vbmi2,bmi2,popcnt")]
pub(crate) fn select_avx512(
    BloomFilter { words, factor, .. }: &BloomFilter,
    numbers: &[u64],
    passed: &mut Selection,
) {
    assert!((1..=i32::MAX as usize).contains(&words.len()) && numbers.len() <= BATCH_ROWS);
    let (len, factor) = (_mm512_set1_epi64(words.len() as i64), _mm512_set1_epi64(*factor as i64));

    let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    let (low_halves, high_halves, shapes) =
        (even, _mm512_add_epi32(even, _mm512_set1_epi32(1)), cast::<_, [__m512i; 2]>(SHAPES));
    let test = |sixteen: [u64; 16]| {
        let [a, b]: [__m512i; 2] = cast(sixteen);
        let (a, b) = (_mm512_mullo_epi64(a, factor), _mm512_mullo_epi64(b, factor));
        let scaled = |hashes| _mm512_mul_epu32(_mm512_srli_epi64::<32>(hashes), len);
        let places = _mm512_permutex2var_epi32(scaled(a), high_halves, scaled(b));
        // SAFETY: by the invariant and the assertion, each index in `places` is in bounds of `words`.
        let held = unsafe { _mm512_i32gather_epi32::<4>(places, words.as_ptr().cast()) };
        let pattern =
            _mm512_srli_epi32::<PATTERN_SHIFT>(_mm512_permutex2var_epi32(a, low_halves, b));
        let bits = _mm512_rolv_epi32(
            _mm512_permutex2var_epi32(shapes[0], pattern, shapes[1]),
            _mm512_srli_epi32::<5>(pattern),
        );
        _mm512_cmpeq_epi32_mask(_mm512_and_si512(held, bits), bits)
    };
    let (mut masks, (groups, rest)) = ([0; BATCH_ROWS / 16], numbers.as_chunks());
    let mut last = [0; 16];
    last[..rest.len()].copy_from_slice(rest);
    for (index, mask) in masks[..numbers.len().div_ceil(16)].iter_mut().enumerate() {
        *mask = test(*groups.get(index).unwrap_or(&last));
    }
    list(numbers.len(), |index| cast(masks.as_chunks::<2>().0[index]), passed);
}

#[target_feature(enable = "avx2,popcnt")]
pub(crate) fn select_avx2(
    BloomFilter { words, factor, .. }: &BloomFilter,
    numbers: &[u64],
    passed: &mut Selection,
) {
    let (len, each) = (_mm256_set1_epi64x(words.len() as i64), |word: u32| cast([word; 8]));
    let (low_factor, high_factor) = (each(*factor as u32), each((factor >> 32) as u32));
    // The low and high halves of eight words, in the order 0, 1, 4, 5, 2, 3, 6, 7.
    let halves = |a: __m256i, b: __m256i| -> [__m256i; 2] {
        cast([
            _mm256_shuffle_ps::<0x88>(cast(a), cast(b)),
            _mm256_shuffle_ps::<0xdd>(cast(a), cast(b)),
        ])
    };
    // Returns the word index of each number, and the low 32 bits of its hash.
    let locate = |eight: [u64; 8]| -> ([u32; 8], __m256i) {
        let [a, b]: [__m256i; 2] = cast(eight);
        let ([low, high], [low_hash, carried]) = (
            halves(a, b),
            halves(_mm256_mul_epu32(a, low_factor), _mm256_mul_epu32(b, low_factor)),
        );
        let crossed = _mm256_add_epi32(
            _mm256_mullo_epi32(low, high_factor),
            _mm256_mullo_epi32(high, low_factor),
        );
        let high_hash = _mm256_add_epi32(carried, crossed);
        let places = _mm256_blend_epi32::<0xaa>(
            _mm256_srli_epi64::<32>(_mm256_mul_epu32(high_hash, len)),
            _mm256_mul_epu32(_mm256_srli_epi64::<32>(high_hash), len),
        );
        (cast(places), low_hash)
    };
    let test = |(places, low_hash): &([u32; 8], __m256i)| {
        // A gather instruction is slower than scalar loads on Zen 3.
        let load = |index: usize| words[places[index] as usize] as i32;
        let held = _mm256_setr_epi32(
            load(0),
            load(1),
            load(2),
            load(3),
            load(4),
            load(5),
            load(6),
            load(7),
        );
        let pattern = _mm256_srli_epi32::<{ PATTERN_SHIFT as i32 }>(*low_hash);
        let turn = _mm256_srli_epi32::<5>(pattern);
        let held = _mm256_or_si256(
            _mm256_srlv_epi32(held, turn),
            _mm256_sllv_epi32(held, _mm256_sub_epi32(each(32), turn)),
        );
        let bits = _mm256_or_si256(
            _mm256_permutevar8x32_epi32(cast(NEAR_BITS), pattern),
            _mm256_permutevar8x32_epi32(cast(FAR_BITS), _mm256_srli_epi32::<2>(pattern)),
        );
        let has_all = _mm256_cmpeq_epi32(_mm256_andnot_si256(held, bits), each(0));
        _mm256_movemask_ps(cast(_mm256_permute4x64_epi64::<0xd8>(has_all))) as u8
    };
    // Two short loops keep more lookups in flight than one long loop.
    let (mut masks, mut located) = ([0; BATCH_ROWS / 8], [([0; 8], each(0)); 8]);
    for (numbers, masks) in numbers.chunks(64).zip(masks.chunks_mut(8)) {
        let (groups, rest) = numbers.as_chunks();
        located.iter_mut().zip(groups).for_each(|(located, &eight)| *located = locate(eight));
        if !rest.is_empty() {
            located[groups.len()] =
                locate(std::array::from_fn(|index| rest[index.min(rest.len() - 1)]));
        }
        masks.iter_mut().zip(&located).for_each(|(mask, located)| *mask = test(located));
    }
    passed.select_bits(numbers.len(), |index| masks[index]);
}
