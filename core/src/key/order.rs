//! The order-preserving encoding of keys ("ordered bytes"): comparing the bytes compares the keys.
//!
//! ```text
//! scalar          its rank, big-endian
//! string, bytes   seven bytes and an 8, while more follow; then the rest, padded to seven, and their number
//! option, enum    the variant's number, then its fields
//! list            1 and the item, for each item, then 0
//! reverse         the value with every bit flipped
//! ```
//!
//! The encoding is prefix-free, so the fields of a tuple are simply concatenated.

use std::cell::Cell;
use std::cmp::Ordering;

use sortless_kernels::{Prefix, load_string};

use super::Key;
use crate::record::{FieldWriter, Form, List, Record, Ref, Scalar, Variant};

/// Extracts the key by which rows of `T` are sorted.
pub trait SortKey<T: Record>: Sync {
    /// The key's type.
    type Key: Key;

    /// Calls `f` with the key of `row`.
    fn with_key<R>(&self, row: Ref<'_, T>, f: impl FnOnce(Ref<'_, Self::Key>) -> R) -> R;

    /// Whether [`SortKey::prefix`] alone decides the order.
    #[inline(always)]
    fn key_fits_prefix(&self) -> bool {
        key_fits_prefix::<Self::Key>()
    }

    /// The first eight ordered bytes of the row's key.
    #[inline(always)]
    fn prefix(&self, row: Ref<'_, T>) -> u64 {
        self.with_key(row, prefix::<Self::Key, u64>)
    }

    /// The first `size_of::<P>()` ordered bytes of the row's key.
    #[inline(always)]
    fn prefix_as<P: Prefix>(&self, row: Ref<'_, T>) -> P {
        self.with_key(row, prefix::<Self::Key, P>)
    }

    /// Appends all the ordered bytes of the row's key.
    #[inline(always)]
    fn append(&self, row: Ref<'_, T>, out: &mut Vec<u8>) {
        self.with_key(row, |key| append_ordered::<Self::Key>(key, out));
    }

    /// The order of two rows.
    #[inline(always)]
    fn compare(&self, a: Ref<'_, T>, b: Ref<'_, T>) -> Ordering {
        self.with_key(a, |a| self.with_key(b, |b| compare::<Self::Key>(a, b)))
    }
}

/// A sort key under which all rows are equal.
pub struct Unordered;

impl<T: Record> SortKey<T> for Unordered {
    type Key = ();

    #[inline(always)]
    fn with_key<R>(&self, _: Ref<'_, T>, f: impl FnOnce(()) -> R) -> R {
        f(())
    }
}

/// Sorts pairs by a sort key of their value.
pub struct ByValue<S>(pub std::sync::Arc<S>);

impl<K: Record, V: Record, S: SortKey<V> + Send> SortKey<(K, V)> for ByValue<S> {
    type Key = S::Key;

    #[inline(always)]
    fn with_key<R>(&self, row: Ref<'_, (K, V)>, f: impl FnOnce(Ref<'_, S::Key>) -> R) -> R {
        self.0.with_key(row.1, f)
    }
}

/// Sorts pairs by their key.
pub struct ByKey;

impl<K: Key, V: Record> SortKey<(K, V)> for ByKey {
    type Key = K;

    #[inline(always)]
    fn with_key<R>(&self, row: Ref<'_, (K, V)>, f: impl FnOnce(Ref<'_, K>) -> R) -> R {
        f(row.0)
    }
}

pub(crate) const fn key_fits_prefix<K: Key>() -> bool {
    matches!(K::FIXED_BYTES, Some(0..=8))
}

#[inline(always)]
fn prefix<K: Key, P: Prefix>(key: Ref<'_, K>) -> P {
    let mut writer =
        OrderWriter { out: Leading { bits: 0, len: 0, kept: size_of::<P>() }, flip: 0 };
    K::write(key, &mut writer);
    P::leading(writer.out.bits)
}

