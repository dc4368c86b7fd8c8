//! Loads, copies, comparisons and hashes of short strings with no branch on their length.
//!
//! The lengths of words and fields are effectively random, so branching on the length mispredicts about once
//! per string. AVX-512 can mask off the bytes past the end instead. The functions use inline assembly because
//! a `#[target_feature]` function cannot be inlined into a default build. Other x86 processors use `Window`.
//!
//! Invariants:
//! 1. The instructions run only if [`has_masked_loads`] has found AVX-512 and BMI2.
//! 2. A byte that is masked off is not accessed and cannot fault, and each mask covers exactly the
//!    slices that it is used with.
//! 3. Bytes below 128 are valid UTF-8.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use {
    crate::cpu::Isa,
    crate::window::{Window, load_words},
    std::sync::atomic::AtomicU8,
    std::sync::atomic::Ordering::Relaxed,
};

use crate::load_short;
use crate::mix::SLOT_FACTOR;

/// As [`load_short`], for a length that is not a constant.
#[inline(always)]
pub fn load_string(bytes: &[u8]) -> u128 {
    #[cfg(target_arch = "x86_64")]
    if has_masked_loads() {
        let (low, high): (u64, u64);
        // SAFETY: invariants 1 and 2.
        unsafe {
            std::arch::asm!(
                "bzhi {low:e}, {ones:e}, {len:e}",
                "kmovd k1, {low:e}",
                "vmovdqu8 xmm16 {{k1}}{{z}}, [{from}]",
                "vmovq {low}, xmm16",
                "vpextrq {high}, xmm16, 1",
                ones = in(reg) u32::MAX, len = in(reg) bytes.len().min(16), from = in(reg) bytes.as_ptr(),
                low = out(reg) low, high = lateout(reg) high, out("k1") _, out("zmm16") _,
                options(pure, readonly, nostack),
            );
        }
        return u128::from(high) << 64 | u128::from(low);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(words) = load_words(bytes) {
        return words;
    }
    load_short(bytes)
}

/// Copies `from` to the start of `to`, and may zero later bytes of `to`. It is fastest if `to` has 64 bytes
/// or more.
///
/// # Panics
/// If `to` is shorter than `from`.
#[inline(always)]
pub fn copy_string(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if from.len() <= to.len() && from.len() < 64 && has_masked_loads() {
        // SAFETY: invariants 1 and 2.
        return unsafe {
            std::arch::asm!(
                "kmovq k1, {mask}",
                "vmovdqu8 zmm16 {{k1}}{{z}}, [{from}]",
                "vmovdqu8 [{to}] {{k1}}, zmm16",
                mask = in(reg) mask(from.len()), from = in(reg) from.as_ptr(), to = in(reg) to.as_mut_ptr(),
                out("k1") _, out("zmm16") _,
                options(nostack, preserves_flags),
            );
        };
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(to) = to.first_chunk_mut()
        && let Some(from) = Window::of(from)
    {
        return *to = from.bytes();
    }
    to[..from.len()].copy_from_slice(from);
}

/// Equivalent to `a == b`.
#[inline(always)]
pub(crate) fn bytes_equal(a: &[u8], b: &[u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if a.len() == b.len() && a.len() < 64 && has_masked_loads() {
        let different: u64;
        // SAFETY: invariants 1 and 2.
        unsafe {
            std::arch::asm!(
                "kmovq k1, {bits}",
                "vmovdqu8 zmm16 {{k1}}{{z}}, [{a}]",
                "vpcmpneqb k1 {{k1}}, zmm16, [{b}]",
                "kmovq {bits}, k1",
                bits = inout(reg) mask(a.len()) => different, a = in(reg) a.as_ptr(), b = in(reg) b.as_ptr(),
                out("k1") _, out("zmm16") _,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        return different == 0;
    }
    #[cfg(target_arch = "x86_64")]
    if a.len() == b.len()
        && let (Some(a), Some(b)) = (Window::of(a), Window::of(b))
    {
        return a.equals(b);
    }
    a == b
}

/// The NH key of each 64-bit word is its factor times the seed.
const KEY_FACTORS: [u64; 8] = {
    let (mut factors, mut index) = ([SLOT_FACTOR; 8], 1);
    while index < factors.len() {
        factors[index] = factors[index - 1].wrapping_mul(SLOT_FACTOR).rotate_left(29) | 1;
        index += 1;
    }
    factors
};

/// The NH hash, from UMAC, of under 64 bytes padded with zeros. The caller must mix in the length.
#[inline(always)]
pub(crate) fn hash_string(bytes: &[u8], seed: u64) -> u64 {
    assert!(bytes.len() < 64);
    #[cfg(target_arch = "x86_64")]
    if has_masked_loads() {
        let sum: u64;
        // SAFETY: invariants 1 and 2, and the factors are 64 bytes.
        unsafe {
            std::arch::asm!(
                "kmovq k1, {bits}",
                "vmovdqu8 zmm16 {{k1}}{{z}}, [{from}]",
                "vpbroadcastq zmm17, {seed}",
                "vpmullq zmm17, zmm17, [{factors}]",
                "vpaddd zmm16, zmm16, zmm17",
                "vpsrlq zmm17, zmm16, 32",
                "vpmuludq zmm16, zmm16, zmm17",
                "vextracti64x4 ymm17, zmm16, 1",
                "vpaddq ymm16, ymm16, ymm17",
                "vextracti64x2 xmm17, ymm16, 1",
                "vpaddq xmm16, xmm16, xmm17",
                "vpunpckhqdq xmm17, xmm16, xmm16",
                "vpaddq xmm16, xmm16, xmm17",
                "vmovq {bits}, xmm16",
                bits = inout(reg) mask(bytes.len()) => sum, from = in(reg) bytes.as_ptr(),
                seed = in(reg) seed, factors = in(reg) &KEY_FACTORS,
                out("k1") _, out("zmm16") _, out("zmm17") _,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        return sum;
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(window) = Window::of(bytes) {
        return window.hash(keys_of(seed));
    }
    hash_portable(bytes, seed)
}

#[inline(always)]
fn keys_of(seed: u64) -> [u64; 8] {
    let mut keys = KEY_FACTORS;
    keys.iter_mut().for_each(|key| *key = key.wrapping_mul(seed));
    keys
}

fn hash_portable(bytes: &[u8], seed: u64) -> u64 {
    let mut words = [[0u32; 2]; 8];
    bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words.into_iter().zip(keys_of(seed)).fold(0, |sum, ([low, high], key)| {
        let product = u64::from(low.wrapping_add(key as u32))
            * u64::from(high.wrapping_add((key >> 32) as u32));
        sum.wrapping_add(product)
    })
}

/// Equivalent to `bytes.contains(&byte)`.
#[inline(always)]
pub fn has_byte(bytes: &[u8], byte: u8) -> bool {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() < 127 && has_masked_loads() {
        let (front, back) = bytes.split_at(bytes.len() / 2);
        let found = |half: &[u8]| {
            let equal: u64;
            // SAFETY: invariants 1 and 2.
            unsafe {
                std::arch::asm!(
                    "kmovq k1, {bits}",
                    "vpbroadcastb zmm16, {byte:e}",
                    "vpcmpeqb k1 {{k1}}, zmm16, [{from}]",
                    "kmovq {bits}, k1",
                    bits = inout(reg) mask(half.len()) => equal, from = in(reg) half.as_ptr(),
                    byte = in(reg) u32::from(byte), out("k1") _, out("zmm16") _,
                    options(pure, readonly, nostack, preserves_flags),
                );
            }
            equal
        };
        return found(front) | found(back) != 0;
    }
    #[cfg(target_arch = "x86_64")]
    if byte != 0
        && let Some(window) = Window::of(bytes)
    {
        return window.contains(byte);
    }
    memchr::memchr(byte, bytes).is_some()
}

/// `bytes` as a string, if they are UTF-8. Short ASCII strings, the common case, are validated inline.
#[inline(always)]
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    if is_ascii(bytes) {
        // SAFETY: invariant 3, checked on the line above.
        Some(unsafe { str::from_utf8_unchecked(bytes) })
    } else {
        simdutf8::basic::from_utf8(bytes).ok()
    }
}

#[inline(always)]
fn is_ascii(bytes: &[u8]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() < 127 && has_masked_loads() {
        let high_bits = |half: &[u8]| {
            let high_bits: u64;
            // SAFETY: invariants 1 and 2.
            unsafe {
                std::arch::asm!(
                    "kmovq k1, {bits}",
                    "vmovdqu8 zmm16 {{k1}}{{z}}, [{from}]",
                    "vpmovb2m k1, zmm16",
                    "kmovq {bits}, k1",
                    bits = inout(reg) mask(half.len()) => high_bits, from = in(reg) half.as_ptr(),
                    out("k1") _, out("zmm16") _,
                    options(pure, readonly, nostack, preserves_flags),
                );
            }
            high_bits
        };
        let (front, back) = bytes.split_at(bytes.len() / 2);
        return high_bits(front) | high_bits(back) == 0;
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(window) = Window::of(bytes) {
        return window.is_ascii();
    }
    // An overlapping last block avoids a bytewise loop over the remainder.
    let Some(last) = bytes.last_chunk::<64>() else { return bytes.is_ascii() };
    bytes.as_chunks::<64>().0.iter().chain([last]).all(|block| block.is_ascii())
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn has_masked_loads() -> bool {
    /// The cached result: 0 is unknown, 1 is false and 2 is true. `is_x86_feature_detected!` costs a load and
    /// two branches for each feature.
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    #[cold]
    fn detect() -> bool {
        let found = Isa::best().has_masked_loads();
        ANSWER.store(1 + u8::from(found), Relaxed);
        found
    }
    let answer = ANSWER.load(Relaxed);
    answer == 2 || (answer == 0 && detect())
}

/// A mask of the low `len` bits, for a `len` below 64.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn mask(len: usize) -> u64 {
    (1 << len) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_agrees_with_the_plain_version() {
        // Some slices start far from a page boundary, and some within 64 bytes before one.
        let text = ("a".repeat(100) + "bcdefghi\u{e9}").repeat(100);
        let page_end = text.as_ptr().addr().wrapping_neg() % 4096 + 4096;
        let starts = (0..12).chain(100..112).chain(page_end - 66..page_end);
        for (start, len) in starts.flat_map(|start| (0..135).map(move |len| (start, len))) {
            let bytes = &text.as_bytes()[start..start + len];
            assert_eq!(load_string(bytes), load_short(bytes));
            assert_eq!(as_text(bytes), str::from_utf8(bytes).ok());

            assert!((0..=255).all(|byte| has_byte(bytes, byte) == bytes.contains(&byte)));

            if len < 64 {
                assert_eq!(hash_string(bytes, SLOT_FACTOR), hash_portable(bytes, SLOT_FACTOR));
            }
            for changed in 0..=len {
                let other: Vec<_> =
                    (0..len).map(|index| bytes[index] ^ u8::from(index == changed)).collect();
                assert_eq!(bytes_equal(bytes, &other), changed == len);
            }

            for capacity in [len, len.max(63), len.max(64)] {
                let mut copy = vec![1; capacity + 64];
                copy_string(bytes, &mut copy[..capacity]);
                assert_eq!((&copy[..len], &copy[capacity..]), (bytes, &[1; 64][..]));
            }
        }
    }
}
