//! The structure of a record type, as data.

use super::ScalarKind;

/// The structure of a record type, independent of any format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    /// A number, `bool`, `char`, date or time.
    Scalar(ScalarKind),
    /// A `String`.
    Text,
    /// A `Box<[u8]>`.
    Bytes,
    /// An `Option`.
    Option(&'static Schema),
    /// A `Vec`.
    List(&'static Schema),
    /// An array, and its length.
    Array(&'static Schema, usize),
    /// A tuple or tuple struct. Its fields are named by their positions.
    Tuple(&'static [Field]),
    /// A struct with named fields.
    Struct(&'static [Field]),
    /// An enum.
    Enum(&'static [Variant]),
}

/// A field of a struct or tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The field's name.
    pub name: &'static str,
    /// The field's type.
    pub schema: Schema,
}

/// A variant of an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The variant's name.
    pub name: &'static str,
    /// The variant's fields, as a tuple or a struct.
    pub schema: Schema,
}

impl Schema {
    /// The variants, if this is an enum.
    pub const fn variants(&self) -> &'static [Variant] {
        if let Self::Enum(variants) = self { variants } else { &[] }
    }

    /// The maximum encoded size of a value, or `None` if the type contains a string or a list.
    pub const fn fixed_bytes(&self) -> Option<usize> {
        // `?` is not yet allowed in a const function.
        macro_rules! bytes_of {
            ($schema:expr) => {
                match $schema.fixed_bytes() {
                    Some(bytes) => bytes,
                    None => return None,
                }
            };
        }
        Some(match *self {
            Self::Scalar(kind) => kind.bytes(),
            Self::Text | Self::Bytes | Self::List(_) => return None,
            Self::Option(inner) => 1 + bytes_of!(inner),
            Self::Array(item, len) => len * bytes_of!(item),
            Self::Tuple(mut fields) | Self::Struct(mut fields) => {
                let mut total = 0;
                while let [field, rest @ ..] = fields {
                    total += bytes_of!(field.schema);
                    fields = rest;
                }
                total
            }
            Self::Enum(mut variants) => {
                let mut largest = 0;
                while let [variant, rest @ ..] = variants {
                    let bytes = bytes_of!(variant.schema);
                    largest = if bytes > largest { bytes } else { largest };
                    variants = rest;
                }
                1 + largest
            }
        })
    }
}
