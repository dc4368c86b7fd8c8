//! A list of byte strings in one allocation.

use std::ops::Index;

use crate::short::copy_string;

/// The maximum number of spare bytes that are zeroed ahead of use.
const MAX_SPARE_BYTES: usize = 32 << 10;

/// Byte strings, stored contiguously.
#[derive(Clone, Debug, Default)]
pub struct ByteList {
    /// The strings in the first `used` bytes, then initialized spare bytes that are reused without zeroing.
    bytes: Vec<u8>,
    used: usize,
    ends: Vec<usize>,
}

impl ByteList {
    /// The number of strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The memory that the strings take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.used + size_of_val(&self.ends[..])
    }

    /// Removes every string and keeps the memory.
    pub fn clear(&mut self) {
        self.used = 0;
        self.ends.clear();
    }

    /// Adds a copy of `item`.
    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        copy_string(item, self.push_for_overwrite(item.len()));
    }

    /// Adds a string of `len` arbitrary bytes for the caller to fill. The slice also includes any spare
    /// bytes.
    #[inline(always)]
    pub fn push_for_overwrite(&mut self, len: usize) -> &mut [u8] {
        let start = self.used;
        self.used += len;
        if self.bytes.len() < self.used {
            std::hint::cold_path();
            self.bytes.resize(self.used + (self.used / 4).min(MAX_SPARE_BYTES), 0);
        }
        self.ends.push(self.used);
        &mut self.bytes[start..]
    }

    /// Adds whatever `write` appends, as one string.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.truncate(self.used);
        write(&mut self.bytes);
        self.used = self.bytes.len();
        self.ends.push(self.used);
    }

    /// The strings in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| &self[index])
    }

    /// Keeps the strings whose flag is set, in order and in place.
    pub fn retain(&mut self, keep: &[bool]) {
        let (mut start, mut kept, mut kept_bytes) = (0, 0, 0);
        for (index, &keep) in keep.iter().enumerate() {
            let end = self.ends[index];
            if keep {
                self.bytes.copy_within(start..end, kept_bytes);
                kept_bytes += end - start;
                self.ends[kept] = kept_bytes;
                kept += 1;
            }
            start = end;
        }
        self.used = kept_bytes;
        self.ends.truncate(kept);
    }
}

impl Index<usize> for ByteList {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }
}
