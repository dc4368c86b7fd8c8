//! A job reads one version of each input, or fails.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use sortless::Context;

use crate::contract::{Store, assert_fails};

/// Reads `a` and then `b` on one thread, and calls `change` at the first row.
fn read_while_changing(store: &Store, change: impl Fn() + Sync) -> sortless::Result<Vec<String>> {
    let cx = Context::builder().threads(1).split_bytes(1000).build().unwrap();
    let is_changed = AtomicBool::new(false);
    let lines = cx.lines([store.get_path("a"), store.get_path("b")]).filter(|_| {
        if !is_changed.swap(true, SeqCst) {
            change();
        }
        true
    });
    lines.collect()
}

#[test]
fn a_file_that_is_replaced_before_it_is_opened_is_an_error() {
    for row_count in [0, 1, 2000] {
        for new_row_count in [1, 2000, 4000] {
            let store = Store::local();
            store.put("a", &["first"]);
            store.put("b", &vec!["old"; row_count]);
            let result =
                read_while_changing(&store, || store.put("b", &vec!["new"; new_row_count]));
            assert_fails(result, "/b: it changed");
        }
    }
}

#[test]
fn a_file_that_is_replaced_after_it_is_opened_is_read_whole() {
    let store = Store::local();
    store.put("a", &["old"; 2000]);
    store.put("b", &[]);
    let rows = read_while_changing(&store, || store.put("a", &["new"; 3000])).unwrap();
    assert_eq!(rows, ["old"; 2000]);
}

#[test]
fn a_file_that_is_rewritten_in_place_and_then_renamed_is_an_error() {
    let store = Store::local();
    store.put("a", &["old"; 2000]);
    store.put("b", &[]);
    let path = store.directory.join("a");
    fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let rewrite = || {
        fs::write(&path, "new\n".repeat(2000)).unwrap();
        fs::rename(&path, store.directory.join("rotated")).unwrap();
    };
    assert_fails(read_while_changing(&store, rewrite), "/a: it changed");
}

#[derive(sortless::Record)]
struct Person {
    age: u8,
}

#[test]
fn rejects_survive_overwriting_their_input_with_the_good_rows() {
    let store = Store::local();
    store.put("p.csv", &["age", "31", "old"]);
    let (people, rejects) = store.cx.try_csv::<Person>(store.get_path("p.csv")).split_results();
    people.write_csv(store.get_path("p.csv")).unwrap();
    assert_eq!(rejects.map(|bad| bad.text.to_owned()).collect().unwrap(), ["old"]);
}

#[test]
fn clones_of_a_source_read_the_same_files_or_fail() {
    let store = Store::local();
    store.put("logs/a", &["a"]);
    let lines = store.cx.lines(store.get_path("logs"));
    assert_eq!(lines.clone().collect().unwrap(), ["a"]);
    store.put("logs/b", &["b"]);
    assert_eq!(lines.clone().collect().unwrap(), ["a"]);
    store.put("logs/a", &["new"]);
    assert_fails(lines.collect(), "since its source was first read");
}

#[test]
fn an_empty_part_of_a_binary_format_gives_no_rows() {
    let store = Store::local();
    store.cx.range(0..2).save(store.get_path("parts/")).unwrap();
    store.put("parts/part-000001.sortless", &[]);
    assert_eq!(store.cx.load::<u64>(store.get_path("parts")).collect().unwrap(), [0, 1]);
    let named = store.get_path("parts/part-000001.sortless");
    assert_fails(store.cx.load::<u64>(named).collect(), "`save` did not write it");
}
