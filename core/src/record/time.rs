//! Dates and times, from jiff. The encoding stores the calendar fields, so no row needs calendar arithmetic.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};

use super::scalar::scalar_record;
use super::{
    Copyable, FieldReader, FieldWriter, Malformed, Record, Scalar, ScalarKind, Schema, Value, View,
};
use crate::key::Key;

macro_rules! time_scalar {
    ($type:ident as $bits:ty, $to_bits:expr, $from_bits:expr, $rank:expr) => {
        impl Scalar for $type {
            const KIND: ScalarKind = ScalarKind::$type;
            type Bits = $bits;

            #[inline(always)]
            fn to_bits(self) -> $bits {
                $to_bits(self)
            }
            #[inline(always)]
            fn from_bits(bits: $bits) -> Option<Self> {
                $from_bits(bits)
            }
            #[inline(always)]
            fn rank(self) -> u128 {
                $rank(self)
            }
            #[inline(always)]
            fn into_value(self) -> Value {
                Value::$type(self)
            }
            #[inline(always)]
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$type(value) = value { Some(value) } else { None }
            }
        }
        scalar_record!($type);
    };
}

time_scalar!(
    Date as i32,
    |date: Date| i32::from(date.year()) << 16
        | i32::from(date.month()) << 8
        | i32::from(date.day()),
    |bits: i32| Date::new((bits >> 16) as i16, (bits >> 8) as i8, bits as i8).ok(),
    |date: Date| date.to_bits().rank()
);

time_scalar!(
    Time as i64,
    |time: Time| {
        let clock =
            i64::from(time.hour()) << 16 | i64::from(time.minute()) << 8 | i64::from(time.second());
        clock << 32 | i64::from(time.subsec_nanosecond())
    },
    |bits: i64| Time::new((bits >> 48) as i8, (bits >> 40) as i8, (bits >> 32) as i8, bits as i32)
        .ok(),
    |time: Time| time.to_bits().rank()
);

time_scalar!(
    DateTime as [i32; 3],
    |both: DateTime| join(both.date().to_bits(), both.time().to_bits()),
    |bits: [i32; 3]| Some(DateTime::from_parts(
        Date::from_bits(bits[0])?,
        Time::from_bits(wide(bits))?
    )),
    |both: DateTime| both.date().rank() << 64 | both.time().rank()
);

time_scalar!(
    Timestamp as [i32; 3],
    |instant: Timestamp| join(instant.subsec_nanosecond(), instant.as_second()),
    |bits: [i32; 3]| Timestamp::new(wide(bits), bits[0]).ok(),
    |instant: Timestamp| instant.as_second().rank() << 32 | instant.subsec_nanosecond().rank()
);

#[inline(always)]
fn join(narrow: i32, wide: i64) -> [i32; 3] {
    [narrow, wide as i32, (wide >> 32) as i32]
}

#[inline(always)]
fn wide([_, low, high]: [i32; 3]) -> i64 {
    bytemuck::cast([low, high])
}
