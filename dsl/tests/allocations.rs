//! Nothing is allocated for a row on its way from a line of a file, through a shuffle, to a reducer.
//! A top-n holds no more for a larger input. This is a program of its own, whose tests run one at a
//! time, as it counts every allocation of the process.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use sortless::{Context, Copyable, Record};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
static TEST_LOCK: Mutex<()> = Mutex::new(());

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        let heap_bytes = HEAP_BYTES.fetch_add(layout.size(), Relaxed) + layout.size();
        PEAK_HEAP_BYTES.fetch_max(heap_bytes, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Clone, Copy, Copyable)]
struct Reading {
    valid: bool,
    level: f64,
}

#[derive(Record)]
struct Visit {
    user: String,
    page: String,
}

#[test]
fn a_top_ten_holds_no_more_for_a_larger_input() {
    let _lock = TEST_LOCK.lock();
    let [small_bytes, large_bytes] = [100_000, 1_000_000].map(|row_count| {
        let cx = Context::builder().threads(1).build().unwrap();
        let initial_bytes = HEAP_BYTES.load(Relaxed);
        PEAK_HEAP_BYTES.store(initial_bytes, Relaxed);
        // Every row beats all those before it, which is the worst case.
        let top = cx.range(0..row_count).order_by(Reverse).map(|n| n + 1).limit(10).collect();
        assert_eq!(top.unwrap(), Vec::from_iter((row_count - 9..=row_count).rev()));
        // Candidates are on the heap, and blocks are mapped.
        PEAK_HEAP_BYTES.load(Relaxed) - initial_bytes + cx.peak_memory_bytes()
    });
    assert!(large_bytes < 1 << 20, "{large_bytes} bytes");
    assert!(large_bytes < small_bytes + (32 << 10), "{small_bytes} bytes, then {large_bytes}");
}

#[test]
fn allocations_do_not_grow_with_the_rows() {
    let _lock = TEST_LOCK.lock();
    let (cx, directory) = (
        Context::builder().threads(1).partitions(4).build().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let path = |rows: u64| directory.path().join(rows.to_string());
    let (few, many) = (100_000, 500_000);
    for rows in [few, many] {
        cx.range(0..rows)
            .map(|n| format!("user-with-a-long-name-{} /p{}", n % 50_000, n % 7))
            .write_lines(path(rows))
            .unwrap();
    }
    let visits = |rows| {
        cx.lines(path(rows)).emit(|line, out| {
            out.extend(line.split_once(' ').map(|(user, page)| VisitRef { user, page }))
        })
    };

    let copyable = |rows| {
        let readings = cx.range(0..rows).map(|n| (n % 50_000, Reading { valid: true, level: 1.0 }));
        readings
            .reduce_by_key(|all, one| all.level += one.level)
            .filter(|(_, all)| all.valid)
            .count()
    };
    let words = |rows| {
        cx.lines(path(rows)).emit(|line, out| out.extend(line.split(' '))).count_by_value().count()
    };
    let copies = |rows| {
        cx.range(0..rows)
            .emit(|n, out| out.push_copy(out.format(format_args!("{}", n % 50_000))))
            .distinct()
            .count()
    };
    let joined = |rows| {
        let by_user = |rows| visits(rows).key_by_ref(|visit| visit.user.into());
        by_user(rows).join(by_user(few)).count()
    };
    let jobs: [&dyn Fn(u64) -> sortless::Result<u64>; 4] = [&copyable, &words, &copies, &joined];
    for (number, job) in jobs.into_iter().enumerate() {
        let [for_few, for_many] = [few, many].map(|rows| {
            let before = ALLOCATIONS.load(Relaxed);
            assert!(job(rows).unwrap() >= 50_000);
            ALLOCATIONS.load(Relaxed) - before
        });
        // Lists of blocks still grow. One allocation for each batch of rows would add over 780.
        assert!(for_many < for_few + 200, "job {number}: {for_few} allocations, then {for_many}");
    }
}
