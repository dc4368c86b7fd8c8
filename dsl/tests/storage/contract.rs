//! The listing and commit behaviour that the local disk and S3 must share.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use sortless::{Context, Output, Result};

/// A root path or URL, and the local directory that backs it.
pub(crate) struct Store {
    pub(crate) cx: Context,
    pub(crate) root: String,
    pub(crate) directory: PathBuf,
    pub(crate) _cleanup: Option<tempfile::TempDir>,
}

impl Store {
    pub(crate) fn local() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            cx: Context::builder().threads(2).build().unwrap(),
            root: directory.path().display().to_string(),
            directory: directory.path().to_owned(),
            _cleanup: Some(directory),
        }
    }

    pub(crate) fn get_path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub(crate) fn write(&self, name: &str, lines: &[&str]) -> Result<()> {
        self.cx.items(lines.iter().map(|&line| line.to_owned())).write_lines(self.get_path(name))
    }

    /// Writes a file, and creates its directory first.
    pub(crate) fn put(&self, name: &str, lines: &[&str]) {
        if !self.root.contains("://") {
            fs::create_dir_all(self.directory.join(name).parent().unwrap()).unwrap();
        }
        self.write(name, lines).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Result<Vec<String>> {
        self.cx.lines(self.get_path(name)).collect()
    }

    /// All the files below `name`, hidden ones included.
    pub(crate) fn list_files(&self, name: &str) -> Vec<String> {
        let root = self.directory.join(name);
        let paths = glob::glob(root.join("**/*").to_str().unwrap()).unwrap().flatten();
        let files = paths.filter(|path| path.is_file());
        files.map(|path| path.strip_prefix(&root).unwrap().display().to_string()).collect()
    }

    /// Asserts that writing to `name` fails with `message` before any row is computed.
    #[track_caller]
    pub(crate) fn assert_refused(&self, name: &str, message: &str) {
        let has_run = AtomicBool::new(false);
        let rows = self.cx.range(0..1).map(|_| has_run.swap(true, SeqCst).to_string());
        assert_fails(rows.write_lines(self.get_path(name)), message);
        assert!(!has_run.load(SeqCst), "the job ran before {name} was refused");
    }
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T>, message: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(message), "expected {message:?} in: {error}");
}

pub(crate) fn check_listing(store: &Store) {
    for name in [
        "data/1.txt",
        "data/2.log",
        "data/3.txt._COPYING_",
        "data/_SUCCESS",
        "data/_a=b.txt",
        "data/_day=1/4.txt",
        "data/_temporary/part-0.txt",
        "data/.hidden/5.txt",
        "data/sub/6.txt",
        "data/sub_$folder$",
        "data-old/7.txt",
        "data.txt",
        "odd[1].txt",
        "delta/_delta_log/0.json",
        "delta/day=1/part-00000.txt",
        "unfinished/1/part-000000.txt",
        "unfinished/2/_UNFINISHED",
    ] {
        store.put(name, &[name.rsplit('/').next().unwrap()]);
    }
    store.put("empty/only.txt", &[]);

    let all = ["1.txt", "2.log", "4.txt", "6.txt"];
    let cases: [(&str, &[&str]); 16] = [
        ("data", &all),
        ("data/", &all),
        ("data/*", &all),
        ("data/**", &all),
        ("data/**/*", &all),
        ("data/**/*.txt", &["1.txt", "4.txt", "6.txt"]),
        ("data/*/*.txt", &["4.txt", "6.txt"]),
        ("data/*/", &["4.txt", "6.txt"]),
        ("data/?.[l]og", &["2.log"]),
        ("data*/[17].txt", &["1.txt", "7.txt"]),
        ("data/_S*", &["_SUCCESS"]),
        ("data/_temporary", &["part-0.txt"]),
        ("odd[1].txt", &["odd[1].txt"]),
        ("empty", &[]),
        ("delta/_delta_log/*.json", &["0.json"]),
        ("unfinished/[1]", &["part-000000.txt"]),
    ];
    for (pattern, expected) in cases {
        assert_eq!(store.read(pattern).unwrap(), expected, "{pattern}");
    }
    assert_eq!(store.read("delta/day=1/part-00000.txt").unwrap(), ["part-00000.txt"]);
    for pattern in ["data/*.csv", "missing/*.txt"] {
        assert_fails(store.read(pattern), "no files were found");
    }
    for pattern in ["delta", "delta/*/*.txt", "de*", "delta/day=1", "delta/day=1/*.txt"] {
        assert_fails(store.read(pattern), "Delta Lake");
    }
    for pattern in ["unfinished", "unfinished/*", "unfinished/2", "unfinished/*/*.txt"] {
        assert_fails(store.read(pattern), "unfinished/2/ holds `_UNFINISHED`");
    }
}

