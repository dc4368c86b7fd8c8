//! The types that can be summed.

use super::scalar::{Scalar, is_own_view};
use super::{Copyable, FieldReader, FieldWriter, Malformed, Record, ScalarKind, Schema, View};
use crate::key::Key;
use crate::{ErrorKind, Result};

/// A wrapped sum and its carry. For each signed integer in the sum, the carry has the net number of
/// times that it wrapped upward, so the true sum fits exactly if the carry is zero. The carry's other
/// parts are unused.
pub type PartialSum<T> = (T, T);

/// A number that is wide enough to sum, a [`Min`] or [`Max`], or a tuple or array of those, which is summed
/// element-wise.
///
/// A sum of integers is an error exactly if the true total does not fit its type, whatever the order
/// of the values. In your own implementation, any error from [`plus`](Self::plus) fails the job.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be summed: sums take numbers of 64 bits or more",
    label = "not a wide number",
    note = "a bare `1` is an `i32`: write `1u64`, or widen a value with `u64::from` or `f64::from`",
    note = "to combine other values, use `Min`, `Max`, `reduce_by_key` or `reduce`"
)]
pub trait Summable: Copyable {
    /// Returns the sum of `self` and `other`.
    ///
    /// # Errors
    /// If an integer overflows.
    fn plus(self, other: Self) -> Result<Self>;

    /// Whether a part is a signed integer, so that partial sums need a carry.
    #[doc(hidden)]
    const HAS_SIGNED_INTEGER: bool = false;

    /// Whether a part is the [`Min`] or [`Max`] of a float.
    #[doc(hidden)]
    const HAS_FLOAT_EXTREME: bool = false;

    /// The value with each [`Min`] and [`Max`] in the canonical form of a key.
    #[doc(hidden)]
    #[inline(always)]
    fn canonicalize_extremes(self) -> Self {
        self
    }

    /// A carry of zero.
    #[doc(hidden)]
    #[inline(always)]
    fn to_zero_carry(self) -> Self {
        self
    }

    /// Adds `other`. A signed integer wraps, and records that in `carry`.
    #[doc(hidden)]
    #[inline(always)]
    fn add_with_carry(&mut self, _carry: &mut Self, other: Self) -> Result<()> {
        self.plus(other).map(|sum| *self = sum)
    }

    /// Adds the carry `other` to this carry.
    #[doc(hidden)]
    #[inline(always)]
    fn add_carry(&mut self, _other: Self) {}

    /// Fails unless this carry is zero.
    #[doc(hidden)]
    #[inline(always)]
    fn check_carry(self) -> Result<()> {
        Ok(())
    }

    /// The partial sum of this one value.
    #[doc(hidden)]
    #[inline(always)]
    fn start_sum(self) -> PartialSum<Self> {
        (self.canonicalize_extremes(), self.to_zero_carry())
    }

    /// Adds one partial sum to another.
    #[doc(hidden)]
    #[inline(always)]
    fn merge_sums((sum, carry): &mut PartialSum<Self>, other: PartialSum<Self>) -> Result<()> {
        carry.add_carry(other.1);
        sum.add_with_carry(carry, other.0)
    }
}

macro_rules! integers {
    ($($type:ty),* => $overrides:ident) => {$(
        impl Summable for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Result<Self> {
                self.checked_add(other).ok_or_else(|| ErrorKind::Overflow(stringify!($type)).into())
            }

            $overrides!($type);
        }
    )*};
}

/// An unsigned sum only grows, so a partial sum overflows only if the total does.
macro_rules! no_carry {
    ($type:ty) => {};
}

macro_rules! signed_carry {
    ($type:ty) => {
        const HAS_SIGNED_INTEGER: bool = true;

        #[inline(always)]
        fn to_zero_carry(self) -> Self {
            0
        }

        #[inline(always)]
        fn add_with_carry(&mut self, carry: &mut Self, other: Self) -> Result<()> {
            let has_wrapped;
            (*self, has_wrapped) = self.overflowing_add(other);
            if has_wrapped {
                std::hint::cold_path();
                carry.add_carry(other.signum());
            }
            Ok(())
        }

        #[inline(always)]
        fn add_carry(&mut self, other: Self) {
            *self = self.wrapping_add(other);
        }

        #[inline(always)]
        fn check_carry(self) -> Result<()> {
            if self == 0 { Ok(()) } else { Err(ErrorKind::Overflow(stringify!($type)).into()) }
        }
    };
}
integers!(u64, u128, usize => no_carry);
integers!(i64, i128, isize => signed_carry);

