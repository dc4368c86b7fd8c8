//! Converts the stored values of a decoded column to field values.

use bumpalo::Bump;
use half::f16;
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use parquet::basic::Type as Physical;
use sortless_kernels::BATCH_ROWS;

use super::logical_type::{LogicalType, TimestampSemantics};
use super::page::{Word, span_of};
use super::{EPOCH, EPOCH_DATE, NANOS_PER_SECOND, decimal};
use crate::format::text::write_value;
use crate::record::{ScalarKind, Value};

const SECONDS_PER_DAY: i64 = 86_400;
/// An `INT96` holds a Julian day number and the nanoseconds within that day.
const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;

/// A batch of one column.
pub(super) struct ColumnBatch<'a> {
    pub(super) logical_type: LogicalType,
    pub(super) physical: Physical,
    /// One for each row. The word of a null is unspecified.
    pub(super) words: &'a [Word; BATCH_ROWS],
    pub(super) nulls: &'a [bool; BATCH_ROWS],
    /// The buffer that the words index, unless they are numbers.
    pub(super) bytes: &'a [u8],
}

impl<'a> ColumnBatch<'a> {
    pub(super) const ALL_NULL: Self = Self {
        logical_type: LogicalType::Null,
        physical: Physical::INT32,
        words: &[0; BATCH_ROWS],
        nulls: &[true; BATCH_ROWS],
        bytes: &[],
    };

    /// The value for a field of type `kind`, unless it is out of range.
    #[inline(always)]
    pub(super) fn get_value(&self, word: Word, kind: ScalarKind) -> Option<Value> {
        Some(match (kind, self.physical, self.logical_type) {
            (ScalarKind::Bool, ..) => Value::Bool(word != 0),
            (ScalarKind::Char, ..) => {
                Value::Char(str::from_utf8(self.get_bytes(word)?).ok()?.parse().ok()?)
            }
            (ScalarKind::Date, ..) => {
                let since_epoch = SignedDuration::from_hours(24 * i64::from(word as i32));
                Value::Date(EPOCH_DATE.checked_add(since_epoch).ok()?)
            }
            (ScalarKind::Time, ..) => {
                Value::Time(Time::midnight().checked_add(self.get_duration(word)?).ok()?)
            }
            (ScalarKind::Timestamp, ..) => {
                Value::Timestamp(Timestamp::from_duration(self.get_duration(word)?).ok()?)
            }
            (ScalarKind::DateTime, ..) => Value::DateTime(add_to_epoch(self.get_duration(word)?)?),
            (_, Physical::FLOAT, _) => wrap_f32(f32::from_bits(word as u32), kind),
            (_, Physical::DOUBLE, _) => Value::F64(f64::from_bits(word)),
            (.., LogicalType::Float16) => {
                wrap_f32(f16::from_le_bytes(*self.get_bytes(word)?.first_chunk()?).into(), kind)
            }
            (.., LogicalType::Decimal { scale }) => self
                .get_integer(word)
                .and_then(|unscaled| decimal::convert_unscaled(unscaled, scale, kind))
                .or_else(|| self.parse_decimal(word, kind))?,
            // Converting 64 bits to a float is an instruction, and 128 bits a function call.
            (ScalarKind::Float(bytes), ..)
                if let Ok(integer) = i64::try_from(self.get_integer(word)?) =>
            {
                if bytes == 4 {
                    Value::F32(integer as f32)
                } else {
                    Value::F64(integer as f64)
                }
            }
            _ => Value::Signed(self.get_integer(word)?),
        })
    }

