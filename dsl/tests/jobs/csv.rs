//! Where CSV's rows and cells lie, at any split, and what is written.

use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use sortless::{Context, Csv, Record};
use tempfile::tempdir;

use crate::files::file;
use crate::settings::{any_settings, in_each_context, seeded};

fn split_at(bytes: usize) -> Context {
    Context::builder().threads(3).split_bytes(bytes).build().unwrap()
}

#[derive(Clone, Debug, PartialEq, Record)]
struct Part {
    id: u32,
    name: String,
    count: u32,
}

#[test]
fn every_file_of_csv_spectrum_parses_to_its_json() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/csv-spectrum");
    let Ok(entries) = fs::read_dir(&directory) else {
        let is_required = std::env::var_os("SORTLESS_REQUIRE_TEST_DATA").is_some();
        assert!(
            !is_required,
            "SORTLESS_REQUIRE_TEST_DATA is set, but {directory:?} cannot be read"
        );
        return eprintln!("skipped: no {directory:?}");
    };
    fn rows<const N: usize>(path: &Path) -> Vec<Vec<String>> {
        let rows = split_at(5).csv_with::<[String; N]>(path, Csv::new().header(false)).collect();
        rows.unwrap().into_iter().map(Vec::from).collect()
    }
    let files = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "csv");
    let checked = files.map(|path| {
        let expected: serde_json::Value =
            serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        let rows = match expected[0].as_object().unwrap().len() {
            2 => rows::<2>(&path),
            3 => rows::<3>(&path),
            _ => rows::<5>(&path),
        };
        let object = |row: &Vec<String>| {
            rows[0].iter().cloned().zip(row.iter().cloned()).collect::<serde_json::Value>()
        };
        assert_eq!(
            rows[1..].iter().map(object).collect::<serde_json::Value>(),
            expected,
            "{path:?}"
        );
    });
    assert_eq!(checked.count(), 11);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn cells_are_those_of_the_csv_crate_at_every_split_size(
        rows in vec((vec("[a-z]([a\" ]){0,3}|\"([a,\r\n]|\"\"|b{70}){0,4}\"", 3), "\n|\r\n|\n\n"), 0..6),
        unended in any::<bool>(),
    ) {
        let text: String = rows.iter().map(|(cells, end)| cells.join(",") + end).collect();
        let text = if unended { text.trim_end_matches(['\r', '\n']) } else { &text };
        let theirs = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
        let expected: Vec<[String; 3]> = theirs.into_deserialize().collect::<Result<_, _>>()?;
        let directory = tempdir()?;
        let path = file(&directory, "a.csv", text);
        for bytes in (1..20).chain((20..text.len() + 2).step_by(7)) {
            let ours = split_at(bytes).csv_with::<[String; 3]>(&path, Csv::new().header(false).separator(','));
            prop_assert_eq!(&ours.collect()?, &expected, "splits of {}", bytes);
        }
    }

    #[test]
    fn what_is_written_reads_back_exactly(
        settings in any_settings(),
        rows in vec((option::of("[a,;\"\r\n =\u{feff}]{0,4}"), option::of(-1e9..1e9f64), option::of(any::<char>())), 0..40),
        separator in "[,;\t|.]",
        header in any::<bool>(),
    ) {
        let (cx, directory) = (settings.build()?, tempdir()?);
        let (path, csv) = (directory.path().join("a.csv"), Csv::new().header(header).separator(separator.parse()?).decimal_mark('.'));
        cx.slice(&rows).write_csv_with(&path, csv.clone())?;
        prop_assert_eq!(cx.csv_with::<(Option<String>, Option<f64>, Option<char>)>(&path, csv).collect()?, rows);
    }

    #[test]
    fn a_lone_optional_column_reads_back_exactly(settings in any_settings(), rows in vec(option::of("[a \r\n]{0,2}"), 0..9)) {
        #[derive(Debug, PartialEq, Record)]
        struct Note { text: Option<String> }
        let (cx, directory) = (settings.build()?, tempdir()?);
        let (path, rows) = (directory.path().join("a.csv"), Vec::from_iter(rows.into_iter().map(|text| Note { text })));
        cx.slice(&rows).write_csv(&path)?;
        prop_assert_eq!(&cx.csv::<Note>(&path).collect()?, &rows);
        fs::write(&path, fs::read_to_string(&path)?.replace('\n', "\r\n"))?;
        prop_assert_eq!(cx.csv::<Note>(&path).count()?, rows.len() as u64);
    }
}

#[test]
fn a_thousand_rows_with_quoted_newlines_are_a_thousand_rows() {
    let (directory, rows) =
        (tempdir().unwrap(), (0..1000).map(|n| format!("{n},\"a\n{n},b,7\",1\n")));
    let path = file(&directory, "a.csv", "id,name,count\n".to_owned() + &rows.collect::<String>());
    in_each_context(|cx| {
        assert_eq!(
            cx.csv::<Part>(&path).map(|part| part.id).collect().unwrap(),
            Vec::from_iter(0..1000)
        )
    });
}

#[test]
fn an_inch_mark_merges_no_rows() {
    let directory = tempdir().unwrap();
    let path = file(&directory, "a.csv", "id,name,count\n1,5\" disk,2\n2,3\" disk,4\n");
    in_each_context(|cx| {
        assert_eq!(
            cx.csv::<Part>(&path).map(|part| part.name.to_owned()).collect().unwrap(),
            ["5\" disk", "3\" disk"]
        );
    });
}

#[test]
fn a_bad_row_is_placed_or_given_as_a_value() {
    let directory = tempdir().unwrap();
    let path = file(&directory, "a.csv", "id,name,count\n1,\"a\nb\",2\n2,c,many\n3,d\n4,e,5\n");
    in_each_context(|cx| {
        let expected = format!(
            "{}, line 4, column `count`: \"many\" is not a whole number that fits `u32`",
            path.display()
        );
        assert_eq!(cx.csv::<Part>(&path).limit(2).count().unwrap_err().to_string(), expected);

        let (good, bad) = cx.try_csv::<Part>(&path).split_results();
        assert_eq!(good.map(|part| part.id).collect().unwrap(), [1, 4]);
        let bad = bad.map(|row| (row.line, row.text.to_owned())).collect().unwrap();
        assert_eq!(bad, [(4, "2,c,many".to_owned()), (5, "3,d".to_owned())]);
    });
}

#[test]
fn an_unclosed_quote_is_refused_at_its_line() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    for (rows, problem) in [
        (9, "a quote opens here and is never closed"),
        (12 << 20, "this row is over the limit of 64 MiB"),
    ] {
        let path = file(
            &directory,
            "a.csv",
            "id,name,count\n1,a,2\n2,\"b,3\n".to_owned() + &"3,c,4\n".repeat(rows),
        );
        let error = cx.csv::<Part>(&path).count().unwrap_err().to_string();
        assert!(error.contains(&format!("a.csv, line 3: {problem}")), "{error}");
    }
}

#[test]
fn the_spreadsheet_form_keeps_formulas_as_text() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let path = directory.path().join("a.csv");
    let rows = ["=1+1", " @a", "-b", "c"].map(|text| (text.to_owned(), -2i8));
    cx.items(rows).write_csv_with(&path, Csv::new().spreadsheet(true)).unwrap();
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        "\u{feff}\"'=1+1\",-2\n\"' @a\",-2\n\"'-b\",-2\nc,-2\n"
    );
}
