//! The deserializer of the [tagged encoding](super::tag).

use std::fmt::Display;

use serde::de::value::{BorrowedStrDeserializer, U32Deserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

use super::{CodecError, tag};

type Result<T> = std::result::Result<T, CodecError>;

/// The nesting limit of values whose type does not bound their depth, such as `serde_json::Value`.
/// Without it, corrupt input could overflow the stack.
const MAX_UNTYPED_DEPTH: usize = 512;

pub(super) fn decode_value<'de, T: Deserialize<'de>>(payload: &'de [u8]) -> Result<T> {
    let decode = |addressing| {
        let mut decoder = Decoder { payload, offset: 0, untyped_depth: 0, addressing };
        let value = T::deserialize(&mut decoder)?;
        match payload.len() - decoder.offset {
            0 => Ok(value),
            count => Err(decoder.create_error(format_args!("{count} bytes follow the value"))),
        }
    };
    decode(Addressing::Name).or_else(|error| decode(Addressing::Index).map_err(|_| error))
}

/// How fields and variants are presented to a visitor.
#[derive(Clone, Copy, PartialEq)]
enum Addressing {
    /// By name, or by index where the type deserializes under other names than it serializes.
    Name,
    /// By index, for a `Deserialize` impl that has `visit_seq` but no `visit_map`.
    Index,
}

struct Decoder<'de> {
    payload: &'de [u8],
    offset: usize,
    untyped_depth: usize,
    addressing: Addressing,
}

impl<'de> Decoder<'de> {
    #[cold]
    fn create_error(&self, problem: impl Display) -> CodecError {
        de::Error::custom(format_args!("invalid `Serde` value at byte {}: {problem}", self.offset))
    }

    #[inline]
    fn read_slice(&mut self, len: usize) -> Result<&'de [u8]> {
        let bytes = self.payload[self.offset..].get(..len);
        let bytes = bytes.ok_or_else(|| self.create_error("it is truncated"))?;
        self.offset += len;
        Ok(bytes)
    }

    #[inline]
    fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.read_slice(N).map(bytemuck::pod_read_unaligned)
    }

    #[inline]
    fn read_byte(&mut self) -> Result<u8> {
        self.read_array().map(u8::from_le_bytes)
    }

    #[inline]
    fn read_varint<V: Deserialize<'de>>(&mut self) -> Result<V> {
        let (value, rest) = postcard::take_from_bytes(&self.payload[self.offset..])
            .map_err(|_| self.create_error("a length or index is truncated or too large"))?;
        self.offset = self.payload.len() - rest.len();
        Ok(value)
    }

    #[inline]
    fn read_bytes(&mut self) -> Result<&'de [u8]> {
        let len = self.read_varint()?;
        self.read_slice(len)
    }

    #[inline]
    fn read_str(&mut self) -> Result<&'de str> {
        str::from_utf8(self.read_bytes()?).map_err(|error| self.create_error(error))
    }

    #[inline]
    fn is_next(&self, tag: u8) -> bool {
        self.payload.get(self.offset) == Some(&tag)
    }

    /// Consumes the next byte if it is `tag`.
    #[inline]
    fn consume(&mut self, tag: u8) -> bool {
        let is_next = self.is_next(tag);
        self.offset += usize::from(is_next);
        is_next
    }

    #[inline]
    fn expect(&mut self, tag: u8, expected: &str) -> Result<()> {
        match self.consume(tag) {
            true => Ok(()),
            false => Err(self.create_error(format_args!("expected {expected}"))),
        }
    }

    /// Calls `visit` to read the items of a sequence, map or struct, and then consumes the `END` tag.
    fn visit_items<R>(
        &mut self,
        field_names: &'static [&'static str],
        visit: impl FnOnce(Items<'_, 'de>) -> Result<R>,
    ) -> Result<R> {
        let value = visit(Items { decoder: self, field_names, index: 0 })?;
        self.expect(tag::END, "no more items").map(|()| value)
    }

    fn visit_next<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        match self.read_byte()? {
            tag::UNIT => visitor.visit_unit(),
            tag::FALSE => visitor.visit_bool(false),
            tag::TRUE => visitor.visit_bool(true),
            tag::U8 => visitor.visit_u8(self.read_byte()?),
            tag::U16 => visitor.visit_u16(u16::from_le_bytes(self.read_array()?)),
            tag::U32 => visitor.visit_u32(u32::from_le_bytes(self.read_array()?)),
            tag::U64 => visitor.visit_u64(u64::from_le_bytes(self.read_array()?)),
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.read_array()?)),
            tag::I8 => visitor.visit_i8(i8::from_le_bytes(self.read_array()?)),
            tag::I16 => visitor.visit_i16(i16::from_le_bytes(self.read_array()?)),
            tag::I32 => visitor.visit_i32(i32::from_le_bytes(self.read_array()?)),
            tag::I64 => visitor.visit_i64(i64::from_le_bytes(self.read_array()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.read_array()?)),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.read_array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.read_array()?)),
            tag::CHAR => match char::try_from(u32::from_le_bytes(self.read_array()?)) {
                Ok(value) => visitor.visit_char(value),
                Err(error) => Err(self.create_error(error)),
            },
            tag::STRING => visitor.visit_borrowed_str(self.read_str()?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.read_bytes()?),
            tag::NONE => visitor.visit_none(),
            tag::SOME => visitor.visit_some(self),
            tag::SEQUENCE => self.visit_items(&[], |items| visitor.visit_seq(items)),
            tag::MAP => self.visit_items(&[], |items| visitor.visit_map(items)),
            tag::STRUCT => {
                self.read_byte()?;
                self.visit_items(&[], |items| visitor.visit_map(items))
            }
            // Serde's buffer has no `visit_enum`. It expects a name, or a map with one entry.
            tag::UNIT_VARIANT => visitor.visit_borrowed_str(self.read_variant()?.name),
            tag::VARIANT => visitor.visit_map(self.read_variant()?),
            other => Err(self.create_error(format_args!("unexpected tag {other}"))),
        }
    }

    fn read_variant(&mut self) -> Result<Variant<'_, 'de>> {
        let (index, name) = (self.read_varint()?, self.read_str()?);
        let addressing = Addressing::Name;
        Ok(Variant { decoder: self, index, name, addressing, is_key_read: false })
    }
}

