//! The serializer of the [tagged encoding](super::tag).

use serde::ser::{self, Serialize};

use super::{CodecError, tag};
use crate::record::Output;

type Result<T = ()> = std::result::Result<T, CodecError>;

pub(super) fn append_value<T: ?Sized + Serialize>(value: &T, out: &mut Vec<u8>) -> Result {
    value.serialize(Encoder(out))
}

struct Encoder<'o>(&'o mut Vec<u8>);

impl Encoder<'_> {
    #[inline]
    fn write_tag(self, tag: u8) -> Self {
        self.0.push(tag);
        self
    }

    #[inline]
    fn write_fixed(self, tag: u8, bytes: &[u8]) -> Result {
        self.write_tag(tag).0.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    fn write_sized(self, tag: u8, bytes: &[u8]) -> Result {
        self.write_tag(tag).0.put_string(bytes);
        Ok(())
    }

    fn write_variant(mut self, tag: u8, index: u32, name: &str) -> Self {
        self.0.push(tag);
        self.0.put_length(index as usize);
        self.0.put_string(name.as_bytes());
        self
    }
}

macro_rules! serialize_numbers {
    ($($method:ident($type:ty): $tag:ident),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
            self.write_fixed(tag::$tag, &value.to_le_bytes())
        }
    )*};
}

// `is_human_readable` keeps its default, `true`. Serde's buffer for flattened fields and for untagged and
// internally tagged enums always reports `true`, so a compact `Ipv4Addr` could not be read inside those.
impl<'o> ser::Serializer for Encoder<'o> {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = StructEncoder<'o>;
    type SerializeStructVariant = StructEncoder<'o>;

    serialize_numbers!(
        serialize_u8(u8): U8, serialize_u16(u16): U16, serialize_u32(u32): U32,
        serialize_u64(u64): U64, serialize_u128(u128): U128, serialize_i8(i8): I8,
        serialize_i16(i16): I16, serialize_i32(i32): I32, serialize_i64(i64): I64,
        serialize_i128(i128): I128, serialize_f32(f32): F32, serialize_f64(f64): F64
    );

    fn serialize_bool(self, value: bool) -> Result {
        self.write_fixed(if value { tag::TRUE } else { tag::FALSE }, &[])
    }

    fn serialize_char(self, value: char) -> Result {
        self.write_fixed(tag::CHAR, &u32::from(value).to_le_bytes())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.write_sized(tag::STRING, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.write_sized(tag::BYTES, value)
    }

    fn serialize_none(self) -> Result {
        self.write_fixed(tag::NONE, &[])
    }

    fn serialize_some<V: ?Sized + Serialize>(self, value: &V) -> Result {
        value.serialize(self.write_tag(tag::SOME))
    }

    fn serialize_unit(self) -> Result {
        self.write_fixed(tag::UNIT, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        self.serialize_unit()
    }

    fn serialize_newtype_struct<V: ?Sized + Serialize>(self, _: &str, value: &V) -> Result {
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        Ok(self.write_tag(tag::SEQUENCE))
    }

    fn serialize_tuple(self, _: usize) -> Result<Self> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self> {
        self.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self> {
        Ok(self.write_tag(tag::MAP))
    }

    fn serialize_struct(self, _: &str, field_count: usize) -> Result<StructEncoder<'o>> {
        self.0.extend([tag::STRUCT, field_count.try_into().unwrap_or(0)]);
        Ok(StructEncoder { count_offset: self.0.len() - 1, out: self.0 })
    }

    fn serialize_unit_variant(self, _: &str, index: u32, name: &str) -> Result {
        self.write_variant(tag::UNIT_VARIANT, index, name);
        Ok(())
    }

    fn serialize_newtype_variant<V: ?Sized + Serialize>(
        self,
        _: &str,
        index: u32,
        name: &str,
        value: &V,
    ) -> Result {
        value.serialize(self.write_variant(tag::VARIANT, index, name))
    }

    fn serialize_tuple_variant(self, _: &str, index: u32, name: &str, _: usize) -> Result<Self> {
        self.write_variant(tag::VARIANT, index, name).serialize_seq(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        name: &'static str,
        field_count: usize,
    ) -> Result<StructEncoder<'o>> {
        self.write_variant(tag::VARIANT, index, name).serialize_struct(name, field_count)
    }
}

macro_rules! serialize_items {
    ($($trait:ident: $($method:ident)+;)*) => {$(
        impl ser::$trait for Encoder<'_> {
            type Ok = ();
            type Error = CodecError;

            $(fn $method<V: ?Sized + Serialize>(&mut self, value: &V) -> Result {
                append_value(value, self.0)
            })+

            fn end(self) -> Result {
                self.write_fixed(tag::END, &[])
            }
        }
    )*};
}

serialize_items! {
    SerializeSeq: serialize_element;
    SerializeTuple: serialize_element;
    SerializeTupleStruct: serialize_field;
    SerializeTupleVariant: serialize_field;
    SerializeMap: serialize_key serialize_value;
}

struct StructEncoder<'o> {
    out: &'o mut Vec<u8>,
    /// The offset of the struct's field count in `out`.
    count_offset: usize,
}

macro_rules! serialize_fields {
    ($($trait:ident),*) => {$(
        impl ser::$trait for StructEncoder<'_> {
            type Ok = ();
            type Error = CodecError;

            fn serialize_field<V: ?Sized + Serialize>(&mut self, name: &str, value: &V) -> Result {
                append_value(name, self.out)?;
                append_value(value, self.out)
            }

            fn skip_field(&mut self, _: &str) -> Result {
                self.out[self.count_offset] = 0;
                Ok(())
            }

            fn end(self) -> Result {
                Encoder(self.out).write_fixed(tag::END, &[])
            }
        }
    )*};
}

serialize_fields!(SerializeStruct, SerializeStructVariant);