#[inline(always)]
fn append_ordered<K: Key>(key: Ref<'_, K>, out: &mut Vec<u8>) {
    K::write(key, &mut OrderWriter { out, flip: 0 });
}

/// The order of two keys.
#[inline(always)]
pub(crate) fn compare<K: Key>(a: Ref<'_, K>, b: Ref<'_, K>) -> Ordering {
    thread_local!(static BYTES: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let by_prefix = prefix::<K, u64>(a).cmp(&prefix::<K, u64>(b));
    if key_fits_prefix::<K>() || by_prefix.is_ne() {
        return by_prefix;
    }
    let mut bytes = BYTES.take();
    bytes.clear();
    append_ordered::<K>(a, &mut bytes);
    let middle = bytes.len();
    append_ordered::<K>(b, &mut bytes);
    let order = bytes[..middle].cmp(&bytes[middle..]);
    BYTES.set(bytes);
    order
}

/// A destination for ordered bytes.
trait OrderedOutput {
    /// Writes the first `len` bytes of the big-endian `word`. Its other bytes must be zero.
    fn put(&mut self, word: u64, len: usize);

    /// The remaining capacity in bytes. Any further bytes are discarded.
    fn room(&self) -> usize;
}

impl OrderedOutput for &mut Vec<u8> {
    #[inline(always)]
    fn put(&mut self, word: u64, len: usize) {
        self.extend_from_slice(&word.to_be_bytes()[..len]);
    }

    #[inline(always)]
    fn room(&self) -> usize {
        usize::MAX
    }
}

/// Keeps the first `kept` bytes.
struct Leading {
    bits: u128,
    len: usize,
    kept: usize,
}

impl OrderedOutput for Leading {
    #[inline(always)]
    fn put(&mut self, word: u64, len: usize) {
        if self.room() > 0 {
            self.bits |= u128::from(word) << 64 >> (8 * self.len);
            self.len += len;
        }
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.kept.saturating_sub(self.len)
    }
}

struct OrderWriter<O> {
    out: O,
    flip: u64,
}

impl<O: OrderedOutput> OrderWriter<O> {
    /// Writes the low `len` bytes of `bits`.
    #[inline(always)]
    fn put(&mut self, bits: u64, len: usize) {
        self.out.put((bits ^ self.flip) << (64 - 8 * len), len);
    }
}

impl<O: OrderedOutput> FieldWriter for OrderWriter<O> {
    const FORM: Form = Form::Ordered;

    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, value: S) {
        let (rank, len) = (value.rank(), size_of::<S::Bits>());
        if len > 8 {
            self.put((rank >> 64) as u64, len - 8);
        }
        self.put(rank as u64, len.min(8));
    }

    #[inline(always)]
    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, mut value: &[u8]) {
        // If at most one more word is kept, it can be computed without branching on the length.
        if self.out.room() <= 8 {
            let seven = (load_string(value) as u64).swap_bytes() & !0xff;
            return self.put(seven | value.len().min(8) as u64, 8);
        }
        while let Some(&word) = value.first_chunk()
            && self.out.room() > 0
        {
            self.put(u64::from_be_bytes(word) & !0xff | 8, 8);
            value = &value[7..];
        }
        self.put((load_string(value) as u64).swap_bytes() | value.len() as u64, 8);
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        self.scalar(value.is_some());
        if let Some(value) = value {
            T::write(value, self);
        }
    }

    fn list<T: Record>(&mut self, items: List<'_, T>) {
        for item in items {
            if self.out.room() == 0 {
                return;
            }
            self.option::<T>(Some(item));
        }
        self.option::<T>(None);
    }

    #[inline(always)]
    fn variant(&mut self, index: u8, _: &'static Variant, fields: impl FnOnce(&mut Self)) {
        self.scalar(index);
        fields(self);
    }

    #[inline(always)]
    fn reverse<T: Record>(&mut self, value: Ref<'_, T>) {
        self.flip = !self.flip;
        T::write(value, self);
        self.flip = !self.flip;
    }
}
