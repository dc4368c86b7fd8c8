//! Has serde_json parse a value into tokens that stand in the order of a record's fields, whatever
//! the order of its keys. This is driven by the schema, so it is compiled once for all records.

use std::cell::Cell;
use std::fmt;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess,
    Unexpected, Visitor,
};
use serde_json::value::RawValue;

use super::binding::Node;
use super::leaf::{NULL_PROBLEM, parse_leaf, parse_string};
use crate::format::columns::variant_named;
use crate::format::text::shown;
use crate::record::{ScalarKind, Schema, Value, Variant};

/// A value, or the start of one. The fields of a struct, tuple or array lie side by side.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    /// A key that was not there, or `null`.
    Missing,
    Scalar(Value),
    Text(&'a str),
    Bytes(&'a [u8]),
    Some(&'a [Token<'a>]),
    /// The number of items, and their tokens.
    List(usize, &'a [Token<'a>]),
    Variant(u8, &'a [Token<'a>]),
}

/// What the parsers of one row share.
pub(super) struct RowState<'a> {
    pub(super) scratch: &'a Bump,
    /// The row as it is in the file, if scalars are to be parsed from their text there. If it is
    /// `None` serde_json parses them, which is faster but accepts less.
    pub(super) original: Option<&'a str>,
    /// The text that serde_json parses: the row, or a copy with its non-finite numbers masked.
    pub(super) input: &'a str,
    /// See [`Node::find_field`].
    pub(super) is_whole_file: bool,
    /// The innermost field that failed.
    pub(super) failed_field: Cell<Option<&'static str>>,
    /// Whether the failure contradicts how other rows were read.
    pub(super) is_fatal: Cell<bool>,
}

impl<'a> RowState<'a> {
    #[inline(always)]
    pub(super) fn new(line: &'a str, scratch: &'a Bump, is_whole_file: bool) -> Self {
        let (failed_field, is_fatal) = (Cell::new(None), Cell::new(false));
        Self { scratch, original: None, input: line, is_whole_file, failed_field, is_fatal }
    }

    /// Parses the whole of `input` as a value of `node`.
    pub(super) fn parse_row(&self, node: &Node) -> serde_json::Result<&'a [Token<'a>]> {
        let mut json = serde_json::Deserializer::from_str(self.input);
        self.fill_new_slots(node, |seed| seed.deserialize(&mut json).and_then(|()| json.end()))
    }

    /// Has `parse` fill new slots for a value of `node`.
    fn fill_new_slots<E>(
        &self,
        node: &Node,
        parse: impl FnOnce(TokenSeed<'a, '_>) -> Result<(), E>,
    ) -> Result<&'a [Token<'a>], E> {
        let slots = self.scratch.alloc_slice_fill_copy(node.width, Token::Missing);
        parse(TokenSeed { node, slots, state: self })?;
        Ok(slots)
    }

    /// Records `name` as the failed field, unless one inside it has failed.
    fn record_failure(&self, name: &'static str) {
        self.failed_field.update(|inner| inner.or(Some(name)));
    }
}

/// Parses one value of `node` into `slots`.
struct TokenSeed<'a, 's> {
    node: &'s Node,
    slots: &'s mut [Token<'a>],
    state: &'s RowState<'a>,
}

impl<'a> DeserializeSeed<'a> for TokenSeed<'a, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        match self.node.schema {
            Schema::Option(_) => json.deserialize_option(self),
            Schema::Tuple([_]) => Self { node: &self.node.children[0], ..self }.deserialize(json),
            Schema::Scalar(_) | Schema::Text
                if self.state.original.is_some() || needs_text(self.node.schema) =>
            {
                let value = <&RawValue>::deserialize(json)?.get();
                let start = value.as_ptr().addr() - self.state.input.as_ptr().addr();
                let text =
                    &self.state.original.unwrap_or(self.state.input)[start..start + value.len()];
                self.slots[0] = parse_leaf(self.node.schema, text, self.state)?;
                Ok(())
            }
            _ => json.deserialize_any(self),
        }
    }
}

/// Whether serde_json would round a number of this type through an `f64`.
#[inline(always)]
fn needs_text(schema: Schema) -> bool {
    use ScalarKind::{Float, Signed, Unsigned};
    matches!(schema, Schema::Scalar(Float(4) | Signed(16) | Unsigned(16)))
}

