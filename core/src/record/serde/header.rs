//! The header that distinguishes the tagged encoding from postcard, which sortless 0.1.0 stored.
//!
//! No constant prefix can do that, because postcard stores `u8`, `i8`, `f32` and `f64` verbatim, so a
//! `[u8; N]` can start with any bytes. Every other postcard item starts with a varint, a `bool` or an
//! option tag, and none of those can be [`MIN_HEADER_BYTES`] bytes of [`HEADER_BYTE`]. The header is
//! therefore a run of that byte which exceeds the type's leading verbatim bytes by that length. A
//! postcard value of the same type either ends inside the run or cannot contain it.

use std::fmt;

use serde::ser::{self, Impossible, Serialize};

/// This byte is not a [tag](super::tag), so the run ends where the payload starts.
const HEADER_BYTE: u8 = 0xff;
/// The length of postcard's longest varint, that of a `u128`.
const MIN_HEADER_BYTES: usize = 19;
/// Spare capacity for the payload, which saves small values several reallocations.
const INITIAL_PAYLOAD_BYTES: usize = 128;

pub(super) fn create_header<T: Serialize>(value: &T) -> Vec<u8> {
    let mut counter = VerbatimCounter { byte_count: 0, skipped_field_bytes: size_of::<T>() };
    // An error only ends the count. If the value's `Serialize` fails, the encoder reports that later.
    _ = value.serialize(&mut counter);
    let len = counter.byte_count + MIN_HEADER_BYTES;
    let mut header = Vec::with_capacity(len + INITIAL_PAYLOAD_BYTES);
    header.resize(len, HEADER_BYTE);
    header
}

/// The bytes after the header, or `None` if `bytes` cannot start with one.
pub(super) fn strip_header(bytes: &[u8]) -> Option<&[u8]> {
    let len = bytes.iter().position(|&byte| byte != HEADER_BYTE)?;
    (len >= MIN_HEADER_BYTES).then(|| &bytes[len..])
}

/// Counts the bytes that postcard would store verbatim at the start of a value, and then stops.
struct VerbatimCounter {
    byte_count: usize,
    /// The type of a skipped field is unknown, so the size of the whole value is used as its upper bound. It
    /// is added at most once.
    skipped_field_bytes: usize,
}

macro_rules! count_verbatim {
    ($($method:ident($type:ty))*) => {$(
        fn $method(self, _: $type) -> fmt::Result {
            self.byte_count += size_of::<$type>();
            Ok(())
        }
    )*};
}

macro_rules! stop_counting {
    ($($method:ident $(<$value:ident>)? ($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method $(<$value: ?Sized>)? (self, $(_: $argument),*) -> Result<$output, fmt::Error> {
            Err(fmt::Error)
        }
    )*};
}

type Never = Impossible<(), fmt::Error>;

impl ser::Serializer for &mut VerbatimCounter {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Never;
    type SerializeMap = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    count_verbatim!(serialize_u8(u8) serialize_i8(i8) serialize_f32(f32) serialize_f64(f64));

    stop_counting! {
        serialize_bool(bool) -> ();
        serialize_u16(u16) -> ();
        serialize_u32(u32) -> ();
        serialize_u64(u64) -> ();
        serialize_u128(u128) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_i64(i64) -> ();
        serialize_i128(i128) -> ();
        serialize_char(char) -> ();
        serialize_str(&str) -> ();
        collect_str<V>(&V) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_some<V>(&V) -> ();
        serialize_seq(Option<usize>) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_unit_variant(&str, u32, &str) -> ();
        serialize_newtype_variant<V>(&str, u32, &str, &V) -> ();
        serialize_tuple_variant(&str, u32, &str, usize) -> Never;
        serialize_struct_variant(&str, u32, &str, usize) -> Never;
    }

    fn serialize_unit(self) -> fmt::Result {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> fmt::Result {
        Ok(())
    }

    fn serialize_newtype_struct<V: ?Sized + Serialize>(self, _: &str, value: &V) -> fmt::Result {
        value.serialize(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, fmt::Error> {
        Ok(self)
    }

    /// As in postcard, where an `Ipv6Addr` is 16 verbatim bytes and not a string.
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! count_fields {
    ($($trait:ident::$method:ident($($name:ty)?) { $($item:item)* })*) => {$(
        impl ser::$trait for &mut VerbatimCounter {
            type Ok = ();
            type Error = fmt::Error;

            fn $method<V: ?Sized + Serialize>(&mut self, $(_: $name,)? value: &V) -> fmt::Result {
                value.serialize(&mut **self)
            }

            fn end(self) -> fmt::Result {
                Ok(())
            }

            $($item)*
        }
    )*};
}

count_fields! {
    SerializeTuple::serialize_element() {}
    SerializeTupleStruct::serialize_field() {}
    SerializeStruct::serialize_field(&str) {
        fn skip_field(&mut self, _: &str) -> fmt::Result {
            self.byte_count += std::mem::take(&mut self.skipped_field_bytes);
            Ok(())
        }
    }
}
