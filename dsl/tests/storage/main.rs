//! Listing, reading and committing local files, through the public API.

mod child_process;
mod compression;
mod contract;
mod input_versions;
mod local_outputs;
mod mounts;
mod streams;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use contract::{Store, assert_fails};

#[test]
fn local_listing_follows_the_contract() {
    contract::check_listing(&Store::local());
}

#[test]
fn local_commit_follows_the_contract() {
    contract::check_commit(&Store::local());
}

#[test]
fn a_name_that_is_not_utf8_is_listed() {
    let store = Store::local();
    fs::write(store.directory.join(std::ffi::OsStr::from_bytes(b"caf\xe9.txt")), "row").unwrap();
    for pattern in ["", "*.txt", "**/*", "caf?.txt"] {
        assert_eq!(store.read(pattern).unwrap(), ["row"], "{pattern}");
    }
}

#[test]
fn a_broken_link_matters_only_if_it_is_selected() {
    let store = Store::local();
    store.put("data/a.txt", &["a"]);
    symlink("missing", store.directory.join("data/b.bak")).unwrap();
    assert_eq!(store.read("**/*.txt").unwrap(), ["a"]);
    assert_fails(store.read("data"), "b.bak: No such file");
    symlink("..", store.directory.join("data/cycle")).unwrap();
    assert_eq!(store.read("data/*.txt").unwrap(), ["a"]);
    assert_fails(store.read("**/*.txt"), "symbolic links form a cycle");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_reports_no_length_is_read() {
    let lines = Store::local().cx.lines("/proc/self/status").collect().unwrap();
    assert!(lines[0].starts_with("Name:"), "{lines:?}");
}
