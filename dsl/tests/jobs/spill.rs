//! Jobs on more rows than the budget holds. `budget.rs` measures the process, and `faults.rs` breaks
//! the disk.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use sortless::{Context, ContextBuilder, Dataset, ErrorKind};
use tempfile::tempdir;

use crate::files::names_in;

const BUDGET: usize = 64 << 10;

fn small() -> ContextBuilder {
    Context::builder().threads(3).block_bytes(256).split_bytes(4000).memory_bytes(BUDGET)
}

#[test]
fn a_key_of_ten_times_the_budget_finishes_in_every_kind_of_join() {
    // Several threads share the key among them, and one streams it.
    [Context::builder().block_bytes(256).memory_bytes(BUDGET).threads(1), small()]
        .into_iter()
        .for_each(joins_a_huge_key);
}

fn joins_a_huge_key(builder: ContextBuilder) {
    let (cx, rows) = (builder.build().unwrap(), 10 * BUDGET as u64 / 16);
    let hot = || cx.range(0..rows).key_by(|_| 0u64);
    // The other side is the larger, so it is the hot one that must be indexed.
    for matches in [0, 2] {
        let other = || cx.range(0..2 * rows).key_by(move |n| if n < matches { 0 } else { n + 1 });
        let (pairs, hot_alone, other_alone) =
            (matches * rows, if matches == 0 { rows } else { 0 }, 2 * rows - matches);
        let counts = [
            (hot().join(other()).count(), pairs),
            (hot().left_join(other()).count(), pairs + hot_alone),
            (hot().right_join(other()).count(), pairs + other_alone),
            (hot().full_join(other()).count(), pairs + hot_alone + other_alone),
            (hot().semi_join(other()).count(), rows - hot_alone),
            (hot().anti_join(other()).count(), hot_alone),
            (other().semi_join(hot()).count(), matches),
            (other().anti_join(hot()).count(), other_alone),
        ];
        counts.into_iter().for_each(|(count, expected)| assert_eq!(count.unwrap(), expected));
    }
    assert!(cx.peak_memory_bytes() <= BUDGET, "{} bytes", cx.peak_memory_bytes());
}

#[test]
fn a_hot_key_is_shared_among_the_threads() {
    let cx = Context::builder().threads(2).block_bytes(256).split_bytes(4000).build().unwrap();
    let hot = || cx.range(0..20_000).key_by(|n| if n % 4 == 0 { n } else { 1 });
    let other = || cx.range(0..90_000).key_by(|n| n);
    let joined = [hot().join(other()), other().join(hot()), other().sum_by_key().join(hot())];
    for rows in joined.map(Dataset::keys).into_iter().chain([hot().order_by(|(key, _)| key).keys()])
    {
        // The first thread to meet the key waits until another has too.
        let (threads, changed) = (Mutex::new(HashSet::new()), Condvar::new());
        let meet = |key| {
            let mut threads = threads.lock().unwrap();
            if key == 1 && threads.insert(std::thread::current().id()) {
                changed.notify_all();
                drop(changed.wait_timeout_while(threads, Duration::from_secs(20), |threads| {
                    threads.len() < 2
                }));
            }
        };
        assert_eq!(Dataset::map(rows, meet).collect().unwrap().len(), 20_000);
        assert_eq!(threads.into_inner().unwrap().len(), 2);
    }
}

#[test]
fn ten_million_values_under_one_key_stream() {
    let cx = Context::builder().memory_bytes(4 << 20).build().unwrap();
    let group = cx.range(0..10_000_000).map(|n| ((), n as u8)).group_by_key();
    let seen = group.map_values(|values| {
        (values.len(), values.iter().filter(|&n| n == 7).count(), values.get(9_999_999).is_some())
    });
    assert_eq!(seen.values().collect().unwrap(), [(10_000_000, 39_063, true)]);
    assert!(cx.peak_memory_bytes() <= 4 << 20 && cx.peak_disk_bytes() > 5_000_000);
}

#[test]
fn sizes_swept_across_the_budget_all_sort() {
    let cx = small().build().unwrap();
    for rows in (1..40).map(|step| step * BUDGET as u64 / 160) {
        // Most rows have one key, and the others are in ranges too large to sort in memory.
        let key = |n: u64| if n.is_multiple_of(3) { !n } else { 0 };
        let mut expected = Vec::from_iter(0..rows);
        expected.sort_by_key(|&n| key(n));
        assert_eq!(cx.range(0..rows).order_by(key).collect().unwrap(), expected);
    }
    assert!(cx.peak_memory_bytes() <= BUDGET && cx.peak_disk_bytes() > 0);
}

#[test]
fn a_top_ten_spills_nothing() {
    let cx = Context::builder().memory_bytes(4 << 20).build().unwrap();
    assert_eq!(cx.range(0..2_000_000).order_by(std::cmp::Reverse).limit(10).count().unwrap(), 10);
    assert_eq!(cx.peak_disk_bytes(), 0);
}

