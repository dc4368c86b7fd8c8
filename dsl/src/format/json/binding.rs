//! Binds each field of a record to one key, once for a whole file.
//!
//! A field is bound to its exact name if the sample has that key, and similar keys are then ignored.
//! Otherwise it is bound to the one similar key that the file has, and a second one fails the job.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::columns::{alike, variant_named};
use crate::format::text::shown;
use crate::record::{Field, Schema};

/// A record's schema as a tree, with the key of each struct field in one file.
pub(super) struct Node {
    pub(super) schema: Schema,
    /// The name of the field, if this is one.
    pub(super) name: &'static str,
    /// One for each field or variant, or one for the items of an option, list or array.
    pub(super) children: Vec<Node>,
    /// The number of tokens that a value takes side by side.
    pub(super) width: usize,
    /// Set from the sample, or else by the first thread that finds a matching key.
    key: OnceLock<Box<str>>,
    is_exact_in_sample: bool,
    /// Whether `is_exact_in_sample` holds for every child, so that no other key can match.
    has_only_exact_keys: bool,
}

impl Default for Node {
    fn default() -> Self {
        Self::new(Schema::Tuple(&[]), "")
    }
}

/// A key that cannot be bound without guessing.
pub(super) struct KeyConflict {
    pub(super) field_name: &'static str,
    pub(super) message: String,
}

impl KeyConflict {
    fn new(field_name: &'static str, cause: String) -> Self {
        let message = format!("{cause}; `#[record(rename = \"..\")]` decides");
        Self { field_name, message }
    }

    fn between(field_name: &'static str, mut keys: [&str; 2]) -> Self {
        keys.sort_unstable();
        let [first, second] = keys.map(|key| shown(key.as_bytes()));
        Self::new(field_name, format!("the keys {first} and {second} both match `{field_name}`"))
    }
}

impl Node {
    pub(super) fn new(schema: Schema, name: &'static str) -> Self {
        let from_field = |field: &Field| Self::new(field.schema, field.name);
        let children: Vec<_> = match schema {
            Schema::Struct(fields) | Schema::Tuple(fields) => {
                fields.iter().map(from_field).collect()
            }
            Schema::Enum(variants) => variants.iter().map(|it| Self::new(it.schema, "")).collect(),
            Schema::Option(item) | Schema::List(item) | Schema::Array(item, _) => {
                vec![Self::new(*item, "")]
            }
            Schema::Scalar(_) | Schema::Text | Schema::Bytes => Vec::new(),
        };
        let width = match schema {
            Schema::Struct(_) | Schema::Tuple(_) => children.iter().map(|child| child.width).sum(),
            Schema::Array(_, len) => len * children[0].width,
            _ => 1,
        };
        Self {
            schema,
            name,
            children,
            width,
            key: OnceLock::new(),
            is_exact_in_sample: false,
            has_only_exact_keys: false,
        }
    }

    /// Whether every struct field at or below this node is bound to its exact name.
    pub(super) fn is_exact(&self) -> bool {
        let is_struct = matches!(self.schema, Schema::Struct(_));
        self.children
            .iter()
            .all(|child| (child.is_exact_in_sample || !is_struct) && child.is_exact())
    }

    /// The index of the field that reads `key`, trying the one at `likely_index` first.
    ///
    /// `is_whole_file` is whether all rows of the file are read through this node. If they are not, a
    /// similar key that the sample lacks cannot be checked against the other rows, and is a conflict.
    #[inline]
    pub(super) fn find_field(
        &self,
        key: &str,
        likely_index: usize,
        is_whole_file: bool,
    ) -> Result<Option<usize>, KeyConflict> {
        let is_bound = |child: &Self| child.key.get().is_some_and(|bound| **bound == *key);
        if self.children.get(likely_index).is_some_and(is_bound) {
            return Ok(Some(likely_index));
        }
        if let Some(index) = self.children.iter().position(is_bound) {
            return Ok(Some(index));
        }
        if self.has_only_exact_keys { Ok(None) } else { self.bind_key(key, is_whole_file) }
    }

    /// Binds a `key` that no field reads yet to the field that it matches, if there is one.
    #[inline(never)]
    fn bind_key(&self, key: &str, is_whole_file: bool) -> Result<Option<usize>, KeyConflict> {
        let Some(index) = self.find_candidates(key).next() else { return Ok(None) };
        let Self { name, key: binding, .. } = &self.children[index];
        if !is_whole_file && key != *name && binding.get().is_none() {
            let key = shown(key.as_bytes());
            let cause =
                format!("the key {key} resembles `{name}`, but the first rows have neither");
            return Err(KeyConflict::new(name, cause));
        }
        let bound = binding.get_or_init(|| key.into());
        if **bound == *key {
            Ok(Some(index))
        } else {
            Err(KeyConflict::between(name, [bound, key]))
        }
    }

