//! Estimates the heap memory of an owned record from its structure.

use super::{FieldWriter, List, Record, Ref, Scalar, Variant};

/// The allocator's overhead for each allocation.
const ALLOCATION_BYTES: usize = 24;

/// Estimates the heap bytes of the owned form of `row`. Spare capacity is not counted, and may be half of a
/// buffer that has grown.
#[inline(always)]
pub fn heap_bytes<T: Record>(row: Ref<'_, T>) -> usize {
    let mut heap = Heap(0);
    if T::FIXED_BYTES.is_none() {
        T::write(row, &mut heap);
    }
    heap.0
}

struct Heap(usize);

impl FieldWriter for Heap {
    #[inline(always)]
    fn scalar<S: Scalar>(&mut self, _: S) {}

    #[inline(always)]
    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, value: &[u8]) {
        self.0 += ALLOCATION_BYTES + value.len();
    }

    #[inline(always)]
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        self.0 += value.map_or(0, heap_bytes::<T>);
    }

    #[inline]
    fn list<T: Record>(&mut self, items: List<'_, T>) {
        self.0 += ALLOCATION_BYTES + items.len() * size_of::<T>();
        if T::FIXED_BYTES.is_none() {
            self.0 += items.iter().map(heap_bytes::<T>).sum::<usize>();
        }
    }

    #[inline(always)]
    fn variant(&mut self, _: u8, _: &'static Variant, fields: impl FnOnce(&mut Self)) {
        fields(self);
    }
}