impl<'a> TokenSeed<'a, '_> {
    #[inline(always)]
    fn fill_scalar<E: Error>(self, value: Value, actual: Unexpected<'_>) -> Result<(), E> {
        match self.node.schema {
            Schema::Scalar(kind) if kind.holds(value) => self.slots[0] = Token::Scalar(value),
            _ => return Err(E::invalid_type(actual, &self)),
        }
        Ok(())
    }

    fn fill_fields<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { node, slots, state } = self;
        // For each field: where its slots start, and whether its key has been read.
        let mut end = 0;
        let progress = state.scratch.alloc_slice_fill_iter(node.children.iter().map(|field| {
            end += field.width;
            (end - field.width, false)
        }));
        let mut likely_index = 0;
        while let Some(key) = map.next_key_seed(KeySeed { node, likely_index, state })? {
            let Some(index) = key else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let field = &node.children[index];
            let (start, is_read) = &mut progress[index];
            let filled = if std::mem::replace(is_read, true) {
                Err(A::Error::duplicate_field(field.name))
            } else {
                let slots = &mut slots[*start..*start + field.width];
                map.next_value_seed(TokenSeed { node: field, slots, state })
            };
            filled.inspect_err(|_| state.record_failure(field.name))?;
            likely_index = index + 1;
        }
        let missing = (node.children.iter().zip(progress))
            .find(|(field, (_, is_read))| !is_read && !matches!(field.schema, Schema::Option(_)));
        let Some((Node { name, .. }, _)) = missing else { return Ok(()) };
        state.record_failure(name);
        Err(A::Error::custom(format!(
            "missing field `{name}` (an `Option` may be absent, and `#[record(rename = \"..\")]` reads another key)"
        )))
    }

    /// Fills the slots from exactly one item for each of `nodes`.
    fn fill_items<'n, A: SeqAccess<'a>>(
        self,
        nodes: impl Iterator<Item = &'n Node>,
        mut items: A,
    ) -> Result<(), A::Error> {
        let mut start = 0;
        for (count, node) in nodes.enumerate() {
            let slots = &mut self.slots[start..start + node.width];
            start += slots.len();
            if items.next_element_seed(TokenSeed { node, slots, state: self.state })?.is_none() {
                return Err(A::Error::invalid_length(count, &self));
            }
        }
        Ok(())
    }

    /// The number and the node of the variant called `name`.
    fn find_variant<E: Error>(&self, name: &str, variants: &[Variant]) -> Result<(u8, &Node), E> {
        let number = variant_named(name, variants)
            .map_err(|problem| E::custom(format!("{} {problem}", shown(name.as_bytes()))))?;
        Ok((number, &self.node.children[usize::from(number)]))
    }
}

impl<'a> Visitor<'a> for TokenSeed<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.node.schema {
            Schema::Scalar(_) | Schema::Text => f.write_str("a scalar"),
            Schema::Struct(_) => f.write_str("an object"),
            Schema::Enum(_) => {
                f.write_str("a variant's name, or an object with that as its one key")
            }
            Schema::Tuple(fields) => write!(f, "an array of {}", fields.len()),
            Schema::Array(_, len) => write!(f, "an array of {len}"),
            _ => f.write_str("an array"),
        }
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.fill_scalar(Value::Bool(value), Unexpected::Bool(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.fill_scalar(Value::Unsigned(value.into()), Unexpected::Unsigned(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.fill_scalar(Value::Signed(value.into()), Unexpected::Signed(value))
    }

    /// An error does not show the number, because it may be the mask of a non-finite one.
    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.fill_scalar(Value::F64(value), Unexpected::Other("number"))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let text = self.state.scratch.alloc_str(text);
        self.visit_borrowed_str(text)
    }

    fn visit_borrowed_str<E: Error>(self, text: &'a str) -> Result<(), E> {
        let token = match self.node.schema {
            Schema::Text => Some(Token::Text(text)),
            Schema::Bytes => Some(Token::Bytes(text.as_bytes())),
            Schema::Scalar(kind) => Some(parse_string(kind, text, self.state)?),
            Schema::Enum(variants) => {
                let (number, variant) = self.find_variant(text, variants)?;
                (variant.width == 0).then_some(Token::Variant(number, &[]))
            }
            _ => None,
        };
        self.slots[0] = token
            .ok_or_else(|| E::invalid_value(Unexpected::Other(&shown(text.as_bytes())), &self))?;
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        if self.slots.is_empty() { Ok(()) } else { Err(E::custom(NULL_PROBLEM)) }
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.slots[0] = Token::Missing;
        Ok(())
    }

    fn visit_some<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        let inner = &self.node.children[0];
        self.slots[0] =
            Token::Some(self.state.fill_new_slots(inner, |seed| seed.deserialize(json))?);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { node, state, .. } = self;
        match node.schema {
            Schema::Tuple(_) => return self.fill_items(node.children.iter(), items),
            Schema::Array(_, len) => {
                return self.fill_items(std::iter::repeat_n(&node.children[0], len), items);
            }
            Schema::Bytes => {
                let mut bytes = BumpVec::new_in(state.scratch);
                while let Some(byte) = items.next_element()? {
                    bytes.push(byte);
                }
                self.slots[0] = Token::Bytes(bytes.into_bump_slice());
            }
            Schema::List(_) => {
                let node = &node.children[0];
                let mut tokens = BumpVec::new_in(state.scratch);
                for len in 0.. {
                    tokens.resize((len + 1) * node.width, Token::Missing);
                    let slots = &mut tokens[len * node.width..];
                    if items.next_element_seed(TokenSeed { node, slots, state })?.is_none() {
                        self.slots[0] = Token::List(len, tokens.into_bump_slice());
                        break;
                    }
                }
            }
            _ => return Err(A::Error::invalid_type(Unexpected::Other("JSON array"), &self)),
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        match self.node.schema {
            Schema::Struct(_) => self.fill_fields(map),
            Schema::Enum(variants) => {
                let name: String =
                    map.next_key()?.ok_or_else(|| A::Error::invalid_length(0, &self))?;
                let (number, variant) = self.find_variant(&name, variants)?;
                let fields =
                    self.state.fill_new_slots(variant, |seed| map.next_value_seed(seed))?;
                self.slots[0] = Token::Variant(number, fields);
                Ok(())
            }
            _ => Err(A::Error::invalid_type(Unexpected::Map, &self)),
        }
    }
}

/// Parses a key into the index of the field of `node` that reads it.
struct KeySeed<'a, 's> {
    node: &'s Node,
    likely_index: usize,
    state: &'s RowState<'a>,
}

impl<'a> DeserializeSeed<'a> for KeySeed<'a, '_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl Visitor<'_> for KeySeed<'_, '_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        let Self { node, likely_index, state } = self;
        node.find_field(key, likely_index, state.is_whole_file).map_err(|conflict| {
            state.is_fatal.set(true);
            state.record_failure(conflict.field_name);
            E::custom(conflict.message)
        })
    }
}
