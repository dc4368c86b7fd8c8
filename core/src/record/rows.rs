//! Type-erased batches of borrowed rows, which let the engine be compiled once for all row types.
//!
//! Invariants:
//! 1. A `Rows<'r>` points to `len` initialised values of one type `Ref<'a, T>`, where `'a` outlives `'r`
//!    and `row_type` is `RowType::of::<T>()`. They are not mutated during `'r`.
//! 2. The first `len` slots of a `RowsBuilder<'b>` hold initialised values of type `Ref<'b, T>`, for the
//!    `T` of its `row_type`.
//! 3. `Ref<'_, T>` is `Copy`, so a bytewise copy is a valid value and nothing needs to be dropped.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use sortless_kernels::BATCH_ROWS;

use super::{Record, Ref, RowType};

/// The allocation unit of a [`RowBuffer`]. No row type may have a greater alignment.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine(MaybeUninit<[u8; 64]>);

/// A slice of borrowed rows whose type is known only at run time.
#[derive(Clone, Copy)]
pub struct Rows<'r> {
    start: *const u8,
    len: usize,
    row_type: &'static RowType,
    lifetime: PhantomData<&'r [u8]>,
}

// SAFETY: `Rows` is a shared slice of `Ref` values, which are `Sync`.
unsafe impl Send for Rows<'_> {}
// SAFETY: as above.
unsafe impl Sync for Rows<'_> {}

impl<'r> Rows<'r> {
    /// Erases the type of `rows`.
    #[inline(always)]
    pub fn new<'a: 'r, T: Record>(rows: &'r [Ref<'a, T>]) -> Self {
        let (start, len) = (rows.as_ptr().cast(), rows.len());
        Self { start, len, row_type: RowType::of::<T>(), lifetime: PhantomData }
    }

    /// An empty batch, which is valid as any row type.
    #[inline]
    pub fn empty() -> Self {
        Self::new::<()>(&[])
    }

    /// Calls `f` with the typed rows. `f` must accept any lifetime, because the rows' lifetime is erased too.
    ///
    /// # Panics
    /// If there are rows, and their type is not `T`.
    #[inline(always)]
    pub fn with<T: Record, R>(self, f: impl for<'a> FnOnce(&[Ref<'a, T>]) -> R) -> R {
        // The pointer of an empty batch is aligned only for types that pass this check.
        const { get_view_bytes::<T>() };
        let start = self.check_type(std::any::TypeId::of::<T>()).cast::<Ref<'r, T>>();
        // SAFETY: invariant 1, or the slice is empty. `f` is generic over `'a`, so it cannot observe that
        // `'r` is substituted for it.
        f(unsafe { std::slice::from_raw_parts(start, self.len) })
    }

    /// Asserts that the row type is `expected`, and returns the pointer to the first row. An empty batch
    /// matches any type, and returns a dangling pointer with the alignment of `CacheLine`.
    #[inline]
    fn check_type(self, expected: std::any::TypeId) -> *const u8 {
        if self.len == 0 {
            return std::ptr::dangling::<CacheLine>().cast();
        }
        assert!(self.row_type.id == expected, "an operator was given rows of another type");
        self.start
    }

    /// The number of rows.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The type of the rows. It is arbitrary if there are none.
    #[inline(always)]
    pub fn row_type(self) -> &'static RowType {
        self.row_type
    }

    /// The rows in `range`.
    ///
    /// # Panics
    /// If `range` is out of bounds.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "the range is out of bounds");
        let start = self.start.wrapping_add(range.start * self.row_type.view_bytes);
        Self { start, len: range.end - range.start, ..self }
    }

    /// The rows after the first `count`.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        self.slice(count..self.len)
    }

    /// Consecutive slices of at most `chunk_len` rows.
    pub fn chunks(self, chunk_len: usize) -> impl Iterator<Item = Self> {
        let starts = (0..self.len).step_by(chunk_len);
        starts.map(move |start| self.slice(start..self.len.min(start + chunk_len)))
    }
}

