//! Faults in jobs, in programs and in executors.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use sortless::{Cancel, Context, ErrorKind, Throttle, Tuner};

use crate::files::names;
use crate::{cluster, fails_with, scratch};

fn on_an_executor() -> bool {
    std::env::var_os("SORTLESS_EXECUTOR").is_some()
}

/// True for one call in all the processes.
fn first_time(marker: &Path) -> bool {
    File::create_new(marker).is_ok()
}

pub(crate) fn errors_and_panics_reach_the_driver(cx: &Context) {
    let error = cx.range(0..9).try_map(|n| format!("{n}x").parse::<u64>()).sum().unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::User(cause) if cause.to_string() == "invalid digit found in string")
    );
    fails_with(
        cx.range(0..9).map(|n| assert!(n != 7, "seven is unlucky")).count(),
        "a task panicked: seven is unlucky",
    );
    let overflow = cx.range(0..9).map(|_| u64::MAX).sum().unwrap_err();
    assert!(matches!(overflow.kind(), ErrorKind::Overflow("u64")), "{overflow}");
    let crash = |_| -> Result<(), &str> {
        eprintln!("last words");
        std::process::exit(3)
    };
    fails_with(
        cx.range(0..1).try_map(crash).count(),
        "ended with status 3 before its task was done",
    );

    let (directory, _directory) = scratch(cx);
    let path = directory.join("ages.csv");
    let missing = cx.lines(&path).count().unwrap_err();
    assert!(
        matches!(missing.kind(), ErrorKind::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound)
    );
    cx.once(|| Ok(fs::write(&path, format!("{}old\n", "31\n".repeat(50_000)))?)).unwrap();
    let error =
        cx.csv_with::<(u8,)>(&path, sortless::Csv::new().header(false)).count().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BadRow { line: 50_001, .. }), "{error}");
}

pub(crate) fn what_cannot_run_is_refused(cx: &Context) {
    fails_with(
        cx.range(0..9).fold(|| (), |(), _| (), |(), ()| ()),
        "`fold` cannot run on Spark: its accumulator",
    );
    fails_with(cx.range(0..9).max_tasks(1).explain(), "`max_tasks` cannot run on Spark");
    fails_with(
        cx.range(0..9).map(|n| n).throttle(&Throttle::new(1)).explain(),
        "`throttle` cannot run on Spark",
    );
    fails_with(cx.items(0u64..).limit(1).explain(), "`items` cannot run on Spark");
    fails_with(cx.range(0..).count(), "give it a `limit`");
    fails_with(cx.once(|| Ok(cx.range(0..1).count()?)), "actions run one after another");
    fails_with(
        cx.range(0..1).try_map(|_| cx.range(0..1).count()).count(),
        "actions run one after another",
    );
    fails_with(
        Tuner::new("unused").run(Context::builder().spark(cluster()), |_| Ok(())),
        "the tuner cannot run on Spark",
    );
    fails_with(Context::builder().spark("local").build(), "the same master and properties");
}

pub(crate) fn another_captured_value_is_caught(cx: &Context) {
    let id = u64::from(std::process::id());
    let ids = |cx: &Context, id: u64| {
        cx.range(0..9).key_by(|n| n).sum_by_key().map(move |_| id).label("tag").distinct().count()
    };
    fails_with(ids(cx, id), "`map \"tag\"` gives other rows on an executor than on the driver");
    assert_eq!(ids(cx, cx.once(|| Ok(id)).unwrap()).unwrap(), 1);
    assert_eq!(cx.range(0..9).map(|_| fastrand::u64(..)).distinct().count().unwrap(), 9);
    ids(&Context::builder().spark(cluster().check_closures(false)).build().unwrap(), id).unwrap();
}

pub(crate) fn another_file_is_caught(cx: &Context) {
    let (directory, _directory) = scratch(cx);
    let path = directory.join("lines");
    cx.once(|| Ok(fs::write(&path, "as listed")?)).unwrap();
    // The file is listed, and then the other side runs, as it is shared.
    let other =
        cx.range(0..1).try_map(|_| fs::write(&path, "changed since").map(|()| String::new()));
    let _shared = other.clone();
    fails_with(
        cx.lines(&path).chain(other).count(),
        "its size or its time is not what the driver saw",
    );
}

