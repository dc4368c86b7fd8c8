//! `Vec` as a record, and `List`, its allocation-free borrowed form.

use std::fmt;

use super::{
    FieldReader, FieldWriter, Malformed, Record, Ref, Schema, View, decode_row, decode_trusted,
    stride,
};
use crate::key::Key;
use crate::memory::Mapped;

/// The borrowed form of a `Vec<T>`. It refers either to an owned value or to encoded bytes.
pub struct List<'a, T>(Items<'a, T>);

enum Items<'a, T> {
    Owned(&'a [T]),
    /// `bytes` is known to hold exactly `len` valid rows.
    Encoded {
        len: usize,
        bytes: &'a [u8],
    },
    /// A memory-mapped group that is too large for memory: `len` rows, starting at `offset`.
    Mapped {
        len: usize,
        offset: usize,
        bytes: &'a Mapped,
    },
}

impl<'a, T: Record> List<'a, T> {
    /// The list of the `len` encoded rows in `bytes`.
    ///
    /// # Errors
    /// If `bytes` is not exactly `len` valid rows.
    #[inline(always)]
    pub fn from_encoded(len: usize, bytes: &'a [u8]) -> Result<Self, Malformed> {
        let whole = match T::FIXED_BYTES {
            Some(0) => bytes.is_empty(),
            // Every bit pattern is valid for plain old data, so only the length is checked.
            Some(stride) if T::as_encoded(&[]).is_some() => {
                len.checked_mul(stride) == Some(bytes.len())
            }
            _ => {
                let mut rest = bytes;
                (0..len).try_for_each(|_| decode_row::<T>(&mut rest).map(drop))?;
                rest.is_empty()
            }
        };
        if whole { Ok(Self(Items::Encoded { len, bytes })) } else { Err(Malformed) }
    }

    /// As [`List::from_encoded`], for rows that this process has just encoded.
    #[inline]
    pub(crate) fn from_own_encoding(len: usize, bytes: &'a [u8]) -> Self {
        Self(Items::Encoded { len, bytes })
    }

    pub(crate) fn from_mapped(len: usize, bytes: &'a Mapped) -> Self {
        Self(Items::Mapped { len, offset: 0, bytes })
    }

    /// The number of items.
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Items::Owned(items) => items.len(),
            Items::Encoded { len, .. } | Items::Mapped { len, .. } => len,
        }
    }

    /// Whether there are no items.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The item at `index`. This takes time proportional to `index` if the items contain strings or lists.
    #[inline]
    pub fn get(self, index: usize) -> Option<Ref<'a, T>> {
        match (self.0, stride::<T>()) {
            (Items::Owned(items), _) => items.get(index).map(T::view),
            (Items::Encoded { len, bytes }, Some(stride)) if index < len => {
                Some(decode_trusted::<T>(&mut &bytes[index * stride..]))
            }
            (Items::Mapped { len, offset, bytes }, Some(stride)) if index < len => {
                Some(decode_trusted::<T>(&mut bytes.bytes_from(offset + index * stride)))
            }
            _ => self.iter().nth(index),
        }
    }

    /// The items in order.
    #[inline]
    pub fn iter(self) -> ListIter<'a, T> {
        ListIter(self)
    }

    /// Copies the items into a `Vec`.
    pub fn to_vec(self) -> Vec<T> {
        self.iter().map(T::own).collect()
    }

    /// The items' encoding, if it is available as a slice without encoding them.
    #[inline]
    pub(crate) fn encoded(self) -> Option<&'a [u8]> {
        match self.0 {
            Items::Owned(items) => T::as_encoded(items),
            Items::Encoded { bytes, .. } => Some(bytes),
            Items::Mapped { .. } => None,
        }
    }
}

impl<'a> List<'a, u8> {
    /// The items as a slice.
    pub fn as_bytes(self) -> &'a [u8] {
        match self.0 {
            Items::Owned(bytes) | Items::Encoded { bytes, .. } => bytes,
            Items::Mapped { offset, bytes, .. } => bytes.bytes_from(offset),
        }
    }
}

impl<'a, T> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self(Items::Owned(items))
    }
}

impl<T> Copy for Items<'_, T> {}
impl<T> Clone for Items<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}
impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Record<Ref<'a>: fmt::Debug>> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

/// The iterator over a [`List`].
pub struct ListIter<'a, T>(List<'a, T>);

impl<T> Clone for ListIter<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<'a, T: Record> Iterator for ListIter<'a, T> {
    type Item = Ref<'a, T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Ref<'a, T>> {
        match &mut self.0.0 {
            Items::Owned(items) => items.split_off_first().map(T::view),
            Items::Encoded { len, bytes } => {
                *len = len.checked_sub(1)?;
                Some(decode_trusted::<T>(bytes))
            }
            Items::Mapped { len, offset, bytes } => {
                *len = len.checked_sub(1)?;
                let mut rest = bytes.bytes_from(*offset);
                let item = decode_trusted::<T>(&mut rest);
                *offset = bytes.len() - rest.len();
                Some(item)
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl<T: Record> ExactSizeIterator for ListIter<'_, T> {}

impl<'a, T: Record> IntoIterator for List<'a, T> {
    type Item = Ref<'a, T>;
    type IntoIter = ListIter<'a, T>;

    fn into_iter(self) -> ListIter<'a, T> {
        self.iter()
    }
}

impl<T: Record> Record for Vec<T> {
    type Ref<'a> = List<'a, T>;
    const SCHEMA: Schema = Schema::List(&T::SCHEMA);

    #[inline(always)]
    fn view(&self) -> List<'_, T> {
        self[..].into()
    }
    fn own(row: List<'_, T>) -> Self {
        row.to_vec()
    }
    #[inline(always)]
    fn shorten<'a, 'b: 'a>(row: List<'b, T>) -> List<'a, T> {
        row
    }
    #[inline(always)]
    fn write(row: List<'_, T>, writer: &mut impl FieldWriter) {
        writer.list(row);
    }
    #[inline(always)]
    fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
        reader.list()
    }
}

impl<'a, 'b: 'a, T: Record> View<'a> for List<'b, T> {
    type Record = Vec<T>;
    #[inline(always)]
    fn into_ref(self) -> List<'a, T> {
        self
    }
}

impl<T: Key> Key for Vec<T> {}