    #[inline(always)]
    pub(super) fn get_bytes(&self, word: Word) -> Option<&'a [u8]> {
        span_of(word, self.bytes)
    }

    /// A string's bytes, which may not be UTF-8, or the text form of a decimal or a UUID.
    #[inline(always)]
    pub(super) fn get_text(&self, word: Word, scratch: &'a Bump) -> Option<&'a [u8]> {
        match self.logical_type {
            LogicalType::Bytes => self.get_bytes(word),
            _ => self.format_text(word, scratch).map(str::as_bytes),
        }
    }

    fn format_text<'s>(&self, word: Word, scratch: &'s Bump) -> Option<&'s str> {
        let LogicalType::Decimal { scale } = self.logical_type else {
            return self.get_bytes(word)?.first_chunk().map(|&uuid| format_uuid(uuid, scratch));
        };
        let insert_point = |integer: &str| decimal::insert_point(integer, scale, scratch);
        Some(match self.get_integer(word) {
            Some(unscaled) => insert_point(itoa::Buffer::new().format(unscaled)),
            None => insert_point(&decimal::format_wide_integer(self.get_bytes(word)?)?),
        })
    }

    #[cold]
    fn parse_decimal(&self, word: Word, kind: ScalarKind) -> Option<Value> {
        decimal::parse_number(self.format_text(word, &Bump::new())?, kind)
    }

    #[inline(always)]
    fn get_integer(&self, word: Word) -> Option<i128> {
        match self.physical {
            _ if matches!(self.logical_type, LogicalType::Unsigned) => Some(word.into()),
            Physical::INT32 => Some((word as i32).into()),
            Physical::INT64 => Some((word as i64).into()),
            _ => self.get_wide_integer(word),
        }
    }

    fn get_wide_integer(&self, word: Word) -> Option<i128> {
        let bytes = self.get_bytes(word)?;
        if self.physical != Physical::INT96 {
            return decimal::parse_unscaled(bytes);
        }
        let (nanos, day) = (bytes.first_chunk()?, bytes.last_chunk()?);
        let days = i128::from(i32::from_le_bytes(*day)) - JULIAN_DAY_OF_EPOCH;
        let midnight = days * i128::from(SECONDS_PER_DAY * NANOS_PER_SECOND);
        Some(midnight + i128::from(i64::from_le_bytes(*nanos)))
    }

    /// The time since midnight, or since the epoch.
    #[inline(always)]
    fn get_duration(&self, word: Word) -> Option<SignedDuration> {
        let (LogicalType::Time { ticks_per_second }
        | LogicalType::Timestamp { ticks_per_second, .. }) = self.logical_type
        else {
            return None;
        };
        let wide_ticks = self.get_integer(word)?;
        // Only an `INT96` can exceed 64 bits, and its ticks are nanoseconds.
        let Ok(ticks) = i64::try_from(wide_ticks) else {
            return SignedDuration::try_from_nanos_i128(wide_ticks);
        };
        let nanos = ticks % ticks_per_second * (NANOS_PER_SECOND / ticks_per_second);
        Some(SignedDuration::new(ticks / ticks_per_second, nanos as i32))
    }

    /// The stored value as text for a message, whether or not any field type can hold it.
    #[cold]
    pub(super) fn format_value(&self, word: Word) -> String {
        let kind = match self.logical_type {
            LogicalType::Bool => ScalarKind::Bool,
            LogicalType::Signed | LogicalType::Unsigned => ScalarKind::Signed(16),
            LogicalType::Float | LogicalType::Float16 => ScalarKind::Float(8),
            LogicalType::Date => ScalarKind::Date,
            LogicalType::Time { .. } => ScalarKind::Time,
            LogicalType::Timestamp { .. } => ScalarKind::DateTime,
            LogicalType::Decimal { .. } | LogicalType::Uuid
                if let Some(text) = self.format_text(word, &Bump::new()) =>
            {
                return text.to_owned();
            }
            _ => {
                let bytes = self.get_bytes(word).unwrap_or_default();
                return str::from_utf8(bytes).map_or_else(
                    |_| format!("\"{}\"", bytes.escape_ascii()),
                    |text| format!("{text:?}"),
                );
            }
        };
        let Some(value) = self.get_value(word, kind) else {
            let ticks = self.get_integer(word).unwrap_or_default();
            let unit = match self.logical_type {
                LogicalType::Time { ticks_per_second }
                | LogicalType::Timestamp { ticks_per_second, .. } => match ticks_per_second {
                    1_000 => "milliseconds",
                    1_000_000 => "microseconds",
                    _ => "nanoseconds",
                },
                _ => "days",
            };
            let origin = if kind == ScalarKind::Time { "midnight" } else { "1970-01-01" };
            return format!("{ticks} {unit} since {origin}");
        };
        let mut text = Vec::new();
        write_value(value, &mut text);
        if let LogicalType::Timestamp { semantics: TimestampSemantics::Instant, .. } =
            self.logical_type
        {
            text.push(b'Z');
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// Integer fields take whole numbers only from `Value::F64`.
#[inline(always)]
fn wrap_f32(value: f32, kind: ScalarKind) -> Value {
    if matches!(kind, ScalarKind::Float(_)) { Value::F32(value) } else { Value::F64(value.into()) }
}

/// The range of `DateTime` is about a day wider than that of `Timestamp` at each end.
#[inline(always)]
fn add_to_epoch(duration: SignedDuration) -> Option<DateTime> {
    match Timestamp::from_duration(duration) {
        Ok(instant) => Some(Offset::UTC.to_datetime(instant)),
        Err(_) => EPOCH.checked_add(duration).ok(),
    }
}

fn format_uuid(bytes: [u8; 16], scratch: &Bump) -> &str {
    let bits = u128::from_be_bytes(bytes);
    let [second, third, fourth] = [80, 64, 48].map(|shift| (bits >> shift) as u16);
    let (first, last) = (bits >> 96, bits & ((1 << 48) - 1));
    bumpalo::format!(in scratch, "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", first, second, third, fourth, last)
        .into_bump_str()
}
