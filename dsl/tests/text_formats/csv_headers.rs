//! Which row is the header, and which rows above it may be skipped.

use sortless::{Csv, Record};

use crate::harness::*;

#[derive(Debug, PartialEq, Record)]
struct Place {
    country: String,
}

#[derive(Debug, PartialEq, Record)]
struct Person {
    name: String,
    age: u8,
}

fn read_countries(content: &str) -> Outcome<String> {
    Ok(read_csv::<Place>(content)?.into_iter().map(|place| place.country).collect())
}

#[test]
fn the_earliest_header_wins_under_any_separator() {
    let content = "genre\tcountry\nRock\tUK\nFolk,Country\tUS\nPop\tSE\n";
    for separator in ["\t", ";", "|"] {
        let content = content.replace("Folk,Country", "Folk,Country,Blues");
        assert_eq!(read_countries(&content.replace('\t', separator)).unwrap(), ["UK", "US", "SE"]);
    }
    let content = "country\tgenre\nUK\tRock\nUS\tFolk,Country\nSE\tPop\n";
    assert_eq!(read_countries(content).unwrap(), ["UK", "US", "SE"]);
}

#[test]
fn a_data_row_that_contains_the_field_name_is_not_a_header() {
    for content in [
        "land\tgenre\nUK\tRock\nUS\tFolk,Country\nSE\tPop\n",
        "land,genre\nUK,Rock\nUS,Country\nSE,Pop\n",
        "genre\nRock\nCountry\nPop\n",
    ] {
        assert_error(read_countries(content), &["on line 3", "`Csv::skip_lines(2)`"]);
    }
}

#[test]
fn data_rows_above_a_header_are_an_error() {
    for content in [
        "nome,age\nann,31\nbob,32\nname,age\ncy,40\n",
        "nome;idade\nann;31\n\nname;age\ncy;40\n",
        "ann,31\nname,age\ncy,40\n",
        "nome,age\nann,unknown\nname,age\ncy,40\n",
        "age,nome\n31,ann\nname,age,city\ncy,40,Oslo\n",
    ] {
        assert_error(try_read_csv::<Person>(content, Csv::new()), &["line ", "`Csv::skip_lines"]);
    }
}

#[test]
fn titles_above_a_header_are_skipped() {
    for titles in [
        "Staff\n",
        "Staff, by age\n\n",
        "Staff report,,\n,,\n",
        "# Exported: 2025-01-31\n# Source: payroll, HR\n",
        "Name,Payroll export\nYear,2025\n",
        "Details,,Address\n",
        "\"Staff\" list\n",
        "sep=,\n",
        &"note\n".repeat(100),
    ] {
        let rows = read_csv(&format!("{titles}name,age,city\ncy,40,Oslo\n"));
        assert_eq!(rows, Ok(vec![Person { name: "cy".into(), age: 40 }]), "{titles}");
    }
    assert_eq!(read_countries("Visits, by land\ncountry,city\nNO,Oslo\n").unwrap(), ["NO"]);
    assert_eq!(read_countries("Visits\n\ncountry\nNO\n").unwrap(), ["NO"]);
}

#[test]
fn skip_lines_decides_where_the_table_starts() {
    let expected = Ok(vec![Person { name: "cy".into(), age: 40 }]);
    for line_end in ["\n", "\r\n", "\r"] {
        let content = "\"open\nann,31\nname,age\ncy,40\n".replace('\n', line_end);
        assert_eq!(read_csv_with(&content, Csv::new().skip_lines(2)), expected);
        assert_eq!(read_csv_with(&content, Csv::new().skip_lines(3).header(false)), expected);
        assert_error(read_csv_with::<Person>(&content, Csv::new().skip_lines(1)), &["no header"]);
    }
}

#[test]
fn later_rows_decide_the_separator_of_a_file_with_no_header() {
    let csv = Csv::new().header(false);
    assert_eq!(read_csv_with("1,a;b\n2,c\n", csv.clone()), make_notes(&["a;b", "c"]));
    assert_error(read_csv_with::<Note>("1,a;b\n2,c;d\n", csv), &["line 1", "`Csv::separator`"]);
}
