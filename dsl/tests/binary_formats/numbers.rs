//! Floats, integers and decimals, read into other numeric types.

use std::path::Path;

use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int32Type, Int64Type};
use sortless::record::{Scalar, ScalarKind, Value};
use sortless::{Context, Parquet};

use crate::assert_error;
use crate::fixture::{Fixture, round_trip};

fn write_decimals(scale: u32, unscaled: &[i128]) -> Fixture {
    let values = Vec::from_iter(unscaled.iter().map(|value| value.to_be_bytes().to_vec().into()));
    let field = format!("required fixed_len_byte_array(16) x (DECIMAL(38, {scale}))");
    Fixture::from_column::<FixedLenByteArrayType>(&field, &values)
}

#[test]
fn a_finite_number_never_becomes_an_infinite_f32() {
    for value in [Value::F64(1e50), Value::F64(-3.5e38), Value::Unsigned(u128::MAX)] {
        assert_eq!(f32::from_value(value), None);
        assert!(!ScalarKind::Float(4).holds(value) && ScalarKind::Float(8).holds(value));
    }
    // The shortest text of `f32::MAX` is slightly above it, and rounds down.
    let fixture = Fixture::from_rows(&[3.402_823_5e38, f64::NEG_INFINITY, 0.1, 1e-50, -1e50]);
    let problem = "-1e+50 is out of range for `f32`".to_owned();
    let expected = [Ok(f32::MAX), Ok(f32::NEG_INFINITY), Ok(0.1), Ok(0.0), Err(problem)];
    assert_eq!(fixture.try_read::<f32>(), expected);
    assert_error(fixture.read::<f32>(), &["a.parquet, row 5, column `column_1`: -1e+50"]);
    assert!(Fixture::from_rows(&[f64::NAN]).read::<f32>().unwrap()[0].is_nan());
}

#[test]
fn an_integer_is_rounded_once_into_an_f32() {
    // As an `f64`, this is a tie between two `f32` values.
    let above_tie = (1i64 << 60) + (1 << 36) + 1;
    assert_ne!(above_tie as f32, above_tie as f64 as f32);
    assert_eq!(Fixture::from_rows(&[above_tie]).read::<f32>().unwrap(), [above_tie as f32]);
    let unsigned = 8 * above_tie as u64;
    assert_eq!(Fixture::from_rows(&[unsigned]).read::<f32>().unwrap(), [unsigned as f32]);
}

#[test]
fn an_integer_field_takes_only_whole_numbers_in_its_range() {
    let get_values =
        |fixture: Fixture| Vec::from_iter(fixture.try_read::<i32>().into_iter().map(Result::ok));
    let floats = Fixture::from_rows(&[-3.0f32, 0.5, f32::NAN, f32::INFINITY, 3e9]);
    assert_eq!(get_values(floats), [Some(-3), None, None, None, None]);
    assert_eq!(get_values(Fixture::from_rows(&[7, u32::MAX])), [Some(7), None]);
    assert_eq!(get_values(write_decimals(2, &[-500, 501, 1 << 100])), [Some(-5), None, None]);
    assert_error(write_decimals(2, &[501]).read::<i32>(), &["5.01 is not a whole number"]);
    assert_error(Fixture::from_rows(&[-1i8]).read::<u64>(), &["-1 is not", "`u64`"]);
}

#[test]
fn a_decimal_with_18_fractional_digits_is_the_nearest_double() {
    assert_eq!(write_decimals(18, &[2805 * 10i128.pow(18)]).read::<f64>().unwrap(), [2805.0]);
}

/// The standard library's parser rounds correctly, and is the reference.
#[test]
fn decimals_of_every_scale_and_size_are_the_nearest_floats() {
    let mut random = fastrand::Rng::with_seed(1);
    for scale in 0..=38 {
        let mut unscaled = Vec::from_iter((0..1000).map(|_| random.i128(..) >> random.u32(2..127)));
        // Ties between neighbouring floats of each width, and the values on either side.
        for mantissa_bits in [f32::MANTISSA_DIGITS, f64::MANTISSA_DIGITS] {
            let ties =
                [1, 3].map(|odd| ((1i128 << mantissa_bits) + odd).checked_mul(5i128.pow(scale)));
            unscaled
                .extend(ties.into_iter().flatten().flat_map(|tie| [tie - 1, tie, tie + 1, -tie]));
        }
        unscaled.extend([0, 1, -1, 10i128.pow(38) - 1]);
        let fixture = write_decimals(scale, &unscaled);
        let (doubles, floats) = (fixture.read::<f64>().unwrap(), fixture.read::<f32>().unwrap());
        for (index, value) in unscaled.iter().enumerate() {
            let text = format!("{value}e-{scale}");
            assert_eq!(doubles[index], text.parse::<f64>().unwrap(), "{text}");
            assert_eq!(floats[index], text.parse::<f32>().unwrap(), "{text}");
        }
    }
}

