//! Strings and byte strings.

use super::{FieldReader, FieldWriter, Malformed, Record, Schema, View};
use crate::key::Key;

macro_rules! string_record {
    ($owned:ty, $borrowed:ty, $schema:ident, $visit:ident) => {
        impl Record for $owned {
            type Ref<'a> = &'a $borrowed;
            const SCHEMA: Schema = Schema::$schema;

            #[inline(always)]
            fn view(&self) -> &$borrowed {
                self
            }
            #[inline]
            fn own(row: &$borrowed) -> Self {
                row.into()
            }
            #[inline(always)]
            fn shorten<'a, 'b: 'a>(row: &'b $borrowed) -> &'a $borrowed {
                row
            }
            #[inline(always)]
            fn write(row: &$borrowed, writer: &mut impl FieldWriter) {
                writer.$visit(row);
            }
            #[inline(always)]
            fn read<'a>(reader: &mut impl FieldReader<'a>) -> Result<Self::Ref<'a>, Malformed> {
                reader.$visit()
            }
        }

        impl<'a, 'b: 'a> View<'a> for &'b $borrowed {
            type Record = $owned;
            #[inline(always)]
            fn into_ref(self) -> &'a $borrowed {
                self
            }
        }

        impl Key for $owned {}
    };
}
string_record!(String, str, Text, text);
string_record!(Box<[u8]>, [u8], Bytes, bytes);
