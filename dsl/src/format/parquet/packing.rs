//! Parquet's ways of writing integers in few bits.

/// A block of differences shares their least, and each of its parts has a width of its own.
const BLOCK_VALUES: usize = 128;
const PARTS: usize = 4;

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Appends `values` in so many `bits` each, lowest first, with zeros up to a multiple of eight of them.
pub(super) fn put_bits<V: Copy + Into<u64>>(values: &[V], bits: u32, out: &mut Vec<u8>) {
    let (end, mut pending, mut len) =
        (out.len() + values.len().div_ceil(8) * bits as usize, 0u128, 0);
    for &value in values {
        (pending, len) = (pending | u128::from(value.into()) << (len % 64), len + bits);
        if len >= 64 {
            out.extend((pending as u64).to_le_bytes());
            (pending, len) = (pending >> 64, len - 64);
        }
    }
    out.extend((pending as u64).to_le_bytes());
    out.resize(end, 0);
}

/// Appends `values` as one bit-packed run of the hybrid encoding.
pub(super) fn put_run<V: Copy + Into<u64>>(values: &[V], bits: u32, out: &mut Vec<u8>) {
    put_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
    put_bits(values, bits, out);
}

/// Appends integers of `N` bytes in the encoding `DELTA_BINARY_PACKED`. Differences wrap at that width.
pub(super) fn put_deltas<const N: usize>(
    values: &[[u8; N]],
    read: impl Fn([u8; N]) -> i64,
    out: &mut Vec<u8>,
) {
    let unused = 64 - 8 * N;
    [BLOCK_VALUES, PARTS, values.len()].into_iter().for_each(|count| put_varint(count as u64, out));
    put_zigzag(values.first().map_or(0, |&first| read(first)), out);
    for start in (1..values.len()).step_by(BLOCK_VALUES) {
        let pairs = values[start - 1..].iter().zip(&values[start..]).take(BLOCK_VALUES);
        let deltas = pairs
            .map(|(&before, &value)| read(value).wrapping_sub(read(before)) << unused >> unused);
        let (min, mut block) = (deltas.clone().min().unwrap_or(0), [0; BLOCK_VALUES]);
        block.iter_mut().zip(deltas).for_each(|(above, delta)| *above = delta.abs_diff(min));
        let parts = block.chunks(BLOCK_VALUES / PARTS);
        let bits = |part: &[u64]| {
            u64::BITS - part.iter().fold(0, |all, above| all | above).leading_zeros()
        };
        put_zigzag(min, out);
        out.extend(parts.clone().map(|part| bits(part) as u8));
        parts.for_each(|part| put_bits(part, bits(part), out));
    }
}