impl Summable for f64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Result<Self> {
        Ok(self + other)
    }
}

macro_rules! extremes {
    ($($(#[$doc:meta])* $name:ident: $beats:tt),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name<S>(pub S);

        impl<S: Scalar + Send + Sync> Record for $name<S> {
            const SCHEMA: Schema = Schema::Scalar(S::KIND);
            is_own_view!();

            #[inline(always)]
            fn write(row: Self, writer: &mut impl FieldWriter) {
                writer.scalar(row.0);
            }
            #[inline(always)]
            fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
                reader.scalar().map(Self)
            }
        }

        impl<S: Scalar + Send + Sync> View<'_> for $name<S> {
            type Record = Self;
            #[inline(always)]
            fn into_ref(self) -> Self {
                self
            }
        }

        impl<S: Scalar + Send + Sync> Copyable for $name<S> {}
        impl<S: Scalar + Send + Sync> Key for $name<S> {}

        impl<S: Scalar + Send + Sync> Summable for $name<S> {
            #[inline(always)]
            fn plus(self, other: Self) -> Result<Self> {
                let extreme = if other.0.rank() $beats self.0.rank() { other } else { self };
                Ok(extreme.canonicalize_extremes())
            }

            const HAS_FLOAT_EXTREME: bool = matches!(S::KIND, ScalarKind::Float(_));

            #[inline(always)]
            fn canonicalize_extremes(self) -> Self {
                Self(self.0.canonical())
            }
        }
    )*};
}
extremes! {
    /// A number, date or time whose sum is the minimum of the values, in key order. A float result is
    /// canonicalized as a key is: `0.0` for either zero, and a positive NaN for any NaN.
    Min: <,
    /// A number, date or time whose sum is the maximum of the values, in key order. A float result is
    /// canonicalized as a key is: `0.0` for either zero, and a positive NaN for any NaN.
    Max: >
}

impl<T: Summable, const N: usize> Summable for [T; N] {
    #[inline(always)]
    fn plus(mut self, other: Self) -> Result<Self> {
        for (total, part) in self.iter_mut().zip(other) {
            *total = total.plus(part)?;
        }
        Ok(self)
    }

    const HAS_SIGNED_INTEGER: bool = T::HAS_SIGNED_INTEGER;
    const HAS_FLOAT_EXTREME: bool = T::HAS_FLOAT_EXTREME;

    #[inline(always)]
    fn canonicalize_extremes(self) -> Self {
        if T::HAS_FLOAT_EXTREME { self.map(T::canonicalize_extremes) } else { self }
    }

    #[inline(always)]
    fn to_zero_carry(self) -> Self {
        self.map(T::to_zero_carry)
    }

    #[inline(always)]
    fn add_with_carry(&mut self, carry: &mut Self, other: Self) -> Result<()> {
        let mut parts = self.iter_mut().zip(carry).zip(other);
        parts.try_for_each(|((sum, carry), part)| sum.add_with_carry(carry, part))
    }

    #[inline(always)]
    fn add_carry(&mut self, other: Self) {
        self.iter_mut().zip(other).for_each(|(carry, part)| carry.add_carry(part));
    }

    #[inline(always)]
    fn check_carry(self) -> Result<()> {
        self.into_iter().try_for_each(T::check_carry)
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Summable),*> Summable for ($($part,)*) {
            #[inline(always)]
            fn plus(self, other: Self) -> Result<Self> {
                Ok(($(self.$index.plus(other.$index)?,)*))
            }

            const HAS_SIGNED_INTEGER: bool = $($part::HAS_SIGNED_INTEGER)||*;
            const HAS_FLOAT_EXTREME: bool = $($part::HAS_FLOAT_EXTREME)||*;

            #[inline(always)]
            fn canonicalize_extremes(self) -> Self {
                ($(self.$index.canonicalize_extremes(),)*)
            }

            #[inline(always)]
            fn to_zero_carry(self) -> Self {
                ($(self.$index.to_zero_carry(),)*)
            }

            #[inline(always)]
            fn add_with_carry(&mut self, carry: &mut Self, other: Self) -> Result<()> {
                $(self.$index.add_with_carry(&mut carry.$index, other.$index)?;)*
                Ok(())
            }

            #[inline(always)]
            fn add_carry(&mut self, other: Self) {
                $(self.$index.add_carry(other.$index);)*
            }

            #[inline(always)]
            fn check_carry(self) -> Result<()> {
                $(self.$index.check_carry()?;)*
                Ok(())
            }
        }
    )*};
}
tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
