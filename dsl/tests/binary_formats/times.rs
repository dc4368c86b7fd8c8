//! Dates, times and timestamps: their semantics, ranges and units.

use parquet::data_type::{Int32Type, Int64Type, Int96Type};
use sortless::Parquet;
use sortless::jiff::civil::{Date, DateTime, Time, date, time};
use sortless::jiff::{Timestamp, Unit};

use crate::assert_error;
use crate::fixture::{Fixture, round_trip};

/// 9999-12-31T23:59:59, a common marker for "no end date".
const LAST_SECOND: i64 = 253_402_300_799;

fn write_ticks(annotation: &str, ticks: &[i64]) -> Fixture {
    Fixture::from_column::<Int64Type>(&format!("required int64 at ({annotation})"), ticks)
}

#[test]
fn a_local_timestamp_is_not_an_instant() {
    for (unit, ticks) in [("MILLIS", -1_500), ("MICROS", -1_500_000), ("NANOS", -1_500_000_000)] {
        let fixture = write_ticks(&format!("TIMESTAMP({unit}, false)"), &[ticks]);
        let expected = ["a.parquet", "column \"at\"", "not adjusted to UTC", "`DateTime`"];
        assert_error(fixture.read::<Timestamp>(), &expected);
        let expected = date(1969, 12, 31).at(23, 59, 58, 500_000_000);
        assert_eq!(fixture.read::<DateTime>().unwrap(), [expected]);
    }
    assert_error(Fixture::from_rows(&[DateTime::ZERO]).read::<Timestamp>(), &["not adjusted"]);
}

#[test]
fn an_instant_is_read_as_a_timestamp_or_as_a_date_time_in_utc() {
    let julian_day_of_epoch = 2_440_588;
    let int96 = vec![2_000_000_000, 0, julian_day_of_epoch].into();
    let fixtures = [
        write_ticks("TIMESTAMP(NANOS, true)", &[2_000_000_000]),
        write_ticks("TIMESTAMP_MILLIS", &[2_000]),
        write_ticks("TIMESTAMP_MICROS", &[2_000_000]),
        Fixture::from_column::<Int96Type>("required int96 at", &[int96]),
    ];
    for fixture in fixtures {
        assert_eq!(fixture.read::<Timestamp>().unwrap(), [Timestamp::constant(2, 0)]);
        assert_eq!(fixture.read::<DateTime>().unwrap(), [date(1970, 1, 1).at(0, 0, 2, 0)]);
        assert_error(fixture.read::<Date>(), &["`Date` cannot take"]);
        assert_error(fixture.read::<i64>(), &["`i64` cannot take"]);
    }
}

#[test]
fn the_whole_range_of_date_time_is_read_and_written() {
    let rows = [
        date(9999, 12, 31).at(0, 0, 0, 0),
        date(9999, 12, 31).at(23, 59, 59, 999_999_000),
        DateTime::MIN,
    ];
    assert_eq!(round_trip(&rows, &Parquet::new()).unwrap(), rows);
    assert_eq!(
        round_trip(&[Date::MIN, Date::MAX], &Parquet::new()).unwrap(),
        [Date::MIN, Date::MAX]
    );

    let int96 = vec![0, 0, 5_373_484].into();
    let fixture = Fixture::from_column::<Int96Type>("required int96 at", &[int96]);
    assert_eq!(fixture.read::<DateTime>().unwrap(), [rows[0]]);
    for annotation in ["TIMESTAMP(MILLIS, false)", "TIMESTAMP(MILLIS, true)"] {
        let fixture = write_ticks(annotation, &[1000 * LAST_SECOND]);
        assert_eq!(fixture.read::<DateTime>().unwrap(), [date(9999, 12, 31).at(23, 59, 59, 0)]);
    }
}

