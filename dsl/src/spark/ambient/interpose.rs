//! Interposes the C library functions through which Rust programs read the wall clock, the environment
//! and the system's entropy. Each forwards to the C library unless its caller is the traced thread.
//!
//! The symbols are weak, so a program's own definitions take precedence.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::{
    MAX_READS_PER_SEGMENT, STATE, State, TRACED_THREAD, Variable, Violation, get_thread_id,
};
use crate::spark::journal;
use crate::spark::worker::{PROCESS_ID_VARIABLE, Worker};

/// The executor sets these for each worker, so the driver's values must not replace them.
const WORKER_VARIABLES: [&CStr; 2] = [c"TMPDIR", c"SORTLESS_EXECUTOR"];
const ENTROPY_DEVICES: [&CStr; 2] = [c"/dev/urandom", c"/dev/random"];

#[used]
#[unsafe(link_section = ".init_array")]
static START_FIRST_SEGMENT: extern "C" fn() = start_first_segment;

/// Runs before `main`, which may read its inputs before it builds a context.
extern "C" fn start_first_segment() {
    // A worker's children inherit the variable, and have other process IDs.
    let is_worker = std::env::var(PROCESS_ID_VARIABLE) == Ok(std::process::id().to_string());
    let trace = is_worker.then(Worker::get).flatten().map(journal::read_trace);
    // The engine's own hash maps read the system's entropy once, which must not be recorded as a violation.
    _ = ahash::RandomState::new();
    {
        let mut state = STATE.lock();
        state.hash_keys = trace.as_ref().and_then(|trace| trace.hash_keys);
        state.is_replaying = trace.is_some();
    }
    TRACED_THREAD.store(get_thread_id(), Relaxed);
    _ = std::hash::RandomState::new();
    STATE.lock().main_thread = get_thread_id();
    trace.map_or_else(super::start_recording, super::start_replay);
}

/// Calls `update` if this is the traced thread, unless the call is nested in another, as it is when the
/// allocator reads the clock.
fn with_traced_state<R>(update: impl FnOnce(&mut State) -> R) -> Option<R> {
    if TRACED_THREAD.load(Relaxed) != get_thread_id() {
        return None;
    }
    STATE.try_lock().map(|mut state| update(&mut state))
}

impl State {
    fn has_capacity(&mut self) -> bool {
        let read_count = self.trace.clock_readings.len() + self.trace.variables.len();
        if read_count >= MAX_READS_PER_SEGMENT {
            self.violation.get_or_insert(Violation::TooManyReads);
        }
        read_count < MAX_READS_PER_SEGMENT
    }

    fn trace_clock(&mut self, time: &mut libc::timespec) {
        if !self.is_replaying {
            if self.has_capacity() {
                self.trace.clock_readings.push((time.tv_sec, time.tv_nsec));
            }
        } else if let Some(reading) = self.trace.clock_readings.pop() {
            (time.tv_sec, time.tv_nsec) = reading;
        } else {
            self.violation.get_or_insert(Violation::ClockReadCount);
        }
    }

    /// Returns the result of `getenv` to use in place of `value`, if it is to be replaced.
    fn trace_variable(&mut self, name: &CStr, value: Option<&CStr>) -> Option<*mut c_char> {
        if WORKER_VARIABLES.contains(&name) {
            return None;
        }
        if !self.is_replaying {
            if self.has_capacity() {
                let value = value.map(|value| value.to_bytes_with_nul().into());
                self.trace.variables.push(Variable { name: name.to_bytes().into(), value });
            }
            return None;
        }
        let variables = &mut self.trace.variables;
        let index = variables.iter().rposition(|variable| *variable.name == *name.to_bytes())?;
        // The caller may keep the pointer for the life of the process.
        let value = variables.remove(index).value.map(Box::into_raw);
        Some(value.map_or(std::ptr::null_mut(), <*mut [u8]>::cast))
    }

