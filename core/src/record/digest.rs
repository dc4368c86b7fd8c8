//! A hash of rows that shows whether a second attempt of a task produced the same output. It ignores harmless
//! differences: the order of rows and of list items, and the low bits of floats.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{FieldWriter, List, Record, Ref, Rows, Scalar, Value, Variant};

/// The number of a float's 64 bits that are rounded off. Two sums that differ in their last few bits then
/// round to different values about once in ten billion times.
const ROUNDED_BITS: u32 = 36;

pub(super) fn digest_rows<T: Record>(rows: Rows<'_>) -> u64 {
    rows.with::<T, _>(|rows| sum_of::<T>(rows.iter().copied()))
}

#[inline(always)]
fn sum_of<'a, T: Record>(rows: impl Iterator<Item = Ref<'a, T>>) -> u64 {
    let mut sum = 0u64;
    for row in rows {
        let mut digest = Digest(0);
        T::write(row, &mut digest);
        sum = sum.wrapping_add(digest.0);
    }
    sum
}

struct Digest(u64);

// Not inlined, so that XXH3 is compiled once and not for each field of each row type.
impl Digest {
    #[inline(never)]
    fn add_bits(&mut self, bits: u128) {
        self.0 = xxh3_64_with_seed(&bits.to_le_bytes(), self.0);
    }

    #[inline(never)]
    fn add_bytes(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }
}

impl FieldWriter for Digest {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        let rounded = |float: f64| {
            u128::from((float.rank() as u64).wrapping_add(1 << (ROUNDED_BITS - 1)) >> ROUNDED_BITS)
        };
        let bits = match value.into_value() {
            Value::F32(float) => rounded(float.into()),
            Value::F64(float) => rounded(float),
            _ => value.rank(),
        };
        self.add_bits(bits);
    }

    #[inline(always)]
    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, value: &[u8]) {
        self.add_bytes(value);
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        self.scalar(sum_of::<T>(value.into_iter()));
    }

    fn list<T: Record>(&mut self, items: List<'_, T>) {
        self.scalar(sum_of::<T>(items.iter()));
    }

    #[inline(always)]
    fn variant(&mut self, index: u8, _: &'static Variant, fields: impl FnOnce(&mut Self)) {
        self.scalar(index);
        fields(self);
    }
}
