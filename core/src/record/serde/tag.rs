//! The first byte of each encoded value. The numbers are stored in users' files, and never change.
//!
//! Numbers follow their tag in little-endian order. Lengths and variant indices are LEB128.

pub(super) const UNIT: u8 = 0;
pub(super) const FALSE: u8 = 1;
pub(super) const TRUE: u8 = 2;
pub(super) const U8: u8 = 3;
pub(super) const U16: u8 = 4;
pub(super) const U32: u8 = 5;
pub(super) const U64: u8 = 6;
pub(super) const U128: u8 = 7;
pub(super) const I8: u8 = 8;
pub(super) const I16: u8 = 9;
pub(super) const I32: u8 = 10;
pub(super) const I64: u8 = 11;
pub(super) const I128: u8 = 12;
pub(super) const F32: u8 = 13;
pub(super) const F64: u8 = 14;
/// Followed by the code point as a `u32`.
pub(super) const CHAR: u8 = 15;
/// Followed by a length and UTF-8.
pub(super) const STRING: u8 = 16;
/// Followed by a length and bytes.
pub(super) const BYTES: u8 = 17;
pub(super) const NONE: u8 = 18;
/// Followed by a value.
pub(super) const SOME: u8 = 19;
/// Followed by values and [`END`].
pub(super) const SEQUENCE: u8 = 20;
/// Followed by alternating keys and values, and [`END`].
pub(super) const MAP: u8 = 21;
/// Followed by a field count in one byte, and then as [`MAP`] with the field names as keys. The count
/// is zero if a field was skipped or there are over 255: fields are then identified by name alone.
pub(super) const STRUCT: u8 = 22;
/// Followed by the variant's index, and the length and UTF-8 of its name.
pub(super) const UNIT_VARIANT: u8 = 23;
/// As [`UNIT_VARIANT`], and then a value.
pub(super) const VARIANT: u8 = 24;
pub(super) const END: u8 = 25;
