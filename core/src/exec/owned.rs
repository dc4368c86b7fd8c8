//! Buffers the owned values that closures return, until they are sent downstream as borrowed rows.

use sortless_kernels::BATCH_ROWS;

use super::TaskResult;
use crate::record::{Record, heap_bytes};

/// A batch is flushed once its values own this much heap memory, even if it is not full.
const MAX_HEAP_BYTES: usize = 256 << 10;

/// Up to a batch of owned values, or fewer if they are large.
pub struct OwnedBatch<T> {
    values: Vec<T>,
    heap_bytes: usize,
}

impl<T> Default for OwnedBatch<T> {
    fn default() -> Self {
        Self { values: Vec::new(), heap_bytes: 0 }
    }
}

impl<T: Record> OwnedBatch<T> {
    /// Appends `value`, and returns whether the batch should now be flushed.
    #[inline(always)]
    pub fn push(&mut self, value: T) -> bool {
        self.heap_bytes += heap_bytes::<T>(value.view());
        self.values.push(value);
        self.values.len() >= BATCH_ROWS || self.heap_bytes >= MAX_HEAP_BYTES
    }

    /// Calls `f` with the values, and drops them.
    #[inline]
    pub fn drain(&mut self, f: impl FnOnce(&[T]) -> TaskResult) -> TaskResult {
        let outcome = f(&self.values);
        self.values.clear();
        self.heap_bytes = 0;
        outcome
    }

    /// Maps each of `rows` to a value with `make`, and calls `f` with consecutive slices of rows and their
    /// values.
    #[inline]
    pub fn for_each_run<R: Copy>(
        &mut self,
        rows: &[R],
        mut make: impl FnMut(R) -> T,
        mut f: impl FnMut(&[R], &[T]) -> TaskResult,
    ) -> TaskResult {
        let mut start = 0;
        if T::FIXED_BYTES.is_some() {
            self.values.extend(rows.iter().map(|&row| make(row)));
        } else {
            for (index, &row) in rows.iter().enumerate() {
                if self.push(make(row)) && index + 1 < rows.len() {
                    self.drain(|values| f(&rows[start..=index], values))?;
                    start = index + 1;
                }
            }
        }
        self.drain(|values| f(&rows[start..], values))
    }
}
