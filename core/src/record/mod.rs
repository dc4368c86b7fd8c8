//! The `Record` trait, which defines the types that can be rows.
//!
//! A record type describes only its structure: a [`Schema`], a traversal that writes its fields, and one that
//! reads them. Its block encoding, hash, sort order and file representation are all visitors of those
//! traversals, so they are consistent with each other.

mod codec;
mod compound;
#[cfg(feature = "digest")]
mod digest;
mod fields;
mod heap;
mod list;
mod row_type;
mod rows;
mod scalar;
mod schema;
#[cfg(feature = "serde")]
mod serde;
mod sum;
mod text;
mod time;
mod value;

#[cfg(feature = "serde")]
pub use self::serde::{Serde, SerdeRef};
pub(crate) use codec::{Encoder, Output, decode_trusted, decode_unpadded, stride};
pub use codec::{MAX_ROW_BYTES, append_row, decode_row, encode_row, row_len};
pub use fields::{FieldReader, FieldWriter, Form, Malformed};
pub use heap::heap_bytes;
pub use list::{List, ListIter};
pub use row_type::RowType;
pub use rows::{BatchWriter, RowBuffer, Rows, RowsBuilder};
pub use scalar::Scalar;
pub use schema::{Field, Schema, Variant};
pub use sum::{Max, Min, PartialSum, Summable};
pub use value::{ScalarKind, Value};

/// A type that can be the row of a dataset.
///
/// A dataset's type parameter is the owned type, and its closures receive the borrowed form, [`Ref`]: `&str`
/// for a `String`, a tuple of borrowed forms for a tuple, `OrderRef` for a derived `Order`. Derive this
/// trait, or [`Copyable`] for a type with no strings or lists.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a row: it is not a `Record`",
    label = "not a `Record`",
    note = "to pass on something borrowed from the row, use `emit` in place of `map`, `key_by_ref` \
            in place of `key_by`, or `order_by_ref` in place of `order_by`",
    note = "a `_ref` closure gets a reference to the row, so start a tuple pattern with `&`: `|&(name, n)| (n, name).into()`",
    note = "for a type of your own, add `#[derive(Record)]`; wrap a foreign type in `Serde`"
)]
pub trait Record: Sized + Send + Sync + 'static {
    /// The borrowed form.
    type Ref<'a>: Copy + Send + Sync + View<'a, Record = Self>;

    /// The names and types of the fields.
    const SCHEMA: Schema;

    /// The maximum encoded size of a value, or `None` if it is unbounded. Do not override it.
    const FIXED_BYTES: Option<usize> = Self::SCHEMA.fixed_bytes();

    /// Borrows a value.
    fn view(&self) -> Self::Ref<'_>;

    /// Copies a borrowed value into an owned one.
    fn own(row: Self::Ref<'_>) -> Self;

    /// Shortens the lifetime of `row`. It is always the identity, and lets generic code use the covariance of
    /// `Ref`, which the compiler cannot infer.
    fn shorten<'a, 'b: 'a>(row: Self::Ref<'b>) -> Self::Ref<'a>;

    /// Passes each field to `writer`, in schema order.
    fn write(row: Self::Ref<'_>, writer: &mut impl FieldWriter);

    /// Reads each field from `reader`, in schema order.
    ///
    /// # Errors
    /// If the next value of `reader` is not a valid value of this type.
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed>;

    /// `values` as their own encoding, where the type is plain old data.
    #[doc(hidden)]
    #[inline(always)]
    fn as_encoded(_values: &[Self]) -> Option<&[u8]> {
        None
    }

    /// Encoded rows viewed in place, where the type is plain old data and the bytes are aligned.
    #[doc(hidden)]
    #[inline(always)]
    fn from_encoded(_bytes: &[u8]) -> Option<&[Self::Ref<'_>]> {
        None
    }
}

/// The borrowed form of the record `T`, which closures receive.
pub type Ref<'a, T> = <T as Record>::Ref<'a>;

/// A value that can be used as a row: a borrowed form, or a reference to an owned record.
///
/// It maps the value's type back to its record type, so that closures need no type annotations.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a borrowed row; in `emit`, use `out.push_copy(&row)`",
    label = "expected a borrowed row",
    note = "to emit a value that the closure made itself, pass a reference to `push_copy`, as in \
            `out.push_copy(&value)`, or use `map` or `flat_map`"
)]
pub trait View<'a> {
    /// The record type that this value is a view of.
    type Record: Record;

    /// The value as that record's borrowed form.
    fn into_ref(self) -> Ref<'a, Self::Record>;
}

impl<'a, 'b: 'a, T: Record> View<'a> for &'b T {
    type Record = T;
    #[inline(always)]
    fn into_ref(self) -> Ref<'a, T> {
        self.view()
    }
}

/// Never implemented. Without it, rustc advises borrowing a `String` that is about to be dropped.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "an owned `String` cannot be passed on as a borrowed row; use `push_copy(&row)`",
    note = "in `emit`, write `out.push_copy(&value)`; elsewhere, use `map`, `key_by` or `order_by`"
)]
pub trait Outlives<'a> {
    fn lend(self) -> &'a str;
}

impl<'a> View<'a> for String
where
    Self: Outlives<'a>,
{
    type Record = Self;
    fn into_ref(self) -> &'a str {
        self.lend()
    }
}

/// A record of fixed size that is its own borrowed form.
///
/// It crosses a shuffle as a direct copy of its fields, with no padding, serializer or clone, and
/// closures take it by value. Numbers, `bool`, `char` and tuples, arrays and options of them are
/// `Copyable`. For your own type, derive `Copyable` in place of `Record`, with `Clone` and `Copy`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Copyable`",
    note = "a type that holds a string or a list takes `#[derive(Record)]` in place of `Copyable`"
)]
pub trait Copyable: Copy + for<'a> Record<Ref<'a> = Self> {}

/// `values` as a batch with no copy, if the type is its own borrowed form.
#[inline]
pub fn view_in_place<T: Record>(values: &[T]) -> Option<&[Ref<'static, T>]> {
    // The two function types are one type exactly when `T` and its borrowed form are.
    let identity: fn(&[T]) -> &[T] = |values| values;
    let cast =
        (&identity as &dyn std::any::Any).downcast_ref::<fn(&[T]) -> &[Ref<'static, T>]>()?;
    Some(cast(values))
}