    /// Traces a `getrandom` call that was given `flags` and has filled `bytes`.
    fn trace_entropy(&mut self, bytes: &mut [u8], flags: c_uint) {
        match <&mut [u8; 16]>::try_from(bytes) {
            // `RandomState` asks for 16 bytes that need not be secure, once for each thread.
            Ok(bytes) if flags != 0 && self.main_thread == 0 => {
                *bytes = *self.hash_keys.get_or_insert(*bytes);
            }
            Ok(_) if flags != 0 => {}
            _ => _ = self.violation.get_or_insert(Violation::Entropy),
        }
    }
}

/// Defines `$symbol` as a weak symbol that jumps to `$hook`. In `$body`, `$result` is the result of the
/// next definition of `$symbol`, which has been called with the same arguments.
macro_rules! interpose {
    ($symbol:literal, fn $hook:ident($($argument:ident: $type:ty),*) -> $output:ty, |$result:ident| $body:block) => {
        std::arch::global_asm!(
            ".pushsection .text",
            concat!(".weak ", $symbol),
            concat!(".type ", $symbol, ", %function"),
            ".balign 16",
            concat!($symbol, ":"),
            #[cfg(target_arch = "x86_64")]
            "jmp {}",
            #[cfg(target_arch = "aarch64")]
            "b {}",
            ".popsection",
            sym $hook,
        );

        unsafe extern "C" fn $hook($($argument: $type),*) -> $output {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            let address = resolve_next(&NEXT, concat!($symbol, "\0"));
            // SAFETY: the C library defines the symbol with this signature. On these architectures a
            // variadic function takes integers and pointers as a fixed one does.
            let next: unsafe extern "C" fn($($type),*) -> $output = unsafe { std::mem::transmute(address) };
            // SAFETY: the caller's arguments are passed on unchanged.
            let $result = unsafe { next($($argument),*) };
            $body
        }
    };
}

fn resolve_next(cache: &AtomicPtr<c_void>, zero_terminated_name: &str) -> *mut c_void {
    let mut address = cache.load(Relaxed);
    if address.is_null() {
        // SAFETY: the name is a C string.
        address = unsafe { libc::dlsym(libc::RTLD_NEXT, zero_terminated_name.as_ptr().cast()) };
        assert!(!address.is_null(), "the C library has no {zero_terminated_name}");
        cache.store(address, Relaxed);
    }
    address
}

interpose!("clock_gettime", fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int, |status| {
    if status == 0 && matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE) {
        // SAFETY: the call has just written a `timespec` to `time`.
        with_traced_state(|state| state.trace_clock(unsafe { &mut *time }));
    }
    status
});

interpose!("getenv", fn getenv(name: *const c_char) -> *mut c_char, |value| {
    let replacement = with_traced_state(|state| {
        // SAFETY: `getenv` requires a C string.
        let name = unsafe { CStr::from_ptr(name) };
        // SAFETY: `getenv` returns null or a C string.
        let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) });
        state.trace_variable(name, value)
    });
    replacement.flatten().unwrap_or(value)
});

interpose!("getrandom", fn getrandom(buffer: *mut u8, capacity: usize, flags: c_uint) -> isize, |len| {
    if len > 0 {
        // SAFETY: the call has just written `len` bytes to `buffer`.
        let bytes = unsafe { std::slice::from_raw_parts_mut(buffer, len as usize) };
        with_traced_state(|state| state.trace_entropy(bytes, flags));
    }
    len
});

// getrandom 0.2, which rand 0.8 uses, makes the system call directly.
interpose!("syscall", fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long, |result| {
    if number == libc::SYS_getrandom && result > 0 {
        with_traced_state(|state| _ = state.violation.get_or_insert(Violation::Entropy));
    }
    result
});

interpose!("open64", fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int, |descriptor| {
    // SAFETY: `open` has succeeded, so `path` is a C string.
    if descriptor >= 0 && ENTROPY_DEVICES.contains(&unsafe { CStr::from_ptr(path) }) {
        with_traced_state(|state| _ = state.violation.get_or_insert(Violation::Entropy));
    }
    descriptor
});
