//! A value that `main` reads from the clock, the environment or a random source, outside `once`, gives
//! the driver's result or an error.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::time::{SystemTime, UNIX_EPOCH};

use sortless::{Context, Result, Spark};

use crate::processes::{assert_prints, create_scene};

const ROW_COUNT: u64 = 100_000;
const VARIABLE: &str = "SORTLESS_TEST_VALUE";

fn read_clock() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64
}

/// Only one row in the middle depends on `value`, so no sample of the first rows can detect it.
fn get_term(row: u64, value: u64) -> u64 {
    if row == ROW_COUNT / 3 { value >> 1 } else { 0 }
}

fn assert_executors_have(cx: &Context, value: u64) -> Result<()> {
    assert_eq!(cx.range(0..ROW_COUNT).map(|row| get_term(row, value)).sum()?, value >> 1);
    Ok(())
}

pub(crate) fn every_kind_of_closure_has_the_drivers_clock(cx: &Context) {
    let now = read_clock();
    let rows = || cx.range(0..ROW_COUNT);
    let term = |row| get_term(row, now);
    let cutoff = now % ROW_COUNT;
    assert_eq!(rows().filter(|row| row < cutoff).count().unwrap(), cutoff);

    let fallible = rows().try_map(|row| u64::try_from(u128::from(term(row))));
    let stateful = rows().map_init(|| now, |now, row| get_term(row, *now));
    let folded = rows().key_by(|_| ()).reduce_by_key(|total, _| *total = now >> 1).values();
    let grouped = rows().key_by(|_| ()).group_by_key().map_values(|_| now >> 1).values();
    let sum = fallible.chain(stateful).map(u128::from).chain(folded.chain(grouped).map(u128::from));
    assert_eq!(sum.sum().unwrap(), 4 * u128::from(now >> 1));

    assert_eq!(rows().order_by(|row| row.abs_diff(cutoff)).limit(1).collect().unwrap(), [cutoff]);
    let partitioned = rows().key_by(|row| row).partition_by(2, |row| usize::from(row != cutoff));
    assert_eq!(partitioned.keys().limit(1).collect().unwrap(), [cutoff]);
}

pub(crate) fn generators_follow_the_drivers_after_diverging(cx: &Context) {
    let create_random_pair = || fastrand::u64(..) ^ RandomState::new().hash_one(());
    for _ in 0..2 {
        assert_executors_have(cx, create_random_pair()).unwrap();
        let iteration_order = HashSet::<u64>::from_iter(0..100).into_iter();
        assert_executors_have(cx, iteration_order.fold(0, |hash, n| hash.rotate_left(7) ^ n))
            .unwrap();
        // The driver and the executors now each use the generators in their own way.
        cx.once(|| Ok((0..1000).fold(0, |sum, _| sum ^ create_random_pair()))).unwrap();
        let random_rows = cx.range(0..ROW_COUNT).map(|_| RandomState::new().hash_one(()));
        let random_rows = random_rows.chain(cx.range(0..ROW_COUNT).map(|_| fastrand::u64(..)));
        assert_eq!(random_rows.distinct().count().unwrap(), 2 * ROW_COUNT);
    }
}

pub(crate) fn inputs_before_the_context_are_replayed_or_refused(cx: &Context) {
    assert_prints(cx, create_scene("ambient-replayed").env(VARIABLE, "12345"), "Ok(0)");
    for source in ["ambient-device", "ambient-getrandom", "ambient-syscall"] {
        assert_prints(cx, &mut create_scene(source), "`main` read random bytes from the system");
    }
    assert_prints(cx, &mut create_scene("ambient-unchecked"), "Ok(0)");
    assert_prints(
        cx,
        &mut create_scene("ambient-driver-only"),
        "more or less often on an executor",
    );
}

#[allow(unsafe_code)]
pub(crate) fn run_scene(scene: &str, spark: Spark) -> Result<()> {
    let mut bytes = [0u8; 8];
    let buffer = bytes.as_mut_ptr();
    match scene {
        "ambient-device" | "ambient-unchecked" => {
            std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut [0; 8]).unwrap();
        }
        // SAFETY: the buffer has eight bytes.
        "ambient-getrandom" => assert_eq!(unsafe { libc::getrandom(buffer.cast(), 8, 0) }, 8),
        "ambient-syscall" => {
            // SAFETY: the buffer has eight bytes.
            let len = unsafe { libc::syscall(libc::SYS_getrandom, buffer, 8, 0) };
            assert_eq!(len, 8);
        }
        _ => {}
    }
    let variable = std::env::var(VARIABLE).map_or(0, |text| text.parse().unwrap());
    // SAFETY: no other thread reads the environment. Spark then starts without the variable.
    unsafe { std::env::remove_var(VARIABLE) };
    let value = read_clock() ^ fastrand::u64(..) ^ RandomState::new().hash_one(()) ^ variable;

    let cx =
        Context::builder().spark(spark.check_closures(scene != "ambient-unchecked")).build()?;
    let mut is_driver = false;
    cx.once(|| Ok(std::mem::replace(&mut is_driver, true)))?;
    if is_driver && scene == "ambient-driver-only" {
        read_clock();
    }
    assert_executors_have(&cx, value)
}
