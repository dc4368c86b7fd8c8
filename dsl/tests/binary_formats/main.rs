//! Parquet's types, settings and failures, and the stored form of `Serde<T>`.

#[cfg(feature = "parquet")]
mod bad_rows;
#[cfg(feature = "parquet")]
mod columns;
#[cfg(feature = "parquet")]
mod corruption;
#[cfg(feature = "parquet")]
mod fixture;
#[cfg(feature = "parquet")]
mod numbers;
#[cfg(all(feature = "parquet", feature = "serde"))]
mod release_samples;
#[cfg(feature = "serde")]
mod serde_values;
#[cfg(feature = "parquet")]
mod times;

#[track_caller]
#[cfg(any(feature = "parquet", feature = "serde"))]
fn assert_error<T>(outcome: sortless::Result<T>, expected_parts: &[&str]) {
    let message = outcome.err().expect("expected an error").to_string();
    for part in expected_parts {
        assert!(message.contains(part), "expected {part:?} in: {message}");
    }
}

#[test]
fn the_reexported_jiff_has_named_time_zones() {
    use sortless::jiff::civil::date;
    let convert_noon = |month| date(2025, month, 1).at(12, 0, 0, 0).in_tz("Europe/Oslo").unwrap();
    assert_eq!(convert_noon(1).timestamp().to_string(), "2025-01-01T11:00:00Z");
    assert_eq!(convert_noon(7).timestamp().to_string(), "2025-07-01T10:00:00Z");
}