macro_rules! deserialize_typed {
    ($($method:ident $(($($argument:ty),*))?)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($(_: $argument,)*)? visitor: V) -> Result<V::Value> {
            self.visit_next(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = CodecError;

    deserialize_typed! {
        deserialize_bool deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_u128 deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_i128 deserialize_f32 deserialize_f64 deserialize_char deserialize_str
        deserialize_string deserialize_bytes deserialize_byte_buf deserialize_unit
        deserialize_unit_struct(&str) deserialize_seq deserialize_tuple(usize)
        deserialize_tuple_struct(&str, usize) deserialize_map deserialize_identifier
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.untyped_depth == MAX_UNTYPED_DEPTH {
            return Err(self.create_error(format_args!("it nests over {MAX_UNTYPED_DEPTH} levels")));
        }
        self.untyped_depth += 1;
        let value = self.visit_next(visitor);
        self.untyped_depth -= 1;
        value
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.consume(tag::NONE) {
            return visitor.visit_none();
        }
        // A `serialize_with` function may write the value of a `Some` with no tag.
        self.consume(tag::SOME);
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        field_names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if !self.consume(tag::STRUCT) {
            return self.visit_next(visitor);
        }
        let is_complete = usize::from(self.read_byte()?) == field_names.len();
        let is_sequence = is_complete && self.addressing == Addressing::Index;
        self.visit_items(if is_complete { field_names } else { &[] }, |items| match is_sequence {
            true => visitor.visit_seq(items),
            false => visitor.visit_map(items),
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variant_names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.consume(tag::STRING) {
            return visitor.visit_enum(BorrowedStrDeserializer::new(self.read_str()?));
        }
        let is_unit = self.consume(tag::UNIT_VARIANT);
        if !is_unit {
            self.expect(tag::VARIANT, "an enum variant")?;
        }
        let mut variant = self.read_variant()?;
        variant.addressing = match variant_names.contains(&variant.name) {
            true => variant.decoder.addressing,
            false => Addressing::Index,
        };
        match (is_unit, variant.addressing) {
            (true, Addressing::Name) => {
                visitor.visit_enum(BorrowedStrDeserializer::new(variant.name))
            }
            (true, Addressing::Index) => visitor.visit_enum(U32Deserializer::new(variant.index)),
            (false, _) => visitor.visit_enum(variant),
        }
    }
}

/// The items of a sequence, map or struct.
struct Items<'d, 'de> {
    decoder: &'d mut Decoder<'de>,
    /// The names that the type expects, if the stored struct has one field for each. Otherwise empty.
    field_names: &'static [&'static str],
    index: usize,
}

impl<'de> Items<'_, 'de> {
    /// The stored name, or the expected one at this index if the type does not know the stored name.
    #[inline]
    fn read_field_name(&mut self, expected: &'static str) -> Result<&'de str> {
        self.decoder.expect(tag::STRING, "a field name")?;
        self.index += 1;
        let stored = self.decoder.read_bytes()?;
        let find_stored = || self.field_names.iter().find(|name| name.as_bytes() == stored);
        Ok(if stored == expected.as_bytes() {
            expected
        } else {
            find_stored().unwrap_or(&expected)
        })
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = CodecError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.decoder.is_next(tag::END) {
            return Ok(None);
        }
        if let Some(expected) = self.field_names.get(self.index) {
            self.read_field_name(expected)?;
        }
        seed.deserialize(&mut *self.decoder).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.decoder.is_next(tag::END) {
            return Ok(None);
        }
        match self.field_names.get(self.index) {
            Some(expected) => {
                seed.deserialize(BorrowedStrDeserializer::new(self.read_field_name(expected)?))
            }
            None => seed.deserialize(&mut *self.decoder),
        }
        .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}

/// An enum variant that has a value. The decoder is positioned at that value.
struct Variant<'d, 'de> {
    decoder: &'d mut Decoder<'de>,
    index: u32,
    name: &'de str,
    addressing: Addressing,
    /// Used when the variant is read as a map with one entry.
    is_key_read: bool,
}

impl<'de> de::MapAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if std::mem::replace(&mut self.is_key_read, true) {
            return Ok(None);
        }
        seed.deserialize(BorrowedStrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        let identifier = match self.addressing {
            Addressing::Name => seed.deserialize(BorrowedStrDeserializer::new(self.name)),
            Addressing::Index => seed.deserialize(U32Deserializer::new(self.index)),
        };
        Ok((identifier?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = CodecError;

    fn unit_variant(self) -> Result<()> {
        <()>::deserialize(self.decoder)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.decoder)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.decoder.visit_next(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        field_names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.decoder.deserialize_struct("", field_names, visitor)
    }
}
