//! Validates the value counts in delta-encoded strings. The `parquet` crate allocates for those counts
//! unchecked, and a failed allocation aborts the process.

use parquet::basic::Encoding;

use super::runs::read_varint;

/// Whether each `DELTA_BINARY_PACKED` sequence of lengths in a page's `values` has at most `max_count`.
pub(super) fn has_valid_counts(encoding: Encoding, mut values: &[u8], max_count: u64) -> bool {
    let sequence_count = match encoding {
        // A page that holds only nulls may have no values.
        _ if values.is_empty() => 0,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        // Prefix lengths, and then suffix lengths.
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    (0..sequence_count).all(|_| skip_sequence(&mut values, max_count).is_some())
}

fn skip_sequence(bytes: &mut &[u8], max_count: u64) -> Option<()> {
    let block_size = read_varint(bytes)?;
    let miniblock_count = read_varint(bytes)?;
    let value_count = read_varint(bytes).filter(|&count| count <= max_count)?;
    let _first_value = read_varint(bytes)?;
    let miniblock_size = block_size.checked_div(miniblock_count).filter(|&size| size > 0)?;
    let mut remaining = value_count.saturating_sub(1);
    while remaining > 0 {
        let _min_delta = read_varint(bytes)?;
        for &bit_width in bytes.split_off(..miniblock_count.try_into().ok()?)? {
            // The miniblocks after the last value have a width, but no data.
            if remaining > 0 {
                let byte_count = miniblock_size.checked_mul(bit_width.into())? / 8;
                *bytes = bytes.get(byte_count.try_into().ok()?..).unwrap_or_default();
                remaining = remaining.saturating_sub(miniblock_size);
            }
        }
    }
    Some(())
}
