//! The batch functions through which the engine encodes and decodes rows without knowing their type.

use std::any::TypeId;

use sortless_kernels::BATCH_ROWS;

use super::codec::{decode_trusted, encode_row, row_len, stride};
use super::rows::get_view_bytes;
use super::{Record, RowBuffer, Rows, RowsBuilder};

/// The type-erased function table of a record type. These functions are the only code that is compiled for
/// every row type, whichever operators use it.
pub struct RowType {
    pub(super) id: TypeId,
    /// The size of the borrowed form.
    pub(crate) view_bytes: usize,
    /// The size of every encoded row, if all have one size.
    pub(crate) fixed_bytes: Option<usize>,
    encode: fn(Rows<'_>, &mut [u8]) -> (usize, usize),
    measure: fn(Rows<'_>, &mut [usize]),
    decode: for<'b> fn(&mut &'b [u8], usize, &mut RowsBuilder<'b>),
    view_encoded: fn(&[u8]) -> Option<Rows<'_>>,
    #[cfg(feature = "digest")]
    digest: fn(Rows<'_>) -> u64,
}

impl RowType {
    /// The function table for `T`.
    #[inline(always)]
    pub const fn of<T: Record>() -> &'static Self {
        &const {
            Self {
                id: TypeId::of::<T>(),
                view_bytes: get_view_bytes::<T>(),
                fixed_bytes: T::FIXED_BYTES,
                encode: encode::<T>,
                measure: measure::<T>,
                decode: decode::<T>,
                view_encoded: view_encoded::<T>,
                #[cfg(feature = "digest")]
                digest: super::digest::digest_rows::<T>,
            }
        }
    }

    /// Appends the next `count` rows of `bytes` to `output`, and advances `bytes` past them.
    pub(crate) fn decode_into<'b>(
        &self,
        bytes: &mut &'b [u8],
        count: usize,
        output: &mut RowsBuilder<'b>,
    ) {
        (self.decode)(bytes, count, output);
    }

    /// The next `count` rows of `bytes`, which this program has encoded. They are viewed in place if their
    /// encoding is their memory layout, and decoded into `buffer` otherwise. Advances `bytes` past them.
    #[inline]
    pub fn decode<'b>(
        &'static self,
        bytes: &mut &'b [u8],
        count: usize,
        buffer: &'b mut RowBuffer,
    ) -> Rows<'b> {
        if let Some(row_bytes @ 1..) = self.fixed_bytes
            && let (encoded, rest) = bytes.split_at(count * row_bytes)
            && let Some(rows) = (self.view_encoded)(encoded)
        {
            *bytes = rest;
            return rows;
        }
        let mut output = buffer.start(self);
        self.decode_into(bytes, count, &mut output);
        output.finish()
    }
}

impl Rows<'_> {
    /// Encodes as many leading rows as fit in `output`. Returns their size in bytes and their count.
    #[inline]
    pub(crate) fn encode(self, output: &mut [u8]) -> (usize, usize) {
        (self.row_type().encode)(self, output)
    }

    /// Appends the encoded rows to `output`.
    pub fn append_encoded(self, output: &mut Vec<u8>) {
        let start = output.len();
        output.resize(start + self.encoded_bytes(), 0);
        self.encode(&mut output[start..]);
    }

    /// Sets `lengths`, which has an entry for each row, to their encoded sizes.
    pub(crate) fn measure(self, lengths: &mut [usize]) {
        match self.row_type().fixed_bytes {
            Some(row_bytes) => lengths.fill(row_bytes),
            None => (self.row_type().measure)(self, lengths),
        }
    }

    /// The encoded size of the row at `index`.
    pub(crate) fn row_bytes(self, index: usize) -> usize {
        let mut length = [0];
        self.slice(index..index + 1).measure(&mut length);
        length[0]
    }

    /// The encoded size of all the rows.
    pub fn encoded_bytes(self) -> usize {
        match self.row_type().fixed_bytes {
            Some(row_bytes) => row_bytes * self.len(),
            None if self.len() == 1 => self.row_bytes(0),
            None => {
                let mut lengths = [0; BATCH_ROWS];
                let measure_chunk = |chunk: Rows<'_>| {
                    chunk.measure(&mut lengths[..chunk.len()]);
                    lengths[..chunk.len()].iter().sum::<usize>()
                };
                self.chunks(BATCH_ROWS).map(measure_chunk).sum()
            }
        }
    }

    /// The wrapping sum of the rows' hashes. It ignores the order of rows and of list items, and the last
    /// bits of floats, so it is equal for two runs of one deterministic task.
    #[cfg(feature = "digest")]
    pub fn digest(self) -> u64 {
        (self.row_type().digest)(self)
    }
}

fn encode<T: Record>(rows: Rows<'_>, output: &mut [u8]) -> (usize, usize) {
    rows.with::<T, _>(|rows| {
        if const { stride::<T>().is_some() } {
            let stride = const { if let Some(stride) = stride::<T>() { stride } else { 1 } };
            let count = rows.len().min(output.len() / stride);
            for (slot, &row) in output.chunks_exact_mut(stride).zip(rows) {
                encode_row::<T>(row, slot);
            }
            return (count * stride, count);
        }
        let (mut used_bytes, mut count) = (0, 0);
        for &row in rows {
            let (spare, len) = (&mut output[used_bytes..], row_len::<T>(row));
            if spare.len() < len {
                break;
            }
            encode_row::<T>(row, spare);
            (used_bytes, count) = (used_bytes + len, count + 1);
        }
        (used_bytes, count)
    })
}

fn measure<T: Record>(rows: Rows<'_>, lengths: &mut [usize]) {
    if const { T::FIXED_BYTES.is_none() } {
        rows.with::<T, _>(|rows| {
            for (length, &row) in lengths.iter_mut().zip(rows) {
                *length = row_len::<T>(row);
            }
        });
    }
}

fn decode<'b, T: Record>(bytes: &mut &'b [u8], count: usize, output: &mut RowsBuilder<'b>) {
    if const { stride::<T>().is_some() } {
        let stride = const { if let Some(stride) = stride::<T>() { stride } else { 1 } };
        let (encoded, rest) = bytes.split_at(count * stride);
        output.extend::<T>(
            count,
            encoded.chunks_exact(stride).map(|mut row| decode_trusted::<T>(&mut row)),
        );
        *bytes = rest;
    } else {
        let mut rest = *bytes;
        output.extend::<T>(count, std::iter::repeat_with(|| decode_trusted::<T>(&mut rest)));
        *bytes = rest;
    }
}

fn view_encoded<T: Record>(bytes: &[u8]) -> Option<Rows<'_>> {
    Some(Rows::new::<T>(T::from_encoded(bytes)?))
}
