//! Foreign types as rows, by serializing them.

mod decode;
mod encode;
mod header;
mod tag;

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::Error as CodecError;
use serde::{Deserialize, Serialize};

use super::{FieldReader, FieldWriter, Malformed, Record, Schema, View};
use crate::{Error, Result};

/// A value of any serde type, held in serialized form so that it can be a row or a field.
///
/// Creating one allocates, and so does deserializing most types. Prefer deriving `Record` for a type of your
/// own.
///
/// The encoding is self-describing, so skipped and flattened fields, untagged and internally tagged
/// enums, nested options, 128-bit integers, NaN and maps with any key type all round-trip. It counts
/// as [human-readable](serde::Serializer::is_human_readable). Values that sortless 0.1.0 stored as
/// postcard are read too.
///
/// Two limits are serde's own: an untagged enum is read as the first variant that matches, and a
/// 128-bit integer cannot be read inside a flattened field or an untagged or internally tagged enum.
pub struct Serde<T>(Box<[u8]>, PhantomData<fn() -> T>);

/// The borrowed form of a [`Serde`].
pub struct SerdeRef<'a, T>(&'a [u8], PhantomData<fn() -> T>);

impl<T: 'static> Serde<T> {
    /// Serializes `value`.
    ///
    /// # Errors
    /// If its `Serialize` fails.
    pub fn new(value: &T) -> Result<Self>
    where
        T: Serialize,
    {
        let mut bytes = header::create_header(value);
        encode::append_value(value, &mut bytes).map_err(Error::user)?;
        Ok(Self(bytes.into(), PhantomData))
    }

    /// Deserializes the value.
    ///
    /// # Errors
    /// If its `Deserialize` fails.
    pub fn get<'a>(&'a self) -> Result<T>
    where
        T: Deserialize<'a>,
    {
        self.view().get()
    }
}

impl<'a, T: Deserialize<'a>> SerdeRef<'a, T> {
    /// Deserializes the value.
    ///
    /// # Errors
    /// If its `Deserialize` fails.
    pub fn get(self) -> Result<T> {
        let Some(payload) = header::strip_header(self.0) else {
            return postcard::from_bytes(self.0).map_err(Error::user);
        };
        // Postcard cannot consume the header that `Serde::new` gives a `T`. If it consumes every
        // byte, then the apparent header is data, such as the start of a byte array.
        let as_postcard =
            postcard::take_from_bytes(self.0).ok().filter(|(_, rest)| rest.is_empty());
        match (decode::decode_value(payload), as_postcard) {
            (Ok(value), None) | (Err(_), Some((value, _))) => Ok(value),
            (Err(error), None) => Err(Error::user(error)),
            (Ok(_), Some(_)) => Err(Error::user(format!(
                "a value of {} bytes is a valid `{}` both as postcard and in the tagged encoding",
                self.0.len(),
                std::any::type_name::<T>()
            ))),
        }
    }
}

impl<T> Clone for Serde<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> fmt::Debug for Serde<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Serde<{}>({} bytes)", std::any::type_name::<T>(), self.0.len())
    }
}

impl<T> Copy for SerdeRef<'_, T> {}
impl<T> Clone for SerdeRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: 'static> Record for Serde<T> {
    type Ref<'a> = SerdeRef<'a, T>;
    const SCHEMA: Schema = Schema::Bytes;

    fn view(&self) -> SerdeRef<'_, T> {
        SerdeRef(&self.0, PhantomData)
    }
    fn own(row: SerdeRef<'_, T>) -> Self {
        Self(row.0.into(), PhantomData)
    }
    fn shorten<'a, 'b: 'a>(row: SerdeRef<'b, T>) -> SerdeRef<'a, T> {
        row
    }
    fn write(row: SerdeRef<'_, T>, writer: &mut impl FieldWriter) {
        writer.bytes(row.0);
    }
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        Ok(SerdeRef(reader.bytes()?, PhantomData))
    }
}

impl<'a, 'b: 'a, T: 'static> View<'a> for SerdeRef<'b, T> {
    type Record = Serde<T>;
    fn into_ref(self) -> SerdeRef<'a, T> {
        self
    }
}
