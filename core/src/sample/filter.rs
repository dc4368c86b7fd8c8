//! Fingerprints a batch of rows, and filters it by a mask.

use xxhash_rust::xxh3::xxh3_128;

use crate::exec::{BatchFilter, BatchSink, TaskResult};
use crate::record::{FieldWriter, List, Record, Ref, Rows, Scalar, Variant, append_row};

/// The part of a row that is unique within its dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UniquePart {
    /// The whole row.
    Row,
    /// The first field of a pair.
    Key,
}

/// A 128-bit hash of an encoded row. It is a `(key, ())` pair so that it can be inserted in a key table.
pub(super) type Fingerprint = (u128, ());

/// Computes the fingerprints of rows of one type. This is the only typed loop of sampling.
#[derive(Clone, Copy)]
pub struct Fingerprinter(fn(Rows<'_>, UniquePart, &mut Vec<u8>, &mut Vec<Fingerprint>));

impl Fingerprinter {
    /// The loop for rows of `T`.
    pub const fn of<T: Record>() -> Self {
        Self(|rows, part, encoded, fingerprints| {
            rows.with::<T, _>(|rows| {
                for &row in rows {
                    encoded.clear();
                    match part {
                        UniquePart::Row => append_row::<T>(row, encoded),
                        UniquePart::Key => T::write(row, &mut KeyEncoder(Some(encoded))),
                    }
                    fingerprints.push((hash_bytes(encoded), ()));
                }
            });
        })
    }
}

/// One thread's buffers for the current batch.
#[derive(Default)]
pub(super) struct RowFilter {
    pub(super) fingerprints: Vec<Fingerprint>,
    /// Whether each row is kept.
    pub(super) mask: Vec<bool>,
    encoded: Vec<u8>,
    batch_filter: BatchFilter,
}

impl RowFilter {
    /// Sets `fingerprints` to the hash of `part` of each of `rows`.
    pub(super) fn compute_fingerprints(
        &mut self,
        fingerprinter: Fingerprinter,
        rows: Rows<'_>,
        part: UniquePart,
    ) {
        self.fingerprints.clear();
        fingerprinter.0(rows, part, &mut self.encoded, &mut self.fingerprints);
    }

    /// Emits to `sink` the `rows` whose entry in `mask` is true.
    pub(super) fn apply_mask(&mut self, rows: Rows<'_>, sink: &mut BatchSink<'_>) -> TaskResult {
        self.batch_filter.mask[..rows.len()].copy_from_slice(&self.mask);
        self.batch_filter.send_selected(rows, sink)
    }
}

/// Not inlined, so that XXH3 is compiled once and not for each row type.
#[inline(never)]
fn hash_bytes(bytes: &[u8]) -> u128 {
    xxh3_128(bytes)
}

/// Encodes the first field of a pair, and ignores everything else.
struct KeyEncoder<'o>(Option<&'o mut Vec<u8>>);

impl FieldWriter for KeyEncoder<'_> {
    #[inline(always)]
    fn field<F: Record>(&mut self, _: &'static str, value: Ref<'_, F>) {
        if let Some(output) = self.0.take() {
            append_row::<F>(value, output);
        }
    }

    fn scalar<S: Scalar>(&mut self, _: S) {}
    fn text(&mut self, _: &str) {}
    fn bytes(&mut self, _: &[u8]) {}
    fn option<F: Record>(&mut self, _: Option<Ref<'_, F>>) {}
    fn list<F: Record>(&mut self, _: List<'_, F>) {}
    fn variant(&mut self, _: u8, _: &'static Variant, _: impl FnOnce(&mut Self)) {}
}