#[test]
fn decimals_are_read_from_every_physical_type() {
    let narrow = Fixture::from_column::<Int32Type>("required int32 x (DECIMAL(9, 3))", &[-5, 1999]);
    assert_eq!(narrow.read::<String>().unwrap(), ["-0.005", "1.999"]);
    let field = "required int64 x (DECIMAL(18, 2))";
    let wide = Fixture::from_column::<Int64Type>(field, &[900_719_925_474_099_301]);
    assert_eq!(wide.read::<f64>().unwrap(), [9_007_199_254_740_994.0]);
    let values = [vec![0xff], vec![0, 0x80], [&[0xff; 40][..], &[0x9c]].concat()].map(Into::into);
    let binary =
        Fixture::from_column::<ByteArrayType>("required binary x (DECIMAL(9, 0))", &values);
    assert_eq!(binary.read::<i16>().unwrap(), [-1, 128, -100]);
    assert_eq!(binary.read::<String>().unwrap(), ["-1", "128", "-100"]);
}

#[test]
fn a_256_bit_decimal_keeps_every_digit() {
    // 2^200, -2^200 and 1.
    let create_value =
        |high: i128, low: u128| [high.to_be_bytes(), low.to_be_bytes()].concat().into();
    let values = [create_value(1 << 72, 0), create_value(-1 << 72, 0), create_value(0, 1)];
    let write_with_scale = |scale: u32| {
        let field = format!("required fixed_len_byte_array(32) x (DECIMAL(76, {scale}))");
        Fixture::from_column::<FixedLenByteArrayType>(&field, &values)
    };
    let digits = "160693804425899027554.1962092341162602522202993782792835301376";
    let expected = [digits.to_owned(), format!("-{digits}"), format!("0.{:040}", 1)];
    assert_eq!(write_with_scale(40).read::<String>().unwrap(), expected);
    let expected = expected.map(|text| text.parse::<f64>().unwrap());
    assert_eq!(write_with_scale(40).read::<f64>().unwrap(), expected);
    assert_error(write_with_scale(0).read::<f32>(), &["row 1", "376 is out of range for `f32`"]);
    assert_error(write_with_scale(0).read::<i128>(), &["row 1", "fits `i128`"]);
}

#[test]
fn an_integer_of_over_38_digits_is_not_written() {
    let expected = ["column `column_1`", &i128::MIN.to_string(), "38 digits"];
    assert_error(round_trip(&[i128::MIN], &Parquet::new()), &expected);
    assert_error(round_trip(&[u128::MAX], &Parquet::new()), &["38 digits"]);
}

#[test]
fn float16_is_read_exactly() {
    let values = [0x3c00u16, 0xfbff, 0x0001, 0x7c00].map(|bits| bits.to_le_bytes().to_vec().into());
    let field = "required fixed_len_byte_array(2) x (FLOAT16)";
    let fixture = Fixture::from_column::<FixedLenByteArrayType>(field, &values);
    let expected = [1.0, -65504.0, 1.0 / 16_777_216.0, f32::INFINITY];
    assert_eq!(fixture.read::<f32>().unwrap(), expected);
    assert_eq!(fixture.read::<f64>().unwrap(), expected.map(f64::from));
    assert_eq!(fixture.try_read::<i32>()[..2], [Ok(1), Ok(-65504)]);
    assert_error(fixture.read::<String>(), &["holds Float16"]);
}

#[test]
fn the_public_float16_file_matches_its_json() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/parquet-testing");
    if !directory.exists() {
        let is_required = std::env::var_os("SORTLESS_REQUIRE_TEST_DATA").is_some();
        assert!(!is_required, "SORTLESS_REQUIRE_TEST_DATA is set, but {directory:?} is absent");
        return eprintln!("skipped: {directory:?} is absent");
    }
    let path = directory.join("float16_nonzeros_and_nans.parquet");
    let format_row = |value: &Option<f64>| match value {
        Some(value) => format!("{{\"x\": {value:?}}}\n"),
        None => "{\"x\": null}\n".to_owned(),
    };
    let rows = Context::new().unwrap().parquet::<Option<f64>>(&path).collect().unwrap();
    let expected = std::fs::read_to_string(path.with_extension("jsonl")).unwrap();
    assert_eq!(String::from_iter(rows.iter().map(format_row)), expected);
}