/// The open files that are, or were, in `directory`.
fn open_in(directory: &Path) -> Vec<fs::Metadata> {
    let links = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    links
        .filter(|link| fs::read_link(link).is_ok_and(|path| path.starts_with(directory)))
        .map(|link| fs::metadata(link).unwrap())
        .collect()
}

#[test]
#[cfg(target_os = "linux")]
fn thousands_of_runs_take_a_few_private_unnamed_files_and_give_them_back() {
    let directories = [tempdir().unwrap(), tempdir().unwrap()];
    let cx =
        small().temp_dirs(directories.iter().map(|directory| directory.path())).build().unwrap();
    let mut sizes = Vec::new();
    let look = |n: u64| {
        for directory in directories.iter().filter(|_| n == 0 || n == 150_000) {
            let files = open_in(directory.path());
            assert!((1..=3).contains(&files.len()) && names_in(directory.path()).is_empty());
            assert!(files.iter().all(|file| (file.nlink(), file.mode() & 0o777) == (0, 0o600)));
            sizes.push(files.iter().map(MetadataExt::blocks).sum::<u64>());
        }
    };
    cx.range(0..200_000).order_by(|_| ()).for_each(look).unwrap();
    assert!(sizes[2] + sizes[3] < (sizes[0] + sizes[1]) / 2, "{sizes:?}");
    assert!(directories.iter().all(|directory| open_in(directory.path()).is_empty()));
}

#[test]
fn a_budget_too_small_for_one_row_is_named() {
    let cx = small().build().unwrap();
    let row = cx.items(["a".repeat(2 << 20)]).distinct().count();
    let total = cx
        .range(0..1_000_000)
        .key_by(|_| ())
        .fold_by_key(Vec::new, |all, n| all.push(n), |all, more| all.extend(more))
        .count();
    for error in [row, total].map(Result::unwrap_err) {
        assert!(
            matches!(error.kind(), ErrorKind::RowTooLarge { .. })
                && error.to_string().contains("`memory_bytes`"),
            "{error}"
        );
    }
    assert_eq!((cx.held_memory_bytes(), cx.held_disk_bytes()), (0, 0));
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let error = small()
        .temp_dirs(["no/such"])
        .build()
        .unwrap()
        .range(0..90_000)
        .distinct()
        .count()
        .unwrap_err();
    assert!(error.to_string().starts_with("cannot spill to no/such: No such file"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_default_budget_fits_the_machine_and_the_container() {
    let number = |path| {
        fs::read_to_string(path)
            .ok()?
            .split_whitespace()
            .find_map(|word| word.parse::<usize>().ok())
    };
    let limits = [
        number("/proc/meminfo").map(|kib| kib << 10),
        number("/sys/fs/cgroup/memory.max"),
        number("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
    ];
    assert!(
        Context::new().unwrap().memory_bytes() <= limits.into_iter().flatten().min().unwrap() / 2
    );
}

#[test]
fn an_input_that_is_rewritten_during_the_job_is_an_error() {
    let directory = tempdir().unwrap();
    let path = crate::files::file(&directory, "a.txt", "old\n".repeat(1 << 18));
    let error = small()
        .build()
        .unwrap()
        .lines(&path)
        .try_map(|_| fs::File::options().write(true).open(&path)?.write_all_at(b"new\n", 0))
        .count()
        .unwrap_err();
    assert!(error.to_string().contains("a.txt: it changed while it was being read"), "{error}");
}

#[test]
fn an_output_that_cannot_be_renamed_into_place_is_named_and_removed() {
    let (cx, directory) = (small().build().unwrap(), tempdir().unwrap());
    let path = directory.path().join("out");
    let rows = cx.range(0..1).try_map(|_| fs::create_dir(&path).map(|()| String::new()));
    let error = rows.write_lines(&path).unwrap_err().to_string();
    assert!(error.starts_with("cannot write") && error.contains("out: Is a directory"), "{error}");
    assert_eq!(names_in(directory.path()), ["out"]);
}

#[test]
fn a_job_that_is_cancelled_as_it_spills_frees_everything() {
    let (cx, cancel) = (small().build().unwrap(), sortless::Cancel::new());
    std::thread::scope(|scope| {
        let job = scope.spawn(|| cx.range(0..).cancel_on(&cancel).distinct().count());
        while cx.held_disk_bytes() == 0 {
            std::thread::yield_now();
        }
        cancel.cancel();
        assert!(matches!(job.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled));
    });
    assert_eq!(
        (cx.held_memory_bytes(), cx.held_disk_bytes(), cx.range(0..3).count().unwrap()),
        (0, 0, 3)
    );
}
