//! Short byte strings as integers, so that they are hashed and compared in registers.

use crate::load_string;

/// Up to 16 bytes as a little-endian integer, padded with zeros. Any further bytes are ignored.
#[inline(always)]
pub fn load_short(bytes: &[u8]) -> u128 {
    let bytes = &bytes[..bytes.len().min(16)];
    let len = bytes.len();
    // Two overlapping loads of `n` bytes cover every length from `n` to `2 * n`.
    if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(head))
            | u128::from(u64::from_le_bytes(tail)) << (8 * (len - 8))
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(head))
            | u64::from(u32::from_le_bytes(tail)) << (8 * (len - 4)))
            .into()
    } else if len > 0 {
        [0, len / 2, len - 1]
            .iter()
            .fold(0, |word, &index| word | u64::from(bytes[index]) << (8 * index))
            .into()
    } else {
        0
    }
}

/// The first eight bytes, padded with zeros, as an integer that orders as the bytes do.
#[inline]
pub fn prefix_of(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_be_bytes(word),
        None => (load_string(bytes) as u64).swap_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_loads_as_if_padded() {
        let bytes: Vec<u8> = (101..121).collect();
        for len in 0..=bytes.len() {
            let mut padded = bytes[..len].to_vec();
            padded.resize(32, 0);
            assert_eq!(load_short(&bytes[..len]).to_le_bytes(), padded[..16]);
            assert_eq!(prefix_of(&bytes[..len]).to_be_bytes(), padded[..8]);
        }
    }
}
