//! Converts times to the ticks that a column stores.

use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use parquet::basic::TimeUnit;

use super::logical_type::get_ticks_per_second;
use super::{EPOCH, NANOS_PER_SECOND};

/// The validated time settings of a writer.
#[derive(Clone, Copy)]
pub(super) struct TimeFormat {
    pub(super) unit: TimeUnit,
    /// Whether a time that is not a whole number of ticks is rounded. Otherwise it is rejected.
    pub(super) rounds: bool,
}

impl TimeFormat {
    #[inline(always)]
    pub(super) fn encode_time(self, time: Time) -> Option<i64> {
        let get_max = || Time::MAX.duration_since(Time::midnight());
        self.count_ticks(time.duration_since(Time::midnight()), get_max)
    }

    #[inline(always)]
    pub(super) fn encode_date_time(self, local: DateTime) -> Option<i64> {
        // The range of `DateTime` is about a day wider than that of `Timestamp` at each end.
        let since_epoch = match Offset::UTC.to_timestamp(local) {
            Ok(instant) => instant.as_duration(),
            Err(_) => local.duration_since(EPOCH),
        };
        self.count_ticks(since_epoch, || DateTime::MAX.duration_since(EPOCH))
    }

    #[inline(always)]
    pub(super) fn encode_timestamp(self, instant: Timestamp) -> Option<i64> {
        self.count_ticks(instant.as_duration(), || Timestamp::MAX.as_duration())
    }

    /// `None` if `duration` overflows, or needs rounding and that is off. `get_max` bounds rounding.
    #[inline(always)]
    fn count_ticks(self, duration: SignedDuration, get_max: fn() -> SignedDuration) -> Option<i64> {
        let (seconds, nanos) = (duration.as_secs(), i64::from(duration.subsec_nanos()));
        // Each arm divides by a constant. No time overflows 64 bits of microseconds.
        let (ticks, remainder) = match self.unit {
            TimeUnit::MICROS => (seconds * 1_000_000 + nanos / 1_000, nanos % 1_000),
            TimeUnit::MILLIS => (seconds * 1_000 + nanos / 1_000_000, nanos % 1_000_000),
            TimeUnit::NANOS => (duration.as_nanos().try_into().ok()?, 0),
        };
        match remainder {
            0 => Some(ticks),
            _ => self.rounds.then(|| self.round_ticks(ticks, remainder, get_max())),
        }
    }

    /// Rounds `ticks` plus a `remainder` in nanoseconds, which is negative before the epoch.
    fn round_ticks(self, ticks: i64, remainder: i64, max: SignedDuration) -> i64 {
        let tick_nanos = NANOS_PER_SECOND / get_ticks_per_second(self.unit);
        let rounded = ticks + (remainder + tick_nanos / 2).div_euclid(tick_nanos);
        let exceeds_max = i128::from(rounded) * i128::from(tick_nanos) > max.as_nanos();
        rounded - i64::from(exceeds_max)
    }

    /// Why a time was rejected, and the settings that would accept it.
    pub(super) fn describe_limit(self) -> String {
        let unit = match self.unit {
            TimeUnit::MILLIS => "milliseconds",
            TimeUnit::MICROS => "microseconds",
            TimeUnit::NANOS => {
                return "nanoseconds cover only 1677-09-21 to 2262-04-11; set `time_unit` to \
                        `Unit::Microsecond`"
                    .into();
            }
        };
        format!(
            "it is not a whole number of {unit}; use `write_parquet_with`, and set \
             `Parquet::time_unit` to `Unit::Nanosecond` or `Parquet::round_times` to `true`"
        )
    }
}