#[test]
fn a_value_outside_its_fields_range_is_named() {
    let fixture = write_ticks("TIMESTAMP(MILLIS, true)", &[1000 * LAST_SECOND, i64::MAX, i64::MIN]);
    assert_error(
        fixture.read::<Timestamp>(),
        &["row 1", "9999-12-31T23:59:59Z", "a `DateTime` field"],
    );
    assert_error(
        fixture.read::<DateTime>(),
        &["row 2", "9223372036854775807 milliseconds since 1970"],
    );
    assert!(fixture.try_read::<Timestamp>().iter().all(Result::is_err));

    let days = Fixture::from_column::<Int32Type>("required int32 day (DATE)", &[i32::MAX]);
    assert_error(days.read::<Date>(), &["2147483647 days since 1970-01-01 is out of range"]);
    for ticks in [-1, 86_400_000_000] {
        let expected = format!("{ticks} microseconds since midnight");
        assert_error(write_ticks("TIME(MICROS, false)", &[ticks]).read::<Time>(), &[&expected]);
    }
}

#[test]
fn excess_precision_fails_with_the_settings_that_accept_it() {
    let instant = Timestamp::constant(1_700_000_000, 123_456_789);
    let expected = ["column `column_1`", "22:13:20.123456789Z", "time_unit", "round_times"];
    assert_error(round_trip(&[instant], &Parquet::new()), &expected);
    assert_error(
        round_trip(&[time(0, 0, 0, 1)], &Parquet::new()),
        &["microseconds", "round_times"],
    );
    let milliseconds = Parquet::new().time_unit(Unit::Millisecond);
    assert_error(round_trip(&[time(0, 0, 0, 1000)], &milliseconds), &["of milliseconds"]);
    assert_error(
        round_trip(&[instant], &Parquet::new().time_unit(Unit::Day)),
        &["`time_unit`", "`Day`"],
    );
}

#[test]
fn each_unit_round_trips_its_precision() {
    let units = [(Unit::Millisecond, 1_000_000), (Unit::Microsecond, 1_000), (Unit::Nanosecond, 1)];
    for (unit, nanos) in units {
        let rows = [-1, 1].map(|sign| {
            let local = date(1970 + 200 * sign, 1, 2).at(23, 59, 59, 999 * nanos);
            (Timestamp::new(i64::from(sign) << 32, nanos).unwrap(), local, Some(local.time()))
        });
        assert_eq!(round_trip(&rows, &Parquet::new().time_unit(unit)).unwrap(), rows);
    }
}

#[test]
fn nanoseconds_reject_times_beyond_64_bits() {
    let settings = Parquet::new().time_unit(Unit::Nanosecond);
    let convert = |nanos: i128| Timestamp::from_nanosecond(nanos).unwrap();
    for (limit, step) in [(i64::MIN.into(), -1), (i64::MAX.into(), 1)] {
        assert_eq!(round_trip(&[convert(limit)], &settings).unwrap(), [convert(limit)]);
        assert_error(
            round_trip(&[convert(limit + step)], &settings),
            &["2262-04-11", "`time_unit`"],
        );
    }
}

#[test]
fn rounding_takes_the_nearest_unit_and_stays_in_range() {
    let settings = Parquet::new().round_times(true);
    let convert = |nanos: [i128; 6]| nanos.map(|nanos| Timestamp::from_nanosecond(nanos).unwrap());
    let rounded = round_trip(&convert([499, 500, 999_999_999, -499, -500, -501]), &settings);
    assert_eq!(rounded.unwrap(), convert([0, 1000, 1_000_000_000, 0, 0, -1000]));

    let last = date(9999, 12, 31).at(23, 59, 59, 999_999_000);
    let last_instant = Timestamp::new(Timestamp::MAX.as_second(), 999_999_000).unwrap();
    let rounded = round_trip(&[(Time::MAX, DateTime::MAX, Timestamp::MAX)], &settings);
    assert_eq!(rounded.unwrap(), [(last.time(), last, last_instant)]);
}
