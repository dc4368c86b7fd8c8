//! Decimal marks, formatted numbers and null markers.

use sortless::{Csv, Record};

use crate::harness::*;

#[derive(Debug, PartialEq, Record)]
struct Price {
    price: f64,
}

#[derive(Debug, PartialEq, Record)]
struct Stock {
    count: i32,
    price: f32,
}

fn read_prices(content: &str, csv: Csv) -> Outcome<f64> {
    Ok(read_csv_with::<Price>(content, csv)?.into_iter().map(|row| row.price).collect())
}

#[test]
fn one_decimal_comma_does_not_scale_the_plain_numbers_of_a_comma_separated_file() {
    let content = "id,price\n1,1.659\n2,1.729\n3,\"1,65\"\n";
    assert_error(try_read_csv::<Price>(content, Csv::new()), &["line 2", "`Csv::decimal_mark`"]);
    let rows = try_read_csv::<Price>(content, Csv::new().decimal_mark('.')).unwrap();
    assert_eq!(rows[..2], [Ok(Price { price: 1.659 }), Ok(Price { price: 1.729 })]);
    assert_error(rows.into_iter().last().unwrap(), &["line 4", "\"1,65\""]);

    let grouped = "id,price\n1,1.659\n2,\"1.729,50\"\n";
    assert_eq!(read_prices(grouped, Csv::new()), Ok(vec![1659.0, 1729.5]));
    assert_eq!(read_prices("id;price\n1;1.659\n2;1,65\n", Csv::new()), Ok(vec![1659.0, 1.65]));
}

#[test]
fn a_column_has_one_decimal_mark_to_its_last_row() {
    for (separator, early, late) in [
        (",", "1.659", "\"1,65\""),
        ("|", "1.6", "1,65"),
        ("\t", "2.5", "1.234,5"),
        (";", "1,5", "1.65"),
    ] {
        let row = format!("{}{separator}{early}\n", "x".repeat(300));
        for rows in [row.clone(), repeat_past_sample(&row)] {
            let content = format!("id{separator}price\n{rows}x{separator}{late}\n");
            assert_error(try_read_csv::<Price>(&content, Csv::new()), &["`Csv::decimal_mark`"]);
        }
    }
}

#[test]
fn the_default_decimal_mark_is_verified_after_the_sample() {
    let content = format!("id\tprice\n{}2\t1,65\n", "1\t1.659\n".repeat(1000));
    assert_error(
        try_read_csv::<Price>(&content, Csv::new()),
        &["line 1002", "`Csv::decimal_mark`"],
    );
}

#[test]
fn a_contradiction_is_found_behind_another_bad_cell() {
    let content = "count\tprice\n1\t2.5\nmany\t1,65\n";
    assert_error(try_read_csv::<Stock>(content, Csv::new()), &["line 3", "`Csv::decimal_mark`"]);
}

#[test]
fn a_decimal_comma_in_an_unread_column_overrides_the_default() {
    let content = "price\tweight\n1.250\t80,5\n";
    assert_error(read_prices(content, Csv::new()), &["line 2", "\"1.250\"", "`Csv::decimal_mark`"]);
    assert_eq!(read_prices(content, Csv::new().decimal_mark(',')), Ok(vec![1250.0]));

    for early in ["1.250|80\n", "950|80\n"] {
        let late = format!("price|weight\n{}1.250|80,5\n", early.repeat(1500));
        assert_error(
            try_read_csv::<Price>(&late, Csv::new()),
            &["line 1502", "`Csv::decimal_mark`"],
        );
    }

    for content in ["price,tags\n1.250,\"80,5\"\n", "price\tnote\n1.250\ta, b\n"] {
        assert_eq!(read_prices(content, Csv::new()), Ok(vec![1.25]));
    }
}

#[test]
fn written_text_is_not_taken_for_a_decimal_comma() {
    let rows = vec![(Some(1.125), "80,5".to_owned()), (None, "1,2".to_owned())];
    let csv = Csv::new().separator('\t').header(true);
    assert_eq!(read_csv_with(&write_csv(&rows, csv.clone()).unwrap(), csv), Ok(rows));
}

#[test]
fn an_integer_column_with_thousands_points_is_not_truncated() {
    let content = "count\tprice\n1.000\t3\n2.500\t4\n";
    assert_error(try_read_csv::<Stock>(content, Csv::new()), &["line 3", "`Csv::decimal_mark`"]);
}

#[test]
fn currency_signs_and_accounting_negatives_are_read() {
    let cases = [
        ("$12.50", 12.5),
        ("\"$1,250.00\"", 1250.0),
        ("\"$1,250\"", 1250.0),
        ("(12.50)", -12.5),
        ("12.50-", -12.5),
        ("-$12.50", -12.5),
        ("$-12.50", -12.5),
        ("\"($1,250.50)\"", -1250.5),
        ("$ (12.50)", -12.5),
        ("£7", 7.0),
        ("\"1.250,50 €\"", 1250.5),
        ("\"-12,50\u{a0}€\"", -12.5),
    ];
    for (field, expected) in cases {
        let prices = read_prices(&format!("id,price\n1,{field}\n"), Csv::new());
        assert_eq!(prices, Ok(vec![expected]), "{field}");
    }
    assert_eq!(read_csv("count,price\n(3),$2\n"), Ok(vec![Stock { count: -3, price: 2.0 }]));
    for field in ["(-5)", "-5-", "$$5", "$5€", "(5", "5%", "$", "()", "--5", "5-3", "1.250 €"] {
        let prices = read_prices(&format!("id,price\n1,{field}\n"), Csv::new());
        assert_error(prices, &["line 2, column `price`", field]);
    }
}

#[test]
fn a_float_that_overflows_is_an_error() {
    for field in ["1e50", "-1e50", " 3.5e38", "\"1e50\"", &"9".repeat(40)] {
        let rows = read_csv::<Stock>(&format!("count,price\n1,{field}\n"));
        assert_error(rows, &["line 2, column `price`", "fits `f32`"]);
    }
    assert_error(read_prices("price\n1e400\n", Csv::new()), &["fits `f64`"]);
    let rows = read_csv::<Stock>("count,price\n1,3.4028235e38\n2,-inf\n").unwrap();
    assert_eq!([rows[0].price, rows[1].price], [f32::MAX, f32::NEG_INFINITY]);
}

#[test]
fn null_values_apply_to_optional_fields() {
    type Row = (Option<i32>, Option<String>);
    let content = "--,--\n9999,\"--\"\nNA,NA\n\" -- \",x\n7,\n";
    let csv = Csv::new().header(false).null_values(["--", "9999"]);
    let some = |text: &str| Some(text.to_owned());
    let expected = vec![
        (None, None),
        (None, some("--")),
        (None, some("NA")),
        (None, some("x")),
        (Some(7), None),
    ];
    assert_eq!(read_csv_with::<Row>(content, csv.clone()).as_ref(), Ok(&expected));
    assert_error(read_csv_with::<Row>(content, Csv::new().header(false)), &["`Csv::null_values`"]);

    let written = write_csv(&expected, csv.clone()).unwrap();
    assert_eq!(read_csv_with(&written, csv.clone()), Ok(expected));
    assert_error(write_csv::<Row>(&[(Some(9999), None)], csv), &["9999", "`Csv::null_values`"]);
}
