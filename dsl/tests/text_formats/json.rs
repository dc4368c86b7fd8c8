//! JSON Lines: keys, numbers, and text that is not JSON Lines.

use sortless::Record;
use sortless::jiff::civil::Date;

use crate::harness::*;

#[derive(Debug, PartialEq, Record)]
struct Keyed {
    id: Option<u64>,
}

#[derive(Debug, PartialEq, Record)]
struct Nested {
    owner: Keyed,
    items: Vec<Keyed>,
}

#[derive(Debug, PartialEq, Record)]
struct Reading {
    level: f32,
}

fn read_ids(content: &str) -> Outcome<Option<u64>> {
    try_read_json::<Keyed>(content)?.into_iter().map(|row| Ok(row?.id)).collect()
}

#[test]
fn a_similar_key_is_ignored_in_a_file_that_has_the_exact_one() {
    assert_eq!(read_ids("{\"id\":1}\n{\"_id\":902}\n"), Ok(vec![Some(1), None]));
    assert_eq!(read_ids("{\"_id\":902}\n{\"ID\":3}\n{\"id\":1}\n"), Ok(vec![None, None, Some(1)]));
    let late = format!("{}{{\"_id\":902}}\n", "{\"id\":1}\n".repeat(1001));
    assert_eq!(read_ids(&late).unwrap().last(), Some(&None));
}

#[test]
fn the_order_of_keys_does_not_matter() {
    for line in [r#"{"_id":{"a":1},"id":1}"#, r#"{"id":1,"_id":{"a":1}}"#] {
        assert_eq!(read_ids(line), Ok(vec![Some(1)]));
    }
}

#[test]
fn nested_keys_are_bound_once_for_each_path() {
    let content = r#"{"_owner":{"id":9},"owner":{"ID":1},"items":[{"_id":2},{"id":3}]}"#;
    let items = vec![Keyed { id: None }, Keyed { id: Some(3) }];
    assert_eq!(read_json(content), Ok(vec![Nested { owner: Keyed { id: Some(1) }, items }]));
}

#[test]
fn two_keys_that_compete_for_a_field_fail_the_job() {
    assert_error(
        read_ids("{\"ID\":1}\n{\"_id\":2}\n"),
        &["line 2", "\"ID\" and \"_id\"", "rename"],
    );
    for (early, late) in [
        ("{\"_id\":902}\n", "{\"id\":1}\n"),
        ("{\"_id\":902}\n", "{\"_id\":\"bad\",\"id\":1}\n"),
        ("{}\n", "{\"_id\":902}\n{\"id\":1}\n"),
        ("{}\n", "{\"id\":1}\n{\"_id\":902}\n"),
    ] {
        let outcome = try_read_json::<Keyed>(&(early.repeat(1001) + late));
        assert_error(outcome, &["line 100", "column `id`", "\"_id\" and \"id\"", "rename"]);
    }
}

#[test]
fn a_key_that_first_appears_after_the_sample_is_read() {
    let content = "{}\n".repeat(1001) + "{\"Id\":7}\n{\"Id\":8}\n";
    assert_eq!(read_ids(&content).unwrap()[1001..], [Some(7), Some(8)]);
}

#[test]
fn a_duplicate_or_missing_key_is_a_bad_row_with_its_column() {
    let content = "{\"id\":1,\"text\":\"a\",\"id\":2}\n{\"id\":1}\n";
    let mut rows = try_read_json::<Note>(content).unwrap().into_iter();
    assert_error(rows.next().unwrap(), &["line 1, column `id`: duplicate field"]);
    assert_error(rows.next().unwrap(), &["line 2, column `text`: missing field"]);
}

