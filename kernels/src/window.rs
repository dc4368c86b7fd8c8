//! Loads short strings into registers on x86 processors that have no masked byte loads. Like libc's string
//! functions, it reads past the end of the string, and then zeroes the excess bytes.
//!
//! Invariants:
//! 1. A load starts at a byte of a live slice and stays in that byte's page, so it cannot fault.
//! 2. The same assembly block clears each byte past the slice, so it acts as a load of the slice alone.
//! 3. SSE2 is part of every x86-64 processor.
#![allow(unsafe_code)]
#![allow(clippy::multiple_unsafe_ops_per_block, reason = "each is just an SSE2 instruction")]

use std::arch::asm;
use std::arch::x86_64::*;
use std::hint::{cold_path, select_unpredictable};

use bytemuck::cast;

/// The minimum page size on x86.
const PAGE_BYTES: usize = 4096;

/// 64 bytes of 0xff and then 64 zero bytes, aligned so that they are in one page.
#[repr(align(128))]
struct Masks([[u8; 64]; 2]);
static MASKS: Masks = Masks([[0xff; 64], [0; 64]]);

/// The addresses of an `N`-byte load of `bytes`, and of the mask that clears everything past its end. Returns
/// `None` if the load would cross a page boundary.
#[inline(always)]
fn sources<const N: usize>(bytes: &[u8]) -> Option<(*const u8, *const u8)> {
    let masks = MASKS.0.as_flattened();
    let from = select_unpredictable(bytes.is_empty(), masks.as_ptr(), bytes.as_ptr());
    if from.addr() % PAGE_BYTES > PAGE_BYTES - N {
        cold_path();
        return None;
    }
    Some((from, masks[64 - bytes.len().min(N)..][..N].as_ptr()))
}

/// As [`load_short`](crate::load_short).
#[inline(always)]
pub(crate) fn load_words(bytes: &[u8]) -> Option<u128> {
    let (from, mask) = sources::<16>(bytes)?;
    let (low, high): (u64, u64);
    // SAFETY: invariants 1 and 2.
    unsafe {
        asm!(
            "mov {low}, [{from}]", "and {low}, [{mask}]",
            "mov {high}, [{from} + 8]", "and {high}, [{mask} + 8]",
            from = in(reg) from, mask = in(reg) mask, low = out(reg) low, high = out(reg) high,
            options(pure, readonly, nostack),
        );
    }
    Some(u128::from(high) << 64 | u128::from(low))
}

/// A string of under 64 bytes, padded with zeros.
#[derive(Clone, Copy)]
pub(crate) struct Window([__m128i; 4]);

impl Window {
    #[inline(always)]
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        if bytes.len() >= 64 {
            return None;
        }
        let (from, mask) = sources::<64>(bytes)?;
        let (a, b, c, d);
        // SAFETY: invariants 1, 2 and 3.
        unsafe {
            asm!(
                "movdqu {a}, [{from}]", "movdqu {keep}, [{mask}]", "pand {a}, {keep}",
                "movdqu {b}, [{from} + 16]", "movdqu {keep}, [{mask} + 16]", "pand {b}, {keep}",
                "movdqu {c}, [{from} + 32]", "movdqu {keep}, [{mask} + 32]", "pand {c}, {keep}",
                "movdqu {d}, [{from} + 48]", "movdqu {keep}, [{mask} + 48]", "pand {d}, {keep}",
                from = in(reg) from, mask = in(reg) mask, keep = out(xmm_reg) _,
                a = out(xmm_reg) a, b = out(xmm_reg) b, c = out(xmm_reg) c, d = out(xmm_reg) d,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        Some(Self([a, b, c, d]))
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> [u8; 64] {
        cast(self.0)
    }

    #[inline(always)]
    pub(crate) fn is_ascii(self) -> bool {
        // SAFETY: invariant 3.
        unsafe { _mm_movemask_epi8(self.merged(|_, part| part)) == 0 }
    }

    /// Whether any of the 64 bytes equals `byte`, including the zero padding.
    #[inline(always)]
    pub(crate) fn contains(self, byte: u8) -> bool {
        // SAFETY: invariant 3.
        unsafe {
            _mm_movemask_epi8(self.merged(|_, part| _mm_cmpeq_epi8(part, cast([byte; 16])))) != 0
        }
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: Self) -> bool {
        // SAFETY: invariant 3.
        cast::<_, u128>(self.merged(|index, part| unsafe { _mm_xor_si128(part, other.0[index]) }))
            == 0
    }

    /// The NH hash, with a key for each word.
    #[inline(always)]
    pub(crate) fn hash(self, keys: [u64; 8]) -> u64 {
        let keys: [__m128i; 4] = cast(keys);
        // SAFETY: invariant 3.
        let sums: [u64; 2] = cast((0..4).fold(cast(0u128), |sums, index| unsafe {
            let words = _mm_add_epi32(self.0[index], keys[index]);
            _mm_add_epi64(sums, _mm_mul_epu32(words, _mm_srli_epi64::<32>(words)))
        }));
        sums[0].wrapping_add(sums[1])
    }

    /// The bitwise OR of `f(index, vector)` over the four vectors.
    #[inline(always)]
    fn merged(self, f: impl Fn(usize, __m128i) -> __m128i) -> __m128i {
        // SAFETY: invariant 3.
        (0..4).fold(cast(0u128), |all, index| unsafe { _mm_or_si128(all, f(index, self.0[index])) })
    }
}
