//! The whole process stays within the budget plus 32 MiB, whatever the operator. This is a program of
//! its own, with one test, as it measures the process. Its unoptimised code is several times the size of
//! a release build's, and is paged in as it runs, so a release build's size is counted in its place.
//!
//! `SHAPE="40000000 8 64 2"` sets the rows, their width, the budget in MiB and the threads.
#![cfg(target_os = "linux")]

use std::cmp::Reverse;
use std::fs;

use sortless::{Context, Result, Shuffle};

/// The peak of a release build that runs a tiny job.
const RELEASE_CODE_MIB: u64 = 10;

/// Each has the most threads that its budget allows. The process's peak never falls, so budgets ascend.
const SHAPES: [&str; 2] = ["8000 12000 32 3", "12000 12000 112 8"];

/// The first figure of that name in a file of `/proc`.
fn kib(text: &str, name: &str) -> u64 {
    text.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn peak_mib() -> u64 {
    let [status, maps] =
        ["status", "smaps"].map(|name| fs::read_to_string(format!("/proc/self/{name}")).unwrap());
    let program = std::env::current_exe().unwrap();
    let code: u64 = maps.split(program.to_str().unwrap()).skip(1).map(|map| kib(map, "Rss:")).sum();
    ((kib(&status, "VmHWM:") - code) >> 10) + RELEASE_CODE_MIB
}

#[test]
fn every_operator_keeps_the_budget() -> Result<()> {
    match std::env::var("SHAPE") {
        Ok(shape) => check_shape(&shape),
        Err(_) => SHAPES.into_iter().try_for_each(check_shape),
    }
}

fn check_shape(shape: &str) -> Result<()> {
    let [rows, width, mib, threads] =
        shape.split(' ').map(|n| n.parse::<u64>().unwrap()).collect::<Vec<_>>()[..]
    else {
        panic!("SHAPE has four numbers")
    };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rows");
    let text = move |n: u64| {
        format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 4 | 1 << 60)
            .repeat(width.div_ceil(16) as usize)
    };

    for shuffle in [Shuffle::Auto, Shuffle::Sort] {
        let cx = Context::builder()
            .memory_bytes((mib << 20) as usize)
            .threads(threads as usize)
            .shuffle(shuffle)
            .on_metrics(move |job| assert_eq!(job.threads as u64, threads, "the threads that ran"))
            .build()?;
        let check = |name: &str, outcome: Result<u64>, expected: u64| {
            println!("{shuffle:?} {name}: {} MiB", peak_mib());
            assert_eq!(outcome.unwrap(), expected, "{name}");
            assert!(peak_mib() <= mib + 32, "{name} peaked at {} MiB", peak_mib());
        };
        let texts = || cx.range(0..rows).map(text);
        let keyed = |keys: u64| cx.range(0..rows).map(move |n| (n % keys, text(n)));
        let probes = || cx.items([(0u64, 'a'), (0, 'b'), (rows, 'c')]);

        check("distinct", texts().distinct().count(), rows);
        check("join", keyed(rows).join(keyed(rows)).count(), rows);
        check("a hot key, small probe", keyed(1).full_join(probes()).count(), 2 * rows + 1);
        check("a hot key on both sides", keyed(1).semi_join(keyed(2)).count(), rows);
        check(
            "a hot key, large probe",
            keyed(rows).chain(keyed(rows)).left_join(keyed(1)).count(),
            4 * rows - 2,
        );
        check(
            "groups",
            keyed(rows / 4).group_by_key().map_values(|all| all.len() as u64).values().sum(),
            rows,
        );
        let one_group = keyed(1).group_by_key().order_by_ref(|&text| text.into());
        check(
            "one sorted group",
            one_group
                .map_values(|all| u64::from(all.iter().is_sorted()) * all.len() as u64)
                .values()
                .sum(),
            rows,
        );
        check(
            "cogroup",
            keyed(2)
                .cogroup(keyed(3))
                .map_values(|(a, b)| a.iter().chain(b).count() as u64)
                .values()
                .sum(),
            2 * rows,
        );
        check(
            "top per key",
            keyed(rows / 4)
                .group_by_key()
                .order_by_ref(|&text| text.into())
                .limit(3)
                .ungroup()
                .count(),
            rows / 4 * 3,
        );
        let lists = keyed(rows / 8).fold_by_key(
            Vec::new,
            |all, text| all.push(text.to_owned()),
            |all, more| all.extend(more.to_vec()),
        );
        check(
            "accumulators with heap",
            lists.map_values(|all| all.len() as u64).values().sum(),
            rows,
        );
        if shuffle == Shuffle::Sort {
            continue;
        }
        check("sort", texts().order_by_ref(|&text| text.into()).count(), rows);
        check("sort of one key", keyed(1).order_by(|(key, _)| key).count(), rows);
        check(
            "a large top",
            texts().order_by_ref(|&text| Reverse(text).into()).limit(rows as usize / 2).count(),
            rows / 2,
        );
        check(
            "many partitions",
            keyed(rows).partition_by(5000, |n| n as usize % 5000).count(),
            rows,
        );
        check("items", cx.items((0..rows).map(text)).count(), rows);
        let shuffled = keyed(rows).semi_join(keyed(rows)).values();
        check("sample of shuffled rows", shuffled.sample(1.0, 1).count(), rows);
        check("sample of ordered rows", texts().filter(|_| true).sample(1.0, 1).count(), rows);
        let shared = keyed(rows);
        check("shared rows", shared.clone().join(shared.clone()).count(), rows);
        let csv = sortless::Csv::new().header(true);
        shared.clone().write_csv_with(&path, csv.clone())?;
        check("csv", cx.csv_with::<(u64, String)>(&path, csv).count(), rows);
        shared.clone().write_json_lines(&path)?;
        check("json", cx.json_lines::<(u64, String)>(&path).count(), rows);
        shared.clone().save(&path)?;
        check("saved", cx.load::<(u64, String)>(&path).count(), rows);
        #[cfg(feature = "parquet")]
        check(
            "parquet",
            shared.write_parquet(&path).and_then(|()| cx.parquet::<(u64, String)>(&path).count()),
            rows,
        );
    }
    Ok(())
}
