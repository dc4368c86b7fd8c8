//! Reads a file in several ways, and asserts that all of them have the same outcome.

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use sortless::{BadRow, Context, Csv, Record};

/// The rows, or the error's message from its line number on.
pub(crate) type Outcome<T> = Result<Vec<T>, String>;

/// Reads `content` whole, in parallel splits, and compressed.
fn read_each_way<T: Debug>(
    content: &str,
    read: impl Fn(&Context, &Path) -> sortless::Result<Vec<T>>,
) -> Outcome<T> {
    let directory = tempfile::tempdir().unwrap();
    let plain = directory.path().join("input");
    fs::write(&plain, content).unwrap();
    let compressed = directory.path().join("input.gz");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content.as_bytes()).unwrap();
    fs::write(&compressed, encoder.finish().unwrap()).unwrap();

    let small_split = (content.len() / 40).max(5);
    let ways = [(1, 1 << 20, &plain), (3, small_split, &plain), (2, small_split, &compressed)];
    let [whole, others @ ..] = ways.map(|(threads, split_bytes, path)| {
        let cx = Context::builder().threads(threads).split_bytes(split_bytes).build().unwrap();
        let prefix = format!("{}, ", path.display());
        read(&cx, path).map_err(|error| error.to_string().replace(&prefix, ""))
    });
    for other in others {
        // Threads can meet several errors in any order. Debug output makes NaN equal to itself.
        assert_eq!(
            other.is_ok(),
            whole.is_ok(),
            "{:?} {:?}",
            other.as_ref().err(),
            whole.as_ref().err()
        );
        assert_eq!(format!("{:?}", other.ok()), format!("{:?}", whole.as_ref().ok()));
    }
    whole
}

/// Replaces each bad row by its message, from the line number on.
fn describe_bad_rows<T>(rows: Vec<Result<T, BadRow>>) -> Vec<Result<T, String>> {
    let describe = |bad: BadRow| bad.to_string().replace(&format!("{}, ", bad.path), "");
    rows.into_iter().map(|row| row.map_err(describe)).collect()
}

pub(crate) fn read_csv<T: Record + Debug>(content: &str) -> Outcome<T> {
    read_csv_with(content, Csv::new())
}

pub(crate) fn read_csv_with<T: Record + Debug>(content: &str, csv: Csv) -> Outcome<T> {
    read_each_way(content, |cx, path| cx.csv_with(path, csv.clone()).collect())
}

pub(crate) fn try_read_csv<T: Record + Debug>(
    content: &str,
    csv: Csv,
) -> Outcome<Result<T, String>> {
    read_each_way(content, |cx, path| {
        cx.try_csv_with(path, csv.clone()).collect().map(describe_bad_rows)
    })
}

pub(crate) fn read_json<T: Record + Debug>(content: &str) -> Outcome<T> {
    read_each_way(content, |cx, path| cx.json_lines(path).collect())
}

pub(crate) fn try_read_json<T: Record + Debug>(content: &str) -> Outcome<Result<T, String>> {
    read_each_way(content, |cx, path| cx.try_json_lines(path).collect().map(describe_bad_rows))
}

/// The text that `write_csv_with` writes for `rows`.
pub(crate) fn write_csv<T: Record + Sync>(rows: &[T], csv: Csv) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cx = Context::builder().threads(1).build().unwrap();
    cx.slice(rows).write_csv_with(file.path(), csv).map_err(|error| error.to_string())?;
    Ok(fs::read_to_string(file.path()).unwrap())
}

/// Asserts that `result` is an error whose message contains each of `parts`.
#[track_caller]
pub(crate) fn assert_error<T: Debug, E: AsRef<str>>(result: Result<T, E>, parts: &[&str]) {
    match result {
        Ok(rows) => panic!("expected an error with {parts:?}, got {:.300}", format!("{rows:?}")),
        Err(error) => {
            let message = error.as_ref();
            assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} not in: {message}");
        }
    }
}

/// `row`, repeated until it exceeds both limits of a reader's sample: 1,000 rows and 256 KiB.
pub(crate) fn repeat_past_sample(row: &str) -> String {
    row.repeat((260 << 10) / row.len() + 1001)
}

/// The record of most CSV tests.
#[derive(Clone, Debug, PartialEq, Record)]
pub(crate) struct Note {
    pub(crate) id: u32,
    pub(crate) text: String,
}

/// One note for each of `texts`, numbered from one.
pub(crate) fn make_notes(texts: &[&str]) -> Outcome<Note> {
    Ok(texts.iter().zip(1..).map(|(&text, id)| Note { id, text: text.into() }).collect())
}
