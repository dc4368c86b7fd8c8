//! The order of day and month, and the length of the year.

use sortless::jiff::Timestamp;
use sortless::jiff::civil::{Date, DateTime, date};
use sortless::{Csv, Record};

use crate::harness::*;

#[derive(Debug, PartialEq, Record)]
struct Event {
    day: Date,
}

fn read_days(content: &str, csv: Csv) -> Outcome<Date> {
    let rows = try_read_csv::<Event>(content, csv)?;
    rows.into_iter().map(|row| Ok(row?.day)).collect()
}

#[test]
fn a_two_digit_year_needs_its_own_directive() {
    for (text, format) in [("05/04/25", "%d/%m/%Y"), ("25-04-05", "%F"), ("5 Apr 025", "%d %b %Y")]
    {
        let days = read_days(&format!("day\n{text}\n"), Csv::new().date_format(format));
        assert_error(days, &["line 2", text, "`%y`"]);
    }
    assert_error(read_days("day\n05/04/25\n", Csv::new()), &["`Csv::date_format`", "`%y`"]);
    let read = |text, format| read_days(text, Csv::new().date_format(format));
    assert_eq!(read("day\n05/04/25\n", "%d/%m/%y"), Ok(vec![date(2025, 4, 5)]));
    assert_eq!(read("day\n05/04/0025\n", "%d/%m/%Y"), Ok(vec![date(25, 4, 5)]));
}

#[test]
fn the_sample_decides_the_order_of_dotted_dates() {
    let days = read_days("day\n03.04.2025\n03.25.2025\n", Csv::new());
    assert_eq!(days, Ok(vec![date(2025, 3, 4), date(2025, 3, 25)]));
    assert_eq!(read_days("day\n03.04.2025\n", Csv::new()), Ok(vec![date(2025, 4, 3)]));
}

#[test]
fn a_date_in_the_other_order_fails_the_job() {
    for (early, late) in [
        ("03.04.2025\n", "03.25.2025"),
        ("03/04/2025\n25/04/2025\n", "04/25/2025"),
        ("03-04-2025\n04-25-2025\n", "25-04-2025"),
    ] {
        let content = format!("day\n{}{late}\n", early.repeat(1001));
        assert_error(try_read_csv::<Event>(&content, Csv::new()), &[late, "`Csv::date_format`"]);
    }
    let content = "day\n03/04/2025\n04/25/2025\n";
    let rows = try_read_csv::<Event>(content, Csv::new().date_format("%d/%m/%Y")).unwrap();
    assert_eq!(rows[0], Ok(Event { day: date(2025, 4, 3) }));
    assert!(rows[1].is_err());
}

#[test]
fn a_month_first_date_in_an_unread_column_overrides_the_default() {
    let content = "day,due\n03.04.2025,03.25.2025\n";
    assert_error(try_read_csv::<Event>(content, Csv::new()), &["line 2", "`Csv::date_format`"]);
}

#[test]
fn a_day_that_is_invalid_in_both_orders_is_only_a_bad_row() {
    let rows = try_read_csv::<Event>("day\n25/04/2025\n31/31/2025\n", Csv::new()).unwrap();
    assert_eq!(rows[0], Ok(Event { day: date(2025, 4, 25) }));
    assert_error(rows.into_iter().last().unwrap(), &["line 3", "is not a date"]);
}

#[test]
fn log_timestamps_are_read() {
    let csv = Csv::new().header(false).separator('|');
    let time = date(2005, 12, 4).at(4, 47, 44, 0);
    let content = "Sun Dec 04 04:47:44 2005\nSun Dec  4 04:47:44 2005\nDec 4 04:47:44 2005\n";
    assert_eq!(read_csv_with::<DateTime>(content, csv.clone()), Ok(vec![time; 3]));

    let content = "Sun Dec 04 05:47:44 +0100 2005\nSun Dec 4 04:47:44 UTC 2005\nSun, 04 Dec 2005 04:47:44 GMT\n03/Dec/2005:21:47:44 -0700\n";
    let instant: Timestamp = "2005-12-04T04:47:44Z".parse().unwrap();
    assert_eq!(read_csv_with::<Timestamp>(content, csv), Ok(vec![instant; 4]));
}