/// Checks that a [`RowBuffer`] can hold rows of `T`, and returns their size.
pub(super) const fn get_view_bytes<T: Record>() -> usize {
    assert!(
        align_of::<Ref<'_, T>>() <= align_of::<CacheLine>(),
        "a row is aligned to over 64 bytes"
    );
    size_of::<Ref<'_, T>>()
}

/// Reusable memory for borrowed rows of any type and lifetime.
#[derive(Default)]
pub struct RowBuffer(Vec<CacheLine>);

impl RowBuffer {
    /// Returns the start of at least `bytes` of memory, of which the first `used_bytes` are preserved.
    #[inline]
    fn reserve(&mut self, used_bytes: usize, bytes: usize) -> *mut u8 {
        if bytes > self.0.capacity() * size_of::<CacheLine>() {
            self.grow(used_bytes, bytes);
        }
        self.0.as_mut_ptr().cast()
    }

    #[cold]
    fn grow(&mut self, used_bytes: usize, bytes: usize) {
        // SAFETY: `used_bytes` were reserved before, and a `CacheLine` need not be initialised.
        unsafe { self.0.set_len(used_bytes.div_ceil(size_of::<CacheLine>())) };
        self.0.reserve(bytes.div_ceil(size_of::<CacheLine>()) - self.0.len());
    }

    /// Starts an empty list of rows of `row_type`.
    #[inline(always)]
    pub fn start(&mut self, row_type: &'static RowType) -> RowsBuilder<'_> {
        RowsBuilder { buffer: self, row_type, len: 0 }
    }

    /// Stores the first `max_len` of `rows`.
    #[inline(always)]
    pub fn collect<'b, 'a: 'b, T: Record>(
        &'b mut self,
        max_len: usize,
        rows: impl Iterator<Item = Ref<'a, T>>,
    ) -> Rows<'b> {
        let mut builder = self.start(RowType::of::<T>());
        builder.extend::<T>(max_len, rows);
        builder.finish()
    }

    /// Copies the rows at `indices`.
    ///
    /// # Panics
    /// If an index is out of bounds.
    #[inline]
    pub(crate) fn gather<'b>(
        &'b mut self,
        rows: Rows<'b>,
        indices: impl ExactSizeIterator<Item = usize>,
    ) -> Rows<'b> {
        let (row_bytes, max_len) = (rows.row_type.view_bytes, indices.len());
        let start = self.reserve(0, row_bytes.strict_mul(max_len));
        let mut len = 0;
        // A constant size turns each copy into a few moves.
        macro_rules! copy_rows {
            ($row_bytes:expr) => {
                for (slot, index) in (0..max_len).zip(indices) {
                    assert!(index < rows.len, "the index is out of bounds");
                    let source = rows.start.wrapping_add(index * $row_bytes);
                    let destination = start.wrapping_add(slot * $row_bytes);
                    // SAFETY: invariants 1 and 3. The slot was reserved, and `self` is borrowed uniquely.
                    unsafe { std::ptr::copy_nonoverlapping(source, destination, $row_bytes) };
                    len += 1;
                }
            };
        }
        match row_bytes {
            4 => copy_rows!(4),
            8 => copy_rows!(8),
            16 => copy_rows!(16),
            24 => copy_rows!(24),
            32 => copy_rows!(32),
            40 => copy_rows!(40),
            48 => copy_rows!(48),
            56 => copy_rows!(56),
            64 => copy_rows!(64),
            _ => copy_rows!(row_bytes),
        }
        Rows { start, len, ..rows }
    }
}

/// Appends rows to a [`RowBuffer`].
pub struct RowsBuilder<'b> {
    buffer: &'b mut RowBuffer,
    row_type: &'static RowType,
    len: usize,
}

