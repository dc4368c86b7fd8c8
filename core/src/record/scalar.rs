//! Numbers, `bool` and `char`.

use bytemuck::Pod;

use super::{
    Copyable, FieldReader, FieldWriter, Malformed, Record, ScalarKind, Schema, Value, View,
};
use crate::key::Key;

/// A primitive field: a number, `bool`, `char`, date or time.
pub trait Scalar: Copy + 'static {
    /// Which scalar this is.
    const KIND: ScalarKind;

    /// The plain-old-data type that represents the value in a block.
    type Bits: Pod;

    /// The value's bits.
    fn to_bits(self) -> Self::Bits;

    /// The value with these bits, if there is one.
    fn from_bits(bits: Self::Bits) -> Option<Self>;

    /// An unsigned integer, no wider than `Bits`, that sorts in the key order of this type.
    fn rank(self) -> u128;

    /// Converts to a dynamically typed value.
    fn into_value(self) -> Value;

    /// `value` as this type, if it is of this kind and in range. A float takes the nearest value of any
    /// number, unless a finite number would become infinite.
    fn from_value(value: Value) -> Option<Self>;

    /// The canonical representative of all the values that are equal to this one as keys.
    #[inline(always)]
    fn canonical(self) -> Self {
        self
    }
}

/// Implements the borrowing items of `Record` for a type that is its own borrowed form.
macro_rules! is_own_view {
    () => {
        type Ref<'a> = Self;

        #[inline(always)]
        fn view(&self) -> Self {
            *self
        }
        #[inline(always)]
        fn own(row: Self) -> Self {
            row
        }
        #[inline(always)]
        fn shorten<'a, 'b: 'a>(row: Self) -> Self {
            row
        }
    };
}
pub(super) use is_own_view;

/// Makes a [`Scalar`] a record. With `pod`, slices of it are viewed as bytes in place.
macro_rules! scalar_record {
    ($type:ty $(, $pod:ident)?) => {
        impl Record for $type {
            const SCHEMA: Schema = Schema::Scalar(<Self as Scalar>::KIND);
            $crate::record::scalar::is_own_view!();

            #[inline(always)]
            fn write(row: Self, writer: &mut impl FieldWriter) {
                writer.scalar(row);
            }
            #[inline(always)]
            fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
                reader.scalar()
            }
            $(
                #[inline(always)]
                fn as_encoded($pod: &[Self]) -> Option<&[u8]> {
                    Some(bytemuck::cast_slice($pod))
                }
                #[inline(always)]
                fn from_encoded($pod: &[u8]) -> Option<&[Self]> {
                    bytemuck::try_cast_slice($pod).ok()
                }
            )?
        }

        impl View<'_> for $type {
            type Record = Self;
            #[inline(always)]
            fn into_ref(self) -> Self {
                self
            }
        }

        impl Copyable for $type {}
        impl Key for $type {}
    };
}

pub(super) use scalar_record;

macro_rules! integers {
    ($kind:ident: $($type:ty as $bits:ty $([$pod:ident])?),*) => {$(
        impl Scalar for $type {
            const KIND: ScalarKind = ScalarKind::$kind(size_of::<$bits>() as u8);
            type Bits = $bits;

            #[inline(always)]
            fn to_bits(self) -> $bits {
                self as $bits
            }
            #[inline(always)]
            fn from_bits(bits: $bits) -> Option<Self> {
                bits.try_into().ok()
            }
            #[inline(always)]
            fn rank(self) -> u128 {
                (self as $bits).abs_diff(<$bits>::MIN).into()
            }
            #[inline(always)]
            fn into_value(self) -> Value {
                Value::$kind(self.to_bits().into())
            }
            #[inline(always)]
            fn from_value(value: Value) -> Option<Self> {
                /// Below this magnitude, an `f64` represents every integer exactly.
                const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
                match value {
                    Value::Unsigned(value) => value.try_into().ok(),
                    Value::Signed(value) => value.try_into().ok(),
                    Value::F64(value) if value.fract() == 0.0 && value.abs() < EXACT => {
                        (value as i64).try_into().ok()
                    }
                    _ => None,
                }
            }
        }
        scalar_record!($type $(, $pod)?);
    )*};
}
integers!(Unsigned: u8 as u8 [pod], u16 as u16 [pod], u32 as u32 [pod], u64 as u64 [pod]);
integers!(Signed: i8 as i8 [pod], i16 as i16 [pod], i32 as i32 [pod], i64 as i64 [pod]);
integers!(Unsigned: u128 as u128 [pod], usize as u64);
integers!(Signed: i128 as i128 [pod], isize as i64);

macro_rules! floats {
    ($($type:ty as $bits:ty: $variant:ident),*) => {$(
        impl Scalar for $type {
            const KIND: ScalarKind = ScalarKind::Float(size_of::<Self>() as u8);
            type Bits = Self;

            #[inline(always)]
            fn to_bits(self) -> Self {
                self
            }
            #[inline(always)]
            fn from_bits(bits: Self) -> Option<Self> {
                Some(bits)
            }
            #[inline(always)]
            fn rank(self) -> u128 {
                const SIGN: $bits = 1 << (<$bits>::BITS - 1);
                let bits = <$type>::to_bits(self.canonical());
                (if bits & SIGN == 0 { bits | SIGN } else { !bits }).into()
            }
            #[inline(always)]
            fn into_value(self) -> Value {
                Value::$variant(self)
            }
            #[inline(always)]
            fn from_value(value: Value) -> Option<Self> {
                let (nearest, was_finite) = match value {
                    Value::F32(value) => return Some(value as Self),
                    Value::Signed(value) => return Some(value as Self),
                    Value::F64(value) => (value as Self, value.is_finite()),
                    Value::Unsigned(value) => (value as Self, true),
                    _ => return None,
                };
                let can_overflow = size_of::<Self>() < size_of::<f64>();
                (!(can_overflow && nearest.is_infinite() && was_finite)).then_some(nearest)
            }
            #[inline(always)]
            fn canonical(self) -> Self {
                // Adding zero turns -0.0 into 0.0. `abs` clears the sign bit, which `NAN` leaves unspecified.
                if self.is_nan() { Self::NAN.abs() } else { self + 0.0 }
            }
        }
        scalar_record!($type, pod);
    )*};
}
floats!(f32 as u32: F32, f64 as u64: F64);

/// Implements scalars that are stored as an unsigned integer of which only some values are valid.
macro_rules! restricted {
    ($($type:ty as $bits:ty: $kind:ident),*) => {$(
        impl Scalar for $type {
            const KIND: ScalarKind = ScalarKind::$kind;
            type Bits = $bits;

            #[inline(always)]
            fn to_bits(self) -> $bits {
                self.into()
            }
            #[inline(always)]
            fn from_bits(bits: $bits) -> Option<Self> {
                bytemuck::checked::try_cast(bits).ok()
            }
            #[inline(always)]
            fn rank(self) -> u128 {
                self.into()
            }
            #[inline(always)]
            fn into_value(self) -> Value {
                Value::$kind(self)
            }
            #[inline(always)]
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$kind(value) = value { Some(value) } else { None }
            }
        }
        scalar_record!($type);
    )*};
}
restricted!(bool as u8: Bool, char as u32: Char);
