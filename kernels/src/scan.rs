//! The primitives of the text scanners. Each scanner is written once, against operations on 64-byte blocks
//! that each instruction set implements.

use crate::selection::low_bits;

/// The vector operations of one instruction set.
pub(crate) struct Operations<E, P> {
    /// `equal(block, byte)` returns a mask of the positions in `block` that equal `byte`.
    pub(crate) equal: E,
    /// `positions(bits, base, out)` writes `base` plus the index of each set bit. The rest of `out` is
    /// arbitrary.
    pub(crate) positions: P,
}

/// A scan, which is inlined into one function for each instruction set.
pub(crate) trait Scan {
    fn run(
        self,
        operations: Operations<impl Fn(&[u8; 64], u8) -> u64, impl Fn(u64, u32, &mut [u32; 64])>,
    );
}

/// Runs `scan` with scalar (SWAR) operations.
pub(crate) fn scan_portable(scan: impl Scan) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let equal = |block: &[u8; 64], byte: u8| {
        block.as_chunks::<8>().0.iter().rev().fold(0, |mask, &lane| {
            let difference = u64::from_le_bytes(lane) ^ u64::from_ne_bytes([byte; 8]);
            let zero_bytes = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            mask << 8 | u64::from(low_bits(zero_bytes >> 7))
        })
    };
    scan.run(Operations { equal, positions: positions_by_bit });
}

/// The portable `positions`. It writes eight entries at a time, even past the last set bit, so that its
/// branch seldom mispredicts.
#[inline(always)]
pub(crate) fn positions_by_bit(mut bits: u64, base: u32, out: &mut [u32; 64]) {
    for eight in out.as_chunks_mut::<8>().0 {
        for position in eight {
            *position = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return;
        }
    }
}
