//! The canonical form in which keyed operators output a float key: `0.0` for both zeros, and a single NaN.
//!
//! Keys that are read back from a key table are canonical already. Joins output the key of an input
//! row, and convert it here. For a key type with no float that compiles to nothing.

use super::Key;
use crate::exec::{BatchSink, TaskResult};
use crate::record::{Encoder, Record, RowBuffer, Rows, ScalarKind, Schema, decode_unpadded};

/// Emits the `rows` of `(K, V)` to `sink`, with their keys in canonical form.
#[inline(always)]
pub(crate) fn send_with_canonical_keys<K: Key, V: Record>(
    rows: Rows<'_>,
    sink: &mut BatchSink<'_>,
) -> TaskResult {
    if const { !contains_float(&K::SCHEMA) } {
        return sink(rows);
    }
    rows.with::<(K, V), _>(|rows| {
        let (mut encoded, mut starts) = (Vec::new(), Vec::with_capacity(rows.len()));
        for row in rows {
            starts.push(encoded.len());
            Encoder::<_, true>::encode::<K>(row.0, &mut encoded);
        }
        let canonical = rows.iter().zip(starts);
        let canonical = canonical
            .map(|(row, start)| (decode_unpadded::<K>(&encoded[start..]), V::shorten(row.1)));
        sink(RowBuffer::default().collect::<(K, V)>(rows.len(), canonical))
    })
}

const fn contains_float(schema: &Schema) -> bool {
    match *schema {
        Schema::Scalar(kind) => matches!(kind, ScalarKind::Float(_)),
        Schema::Text | Schema::Bytes => false,
        Schema::Option(inner) | Schema::List(inner) | Schema::Array(inner, _) => {
            contains_float(inner)
        }
        Schema::Tuple(mut fields) | Schema::Struct(mut fields) => {
            while let [field, rest @ ..] = fields
                && !contains_float(&field.schema)
            {
                fields = rest;
            }
            !fields.is_empty()
        }
        Schema::Enum(mut variants) => {
            while let [variant, rest @ ..] = variants
                && !contains_float(&variant.schema)
            {
                variants = rest;
            }
            !variants.is_empty()
        }
    }
}
