//! The field visitors, through which every format writes and reads a row.

use super::{List, Record, Ref, Scalar, Schema, Variant};

/// The representation that a [`FieldWriter`] produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// The row's bytes in a block.
    Encoded,
    /// Bytes that are equal exactly when two keys are, for hashing and tables.
    Identity,
    /// Bytes that compare as the keys do, for sorting and merging.
    Ordered,
    /// A file format.
    External,
}

/// Receives the fields of a row from [`Record::write`].
pub trait FieldWriter: Sized {
    /// The representation that this writer produces.
    const FORM: Form = Form::External;

    /// A number, `bool`, `char`, date or time.
    fn scalar<S: Scalar>(&mut self, value: S);

    /// A string.
    fn text(&mut self, value: &str);

    /// A byte string.
    fn bytes(&mut self, value: &[u8]);

    /// An optional value.
    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>);

    /// A list.
    fn list<T: Record>(&mut self, items: List<'_, T>);

    /// One variant of an enum. `fields` writes its fields.
    fn variant(&mut self, index: u8, variant: &'static Variant, fields: impl FnOnce(&mut Self));

    /// A struct, tuple or array. `fields` writes its fields.
    #[inline(always)]
    fn compound(&mut self, _schema: &'static Schema, fields: impl FnOnce(&mut Self)) {
        fields(self);
    }

    /// One field of a compound or variant. The items of an array have no name.
    #[inline(always)]
    fn field<T: Record>(&mut self, _name: &'static str, value: Ref<'_, T>) {
        T::write(value, self);
    }

    /// A value that sorts in descending order.
    #[inline(always)]
    fn reverse<T: Record>(&mut self, value: Ref<'_, T>) {
        T::write(value, self);
    }
}

/// The input does not contain a value of the requested type. The reader keeps any details of the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// Supplies the fields of a row to [`Record::read`]. Each method fails if the next value is not of the
/// requested kind.
pub trait FieldReader<'a>: Sized {
    /// A number, `bool`, `char`, date or time.
    fn scalar<S: Scalar>(&mut self) -> Result<S, Malformed>;

    /// A string.
    fn text(&mut self) -> Result<&'a str, Malformed>;

    /// A byte string.
    fn bytes(&mut self) -> Result<&'a [u8], Malformed>;

    /// An optional value.
    fn option<T: Record>(&mut self) -> Result<Option<Ref<'a, T>>, Malformed>;

    /// A list.
    fn list<T: Record>(&mut self) -> Result<List<'a, T>, Malformed>;

    /// The index in `variants` of the variant whose fields follow.
    fn variant(&mut self, variants: &'static [Variant]) -> Result<u8, Malformed>;
}
