//! Passes a typed result through a backend, and encodes it only if other processes need it.

use sortless_core::record::{append_row, decode_row};

use super::Backend;
use crate::{ErrorKind, Record, Ref, Result};

/// Without a distributed backend, no code is generated to encode results.
const HAS_DISTRIBUTED_BACKEND: bool = cfg!(feature = "spark");

pub(crate) struct ResultSlot<R> {
    pub(crate) value: Option<R>,
    is_distributed: bool,
}

impl<R: Record> ResultSlot<R> {
    pub(crate) fn new(backend: &dyn Backend) -> Self {
        Self { value: None, is_distributed: backend.is_distributed() }
    }

    /// Stores the result that this process has computed, and returns the bytes for the others.
    pub(crate) fn store(&mut self, value: R) -> Vec<u8> {
        let value = self.value.insert(value);
        if const { HAS_DISTRIBUTED_BACKEND } && self.is_distributed {
            return encode::<R>(value.view());
        }
        Vec::new()
    }

    /// Takes the stored result, or else decodes the `bytes` of another process.
    pub(crate) fn take_or_decode(&mut self, bytes: &[u8]) -> Result<R> {
        if const { HAS_DISTRIBUTED_BACKEND } && self.value.is_none() {
            return decode(bytes);
        }
        Ok(self.value.take().expect("a local action that succeeds has stored its result"))
    }
}

pub(crate) fn encode<T: Record>(value: Ref<'_, T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_row::<T>(value, &mut bytes);
    bytes
}

pub(crate) fn decode<T: Record>(mut bytes: &[u8]) -> Result<T> {
    let create_error = |_| ErrorKind::Cluster("a message from Spark is damaged".into()).into();
    decode_row::<T>(&mut bytes).map(T::own).map_err(create_error)
}
