//! Safe wrappers for prefetching and for run-time dispatch on the instruction set.
//!
//! Invariants:
//! 1. SSE and SSE2 are part of every x86-64 processor.
//! 2. An [`Isa`] exists only for a level whose every feature has been detected.
#![allow(unsafe_code)]

use std::sync::LazyLock;

use crate::plain::{Column, FieldKind, Parsed, TILE_ROWS, Tile};
use crate::scan::{Scan, scan_portable};
use crate::{BloomFilter, Flags, Selection};

/// The size of a cache line on the processors that we tune for.
pub const LINE_BYTES: usize = 64;

/// Prefetches `items` into the L2 cache, so that a later access does not stall on memory. L2 supports more
/// outstanding loads than L1, which made scans 15% faster.
#[inline]
pub fn prefetch<T>(items: &[T]) {
    for line in 0..size_of_val(items).div_ceil(LINE_BYTES) {
        prefetch_address(items.as_ptr().cast::<i8>().wrapping_add(line * LINE_BYTES));
    }
}

/// As [`prefetch`], for the first cache line of the item at `index`, which may be out of bounds.
#[inline(always)]
pub fn prefetch_item<T>(items: &[T], index: usize) {
    prefetch_address(items.as_ptr().wrapping_add(index).cast());
}

#[inline(always)]
fn prefetch_address(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: invariant 1. A prefetch reads nothing and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// An instruction set that this processor has. Only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa(Level);

#[derive(Clone, Copy, Debug)]
enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

impl Isa {
    /// The instruction sets that this processor supports, fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let vector = {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let avx2 = has!("avx2", "bmi1", "popcnt", "bmi2");
            let avx512 = avx2
                && has!(
                    "avx512bw",
                    "avx512cd",
                    "avx512dq",
                    "avx512vl",
                    "avx512vbmi2",
                    "avx512vpopcntdq"
                );
            [avx512.then_some(Level::Avx512), avx2.then_some(Level::Avx2)]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let vector: [Option<Level>; 0] = [];
        vector.into_iter().flatten().chain([Level::Portable]).map(Self)
    }

    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Isa> =
            LazyLock::new(|| Isa::available().next().unwrap_or(Isa(Level::Portable)));
        *BEST
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_masked_loads(self) -> bool {
        matches!(self.0, Level::Avx512)
    }

    /// See [`BloomFilter::select`].
    pub(crate) fn select_from_bloom(
        self,
        filter: &BloomFilter,
        numbers: &[u64],
        passed: &mut Selection,
    ) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx512 => unsafe { crate::bloom_x86::select_avx512(filter, numbers, passed) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx2 => unsafe { crate::bloom_x86::select_avx2(filter, numbers, passed) },
            Level::Portable => filter.select_portable(numbers, passed),
        }
    }

    /// Selects each index below `rows` whose flag equals `requested`.
    #[inline]
    pub(crate) fn list(
        self,
        flags: &Flags,
        rows: usize,
        requested: bool,
        selection: &mut Selection,
    ) {
        #[cfg(target_arch = "x86_64")]
        if let Level::Avx512 = self.0 {
            // SAFETY: invariant 2.
            return unsafe {
                crate::selection_avx512::list_flags(flags, rows, requested, selection)
            };
        }
        vectorised(
            #[inline(always)]
            || selection.select_flags_portable(flags, rows, requested),
        );
    }

    /// Parses a tile of one column.
    pub(crate) fn parse(self, column: Column<'_>, plain: FieldKind, out: &mut [Parsed; TILE_ROWS]) {
        let is_done = match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx512 => unsafe { crate::plain_avx512::parse(column, plain, out) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx2 => unsafe { crate::plain_avx2::parse(column, plain, out) },
            Level::Portable => false,
        };
        if !is_done {
            self.run(Tile(column, plain, out));
        }
    }

    /// Runs `scan` with this instruction set's operations.
    pub(crate) fn run(self, scan: impl Scan) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx512 => unsafe { crate::scan_x86::scan_avx512(scan) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: invariant 2.
            Level::Avx2 => unsafe { crate::scan_x86::scan_avx2(scan) },
            Level::Portable => scan_portable(scan),
        }
    }
}

/// Calls `f`, which is compiled for each instruction set if it is inlined.
#[inline(always)]
pub(crate) fn vectorised<R>(f: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
    fn in_avx512<R>(f: impl FnOnce() -> R) -> R {
        f()
    }
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn in_avx2<R>(f: impl FnOnce() -> R) -> R {
        f()
    }
    match Isa::best().0 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: invariant 2.
        Level::Avx512 => unsafe { in_avx512(f) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: invariant 2.
        Level::Avx2 => unsafe { in_avx2(f) },
        Level::Portable => f(),
    }
}