pub(crate) fn check_commit(store: &Store) {
    check_replacement(store);
    check_refusals(store);
    check_failed_jobs(store);
    check_replacement_during_a_read(store);
}

fn check_replacement(store: &Store) {
    for name in [
        "part-000007.txt",
        "part-r-00000",
        "part-00000-0c6e2f2a-7d5b-4b0e-9a55-3f0d1c2b4a69-c000.csv",
        ".part-r-00000.crc",
        ".DS_Store",
        "_metadata",
        "_SUCCESS",
    ] {
        store.put(&format!("replaced/{name}"), &["old"]);
    }
    let rows = store.cx.lines(store.get_path("replaced")).map(|line| line.to_uppercase());
    rows.write_lines(store.get_path("replaced/")).unwrap();
    assert_eq!(store.list_files("replaced"), ["part-000000.txt"]);
    assert_eq!(store.read("replaced").unwrap(), ["OLD"; 3]);

    store.put("replaced/_UNFINISHED", &[]);
    store.write("replaced/", &["repaired"]).unwrap();
    assert_eq!(store.read("replaced").unwrap(), ["repaired"]);
}

fn check_refusals(store: &Store) {
    for (directory, name) in [
        ("manuscript", "part-one.docx"),
        ("chapters", "part-1.txt"),
        ("drawings", "part-10234.pdf"),
        ("nested", "part-000000.txt/notes.txt"),
        ("repository", ".gitignore"),
    ] {
        store.put(&format!("{directory}/{name}"), &["mine"]);
        store.assert_refused(&format!("{directory}/"), "is not a part and would be lost");
        assert_eq!(store.list_files(directory), [name]);
    }
    store.assert_refused("chapters", "s a directory");
    store.assert_refused("chapters/part-1.txt/", "directory");
    store.assert_refused("out.zip", "zip archive");
    store.assert_refused("out.tar.gz", "tar archive");

    let add_file = |_| store.write("growing/notes.txt", &["mine"]).map(|()| String::new());
    store.put("growing/part-000000.txt", &["old"]);
    let result = store.cx.range(0..1).try_map(add_file).write_lines(store.get_path("growing/"));
    assert_fails(result, "\"notes.txt\", which is not a part");
    assert_eq!(store.list_files("growing"), ["notes.txt", "part-000000.txt"]);
}

fn check_failed_jobs(store: &Store) {
    store.put("failed/file", &["old"]);
    store.put("failed/parts/part-000000.txt", &["old"]);
    let parts = Output::folder(store.get_path("failed/parts")).part_bytes(100_000);
    for output in [Output::file(store.get_path("failed/file")), parts] {
        let format_row = |n| if n < 99_999 { Ok(format!("{n:09}")) } else { Err("last row") };
        assert_fails(
            store.cx.range(0..100_000).try_map(format_row).write_lines(output),
            "last row",
        );
    }
    assert_eq!(store.list_files("failed"), ["file", "parts/part-000000.txt"]);
    assert_eq!(store.read("failed").unwrap(), ["old"; 2]);
}

fn check_replacement_during_a_read(store: &Store) {
    let write_version = |version: &'static str| {
        let rows = store.cx.range(0..4).map(move |n| (n, version.to_owned()));
        rows.partition_by(4, |n| n as usize).write_json_lines(store.get_path("versions/"))
    };
    write_version("old").unwrap();
    let is_replaced = AtomicBool::new(false);
    let rows = store.cx.lines(store.get_path("versions")).try_map(|line| {
        if !is_replaced.swap(true, SeqCst) {
            write_version("new")?;
        }
        Result::<_>::Ok(line.to_owned())
    });
    assert_fails(rows.max_tasks(1).collect(), "it changed");
}
