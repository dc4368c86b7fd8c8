//! The logical type of a stored column, and the field types that can read it.

use parquet::basic::{ConvertedType, LogicalType as Annotation, TimeUnit, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::{NANOS_PER_SECOND, decimal};
use crate::format::columns::Kind;
use crate::record::ScalarKind;

/// A column's annotation, legacy converted type and physical type, resolved into one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LogicalType {
    Bool,
    Signed,
    Unsigned,
    Float,
    Float16,
    Decimal {
        scale: u32,
    },
    Date,
    Time {
        ticks_per_second: i64,
    },
    Timestamp {
        ticks_per_second: i64,
        semantics: TimestampSemantics,
    },
    /// A string, or binary data with no annotation, which older writers use for strings.
    Bytes,
    Uuid,
    /// Binary data that is known not to be text, such as BSON or a geometry.
    Opaque,
    /// Every value is null.
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimestampSemantics {
    /// Adjusted to UTC. The format defines the legacy converted types so.
    Instant,
    /// A wall-clock time in an unknown time zone.
    Local,
    /// `INT96` has no flag: Spark stores instants in it, and Impala local times. The field's type decides.
    Unspecified,
}

pub(super) const fn get_ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::MILLIS => 1_000,
        TimeUnit::MICROS => 1_000_000,
        TimeUnit::NANOS => NANOS_PER_SECOND,
    }
}

impl LogicalType {
    /// `None` if no field type can read the column.
    pub(super) fn from_column(column: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType as C;
        use TimestampSemantics::{Instant, Local, Unspecified};
        let time = |unit| Self::Time { ticks_per_second: get_ticks_per_second(unit) };
        let timestamp = |unit, semantics| Self::Timestamp {
            ticks_per_second: get_ticks_per_second(unit),
            semantics,
        };
        Some(match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            _ if column.max_rep_level() > 0 => return None,
            (Some(Annotation::Unknown), ..) => Self::Null,
            (Some(Annotation::Float16), ..) => Self::Float16,
            (Some(Annotation::Uuid), ..) => Self::Uuid,
            (Some(Annotation::Time(annotation)), ..) => time(annotation.unit),
            (Some(Annotation::Timestamp(annotation)), ..) => timestamp(
                annotation.unit,
                if annotation.is_adjusted_to_u_t_c { Instant } else { Local },
            ),
            (_, C::TIME_MILLIS, _) => time(TimeUnit::MILLIS),
            (_, C::TIME_MICROS, _) => time(TimeUnit::MICROS),
            (_, C::TIMESTAMP_MILLIS, _) => timestamp(TimeUnit::MILLIS, Instant),
            (_, C::TIMESTAMP_MICROS, _) => timestamp(TimeUnit::MICROS, Instant),
            (_, C::DECIMAL, _) => {
                let scale = u32::try_from(column.type_scale()).ok();
                Self::Decimal { scale: scale.filter(|&scale| scale <= decimal::MAX_SCALE)? }
            }
            (_, C::DATE, _) => Self::Date,
            (_, C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64, _) => Self::Unsigned,
            (_, C::INT_8 | C::INT_16 | C::INT_32 | C::INT_64, _) => Self::Signed,
            (_, C::UTF8 | C::ENUM | C::JSON, _) => Self::Bytes,
            (None, C::NONE, physical) => match physical {
                Physical::BOOLEAN => Self::Bool,
                Physical::INT32 | Physical::INT64 => Self::Signed,
                Physical::INT96 => timestamp(TimeUnit::NANOS, Unspecified),
                Physical::FLOAT | Physical::DOUBLE => Self::Float,
                Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => Self::Bytes,
            },
            (.., Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Opaque,
            // A number with an annotation that is newer than this reader has an unknown meaning.
            _ => return None,
        })
    }

    /// The column's type, if a field of type `kind` can take those of its values that are in range.
    /// The error completes "column X ...".
    pub(super) fn resolve(column: &ColumnDescriptor, kind: Kind) -> Result<Self, String> {
        let rejection = format!("which a field of type `{kind}` cannot take");
        match Self::from_column(column) {
            Some(logical_type) if logical_type.is_readable_as(kind) => Ok(logical_type),
            Some(Self::Timestamp { .. }) if kind == Kind::Scalar(ScalarKind::Timestamp) => {
                Err(format!(
                    "holds timestamps that are not adjusted to UTC, {rejection}; read it as a \
                     `DateTime`, and apply its time zone with `in_tz`"
                ))
            }
            _ => Err(format!("holds {}, {rejection}", describe_type(column))),
        }
    }

    fn is_readable_as(self, kind: Kind) -> bool {
        use ScalarKind as S;
        let is_number = matches!(kind, Kind::Scalar(S::Signed(_) | S::Unsigned(_) | S::Float(_)));
        match self {
            Self::Null => true,
            Self::Bool => kind == Kind::Scalar(S::Bool),
            Self::Signed | Self::Unsigned | Self::Float | Self::Float16 => is_number,
            Self::Decimal { .. } => is_number || kind == Kind::Text,
            Self::Date => kind == Kind::Scalar(S::Date),
            Self::Time { .. } => kind == Kind::Scalar(S::Time),
            Self::Timestamp { semantics, .. } => {
                kind == Kind::Scalar(S::DateTime)
                    || kind == Kind::Scalar(S::Timestamp) && semantics != TimestampSemantics::Local
            }
            Self::Bytes => {
                matches!(kind, Kind::Text | Kind::Bytes | Kind::Choice(_) | Kind::Scalar(S::Char))
            }
            Self::Uuid => matches!(kind, Kind::Text | Kind::Bytes),
            Self::Opaque => kind == Kind::Bytes,
        }
    }
}

fn describe_type(column: &ColumnDescriptor) -> String {
    match (column.logical_type_ref(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => "lists".into(),
        (_, ConvertedType::DECIMAL) => {
            format!("DECIMAL({}, {})", column.type_precision(), column.type_scale())
        }
        (Some(Annotation::_Unknown { field_id }), _) => format!("unknown logical type {field_id}"),
        (Some(annotation), ConvertedType::NONE) => format!("{annotation:?}"),
        (None, ConvertedType::NONE) => column.physical_type().to_string(),
        (_, converted_type) => converted_type.to_string(),
    }
}