pub(crate) fn a_cancel_stops_the_tasks(cx: &Context) {
    let ((directory, _directory), cancel) = (scratch(cx), Cancel::new());
    let (marker, signal) = (directory.join("running"), cancel.clone());
    let running = marker.clone();
    let watch = move || {
        while !running.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        signal.cancel();
    };
    cx.once(|| Ok(std::thread::Builder::new().spawn(watch).map(drop)?)).unwrap();
    let for_ever = |_| File::create(&marker).map(|_| std::thread::sleep(Duration::from_secs(3600)));
    let error = cx.range(0..2).try_map(for_ever).cancel_on(&cancel).count().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Cancelled));
    assert_eq!(cx.range(0..2).count().unwrap(), 2, "the executors are free again");

    let cancel = Cancel::new();
    let rows = cx.range(0..1000).filter(|n| {
        if n == 900 {
            cancel.cancel();
        }
        true
    });
    assert!(matches!(rows.cancel_on(&cancel).count().unwrap_err().kind(), ErrorKind::Cancelled));
}

pub(crate) fn a_retried_task_is_committed_and_counted_once(cx: &Context) {
    let ((directory, _directory), seen) = (scratch(cx), cx.counter("seen"));
    let rows = cx.range(0..100_000).try_map(|n| {
        seen.add(1);
        if n == 99_999 && first_time(&directory.join("failed")) {
            Err("once")
        } else {
            Ok(n.to_string())
        }
    });
    rows.write_lines(directory.join("out/")).unwrap();
    assert_eq!((names(cx, &directory), seen.get()), (vec!["failed".into(), "out".into()], 100_000));
    let numbers =
        cx.lines(directory.join("out")).try_map(|line| line.parse::<u64>()).collect().unwrap();
    assert!(numbers.into_iter().eq(0..100_000));
}

/// Kills the executor of the first task that calls this, while others are still to fetch from it.
fn kill_an_executor(directory: &Path) -> std::io::Result<()> {
    if on_an_executor() && first_time(&directory.join("killed")) {
        let executor = std::os::unix::process::parent_id().to_string();
        std::process::Command::new("sh").args(["-c", "kill -9 $0", &executor]).status()?;
        std::thread::sleep(Duration::from_secs(60));
    }
    Ok(())
}

/// A context of many tasks, once both executors are up.
fn with_both_executors(directory: &Path) -> Context {
    let meet = |n: u64| {
        File::create(directory.join(format!("here-{n}")))?;
        while !directory.join(format!("here-{}", 1 - n)).exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::io::Result::Ok(())
    };
    let pair = Context::builder().spark(cluster().task_input_bytes(8)).build().unwrap();
    assert_eq!(pair.range(0..2).try_map(meet).count().unwrap(), 2);
    Context::builder().spark(cluster().task_input_bytes(100_000)).partitions(8).build().unwrap()
}

pub(crate) fn a_killed_executors_maps_are_recomputed(cx: &Context) {
    let (directory, _directory) = scratch(cx);
    let cx = with_both_executors(&directory);
    let (mapped, reduced, log) =
        (cx.counter("mapped"), cx.counter("reduced"), directory.join("maps"));
    let rows = cx.range(0..100_000).try_map(|n| {
        mapped.add(1);
        if n % 12_500 == 0 {
            File::options().create(true).append(true).open(&log)?.write_all(b".")?;
        }
        std::io::Result::Ok((n % 1000, n as f64 / 3.0))
    });
    // These are kept by one action and lost in the next, whose sort then cuts them at floats.
    let sums = rows.sum_by_key();
    assert_eq!(sums.clone().count().unwrap(), 1000);
    let by_sum = sums.order_by(|(_, sum)| sum).try_map(|(key, _)| {
        reduced.add(1);
        kill_an_executor(&directory).map(|()| key)
    });
    assert!(by_sum.collect().unwrap().into_iter().eq(0..1000));
    assert_eq!((mapped.get(), reduced.get()), (100_000, 1000));
    assert!(cx.once(|| Ok(fs::read(&log)?.len())).unwrap() > 8, "some of the eight maps ran again");
}

pub(crate) fn a_map_that_changes_when_recomputed_is_caught(cx: &Context) {
    let (directory, _directory) = scratch(cx);
    let cx = with_both_executors(&directory);
    let tagged = cx.range(0..100_000).map(|n| (fastrand::f64(), n));
    assert_eq!(tagged.clone().count().unwrap(), 100_000);
    // A limit tries a failed wave again, which must not make this go away.
    let some =
        tagged.clone().try_map(|(_, n)| kill_an_executor(&directory).map(|()| n)).limit(99_999);
    fails_with(some.count(), "Spark ran a lost task again, and it gave other rows");
    fails_with(tagged.count(), "Spark ran a lost task again");
}
