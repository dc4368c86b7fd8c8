//! Rows with too few or too many cells, and what a bad row reports.

use sortless::{Csv, Record};

use crate::harness::*;

#[derive(Debug, PartialEq, Record)]
struct Member {
    name: String,
    age: Option<u8>,
}

#[test]
fn a_short_row_may_lack_unread_and_optional_columns() {
    let content = "id,text,a,b\n1,x\n2,y,3\n3,z,4,5\n";
    assert_eq!(read_csv(content), make_notes(&["x", "y", "z"]));
    let member = |name: &str, age| Member { name: name.into(), age };
    let expected = vec![member("ann", None), member("bob", None), member("cy", Some(3))];
    assert_eq!(read_csv("name,city,age,note\nann\nbob,Oslo\ncy,Rome,3\n"), Ok(expected));
}

#[test]
fn a_short_row_may_not_lack_a_required_column() {
    assert_error(read_csv::<Note>("id,a,text\n1,x\n"), &["line 2", "3 cells were expected"]);
}

#[test]
fn a_row_with_another_separator_is_not_a_short_row() {
    assert_error(read_csv::<Member>("name,age\nann,31\nbob;32\n"), &["line 3", "';'"]);
}

#[test]
fn rows_of_empty_cells_are_skipped() {
    let content = "id,text\n1,a\n,\n \n\n,,,\n2,b\n";
    assert_eq!(read_csv(content), make_notes(&["a", "b"]));
    let csv = Csv::new().separator_str("::");
    assert_eq!(read_csv_with(&content.replace(',', "::"), csv), make_notes(&["a", "b"]));
}

#[test]
fn a_bad_row_names_the_field_and_the_header() {
    let expected =
        "line 2, column `id`: \"x\" is not a whole number that fits `u32` (header \"ID\")";
    assert_eq!(read_csv::<Note>("ID,text\nx,a\n"), Err(expected.into()));
}