impl<'b> RowsBuilder<'b> {
    /// Reserves capacity for `additional` more rows.
    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        self.reserve_slots(self.row_type.id, additional);
    }

    /// Returns the first of `count` free slots.
    #[inline]
    fn reserve_slots(&mut self, expected: std::any::TypeId, count: usize) -> *mut u8 {
        assert!(self.row_type.id == expected, "a buffer was given rows of another type");
        let used_bytes = self.len * self.row_type.view_bytes;
        let bytes = count.strict_mul(self.row_type.view_bytes).strict_add(used_bytes);
        self.buffer.reserve(used_bytes, bytes).wrapping_add(used_bytes)
    }

    /// Appends the first `max_len` of `rows`.
    ///
    /// # Panics
    /// If the builder is not for rows of `T`.
    #[inline(always)]
    pub fn extend<'a: 'b, T: Record>(
        &mut self,
        max_len: usize,
        rows: impl Iterator<Item = Ref<'a, T>>,
    ) {
        let start = self.reserve_slots(std::any::TypeId::of::<T>(), max_len);
        // SAFETY: the slots were reserved, are aligned, and may be uninitialised.
        let slots: &mut [MaybeUninit<Ref<'b, T>>] =
            unsafe { std::slice::from_raw_parts_mut(start.cast(), max_len) };
        let mut written = 0;
        for (slot, row) in slots.iter_mut().zip(rows) {
            slot.write(T::shorten(row));
            written += 1;
        }
        self.len = self.len.strict_add(written);
    }

    /// The rows that were appended.
    #[inline(always)]
    pub fn finish(self) -> Rows<'b> {
        let start = self.buffer.0.as_ptr().cast();
        Rows { start, len: self.len, row_type: self.row_type, lifetime: PhantomData }
    }
}

/// Collects up to `BATCH_ROWS` typed rows in a [`RowBuffer`], one at a time.
pub struct BatchWriter<'b, T: Record> {
    /// The first `len` are initialised.
    slots: &'b mut [MaybeUninit<Ref<'b, T>>; BATCH_ROWS],
    len: usize,
}

impl RowBuffer {
    /// Starts an empty batch.
    #[inline]
    pub fn create_writer<T: Record>(&mut self) -> BatchWriter<'_, T> {
        let start = self.reserve(0, const { get_view_bytes::<T>() * BATCH_ROWS });
        // SAFETY: the slots were reserved, are aligned, and may be uninitialised. `self` is borrowed uniquely.
        BatchWriter { slots: unsafe { &mut *start.cast() }, len: 0 }
    }
}

impl<'b, T: Record> BatchWriter<'b, T> {
    /// Appends `row`.
    ///
    /// # Panics
    /// If the batch is full.
    #[inline(always)]
    pub fn push(&mut self, row: Ref<'b, T>) {
        self.slots[self.len].write(row);
        self.len += 1;
    }

    /// The number of rows.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Removes all the rows.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// The rows that were appended.
    #[inline(always)]
    pub fn as_rows(&self) -> Rows<'_> {
        let (start, len) = (self.slots.as_ptr().cast(), self.len);
        Rows { start, len, row_type: RowType::of::<T>(), lifetime: PhantomData }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_survive_growth_slicing_and_gathering() {
        type Row = (String, u8);
        let names: Vec<String> = (0..300).map(|n| n.to_string()).collect();
        let (mut buffer, mut gathered) = (RowBuffer::default(), RowBuffer::default());
        let mut builder = buffer.start(RowType::of::<Row>());
        for chunk in names.chunks(7) {
            builder.extend::<Row>(chunk.len(), chunk.iter().map(|name| (name.as_str(), 1)));
        }
        let rows = gathered.gather(builder.finish().skip(100), [199, 0, 0].into_iter());
        rows.with::<Row, _>(|rows| assert_eq!(rows, [("299", 1), ("100", 1), ("100", 1)]));
    }

    #[test]
    fn an_empty_batch_has_every_type() {
        assert_eq!(Rows::empty().with::<u128, _>(|rows| rows.len()), 0);
    }

    #[test]
    #[should_panic = "rows of another type"]
    fn a_type_of_the_same_size_is_rejected() {
        Rows::new::<u64>(&[1]).with::<f64, _>(|rows| rows.len());
    }

    #[test]
    #[should_panic = "out of bounds"]
    fn an_index_past_the_end_is_rejected() {
        RowBuffer::default().gather(Rows::new::<u64>(&[1]), [1].into_iter());
    }
}
