//! Builds batches in typed code, and passes them to an erased [`BatchSink`].

use sortless_kernels::{BATCH_ROWS, prefetch};

use super::{BatchSink, TaskResult};
use crate::record::{Record, Ref, RowBuffer, Rows, view_in_place};

/// The target batch size for rows that are not in the CPU cache. A later batch is prefetched while one is
/// processed. The CPU can have about this many bytes of loads in flight, so a full batch would stall,
/// whereas this size overlaps with downstream work. 8 KiB was a fifth slower on a small group-by.
const UNCACHED_BATCH_BYTES: usize = 2 << 10;
pub(crate) const PREFETCH_BATCHES: usize = 4;

/// The batch length for uncached rows of `row_bytes` each.
#[inline(always)]
pub(crate) fn get_uncached_batch_len(row_bytes: usize) -> usize {
    (UNCACHED_BATCH_BYTES / row_bytes.max(1)).clamp(BATCH_ROWS / 8, BATCH_ROWS)
}

impl RowBuffer {
    /// Sends `rows` to `sink` in full batches, followed by a final batch that may be empty.
    #[inline]
    pub fn send_all<'a, T: Record>(
        &mut self,
        mut rows: impl Iterator<Item = Ref<'a, T>>,
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        loop {
            let batch = self.collect::<T>(BATCH_ROWS, rows.by_ref());
            sink(batch)?;
            if batch.len() < BATCH_ROWS {
                return Ok(());
            }
        }
    }

    /// Sends views of `values` to `sink` as one batch.
    #[inline]
    pub fn send_views<T: Record>(&mut self, values: &[T], sink: &mut BatchSink<'_>) -> TaskResult {
        sink(match view_in_place(values) {
            Some(rows) => Rows::new::<T>(rows),
            None => self.collect::<T>(values.len(), values.iter().map(T::view)),
        })
    }

    /// Sends views of `values` to `sink` in small batches, with prefetching. For slices that are not in
    /// cache.
    pub fn stream_views<T: Record>(
        &mut self,
        mut values: &[T],
        sink: &mut BatchSink<'_>,
    ) -> TaskResult {
        let stretch_len = get_uncached_batch_len(size_of::<T>());
        while !values.is_empty() {
            let ahead = values.get(PREFETCH_BATCHES * stretch_len..).unwrap_or_default();
            prefetch(&ahead[..stretch_len.min(ahead.len())]);
            let stretch;
            (stretch, values) = values.split_at(stretch_len.min(values.len()));
            self.send_views(stretch, sink)?;
        }
        Ok(())
    }
}

/// A growable list of borrowed rows whose allocation is reused for rows of other lifetimes.
pub struct Batch<T: Record>(Vec<Ref<'static, T>>);

impl<T: Record> Default for Batch<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Record> Batch<T> {
    /// Calls `f` with an empty list for rows of any lifetime.
    #[inline]
    pub fn with<'a, R>(&mut self, f: impl FnOnce(&mut Vec<Ref<'a, T>>) -> R) -> R {
        let mut rows = self.take();
        let result = f(&mut rows);
        self.put_back(rows);
        result
    }

    /// Takes the empty list. Return it with [`Batch::put_back`].
    #[inline]
    pub fn take<'a>(&mut self) -> Vec<Ref<'a, T>> {
        recycle(std::mem::take(&mut self.0))
    }

    /// Stores the allocation of `rows` for reuse.
    #[inline]
    pub fn put_back(&mut self, rows: Vec<Ref<'_, T>>) {
        self.0 = recycle(rows);
    }
}

/// Empties `vec` and changes its item type. The standard library collects in place when the two
/// types have one layout, so this keeps the allocation. The allocation tests verify that.
#[inline(always)]
fn recycle<A, B>(mut vec: Vec<A>) -> Vec<B> {
    vec.clear();
    vec.into_iter().map(|_| unreachable!("the list is empty")).collect()
}
