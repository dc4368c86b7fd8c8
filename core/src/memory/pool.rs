//! A pool of fixed-size buffers, and the memory accounting that decides when blocks must spill.
//!
//! Page faults on fresh memory are a shuffle's largest cost, so dropped buffers return to the pool. They
//! are reused in LIFO order, as the last one is the most likely to be in the CPU cache. Each thread has a
//! small `ThreadCache` of free buffers, so it seldom takes the shared lock.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::shard_index::shard_index;
use super::slab::{Slabs, Slot, release_slots};
use super::spill::DiskManager;
use crate::{Budget, Config, ErrorKind, Result};

/// A handle to the shared block allocator, which charges allocations to one job's account. Pooled memory
/// stays allocated until the last account is dropped.
#[derive(Clone)]
pub struct Pool(Arc<Account>);

struct Account {
    shared: Arc<Shared>,
    held_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

impl Deref for Account {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}

struct Shared {
    buffer_bytes: usize,
    budget: Budget,
    state: Mutex<State>,
    /// Free slots that `State` counts as leased. They are refilled and drained up to `thread_cache_slots` at a
    /// time.
    thread_caches: Box<[ThreadCache]>,
    thread_cache_slots: usize,
    /// The spill threshold: an account that holds at least this many bytes must spill.
    spill_threshold_bytes: AtomicUsize,
    /// The number of jobs that are waiting for a reservation.
    waiting: AtomicUsize,
    disk: DiskManager,
}

#[derive(Default)]
struct State {
    free: Vec<Slot>,
    slabs: Slabs,
    leased_bytes: usize,
    /// The part of `leased_bytes` that is in heap allocations (`Memory::Own`) rather than slots.
    own_bytes: usize,
    reserved_bytes: usize,
    peak_bytes: usize,
}

/// One thread's free slots, aligned to avoid false sharing.
#[derive(Default)]
#[repr(align(128))]
struct ThreadCache(Mutex<Vec<Slot>>);

impl Pool {
    pub(crate) fn new(config: &Config, budget: Budget) -> Self {
        let (state, waiting) = Default::default();
        Self::account_in(Arc::new(Shared {
            buffer_bytes: config.block_bytes,
            budget,
            state,
            thread_caches: (0..budget.threads()).map(|_| ThreadCache::default()).collect(),
            thread_cache_slots: budget.thread_cache_blocks(),
            spill_threshold_bytes: AtomicUsize::new(usize::MAX),
            waiting,
            disk: DiskManager::new(config),
        }))
    }

