//! The writer's settings.

use jiff::Unit;
use parquet::basic::TimeUnit;

use super::time_format::TimeFormat;
use crate::{ErrorKind, Result};

/// Settings for writing Parquet. An error that a setting would avoid names that setting.
///
/// ```
/// # let (cx, directory) = (sortless::Context::new()?, tempfile::tempdir()?);
/// # let path = directory.path().join("events.parquet");
/// use sortless::{Parquet, jiff::{Timestamp, Unit}};
///
/// let instant = Timestamp::new(1_700_000_000, 123_456_789)?;
/// assert!(cx.items([instant]).write_parquet(&path).is_err());
///
/// cx.items([instant]).write_parquet_with(&path, Parquet::new().time_unit(Unit::Nanosecond))?;
/// assert_eq!(cx.parquet::<Timestamp>(&path).collect()?, [instant]);
///
/// cx.items([instant]).write_parquet_with(&path, Parquet::new().round_times(true))?;
/// assert_eq!(cx.parquet::<Timestamp>(&path).collect()?[0].subsec_nanosecond(), 123_457_000);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Parquet {
    time_unit: Option<Unit>,
    round_times: bool,
}

impl Parquet {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The unit of `Time`, `DateTime` and `Timestamp` columns: `Unit::Millisecond`, `Unit::Microsecond`
    /// or `Unit::Nanosecond`. The default is microseconds, which is Spark's precision. Nanoseconds
    /// cover only 1677-09-21 to 2262-04-11.
    pub fn time_unit(self, unit: Unit) -> Self {
        Self { time_unit: Some(unit), ..self }
    }

    /// Rounds times to the nearest [`time_unit`](Self::time_unit). A tie rounds to the later time, and
    /// a time that would pass the maximum of its type rounds down. By default, a time that is not a
    /// whole number of units fails the job.
    pub fn round_times(self, round_times: bool) -> Self {
        Self { round_times, ..self }
    }

    pub(super) fn resolve_time_format(&self) -> Result<TimeFormat> {
        let unit = match self.time_unit {
            Some(Unit::Millisecond) => TimeUnit::MILLIS,
            Some(Unit::Microsecond) | None => TimeUnit::MICROS,
            Some(Unit::Nanosecond) => TimeUnit::NANOS,
            Some(other) => {
                let allowed = "`Millisecond`, `Microsecond` or `Nanosecond`";
                let problem = format!("a `time_unit` is {allowed}, not `{other:?}`");
                return Err(ErrorKind::Invalid(problem).into());
            }
        };
        Ok(TimeFormat { unit, rounds: self.round_times })
    }
}