    /// The field named `key`, or else the similar fields whose exact name the sample lacks.
    fn find_candidates(&self, key: &str) -> impl Iterator<Item = usize> {
        let exact = self.children.iter().position(|child| child.name == key);
        let similar = (0..self.children.len()).filter(move |&index| {
            let child = &self.children[index];
            exact.is_none() && !child.is_exact_in_sample && alike(child.name, key)
        });
        exact.into_iter().chain(similar)
    }

    /// Binds the keys in `values`, each of which is JSON text with the offset of its line. Invalid
    /// text contributes the keys that precede its error.
    pub(super) fn bind_sample(
        &mut self,
        values: &[(usize, &str)],
    ) -> Result<(), (usize, KeyConflict)> {
        if let Schema::Struct(_) = self.schema {
            self.bind_own_keys(values)?;
        }
        if self.children.iter().all(Self::is_exact) {
            return Ok(());
        }
        let mut child_values = vec![Vec::new(); self.children.len()];
        for &(offset, value) in values {
            for (index, part) in self.split_value(value, true).map_err(|error| (offset, error))? {
                child_values[index].push((offset, part));
            }
        }
        let mut children = self.children.iter_mut().zip(child_values);
        children.try_for_each(|(child, values)| child.bind_sample(&values))
    }

    fn bind_own_keys(&mut self, values: &[(usize, &str)]) -> Result<(), (usize, KeyConflict)> {
        // Each distinct key that may match a field, with the offset of its first line.
        let mut keys: Vec<(usize, Cow<'_, str>)> = Vec::new();
        for &(offset, value) in values {
            for key in read_entries(value).into_iter().filter_map(|(key, _)| key) {
                if keys.iter().all(|(_, known)| *known != key)
                    && self.find_candidates(&key).next().is_some()
                {
                    keys.push((offset, key));
                }
            }
        }
        for child in &mut self.children {
            child.is_exact_in_sample = keys.iter().any(|(_, key)| key == child.name);
        }
        for (offset, key) in &keys {
            let candidates: Vec<_> = self.find_candidates(key).collect();
            if let [first, second, ..] = candidates[..] {
                let [first, second] = [first, second].map(|index| self.children[index].name);
                let key = shown(key.as_bytes());
                let cause = format!("the key {key} matches both `{first}` and `{second}`");
                return Err((*offset, KeyConflict::new(first, cause)));
            }
            self.bind_key(key, true).map_err(|conflict| (*offset, conflict))?;
        }
        self.has_only_exact_keys = self.children.iter().all(|child| child.is_exact_in_sample);
        Ok(())
    }

    /// Checks every key of `value`, including those after a bad value, where the parser stops.
    pub(super) fn verify_keys(&self, value: &str, is_whole_file: bool) -> Result<(), KeyConflict> {
        if self.is_exact() {
            return Ok(());
        }
        let mut parts = self.split_value(value, is_whole_file)?.into_iter();
        parts.try_for_each(|(index, part)| self.children[index].verify_keys(part, is_whole_file))
    }

    /// The parts of `value`, each with the index of the child that reads it.
    fn split_value<'v>(
        &self,
        value: &'v str,
        is_whole_file: bool,
    ) -> Result<Vec<(usize, &'v str)>, KeyConflict> {
        if let Schema::Option(_) | Schema::Tuple([_]) = self.schema {
            return Ok(vec![(0, value)]);
        }
        let mut parts = Vec::new();
        for (position, (key, part)) in read_entries(value).into_iter().enumerate() {
            let index = match (self.schema, key) {
                (Schema::Struct(_), Some(key)) => self.find_field(&key, position, is_whole_file)?,
                (Schema::Enum(variants), Some(key)) => {
                    variant_named(&key, variants).ok().map(usize::from)
                }
                (Schema::Tuple(fields), None) => (position < fields.len()).then_some(position),
                (Schema::List(_) | Schema::Array(..), None) => Some(0),
                _ => None,
            };
            parts.extend(index.map(|index| (index, part)));
        }
        Ok(parts)
    }
}

/// A member of an object, or an item of an array, which has no key.
pub(super) type Entry<'v> = (Option<Cow<'v, str>>, &'v str);

/// The entries of the object or array `value`, up to its first syntax error. A member whose value
/// has that error gets an empty one.
pub(super) fn read_entries(value: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    // The error is reported when the row is parsed.
    _ = serde_json::Deserializer::from_str(value).deserialize_any(EntryCollector(&mut entries));
    entries
}

struct EntryCollector<'c, 'v>(&'c mut Vec<Entry<'v>>);

/// A key that is copied only if it has an escape.
#[derive(serde::Deserialize)]
struct Key<'v>(#[serde(borrow)] Cow<'v, str>);

impl<'v> Visitor<'v> for EntryCollector<'_, 'v> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'v>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            let value = map.next_value::<&RawValue>();
            self.0.push((Some(key), value.as_ref().map_or("", |value| value.get())));
            value?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'v>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0.push((None, item.get()));
        }
        Ok(())
    }
}
