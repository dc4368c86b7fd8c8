//! Compares rows of any type: floats within a tolerance, and all other fields exactly.

use std::cmp::Ordering;
use std::fmt::Debug;

use crate::record::{FieldWriter, Scalar, Value, Variant};
use crate::{List, Record, Ref};

/// The maximum number of characters of a row in an error message.
const SHOWN_CHARS: usize = 200;

/// A row flattened into its floats, and its other fields as bytes.
pub(super) struct Flat<'r> {
    exact: Vec<u8>,
    floats: Vec<f64>,
    row: &'r dyn Debug,
}

impl<'r> Flat<'r> {
    /// Flattens `rows`, and sorts them unless they are `ordered`.
    pub(super) fn all<T: Record + Debug>(rows: &'r [T], ordered: bool) -> Vec<Self> {
        let flatten = |row: &'r T| {
            let mut flat = Self { exact: Vec::new(), floats: Vec::new(), row };
            T::write(row.view(), &mut flat);
            flat
        };
        let mut all: Vec<_> = rows.iter().map(flatten).collect();
        if !ordered {
            all.sort_by(|a, b| a.compare(b, 0.0));
        }
        all
    }

    fn compare(&self, other: &Self, tolerance: f64) -> Ordering {
        let is_close =
            |a: f64, b: f64| a == b || ((a - b) / a.abs().max(b.abs()).max(1.0)).abs() <= tolerance;
        let apart = self
            .floats
            .iter()
            .zip(&other.floats)
            .find(|&(&a, &b)| !(is_close(a, b) || a.is_nan() && b.is_nan()));
        self.exact.cmp(&other.exact).then(apart.map_or(Ordering::Equal, |(a, b)| a.total_cmp(b)))
    }

    fn shown(row: Option<&Self>) -> String {
        let text = row.map_or("no row".to_owned(), |flat| format!("{:?}", flat.row));
        text.char_indices()
            .nth(SHOWN_CHARS)
            .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
    }
}

/// Describes the first difference between `found` and `expected`, if any.
pub(super) fn difference(
    expected: &[Flat<'_>],
    found: &[Flat<'_>],
    ordered: bool,
    tolerance: f64,
) -> Option<String> {
    let at =
        expected.iter().zip(found).take_while(|(a, b)| a.compare(b, tolerance).is_eq()).count();
    let (was, is) = (Flat::shown(expected.get(at)), Flat::shown(found.get(at)));
    let place =
        if ordered && expected.len() > 1 { format!(" as row {}", at + 1) } else { String::new() };
    let counts = if expected.len() == found.len() {
        String::new()
    } else {
        format!(", and {} rows for {}", found.len(), expected.len())
    };
    (at < expected.len().max(found.len())).then(|| format!("it gave {is} for {was}{place}{counts}"))
}

impl FieldWriter for Flat<'_> {
    fn scalar<S: Scalar>(&mut self, value: S) {
        match value.into_value() {
            Value::F32(float) => self.floats.push(float.into()),
            Value::F64(float) => self.floats.push(float),
            _ => self.exact.extend(value.rank().to_be_bytes()),
        }
    }

    fn text(&mut self, value: &str) {
        self.bytes(value.as_bytes());
    }

    fn bytes(&mut self, value: &[u8]) {
        self.scalar(value.len());
        self.exact.extend_from_slice(value);
    }

    fn option<T: Record>(&mut self, value: Option<Ref<'_, T>>) {
        self.scalar(value.is_some());
        value.into_iter().for_each(|value| T::write(value, self));
    }

    fn list<T: Record>(&mut self, items: List<'_, T>) {
        self.scalar(items.len());
        items.iter().for_each(|item| T::write(item, self));
    }

    fn variant(&mut self, index: u8, _: &'static Variant, fields: impl FnOnce(&mut Self)) {
        self.scalar(index);
        fields(self);
    }
}
