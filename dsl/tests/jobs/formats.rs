//! JSON Lines, and the engine's own record file.

use std::fs;

use sortless::jiff::Timestamp;
use sortless::jiff::civil::{Date, date};
use sortless::{Context, Record};
use tempfile::tempdir;

use crate::files::file;
use crate::settings::in_each_context;

#[derive(Clone, Debug, PartialEq, Record)]
enum Shape {
    Dot,
    Circle(f32),
    Box { sides: [u8; 2] },
}

#[derive(Clone, Debug, PartialEq, Record)]
struct Drawing {
    title: String,
    day: Option<Date>,
    saved: Timestamp,
    shapes: Vec<Shape>,
    odds: (i128, f64, char, bool, Box<[u8]>),
}

fn drawings(count: u8) -> Vec<Drawing> {
    let drawing = |n: u8| Drawing {
        title: "é\"\n,".repeat(n.into()),
        day: n.is_multiple_of(2).then_some(date(2000 + i16::from(n), 2, 3)),
        saved: Timestamp::new(i64::from(n) << 20, 7).unwrap(),
        shapes: [Shape::Dot, Shape::Circle(0.1), Shape::Box { sides: [n, 2] }]
            [..usize::from(n % 4)]
            .to_vec(),
        odds: (i128::MIN + i128::from(n), 1.0 / f64::from(n), n.into(), n > 2, [n, 255].into()),
    };
    (0..count).map(drawing).collect()
}

#[test]
fn nested_records_read_back_exactly() {
    in_each_context(|cx| {
        for rows in [drawings(0), drawings(60)] {
            let directory = tempdir().unwrap();
            let path = directory.path().join("a");
            cx.slice(&rows).write_json_lines(&path).unwrap();
            assert_eq!(cx.json_lines::<Drawing>(&path).collect().unwrap(), rows);
            cx.slice(&rows).save(&path).unwrap();
            assert_eq!(cx.load::<Drawing>(&path).collect().unwrap(), rows);
        }
    });
}

#[test]
fn json_keys_are_matched_loosely_and_bad_rows_are_placed() {
    #[derive(Record)]
    struct User {
        user_id: u8,
        name: Option<String>,
    }
    let directory = tempdir().unwrap();
    let text = "{\"x\": [{}], \"User ID\": 1}\r\n\n{\"User ID\": 300}\n{\"name\": \"b\", \"User ID\": 2}\n{\"User ID\"";
    let path = file(&directory, "a.jsonl", text);
    in_each_context(|cx| {
        let error = cx.json_lines::<User>(&path).limit(2).count().unwrap_err().to_string();
        assert!(
            error.contains("a.jsonl, line 3, column `user_id`: invalid value: integer `300`"),
            "{error}"
        );
        let (good, bad) = cx.try_json_lines::<User>(&path).split_results();
        assert_eq!(
            good.map(|user| (user.user_id, user.name.is_some())).collect().unwrap(),
            [(1, false), (2, true)]
        );
        assert_eq!(bad.map(|row| row.line).collect().unwrap(), [3, 5]);
    });
}

/// The sample is never written again: every later version must open it.
#[test]
fn a_file_of_format_version_1_opens() {
    let rows =
        Context::new().unwrap().load::<Drawing>("tests/samples/version-1.sortless").collect();
    assert_eq!(rows.unwrap(), drawings(5));
}

#[test]
fn loading_another_type_says_what_differs() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let path = directory.path().join("a");
    cx.items([(1u64, 2u32)]).save(&path).unwrap();
    let error = cx.load::<(u64, f32)>(&path).count().unwrap_err().to_string();
    assert!(error.ends_with("it has `row.1: u32` where the job has `row.1: f32`"), "{error}");
}

#[test]
fn a_saved_file_that_is_cut_or_has_a_flipped_bit_is_refused() {
    let (cx, directory) = (
        Context::builder().threads(1).block_bytes(8).split_bytes(40).build().unwrap(),
        tempdir().unwrap(),
    );
    let path = directory.path().join("a");
    cx.range(0..20).save(&path).unwrap();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&whole[..at], &flipped] {
            assert!(cx.load::<u64>(file(&directory, "b", damaged)).count().is_err(), "byte {at}");
        }
    }
}

#[test]
fn a_json_date_may_be_spelt_in_any_way_that_has_one_meaning() {
    let (cx, directory) = (Context::new().unwrap(), tempdir().unwrap());
    let path = file(&directory, "a.jsonl", "\"3 Apr 2025\"\n\"2025/04/03\"\n\"03/04/2025\"");
    let days = cx
        .try_json_lines::<sortless::jiff::civil::Date>(path)
        .map(|day| day.ok())
        .collect()
        .unwrap();
    let day = Some(sortless::jiff::civil::date(2025, 4, 3));
    assert_eq!(days, [day, day, None]);
}

const JSON_VALUE: &str = r#"null|true|-?[01][0-9]{0,21}(\.[0-9]{0,18})?(e-?[0-9])?|"([aé1\t]|\\[n"x]){0,3}"|\[1, \{\}\]|"#;

proptest::proptest! {
    #![proptest_config(crate::settings::seeded(60))]

    /// A file's first line is always read by serde_json alone.
    #[test]
    fn a_json_line_reads_the_same_after_one_of_its_shape(values in proptest::collection::vec((0..5usize, JSON_VALUE), 40)) {
        #[derive(Debug, PartialEq, Record)]
        struct Flat { whole: i64, share: Option<f64>, name: String, done: Option<bool> }

        let (cx, directory) = (Context::builder().threads(1).build().unwrap(), tempdir().unwrap());
        let line = |[whole, share, name, done, other]: [&str; 5]| {
            format!(r#"{{"Whole": {whole},"other":{other} ,"share":{share},"name":{name},"done":{done}}}"#)
        };
        let usual = ["1", "0.5", r#""x""#, "false", "7"];
        let lines = values.iter().map(|(at, value)| line(std::array::from_fn(|it| if it == *at { value } else { usual[it] })));
        let read = |text: String| {
            let rows = cx.try_json_lines::<Flat>(file(&directory, "a.jsonl", text)).collect().unwrap();
            rows.into_iter().last().unwrap().map_err(|bad| bad.problem)
        };
        for odd in lines {
            proptest::prop_assert_eq!(read(format!("{}\n{odd}", line(usual))), read(odd));
        }
    }
}
