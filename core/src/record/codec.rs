//! The encoding of a row in a block. Rows are decoded without copying strings, and validated as they are
//! read.
//!
//! ```text
//! scalar          its bits, little-endian
//! string, bytes   length (LEB128), then the bytes
//! option          0, or 1 and the value
//! enum            the variant's number in one byte, then its fields
//! struct, array   the fields in order, with no padding
//! list            item count (LEB128), byte length (LEB128), then each item as a row
//! row             the value; if its type has a fixed size, zeros up to that size
//! ```

use sortless_kernels::{as_text, copy_string};

use super::{FieldReader, FieldWriter, Form, List, Malformed, Record, Ref, Scalar, Variant};

/// The maximum encoded size of one row.
pub const MAX_ROW_BYTES: usize = 1 << 30;

const ROUND_TRIP: &str = "a `Record` reads back what it wrote";

/// The encoded size of every row of `T`, if it is constant and not zero.
#[inline(always)]
pub(crate) const fn stride<T: Record>() -> Option<usize> {
    match T::FIXED_BYTES {
        Some(0) => None,
        bytes => bytes,
    }
}

/// The encoded size of `row`.
#[inline(always)]
pub fn row_len<T: Record>(row: Ref<'_, T>) -> usize {
    T::FIXED_BYTES.unwrap_or_else(|| Encoder::<_, false>::encode::<T>(row, Length(0)).0)
}

/// Writes `row` at the start of `out`, and may zero later bytes. Strings copy faster if `out` has spare
/// bytes.
#[inline(always)]
pub fn encode_row<T: Record>(row: Ref<'_, T>, out: &mut [u8]) {
    let len = T::FIXED_BYTES.unwrap_or(out.len());
    let rest = Encoder::<_, false>::encode::<T>(row, &mut out[..len]);
    if T::FIXED_BYTES.is_some() {
        rest.fill(0);
    }
}

/// Appends `row` to `out`.
#[inline]
pub fn append_row<T: Record>(row: Ref<'_, T>, out: &mut Vec<u8>) {
    Encoder::<_, false>(out).row::<T>(row);
}

/// Decodes a row from the start of `bytes`, and advances `bytes` past it.
///
/// # Errors
/// If `bytes` does not start with a valid row of `T`.
#[inline(always)]
pub fn decode_row<'a, T: Record>(bytes: &mut &'a [u8]) -> Result<Ref<'a, T>, Malformed> {
    let mut decoder = Decoder(bytes);
    if let Some(len) = T::FIXED_BYTES {
        let row = T::read(&mut Decoder(decoder.take(len)?));
        *bytes = decoder.0;
        return row;
    }
    let row = T::read(&mut decoder);
    *bytes = decoder.0;
    row
}

/// [`decode_row`] for bytes that this process has encoded or validated.
#[inline(always)]
pub(crate) fn decode_trusted<'a, T: Record>(bytes: &mut &'a [u8]) -> Ref<'a, T> {
    decode_row::<T>(bytes).expect(ROUND_TRIP)
}

/// Reads what [`Encoder::encode`] wrote.
#[inline(always)]
pub(crate) fn decode_unpadded<T: Record>(bytes: &[u8]) -> Ref<'_, T> {
    T::read(&mut Decoder(bytes)).expect(ROUND_TRIP)
}

/// A destination for encoded bytes.
pub(crate) trait Output {
    fn put(&mut self, bytes: &[u8]);

    /// Writes the length of `bytes`, and then `bytes`.
    #[inline(always)]
    fn put_string(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len());
        self.put(bytes);
    }

    #[inline(always)]
    fn put_length(&mut self, mut length: usize) {
        while length >= 0x80 {
            self.put(&[length as u8 | 0x80]);
            length >>= 7;
        }
        self.put(&[length as u8]);
    }
}

/// Counts the bytes.
struct Length(usize);

impl Output for Length {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}

impl Output for &mut [u8] {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (front, rest) = std::mem::take(self).split_at_mut(bytes.len());
        front.copy_from_slice(bytes);
        *self = rest;
    }

    #[inline(always)]
    fn put_string(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len());
        copy_string(bytes, self);
        *self = &mut std::mem::take(self)[bytes.len()..];
    }
}

impl Output for &mut Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Writes the encoding. With `CANONICAL`, keys that are equal get equal bytes.
pub(crate) struct Encoder<O, const CANONICAL: bool>(O);

impl<O: Output, const CANONICAL: bool> Encoder<O, CANONICAL> {
    /// Writes `value` with no padding, and returns `output`.
    #[inline(always)]
    pub(crate) fn encode<T: Record>(value: Ref<'_, T>, output: O) -> O {
        let mut encoder = Self(output);
        T::write(value, &mut encoder);
        encoder.0
    }

    #[inline(always)]
    fn row<T: Record>(&mut self, row: Ref<'_, T>) {
        T::write(row, self);
        if let Some(fixed) = T::FIXED_BYTES {
            let written = Encoder::<_, false>::encode::<T>(row, Length(0)).0;
            (written..fixed).for_each(|_| self.0.put(&[0]));
        }
    }
}

impl<O: Output, const CANONICAL: bool> FieldWriter for Encoder<O, CANONICAL> {
    const FORM: Form = if CANONICAL { Form::Identity } else { Form::Encoded };

    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        let value = if CANONICAL { value.canonical() } else { value };
        self.0.put(bytemuck::bytes_of(&value.to_bits()));
    }

    #[inline(always)]
    fn text(&mut self, value: &str) {
        self.0.put_string(value.as_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, value: &[u8]) {
        self.0.put_string(value);
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        self.scalar(value.is_some());
        if let Some(value) = value {
            T::write(value, self);
        }
    }

    #[inline]
    fn list<T: Record>(&mut self, items: List<'_, T>) {
        self.0.put_length(items.len());
        match items.encoded() {
            Some(bytes) if !CANONICAL => self.0.put_string(bytes),
            _ => {
                self.0.put_length(items.iter().map(row_len::<T>).sum());
                items.iter().for_each(|item| self.row::<T>(item));
            }
        }
    }

    #[inline(always)]
    fn variant(&mut self, index: u8, _: &'static Variant, fields: impl FnOnce(&mut Self)) {
        self.scalar(index);
        fields(self);
    }
}

struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    #[inline(always)]
    fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        let (front, rest) = self.0.split_at_checked(len).ok_or(Malformed)?;
        self.0 = rest;
        Ok(front)
    }

    #[inline(always)]
    fn length(&mut self) -> Result<usize, Malformed> {
        let mut byte: u8 = self.scalar()?;
        let (mut length, mut shift) = (usize::from(byte & 0x7f), 0);
        while byte >= 0x80 {
            byte = self.scalar()?;
            shift += 7;
            length |= usize::from(byte & 0x7f).checked_shl(shift).ok_or(Malformed)?;
        }
        Ok(length)
    }
}

impl<'a> FieldReader<'a> for Decoder<'a> {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed> {
        S::from_bits(bytemuck::pod_read_unaligned(self.take(size_of::<S::Bits>())?))
            .ok_or(Malformed)
    }

    #[inline(always)]
    fn text(&mut self) -> Result<&'a str, Malformed> {
        as_text(self.bytes()?).ok_or(Malformed)
    }

    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.length()?;
        self.take(len)
    }

    #[inline(always)]
    fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed> {
        if self.scalar()? { T::read(self).map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed> {
        List::from_encoded(self.length()?, self.bytes()?)
    }

    #[inline(always)]
    fn variant(&mut self, _: &'static [Variant]) -> Result<u8, Malformed> {
        self.scalar()
    }
}
