//! Fails each I/O call of a spilling job in turn. This is a program of its own, with one test, as it
//! stands in for the C library's calls.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_long, c_void};
use std::fs;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::SeqCst};

use sortless::Context;

/// The calls that are left before one fails. None does once this is negative.
static COUNTDOWN: AtomicIsize = AtomicIsize::new(-1);
static FAULT: AtomicUsize = AtomicUsize::new(REFUSED);

/// The call fails.
const REFUSED: usize = 0;
/// A block is spilled with one bit flipped.
const FLIPPED: usize = 1;
/// A positioned read finds the file ended.
const CUT: usize = 2;

fn strikes(fault: usize) -> bool {
    FAULT.load(SeqCst) == fault && COUNTDOWN.fetch_sub(1, SeqCst) == 0
}

/// Makes a system call, unless it is the one to fail.
unsafe fn call(number: c_long, error: c_int, [a, b, c, d]: [usize; 4]) -> isize {
    if strikes(REFUSED) {
        // SAFETY: it has no requirements.
        let errno = unsafe { libc::__errno_location() };
        // SAFETY: that is this thread's own `errno`.
        unsafe { *errno = error };
        return -1;
    }
    // SAFETY: the arguments are those that the C function of this name was promised.
    unsafe { libc::syscall(number, a, b, c, d) as isize }
}

macro_rules! stand_in {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $number:ident, $error:ident, $arguments:expr $(, $first:block)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            $($first)?
            // SAFETY: the caller's promises are passed on.
            unsafe { call(libc::$number, libc::$error, $arguments) as $result }
        }
    };
}
const HERE: usize = libc::AT_FDCWD as usize;
stand_in!(read(fd: c_int, to: *mut c_void, len: usize) -> isize, SYS_read, EIO, [fd as _, to as _, len, 0]);
stand_in!(write(fd: c_int, from: *const c_void, len: usize) -> isize, SYS_write, ENOSPC, [fd as _, from as _, len, 0]);
stand_in!(fsync(fd: c_int) -> c_int, SYS_fsync, ENOSPC, [fd as _, 0, 0, 0]);
stand_in!(open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int, SYS_openat, EMFILE, [HERE, path as _, flags as _, mode as _]);
stand_in!(pread64(fd: c_int, to: *mut c_void, len: usize, at: i64) -> isize, SYS_pread64, EIO, [fd as _, to as _, len, at as _], {
    if strikes(CUT) {
        return 0;
    }
});
stand_in!(pwrite64(fd: c_int, from: *const u8, len: usize, at: i64) -> isize, SYS_pwrite64, ENOSPC, [fd as _, from as _, len, at as _], {
    if len > 0 && strikes(FLIPPED) {
        // SAFETY: the caller promised `len` bytes there.
        let flipped = unsafe { *from } ^ 1;
        // SAFETY: one byte of a local is written, which the caller takes for a short write.
        return unsafe { libc::syscall(libc::SYS_pwrite64, fd, &raw const flipped, 1usize, at) as isize };
    }
});

#[test]
fn every_fault_ends_in_the_right_answer_or_a_clean_error() {
    let directory = tempfile::tempdir().unwrap();
    let [input, output, spill] = ["in", "out", "spill"].map(|name| directory.path().join(name));
    fs::write(&input, (0..150).map(|n| format!("word{} common\n", n * n % 61)).collect::<String>())
        .unwrap();
    fs::create_dir(&spill).unwrap();
    let job = |cx: &Context| {
        let words = cx
            .lines(&input)
            .emit(|line, out| out.extend(line.split(' ').map(|word| (word, line.len()))));
        let groups = words
            .clone()
            .group_by_key()
            .order_by(|len| len)
            .map_values(|lens| lens.iter().sum::<usize>());
        let rows = words.count_by_key().join(groups).map(|row| format!("{row:?}"));
        rows.order_by_ref(|&row| row.into()).write_lines(&output)
    };
    job(&Context::new().unwrap()).unwrap();
    let right = fs::read_to_string(&output).unwrap();
    let open_files = || fs::read_dir("/proc/self/fd").unwrap().count();
    let open_before = open_files();

    let causes: [&[&str]; 3] = [
        &["No space", "Input/output", "Too many open"],
        &["it is corrupt"],
        &["it is corrupt", "it shrank"],
    ];
    for (threads, fault) in
        [1, 2].into_iter().flat_map(|threads| [REFUSED, FLIPPED, CUT].map(|fault| (threads, fault)))
    {
        let builder = Context::builder()
            .threads(threads)
            .block_bytes(200)
            .split_bytes(900)
            .memory_bytes(3000);
        let cx = builder.temp_dirs([&spill]).compress_spill(threads == 2).build().unwrap();
        FAULT.store(fault, SeqCst);
        let mut failures = 0;
        for call in 0.. {
            fs::write(&output, "old").unwrap();
            COUNTDOWN.store(call, SeqCst);
            let outcome = job(&cx);
            let was_reached = COUNTDOWN.swap(-1, SeqCst) < 0;
            let written = fs::read_to_string(&output).unwrap();
            match outcome.map_err(|error| error.to_string()) {
                Ok(()) => assert_eq!(written, right),
                Err(error) => {
                    assert!(causes[fault].iter().any(|cause| error.contains(cause)), "{error}");
                    // Only the directory is synced after the rename.
                    assert!(
                        written == "old" || (written == right && error.starts_with("cannot write")),
                        "{error}"
                    );
                    failures += 1;
                }
            }
            let files = [directory.path(), &spill]
                .map(|directory| fs::read_dir(directory).unwrap().count());
            assert_eq!(
                (cx.held_memory_bytes(), cx.held_disk_bytes(), files, open_files()),
                (0, 0, [3, 0], open_before)
            );
            if !was_reached {
                break;
            }
        }
        assert!(failures > 20, "only {failures} runs failed");
    }
}
