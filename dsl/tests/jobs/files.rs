//! Reading and writing lines.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use sortless::Context;
use tempfile::{TempDir, tempdir};

use crate::settings::{any_settings, in_each_context, seeded};

pub(crate) fn file(directory: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

pub(crate) fn names_in(directory: &Path) -> Vec<String> {
    crate::settings::sorted(
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect(),
    )
}

#[test]
fn crlf_and_cr_lines_come_once_at_every_split_size() {
    let directory = tempdir().unwrap();
    let path = file(&directory, "a.txt", "a\r\nb\r\nc");
    for split_bytes in 1..9 {
        let cx = Context::builder()
            .threads(3)
            .split_bytes(split_bytes)
            .block_bytes(split_bytes)
            .build()
            .unwrap();
        assert_eq!(cx.lines(&path).collect().unwrap(), ["a", "b", "c"]);
        let mac = file(&directory, "mac.txt", "\u{feff}one\r\rthree\r");
        assert_eq!(cx.lines(&mac).collect().unwrap(), ["one", "", "three"]);
        let mixed = file(&directory, "mixed.txt", "\nx\ry");
        assert_eq!(cx.lines(&mixed).collect().unwrap(), ["", "x\ry"]);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn lines_are_those_of_the_standard_library(settings in any_settings(), text in "([aé\r\n]|b{90}){0,30}\n([aé\r\n]|b{90}){0,30}") {
        let (cx, directory) = (settings.build()?, tempdir()?);
        let path = file(&directory, "a.txt", &text);
        prop_assert_eq!(cx.lines([&path, &path]).collect()?, text.lines().chain(text.lines()).collect::<Vec<_>>());
    }
}

#[test]
fn a_missing_file_is_named() {
    let error = Context::new().unwrap().lines("no/such.txt").count().unwrap_err();
    assert!(error.to_string().starts_with("cannot read no/such.txt: No such file"), "{error}");
}

#[test]
fn text_that_is_not_utf8_is_placed_and_can_be_read_as_bytes() {
    let directory = tempdir().unwrap();
    let path = file(&directory, "a.txt", [&b"fine\n".repeat(500)[..], b"caf\xe9\nfine\n"].concat());
    in_each_context(|cx| {
        let expected = format!(
            "{}, line 501: the text is not UTF-8; `byte_lines` reads any bytes",
            path.display()
        );
        assert_eq!(cx.lines(&path).count().unwrap_err().to_string(), expected);
        assert_eq!(cx.lines(&path).limit(500).count().unwrap(), 500);
        assert_eq!(
            cx.byte_lines(&path).skip(500).limit(1).collect().unwrap(),
            [b"caf\xe9"[..].into()]
        );
    });
}

#[test]
fn an_input_that_is_truncated_during_the_job_is_an_error() {
    let (cx, directory) =
        (Context::builder().threads(1).split_bytes(100).build().unwrap(), tempdir().unwrap());
    let path = file(&directory, "a.txt", "line\n".repeat(1000));
    let error = cx.lines(&path).try_map(|_| fs::write(&path, "")).count().unwrap_err();
    assert!(error.to_string().ends_with("a.txt: it shrank while it was being read"), "{error}");
}

#[test]
fn an_output_replaces_its_own_input_in_order_and_keeps_its_permissions() {
    in_each_context(|cx| {
        let directory = tempdir().unwrap();
        let path = file(
            &directory,
            "a.txt",
            (0..900).rev().map(|n| format!("{n:03}\n")).collect::<String>(),
        );
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        cx.lines(&path).order_by_ref(|&line| line.into()).write_lines(&path).unwrap();
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            (0..900).map(|n| format!("{n:03}\n")).collect::<String>()
        );
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    });
}

#[test]
fn a_failed_job_leaves_the_old_output_and_nothing_else() {
    in_each_context(|cx| {
        let directory = tempdir().unwrap();
        let path = file(&directory, "out.txt", "old\n");
        let lines =
            cx.range(0..900).try_map(|n| if n < 800 { Ok(n.to_string()) } else { Err("late") });
        assert_eq!(lines.write_lines(&path).unwrap_err().to_string(), "late");
        assert_eq!(
            (fs::read_to_string(&path).unwrap(), names_in(directory.path())),
            ("old\n".into(), vec!["out.txt".into()])
        );
    });
}

#[test]
fn a_full_disk_is_an_error_that_names_the_file() {
    let error = Context::new()
        .unwrap()
        .range(0..9)
        .map(|n| n.to_string())
        .write_lines("/dev/full")
        .unwrap_err();
    assert!(error.to_string().starts_with("cannot write /dev/full: No space left"), "{error}");
}