    fn account_in(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Account { shared, held_bytes: 0.into(), peak_bytes: 0.into() }))
    }

    /// A handle to the same pool, with a new, empty account.
    pub(crate) fn new_account(&self) -> Self {
        Self::account_in(Arc::clone(&self.0.shared))
    }

    /// The bytes in this account's buffers.
    pub(crate) fn held_bytes(&self) -> usize {
        self.0.held_bytes.load(Relaxed)
    }

    /// The peak size of this account's buffers.
    pub fn peak_held_bytes(&self) -> usize {
        self.0.peak_bytes.load(Relaxed)
    }

    fn buffer(&self, memory: Memory) -> Buffer {
        let buffer = Buffer { memory, pool: self.clone() };
        self.0
            .peak_bytes
            .fetch_max(self.0.held_bytes.fetch_add(buffer.len(), Relaxed) + buffer.len(), Relaxed);
        buffer
    }

    /// Reserves `bytes` of the block budget for a task's own use. Returns `None` if all reservations
    /// together would exceed `Budget::declared_bytes`.
    pub(crate) fn reserve(&self, bytes: usize) -> Option<Reservation<'_>> {
        let (Shared { budget, buffer_bytes, .. }, reservation) =
            (&*self.0.shared, || Reservation(self, bytes));
        let take = |state: &mut State| {
            state.reserved_bytes =
                Some(state.reserved_bytes + bytes).filter(|&all| all <= budget.declared_bytes())?;
            // Release the pages of the least recently used free slots that no longer fit in the budget.
            let capacity = budget
                .block_budget_bytes()
                .saturating_sub(state.reserved_bytes + state.leased_bytes);
            let excess = state.free.len().saturating_sub(capacity / buffer_bytes);
            state.free[..excess].iter_mut().for_each(Slot::release);
            Some(())
        };
        (bytes == 0 || self.account(take).is_some()).then(reservation)
    }

    /// Signals to other jobs that this job is waiting for a reservation, until the guard is dropped.
    pub(crate) fn wait_for_memory(&self) -> impl Drop {
        struct Waiting<'w>(&'w AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.0.waiting.fetch_add(1, Relaxed);
        Waiting(&self.0.waiting)
    }

    pub(crate) fn is_memory_awaited(&self) -> bool {
        self.0.waiting.load(Relaxed) > 0
    }

    /// Whether this account is under memory pressure, and must spill the blocks that it buffers.
    #[inline]
    pub(crate) fn is_under_pressure(&self) -> bool {
        self.held_bytes() >= self.0.spill_threshold_bytes.load(Relaxed)
    }

    /// Whether complete block lists must spill: under memory pressure, or when only the memory that is set
    /// aside for shuffles remains and this account holds more than 1/64 of the block budget.
    pub(super) fn must_spill_materialized(&self) -> bool {
        let (budget, leased) = (self.0.budget, self.0.state.lock().leased_bytes);
        self.is_under_pressure()
            || (leased > budget.materialized_budget_bytes()
                && self.held_bytes() > budget.block_budget_bytes() / 64)
    }

    /// The current and the peak number of spilled bytes.
    pub fn spilled_bytes(&self) -> (u64, u64) {
        self.0.disk.usage()
    }

    pub(super) fn disk(&self) -> &DiskManager {
        &self.0.disk
    }

    /// Returns `RowTooLarge` if a row of `bytes` exceeds the row size limit.
    pub(crate) fn check_row_size(&self, bytes: usize) -> Result<()> {
        let limit = self.0.budget.row_bytes().max(self.0.buffer_bytes);
        if bytes > limit { Err(ErrorKind::RowTooLarge { bytes, limit }.into()) } else { Ok(()) }
    }

    /// Applies `change` to the shared state, and recomputes the spill threshold `spill_threshold_bytes`.
    fn account<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.0.state.lock();
        let result = change(&mut state);
        let limit = self.0.budget.block_budget_bytes() - state.reserved_bytes;
        state.peak_bytes = state.peak_bytes.max(state.leased_bytes);
        // Free slots are still resident, and cannot be reused for a buffer of another size.
        let touched = state.leased_bytes + state.free.len() * self.0.buffer_bytes;
        let is_under_pressure =
            state.leased_bytes > limit || (touched > limit && state.own_bytes > limit / 8);
        // The last 1/16 of the limit is for jobs that hold little memory, so a large job cannot starve
        // them.
        let is_nearly_short = state.leased_bytes > limit - limit / 16;
        let spill_threshold_bytes = if is_under_pressure {
            0
        } else if is_nearly_short {
            limit / 4
        } else {
            usize::MAX
        };
        self.0.spill_threshold_bytes.store(spill_threshold_bytes, Relaxed);
        result
    }

    fn own(&self, bytes: Box<[u8]>) -> Buffer {
        self.account(|state| {
            (state.leased_bytes, state.own_bytes) =
                (state.leased_bytes + bytes.len(), state.own_bytes + bytes.len())
        });
        self.buffer(Memory::Own(bytes))
    }

    /// The total size of the buffers that are in use, over all accounts.
    pub fn leased_bytes(&self) -> usize {
        let shelved: usize =
            self.0.thread_caches.iter().map(|thread_cache| thread_cache.0.lock().len()).sum();
        self.0.state.lock().leased_bytes.saturating_sub(shelved * self.0.buffer_bytes)
    }

    /// The peak of [`Pool::leased_bytes`], including the few free buffers in thread caches.
    pub fn peak_bytes(&self) -> usize {
        self.0.state.lock().peak_bytes
    }

    /// A buffer of at least `min_bytes`, holding arbitrary bytes.
    pub(super) fn lease(&self, min_bytes: usize) -> Result<Buffer> {
        let buffer_bytes = self.0.buffer_bytes;
        if min_bytes > buffer_bytes {
            return Ok(self.own(vec![0; min_bytes].into()));
        }
        let mut thread_cache = self.thread_cache().lock();
        if thread_cache.is_empty() {
            self.account(|state| {
                // A small job refills one slot at a time, so that it is charged only for what it uses.
                let in_use = state.leased_bytes / buffer_bytes / self.0.thread_caches.len();
                (0..(in_use / 16).clamp(1, self.0.thread_cache_slots)).try_for_each(|_| {
                    thread_cache
                        .push(state.free.pop().map_or_else(|| state.slabs.cut(buffer_bytes), Ok)?);
                    state.leased_bytes += buffer_bytes;
                    Ok::<_, crate::Error>(())
                })
            })?;
            thread_cache.reverse();
        }
        Ok(self.buffer(Memory::Pooled(thread_cache.pop().expect("the thread cache was refilled"))))
    }

    pub(super) fn get_free_bytes(&self) -> usize {
        self.0.state.lock().free.len() * self.0.buffer_bytes
    }

    /// Returns the memory of all free buffers to the operating system.
    pub(super) fn release_free_memory(&self) {
        let cached: Vec<Slot> = self
            .0
            .thread_caches
            .iter()
            .flat_map(|cache| std::mem::take(&mut *cache.0.lock()))
            .collect();
        let free = self.account(|state| {
            state.leased_bytes -= cached.len() * self.0.buffer_bytes;
            state.free.extend(cached);
            state.slabs = Slabs::default();
            std::mem::take(&mut state.free)
        });
        let retained = release_slots(free);
        self.account(|state| state.free.extend(retained));
    }

    fn return_buffer(&self, slot: Slot) {
        let (mut thread_cache, slots) = (self.thread_cache().lock(), self.0.thread_cache_slots);
        thread_cache.push(slot);
        if thread_cache.len() >= 2 * slots - 1 {
            self.account(|state| {
                state.free.extend(thread_cache.drain(..slots));
                state.leased_bytes -= slots * self.0.buffer_bytes;
            });
        }
    }

    fn thread_cache(&self) -> &Mutex<Vec<Slot>> {
        &self.0.thread_caches[shard_index(self.0.thread_caches.len())].0
    }
}

/// Memory that a task has reserved from the block budget. It is released on drop.
pub(crate) struct Reservation<'p>(&'p Pool, usize);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.1 > 0 {
            self.0.account(|state| state.reserved_bytes -= self.1);
        }
    }
}

/// A buffer that is leased from a [`Pool`].
pub(super) struct Buffer {
    memory: Memory,
    pool: Pool,
}

impl Buffer {
    /// Copies the first `len` bytes to a new, exact-size buffer.
    pub(super) fn copy_front(&self, len: usize) -> Self {
        self.pool.own(self[..len].into())
    }
}

enum Memory {
    Pooled(Slot),
    /// For rows that are far larger or smaller than a pooled buffer.
    Own(Box<[u8]>),
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Pooled(slot) => slot,
            Memory::Own(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Pooled(slot) => slot,
            Memory::Own(bytes) => bytes,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.0.held_bytes.fetch_sub(self.len(), Relaxed);
        match std::mem::replace(&mut self.memory, Memory::Own(Box::default())) {
            Memory::Pooled(slot) => self.pool.return_buffer(slot),
            Memory::Own(bytes) => self.pool.account(|state| {
                state.leased_bytes -= bytes.len();
                state.own_bytes -= bytes.len();
            }),
        }
    }
}