#[test]
fn non_finite_numbers_are_read_as_python_writes_them() {
    let content = r#"{"level": NaN, "other": [Infinity, {"a": -Infinity}]}
{"level": Infinity, "other": NaN}
{"level": -Infinity, "other": 1}
{"level": 1.5, "other": NaN}
"#;
    let levels = Vec::from_iter(read_json::<Reading>(content).unwrap().iter().map(|it| it.level));
    assert!(levels[0].is_nan());
    assert_eq!(levels[1..], [f32::INFINITY, f32::NEG_INFINITY, 1.5]);
    assert_eq!(read_json(r#"{"x":NaN,"id":1,"text":"\"NaN"}"#), make_notes(&["\"NaN"]));
    assert_error(read_ids("{\"id\":NaN}"), &["column `id`", "`NaN`"]);
    for line in ["{\"x\":NaN1}", "{\"x\":1NaN}", "{\"x\":-NaN}", "{NaN:1}"] {
        assert_error(read_ids(line), &["line 1", "at byte"]);
    }
}

#[test]
fn a_string_field_reads_the_text_of_a_number() {
    let numbers = ["1.50", "7", "-0", "1e3", "123456789012345678901234567890123456789012", "1E400"];
    let lines =
        numbers.iter().zip(1..).map(|(text, id)| format!("{{\"id\":{id},\"text\":{text}}}\n"));
    assert_eq!(read_json(&lines.collect::<String>()), make_notes(&numbers));
    assert_error(read_json::<Note>(r#"{"id":1,"text":true}"#), &["column `text`", "a string"]);
}

#[test]
fn a_float_that_overflows_is_an_error() {
    for value in ["1e50", "-1e50", "\"1e50\"", &"9".repeat(40), &format!("{}.5", "9".repeat(40))] {
        let content = format!("{{\"level\":1}}\n{{\"level\":{value}}}\n");
        assert_error(read_json::<Reading>(&content), &["line 2, column `level`", "fits `f32`"]);
    }
}

#[test]
fn a_json_document_is_named_as_the_cause() {
    let long_array = format!("[{}{{}}]", "{\"id\":1},".repeat(30_000));
    for content in ["[{\"id\":1},{\"id\":2}]\n", "[\n  {\"id\": NaN}\n]", "[]", &long_array] {
        assert_error(try_read_json::<Keyed>(content), &["line 1", "one JSON array"]);
    }
    for content in ["{\n  \"id\": 1\n}\n", "{\"id\": 1,\r\n \"a\": 2}\r\n{\"id\": 2}"] {
        assert_error(try_read_json::<Keyed>(content), &["line 1", "pretty-printed"]);
    }
    assert_eq!(read_json("[1,2]\n"), Ok(vec![(1u8, 2u8)]));
}

#[test]
fn a_damaged_first_line_is_only_a_bad_row() {
    for first_line in ["[INFO] start", "{\"id\":", "[1]"] {
        let rows = try_read_json::<Keyed>(&format!("{first_line}\n{{\"id\":1}}\n")).unwrap();
        assert!(rows[0].is_err());
        assert_eq!(rows[1], Ok(Keyed { id: Some(1) }));
    }
}

#[test]
fn a_line_that_is_not_json_lines_names_the_cause() {
    assert_error(read_ids("{\"id\":1}\r{\"id\":2}\r"), &["line 1", "CR alone"]);
    assert_error(read_ids("// export\n"), &["line 1", "\"// export\" is not JSON"]);
    assert_error(read_json::<Date>("\"03/04/2025\""), &["line 1", "its day or its month first"]);
}

#[test]
fn a_lone_surrogate_is_named() {
    for (text, escape) in
        [(r"\ud83d", r"\ud83d"), (r"a\ude00", r"\ude00"), (r"\uD83D\n", r"\uD83D")]
    {
        let escape = format!("`{escape}` is a lone surrogate");
        let in_value = read_json::<Note>(&format!("{{\"id\":1,\"text\":\"{text}\"}}"));
        assert_error(in_value, &["line 1, column `text`", &escape]);
        assert_error(read_ids(&format!("{{\"{text}\":1}}")), &["line 1", &escape]);
    }
    let content = r#"{"id":1,"text":"\ud83d\ude00\\ud83d","unread":"\ud83d"}"#;
    assert_eq!(read_json(content), make_notes(&["😀\\ud83d"]));
}

#[test]
fn a_dotted_date_with_its_month_first_fails_the_job() {
    let content = "\"03.04.2025\"\n\"03.25.2025\"\n";
    assert_error(try_read_json::<Date>(content), &["line 2", "has its month first"]);
}
