//! Allocates buffers from slabs: anonymous mappings backed by huge pages.
//!
//! Invariants:
//! 1. A `Slot` points at `len` initialized bytes of a slab, and no other slot covers any of them.
//! 2. A `Slot` keeps its slab mapped.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use crate::{ErrorKind, Result};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The size of each mapping. Only the pages that are touched use physical memory.
const SLAB_BYTES: usize = 64 << 20;

/// The current slab, and the offset of its unallocated part.
#[derive(Default)]
pub(super) struct Slabs(Option<(Arc<MmapRaw>, usize)>);

impl Slabs {
    /// Allocates a new slot of `len` bytes, and maps a new slab if the current one is full.
    pub(super) fn cut(&mut self, len: usize) -> Result<Slot> {
        let (slab, fresh) = match &mut self.0 {
            Some(open) if open.1 + len <= open.0.len() => open,
            full => {
                let slab = MmapOptions::new().len(SLAB_BYTES.max(len) + HUGE_PAGE_BYTES).map_anon();
                let mut slab =
                    slab.map_err(|cause| ErrorKind::Resource { what: "memory", cause })?;
                advise_huge_pages(&mut slab);
                let first_page = slab.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
                full.insert((Arc::new(slab.into()), first_page))
            }
        };
        let start = slab.as_mut_ptr().wrapping_add(std::mem::replace(fresh, *fresh + len));
        Ok(Slot {
            start: NonNull::new(start).expect("a mapping is not at address zero"),
            len,
            slab: Arc::clone(slab),
        })
    }
}

/// An exclusively owned range of a slab, like a `Box<[u8]>`.
pub(super) struct Slot {
    start: NonNull<u8>,
    len: usize,
    slab: Arc<MmapRaw>,
}

// SAFETY: by invariant 1 a slot has exclusive access to its bytes.
unsafe impl Send for Slot {}
// SAFETY: as above; a shared slot gives only shared access.
unsafe impl Sync for Slot {}

impl Slot {
    /// Returns the slot's whole pages to the OS. They read as zeros afterwards.
    pub(super) fn release(&mut self) {
        let page = rustix::param::page_size();
        let skipped = self.start.addr().get().wrapping_neg() % page;
        let (start, len) = (
            self.start.as_ptr().wrapping_add(skipped),
            self.len.saturating_sub(skipped) / page * page,
        );
        // SAFETY: by invariant 1 and `&mut self` those pages are not aliased, and they stay mapped.
        unsafe { libc::madvise(start.cast(), len, libc::MADV_DONTNEED) };
    }
}

/// Frees the memory of `slots`. A slab that has no other slots is unmapped. In any other slab the slots'
/// pages are released, and those slots are returned for reuse.
pub(super) fn release_slots(mut slots: Vec<Slot>) -> Vec<Slot> {
    slots.sort_unstable_by_key(|slot| slot.start);
    let mut retained = Vec::new();
    while let Some(last) = slots.last() {
        let start = slots.partition_point(|slot| slot.slab.as_ptr() < last.slab.as_ptr());
        let is_slab_unused = Arc::strong_count(&last.slab) == slots.len() - start;
        let mut slab_slots = slots.split_off(start);
        if !is_slab_unused {
            slab_slots.iter_mut().for_each(Slot::release);
            retained.append(&mut slab_slots);
        }
    }
    retained
}

impl Deref for Slot {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: invariants 1 and 2 make the bytes valid, and `&self` rules out a writer.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Slot {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: invariants 1 and 2 make the bytes valid, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// Advises the kernel to back `memory` with huge pages, so one page fault replaces 512. It may be ignored.
pub(super) fn advise_huge_pages<T>(memory: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        let start = memory.as_mut_ptr().cast::<u8>();
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE_BYTES;
        let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if len > 0 {
            // SAFETY: the range lies inside `memory`, and this advice changes no byte of it.
            unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = memory;
}
