//! Dynamically typed scalars, for file formats.

use std::fmt;

use super::Scalar;

/// Which scalar type a field has. `usize` and `isize` count as 64 bits wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    /// `bool`.
    Bool,
    /// `char`.
    Char,
    /// An unsigned integer of this many bytes.
    Unsigned(u8),
    /// A signed integer of this many bytes.
    Signed(u8),
    /// A float of this many bytes.
    Float(u8),
    /// `jiff::civil::Date`.
    Date,
    /// `jiff::civil::Time`.
    Time,
    /// `jiff::civil::DateTime`.
    DateTime,
    /// `jiff::Timestamp`.
    Timestamp,
}

/// A dynamically typed scalar, as file formats read and write it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Bool(bool),
    Char(char),
    Unsigned(u128),
    Signed(i128),
    F32(f32),
    F64(f64),
    Date(jiff::civil::Date),
    Time(jiff::civil::Time),
    DateTime(jiff::civil::DateTime),
    Timestamp(jiff::Timestamp),
}

/// The name of the type, such as `u32`.
impl fmt::Display for ScalarKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool => f.write_str("bool"),
            Self::Char => f.write_str("char"),
            Self::Unsigned(bytes) => write!(f, "u{}", 8 * u32::from(bytes)),
            Self::Signed(bytes) => write!(f, "i{}", 8 * u32::from(bytes)),
            Self::Float(bytes) => write!(f, "f{}", 8 * u32::from(bytes)),
            Self::Date => f.write_str("Date"),
            Self::Time => f.write_str("Time"),
            Self::DateTime => f.write_str("DateTime"),
            Self::Timestamp => f.write_str("Timestamp"),
        }
    }
}

impl ScalarKind {
    /// Whether [`Scalar::from_value`] accepts `value`, for a scalar of this kind.
    #[inline(always)]
    pub fn holds(self, value: Value) -> bool {
        macro_rules! by_type {
            ($($kind:pat => $type:ty),*) => {
                match self {
                    $($kind => <$type>::from_value(value).is_some()),*
                }
            };
        }
        by_type!(
            Self::Unsigned(1) => u8, Self::Unsigned(2) => u16, Self::Unsigned(4) => u32,
            Self::Unsigned(8) => u64, Self::Unsigned(_) => u128, Self::Signed(1) => i8,
            Self::Signed(2) => i16, Self::Signed(4) => i32, Self::Signed(8) => i64,
            Self::Signed(_) => i128, Self::Float(4) => f32, Self::Float(_) => f64,
            Self::Bool => bool, Self::Char => char,
            Self::Date => jiff::civil::Date, Self::Time => jiff::civil::Time,
            Self::DateTime => jiff::civil::DateTime, Self::Timestamp => jiff::Timestamp
        )
    }

    pub(crate) const fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Char | Self::Date => 4,
            Self::Time => 8,
            Self::DateTime | Self::Timestamp => 12,
            Self::Unsigned(bytes) | Self::Signed(bytes) | Self::Float(bytes) => bytes as usize,
        }
    }
}
