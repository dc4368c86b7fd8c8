//! Which files a name stands for, how they are compressed, and directories of parts.

use std::fs;
use std::process::Command;

use sortless::{Context, Output};
use tempfile::tempdir;

use crate::files::{file, names_in};
use crate::settings::in_each_context;

#[test]
fn folders_globs_and_lists_are_read_in_a_stable_order() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    for name in ["b.txt", "a.txt", "[ab].txt", "more/c.txt", "_SUCCESS", ".a.crc"] {
        file(&directory, name, name);
    }
    let path = |name: &str| directory.path().join(name);
    let read = |names: &[&str]| {
        cx.lines(names.iter().map(|name| path(name)).collect::<Vec<_>>()).collect()
    };
    assert_eq!(read(&[""]).unwrap(), ["[ab].txt", "a.txt", "b.txt", "more/c.txt"]);
    assert_eq!(read(&["**/*"]).unwrap(), read(&[""]).unwrap());
    assert_eq!(read(&["more", "?.txt"]).unwrap(), ["more/c.txt", "a.txt", "b.txt"]);
    assert_eq!(read(&["[ab].txt"]).unwrap(), ["[ab].txt"]);
    assert!(read(&["*.csv"]).unwrap_err().to_string().ends_with("*.csv: no files were found"));
}

#[test]
fn a_byte_order_mark_is_dropped_at_the_start_of_each_file_alone() {
    let directory = tempdir().unwrap();
    let path = file(&directory, "a.txt", "\u{feff}a\n\u{feff}b\n");
    in_each_context(|cx| {
        assert_eq!(cx.lines([&path, &path]).collect().unwrap(), ["a", "\u{feff}b"].repeat(2))
    });
}

#[test]
fn compressed_streams_may_be_joined_but_not_cut() {
    let lines: Vec<String> = (0..300).map(|n| format!("line {n}")).collect();
    for name in ["a.gz", "a.sz"].into_iter().chain(cfg!(feature = "zstd").then_some("a.zst")) {
        in_each_context(|cx| {
            let directory = tempdir().unwrap();
            let path = directory.path().join(name);
            cx.slice(&lines).write_lines(&path).unwrap();
            let twice = fs::read(&path).unwrap().repeat(2);
            assert_eq!(
                cx.lines(file(&directory, name, &twice)).collect().unwrap(),
                [&lines[..], &lines].concat()
            );
            let error =
                cx.lines(file(&directory, name, &twice[..twice.len() - 3])).count().unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        });
    }
}

#[test]
fn a_shared_pipe_is_read_once() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let pipe = directory.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::scope(|scope| {
        scope.spawn(|| fs::write(&pipe, "a\nb\n").unwrap());
        let lines = cx.lines(&pipe);
        assert_eq!(lines.clone().count().unwrap(), 2);
        assert_eq!(lines.collect().unwrap(), ["a", "b"]);
    });
}

#[test]
fn a_folder_of_parts_is_replaced_whole_or_not_at_all() {
    let (cx, directory) = (Context::builder().block_bytes(8).build().unwrap(), tempdir().unwrap());
    let parts = directory.path().join("parts");
    let write = |rows: u64| {
        let lines =
            cx.range(0..rows).try_map(|n| if n < 900 { Ok(n.to_string()) } else { Err("late") });
        lines.write_lines(Output::folder(&parts).part_bytes(100))
    };
    let read = || cx.lines(&parts).try_map(|line| line.parse::<u64>()).collect().unwrap();
    write(900).unwrap();
    assert!(names_in(&parts).len() > 1);
    assert!(write(901).is_err());
    assert_eq!(read(), Vec::from_iter(0..900));
    write(2).unwrap();
    assert_eq!((read(), names_in(directory.path())), (vec![0, 1], vec!["parts".to_owned()]));

    file(&directory, "parts/notes.txt", "mine");
    assert!(
        write(2)
            .unwrap_err()
            .to_string()
            .ends_with("\"notes.txt\", which is not a part and would be lost")
    );
}

#[test]
fn a_folder_gets_one_part_for_each_partition() {
    in_each_context(|cx| {
        let directory = tempdir().unwrap();
        let rows = cx.range(0..90).key_by(|n| n).partition_by(4, |n| 2 * (n as usize % 2));
        rows.clone().write_json_lines(Output::folder(&directory)).unwrap();
        let paths =
            || names_in(directory.path()).into_iter().map(|name| directory.path().join(name));
        let counts = paths().map(|path| cx.lines(path).count().unwrap());
        assert_eq!(Vec::from_iter(counts), [45, 0, 45, 0]);
        #[cfg(feature = "parquet")]
        {
            rows.write_parquet(Output::folder(&directory)).unwrap();
            let counts = paths().map(|path| cx.parquet::<(u64, u64)>(path).count().unwrap());
            assert_eq!(Vec::from_iter(counts), [45, 0, 45, 0]);
        }
    });
}
